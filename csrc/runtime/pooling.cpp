// Maximum and sum pooling, and their transposes. Threads take whole images, a strip of channels at a time.
#include <limits>

#include "large_blocks.h"
#include "network_kernels.h"
#include "pixels.h"
#include "threads.h"

namespace lantern {
namespace {

constexpr long strip = 128, shared_elements = 1 << 15;

template <class T> struct Strip {
    const PoolWindows<T>& p;
    long image, first, count;
    Lookout& lookout;

    template <class Sum> Sum* in_out(Sum* data, long pixel) const { return data + pixel * p.out.shape[3] + first; }
    T* at(const Images<T>& images, long pixel) const { return images.data + pixel * images.shape[3] + first; }
    bool has_keys() const { return size_of(p.keys) != 0; }
};

// As in PyTorch, the first of equal keys wins, and the last NaN.
template <class T, class Choice> KERNEL bool choose(Choice* __restrict chosen, const Strip<T>& s, WindowWalk& walk, const T* values) {
    T best[strip];
    bool has_taps = false;
    for (; walk.next_tap(); has_taps = true) {
        const T* const keys = s.at(s.p.keys, walk.input());
        const T* const offered = values ? values + (keys - s.p.keys.data) : keys;
        const Choice tap = Choice(walk.tap());
        if (!has_taps) {
            for (long c = 0; c < s.count; ++c) best[c] = keys[c], chosen[c] = std::is_same_v<Choice, T> ? Choice(offered[c]) : tap;
            continue;
        }
        for (long c = 0; c < s.count; ++c) {
            const T key = keys[c], old = best[c];
            const Choice rival = std::is_same_v<Choice, T> ? Choice(offered[c]) : tap, holder = chosen[c];
            const bool wins = (key > old) | (key != key);
            best[c] = wins ? key : old;
            chosen[c] = wins ? rival : holder;
        }
    }
    return has_taps;
}

template <class Sum, class T> KERNEL void add_to(Sum* __restrict sums, const T* terms, long count) {
    for (long c = 0; c < count; ++c) sums[c] += terms[c];
}

struct Gather {
    template <int, int, class T> KERNEL static void run(T*, const Strip<T>& s) {
        const PoolWindows<T>& p = s.p;
        const T of_nothing = p.keys.data == p.values.data ? -std::numeric_limits<T>::infinity() : 0;
        for (WindowWalk walk(p.windows, p.values.shape, p.out.shape, s.image, s.lookout); walk.next_window();) {
            T* const out = s.at(p.out, walk.output());
            if (s.has_keys()) {
                if (!choose(out, s, walk, p.values.data)) std::fill_n(out, s.count, of_nothing);
                continue;
            }
            std::fill_n(out, s.count, T(0));
            while (walk.next_tap()) add_to(out, s.at(p.values, walk.input()), s.count);
        }
    }
};

struct GatherLongSums {
    template <int, int, class T> KERNEL static void run(T*, const Strip<T>& s) {
        const PoolWindows<T>& p = s.p;
        for (WindowWalk walk(p.windows, p.values.shape, p.out.shape, s.image, s.lookout); walk.next_window();) {
            double sums[strip];
            std::fill_n(sums, s.count, 0.0);
            while (walk.next_tap()) add_to(sums, s.at(p.values, walk.input()), s.count);
            std::copy_n(sums, s.count, s.at(p.out, walk.output()));
        }
    }
};

// `sums` is laid out like `out`.
struct Scatter {
    template <int, int, class Sum, class T> KERNEL static void run(Sum* sums, const Strip<T>& s) {
        const PoolWindows<T>& p = s.p;
        const long pixels = p.out.shape[1] * p.out.shape[2];
        for (long pixel = 0; pixel < pixels; ++pixel) std::fill_n(s.in_out(sums, s.image * pixels + pixel), s.count, Sum(0));
        for (WindowWalk walk(p.windows, p.out.shape, p.values.shape, s.image, s.lookout); walk.next_window();) {
            const T* const values = s.at(p.values, walk.output());
            if (!s.has_keys()) {
                while (walk.next_tap()) add_to(s.in_out(sums, walk.input()), values, s.count);
                continue;
            }
            SameSizeInteger<T> winners[strip];
            choose(winners, s, walk, static_cast<const T*>(nullptr));
            for (walk.rewind(); walk.next_tap();) add_winners(s.in_out(sums, walk.input()), values, winners, walk.tap(), s.count);
        }
    }

    template <class Sum, class T>
    KERNEL static void add_winners(Sum* __restrict sums, const T* values, const SameSizeInteger<T>* winners, SameSizeInteger<T> tap, long count) {
        for (long c = 0; c < count; ++c) {
            const T value = values[c];
            sums[c] += winners[c] == tap ? value : T(0);
        }
    }
};

template <class Kernel, class Sum, class T> void run_on_strips(Sum* sums, const PoolWindows<T>& p) {
    if (size_of(p.out) == 0) return;
    const long channels = p.out.shape[3], strips = divide_up(channels, strip), tasks = p.out.shape[0] * strips;
    share_range(tasks, size_of(p.out) + size_of(p.values) < shared_elements ? tasks : 1, [&](long first, long count) {
        Lookout lookout;
        for (long task = first; task < first + count && !lookout.is_interrupted_before(1); ++task) {
            const long channel = task % strips * strip;
            dispatch<Kernel>(sums, Strip<T>{p, task / strips, channel, std::min(strip, channels - channel), lookout});
        }
    });
}

// How many of `whole` things one of so many even parts overlaps, at most.
long largest_share(long whole, long parts) { return parts ? divide_up(whole, parts) + (whole % parts != 0) : 0; }

template <class T> double most_pixels_in_a_window(const PoolWindows<T>& p) {
    const auto along = [&](int axis) {
        const long taps = p.windows.taps[axis], pixels = p.values.shape[1 + axis];
        return double(taps ? std::min(taps, pixels) : largest_share(pixels, p.out.shape[1 + axis]));
    };
    return along(0) * along(1);
}

template <class T> double most_windows_on_a_pixel(const Unpool<T>& p) {
    const auto along = [&](int axis) {
        const Sliding s = p.windows.axes[axis];
        const long taps = p.windows.taps[axis], windows = p.values.shape[1 + axis];
        return double(taps ? std::min({taps, (taps - 1) * s.dilation / s.stride + 1, windows}) : largest_share(windows, p.out.shape[1 + axis]));
    };
    return along(0) * along(1);
}

}  // namespace

template <class T> void run(const PoolWindows<T>& p) {
    if (size_of(p.keys) == 0 && may_drift<T>(most_pixels_in_a_window(p))) return run_on_strips<GatherLongSums>(p.out.data, p);
    run_on_strips<Gather>(p.out.data, p);
}

template <class T> void run(const Unpool<T>& p) {
    if (!may_drift<T>(most_windows_on_a_pixel(p))) return run_on_strips<Scatter>(p.out.data, p);
    const Borrowed<double> sums(size_of(p.out));
    run_on_strips<Scatter>(sums.data(), p);
    std::copy_n(sums.data(), size_of(p.out), p.out.data);
}

LANTERN_INSTANTIATE(PoolWindows);
LANTERN_INSTANTIATE(Unpool);

}  // namespace lantern
