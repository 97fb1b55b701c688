// Batcher's bitonic sort of a few vectors, without branches.
#pragma once

#include <algorithm>

#include "comparisons.h"

namespace lantern {

// Key number `lane * count + v` is in that lane of vector `v`, so most steps compare whole vectors and move no lane.
template <class T, int lanes, int count> class SortingNetwork {
  public:
    // Of `lanes` to `lanes * count` keys, none of them NaN. A zero may come out with the sign of another.
    KERNEL static void sort(T* keys, long size) {
        V x[count];
        UNROLLED for (int v = 0; v < count; ++v) {
            // A vector that would pass the end is moved back, and what it then repeats becomes padding.
            const long start = std::min<long>(v * lanes, size - lanes);
            x[v] = lane_numbers(Lanes{}) < Integer(v * lanes - start) ? repeated<lanes>(highest<T>) : load<lanes>(keys + start);
        }
        merge_runs<2>(x);
        UNROLLED for (int rest = lanes; rest > 1; rest /= 2) unzip(x, Lanes{});
        T sorted[lanes * count];
        UNROLLED for (int v = 0; v < count; ++v) store(sorted + v * lanes, x[v]);
        UNROLLED for (int v = 0; v < count; ++v) {
            const long start = std::min<long>(v * lanes, size - lanes);
            store(keys + start, load<lanes>(sorted + start));
        }
    }

  private:
    using V = Vector<T, lanes>;
    using Integer = SameSizeInteger<T>;
    using Lanes = std::make_integer_sequence<int, lanes>;

    template <int... lane> KERNEL static Vector<Integer, lanes> lane_numbers(std::integer_sequence<int, lane...>) {
        return Vector<Integer, lanes>{lane...};
    }

    template <int length> KERNEL static void merge_runs(V (&x)[count]) {
        exchange<length - 1, length / 2>(x, Lanes{});
        halve<length / 4>(x);
        if constexpr (length < lanes * count) merge_runs<2 * length>(x);
    }

    template <int distance> KERNEL static void halve(V (&x)[count]) {
        if constexpr (distance > 0) {
            exchange<distance, distance>(x, Lanes{});
            halve<distance / 2>(x);
        }
    }

    // Orders each pair of keys whose numbers differ in the bits `flipped`, of which `top` is the highest.
    template <int flipped, int top, int... lane> KERNEL static void exchange(V (&x)[count], std::integer_sequence<int, lane...>) {
        UNROLLED for (int v = 0; v < count; ++v) {
            const int other = v ^ (flipped % count);
            if (other < v) continue;
            if constexpr (flipped < count) {
                const V low = lesser(x[v], x[other]);
                x[other] = greater(x[v], x[other]);
                x[v] = low;
            } else {
                const V partners = shuffle<T, (lane ^ (flipped / count))...>(x[other], x[other]);
                const V low = lesser(x[v], partners), high = greater(x[v], partners);
                const V rest = shuffle<T, (lane & (top / count) ? lane : lane + lanes)...>(low, high);
                x[other] = shuffle<T, (lane ^ (flipped / count))...>(rest, rest);
                x[v] = shuffle<T, (lane & (top / count) ? lane + lanes : lane)...>(low, high);
            }
        }
    }

    // The even lanes go to the first half of the vectors. Each round brings one bit of the lane to the front.
    template <int... lane> KERNEL static void unzip(V (&x)[count], std::integer_sequence<int, lane...>) {
        if constexpr (lanes > 1) {
            V parted[count];
            UNROLLED for (int v = 0; v < count / 2; ++v) {
                parted[v] = shuffle<T, (2 * lane)...>(x[2 * v], x[2 * v + 1]);
                parted[v + count / 2] = shuffle<T, (2 * lane + 1)...>(x[2 * v], x[2 * v + 1]);
            }
            UNROLLED for (int v = 0; v < count; ++v) x[v] = parted[v];
        }
    }
};

}  // namespace lantern
