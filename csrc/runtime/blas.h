// An OpenBLAS that is loaded on first use, and large matrix products through it.
#pragma once

#include <climits>

#include "products.h"

namespace lantern {

// Whether a library has been configured. An exported program has none unless it is built with one.
bool has_blas();

// The address of one of its functions.
void* blas_symbol(const char* name);

// The library takes its sizes as 32-bit integers.
template <class T> bool fits_blas(Matrix<T> a) { return a.rows <= INT_MAX && a.columns <= INT_MAX; }

// As `gemm`, for operands that are not empty and satisfy `fits_blas`. The library runs on Lantern's threads and not on
// its own, each computing squares of the result with about this side.
template <class T> void blas_gemm(T* out, Matrix<T> a, Matrix<T> b, bool add, long side);

}  // namespace lantern
