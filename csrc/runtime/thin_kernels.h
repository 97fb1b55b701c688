// Kernels that read their operands where they lie: for matrix-vector products, and for small matrices.
//
// None has a scalar tail or reads outside its operands: a row that is not a whole number of vectors ends with a vector
// that overlaps the one before, and a row shorter than a vector is handed to the kernel of half the width.
#pragma once

#include <algorithm>

#include "packing.h"
#include "products.h"
#include "vectors.h"

namespace lantern {

// A running sum of floats drifts, so kernels add up runs of this many terms apart.
constexpr long longest_run = 256;

// Cuts dot products of floats into bands, so that no lane's run is longer with narrow vectors than with wide ones.
template <class Dot> struct InBands {
    template <int lanes, int registers, class T>
    KERNEL static void run(T* out, long out_stride, Matrix<T> a, Matrix<T> b, bool add) {
        constexpr long widest = longest_run * lanes;
        for (long first = 0, depth; first < a.columns; first += depth) {
            // The last two bands share what is left, so that neither is shorter than a vector.
            const long left = a.columns - first;
            depth = sizeof(T) == sizeof(double) || left <= widest ? left : std::min(widest, (left + 1) / 2);
            Dot::template run<lanes, registers>(out, out_stride, columns_of(a, first, depth), rows_of(b, first, depth),
                                                add || first > 0);
        }
    }
};

// Clears all but the first `count` lanes. A product with zero would turn an infinity into NaN instead.
template <class T, class V, int... lane>
KERNEL V keep_first(const V& value, long count, std::integer_sequence<int, lane...>) {
    using Mask = Vector<SameSizeInteger<T>, sizeof...(lane)>;
    return V(Mask(value) & ((Mask{lane...} - SameSizeInteger<T>(count)) >> (8 * sizeof(T) - 1)));
}

// The sums of neighbouring lanes: those of `a`, then those of `b`.
template <class T, class V, int... lane>
KERNEL V add_neighbours(const V& a, const V& b, std::integer_sequence<int, lane...>) {
    return shuffle<T, (2 * lane)...>(a, b) + shuffle<T, (2 * lane + 1)...>(a, b);
}

// The vectors, laid end to end, hold `rows` runs of `run` partial sums. Adds up all the runs together, which takes
// about one addition per row rather than one per row and halving.
template <int rows, int run, int lanes, class T> KERNEL void store_totals(T* out, Vector<T, lanes>* sums, bool add) {
    constexpr int vectors = std::max(rows * run / lanes, 1);
    if constexpr (run > 1) {
        UNROLLED for (int v = 0; v < vectors; v += 2) {
            sums[v / 2] = add_neighbours<T>(sums[v], sums[std::min(v + 1, vectors - 1)],
                                            std::make_integer_sequence<int, lanes>());
        }
        store_totals<rows, run / 2, lanes>(out, sums, add);
    } else {
        constexpr int width = std::min(rows, lanes);
        UNROLLED for (int v = 0; v < vectors; ++v) {
            Vector<T, width> totals;
            std::memcpy(&totals, &sums[v], sizeof totals);
            store(out + v * width, (add ? load<width>(out + v * width) : Vector<T, width>{}) + totals);
        }
    }
}

// out = a x by dot products, `rows` at a time, for contiguous `x` and contiguous rows of at least one element.
template <int lanes, int rows, class T> KERNEL void dot_rows(T* out, Matrix<T> a, const T* x, bool add) {
    // The first vector counts only the lanes that the second does not cover.
    long head = (a.columns - 1) % lanes + 1;
    for (; a.rows >= rows; a.rows -= rows, a.data += rows * a.row_stride, out += rows) {
        Vector<T, lanes> sums[rows];
        UNROLLED for (int i = 0; i < rows; ++i) {
            sums[i] = load<lanes>(a.data + i * a.row_stride) * load<lanes>(x);
            if constexpr (lanes > 1) sums[i] = keep_first<T>(sums[i], head, std::make_integer_sequence<int, lanes>());
        }
        for (long j = head; j < a.columns; j += lanes) {
            auto factor = load<lanes>(x + j);
            UNROLLED for (int i = 0; i < rows; ++i) sums[i] += load<lanes>(a.data + i * a.row_stride + j) * factor;
        }
        store_totals<rows, lanes, lanes>(out, sums, add);
    }
    if constexpr (rows > 1) dot_rows<lanes, rows / 2>(out, a, x, add);
}

// The same, with `x` as a matrix of one column.
struct Dots {
    template <int lanes, int registers, class T> KERNEL static void run(T* out, long, Matrix<T> a, Matrix<T> x, bool add) {
        if constexpr (lanes > 1) {
            if (a.columns < lanes) return run<lanes / 2, registers>(out, 1, a, x, add);
        }
        dot_rows<lanes, 8>(out, a, x.data, add);
    }
};

// out = a b by dot products, for `a` with contiguous rows and `b` with contiguous columns, both at least 64 bytes long.
// A short tile repeats its last row or column, and does not store the repeats.
struct DotTiles {
    template <int lanes, int registers, class T>
    KERNEL static void run(T* out, long out_stride, Matrix<T> a, Matrix<T> b, bool add) {
        constexpr int rows = registers / 8, columns = 4;
        const long head = (a.columns - 1) % lanes + 1;
        for (long j = 0; j < b.columns; j += columns) {
            for (long i = 0; i < a.rows; i += rows) {
                const T *left[rows], *right[columns];
                UNROLLED for (int r = 0; r < rows; ++r) left[r] = a.data + std::min(i + r, a.rows - 1) * a.row_stride;
                UNROLLED for (int c = 0; c < columns; ++c) right[c] = b.data + std::min(j + c, b.columns - 1) * b.column_stride;
                // Each tile of these columns fetches two of the next, so that memory is busy all the time.
                const T* const coming[] = {right[2 * i / rows % columns] + columns * b.column_stride,
                                           right[(2 * i / rows + 1) % columns] + columns * b.column_stride};
                Vector<T, lanes> sums[rows * columns];
                UNROLLED for (int n = 0; n < rows * columns; ++n) {
                    const auto products = load<lanes>(left[n / columns]) * load<lanes>(right[n % columns]);
                    sums[n] = keep_first<T>(products, head, std::make_integer_sequence<int, lanes>());
                }
                for (long k = head; k < a.columns; k += lanes) {
                    Vector<T, lanes> factors[columns];
                    UNROLLED for (int c = 0; c < columns; ++c) factors[c] = load<lanes>(right[c] + k);
                    __builtin_prefetch(coming[0] + k, 0, 2);
                    __builtin_prefetch(coming[1] + k, 0, 2);
                    UNROLLED for (int r = 0; r < rows; ++r) {
                        const auto row = load<lanes>(left[r] + k);
                        UNROLLED for (int c = 0; c < columns; ++c) sums[r * columns + c] += row * factors[c];
                    }
                }
                T totals[rows * columns];
                store_totals<rows * columns, lanes, lanes>(totals, sums, false);
                for (long r = 0; r < std::min<long>(rows, a.rows - i); ++r) {
                    T* const target = out + (i + r) * out_stride + j;
                    for (long c = 0; c < std::min<long>(columns, b.columns - j); ++c) {
                        target[c] = add ? target[c] + totals[r * columns + c] : totals[r * columns + c];
                    }
                }
            }
        }
    }
};

// out = a b for a strip of columns that is `vectors` wide, counting a last vector that may overlap. Tiles of `rows`
// rows stay in registers while multiples of the rows of `b`, which are contiguous, are added to them.
template <int lanes, int rows, int vectors, class T>
KERNEL void multiply_strip(T* out, long out_stride, Matrix<T> a, Matrix<T> b, bool add) {
    if constexpr (vectors > 1) {
        if (b.columns <= (vectors - 1) * lanes) {
            return multiply_strip<lanes, rows, vectors - 1>(out, out_stride, a, b, add);
        }
    }
    long offsets[vectors];
    UNROLLED for (int v = 0; v < vectors; ++v) offsets[v] = v + 1 < vectors ? v * lanes : b.columns - lanes;

    for (; a.rows > 0; a.rows -= rows, a.data += rows * a.row_stride, out += rows * out_stride) {
        // A short last tile repeats its last row. As with the overlap, the copies load and store equal values.
        long row[rows];
        Vector<T, lanes> sums[rows][vectors] = {};
        UNROLLED for (int i = 0; i < rows; ++i) row[i] = std::min<long>(i, a.rows - 1);
        for (long k = 0; k < b.rows; ++k) {
            UNROLLED for (int i = 0; i < rows; ++i) {
                T factor = a.data[row[i] * a.row_stride + k * a.column_stride];
                UNROLLED for (int v = 0; v < vectors; ++v) {
                    sums[i][v] += factor * load<lanes>(b.data + k * b.row_stride + offsets[v]);
                }
            }
        }
        if (add) {
            UNROLLED for (int i = 0; i < rows; ++i) {
                UNROLLED for (int v = 0; v < vectors; ++v) sums[i][v] += load<lanes>(out + row[i] * out_stride + offsets[v]);
            }
        }
        UNROLLED for (int i = 0; i < rows; ++i) {
            UNROLLED for (int v = 0; v < vectors; ++v) store(out + row[i] * out_stride + offsets[v], sums[i][v]);
        }
    }
}

// out = a b, for `b` with contiguous rows of at least one element.
template <int rows> struct Tiles {
    template <int lanes, int registers, class T>
    KERNEL static void run(T* out, long out_stride, Matrix<T> a, Matrix<T> b, bool add) {
        if constexpr (lanes > 1) {
            if (b.columns < lanes) return run<lanes / 2, 0>(out, out_stride, a, b, add);
        }
        // After narrowing, a row is less than two vectors long.
        constexpr int widest = registers == 0 ? 2 : rows == 1 ? registers * 3 / 4 : registers / (2 * rows);
        // Even shares with the larger ones last leave the last strip a whole vector to overlap with.
        long vectors = (b.columns + lanes - 1) / lanes;
        for (long strips = (vectors + widest - 1) / widest, first = 0; strips > 0; --strips) {
            long share = strips == 1 ? vectors : vectors / strips;
            long width = std::min(share * lanes, b.columns - first);
            Matrix<T> strip{b.data + first, b.rows, width, b.row_stride, 1};
            multiply_strip<lanes, rows, widest>(out + first, out_stride, a, strip, add);
            vectors -= share;
            first += width;
        }
    }
};

// out = a b, for one row `a` and long contiguous rows of `b`, a few of which are read from end to end at a time. Terms
// are added in the same order as by `Tiles`.
struct ScaledRows {
    template <int lanes, int, class T> KERNEL static void run(T* out, Matrix<T> a, Matrix<T> b, bool add) {
        constexpr int rows = 8;
        constexpr long longest = 32768 / sizeof(T);
        alignas(64) T sums[longest + lanes];
        const long piece = even_share(b.columns, longest);
        for (long first = 0; first < b.columns; first += piece) {
            const Matrix<T> part = columns_of(b, first, std::min(piece, b.columns - first));
            if (part.columns < lanes) return Tiles<1>::run<lanes, 0>(out + first, 0, a, part, add);
            std::fill_n(sums, part.columns + lanes, T(0));
            long k = 0;
            for (; k + rows <= b.rows; k += rows) add_rows<lanes, rows>(sums, columns_of(a, k, rows), rows_of(part, k, rows));
            for (; k < b.rows; ++k) add_rows<lanes, 1>(sums, columns_of(a, k, 1), rows_of(part, k, 1));
            const long whole = part.columns / lanes * lanes;
            std::memmove(sums + whole, sums + whole + lanes - part.columns % lanes, part.columns % lanes * sizeof(T));
            for (long j = 0; j < part.columns; ++j) out[first + j] = add ? out[first + j] + sums[j] : sums[j];
        }
    }

    // The last vector, which overlaps, has a place of its own after the whole ones.
    template <int lanes, int rows, class T> KERNEL static void add_rows(T* sums, const Matrix<T> a, const Matrix<T> b) {
        T factors[rows];
        UNROLLED for (int k = 0; k < rows; ++k) factors[k] = a.data[k * a.column_stride];
        for (long j = 0; j < b.columns; j += lanes) {
            const T* const from = b.data + std::min(j, b.columns - lanes);
            Vector<T, lanes> sum = load<lanes>(sums + j);
            UNROLLED for (int k = 0; k < rows; ++k) sum += factors[k] * load<lanes>(from + k * b.row_stride);
            store(sums + j, sum);
        }
    }
};

}  // namespace lantern
