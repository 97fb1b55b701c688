// Kernels on sparse matrices. Each struct lists the operands of one, and ends with the type of its result's elements.
//
// A pattern that is said to be by rows has them compressed. Arrays are contiguous, but for that of `Sample`.
#pragma once

#include "sparse_pattern.h"
#include "threads.h"

namespace lantern::sparse {

// sparse_structure.cpp makes patterns.

// Whether the entries are in order, with each level asking more than the one before. The pattern is not by columns.
struct IsOrdered {
    enum Level : long { rows_together, sorted, without_duplicates };

    Untyped<1> out;
    Pattern pattern;
    Level level;
    Numbers numbers;
};

// Both are by rows, and have one shape.
struct IsSamePattern {
    Untyped<1> out;
    Pattern first, second;
    Numbers numbers;
};

// The pointers that a pattern would have by rows.
struct RowPointers {
    Untyped<1> out;
    Pattern pattern;
    Numbers numbers;
};

// The entries row by row, and otherwise in their order. `out` may be empty instead.
struct OrderByRows {
    lt::Array<long, 1> out;
    Pattern pattern;
    Numbers numbers;
};

struct EntryRows {
    Untyped<1> out;
    Pattern pattern;
    Numbers numbers;
};

// The first true elements, as many as `out` has room for.
struct KeptPlaces {
    lt::Array<long, 1> out;
    lt::Array<bool, 1> marks;
    Numbers numbers;
};

// Of a pattern by rows, once only some entries are left.
struct KeptPointers {
    Untyped<1> out;
    lt::Array<long, 1> places;
    Pattern pattern;
    Numbers numbers;
};

// The union or the product of two patterns by rows, with no duplicates. The pointers come first, and then the columns.
// A row that is not sorted has its columns in the reverse of the order in which they are met, as in SciPy.
template <bool is_product> struct CombinedPointers {
    Untyped<1> out;
    Pattern first, second;
    Numbers numbers;
};

template <bool is_product> struct CombinedColumns {
    Untyped<1> out, pointers;
    Pattern first, second;
    long is_sorted;
    Numbers numbers;
};

// sparse_values.cpp moves values from one pattern to another.

// `out = values[places]`, or else `out[places] += values` on zeros.
template <bool puts_back> struct Pick {
    Untyped<1> out, values;
    lt::Array<long, 1> places;
    Numbers numbers;
};

// What the matrix of `values` and `own` has at each entry of `wanted`. Both are by rows, and have one shape.
struct LookUp {
    Untyped<1> out, values;
    Pattern own, wanted;
    Numbers numbers;
};

struct Sample {
    Untyped<1> out;
    Untyped<2> dense;
    Pattern pattern;
    Numbers numbers;
};

struct Densify {
    Untyped<2> out;
    Untyped<1> values;
    Pattern pattern;
    Numbers numbers;
};

// The sum of `a[i, k] * b[k, j] * c[i, j]`, differentiated by the values of the `wanted` one of the three. The values
// of the other two are given. All are by rows, and the last pattern is the product of the others.
struct ProductValues {
    Untyped<1> out, first, second;
    Pattern a, b, c;
    long wanted, chained;
    Numbers numbers;
};

// Solves with a compressed triangular matrix of floats.
struct Substitute {
    Untyped<2> out;
    Untyped<1> values;
    Untyped<2> sides;
    Pattern pattern;
    long is_lower;
    Numbers numbers;
};

// sparse_products.cpp multiplies by dense matrices.

// A `count` that is not negative takes so many lines of the compressed axis, from `first`, for the whole matrix.
struct SparseProduct {
    Untyped<2> out;
    Untyped<1> values;
    lt::Array<bool, 1> dropped;  // the entries that take no part, whose values are zero; or empty
    Untyped<2> dense;
    Pattern pattern;
    long first, count, chained, adds;
    Numbers numbers;
};

// The elements of `left @ right.T` at the entries.
struct SampledProduct {
    Untyped<1> out;
    Untyped<2> left, right;
    Pattern pattern;
    long chained;
    Numbers numbers;
};

void run(const IsOrdered&);
void run(const IsSamePattern&);
void run(const RowPointers&);
void run(const OrderByRows&);
void run(const EntryRows&);
void run(const KeptPlaces&);
void run(const KeptPointers&);
template <bool is_product> void run(const CombinedPointers<is_product>&);
template <bool is_product> void run(const CombinedColumns<is_product>&);
template <bool puts_back> void run(const Pick<puts_back>&);
void run(const LookUp&);
void run(const Sample&);
void run(const Densify&);
void run(const ProductValues&);
void run(const Substitute&);
void run(const SparseProduct&);
void run(const SampledProduct&);

inline constexpr long least_shared_work = 1 << 16;

// Calls `work(first, stop)` on ranges that cover `count`, on threads if there is much to do. It may throw.
template <class Work> void share_if_large(long count, long amount, const Work& work) {
    if (count < 2 || amount < least_shared_work) return work(0, count);
    share_fallible_range(count, [&](long first, long length) { work(first, first + length); });
}

}  // namespace lantern::sparse
