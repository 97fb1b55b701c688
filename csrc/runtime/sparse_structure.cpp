// The kernels that examine the patterns of sparse matrices, and make new ones.
#include <atomic>
#include <climits>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "sparse_kernels.h"
#include "watch.h"

namespace lantern::sparse {
namespace {

Indices indices_of(const Untyped<1>& array, Numbers numbers) { return {array, numbers == Numbers::bytes8}; }

// From the length of each row, which lies at the place of the next.
void add_up_lengths(const Indices& pointers) {
    long total = 0;
    pointers.set(0, 0);
    for (long n = 1; n < pointers.size; ++n) pointers.set(n, total += pointers[n]);
    if (!pointers.is_wide && total > INT_MAX) {
        throw std::overflow_error("the sparse matrix has too many entries for 32-bit indices; give its operands 64-bit ones");
    }
}

// Lists the distinct columns of each row of a union.
class UnionRows {
  public:
    UnionRows(const Pattern& first, const Pattern& second) : patterns_{first, second} {}

    const std::vector<long>& list(long row, bool is_sorted) {
        met_.clear();
        append(patterns_[0], row);
        const long middle = met_.size();
        append(patterns_[1], row);
        if (is_sorted) sort(middle);
        else reverse_first_meetings();
        return found_;
    }

  private:
    void append(const Pattern& pattern, long row) {
        pattern.for_each_entry(row, row + 1, [&](long, long, long column) { met_.push_back(column); });
    }

    void sort(long middle) {
        const auto first = met_.begin(), second = first + middle;
        if (!std::is_sorted(first, second)) std::sort(first, second);
        if (!std::is_sorted(second, met_.end())) std::sort(second, met_.end());
        found_.resize(met_.size());
        std::merge(first, second, second, met_.end(), found_.begin());
        found_.erase(std::unique(found_.begin(), found_.end()), found_.end());
    }

    void reverse_first_meetings() {
        found_.resize(met_.size());
        std::iota(found_.begin(), found_.end(), 0);
        std::sort(found_.begin(), found_.end(), [&](long a, long b) { return std::pair(met_[a], a) < std::pair(met_[b], b); });
        found_.erase(std::unique(found_.begin(), found_.end(), [&](long a, long b) { return met_[a] == met_[b]; }), found_.end());
        std::sort(found_.begin(), found_.end(), std::greater<>());
        for (long& place : found_) place = met_[place];
    }

    const Pattern patterns_[2];
    std::vector<long> met_, found_;
};

// Likewise for a product, whose rows are never sorted.
class ProductRows {
  public:
    ProductRows(const Pattern& first, const Pattern& second) : first_(first), second_(second), last_rows_(second.width, -1) {}

    const std::vector<long>& list(long row, bool) {
        found_.clear();
        first_.for_each_entry(row, row + 1, [&](long, long, long inner) {
            second_.for_each_entry(inner, inner + 1, [&](long, long, long column) {
                if (std::exchange(last_rows_[column], row) != row) found_.push_back(column);
            });
        });
        std::reverse(found_.begin(), found_.end());
        return found_;
    }

  private:
    const Pattern first_, second_;
    std::vector<long> last_rows_, found_;  // the last row to have had each column
};

// Calls `take(row, columns)`, on any thread.
template <bool is_product, class Take> void combine(const Pattern& first, const Pattern& second, bool is_sorted, const Take& take) {
    first.check();
    second.check();
    share_if_large(first.height, first.size() + second.size(), [&](long begin, long stop) {
        std::conditional_t<is_product, ProductRows, UnionRows> rows(first, second);
        Lookout lookout;
        for (long row = begin; row < stop; ++row) {
            const std::vector<long>& columns = rows.list(row, is_sorted);
            take(row, columns);
            if (lookout.is_interrupted_before(columns.size())) return;
        }
    });
}

template <class I> bool are_rows_ordered(const I* pointers, const I* columns, long first, long stop, bool is_strict) {
    long falls = 0;  // those from one row to the next are counted and then taken off, so that the first loop is plain
    const auto falls_at = [=](long n) { return columns[n] - I(is_strict) < columns[n - 1]; };
    for (long n = pointers[first] + 1L; n < pointers[stop]; ++n) falls += falls_at(n);
    for (long row = first + 1; row < stop; ++row) {
        if (pointers[row] > pointers[first] && pointers[row] < pointers[row + 1]) falls -= falls_at(pointers[row]);
    }
    return falls == 0;
}

}  // namespace

void run(const IsOrdered& given) {
    const Pattern& pattern = given.pattern;
    const bool is_strict = given.level == IsOrdered::without_duplicates;
    pattern.check_sizes();
    pattern.check_pointers(0, pattern.runs());
    std::atomic<bool> holds = true;
    share_if_large(pattern.runs(), pattern.size(), [&](long first, long stop) {
        pattern.check_indices(first, stop);
        const Indices rows = pattern.majors(), columns = pattern.minors();
        bool found = true;
        if (pattern.compressed == Pattern::neither) {
            for (long n = std::max(first, 1L); n < stop && found; ++n) {
                const bool may_follow = given.level == IsOrdered::rows_together || columns[n] - is_strict >= columns[n - 1];
                found = rows[n] > rows[n - 1] || (rows[n] == rows[n - 1] && may_follow);
            }
        } else if (given.level != IsOrdered::rows_together) {
            found = pattern.is_wide ? are_rows_ordered(as<long>(pattern.rows), as<long>(pattern.columns), first, stop, is_strict)
                                    : are_rows_ordered(as<int>(pattern.rows), as<int>(pattern.columns), first, stop, is_strict);
        }
        if (!found) holds = false;
    });
    *as<bool>(given.out) = holds;
}

void run(const IsSamePattern& given) {
    const auto are_equal = [](const Indices& a, const Indices& b) {
        const long bytes = a.size * (a.is_wide ? 8 : 4);
        return a.size == b.size && a.is_wide == b.is_wide && (a.data == b.data || !bytes || !std::memcmp(a.data, b.data, bytes));
    };
    *as<bool>(given.out) = are_equal(given.first.majors(), given.second.majors()) && are_equal(given.first.minors(), given.second.minors());
}

void run(const RowPointers& given) {
    const Indices pointers = indices_of(given.out, given.numbers);
    given.pattern.check();
    for (long n = 0; n < pointers.size; ++n) pointers.set(n, 0);
    given.pattern.for_each_entry([&](long, long row, long) { pointers.set(row + 1, pointers[row + 1] + 1); });
    add_up_lengths(pointers);
}

void run(const OrderByRows& given) {
    if (!given.out.shape[0]) return;
    given.pattern.check();
    std::vector<long> next(given.pattern.height + 1);
    given.pattern.for_each_entry([&](long, long row, long) { ++next[row + 1]; });
    std::partial_sum(next.begin(), next.end(), next.begin());
    given.pattern.for_each_entry([&](long entry, long row, long) { given.out.data[next[row]++] = entry; });
}

void run(const EntryRows& given) {
    const Indices rows = indices_of(given.out, given.numbers);
    given.pattern.check();
    given.pattern.for_each_entry([&](long entry, long row, long) { rows.set(entry, row); });
}

void run(const KeptPlaces& given) {
    for (long n = 0, kept = 0; n < given.marks.shape[0] && kept < given.out.shape[0]; ++n) {
        given.out.data[kept] = n;
        kept += given.marks.data[n];
    }
}

void run(const KeptPointers& given) {
    const Indices old = given.pattern.majors(), pointers = indices_of(given.out, given.numbers);
    given.pattern.check();
    for (long row = 0, kept = 0; row < pointers.size; ++row) {
        while (kept < given.places.shape[0] && given.places.data[kept] < old[row]) ++kept;
        pointers.set(row, kept);
    }
}

template <bool is_product> void run(const CombinedPointers<is_product>& given) {
    const Indices pointers = indices_of(given.out, given.numbers);
    combine<is_product>(given.first, given.second, true, [&](long row, const std::vector<long>& found) { pointers.set(row + 1, found.size()); });
    if (!is_interrupted()) add_up_lengths(pointers);
}

template <bool is_product> void run(const CombinedColumns<is_product>& given) {
    const Indices pointers = indices_of(given.pointers, given.numbers), columns = indices_of(given.out, given.numbers);
    combine<is_product>(given.first, given.second, given.is_sorted, [&](long row, const std::vector<long>& found) {
        if (long(found.size()) != pointers[row + 1] - pointers[row]) reject("it has changed during the call");
        for (std::size_t n = 0; n < found.size(); ++n) columns.set(pointers[row] + n, found[n]);
    });
}

template void run(const CombinedPointers<false>&);
template void run(const CombinedPointers<true>&);
template void run(const CombinedColumns<false>&);
template void run(const CombinedColumns<true>&);

}  // namespace lantern::sparse
