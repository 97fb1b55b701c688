// A matrix product whose left operand is gathered from images. A convolution and both its adjoints are one.
//
//     out[outer, y, x][column] = sum of a[outer, y, x; inner, ty, tx] * b[inner, ty, tx][column]
//
// The address in `a` is one offset for the row plus one for the term, so no patch is ever copied. Rows that miss the
// same terms, at a border or between strides, form a band with a list of terms of its own, so no zero is multiplied.
// As in the panel kernel, a block of `b` is packed and stays in the second-level cache.
#pragma once

#include <algorithm>
#include <vector>

#include "caches.h"
#include "packing.h"
#include "tile.h"
#include "vectors.h"
#include "watch.h"

namespace lantern {

// The rows along one axis that have the terms `first`, `first + step`, ... before `stop`.
struct Band {
    long first, stop, step;
    std::vector<long> rows;
};

struct GatheredAxis {
    std::vector<long> row_offsets, term_offsets;
    std::vector<Band> bands;
    long out_stride;

    long terms() const { return long(term_offsets.size()); }
};

template <class T> struct Gathered {
    const T* a;
    long outers, outer_stride, out_outer_stride;
    long inners, inner_stride;
    bool sums_channels;  // or else images. Rows and terms are visited in the order in which they lie in `a`
    GatheredAxis y, x;
    const T* b;  // in which the terms (ty, tx) are evenly spaced
    long columns, b_inner_stride, b_term_stride, b_column_stride;
    const T* bias = nullptr;
    bool rectify = false;
};

// One thread's work: some columns of one of `parts` shares of the rows.
struct Share {
    long first_column, columns, part, parts;
    long a_offset, b_offset, bias_offset;  // of its group
};

struct GatheredProduct {
    static constexpr int rows = tile_rows;
    // These fix the depth of a block, and so the order of each sum. Only its width depends on the cache.
    static constexpr long deepest_bytes = 256 << 10, most_terms = 1024;

    template <int lanes, int registers, class T> KERNEL static void run(T* out, const Gathered<T>& g, const Share& share) {
        constexpr int vectors = tile_vectors(registers), width = vectors * lanes;
        alignas(64) T panels[most_block_bytes / sizeof(T)];
        // Gathering from far apart is slow, so such terms serve several panels while they are at hand.
        const long widest = g.sums_channels ? width : std::min(4L, divide_up(g.columns, width)) * width;
        const Box most = largest_box(g, std::min<long>(most_terms, deepest_bytes / sizeof(T) / widest));
        const long capacity = std::max<long>(block_bytes() / sizeof(T), most.size() * widest);
        const long span = width * even_share(divide_up(share.columns, width), capacity / (most.size() * width));
        Lookout lookout;
        for (long done = 0; done < share.columns; done += span) {
            Block<T> block{panels, width, share.first_column + done, std::min(span, share.columns - done), {}, true, false};
            for (long inner = 0; inner < g.inners; inner += most.inner.count) {
                for (long y = 0; y < g.y.terms(); y += most.y.count) {
                    for (long x = 0; x < g.x.terms(); x += most.x.count) {
                        const Box box = block.box = {most.inner.at(inner, g.inners), most.y.at(y, g.y.terms()), most.x.at(x, g.x.terms())};
                        block.is_last = box.inner.stop() == g.inners && box.y.stop() == g.y.terms() && box.x.stop() == g.x.terms();
                        pack_block<lanes, width>(g, share, block);
                        for (const Band& down : g.y.bands) {
                            for (const Band& across : g.x.bands) {
                                if (lookout.is_interrupted_before(box.size())) return;
                                multiply_band<lanes, vectors>(out, g, share, block, down, across, lookout);
                            }
                        }
                        block.is_first = false;
                    }
                }
            }
        }
    }

  private:
    struct Range {
        long first, count;

        long stop() const { return first + count; }
        Range at(long start, long limit) const { return {start, std::min(count, limit - start)}; }
    };

    // Some terms. It holds whole lines of `x` unless it has only one line.
    struct Box {
        Range inner, y, x;

        long size() const { return inner.count * y.count * x.count; }
    };

    template <class T> struct Block {
        T* panels;
        long width, first_column, columns;
        Box box;
        bool is_first, is_last;

        // The distances between two inner indices and between two taps, in rows of a panel.
        long inner_pitch(const Gathered<T>& g) const { return g.sums_channels ? 1 : box.y.count * box.x.count; }
        long tap_pitch(const Gathered<T>& g) const { return g.sums_channels ? box.inner.count : 1; }
    };

    // Terms that are neighbours in both operands: the first one's offset in `a` and its row in a panel.
    struct Term {
        long a, b, count;
    };

    template <class T> static Box largest_box(const Gathered<T>& g, long size) {
        const long x = even_share(g.x.terms(), size);
        const long y = x < g.x.terms() ? 1 : even_share(g.y.terms(), size / x);
        return {{0, even_share(g.inners, size / (x * y))}, {0, y}, {0, x}};
    }

    template <int lanes, int width, class T> KERNEL static void pack_rows(const Matrix<T> a, T* to, long pitch) {
        if (a.column_stride != 1 || a.columns != width) return copy_rows(a, to, pitch);
        for (long i = 0; i < a.rows; ++i) copy_vectors<lanes, width>(a.data + i * a.row_stride, to + i * pitch);
    }

    // The last panel is only as many vectors wide as it needs.
    template <int lanes, int width, class T>
    KERNEL static void pack_block(const Gathered<T>& g, const Share& share, const Block<T>& block) {
        const Box& box = block.box;
        const long taps = box.y.count * box.x.count;
        const T* const corner = g.b + share.b_offset + box.inner.first * g.b_inner_stride +
                                (box.y.first * g.x.terms() + box.x.first) * g.b_term_stride;
        for (long column = 0; column < block.columns; column += block.width) {
            T* const panel = block.panels + column * box.size();
            const T* const from = corner + (block.first_column + column) * g.b_column_stride;
            const long columns = std::min(block.width, block.columns - column), padded = divide_up(columns, lanes) * lanes;
            if (columns < padded) std::fill_n(panel, padded * box.size(), T(0));
            if (taps == 1) {
                pack_rows<lanes, width>(Matrix<T>{from, box.inner.count, columns, g.b_inner_stride, g.b_column_stride}, panel, padded);
                continue;
            }
            for (long inner = 0; inner < box.inner.count; ++inner) {
                pack_rows<lanes, width>(Matrix<T>{from + inner * g.b_inner_stride, taps, columns, g.b_term_stride, g.b_column_stride},
                                        panel + inner * block.inner_pitch(g) * padded, block.tap_pitch(g) * padded);
            }
        }
    }

    static Range clipped(const Band& band, Range range) {
        const long first = band.first + divide_up(std::max(range.first - band.first, 0L), band.step) * band.step;
        return {first, std::min(band.stop, range.stop()) - first};
    }

    template <class T>
    static long list_terms(Term* terms, const Gathered<T>& g, const Block<T>& block, const Band& down, const Band& across) {
        const Box& box = block.box;
        const Range ys = clipped(down, box.y), xs = clipped(across, box.x);
        const long inner_pitch = block.inner_pitch(g), tap_pitch = block.tap_pitch(g);
        const long run = g.sums_channels ? box.inner.count : 1;
        Term* next = terms;
        for (long start = 0; start < box.inner.count; start += run) {
            for (long y = ys.first; y < ys.stop(); y += down.step) {
                for (long x = xs.first; x < xs.stop(); x += across.step) {
                    const long a = g.y.term_offsets[y] + g.x.term_offsets[x] + box.inner.first * g.inner_stride;
                    const long b = ((y - box.y.first) * box.x.count + x - box.x.first) * tap_pitch;
                    const Term term{a + start * g.inner_stride, b + start * inner_pitch, run};
                    const bool follows = g.sums_channels && next != terms && term.a == next[-1].a + next[-1].count &&
                                         term.b == next[-1].b + next[-1].count;
                    if (follows) next[-1].count += run;
                    else *next++ = term;
                }
            }
        }
        return next - terms;
    }

    // Counts through the rows of a band, as an odometer does.
    template <class T> class Rows {
      public:
        Rows(const Gathered<T>& g, const Band& down, const Band& across, long first) : g_(g), down_(down), across_(across) {
            const long height = down.rows.size(), width = across.rows.size();
            const long pixel = g.sums_channels ? first % (height * width) : first / g.outers;
            outer_ = g.sums_channels ? first / (height * width) : first % g.outers;
            y_ = pixel / width;
            x_ = pixel % width;
        }

        KERNEL void take(long& a, long& out) {
            const long y = down_.rows[y_], x = across_.rows[x_];
            a = outer_ * g_.outer_stride + g_.y.row_offsets[y] + g_.x.row_offsets[x];
            out = outer_ * g_.out_outer_stride + y * g_.y.out_stride + x * g_.x.out_stride;
            if (!g_.sums_channels && !wraps(outer_, g_.outers)) return;
            if (wraps(x_, across_.rows.size()) && wraps(y_, down_.rows.size())) ++outer_;
        }

      private:
        KERNEL static bool wraps(long& digit, long base) { return ++digit == base && (digit = 0, true); }

        const Gathered<T>& g_;
        const Band &down_, &across_;
        long outer_, y_, x_;
    };

    template <class T> struct Tile {
        const T* a[rows];
        T* out[rows];
        const Term *terms, *end;
        const T* bias;
        bool has_runs, adds, rectify;
    };

    template <int lanes, int vectors, class T>
    KERNEL static void multiply_band(T* out, const Gathered<T>& g, const Share& share, const Block<T>& block,
                                     const Band& down, const Band& across, Lookout& lookout) {
        const long total = g.outers * long(down.rows.size() * across.rows.size()), tiles = divide_up(total, rows);
        const long first = tiles * share.part / share.parts * rows;
        const long stop = std::min(tiles * (share.part + 1) / share.parts * rows, total);
        if (first >= stop) return;
        Term terms[most_terms];
        Tile<T> tile;
        tile.terms = terms;
        tile.end = terms + list_terms(terms, g, block, down, across);
        tile.bias = g.bias && block.is_last ? g.bias + share.bias_offset : nullptr;
        tile.has_runs = g.sums_channels;
        tile.adds = !block.is_first;
        tile.rectify = g.rectify && block.is_last;
        if (tile.end == terms && tile.adds && !tile.bias && !tile.rectify) return;
        Rows<T> remaining(g, down, across, first);
        const T* next_a[rows];
        T* next_out[rows];
        const auto take_rows = [&](long row) {
            for (long i = 0, a = 0, to = 0; i < rows; ++i) {
                if (row + i < stop) remaining.take(a, to);
                next_a[i] = g.a + share.a_offset + a;
                next_out[i] = out + to;
            }
        };
        take_rows(first);
        // While one tile's rows sweep the panels, the next one's last run is fetched. Its others were mostly read before.
        const Term last = tile.end == terms ? Term{} : tile.end[-1];
        const long panels = divide_up(block.columns, block.width), each = divide_up(rows, panels);
        for (long row = first; row < stop && !lookout.is_interrupted_before(block.box.size()); row += rows) {
            std::copy_n(next_a, rows, tile.a);
            std::copy_n(next_out, rows, tile.out);
            if (row + rows < stop) take_rows(row + rows);
            for (long panel = 0; panel < panels; ++panel) {
                const long column = panel * block.width, coming = std::min<long>(panel * each, rows - 1);
                multiply_tile<lanes, vectors>(tile, block.panels + column * block.box.size(), block.first_column + column,
                                              std::min(block.width, block.columns - column), std::min<long>(rows, stop - row),
                                              {next_a[coming] + last.a, each * terms_per_fetch * long(sizeof(T))});
            }
        }
    }

    // A short tile repeats its last row, and a narrow one multiplies by the panel's padding. Neither is stored.
    template <int lanes, int vectors, class T>
    KERNEL static void multiply_tile(const Tile<T>& tile, const T* panel, long column, long columns, long count, Coming coming) {
        if constexpr (vectors > 1) {
            if (columns <= (vectors - 1) * lanes) return multiply_tile<lanes, vectors - 1>(tile, panel, column, columns, count, coming);
        }
        constexpr int width = vectors * lanes;
        TileSums<T, lanes, vectors> products;
        auto& sums = products.sums;
        const T* a[rows];
        UNROLLED for (int i = 0; i < rows; ++i) {
            a[i] = tile.a[i];
            UNROLLED for (int j = 0; j < width; j += 64 / sizeof(T)) __builtin_prefetch(tile.out[i] + column + j, 1);
        }
        // Along channels the terms come in runs. Along pixels they come singly, and each fetches its next line.
        if (tile.has_runs) {
            for (const Term* term = tile.terms; term != tile.end; ++term) {
                Coming ahead = coming;
                products.add_terms(a, term->a, 1, panel + term->b * width, width, term->count, ahead);
            }
        } else {
            _Pragma("GCC unroll 2") for (const Term* term = tile.terms; term != tile.end; ++term) {
                __builtin_prefetch(a[rows - 1] + 64 / sizeof(T) + term->a, 0, 2);
                products.add_term(a, term->a, panel + term->b * width);
            }
        }
        if (count == rows && columns == width) {
            // Each choice is made once, since a shallow tile has few terms to hide it behind.
            if (tile.adds) {
                UNROLLED for (int i = 0; i < rows; ++i) {
                    UNROLLED for (int v = 0; v < vectors; ++v) sums[i][v] += load<lanes>(tile.out[i] + column + v * lanes);
                }
            }
            if (tile.bias) {
                UNROLLED for (int n = 0; n < rows * vectors; ++n) sums[n % rows][n / rows] += load<lanes>(tile.bias + column + n / rows * lanes);
            }
            if (tile.rectify) {
                UNROLLED for (int n = 0; n < rows * vectors; ++n) sums[n % rows][n / rows] = rectified(sums[n % rows][n / rows]);
            }
            UNROLLED for (int i = 0; i < rows; ++i) {
                T* const target = tile.out[i] + column;
                UNROLLED for (int v = 0; v < vectors; ++v) store(target + v * lanes, sums[i][v]);
            }
            return;
        }
        T partial[rows][width];
        UNROLLED for (int i = 0; i < rows; ++i) {
            UNROLLED for (int v = 0; v < vectors; ++v) store(&partial[i][v * lanes], sums[i][v]);
        }
        for (long i = 0; i < count; ++i) {
            long j = 0;
            for (; j + lanes <= columns; j += lanes) finish<lanes>(tile, tile.out[i], column + j, load<lanes>(&partial[i][j]));
            for (; j < columns; ++j) finish<1>(tile, tile.out[i], column + j, partial[i][j]);
        }
    }

    template <int lanes, class T> KERNEL static void finish(const Tile<T>& tile, T* row, long column, const Vector<T, lanes>& terms) {
        Vector<T, lanes> sum = terms;
        if (tile.adds) sum += load<lanes>(row + column);
        if (tile.bias) sum += load<lanes>(tile.bias + column);
        if (tile.rectify) sum = rectified(sum);
        store(row + column, sum);
    }
};

}  // namespace lantern
