// Finds the rows that pass some simple tests, with no branch that depends on a row.
#include <pybind11/stl.h>

#include <array>
#include <cstring>
#include <limits>
#include <vector>

#include "../runtime/vectors.h"
#include "columns.h"

namespace lantern::queries {
namespace {

constexpr long block_rows = 2048;

struct Between {
    Integers column;
    long low, high;
};

// Both columns have one width.
struct Below {
    Integers column, other;
    bool or_equal;
};

struct Marked {
    Integers column;
    Word weight;
    Spread spread;
    const std::uint8_t* marks;  // a bit for each slot

    template <class T> bool has(T key) const {
        const Word slot = spread.slot(Word(key) * weight);
        return marks[slot >> 3] >> (slot & 7) & 1;
    }
};

struct Tests {
    std::vector<Between> betweens;
    std::vector<Below> belows;
    std::vector<Marked> markeds;
};

struct Places {
    Row of[256][8] = {};
    std::uint8_t counts[256] = {};

    constexpr Places() {
        for (int bits = 0; bits < 256; ++bits)
            for (int place = 0; place < 8; ++place)
                if (bits >> place & 1) of[bits][counts[bits]++] = place;
    }
};
constexpr Places places;

template <class T>
KERNEL void keep_between(std::uint8_t* __restrict passes, const T* __restrict values, long count, long low, long high) {
    using Limits = std::numeric_limits<T>;
    using Unsigned = std::make_unsigned_t<T>;
    low = std::max<long>(low, Limits::min());
    high = std::min<long>(high, Limits::max());
    if (low > high) return void(std::memset(passes, 0, count));
    const Unsigned first = low, span = Unsigned(high) - first;
    for (long i = 0; i < count; ++i) passes[i] &= Unsigned(Unsigned(values[i]) - first) <= span;
}

template <class T> KERNEL void keep_below(std::uint8_t* __restrict passes, const T* values, const Below& test, long start, long count) {
    const T *a = values + start, *b = static_cast<const T*>(test.other.data) + start;
    const std::uint8_t or_equal = test.or_equal;
    for (long i = 0; i < count; ++i) passes[i] &= (a[i] < b[i]) | (or_equal & (a[i] == b[i]));
}

// The rows are listed in a pass of their own. A store to a place that depends on a lookup would hold up the next lookups.
template <class RowAt> KERNEL void test_marks(std::uint8_t* __restrict passes, const Marked& given, long count, RowAt row_at) {
    given.column.typed([=, test = given](const auto* keys) __attribute__((always_inline)) {
        _Pragma("GCC unroll 4") for (long i = 0; i < count; ++i) passes[i] = test.has(keys[row_at(i)]);
    });
}

// Lists `start` plus the place of each that passes. It may write eight places past them.
KERNEL long list_passing(Row* out, std::uint8_t* passes, long count, long start) {
    std::memset(passes + count, 0, 8);
    Row* next = out;
    for (long i = 0; i < count; i += 8) {
        const Word bits = load<1>(reinterpret_cast<const Word*>(passes + i)) * 0x0102040810204080 >> 56;
        store(next, load<8>(places.of[bits]) + Row(start + i));
        next += places.counts[bits];
    }
    return next - out;
}

struct SiftBlock {
    template <int, int> KERNEL static void run(long* found, Row* const& rows, const Tests& tests, const long& first, const long& length) {
        Row* const out = rows;
        const long start = first, count = length;
        alignas(64) std::uint8_t passes[block_rows + 8];
        auto marked = tests.markeds.begin();
        if (tests.betweens.empty() && tests.belows.empty() && marked != tests.markeds.end())
            test_marks(passes, *marked++, count, [start](long i) { return start + i; });
        else
            std::memset(passes, 1, count);
        for (const Between& test : tests.betweens)
            test.column.typed([&](const auto* values) __attribute__((always_inline)) {
                keep_between(passes, values + start, count, test.low, test.high);
            });
        for (const Below& test : tests.belows)
            test.column.typed([&](const auto* values) __attribute__((always_inline)) { keep_below(passes, values, test, start, count); });
        long kept = list_passing(out, passes, count, start);
        for (; marked != tests.markeds.end(); ++marked) {
            test_marks(passes, *marked, kept, [out](long i) { return out[i]; });
            Row among[block_rows + 8];
            kept = list_passing(among, passes, kept, 0);
            for (long i = 0; i < kept; ++i) out[i] = out[among[i]];
        }
        *found = kept;
    }
};

using Marks = std::tuple<py::array, Word, std::array<Word, 3>, Exactly<std::uint8_t>>;

Marked marked_of(const Marks& given) {
    const auto& [column, weight, spread, marks] = given;
    return {Integers(column), weight, {spread[0], spread[1], spread[2]}, marks.data()};
}

long sift(Exactly<Row> out, long count, const std::vector<std::tuple<py::array, long, long>>& betweens,
          const std::vector<std::tuple<py::array, py::array, bool>>& belows, const std::vector<Marks>& markeds) {
    Tests tests;
    for (const auto& [column, low, high] : betweens) tests.betweens.push_back({Integers(column), low, high});
    for (const auto& [column, other, or_equal] : belows) tests.belows.push_back({Integers(column), Integers(other), or_equal});
    for (const Marks& each : markeds) tests.markeds.push_back(marked_of(each));
    if (out.size() < count + 8) throw std::invalid_argument("no room for the rows");
    Row* rows = out.mutable_data();
    const py::gil_scoped_release released;
    long found = 0;
    for (long start = 0, kept = 0; start < count; start += block_rows, found += kept)
        dispatch<SiftBlock>(&kept, rows + found, tests, start, std::min(block_rows, count - start));
    return found;
}

// The share of some rows, far apart, that pass.
double marked_share(const Marks& given) {
    constexpr long samples = 256;
    const Marked test = marked_of(given);
    long passed = 0;
    for (long i = 0; i < samples && test.column.size; ++i) passed += test.has(test.column[i * test.column.size / samples]);
    return double(passed) / samples;
}

void mark(Marks given) {
    const Marked test = marked_of(given);
    std::uint8_t* marks = std::get<3>(given).mutable_data();
    const py::gil_scoped_release released;
    test.column.typed([test, marks](const auto* keys) {
        for (long row = 0; row < test.column.size; ++row) {
            const Word slot = test.spread.slot(Word(keys[row]) * test.weight);
            marks[slot >> 3] |= 1 << (slot & 7);
        }
    });
}

// A negative row gives zero.
void gather(py::array out, const py::array& values, const Exactly<Row>& chosen) {
    const Integers column(values);
    void* target = out.mutable_data();
    const Row* rows = chosen.data();
    const long count = chosen.size();
    const py::gil_scoped_release released;
    column.typed([=](const auto* from) {
        auto* to = static_cast<std::decay_t<decltype(*from)>*>(target);
        for (long i = 0; i < count; ++i) to[i] = rows[i] < 0 ? 0 : from[rows[i]];
    });
}

}  // namespace

void define_sieves(py::module_& module) {
    module.def("sift", &sift).def("marked_share", &marked_share).def("mark", &mark).def("gather", &gather);
}

}  // namespace lantern::queries
