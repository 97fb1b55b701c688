// The kernel for matrix products of middling size.
//
// A block of `b` is packed into panels a few vectors wide and stays in the second-level cache. A few rows of `a` stay
// in the first and sweep across it, with a tile of the result in registers. Each element's terms are added in an order
// that depends only on the depth of the product, so any part of the result can be computed alone.
#pragma once

#include <algorithm>
#include <climits>

#include "caches.h"
#include "packing.h"
#include "tile.h"
#include "vectors.h"
#include "watch.h"

namespace lantern {

struct Panels {
    static constexpr int rows = tile_rows;
    static constexpr long deepest_block = 256;

    // Row `i` of the result is wanted only up to the column `i + diagonal`.
    template <int lanes, int registers, class T>
    KERNEL static void run(T* out, long out_stride, Matrix<T> a, Matrix<T> b, bool add, long diagonal = LONG_MAX / 2) {
        constexpr int vectors = tile_vectors(registers), width = vectors * lanes;
        alignas(64) T panels[most_block_bytes / sizeof(T)];
        alignas(64) T strip[deepest_block * 8];
        const long depth = even_share(a.columns, deepest_block);
        const long span = width * even_share(divide_up(b.columns, width), block_bytes() / sizeof(T) / (depth * width));
        for (long first = 0; first < b.columns; first += span) {
            for (long k = 0; k < a.columns && !is_interrupted(); k += depth) {
                const long count = std::min(depth, a.columns - k);
                const Matrix<T> block = rows_of(columns_of(b, first, std::min(span, b.columns - first)), k, count);
                pack_panels<width>(block, panels);
                for (long i = 0; i < a.rows; i += rows) {
                    const long wanted = std::min(block.columns, i + rows + diagonal - first);
                    if (wanted <= 0) continue;
                    Matrix<T> factors = columns_of(rows_of(a, i, std::min<long>(rows, a.rows - i)), k, count);
                    if (a.column_stride != 1) factors = pack_strip(factors, strip);
                    const T* row[rows];
                    UNROLLED for (int n = 0; n < rows; ++n) row[n] = factors.data + std::min<long>(n, factors.rows - 1) * factors.row_stride;
                    NothingComing nothing;
                    for (long j = 0; j < wanted; j += width) {
                        multiply_tile<lanes, vectors, width>(out + i * out_stride + first + j, out_stride, factors.rows, block.columns - j,
                                                             row, factors.column_stride, panels + j * count, count, add || k > 0, nothing);
                    }
                }
            }
        }
    }

    template <int width, class T> KERNEL static void pack_panels(Matrix<T> b, T* panels) {
        const long whole = b.columns / width * width;
        if (b.column_stride == 1) {
            for (long k = 0; k < b.rows; ++k) {
                for (long j = 0; j < whole; j += width) {
                    std::memcpy(panels + j * b.rows + k * width, b.data + k * b.row_stride + j, sizeof(T) * width);
                }
            }
        } else {
            for (long j = 0; j < whole; j += width) copy_rows(columns_of(b, j, width), panels + j * b.rows, width);
        }
        if (whole < b.columns) {
            std::fill_n(panels + whole * b.rows, width * b.rows, T(0));
            copy_rows(columns_of(b, whole, b.columns - whole), panels + whole * b.rows, width);
        }
    }

  private:
    // Columns that lie far apart would evict one another from the cache.
    template <class T> KERNEL static Matrix<T> pack_strip(Matrix<T> a, T* strip) {
        if (a.row_stride == 1 && a.rows == rows) {
            for (long k = 0; k < a.columns; ++k) std::memcpy(strip + 8 * k, a.data + k * a.column_stride, sizeof(T) * rows);
        } else {
            copy_elements(transposed(a), strip, 8);
        }
        return {strip, a.rows, a.columns, 1, 8};
    }
};

}  // namespace lantern
