// Kernels that have no derivative, most of which sort or search. Each struct lists the operands of one, whose arrays are contiguous.
#pragma once

#include <lantern/abi.h>
#include <lantern/memory.h>

#include "threads.h"
#include "vectors.h"
#include "watch.h"

namespace lantern {

// Each row in NumPy's stable order, where NaN comes last.
template <class T> struct SortRows {
    lt::Array<T, 2> out, rows;
};

// The column of each row's first maximum or minimum. No row is empty.
// A NaN beats every number, unless it is skipped. Then a row with nothing else gives the place of one.
template <class T> struct PlaceExtremes {
    lt::Array<long, 1> out;
    lt::Array<T, 2> rows;
    long is_maximum, skips_nan;
};

// How many booleans equal `sought`. The count may stop once it has reached `enough`.
struct CountMarks {
    lt::Array<long, 1> out;
    lt::Array<std::uint8_t, 1> marks;
    long sought, enough;
};

// The column of each true element, row after row. `out` has room for just these.
struct ListMarks {
    lt::Array<long, 1> out;
    lt::Array<std::uint8_t, 2> marks;
};

// `a * b / c` for integers of 128 bits, cut toward zero unless it `rounds` halves away from zero.
// `out` gets the high word, the low word, and whether the result does not fit or `c` is zero.
struct ScaleWide {
    lt::Array<long, 1> out;
    long a_high, a_low, b_high, b_low, c_high, c_low, rounds;
};

template <class T> void run(const SortRows<T>&);
template <class T> void run(const PlaceExtremes<T>&);
void run(const CountMarks&);
void run(const ListMarks&);
void run(const ScaleWide&);

// Calls `work(first, count)` on ranges of rows: on threads if there is much to do, and until it is interrupted.
template <class Work> void share_rows(long height, long width, const Work& work) {
    constexpr long least_shared_elements = 1 << 16;
    if (height < 2 || height * width < least_shared_elements) return work(0, height);
    const long batch = divide_up(least_shared_elements, width);
    share_range(height, 1, [&](long first, long count) {
        for (long done = 0; done < count && !is_interrupted(); done += batch) work(first + done, std::min(batch, count - done));
    });
}

}  // namespace lantern
