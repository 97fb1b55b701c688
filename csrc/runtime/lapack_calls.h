// What a kernel needs to hand one matrix to LAPACK, through its C interface, which finds the best size of workspace.
#pragma once

#include <algorithm>
#include <climits>
#include <cmath>
#include <complex>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "blas.h"
#include "lapack.h"

namespace lantern::lapack {

template <class T> using Real = decltype(std::abs(T()));
template <class T> using Complex = std::complex<Real<T>>;
template <class T> constexpr bool is_complex = !std::is_same_v<T, Real<T>>;
template <class T> constexpr Real<T> not_a_number = std::numeric_limits<Real<T>>::quiet_NaN();

template <class T> T conjugate(T x) {
    if constexpr (is_complex<T>) return std::conj(x);
    else return x;
}

template <class T> bool has_nan(const T* x, long count) {
    return std::any_of(x, x + count, [](T each) { return each != each; });
}

template <class T> bool is_finite(const T* x, long count) {
    return std::all_of(x, x + count, [](T each) { return std::isfinite(std::real(each)) && std::isfinite(std::imag(each)); });
}

template <class T> void* find_routine(const char* real_name, const char* complex_name) {
    constexpr bool is_double = std::is_same_v<Real<T>, double>;
    const char prefix = is_complex<T> ? (is_double ? 'z' : 'c') : is_double ? 'd' : 's';
    return blas_symbol((std::string("scipy_LAPACKE_") + prefix + (is_complex<T> ? complex_name : real_name)).c_str());
}

// The arguments must have the very types that the routine declares.
template <class... Arguments> int call(void* routine, Arguments... arguments) {
    constexpr int column_major = 102, no_memory = -1010;
    const int info = reinterpret_cast<int (*)(int, Arguments...)>(routine)(column_major, arguments...);
    if (info == no_memory) throw std::bad_alloc();
    return info;
}

// A routine for the type `T`. Each place looks its own up once.
#define LAPACK_EITHER(real_name, complex_name)                                  \
    [](auto... arguments) {                                                     \
        static void* const routine = find_routine<T>(#real_name, #complex_name); \
        return call(routine, arguments...);                                     \
    }
#define LAPACK(name) LAPACK_EITHER(name, name)

inline void require_32_bits(double count) {
    if (count > INT_MAX) throw std::length_error("the matrix is too large for LAPACK's 32-bit sizes");
}

template <class T> std::unique_ptr<T[]> scratch(long count) { return std::unique_ptr<T[]>(new T[std::max(count, 1L)]); }

template <class To, class From> void transpose(To* to, long to_step, const From* from, long from_step, long rows, long columns) {
    constexpr long tile = 8;  // more lines than this, a power of two apart, push each other out of the cache
    for (long top = 0; top < rows; top += tile) {
        const long bottom = std::min(top + tile, rows);
        for (long j = 0; j < columns; ++j) {
            for (long i = top; i < bottom; ++i) to[j * to_step + i] = from[i * from_step + j];
        }
    }
}

// A matrix in Fortran's order.
template <class T> class Columns {
  public:
    Columns(int rows, int columns) : step(std::max(rows, 1)) {
        require_32_bits(double(rows) * columns);
        elements_ = scratch<T>(long(step) * columns);
    }
    Columns(const T* from, int rows, int columns) : Columns(rows, columns) { load(from, rows, columns); }

    T* data() const { return elements_.get(); }
    T& at(long row, long column) const { return elements_[column * step + row]; }
    // These two copy the upper left corner, from or to C order.
    template <class From> void load(const From* from, int rows, int columns) { transpose(data(), step, from, columns, rows, columns); }
    template <class To> void store(To* to, int rows, int columns) const { transpose(to, columns, data(), step, columns, rows); }

    const int step;

  private:
    std::unique_ptr<T[]> elements_;
};

// One matrix of the stack, with its other operands and the room for its results.
template <class T> class Problem {
  public:
    Problem(const Operands& operands, long index)
        : m(int(operands.settings.rows)), n(int(operands.settings.columns)), k(std::min(m, n)),
          sides(int(operands.settings.sides)), settings(operands.settings),
          a(static_cast<const T*>(operands.a.data) + index * m * n), operands_(operands), index_(index) {}

    bool has(Flag flag) const { return settings.flags & flag; }
    char triangle() const { return has(upper) ? 'U' : 'L'; }
    char job() const { return has(vectors) ? 'V' : 'N'; }
    const T* b() const { return static_cast<const T*>(operands_.b.data) + index_ * m * sides; }
    const Real<T>* c(long count) const { return static_cast<const Real<T>*>(operands_.c.data) + index_ * count; }

    // The room for the next result.
    template <class Element = T> Element* result(long rows = 1, long columns = 1) {
        const long size = rows * columns * (is_complex<Element> ? 2 : 1), start = taken_;
        taken_ += size * settings.count;
        if (taken_ > operands_.out.shape[0]) throw std::logic_error("the results of LAPACK do not fit their array");
        return reinterpret_cast<Element*>(static_cast<Real<T>*>(operands_.out.data) + start + index_ * size);
    }

    const int m, n, k, sides;
    const Settings& settings;
    const T* const a;

  private:
    const Operands& operands_;
    const long index_;
    long taken_ = 0;
};

}  // namespace lantern::lapack
