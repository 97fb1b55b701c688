// The kernels that move the values of a sparse matrix to another pattern, or combine them with another's.
#include <numeric>
#include <vector>

#include "sparse_kernels.h"
#include "watch.h"

namespace lantern::sparse {
namespace {

// Finds the entries of one row by their columns.
class RowIndex {
  public:
    explicit RowIndex(const Pattern& pattern) : pointers_(pattern.majors()), columns_(pattern.minors()) {}

    bool is_sorted(long row) const {
        for (long n = pointers_[row] + 1, stop = pointers_[row + 1]; n < stop; ++n) {
            if (columns_[n] < columns_[n - 1]) return false;
        }
        return true;
    }

    void open(long row) {
        entries_.clear();
        for (long n = pointers_[row], stop = pointers_[row + 1]; n < stop; ++n) entries_.emplace_back(columns_[n], n);
        if (!is_sorted(row)) std::sort(entries_.begin(), entries_.end());
        next_ = entries_.begin();
    }

    // A search is spared if the columns are asked for in order.
    template <class Visit> void for_each_at(long column, const Visit& visit) {
        const bool is_too_far = next_ != entries_.begin() && next_[-1].first >= column;
        if (is_too_far || (next_ != entries_.end() && next_->first < column)) {
            next_ = std::lower_bound(entries_.begin(), entries_.end(), std::pair(column, 0L));
        }
        for (; next_ != entries_.end() && next_->first == column; ++next_) visit(next_->second);
    }

  private:
    const Indices pointers_, columns_;
    std::vector<std::pair<long, long>> entries_;  // each column with its entry
    std::vector<std::pair<long, long>>::iterator next_;
};

// Calls `visit(entry of first, entry of second)` for those that lie at one place, on any thread.
template <class Visit> void for_each_match(const Pattern& first, const Pattern& second, const Visit& visit) {
    share_if_large(first.height, first.size() + second.size(), [&](long begin, long stop) {
        RowIndex ours(first), theirs(second);
        for (long row = begin; row < stop; ++row) {
            const bool searches_second = theirs.is_sorted(row);
            RowIndex& index = searches_second ? theirs : ours;
            index.open(row);
            (searches_second ? first : second).for_each_entry(row, row + 1, [&](long entry, long, long column) {
                index.for_each_at(column, [&](long found) { searches_second ? visit(entry, found) : visit(found, entry); });
            });
        }
    });
}

// Calls `visit(entry of a, entry of b, entry of c)` for each term of some rows of a product.
template <class Visit> void for_each_term(const ProductValues& given, long first, long stop, const Visit& visit) {
    std::vector<long> places(given.c.width);
    Lookout lookout;
    for (long row = first; row < stop; ++row) {
        given.c.for_each_entry(row, row + 1, [&](long entry, long, long column) { places[column] = entry; });
        given.a.for_each_entry(row, row + 1, [&](long left, long, long inner) {
            given.b.for_each_entry(inner, inner + 1, [&](long right, long, long column) { visit(left, right, places[column]); });
        });
        if (lookout.is_interrupted_before(given.c.start_of(row + 1) - given.c.start_of(row))) return;
    }
}

template <class T> void substitute(const Substitute& given) {
    const Pattern& pattern = given.pattern;
    const Indices pointers = pattern.majors(), others = pattern.minors();
    const long size = pattern.height, width = given.out.shape[1];
    const T* const values = as<T>(given.values);
    std::copy_n(as<T>(given.sides), size * width, as<T>(given.out));
    share_if_large(width, pattern.size() * width, [&](long first, long stop) {
        for (long side = first; side < stop && !is_interrupted(); ++side) {
            const auto x = [&](long row) -> T& { return as<T>(given.out)[row * width + side]; };
            for (long step = 0; step < size; ++step) {
                const long line = given.is_lower ? step : size - 1 - step, begin = pointers[line], end = pointers[line + 1];
                T pivot = 0, rest = x(line);
                for (long n = begin; n < end; ++n) {
                    if (others[n] == line) pivot += values[n];
                    else if (pattern.compressed == 0) rest -= values[n] * x(others[n]);
                }
                const T found = rest / pivot;
                for (long n = begin; n < end && pattern.compressed == 1; ++n) x(others[n]) -= values[n] * found;
                x(line) = found;
            }
        }
    });
}

}  // namespace

template <bool puts_back> void run(const Pick<puts_back>& given) {
    const long count = given.places.shape[0], *const places = given.places.data;
    const Untyped<1>&listed = puts_back ? given.values : given.out, &whole = puts_back ? given.out : given.values;
    const auto is_outside = [&](long place) { return place < 0 || place >= whole.shape[0]; };
    if (listed.shape[0] != count || std::any_of(places, places + count, is_outside)) reject("its arrays differ in length");
    with_type(given.numbers, [&](auto zero) {
        using T = decltype(zero);
        T *const out = as<T>(given.out), *const values = as<T>(given.values);
        if (puts_back) std::fill_n(out, given.out.shape[0], zero);
        for (long n = 0; n < count; ++n) {
            if (puts_back) add_to(out[places[n]], values[n]);
            else out[n] = values[places[n]];
        }
    });
}

template void run(const Pick<false>&);
template void run(const Pick<true>&);

void run(const LookUp& given) {
    given.own.check();
    given.own.check_values(given.values);
    given.wanted.check();
    with_type(given.numbers, [&](auto zero) {
        using T = decltype(zero);
        T *const out = as<T>(given.out), *const values = as<T>(given.values);
        std::fill_n(out, given.out.shape[0], zero);
        for_each_match(given.own, given.wanted, [=](long own, long wanted) { add_to(out[wanted], values[own]); });
    });
}

void run(const Sample& given) {
    const long down = given.dense.strides[0], across = given.dense.strides[1];
    given.pattern.check();
    with_type(given.numbers, [&](auto zero) {
        using T = decltype(zero);
        T *const out = as<T>(given.out), *const dense = as<T>(given.dense);
        share_if_large(given.pattern.runs(), given.pattern.size(), [&](long first, long stop) {
            given.pattern.for_each_entry(first, stop, [=](long n, long row, long column) { out[n] = dense[row * down + column * across]; });
        });
    });
}

void run(const Densify& given) {
    const long width = given.pattern.width;
    given.pattern.check();
    given.pattern.check_values(given.values);
    with_type(given.numbers, [&](auto zero) {
        using T = decltype(zero);
        T *const out = as<T>(given.out), *const values = as<T>(given.values);
        std::fill_n(out, given.pattern.height * width, zero);
        given.pattern.for_each_entry([=](long n, long row, long column) { add_to(out[row * width + column], values[n]); });
    });
}

void run(const ProductValues& given) {
    const long wanted = given.wanted;
    for (const Pattern& each : {given.a, given.b, given.c}) each.check();
    (wanted == 0 ? given.b : given.a).check_values(given.first);
    (wanted == 2 ? given.b : given.c).check_values(given.second);
    with_type(given.numbers, [&](auto zero) {
        using T = decltype(zero);
        T *const out = as<T>(given.out), *const first = as<T>(given.first), *const second = as<T>(given.second);
        std::fill_n(out, given.out.shape[0], zero);
        const long work = wanted == 1 ? 0 : given.a.size() + given.c.size();  // all rows add to the values of `b`
        share_if_large(given.a.height, work, [&](long begin, long stop) {
            for_each_term(given, begin, stop, [=, chained = given.chained](long a, long b, long c) {
                add_to(out[wanted == 0 ? a : wanted == 1 ? b : c], times(first[wanted == 0 ? b : a], second[wanted == 2 ? b : c], chained));
            });
        });
    });
}

void run(const Substitute& given) {
    given.pattern.check();
    given.pattern.check_values(given.values);
    (given.numbers == Numbers::doubles ? substitute<double> : substitute<float>)(given);
}

}  // namespace lantern::sparse
