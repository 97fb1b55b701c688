// What attention does to each row of a block of scores. A row has room for a whole number of the widest vectors.
#pragma once

#include <lantern/lanes.h>

#include <algorithm>
#include <iterator>

#include "vectors.h"

namespace lantern {

// For numbers that are at most zero, or NaN. It is `lt::lanes::exp` without the subnormal results.
template <int lanes, class T> KERNEL Vector<T, lanes> decay(const Vector<T, lanes>& x) {
    using F = lt::lanes::detail::Format<T>;
    using V = Vector<T, lanes>;
    constexpr T rounder = T(1.5) / F::epsilon + F::bias, least = T(0.693) * (1 - F::bias);
    const V rounded = x * T(1.4426950408889634) + rounder, n = rounded - rounder;
    const V r = x - n * F::ln2_high - n * F::ln2_low;
    V series = V{} + F::exp_series[std::size(F::exp_series) - 1];
    UNROLLED for (int k = std::size(F::exp_series) - 2; k >= 0; --k) series = series * r + F::exp_series[k];
    const V scale = V(Vector<typename F::Bits, lanes>(rounded) << F::fraction_bits);
    return x < least ? V{} : (series * r * r + r) * scale + scale;
}

template <int lanes, class T> KERNEL T sum_of_lanes(const Vector<T, lanes>& x) {
    T sum = 0;
    UNROLLED for (int lane = 0; lane < lanes; ++lane) sum += x[lane];
    return sum;
}

template <class T> struct ScoreRows {
    long count, length, pitch;
    long first_seen;  // how many keys the first row sees. Each later row sees one more, up to `length`
    const T* mask;    // null if there is none
    long mask_row_stride, mask_column_stride;
};

// Turns each row of scores into weights. One in which every key is barred gets zeros.
struct Softmax {
    template <int lanes, int, class T> KERNEL static void run(T* scores, const ScoreRows<T>& rows) {
        using V = Vector<T, lanes>;
        constexpr T barred = -lt::infinity<T>;
        for (long i = 0; i < rows.count; ++i) {
            T* const row = scores + i * rows.pitch;
            const long seen = std::min(rows.first_seen + i, rows.length), padded = divide_up(seen, lanes) * lanes;
            if (rows.mask) {
                const T* const mask = rows.mask + i * rows.mask_row_stride;
                if (rows.mask_column_stride == 1) for (long j = 0; j < seen; ++j) row[j] += mask[j];
                else for (long j = 0; j < seen; ++j) row[j] += mask[j * rows.mask_column_stride];
            }
            V position, tops = V{} + barred, sums{};
            UNROLLED for (int lane = 0; lane < lanes; ++lane) position[lane] = lane;
            store(row + padded - lanes, position < T(seen + lanes - padded) ? load<lanes>(row + padded - lanes) : tops);
            for (long j = 0; j < padded; j += lanes) tops = load<lanes>(row + j) > tops ? load<lanes>(row + j) : tops;
            T top = barred;
            UNROLLED for (int lane = 0; lane < lanes; ++lane) top = std::max(top, T(tops[lane]));
            const T shift = top == barred ? 0 : top;
            for (long j = 0; j < padded; j += lanes) {
                const V terms = decay<lanes, T>(load<lanes>(row + j) - shift);
                store(row + j, terms);
                sums += terms;
            }
            const T sum = sum_of_lanes<lanes, T>(sums), share = sum == 0 ? 0 : 1 / sum;
            for (long j = 0; j < padded; j += lanes) store(row + j, load<lanes>(row + j) * share);
            for (long j = padded; j < rows.length; j += lanes) store(row + j, V{});
        }
    }
};

// The draws of `RandomStream.chances` in lantern/nn/randomness.py, from one position on.
struct Thin {
    template <int, int, class T> KERNEL static void run(T* out, const T* weights, long length, lt::u64 position, double chance) {
        const long limit = long(chance * 0x1p53);
        const T scale = chance < 1 ? T(1 / (1 - chance)) : 0;
        for (long j = 0; j < length; ++j) {
            lt::u64 bits = (position + j) * 0x9E3779B97F4A7C15;
            bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
            bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
            out[j] = weights[j] * lt::detail::blend(long(bits >> 11) < limit, T(0), scale);
        }
    }
};

// Turns the adjoints of the weights that dropout has `kept` into those of the scores.
struct SoftmaxAdjoint {
    template <int lanes, int, class T> KERNEL static void run(T* adjoints, const T* weights, const T* kept, const ScoreRows<T>& rows) {
        const long whole = rows.length / lanes * lanes;
        for (long i = 0; i < rows.count; ++i, adjoints += rows.pitch, weights += rows.pitch, kept += rows.pitch) {
            Vector<T, lanes> sums{};
            for (long j = 0; j < whole; j += lanes) sums += load<lanes>(kept + j) * load<lanes>(adjoints + j);
            T mean = sum_of_lanes<lanes, T>(sums);
            for (long j = whole; j < rows.length; ++j) mean += kept[j] * adjoints[j];
            for (long j = 0; j < rows.length; j += lanes) {
                store(adjoints + j, load<lanes>(kept + j) * load<lanes>(adjoints + j) - load<lanes>(weights + j) * mean);
            }
        }
    }
};

}  // namespace lantern
