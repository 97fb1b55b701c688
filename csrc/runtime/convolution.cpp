// A convolution and its two adjoints, each put as a gathered product and shared among threads.
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "chain_rule.h"
#include "gathered_kernel.h"
#include "large_blocks.h"
#include "network_kernels.h"
#include "outer_kernel.h"
#include "pixels.h"
#include "threads.h"
#include "winograd.h"

namespace lantern {
namespace {

constexpr double shared_multiplications = 1 << 19;
// With fewer channels, the weight's adjoint fills its tiles only if no tap has a band of its own.
constexpr long few_channels = 24;
// A sum over pixels is cut into sections while their results are small and their terms many.
constexpr long most_sections = 16, most_partial_sums = 1 << 17, least_section = 1024;

// `has(row, term)` must hold for evenly spaced terms.
template <class Has, class RowOffset, class TermOffset>
GatheredAxis axis_of(long rows, long terms, long out_stride, Has has, RowOffset row_offset, TermOffset term_offset) {
    GatheredAxis axis{{}, {}, {}, out_stride};
    std::map<std::tuple<long, long, long>, std::size_t> places;
    for (long term = 0; term < terms; ++term) axis.term_offsets.push_back(term_offset(term));
    Lookout lookout;
    for (long row = 0; row < rows && !lookout.is_interrupted_before(terms); ++row) {
        long first = 0, stop = 0, step = 1;
        for (long term = 0; term < terms; ++term) {
            if (!has(row, term)) continue;
            if (stop == 0) first = term;
            else step = term - stop + 1;
            stop = term + 1;
        }
        const auto [place, is_new] = places.try_emplace({first, stop, step}, axis.bands.size());
        if (is_new) axis.bands.push_back({first, stop, step, {}});
        axis.bands[place->second].rows.push_back(row);
        axis.row_offsets.push_back(row_offset(row));
    }
    return axis;
}

// Each row is an output and each term a tap, or with `stride` and `dilation` exchanged, the other way round.
GatheredAxis gathering_inputs(Sliding s, long rows, long terms, long inputs, long pitch, long out_stride) {
    const auto position = [=](long row) { return row * s.stride - s.padding; };
    const auto has = [=](long row, long term) { return is_within(position(row) + term * s.dilation, inputs); };
    return axis_of(rows, terms, out_stride, has, [=](long row) { return position(row) * pitch; },
                   [=](long term) { return term * s.dilation * pitch; });
}

// Each row is an input. A tap reaches it only if both leave one remainder, so their quotients can be taken apart.
GatheredAxis gathering_outputs(Sliding s, long rows, long taps, long outputs, long pitch, long out_stride) {
    const auto has = [=](long row, long tap) {
        const long distance = row + s.padding - tap * s.dilation;
        return distance % s.stride == 0 && is_within(distance / s.stride, outputs);
    };
    return axis_of(rows, taps, out_stride, has, [=](long row) { return (row + s.padding) / s.stride * pitch; },
                   [=](long tap) { return -(tap * s.dilation / s.stride) * pitch; });
}

struct GroupStrides {
    long count, a, b;
};

// Threads that share out the rows each pack all of `b`; those that share out the columns each read all of `a`.
template <class T> void multiply(T* out, const Gathered<T>& g, GroupStrides groups) {
    constexpr long grain = 256 / sizeof(T);
    const double rows = double(g.outers) * g.y.row_offsets.size() * g.x.row_offsets.size();
    const double work = rows * g.columns * groups.count * g.inners * g.y.terms() * g.x.terms();
    const long threads = std::clamp<double>(work / shared_multiplications, 1, thread_count());
    const long each = divide_up(threads, groups.count), grains = divide_up(g.columns, grain);
    long across = 1;
    for (long n = 2; n <= each; ++n) {
        if (each % n == 0 && grains % n == 0 && rows / (each / across) < 4.0 * g.columns / across) across = n;
    }
    share_range(groups.count * each, threads == 1 ? groups.count * each : 1, [&](long first, long count) {
        for (long task = first; task < first + count; ++task) {
            const long group = task / each, start = grains / across * (task % across) * grain;
            const Share share{start, std::min(grains / across * grain, g.columns - start), task % each / across, each / across,
                              group * groups.a, group * groups.b, group * g.columns};
            dispatch<GatheredProduct>(out + group * g.columns, g, share);
        }
    });
}

// With one channel in each group, lanes run along the channels instead. `out` is whichever of the three is missing.
enum class Missing { x, weight, y };

template <class T> struct Depthwise {
    Images<T> x, y;
    T* weight;  // by tap, then channel
    Windows windows;
    Missing missing;
    double* banked;  // if the weight's sums are long, they move here now and then
};

// `sums` is laid out like the missing array.
struct DepthwiseProducts {
    template <int, int, class Sum, class T> KERNEL static void run(Sum* sums, const Depthwise<T>& d, long first, long count) {
        const long channels = d.x.shape[3];
        Lookout lookout;
        for (long image = 0; image < d.x.shape[0] && !lookout.is_interrupted_before(1); ++image) {
            for (WindowWalk walk(d.windows, d.x.shape, d.y.shape, image, lookout); walk.next_window();) {
                while (walk.next_tap()) {
                    const long x = walk.input() * channels + first, w = walk.tap() * channels + first, y = walk.output() * channels + first;
                    if (d.missing == Missing::x) add_products(sums + x, d.weight + w, d.y.data + y, count);
                    else if (d.missing == Missing::weight) add_products(sums + w, d.x.data + x, d.y.data + y, count);
                    else add_products(sums + y, d.x.data + x, d.weight + w, count);
                }
                if (d.banked && (walk.output() + 1) % longest_running_sum == 0) deposit(d, first, count);
            }
        }
    }

    template <class Sum, class T> KERNEL static void add_products(Sum* __restrict sums, const T* a, const T* b, long count) {
        for (long n = 0; n < count; ++n) sums[n] += a[n] * b[n];
    }

    template <class T> KERNEL static void deposit(const Depthwise<T>& d, long first, long count) {
        for (long tap = 0; tap < d.windows.taps[0] * d.windows.taps[1]; ++tap) {
            const long start = tap * d.x.shape[3] + first;
            for (long n = start; n < start + count; ++n) d.banked[n] += std::exchange(d.weight[n], T(0));
        }
    }
};

template <class T> bool is_depthwise(const Filters<T>& weight, const Geometry& geometry) {
    return geometry.groups >= 8 && weight.shape[0] == geometry.groups && weight.shape[1] == 1;
}

template <class T>
void convolve_depthwise(const Images<T>& x, const Filters<T>& weight, const Images<T>& y, const Geometry& geometry, Missing missing) {
    const long channels = weight.shape[0], taps = weight.strides[0];
    std::vector<T> by_tap(channels * taps);
    if (missing != Missing::weight) transpose_into(by_tap.data(), Matrix<T>{weight.data, channels, taps, taps, 1});
    std::vector<double> banked(missing == Missing::weight && may_drift<T>(size_of(y) / channels) ? by_tap.size() : 0);
    const Windows windows{{geometry.axes[0], geometry.axes[1]}, {weight.shape[2], weight.shape[3]}};
    const Depthwise<T> d{x, y, by_tap.data(), windows, missing, banked.empty() ? nullptr : banked.data()};
    const auto add_to = [&](auto* sums) {
        share_range(channels, 32, [&](long first, long count) { dispatch<DepthwiseProducts>(sums, d, first, count); });
    };
    if (missing == Missing::weight) {
        add_to(by_tap.data());
        for (std::size_t n = 0; n < banked.size(); ++n) by_tap[n] = T(banked[n] + by_tap[n]);
        return transpose_into(weight.data, Matrix<T>{by_tap.data(), taps, channels, channels, 1});
    }
    const Images<T>& out = missing == Missing::x ? x : y;
    if (!may_drift<T>(taps)) return add_to(out.data);
    std::vector<double> wide(out.data, out.data + size_of(out));
    add_to(wide.data());
    std::copy(wide.begin(), wide.end(), out.data);
}

template <class T> void fill(const Images<T>& out, const PerChannel<T>& bias = {}) {
    if (bias.shape[0] == 0) return void(std::fill_n(out.data, size_of(out), T(0)));
    for (long at = 0; at < size_of(out); at += out.shape[3]) std::copy_n(bias.data, out.shape[3], out.data + at);
}

// Surrounds the input with zeros, so that every tap of every output falls on it.
template <class T> void pad_input(ConvolveToWeight<T>& c, std::vector<T>& storage) {
    long sizes[2];
    for (int axis = 0; axis < 2; ++axis) {
        const Sliding s = c.geometry.axes[axis];
        const long reach = (c.y.shape[1 + axis] - 1) * s.stride + (c.out.shape[2 + axis] - 1) * s.dilation + 1;
        sizes[axis] = std::max(reach, s.padding + c.x.shape[1 + axis]);
    }
    if (sizes[0] == c.x.shape[1] && sizes[1] == c.x.shape[2]) return;
    storage.resize(c.x.shape[0] * sizes[0] * sizes[1] * c.x.shape[3]);
    const Images<T> padded = lt::dense(nullptr, storage.data(), c.x.shape[0], sizes[0], sizes[1], c.x.shape[3]);
    T* const corner = padded.data + std::exchange(c.geometry.axes[0].padding, 0) * padded.strides[1] +
                      std::exchange(c.geometry.axes[1].padding, 0) * padded.strides[2];
    for (long image = 0; image < c.x.shape[0]; ++image) {
        const Matrix<T> lines{c.x.data + image * c.x.strides[0], c.x.shape[1], c.x.strides[1], c.x.strides[1], 1};
        copy_rows(lines, corner + image * padded.strides[0], padded.strides[1]);
    }
    c.x = padded;
}

}  // namespace

template <class T> void run(const Convolve<T>& c) {
    const auto &x = c.x, &w = c.weight, &out = c.out;
    if (size_of(out) == 0 || winograd::attempt(c)) return;
    if (size_of(w) == 0 || is_depthwise(w, c.geometry)) {
        fill(out, c.bias);
        if (size_of(w) != 0) convolve_depthwise(x, w, out, c.geometry, Missing::y);
        if (c.rectify) std::transform(out.data, out.data + size_of(out), out.data, [](T value) { return rectified(value); });
        return;
    }
    const auto axis = [&](int n) {
        return gathering_inputs(c.geometry.axes[n], out.shape[1 + n], w.shape[2 + n], x.shape[1 + n], x.strides[1 + n], out.strides[1 + n]);
    };
    const long columns = w.shape[0] / c.geometry.groups;
    const Gathered<T> g{x.data, x.shape[0], x.strides[0], out.strides[0], w.shape[1], 1, true, axis(0), axis(1),
                        w.data, columns, w.strides[1], 1, w.strides[0], c.bias.shape[0] ? c.bias.data : nullptr, bool(c.rectify)};
    multiply(out.data, g, {c.geometry.groups, w.shape[1], columns * w.strides[0]});
}

template <class T> void run(const ConvolveToInput<T>& c) {
    const auto &y = c.y, &w = c.weight, &out = c.out;
    if (size_of(out) == 0 || size_of(w) == 0) return fill(out);
    if (winograd::attempt(c)) return;
    if (is_depthwise(w, c.geometry)) {
        fill(out);
        return convolve_depthwise(out, w, y, c.geometry, Missing::x);
    }
    const auto axis = [&](int n) {
        return gathering_outputs(c.geometry.axes[n], out.shape[1 + n], w.shape[2 + n], y.shape[1 + n], y.strides[1 + n], out.strides[1 + n]);
    };
    const long inners = w.shape[0] / c.geometry.groups;
    const Gathered<T> g{y.data, y.shape[0], y.strides[0], out.strides[0], inners, 1, true, axis(0), axis(1),
                        w.data, w.shape[1], w.strides[0], 1, w.strides[1]};
    multiply(out.data, g, {c.geometry.groups, inners, inners * w.strides[0]});
}

// The pixels of the input and of the output that one tap joins, as offsets.
struct Joined {
    std::vector<long> inputs, outputs;
};

template <class T> Joined joined_by(const ConvolveToWeight<T>& c, long tap_y, long tap_x) {
    const auto &x = c.x, &y = c.y;
    const Sliding down = c.geometry.axes[0], across = c.geometry.axes[1];
    Joined pixels;
    pixels.inputs.reserve(size_of(y) / y.shape[3]);
    pixels.outputs.reserve(size_of(y) / y.shape[3]);
    for (long image = 0; image < y.shape[0]; ++image) {
        for (long i = 0; i < y.shape[1]; ++i) {
            const long line = i * down.stride - down.padding + tap_y * down.dilation;
            for (long j = 0; j < y.shape[2] && is_within(line, x.shape[1]); ++j) {
                const long place = j * across.stride - across.padding + tap_x * across.dilation;
                if (!is_within(place, x.shape[2])) continue;
                pixels.inputs.push_back(image * x.strides[0] + line * x.strides[1] + place * x.strides[2]);
                pixels.outputs.push_back(image * y.strides[0] + i * y.strides[1] + j * y.strides[2]);
            }
        }
    }
    return pixels;
}

// out = transpose(y) x. Threads share out a small result by sections of the sum, which the shape fixes.
template <class T> void sum_outer_products(T* out, PickedRows<T> y, PickedRows<T> x) {
    const long size = y.columns * x.columns;
    if (x.rows == 0) return void(std::fill_n(out, size, T(0)));
    long sections = 1;
    while (sections < most_sections && 2 * sections * size <= most_partial_sums && x.rows >= 2 * sections * least_section) sections *= 2;
    const long threads = std::clamp<double>(double(size) * x.rows / shared_multiplications, 1, thread_count());
    const long each = sections % threads == 0 ? 1 : threads / std::gcd(threads, sections);
    const Borrowed<T> partial((sections - 1) * size);
    share_range(sections * each, threads == 1 ? sections : 1, [&](long first, long count) {
        for (long task = first; task < first + count; ++task) {
            const long section = task / each, start = x.rows * section / sections, terms = x.rows * (section + 1) / sections - start;
            const PickedRows<T> left = y.part(start, terms, 0, y.columns), right = x.part(start, terms, 0, x.columns);
            T* const sums = section == 0 ? out : partial.data() + (section - 1) * size;
            const bool by_rows = y.columns > x.columns;
            const long whole = by_rows ? y.columns : x.columns, grain = by_rows ? tile_rows : 32, grains = divide_up(whole, grain);
            const long from = grains * (task % each) / each * grain, length = std::min(grains * (task % each + 1) / each * grain, whole) - from;
            if (length <= 0) continue;
            if (by_rows) dispatch<OuterProducts>(sums + from * x.columns, x.columns, left.part(0, terms, from, length), right);
            else dispatch<OuterProducts>(sums + from, x.columns, left, right.part(0, terms, from, length));
        }
    });
    if (sections == 1) return;
    share_range(size, 4096, [&](long first, long count) {
        for (long section = 1; section < sections; ++section) {
            const T* const sums = partial.data() + (section - 1) * size;
            for (long n = first; n < first + count; ++n) out[n] += sums[n];
        }
    });
}

// With many channels, the pixels of a sum lie so far apart that they evict one another, and packing both sides pays. It
// takes more of them where there are several taps, since each packs both sides anew.
template <class T> bool has_many_channels(const ConvolveToWeight<T>& c) {
    return c.geometry.groups == 1 && std::min(c.out.shape[0], c.out.shape[1]) >= (c.out.shape[2] * c.out.shape[3] == 1 ? 32 : 64);
}

template <class T> void sum_tap_by_tap(const ConvolveToWeight<T>& c) {
    const long outputs = c.out.shape[0], inputs = c.out.shape[1], taps = c.out.shape[2] * c.out.shape[3];
    const Borrowed<T> by_tap(taps == 1 ? 0 : size_of(c.out));
    for (long tap = 0; tap < taps && !is_interrupted(); ++tap) {
        const Joined pixels = joined_by(c, tap / c.out.shape[3], tap % c.out.shape[3]);
        const long count = pixels.inputs.size();
        sum_outer_products<T>(taps == 1 ? c.out.data : by_tap.data() + tap * outputs * inputs,
                              {c.y.data, pixels.outputs.data(), count, outputs}, {c.x.data, pixels.inputs.data(), count, inputs});
    }
    if (taps > 1) transpose_into(c.out.data, Matrix<T>{by_tap.data(), taps, outputs * inputs, outputs * inputs, 1});
}

// The batch and the channels change places, and so do the outputs and the taps.
template <class T> static void sum_over_pixels(ConvolveToWeight<T> c) {
    const auto &x = c.x, &y = c.y, &out = c.out;
    if (size_of(out) == 0 || size_of(y) == 0) return fill(out);
    if (is_depthwise(out, c.geometry)) return convolve_depthwise(x, out, y, c.geometry, Missing::weight);
    if (has_many_channels(c) && has_narrow_vectors()) return sum_tap_by_tap(c);
    std::vector<T> padded;
    if (out.shape[1] < few_channels) pad_input(c, padded);
    const long outputs = out.shape[0], columns = outputs / c.geometry.groups;
    const auto axis = [&](int n) {
        const Sliding s = c.geometry.axes[n];
        return gathering_inputs({s.dilation, s.padding, s.stride}, out.shape[2 + n], y.shape[1 + n], x.shape[1 + n],
                                x.strides[1 + n], out.strides[2 + n] * outputs);
    };
    const Gathered<T> g{x.data, out.shape[1], 1, out.strides[1] * outputs, x.shape[0], x.strides[0], false, axis(0), axis(1),
                        y.data, columns, y.strides[0], outputs, 1};
    const Borrowed<T> by_input(size_of(out));
    multiply(by_input.data(), g, {c.geometry.groups, out.shape[1], columns});
    transpose_into(out.data, Matrix<T>{by_input.data(), out.strides[0], outputs, outputs, 1});
}

// Only the chain rule asks for this, so a pixel that nothing used must leave no NaN in it.
template <class T> void run(const ConvolveToWeight<T>& c) {
    if (winograd::attempt(c)) return;
    sum_over_pixels(c);
    if (is_finite(Matrix<T>{c.out.data, 1, size_of(c.out), 0, 1})) return;
    const auto multiply = [&](T* out, const T* x, const T* y) {
        ConvolveToWeight<T> other = c;
        other.out.data = out;
        other.x.data = const_cast<T*>(x);
        other.y.data = const_cast<T*>(y);
        sum_over_pixels(other);
    };
    multiply_with_zero_winning<T>({c.out.data, size_of(c.out)}, {c.x.data, size_of(c.x)}, {c.y.data, size_of(c.y)}, multiply);
}

LANTERN_INSTANTIATE(Convolve);
LANTERN_INSTANTIATE(ConvolveToInput);
LANTERN_INSTANTIATE(ConvolveToWeight);

}  // namespace lantern
