// Products of sparse and dense matrices, and their division among threads. No sum's order depends on their number.
#include <memory>

#include "chain_rule.h"
#include "sparse_kernels.h"
#include "sparse_tiles.h"
#include "watch.h"

namespace lantern::sparse {
namespace {

constexpr long entries_at_a_time = 8192;  // so that their indices are still in the cache once they are checked
constexpr long most_sections = 16, most_parts = 16;

// Some runs of a pattern whose pointers have been checked.
struct Stretch {
    const Pattern& pattern;
    long first_line, first, stop;

    long entries() const { return pattern.start_of(stop) - pattern.start_of(first); }

    // One of so many that take about the same work.
    Stretch piece(long number, long pieces) const { return {pattern, first_line, boundary(number, pieces), boundary(number + 1, pieces)}; }

    // Calls `work(runs)`.
    template <class Work> void whole(const Work& work) const { pattern.is_wide ? work(typed<long>()) : work(typed<int>()); }

    // The same on short pieces, having checked their indices.
    template <class Work> void in_pieces(const Work& work) const {
        const long pieces = 1 + entries() / entries_at_a_time;
        for (long number = 0; number < pieces && !is_interrupted(); ++number) {
            const Stretch part = piece(number, pieces);
            pattern.check_indices(part.first, part.stop);
            part.whole(work);
        }
    }

    // Calls `work(part)`, on threads if there is much to do.
    template <class Work> void share(long width, const Work& work) const {
        const long shares = thread_count();
        share_if_large(shares, entries() * width, [&](long begin, long end) {
            work(Stretch{pattern, first_line, boundary(begin, shares), boundary(end, shares)});
        });
    }

    long boundary(long number, long pieces) const {
        if (number == 0 || number == pieces) return number ? stop : first;
        const auto work_before = [&](long run) { return pattern.start_of(run) + run; };
        const long wanted = work_before(first) + (work_before(stop) - work_before(first)) / pieces * number;
        long low = first;
        for (long high = stop; low < high;) {
            const long middle = low + (high - low) / 2;
            if (work_before(middle) < wanted) low = middle + 1;
            else high = middle;
        }
        return low;
    }

    template <class I> Runs<I> typed() const {
        const auto *majors = reinterpret_cast<I*>(pattern.majors().data), *minors = reinterpret_cast<I*>(pattern.minors().data);
        return {majors, minors, pattern.compressed != Pattern::neither, first_line, first, stop};
    }
};

Stretch checked_stretch(const Pattern& pattern, long first, long count) {
    pattern.check_sizes();
    const long stop = count < 0 ? pattern.runs() : first + count;
    pattern.check_pointers(first, stop);
    return {pattern, first, first, stop};
}

long power_of_two_up_to(long most) { return most < 2 ? 1 : 2 * power_of_two_up_to(most / 2); }

template <class T> bool are_finite(const T* numbers, long count) { return is_finite(Matrix<T>{numbers, 1, count, count, 1}); }

// Threads share out the rows of a wide result. For a narrow one, they take fixed sections with a result each.
template <class T> void scatter(T* out, long height, long width, const Stretch& whole, const T* values, const T* dense) {
    const long size = height * width, work = whole.entries() * width;
    const auto add = [&](T* target, const Stretch& stretch, long part, long parts) {
        if (width == 1) stretch.whole([&](auto runs) { scatter_vector(target, height, runs, values, dense, whole.pattern.major_limit()); });
        else stretch.in_pieces([&](auto runs) { dispatch<Scatter>(target, runs, values, dense, width, part, parts); });
    };
    const long sections = power_of_two_up_to(std::min({most_sections, whole.entries() / (2 * size), 2 * work / least_shared_work}));
    if (sections == 1 || (width >= 8 && height >= 1024)) {
        const long parts = width == 1 || work < least_shared_work ? 1 : power_of_two_up_to(std::min<long>(thread_count(), most_parts));
        return share_if_large(parts, work, [&](long first, long stop) {
            for (long part = first; part < stop; ++part) add(out, whole, part, parts);
        });
    }
    const long spacing = divide_up(size, 32) * 32;
    const std::unique_ptr<T[]> sums(new T[sections * spacing]);
    share_if_large(sections, work, [&](long first, long stop) {
        for (long section = first; section < stop; ++section) {
            std::fill_n(&sums[section * spacing], size, T(0));
            add(&sums[section * spacing], whole.piece(section, sections), 0, 1);
        }
    });
    share_if_large(size, size * sections / 4, [&](long first, long stop) {
        for (long section = 0; section < sections; ++section) {
            for (long n = first; n < stop; ++n) out[n] += sums[section * spacing + n];
        }
    });
}

// Adds the terms one by one, so that any of them can be left out. `stretch` has the axes of `given.pattern` or, if
// `is_transposed`, the other way round.
template <class T> void add_terms(const SparseProduct& given, const Stretch& stretch, bool is_transposed) {
    const long width = given.out.shape[1], compressed = stretch.pattern.compressed;
    const bool has_dropped = given.dropped.shape[0] == stretch.pattern.size();
    T *const out = as<T>(given.out), *const values = as<T>(given.values), *const dense = as<T>(given.dense);
    if (!given.adds) std::fill_n(out, given.out.shape[0] * width, T(0));
    stretch.pattern.check_indices(stretch.first, stretch.stop);
    stretch.pattern.for_each_entry(stretch.first, stretch.stop, [&](long n, long row, long column) {
        if (has_dropped && given.dropped.data[n]) return;
        (compressed == 1 ? column : row) -= stretch.first_line;
        if (is_transposed) std::swap(row, column);
        for (long k = 0; k < width; ++k) add_to(out[row * width + k], times(values[n], dense[column * width + k], given.chained));
    });
}

// The quick kernels take every term, which differs from leaving out zeros only where something is not finite.
template <class T> bool multiply_quickly(const SparseProduct& given, const Stretch& stretch) {
    const long height = given.out.shape[0], width = given.out.shape[1];
    T *const out = as<T>(given.out), *const values = as<T>(given.values), *const dense = as<T>(given.dense);
    const bool leaves_out = given.chained || given.dropped.shape[0];
    if (leaves_out && given.adds) {  // a sum cannot be mended once it is spoilt
        const T* const used = values + stretch.pattern.start_of(stretch.first);
        if (!are_finite(used, stretch.entries()) || !are_finite(dense, given.dense.shape[0] * width)) return false;
    }
    if (given.pattern.compressed == 0) {
        stretch.share(width, [&](const Stretch& part) {
            if (width == 1) part.whole([&](auto runs) { gather_vector(out, runs, values, dense, given.pattern.width, given.adds); });
            else part.in_pieces([&](auto runs) { dispatch<Gather>(out, runs, values, dense, width, given.adds != 0); });
        });
    } else {
        if (!given.adds) std::fill_n(out, height * width, T(0));
        scatter(out, height, width, stretch, values, dense);
    }
    return !leaves_out || given.adds || is_interrupted() || are_finite(out, height * width);
}

}  // namespace

void run(const SparseProduct& given) {
    const bool is_transposed = given.pattern.compressed == Pattern::neither;  // `Scatter` writes along the minor axis
    const Pattern pattern = is_transposed ? given.pattern.transposed() : given.pattern;
    const Stretch stretch = checked_stretch(pattern, given.first, given.count);
    pattern.check_values(given.values);
    with_type(given.numbers, [&](auto zero) {
        using T = decltype(zero);
        if constexpr (std::is_floating_point_v<T>) {
            if (given.out.shape[0] && given.out.shape[1] && multiply_quickly<T>(given, stretch)) return;
        }
        add_terms<T>(given, stretch, is_transposed);
    });
}

void run(const SampledProduct& given) {
    const Pattern& pattern = given.pattern;
    const Stretch stretch = checked_stretch(pattern, 0, -1);
    const long depth = given.left.shape[1];
    with_type(given.numbers, [&](auto zero) {
        using T = decltype(zero);
        T *const out = as<T>(given.out), *const left = as<T>(given.left), *const right = as<T>(given.right);
        if constexpr (std::is_floating_point_v<T>) {
            const T *const by_line = pattern.compressed == 1 ? right : left, *const by_minor = pattern.compressed == 1 ? left : right;
            stretch.share(depth, [&](const Stretch& part) {
                part.in_pieces([&](auto runs) { dispatch<Dots>(out, runs, by_line, by_minor, depth); });
            });
            if (!given.chained || is_interrupted() || are_finite(out, pattern.size())) return;
        }
        pattern.check_indices(0, pattern.runs());
        pattern.for_each_entry([&](long n, long row, long column) {
            out[n] = zero;
            for (long k = 0; k < depth; ++k) add_to(out[n], times(left[row * depth + k], right[column * depth + k], given.chained));
        });
    });
}

}  // namespace lantern::sparse
