// Where the entries of a sparse matrix lie. No index is trusted: a kernel checks each before it uses it.
#pragma once

#include <lantern/abi.h>
#include <lantern/memory.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace lantern::sparse {

// The type of its elements is given apart.
template <int rank> using Untyped = lt::Array<char, rank>;

template <class T, int rank> T* as(const Untyped<rank>& x) { return reinterpret_cast<T*>(x.data); }

// Integers are unsigned here, so that they wrap.
enum class Numbers : long { booleans, bytes1, bytes2, bytes4, bytes8, floats, doubles };

// Calls `work` with a zero of that type.
template <class Work> void with_type(Numbers numbers, const Work& work) {
    switch (numbers) {
        case Numbers::booleans: return work(false);
        case Numbers::bytes1: return work(std::uint8_t());
        case Numbers::bytes2: return work(std::uint16_t());
        case Numbers::bytes4: return work(std::uint32_t());
        case Numbers::bytes8: return work(std::uint64_t());
        case Numbers::floats: return work(0.0f);
        case Numbers::doubles: return work(0.0);
    }
}

template <class T> void add_to(T& sum, T term) { sum = T(sum + term); }

// With `zero_wins`, it does so over infinity and NaN.
template <class T> T times(T a, T b, bool zero_wins) {
    if constexpr (std::is_floating_point_v<T>) return zero_wins && (a == 0 || b == 0) ? T(0) : a * b;
    else if constexpr (std::is_same_v<T, bool>) return a && b;
    else return T(std::uint64_t(a) * std::uint64_t(b));
}

[[noreturn]] inline void reject(const char* fault) {
    throw std::invalid_argument(std::string("the sparse matrix is malformed: ") + fault);
}

[[noreturn, gnu::cold]] inline void reject_index() { reject("an index is negative, or beyond its shape"); }

// Of either width.
struct Indices {
    char* data;
    long size;
    bool is_wide;

    Indices(const Untyped<1>& array, bool is_wide) : data(array.data), size(array.shape[0]), is_wide(is_wide) {}

    long operator[](long n) const { return is_wide ? reinterpret_cast<long*>(data)[n] : reinterpret_cast<int*>(data)[n]; }

    void set(long n, long index) const {
        if (is_wide) reinterpret_cast<long*>(data)[n] = index;
        else reinterpret_cast<int*>(data)[n] = int(index);
    }

    void check_below(long limit, long first, long stop) const;
};

// Each entry's row and column. Along the `compressed` axis there are pointers instead, to where each line starts.
struct Pattern {
    static constexpr long neither = -1;

    Untyped<1> rows, columns;
    long height, width, compressed, is_wide;

    // The major axis is the compressed one, or else that of the rows.
    Indices majors() const { return {compressed == 1 ? columns : rows, is_wide != 0}; }
    Indices minors() const { return {compressed == 1 ? rows : columns, is_wide != 0}; }
    long major_limit() const { return compressed == 1 ? width : height; }
    long minor_limit() const { return compressed == 1 ? height : width; }
    long size() const { return minors().size; }

    Pattern transposed() const { return {columns, rows, width, height, compressed == neither ? neither : 1 - compressed, is_wide}; }

    // A run is a line of the compressed axis, or else one entry.
    long runs() const { return compressed == neither ? size() : major_limit(); }
    long start_of(long run) const { return compressed == neither ? run : majors()[run]; }

    void check_sizes() const;
    // These two rely on the one before.
    void check_pointers(long first_run, long stop_run) const;
    void check_indices(long first_run, long stop_run) const;
    void check() const;

    void check_values(const Untyped<1>& values) const {
        if (values.shape[0] != size()) reject("it has more values than indices, or fewer");
    }

    // Calls `visit(entry, row, column)` in the order of storage. The runs have been checked.
    template <class Visit> void for_each_entry(long first_run, long stop_run, const Visit& visit) const {
        const Indices major = majors(), minor = minors();
        for (long run = first_run; run < stop_run; ++run) {
            const long line = compressed == neither ? major[run] : run;
            for (long n = start_of(run), stop = start_of(run + 1); n < stop; ++n) {
                const long other = minor[n];
                visit(n, compressed == 1 ? other : line, compressed == 1 ? line : other);
            }
        }
    }

    template <class Visit> void for_each_entry(const Visit& visit) const { for_each_entry(0, runs(), visit); }
};

}  // namespace lantern::sparse
