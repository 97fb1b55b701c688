// The place of the first maximum or minimum. Lanes find the best stretch of a row, and only that is searched.
#include "comparisons.h"
#include "search_kernels.h"

namespace lantern {
namespace {

constexpr long stretch = 1024;
constexpr int chains = 4;  // of comparisons that do not wait for one another

template <bool is_maximum, bool skips_nan> struct Place {
    // A NaN in `next` is passed over.
    template <class V> KERNEL static V better(const V& best, const V& next) {
        return is_maximum ? greater(next, best) : lesser(next, best);
    }

    template <class T> static constexpr T worst = is_maximum ? lowest<T> : highest<T>;

    // It is NaN if a key that counts is. There are at least `lanes` keys, and it does no harm to see one twice.
    template <int lanes, class T> KERNEL static T extreme_of(const T* keys, long size) {
        using V = Vector<T, lanes>;
        const V last = load<lanes>(keys + size - lanes);
        V best[chains];
        UNROLLED for (V& each : best) each = better(repeated<lanes>(worst<T>), last);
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
        if (!skips_nan && bits_of(is_nan)) return std::numeric_limits<T>::quiet_NaN();
        T each[lanes];
        store(each, better(better(best[0], best[1]), better(best[2], best[3])));
        UNROLLED for (int lane = 1; lane < lanes; ++lane) each[0] = better(each[0], each[lane]);
        return each[0];
    }

    // The first key from `start` on that equals `sought`, which none beats, or else the last.
    template <int lanes, class T> KERNEL static long find(const T* keys, long start, long size, T sought) {
        long at = start;
        for (; at + chains * lanes < size; at += chains * lanes) {
            auto is_hit = load<lanes>(keys + at) == sought;
            UNROLLED for (int n = 1; n < chains; ++n) is_hit |= load<lanes>(keys + at + n * lanes) == sought;
            if (bits_of(is_hit)) break;
        }
        if (size >= chains * lanes) {
            at = std::min(at, size - chains * lanes);
            unsigned long hits = 1UL << (chains * lanes - 1);
            UNROLLED for (int n = 0; n < chains; ++n) hits |= bits_of(load<lanes>(keys + at + n * lanes) == sought) << n * lanes;
            return at + __builtin_ctzl(hits);
        }
        while (at < size - 1 && keys[at] != sought) ++at;
        return at;
    }

    template <int lanes, class T> KERNEL static long place_in(const T* keys, long size) {
        T best = worst<T>;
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

template <bool skips_nan, class T> void place(const PlaceExtremes<T>& given) {
    const long width = given.rows.shape[1];
    share_rows(given.rows.shape[0], width, [&](long first, long count) {
        const T* rows = given.rows.data + first * width;
        if (given.is_maximum) dispatch_comparing<Place<true, skips_nan>>(rows, given.out.data + first, count, width);
        else dispatch_comparing<Place<false, skips_nan>>(rows, given.out.data + first, count, width);
    });
}

}  // namespace

template <class T> void run(const PlaceExtremes<T>& given) {
    if (given.skips_nan) place<std::is_floating_point_v<T>>(given);
    else place<false>(given);
}

template void run(const PlaceExtremes<float>&);
template void run(const PlaceExtremes<double>&);
template void run(const PlaceExtremes<int>&);
template void run(const PlaceExtremes<long>&);

}  // namespace lantern
