// The innermost loop of the packed products: a few rows and vectors of the result, held in registers.
#pragma once

#include <algorithm>

#include "vectors.h"

namespace lantern {

// Twelve sums in 16 registers, or 24 in 32, leave room for a row of the panel and a factor.
constexpr int tile_rows = 6;
constexpr int tile_vectors(int registers) { return registers / 8; }

// A tile fetches what later ones will read a line at a time, between its terms, so that it never waits for a burst.
constexpr int terms_per_fetch = 4;

struct NothingComing {
    KERNEL void fetch() {}
};

// One stretch of memory.
struct Coming {
    const void* start;
    long pace;  // in bytes for each fetch

    KERNEL void fetch() {
        __builtin_prefetch(start, 0, 2);
        start = static_cast<const char*>(start) + pace;
    }
};

// With AVX2 a tile leaves one register free. Left to itself, GCC reorders the terms of an unrolled loop until sums spill.
template <class V> KERNEL void add_product(V& sum, const V& a, const V& b) {
#if defined(__x86_64__) && !defined(__clang__)
    if constexpr (sizeof(V) == 32) {
        V held = sum;
        if constexpr (sizeof a[0] == 4) asm volatile("vfmadd231ps %2, %1, %0" : "+x"(held) : "x"(a), "x"(b));
        else asm volatile("vfmadd231pd %2, %1, %0" : "+x"(held) : "x"(a), "x"(b));
        sum = held;
        return;
    }
#endif
    sum += a * b;
}

template <class T, int lanes, int vectors> struct TileSums {
    Vector<T, lanes> sums[tile_rows][vectors] = {};

    // Adds `rows[i][at]` times the panel's row to row `i`.
    KERNEL void add_term(const T* const* rows, long at, const T* panel) {
        Vector<T, lanes> right[vectors];
        UNROLLED for (int v = 0; v < vectors; ++v) right[v] = load<lanes>(panel + v * lanes);
        UNROLLED for (int i = 0; i < tile_rows; ++i) {
            const Vector<T, lanes> factors = rows[i][at] - Vector<T, lanes>{};
            UNROLLED for (int v = 0; v < vectors; ++v) add_product(sums[i][v], factors, right[v]);
        }
    }

    // The factors of a row are `step` apart, and the rows of the panel `width`.
    template <class Ahead>
    KERNEL void add_terms(const T* const* rows, long at, long step, const T* panel, long width, long count, Ahead& ahead) {
        for (; count >= terms_per_fetch; count -= terms_per_fetch, at += terms_per_fetch * step, panel += terms_per_fetch * width) {
            ahead.fetch();
            UNROLLED for (int k = 0; k < terms_per_fetch; ++k) add_term(rows, at + k * step, panel + k * width);
        }
        _Pragma("GCC unroll 1") for (; count > 0; --count, at += step, panel += width) add_term(rows, at, panel);
    }
};

// Stores or adds one tile of a product, of which so many rows and columns are left. A short tile multiplies by whatever
// its last rows point to, and a narrow one by the panel's padding. Neither is stored.
template <int lanes, int vectors, int width, class T, class Ahead>
KERNEL void multiply_tile(T* out, long out_stride, long rows, long columns, const T* const* factors, long step, const T* panel,
                          long depth, bool add, Ahead& ahead) {
    if constexpr (vectors > 1) {
        if (columns <= (vectors - 1) * lanes) {
            return multiply_tile<lanes, vectors - 1, width>(out, out_stride, rows, columns, factors, step, panel, depth, add, ahead);
        }
    }
    UNROLLED for (int i = 0; i < tile_rows; ++i) __builtin_prefetch(out + std::min<long>(i, rows - 1) * out_stride + lanes, 1);
    TileSums<T, lanes, vectors> tile;
    Ahead own = ahead;
    tile.add_terms(factors, 0, step, panel, width, depth, own);
    ahead = own;
    if (columns >= vectors * lanes) {
        UNROLLED for (int i = 0; i < tile_rows; ++i) {
            if (i == rows) break;
            UNROLLED for (int v = 0; v < vectors; ++v) {
                T* const target = out + i * out_stride + v * lanes;
                store(target, add ? load<lanes>(target) + tile.sums[i][v] : tile.sums[i][v]);
            }
        }
        return;
    }
    T partial[tile_rows][vectors * lanes];
    UNROLLED for (int i = 0; i < tile_rows; ++i) {
        UNROLLED for (int v = 0; v < vectors; ++v) store(&partial[i][v * lanes], tile.sums[i][v]);
    }
    for (long i = 0; i < std::min<long>(rows, tile_rows); ++i) {
        T* const target = out + i * out_stride;
        for (long j = 0; j < columns; ++j) target[j] = add ? target[j] + partial[i][j] : partial[i][j];
    }
}

}  // namespace lantern
