// Matrix products on strided operands, for float and double.
//
// `out` is contiguous (C order) and overlaps no operand. With `add`, the product is added to it. Sizes may be zero.
// Failures throw std::runtime_error or std::bad_alloc.
#pragma once

namespace lantern {

// Strides count elements and may be negative or zero.
template <class T> struct Matrix {
    const T* data;
    long rows, columns, row_stride, column_stride;
};

template <class T> void matvec(T* out, Matrix<T> a, const T* x, long x_stride, bool add);
template <class T> void gemm(T* out, Matrix<T> a, Matrix<T> b, bool add);

// Remembers where OpenBLAS is; it is loaded only when a large product first needs it. After that the path is fixed.
void configure_blas(const char* library_path);

}  // namespace lantern
