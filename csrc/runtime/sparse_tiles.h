// The inner loops of products with a sparse matrix. Each takes some runs of a pattern whose pointers have been checked.
#pragma once

#include "sparse_pattern.h"
#include "vectors.h"

namespace lantern::sparse {

// A `Pattern` whose indices have a known type. Lines count from `first_line`.
template <class I> struct Runs {
    const I *majors, *minors;
    bool is_compressed;
    long first_line, first, stop;

    KERNEL long start_of(long run) const { return is_compressed ? majors[run] : run; }
    KERNEL long line_of(long run) const { return is_compressed ? run - first_line : majors[run]; }
};

// The rows of a dense matrix are wanted in no order that the processor could foresee.
inline constexpr long entries_ahead = 8;

template <class T> KERNEL void fetch_ahead(const T* row, long width) {
    constexpr long line = 64 / sizeof(T), most = 8 * line;
    for (long n = 0; n < std::min(width, most); n += line) __builtin_prefetch(row + n);
    __builtin_prefetch(row + std::min(width, most) - 1);
}

inline constexpr long entries_between_fetches = 16;

// The entries are read once, so they should not push the vector out of the second-level cache.
KERNEL void stream(const void* start, long bytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(start) + 1024 + bytes), 0, 0);
}

template <class T, class I> KERNEL void stream_ahead(const T* values, const I* indices, long entry) {
    UNROLLED for (long at = 0; at < entries_between_fetches * long(sizeof(T)); at += 64) stream(values + entry, at);
    UNROLLED for (long at = 0; at < entries_between_fetches * long(sizeof(I)); at += 64) stream(indices + entry, at);
}

// With a vector, a pass that only checked the indices would take a fifth of the time, so these two do that as they go.
KERNEL long checked(long index, long limit) {
    if (__builtin_expect(static_cast<unsigned long>(index) >= static_cast<unsigned long>(limit), false)) reject_index();
    return index;
}

template <class T, class I> void gather_vector(T* out, Runs<I> runs, const T* values, const T* vector, long length, bool adds) {
    const auto term = [=](long n) { return double(values[n]) * double(vector[checked(runs.minors[n], length)]); };
    for (long run = runs.first; run < runs.stop; ++run) {
        const long end = runs.majors[run + 1];
        long n = runs.majors[run];
        double sum = adds ? out[run - runs.first_line] : 0;
        for (; stream_ahead(values, runs.minors, n), n + 2 * entries_between_fetches <= end; n += entries_between_fetches) {
            UNROLLED for (long k = 0; k < entries_between_fetches; k += 4) sum += (term(n + k) + term(n + k + 1)) + (term(n + k + 2) + term(n + k + 3));
        }
        for (; n < end; ++n) sum += term(n);
        out[run - runs.first_line] = T(sum);
    }
}

template <class T, class I> void scatter_vector(T* out, long height, Runs<I> runs, const T* values, const T* vector, long length) {
    const auto add = [=](long n, T factor) { out[checked(runs.minors[n], height)] += values[n] * factor; };
    if (!runs.is_compressed) {
        for (long n = runs.first; n < runs.stop; ++n) add(n, vector[checked(runs.majors[n], length)]);
        return;
    }
    for (long run = runs.first; run < runs.stop; ++run) {
        const T factor = vector[run - runs.first_line];
        const long end = runs.majors[run + 1];
        long n = runs.majors[run];
        for (; stream_ahead(values, runs.minors, n), n + 2 * entries_between_fetches <= end; n += entries_between_fetches) {
            UNROLLED for (long k = 0; k < entries_between_fetches; ++k) add(n + k, factor);
        }
        for (; n < end; ++n) add(n, factor);
    }
}

// Each line of the result is a sum of rows of `dense`.
struct Gather {
    template <int lanes, int, class T, class I>
    KERNEL static void run(T* out, Runs<I> runs, const T* values, const T* dense, long width, bool adds) {
        const long last = runs.majors[runs.stop] - 1;
        for (long run = runs.first; run < runs.stop; ++run) {
            const long begin = runs.majors[run], end = runs.majors[run + 1];
            T* const row = out + (run - runs.first_line) * width;
            strips<lanes, 8>(row, Terms<T, I>{values, runs.minors, begin, end, last, dense, width}, 0, adds);
        }
    }

  private:
    template <class T, class I> struct Terms {
        const T* values;
        const I* rows;
        long begin, end, last;
        const T* dense;
        long width;
    };

    // As many strips of this width as fit, and then narrower ones.
    template <int lanes, int vectors, class T, class I> KERNEL static void strips(T* row, const Terms<T, I>& terms, long from, bool adds) {
        for (; from + lanes * vectors <= terms.width; from += lanes * vectors) {
            Vector<T, lanes> sums[vectors] = {};
            for (long n = terms.begin; n < terms.end; ++n) {
                if (from == 0) fetch_ahead(terms.dense + terms.rows[std::min(n + entries_ahead, terms.last)] * terms.width, terms.width);
                const T* const factors = terms.dense + terms.rows[n] * terms.width + from;
                UNROLLED for (int v = 0; v < vectors; ++v) sums[v] += terms.values[n] * load<lanes>(factors + v * lanes);
            }
            UNROLLED for (int v = 0; v < vectors; ++v) {
                T* const target = row + from + v * lanes;
                store(target, adds ? load<lanes>(target) + sums[v] : sums[v]);
            }
        }
        if (from == terms.width) return;
        if constexpr (vectors > 1) strips<lanes, vectors / 2>(row, terms, from, adds);
        else if constexpr (lanes > 1) strips<lanes / 2, 1>(row, terms, from, adds);
    }
};

// Each entry adds its line of `dense` to a row of the result, if that row is of this part. `parts` is a power of two.
struct Scatter {
    template <int lanes, int, class T, class I>
    KERNEL static void run(T* out, Runs<I> runs, const T* values, const T* dense, long width, long part, long parts) {
        // The entries are listed first, since a branch on the part could not be predicted.
        constexpr long capacity = 512;
        long entries[capacity], lines[capacity], count = 0;
        for (long run = runs.first; run < runs.stop; ++run) {
            const long line = runs.line_of(run);
            for (long n = runs.start_of(run), end = runs.start_of(run + 1); n < end; ++n) {
                entries[count] = n, lines[count] = line;
                count += ((runs.minors[n] >> 4) & (parts - 1)) == part;
                if (count < capacity) continue;
                add_listed<lanes>(out, runs.minors, values, dense, width, entries, lines, count);
                count = 0;
            }
        }
        add_listed<lanes>(out, runs.minors, values, dense, width, entries, lines, count);
    }

  private:
    template <int lanes, class T, class I>
    KERNEL static void add_listed(T* out, const I* rows, const T* values, const T* dense, long width, const long* entries,
                                  const long* lines, long count) {
        for (long n = 0; n < count; ++n) {
            fetch_ahead(out + rows[entries[std::min(n + entries_ahead, count - 1)]] * width, width);
            add_scaled<lanes>(out + rows[entries[n]] * width, values[entries[n]], dense + lines[n] * width, width);
        }
    }

    template <int lanes, class T> KERNEL static void add_scaled(T* to, T factor, const T* from, long count) {
        long n = 0;
        for (; n + lanes <= count; n += lanes) store(to + n, load<lanes>(to + n) + factor * load<lanes>(from + n));
        if constexpr (lanes > 1) {
            if (n < count) add_scaled<lanes / 2>(to + n, factor, from + n, count - n);
        }
    }
};

// Each entry gets the product of a row of `by_line` with one of `by_minor`.
struct Dots {
    template <int lanes, int, class T, class I>
    KERNEL static void run(T* out, Runs<I> runs, const T* by_line, const T* by_minor, long depth) {
        const long last = runs.start_of(runs.stop) - 1;
        for (long run = runs.first; run < runs.stop; ++run) {
            const T* const first = by_line + runs.line_of(run) * depth;
            for (long n = runs.start_of(run), end = runs.start_of(run + 1); n < end; ++n) {
                if (depth > 1) fetch_ahead(by_minor + runs.minors[std::min(n + entries_ahead, last)] * depth, depth);
                out[n] = dot<lanes>(Vector<T, lanes>{}, first, by_minor + runs.minors[n] * depth, depth);
            }
        }
    }

  private:
    // The sums fold in half whenever less than a vector is left.
    template <int lanes, class T> KERNEL static T dot(const Vector<T, lanes>& so_far, const T* a, const T* b, long count) {
        Vector<T, lanes> sums = so_far;
        for (; count >= lanes; count -= lanes, a += lanes, b += lanes) sums += load<lanes>(a) * load<lanes>(b);
        if constexpr (lanes == 1) {
            return sums;
        } else {
            Vector<T, lanes / 2> halves[2];
            std::memcpy(halves, &sums, sizeof sums);
            return dot<lanes / 2>(halves[0] + halves[1], a, b, count);
        }
    }
};

}  // namespace lantern::sparse
