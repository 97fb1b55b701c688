// Sums of outer products of rows that lie anywhere: the adjoint of one tap of a convolution's weight.
//
//     out[i][j] = sum of a[row][i] * b[row][j]
//
// As in the panel kernel, a block of `b` is packed and stays in the second-level cache. The operands are far larger than
// the result, and are read in pieces that the processor cannot foresee, so the tiles fetch what is packed next.
#pragma once

#include <algorithm>
#include <cstdint>

#include "caches.h"
#include "packing.h"
#include "tile.h"
#include "watch.h"

namespace lantern {

// A matrix whose rows are contiguous, each at an offset of its own.
template <class T> struct PickedRows {
    const T* data;
    const long* offsets;
    long rows, columns;

    const T* row(long i) const { return data + offsets[i]; }

    // As much of it as there is.
    PickedRows part(long top, long height, long left, long width) const {
        if (top >= rows) return {data, offsets, 0, 0};
        return {data + left, offsets + top, std::min(height, rows - top), std::min(width, columns - left)};
    }
};

// Cache lines for some tiles to fetch, at an even pace. Those that do not fit are left to be read when they are needed.
class WantedLines {
  public:
    struct Cursor {
        const std::uintptr_t* lines;
        long at, pace;  // in 256ths of a line

        KERNEL void fetch() {
            __builtin_prefetch(reinterpret_cast<const void*>(lines[at >> 8]), 0, 2);
            at += pace;
        }
    };

    template <class T> void add(const PickedRows<T> a) {
        const long bytes = a.columns * sizeof(T);
        long count = count_;
        for (long i = 0; i < a.rows && count + bytes / 64 + 2 < capacity; ++i) {
            const auto start = reinterpret_cast<std::uintptr_t>(a.row(i));
            for (std::uintptr_t line = start / 64 * 64; line < start + bytes; line += 64) lines_[count++] = line;
        }
        count_ = count;
    }

    Cursor spread_over(long tiles, long depth) {
        lines_[count_] = reinterpret_cast<std::uintptr_t>(lines_);
        return {lines_, 0, std::min(256L, 256 * count_ / std::max(tiles * (depth / terms_per_fetch), 1L))};
    }

  private:
    static constexpr long capacity = 4096;

    std::uintptr_t lines_[capacity];
    long count_ = 0;
};

struct OuterProducts {
    template <int lanes, int registers, class T> KERNEL static void run(T* out, long out_stride, PickedRows<T> a, PickedRows<T> b) {
        constexpr int vectors = tile_vectors(registers), width = vectors * lanes;
        alignas(64) T panels[most_block_bytes / sizeof(T)];
        alignas(64) T strips[band / tile_rows * strip_pitch];
        const long depth = even_share(a.rows, deepest_block), share = divide_up(depth, divide_up(a.columns, band));
        const long span = width * even_share(divide_up(b.columns, width), block_bytes() / sizeof(T) / (depth * width));
        for (long first = 0; first < b.columns; first += span) {
            for (long k = 0; k < a.rows && !is_interrupted(); k += depth) {
                const PickedRows<T> block = b.part(k, depth, first, span);
                const long next_k = k + depth < a.rows ? k + depth : 0, next_first = next_k ? first : first + span;
                pack_panels<lanes, width>(block, panels);
                for (long top = 0; top < a.columns; top += band) {
                    const PickedRows<T> factors = a.part(k, depth, top, band);
                    WantedLines wanted;
                    if (top + band < a.columns) wanted.add(a.part(k, depth, top + band, band));
                    else if (next_first < b.columns) wanted.add(a.part(next_k, depth, 0, band));
                    if (next_first < b.columns) wanted.add(b.part(next_k + top / band * share, share, next_first, span));
                    auto ahead = wanted.spread_over(divide_up(factors.columns, tile_rows) * divide_up(block.columns, width), block.rows);
                    pack_strips(factors, strips);
                    for (long i = 0; i < factors.columns; i += tile_rows) {
                        const T* rows[tile_rows];
                        UNROLLED for (int n = 0; n < tile_rows; ++n) rows[n] = strips + i / tile_rows * strip_pitch + n;
                        for (long j = 0; j < block.columns; j += width) {
                            multiply_tile<lanes, vectors, width>(out + (top + i) * out_stride + first + j, out_stride, factors.columns - i,
                                                                 block.columns - j, rows, strip_width, panels + j * block.rows,
                                                                 block.rows, k > 0, ahead);
                        }
                    }
                }
            }
        }
    }

  private:
    // `a` is packed in strips, one for each tile of a band. They are spaced so as not to start in one set of the cache.
    static constexpr long deepest_block = 256, band = 8 * tile_rows, strip_width = 8, strip_pitch = (deepest_block + 2) * strip_width;

    // The panels may all start in one set of the cache, so each gets a few rows at a time.
    template <int lanes, int width, class T> KERNEL static void pack_panels(const PickedRows<T> b, T* panels) {
        const long whole = b.columns / width * width;
        for (long first = 0; first < b.rows; first += 4) {
            const long stop = std::min(first + 4, b.rows);
            for (long j = 0; j < whole; j += width) {
                for (long k = first; k < stop; ++k) copy_vectors<lanes, width>(b.row(k) + j, panels + j * b.rows + k * width);
            }
        }
        if (whole == b.columns) return;
        std::fill_n(panels + whole * b.rows, width * b.rows, T(0));
        for (long k = 0; k < b.rows; ++k) std::copy_n(b.row(k) + whole, b.columns - whole, panels + whole * b.rows + k * width);
    }

    // A strip's term is copied as one vector if the row is long enough. The last strip repeats its last column.
    template <class T> KERNEL static void pack_strips(const PickedRows<T> a, T* strips) {
        for (long k = 0; k < a.rows; ++k) {
            const T* const from = a.row(k);
            T* to = strips + k * strip_width;
            long i = 0;
            for (; i + strip_width <= a.columns; i += tile_rows, to += strip_pitch) store(to, load<strip_width>(from + i));
            for (; i + tile_rows <= a.columns; i += tile_rows, to += strip_pitch) std::memcpy(to, from + i, tile_rows * sizeof(T));
            if (i == a.columns) continue;
            UNROLLED for (int n = 0; n < tile_rows; ++n) to[n] = from[std::min(i + n, a.columns - 1)];
        }
    }
};

}  // namespace lantern
