// Convolutions of 3 by 3 in float32 by Winograd's method, which takes fewer multiplications than the definition does.
//
// The output is cut into squares. The filter and the input under a square are taken as polynomials and evaluated at a few
// points, where convolving is multiplying. So each point has one matrix product, of squares by channels by channels.
#pragma once

#include <atomic>

#include "chain_rule.h"
#include "large_blocks.h"
#include "network_kernels.h"
#include "packing.h"
#include "pixels.h"
#include "threads.h"
#include "tile.h"

namespace lantern::winograd {

constexpr int taps = 3, vectors = 2;
constexpr long line = 64 / sizeof(float);

// Along one axis, outputs = transpose(of_outputs) ((of_taps taps) * (of_inputs inputs)).
//
// With squares of 2 by 2, an output is made only of the inputs under its own window, so a region of zeros stays exactly
// zero and no rounding error crosses to a neighbour. Images are computed in this way.
struct SmallSquares {
    static constexpr int side = 2, points = 4;
    static constexpr float of_inputs[points][points] = {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, -1, 0, 1}};
    static constexpr float of_taps[points][taps] = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
    static constexpr float of_outputs[points][side] = {{1, 0}, {1, 1}, {1, -1}, {0, 1}};
};

// The weight's adjoint is a sum over all pixels anyway. The points 0, ±a, ±b and infinity round less than 0, ±1, ±2 do.
struct LargeSquares {
    static constexpr int side = 4, points = 6;
    static constexpr float a = 0.75, b = 1.5, aa = a * a, bb = b * b, at_a = 0.5 / (aa * (aa - bb)), at_b = 0.5 / (bb * (bb - aa));
    static constexpr float of_inputs[points][points] = {
        {aa * bb, 0, -aa - bb, 0, 1, 0}, {0, -a * bb, -bb, a, 1, 0}, {0, a * bb, -bb, -a, 1, 0},
        {0, -b * aa, -aa, b, 1, 0},      {0, b * aa, -aa, -b, 1, 0}, {0, aa * bb, 0, -aa - bb, 0, 1}};
    static constexpr float of_taps[points][taps] = {
        {1 / (aa * bb), 0, 0},       {at_a, at_a * a, at_a * aa},  {at_a, -at_a * a, at_a * aa},
        {at_b, at_b * b, at_b * bb}, {at_b, -at_b * b, at_b * bb}, {0, 0, 1}};
    static constexpr float of_outputs[points][side] = {
        {1, 0, 0, 0}, {1, a, aa, a * aa}, {1, -a, aa, -a * aa}, {1, b, bb, b * bb}, {1, -b, bb, -b * bb}, {0, 0, 0, 1}};
};

// Multiplies by the matrix, or by its transpose. Once the loops are unrolled, its zeros and ones cost nothing.
template <bool transposes, int rows, int columns, class V> KERNEL void apply(const float (&matrix)[rows][columns], const V* from, V* to) {
    UNROLLED for (int i = 0; i < (transposes ? columns : rows); ++i) {
        V sum{};
        bool is_first = true;
        UNROLLED for (int j = (transposes ? rows : columns) - 1; j >= 0; --j) {
            const float factor = transposes ? matrix[j][i] : matrix[i][j];
            if (factor == 0) continue;
            sum = is_first ? factor * from[j] : sum + factor * from[j];
            is_first = false;
        }
        to[i] = sum;
    }
}

// The same along both axes of a square of vectors, whose rows are read at `from[i * size + j] + offset`.
template <int lanes, bool transposes, int rows, int columns, int size = transposes ? rows : columns, int results = transposes ? columns : rows>
KERNEL void transform(const float (&matrix)[rows][columns], const float* const* from, long offset, float* to, long to_stride) {
    Vector<float, lanes> halfway[results][size], given[size], found[results];
    UNROLLED for (int j = 0; j < size; ++j) {
        UNROLLED for (int i = 0; i < size; ++i) given[i] = load<lanes>(from[i * size + j] + offset);
        apply<transposes>(matrix, given, found);
        UNROLLED for (int i = 0; i < results; ++i) halfway[i][j] = found[i];
    }
    UNROLLED for (int i = 0; i < results; ++i) {
        apply<transposes>(matrix, halfway[i], found);
        UNROLLED for (int j = 0; j < results; ++j, to += to_stride) store(to, found[j]);
    }
}

constexpr long least_channels = 16, most_channels = 1024, least_squares = 16;
// A block of squares is large enough to repay reading the filters, or adding to the weight's adjoint.
constexpr long block_tiles = 8, deepest_block = 128;
alignas(64) constexpr float zeros[most_channels] = {};

// An odd number of cache lines, so that rows that are this far apart do not evict one another.
constexpr long spaced(long count) { return (divide_up(count, line) | 1) * line; }

// The squares that cover a batch of outputs, counted through the batch.
struct Squares {
    long side, down, across, count;

    Squares(const Images<float>& out, long side)
        : side(side), down(divide_up(out.shape[1], side)), across(divide_up(out.shape[2], side)), count(out.shape[0] * down * across) {}

    // The pixels of a patch that starts `padding` before a square's corner. Those beyond the image are `missing`.
    template <int size, class Pointer>
    KERNEL void find(Pointer* pixels, const Images<float>& images, long square, const long (&padding)[2], Pointer missing) const {
        const long top = square / across % down * side - padding[0], left = square % across * side - padding[1];
        float* const image = images.data + square / (across * down) * images.strides[0];
        for (long y = top; y < top + size; ++y) {
            for (long x = left; x < left + size; ++x) {
                const bool exists = is_within(y, images.shape[1]) && is_within(x, images.shape[2]);
                *pixels++ = exists ? image + y * images.strides[1] + x * images.strides[2] : missing;
            }
        }
    }
};

constexpr long no_padding[2] = {};

// The input's adjoint is a convolution too, with the taps reversed and the weight's two kinds of channel exchanged.
struct Filtering {
    Images<float> out, x;
    const float* weight;
    long input_stride, output_stride;
    bool reverses;
    long padding[2];
    const float* bias;
    bool rectify;

    long inputs() const { return x.shape[3]; }
    long outputs() const { return out.shape[3]; }
    long filter_pitch() const { return spaced(inputs() * outputs()); }
};

// For each point, the filters are packed in panels. This makes those of some output channels.
template <class Form> struct TransformFilters {
    template <int lanes, int> KERNEL static void run(float* filters, const Filtering& f, long first, long count) {
        constexpr int width = vectors * lanes;
        float by_tap[taps * taps][width];
        const float* from[taps * taps];
        for (int tap = 0; tap < taps * taps; ++tap) from[tap] = by_tap[f.reverses ? taps * taps - 1 - tap : tap];
        for (long column = first; column < first + count; column += width) {
            for (long input = 0; input < f.inputs(); ++input) {
                const float* const corner = f.weight + input * f.input_stride + column * f.output_stride;
                copy_rows(Matrix<float>{corner, taps * taps, width, 1, f.output_stride}, by_tap[0], width);
                float* const to = filters + column * f.inputs() + input * width;
                for (int n = 0; n < width; n += lanes) transform<lanes, false>(Form::of_taps, from, n, to + n, f.filter_pitch());
            }
        }
    }
};

// One thread's room for a block of squares: for each point, a matrix of inputs and one of products.
struct Room {
    long input_row, product_row, input_pitch, product_pitch;

    Room(const Filtering& f, long squares)
        : input_row(spaced(f.inputs())), product_row(spaced(f.outputs())), input_pitch(spaced(squares * input_row)),
          product_pitch(spaced(squares * product_row)) {}
};

template <class Form> struct FilterSquares {
    static constexpr int points = Form::points * Form::points, pixels = Form::side * Form::side;

    template <int lanes, int>
    KERNEL static void run(float* inputs, const Filtering& f, const float* filters, const Room& room, long first, long count, bool* is_finite) {
        const Squares squares(f.out, Form::side);
        float* const products = inputs + points * room.input_pitch;
        for (long square = 0; square < count; ++square) {
            const float* from[points];
            squares.find<Form::points>(from, f.x, first + square, f.padding, +zeros);
            for (long c = 0; c < f.inputs(); c += lanes) {
                transform<lanes, false>(Form::of_inputs, from, c, inputs + square * room.input_row + c, room.input_pitch);
            }
        }
        for (int point = 0; point < points; ++point) {
            multiply<lanes>(products + point * room.product_pitch, inputs + point * room.input_pitch, filters + point * f.filter_pitch(),
                            count, f.inputs(), f.outputs(), room);
        }
        const float* from[points];
        for (int point = 0; point < points; ++point) from[point] = products + point * room.product_pitch;
        const float* const bias = f.bias ? f.bias : zeros;
        const bool rectify = f.rectify;
        Vector<float, lanes> probe{};
        for (long square = 0; square < count; ++square) {
            float *to[pixels], unused[most_channels];
            squares.find<Form::side>(to, f.out, first + square, no_padding, +unused);
            for (long c = 0; c < f.outputs(); c += lanes) {
                float found[pixels][lanes];
                transform<lanes, true>(Form::of_outputs, from, square * room.product_row + c, found[0], lanes);
                UNROLLED for (int pixel = 0; pixel < pixels; ++pixel) {
                    const Vector<float, lanes> sum = load<lanes>(found[pixel]) + load<lanes>(bias + c);
                    probe += sum * 0;
                    store(to[pixel] + c, rectify ? rectified(sum) : sum);
                }
            }
        }
        for (int lane = 0; lane < lanes; ++lane) *is_finite &= probe[lane] == 0;
    }

    // A panel stays in the first-level cache while the squares pass it, and they fetch the next.
    template <int lanes>
    KERNEL static void multiply(float* out, const float* a, const float* panels, long rows, long depth, long columns, const Room& room) {
        constexpr int width = vectors * lanes;
        const long pace = divide_up(terms_per_fetch * width * sizeof(float), divide_up(rows, tile_rows));
        for (long j = 0; j < columns; j += width) {
            Coming coming{panels + (j + width) * depth, pace};
            for (long i = 0; i < rows; i += tile_rows) {
                const float* factors[tile_rows];
                UNROLLED for (int n = 0; n < tile_rows; ++n) factors[n] = a + std::min(i + n, rows - 1) * room.input_row;
                multiply_tile<lanes, vectors, width>(out + i * room.product_row + j, room.product_row, tile_rows, width, factors, 1,
                                                     panels + j * depth, depth, false, coming);
            }
        }
    }
};

inline long panel_width() { return vectors * vector_bytes / sizeof(float); }

template <class Form> bool filter(const Filtering& f) {
    constexpr int points = Form::points * Form::points;
    const Borrowed<float> filters(points * f.filter_pitch() + f.inputs() * panel_width());
    share_range(f.outputs(), panel_width(), [&](long first, long count) { dispatch<TransformFilters<Form>>(filters.data(), f, first, count); });
    const long squares = Squares(f.out, Form::side).count, tiles = divide_up(squares, tile_rows);
    const long parts = std::min<long>(thread_count(), tiles);
    const long block = tile_rows * even_share(divide_up(tiles, parts), block_tiles);
    const Room room(f, block);
    const long each = points * (room.input_pitch + room.product_pitch);
    const Borrowed<float> rooms(parts * each);
    std::atomic<bool> all_finite = true;
    const auto work = [&](int part) {
        const long stop = std::min(tiles * (part + 1) / parts * tile_rows, squares);
        bool is_finite = true;
        for (long first = tiles * part / parts * tile_rows; first < stop && is_finite && !is_interrupted(); first += block) {
            dispatch<FilterSquares<Form>>(rooms.data() + part * each, f, filters.data(), room, first, std::min(block, stop - first), &is_finite);
        }
        if (!is_finite) all_finite = false;
    };
    run_job(int(parts), job_of(work));
    return all_finite;
}

// A block of squares of one operand of the weight's adjoint. For each point, its channels are packed in panels.
struct Packed {
    float* data;
    long panel_pitch, point_pitch;
};

template <class Form> struct TransformOperands {
    template <int lanes, int>
    KERNEL static void run(float*, const ConvolveToWeight<float>& c, const Packed& x, const Packed& y, long start, long first, long count) {
        const Squares squares(c.y, Form::side);
        const long padding[] = {c.geometry.axes[0].padding, c.geometry.axes[1].padding};
        for (long square = first; square < first + count; ++square) {
            const float* from[Form::points * Form::points];
            squares.find<Form::points>(from, c.x, start + square, padding, +zeros);
            pack<lanes>(Form::of_inputs, from, c.x.shape[3], x, square);
            squares.find<Form::side>(from, c.y, start + square, no_padding, +zeros);
            pack<lanes>(Form::of_outputs, from, c.y.shape[3], y, square);
        }
    }

    template <int lanes, class Table> KERNEL static void pack(const Table& matrix, const float* const* from, long channels, Packed to, long square) {
        constexpr int width = vectors * lanes;
        for (long c = 0; c < channels; c += lanes) {
            transform<lanes, false>(matrix, from, c, to.data + c / width * to.panel_pitch + square * width + c % width, to.point_pitch);
        }
    }
};

// Some output and input channels of the weight's adjoint.
struct Patch {
    static constexpr long most_rows = 8 * tile_rows, most_columns = 64, pitch = spaced(most_rows * most_columns);

    long top, rows, left, columns;
};

// Adds a block of squares to a patch of `sums`, which is by tap, output and input.
template <class Form> struct SumSquares {
    static constexpr int points = Form::points * Form::points;

    template <int lanes, int>
    KERNEL static void run(float* sums, const Filters<float>& weight, const Packed& x, const Packed& y, long squares, const Patch& patch,
                           float* products, bool add) {
        constexpr int width = vectors * lanes;
        const float* from[points];
        for (int point = 0; point < points; ++point) {
            const float* const left = y.data + point * y.point_pitch + patch.top / width * y.panel_pitch;
            const float* const right = x.data + point * x.point_pitch + patch.left / width * x.panel_pitch;
            float* const out = products + point * Patch::pitch;
            from[point] = out;
            // Half of the tiles fetch each operand of the next point.
            const long fetches = divide_up(patch.rows, tile_rows) * (patch.columns / width) * divide_up(squares, terms_per_fetch) / 2 + 1;
            const auto pace = [=](long channels) { return std::min(divide_up(channels * squares * sizeof(float), fetches), 64L); };
            Coming coming[] = {{left + y.point_pitch, pace(patch.rows)}, {right + x.point_pitch, pace(patch.columns)}};
            for (long i = 0, turn = 0; i < patch.rows; i += tile_rows) {
                const float* factors[tile_rows];
                UNROLLED for (int n = 0; n < tile_rows; ++n) {
                    const long row = patch.top % width + std::min(i + n, patch.rows - 1);
                    factors[n] = left + row / width * y.panel_pitch + row % width;
                }
                for (long j = 0; j < patch.columns; j += width) {
                    multiply_tile<lanes, vectors, width>(out + i * patch.columns + j, patch.columns, tile_rows, width, factors, width,
                                                         right + j / width * x.panel_pitch, squares, false, coming[turn++ % 2]);
                }
            }
        }
        const long inputs = weight.shape[1], tap_pitch = spaced(weight.shape[0] * inputs);
        for (long i = 0; i < patch.rows; ++i) {
            for (long j = 0; j < patch.columns; j += lanes) {
                float found[taps * taps][lanes], *to = sums + (patch.top + i) * inputs + patch.left + j;
                transform<lanes, true>(Form::of_taps, from, i * patch.columns + j, found[0], lanes);
                UNROLLED for (int tap = 0; tap < taps * taps; ++tap, to += tap_pitch) {
                    store(to, add ? load<lanes>(to) + load<lanes>(found[tap]) : load<lanes>(found[tap]));
                }
            }
        }
    }
};

template <class Form> void sum_over_squares(const ConvolveToWeight<float>& c) {
    constexpr int points = Form::points * Form::points;
    const long outputs = c.out.shape[0], inputs = c.out.shape[1], width = panel_width();
    const long squares = Squares(c.y, Form::side).count, block = even_share(squares, deepest_block);
    const long panel_pitch = spaced(block * width), x_pitch = spaced(inputs / width * panel_pitch), y_pitch = spaced(outputs / width * panel_pitch);
    const long columns = inputs > Patch::most_columns ? Patch::most_columns : Patch::most_columns / 2;
    const long down = divide_up(outputs, Patch::most_rows), patches = down * divide_up(inputs, columns);
    const long parts = std::min<long>(thread_count(), patches), tap_pitch = spaced(outputs * inputs);
    const Borrowed<float> packed(points * (x_pitch + y_pitch)), products(parts * points * Patch::pitch), sums(taps * taps * tap_pitch);
    const Packed x{packed.data(), panel_pitch, x_pitch}, y{packed.data() + points * x_pitch, panel_pitch, y_pitch};
    for (long start = 0; start < squares && !is_interrupted(); start += block) {
        const long depth = std::min(block, squares - start);
        share_range(depth, 1, [&](long first, long count) { dispatch<TransformOperands<Form>>(packed.data(), c, x, y, start, first, count); });
        const auto work = [&](int part) {
            for (long n = patches * part / parts; n < patches * (part + 1) / parts; ++n) {
                const long top = n % down * Patch::most_rows, left = n / down * columns;
                const Patch patch{top, std::min(Patch::most_rows, outputs - top), left, std::min(columns, inputs - left)};
                dispatch<SumSquares<Form>>(sums.data(), c.out, x, y, depth, patch, products.data() + part * points * Patch::pitch, start > 0);
            }
        };
        run_job(int(parts), job_of(work));
    }
    transpose_into(c.out.data, Matrix<float>{sums.data(), taps * taps, outputs * inputs, tap_pitch, 1});
}

// The transforms are repaid only by many channels, and that of the filters only by many squares.
template <class Form> bool suits(const Filters<float>& weight, const Geometry& geometry, const Images<float>& out) {
    if (!has_narrow_vectors()) return false;
    for (int axis = 0; axis < 2; ++axis) {
        const Sliding s = geometry.axes[axis];
        const long channels = weight.shape[axis];
        if (weight.shape[2 + axis] != taps || s.stride != 1 || s.dilation != 1 || s.padding >= taps) return false;
        if (channels < least_channels || channels > most_channels || channels % panel_width() != 0) return false;
    }
    // Squares that hang over the edge waste work, where the definition saves some by leaving out the padding.
    const long squares = Squares(out, Form::side).count;
    const double direct = double(out.shape[0]) * (taps * out.shape[1] - 2) * (taps * out.shape[2] - 2);
    return geometry.groups == 1 && squares >= least_squares && 1.3 * squares * Form::points * Form::points <= direct;
}

// Each returns false if the method does not suit the operands, or if it met a value that is not finite, which it would
// spread to neighbours. The caller then computes the result from the definition.
template <class Operands> bool attempt(const Operands&) { return false; }

inline bool attempt(const Convolve<float>& c) {
    const auto& axes = c.geometry.axes;
    return suits<SmallSquares>(c.weight, c.geometry, c.out) &&
           filter<SmallSquares>({c.out, c.x, c.weight.data, c.weight.strides[1], c.weight.strides[0], false,
                                 {axes[0].padding, axes[1].padding}, c.bias.shape[0] ? c.bias.data : nullptr, bool(c.rectify)});
}

inline bool attempt(const ConvolveToInput<float>& c) {
    const auto& axes = c.geometry.axes;
    return suits<SmallSquares>(c.weight, c.geometry, c.out) &&
           filter<SmallSquares>({c.out, c.y, c.weight.data, c.weight.strides[0], c.weight.strides[1], true,
                                 {taps - 1 - axes[0].padding, taps - 1 - axes[1].padding}, nullptr, false});
}

inline bool attempt(const ConvolveToWeight<float>& c) {
    if (!suits<LargeSquares>(c.out, c.geometry, c.y)) return false;
    sum_over_squares<LargeSquares>(c);
    return is_finite(Matrix<float>{c.out.data, 1, size_of(c.out), 0, 1});
}

}  // namespace lantern::winograd
