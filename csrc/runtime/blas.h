// Large matrix products, through an OpenBLAS that is loaded on first use.
#pragma once

#include <algorithm>
#include <climits>

#include "products.h"

namespace lantern {

template <class T> Matrix<T> transposed(Matrix<T> a) {
    return {a.data, a.columns, a.rows, a.column_stride, a.row_stride};
}

// Copies `a` to `storage` in C order and describes the copy.
template <class T> Matrix<T> pack(Matrix<T> a, T* storage) {
    // Bands of columns keep the lines of a column-major source in the cache from one row to the next.
    constexpr long band = 64;
    for (long first = 0; first < a.columns; first += band) {
        long last = std::min(first + band, a.columns);
        for (long i = 0; i < a.rows; ++i) {
            for (long j = first; j < last; ++j) {
                storage[i * a.columns + j] = a.data[i * a.row_stride + j * a.column_stride];
            }
        }
    }
    return {storage, a.rows, a.columns, a.columns, 1};
}

// The library takes its sizes as 32-bit integers.
template <class T> bool fits_blas(Matrix<T> a) { return a.rows <= INT_MAX && a.columns <= INT_MAX; }

// As `gemm`, for operands that are not empty and satisfy `fits_blas`.
template <class T> void blas_gemm(T* out, Matrix<T> a, Matrix<T> b, bool add);

}  // namespace lantern
