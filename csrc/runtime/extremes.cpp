// The place of the first maximum or minimum. Lanes find the best stretch of a row, and only that is searched.
#include <limits>

#include "comparisons.h"
#include "search_kernels.h"

namespace lantern {
namespace {

constexpr long stretch = 1024;

template <bool is_maximum> struct Place {
    template <class V> KERNEL static V better(const V& a, const V& b) { return is_maximum ? greater(a, b) : lesser(a, b); }

    // It is NaN if any key is. There are at least `lanes` keys, and it does no harm to see one twice.
    template <int lanes, class T> KERNEL static T extreme_of(const T* keys, long size) {
        constexpr int chains = 4;
        using V = Vector<T, lanes>;
        const V last = load<lanes>(keys + size - lanes);
        V best[chains] = {last, last, last, last};
        auto is_nan = last != last;
        long at = 0;
        for (; at + chains * lanes <= size; at += chains * lanes) {
            UNROLLED for (int n = 0; n < chains; ++n) {
                const V next = load<lanes>(keys + at + n * lanes);
                best[n] = better(best[n], next);
                is_nan |= next != next;
            }
        }
        for (; at + lanes <= size; at += lanes) {
            const V next = load<lanes>(keys + at);
            best[0] = better(best[0], next);
            is_nan |= next != next;
        }
        if (bits_of(is_nan)) return std::numeric_limits<T>::quiet_NaN();
        T each[lanes];
        store(each, better(better(best[0], best[1]), better(best[2], best[3])));
        UNROLLED for (int lane = 1; lane < lanes; ++lane) each[0] = better(each[0], each[lane]);
        return each[0];
    }

    // The first key from `start` on that equals `sought`, which none beats.
    template <int lanes, class T> KERNEL static long find(const T* keys, long start, long size, T sought) {
        long at = start;
        for (; at + lanes < size; at += lanes) {
            const auto next = load<lanes>(keys + at);
            if (const unsigned hits = bits_of(is_maximum ? next < sought : next > sought) ^ ((1 << lanes) - 1)) {
                return at + __builtin_ctz(hits);
            }
        }
        while (at < size - 1 && keys[at] != sought) ++at;
        return at;
    }

    template <int lanes, class T> KERNEL static long place_in(const T* keys, long size) {
        T best = keys[0];
        long best_start = 0;
        for (long next = 0; next < size; next += stretch) {
            const long start = std::min(next, size - lanes), end = std::min(next + stretch, size);
            const T candidate = extreme_of<lanes>(keys + start, end - start);
            if (candidate != candidate) return std::find_if(keys + start, keys + end - 1, [](T key) { return key != key; }) - keys;
            if (is_maximum ? candidate > best : candidate < best) best = candidate, best_start = start;
        }
        return find<lanes>(keys, best_start, size, best);
    }

    template <int lanes, int, class T> KERNEL static void run(const T* rows, long* out, long height, long width) {
        for (long row = 0; row < height; ++row, rows += width) {
            out[row] = width < lanes ? place_in<1>(rows, width) : place_in<lanes>(rows, width);
        }
    }
};

}  // namespace

template <class T> void run(const PlaceExtremes<T>& given) {
    const long width = given.rows.shape[1];
    share_rows(given.rows.shape[0], width, [&](long first, long count) {
        const T* rows = given.rows.data + first * width;
        if (given.is_maximum) dispatch_comparing<Place<true>>(rows, given.out.data + first, count, width);
        else dispatch_comparing<Place<false>>(rows, given.out.data + first, count, width);
    });
}

template void run(const PlaceExtremes<float>&);
template void run(const PlaceExtremes<double>&);
template void run(const PlaceExtremes<int>&);
template void run(const PlaceExtremes<long>&);

}  // namespace lantern
