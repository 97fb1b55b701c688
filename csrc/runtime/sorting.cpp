// Quicksort in vector lanes. Only zeros and NaNs can show that it is not stable, and those are put in order apart.
#include <cmath>

#include "search_kernels.h"
#include "sorting_network.h"

namespace lantern {
namespace {

constexpr int most_network_vectors = 16, block_vectors = most_network_vectors / 2;
constexpr long least_watched_keys = 1 << 16;

// For each set of lanes, the order of 32-bit words that brings those to the front. Both sides keep their order.
template <int lanes> struct Partings {
    alignas(32) std::int32_t words[1 << lanes][8] = {};

    constexpr Partings() {
        for (int set = 0; set < 1 << lanes; ++set) {
            int filled = 0;
            for (int side = 1; side >= 0; --side) {
                for (int word = 0; word < 8; ++word) {
                    if ((set >> (word * lanes / 8) & 1) == side) words[set][filled++] = word;
                }
            }
        }
    }
};

template <class T> KERNEL T chosen_first(const T& key, unsigned, std::integral_constant<int, 1>) { return key; }

#ifdef __x86_64__
template <int lanes> constexpr Partings<lanes> partings;

[[gnu::target("avx2")]] inline void reorder(__m256i& words, const std::int32_t* order) {
    words = _mm256_permutevar8x32_epi32(words, _mm256_load_si256(reinterpret_cast<const __m256i*>(order)));
}

template <class V, int lanes> KERNEL V chosen_first(const V& keys, unsigned chosen, std::integral_constant<int, lanes>) {
    __m256i words = __m256i(keys);
    reorder(words, partings<lanes>.words[chosen]);
    return V(words);
}
#endif

// Fills a gap from both ends. Whole vectors are written to each, so both need that much room.
template <class T, int lanes> struct Dealer {
    T *low_end, *high_start;
    Vector<T, lanes> bound;

    // Only the first `count` lanes hold keys. The others go behind the low keys, where they are overwritten.
    KERNEL void deal(const Vector<T, lanes>& keys, int count = lanes) {
        const unsigned low = bits_of(keys < bound) | ((1 << lanes) - (1 << count));
        const auto parted = chosen_first(keys, low, std::integral_constant<int, lanes>{});
        const long low_lanes = lanes == 1 ? low : __builtin_popcount(low);
        store(low_end, parted);
        store(high_start - lanes, parted);
        low_end += low_lanes - (lanes - count);
        high_start += low_lanes - lanes;
    }
};

// Brings the keys below `bound` to the front, and counts them. There are at least two blocks of keys.
template <int lanes, class T> KERNEL long partition(T* keys, long size, T bound) {
    constexpr long block = block_vectors * lanes;
    // Setting a block aside at each end makes the room. Reading from the end that has less of it keeps enough at both.
    T aside[3 * block];
    const T *unread = keys + block, *unread_end = keys + size - block;
    UNROLLED for (long at = 0; at < block; at += lanes) {
        store(aside + at, load<lanes>(keys + at));
        store(aside + block + at, load<lanes>(unread_end + at));
    }
    Dealer<T, lanes> dealer{keys, keys + size, repeated<lanes>(bound)};
    while (unread_end - unread >= block) {
        const bool takes_front = unread - dealer.low_end <= dealer.high_start - unread_end;
        const T* from = takes_front ? unread : unread_end - block;
        unread += takes_front ? block : 0;
        unread_end -= takes_front ? 0 : block;
        Vector<T, lanes> taken[block_vectors];
        UNROLLED for (int v = 0; v < block_vectors; ++v) taken[v] = load<lanes>(from + v * lanes);
        UNROLLED for (int v = 0; v < block_vectors; ++v) dealer.deal(taken[v]);
    }
    UNROLLED for (long at = 0; at < block; at += lanes) store(aside + 2 * block + at, load<lanes>(unread + at));
    const long left = 2 * block + (unread_end - unread), whole = left / lanes * lanes;
    // With the odd keys gone first, the last two writes coincide, and no earlier ones overlap.
    dealer.deal(load<lanes>(aside + whole), int(left - whole));
    for (long at = 0; at < whole; at += lanes) dealer.deal(load<lanes>(aside + at));
    return dealer.low_end - keys;
}

template <class T> KERNEL T median(T a, T b, T c) { return greater(lesser(a, b), lesser(greater(a, b), c)); }

template <class T> KERNEL T pivot_of(const T* keys, long size) {
    const long step = size / 9;
    const T* sample = keys + step / 2;
    T medians[3];
    UNROLLED for (int n = 0; n < 3; ++n) medians[n] = median(sample[n * step], sample[(n + 3) * step], sample[(n + 6) * step]);
    return median(medians[0], medians[1], medians[2]);
}

template <class T> T successor(T key) {
    if constexpr (std::is_integral_v<T>) return key + 1;
    else return std::nextafter(key, highest<T>);
}

template <int lanes, class T> KERNEL void sort_few(T* keys, long size) {
    if (size > 8 * lanes) return SortingNetwork<T, lanes, most_network_vectors>::sort(keys, size);
    if (size > 4 * lanes) return SortingNetwork<T, lanes, 8>::sort(keys, size);
    if (size >= lanes) return SortingNetwork<T, lanes, 4>::sort(keys, size);
    for (long end = 1; end < size; ++end) {
        for (long at = end; at > 0 && keys[at] < keys[at - 1]; --at) std::swap(keys[at], keys[at - 1]);
    }
}

template <int lanes, class T> KERNEL void quicksort(T* all_keys, long total) {
    struct Part {
        T* keys;
        long size;
        int rounds_left;  // after which the pivots have been too poor, and a heap bounds the time
    };
    Part waiting[64];  // the smaller side goes first, so each is at most half of the one before
    int count = 0;
    waiting[count++] = {all_keys, total, 2 * (64 - __builtin_clzl(total | 1))};
    while (count > 0) {
        const auto [keys, size, rounds_left] = waiting[--count];
        if (size <= most_network_vectors * lanes) {
            sort_few<lanes>(keys, size);
        } else if (size >= least_watched_keys && is_interrupted()) {
            return;
        } else if (rounds_left == 0) {
            std::make_heap(keys, keys + size);
            std::sort_heap(keys, keys + size);
        } else {
            const T pivot = pivot_of(keys, size);
            long low = partition<lanes>(keys, size, pivot), done = 0;
            if (low == 0) {  // the pivot is the least key, and all its copies can be put in place at once
                done = pivot == highest<T> ? size : partition<lanes>(keys, size, successor(pivot));
            }
            const Part below{keys, low, rounds_left - 1}, above{keys + low + done, size - low - done, rounds_left - 1};
            waiting[count++] = below.size < above.size ? above : below;
            waiting[count++] = below.size < above.size ? below : above;
        }
    }
}

// Gives whether any key is NaN or a negative zero.
template <class T> KERNEL bool copy_keys(T* __restrict to, const T* from, long size) {
    using Bits = SameSizeInteger<T>;
    Bits is_special = 0;
    for (long at = 0; at < size; ++at) {
        const T key = to[at] = from[at];
        if constexpr (std::is_floating_point_v<T>) {
            is_special |= -Bits(key != key) | -Bits(__builtin_bit_cast(Bits, key) == std::numeric_limits<Bits>::min());
        }
    }
    return is_special;
}

// Copies those that pass a test until there are `wanted` of them, with no branch on it. Gives how many it found.
template <class T, class Test> long copy_where(T* to, long wanted, const T* from, long size, Test passes) {
    long count = 0;
    for (long at = 0; at < size && count < wanted; ++at) {
        to[count] = from[at];
        count += passes(from[at]);
    }
    return count;
}

struct Sort {
    template <int lanes, int, class T> KERNEL static void run(T* out, const T* rows, long height, long width) {
        for (long row = 0; row < height; ++row, out += width, rows += width) {
            const bool has_special = copy_keys(out, rows, width);
            const long numbers = has_special ? copy_where(out, width, rows, width, [](T key) { return key == key; }) : width;
            quicksort<lanes>(out, numbers);
            if (!has_special) continue;
            copy_where(out + numbers, width - numbers, rows, width, [](T key) { return key != key; });
            const auto [zeros, zeros_end] = std::equal_range(out, out + numbers, T(0));
            copy_where(zeros, zeros_end - zeros, rows, width, [](T key) { return key == 0; });
        }
    }
};

}  // namespace

template <class T> void run(const SortRows<T>& given) {
    const long width = given.rows.shape[1];
    share_rows(given.rows.shape[0], width, [&](long first, long count) {
        const T* rows = given.rows.data + first * width;
        dispatch_comparing<Sort>(given.out.data + first * width, rows, count, width);
    });
}

template void run(const SortRows<float>&);
template void run(const SortRows<double>&);
template void run(const SortRows<int>&);
template void run(const SortRows<long>&);

}  // namespace lantern
