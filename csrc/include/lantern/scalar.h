// NumPy's ufuncs on single values, defined for every input: nothing here traps or has undefined behaviour.
// Every generated program includes this file, so it includes no standard header: they would dominate compile time.
#pragma once

#include "anywhere.h"

namespace lt {

using i8 = signed char;
using i16 = short;
using i32 = int;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long;
static_assert(sizeof(long) == 8, "generated code spells int64 as long");

#ifdef __CUDACC_RTC__
template <class T> inline constexpr T nan = T(__builtin_bit_cast(double, 0x7ff8UL << 48));
template <class T> inline constexpr T infinity = T(__builtin_bit_cast(double, 0x7ffUL << 52));
#else
template <class T> inline constexpr T nan = T(__builtin_nan(""));
template <class T> inline constexpr T infinity = T(__builtin_huge_val());
#endif
inline constexpr long least_long = -0x7fffffffffffffff - 1;

namespace detail {

template <class T> inline constexpr bool is_float = false;
template <> inline constexpr bool is_float<float> = true;
template <> inline constexpr bool is_float<double> = true;
template <class T> inline constexpr bool is_signed = T(-1) < T(0);
template <class T> inline constexpr bool is_bool = false;
template <> inline constexpr bool is_bool<bool> = true;

template <class T> LT_ANYWHERE T wrapping_negate(T x) { return T(u64(0) - u64(x)); }

#ifndef __CUDA_ARCH__
// Clang has no builtin for these, and plain lgamma writes the global `signgam`.
extern "C" double lgamma_r(double, int*) noexcept;
extern "C" float lgammaf_r(float, int*) noexcept;
#endif

}  // namespace detail

#ifdef __CUDA_ARCH__
#define LT_LIBM(name) ::name
#else
#define LT_LIBM(name) __builtin_##name
#endif

#define LT_UNARY(name, libm)                                               \
    LT_ANYWHERE inline float name(float x) { return LT_LIBM(libm##f)(x); } \
    LT_ANYWHERE inline double name(double x) { return LT_LIBM(libm)(x); }
#define LT_BINARY(name, libm)                                                          \
    LT_ANYWHERE inline float name(float a, float b) { return LT_LIBM(libm##f)(a, b); } \
    LT_ANYWHERE inline double name(double a, double b) { return LT_LIBM(libm)(a, b); }

LT_UNARY(absolute, fabs)
LT_UNARY(floor, floor)
LT_UNARY(ceil, ceil)
LT_UNARY(trunc, trunc)
LT_UNARY(rint, rint)
LT_UNARY(sqrt, sqrt)
LT_UNARY(cbrt, cbrt)
LT_UNARY(exp, exp)
LT_UNARY(exp2, exp2)
LT_UNARY(expm1, expm1)
LT_UNARY(log, log)
LT_UNARY(log2, log2)
LT_UNARY(log10, log10)
LT_UNARY(log1p, log1p)
LT_UNARY(sin, sin)
LT_UNARY(cos, cos)
LT_UNARY(tan, tan)
LT_UNARY(arcsin, asin)
LT_UNARY(arccos, acos)
LT_UNARY(arctan, atan)
LT_UNARY(sinh, sinh)
LT_UNARY(cosh, cosh)
LT_UNARY(tanh, tanh)
LT_UNARY(arcsinh, asinh)
LT_UNARY(arccosh, acosh)
LT_UNARY(arctanh, atanh)
LT_UNARY(erf, erf)
LT_UNARY(erfc, erfc)
LT_UNARY(gamma, tgamma)
LT_BINARY(copysign, copysign)
LT_BINARY(nextafter, nextafter)
LT_BINARY(arctan2, atan2)
LT_BINARY(hypot, hypot)
LT_BINARY(power, pow)

LT_ANYWHERE inline long bits_of(double x) { return __builtin_bit_cast(long, x); }

LT_ANYWHERE inline float fma(float a, float b, float c) { return LT_LIBM(fmaf)(a, b, c); }
LT_ANYWHERE inline double fma(double a, double b, double c) { return LT_LIBM(fma)(a, b, c); }

#if (defined(__FMA__) || defined(__ARM_FEATURE_FMA)) && !defined(__CUDACC__)
namespace detail {

LT_BINARY(long_division_rest, fmod)

// The C library divides bit by bit. A quotient below `exact_below` is at most one too large, and the rest is exact.
template <class T> inline T division_rest(T a, T b, T exact_below) {
    const T size = absolute(a), unit = absolute(b), quotient = trunc(size / unit);
    if (!(quotient < exact_below && unit < infinity<T>)) return long_division_rest(a, b);
    const T rest = fma(-quotient, unit, size);
    return copysign(rest < 0 ? rest + unit : rest, a);
}

}  // namespace detail

inline float fmod(float a, float b) { return detail::division_rest(a, b, 0x1p23f); }
inline double fmod(double a, double b) { return detail::division_rest(a, b, 0x1p52); }
#else
LT_BINARY(fmod, fmod)
#endif

#ifdef __CUDA_ARCH__
LT_UNARY(lgamma, lgamma)
#else
inline float lgamma(float x) {
    int sign;
    return detail::lgammaf_r(x, &sign);
}

inline double lgamma(double x) {
    int sign;
    return detail::lgamma_r(x, &sign);
}
#endif

#undef LT_UNARY
#undef LT_BINARY
#undef LT_LIBM

#ifndef __CUDACC__
namespace detail {

template <class T> [[gnu::always_inline]] inline bool is_known_infinite(T x) { return __builtin_constant_p(x) && __builtin_isinf(x); }

template <class Bits, class T> [[gnu::always_inline]] inline T blend_as(bool condition, T chosen, T otherwise) {
    const Bits mask = Bits(0) - Bits(condition);
    return __builtin_bit_cast(T, (__builtin_bit_cast(Bits, chosen) & mask) | (__builtin_bit_cast(Bits, otherwise) & ~mask));
}
inline float blend(bool condition, float chosen, float otherwise) { return blend_as<u32>(condition, chosen, otherwise); }
inline double blend(bool condition, double chosen, double otherwise) { return blend_as<u64>(condition, chosen, otherwise); }

}  // namespace detail
#endif

// Both sides are computed, so that loops which hold it can be vectorised.
template <class T> LT_ANYWHERE inline T select(bool condition, T chosen, T otherwise) {
#ifndef __CUDACC__
    // An infinity masks elements out of a maximum. GCC would branch around the comparison, which slows lanes fourfold.
    if constexpr (detail::is_float<T>) {
        if (detail::is_known_infinite(chosen) || detail::is_known_infinite(otherwise)) return detail::blend(condition, chosen, otherwise);
    }
#endif
    return condition ? chosen : otherwise;
}
__attribute__((always_inline)) LT_ANYWHERE inline bool likely(bool condition) { return __builtin_expect(condition, true); }
template <class T> LT_ANYWHERE inline T rectify(T x) { return x <= 0 ? T(0) : x; }
template <class T> LT_ANYWHERE inline T straight_through(T value, T) { return value; }

// Where a template shares its name with the overloads above, only integers reach it.
template <class T> LT_ANYWHERE T floor(T x) { return x; }
template <class T> LT_ANYWHERE T ceil(T x) { return x; }
template <class T> LT_ANYWHERE T trunc(T x) { return x; }
template <class T> LT_ANYWHERE T rint(T x) { return x; }

template <class T> LT_ANYWHERE T absolute(T x) {
    if constexpr (detail::is_signed<T>) return x < 0 ? detail::wrapping_negate(x) : x;
    else return x;
}

template <class T> LT_ANYWHERE T fmod(T a, T b) {
    // The least integer divided by -1 traps on x86, even when only the remainder is wanted.
    if (b == 0 || (detail::is_signed<T> && b == T(-1))) return 0;
    return T(a % b);
}

template <class T> LT_ANYWHERE T power(T base, T exponent) {
    if constexpr (detail::is_signed<T>) {
        if (exponent < 0) return 0;
    }
    u64 result = 1, square = u64(base);
    for (u64 bits = u64(exponent); bits != 0; bits >>= 1, square *= square) {
        if (bits & 1) result *= square;
    }
    return T(result);
}

template <class T> LT_ANYWHERE T remainder(T a, T b) {
    T rest = fmod(a, b);
    if constexpr (detail::is_float<T>) {
        if (rest == 0) return copysign(T(0), b);
    }
    if constexpr (detail::is_signed<T>) {
        if (rest != 0 && (rest < 0) != (b < 0)) return T(rest + b);
    }
    return rest;
}

template <class T> LT_ANYWHERE T floor_divide(T a, T b) {
    if constexpr (detail::is_float<T>) {
        if (b == 0) return a / b;
        // floor(a / b) would disagree with `remainder` when the quotient rounds up to a whole number, as in 1 // 0.1.
        T rest = fmod(a, b);
        T quotient = (a - rest) / b;
        if (rest != 0 && (rest < 0) != (b < 0)) quotient -= 1;
        if (quotient == 0) return copysign(T(0), a / b);
        T whole = floor(quotient);
        return quotient - whole > T(0.5) ? whole + 1 : whole;
    } else if constexpr (detail::is_signed<T>) {
        if (b == 0) return 0;
        if (b == -1) return detail::wrapping_negate(a);
        return T(a / b - (a % b != 0 && (a < 0) != (b < 0)));
    } else {
        return b == 0 ? T(0) : T(a / b);
    }
}

template <class T> LT_ANYWHERE T sign(T x) {
    if constexpr (detail::is_float<T>) return x > 0 ? T(1) : x < 0 ? T(-1) : x == 0 ? T(0) : x;
    else if constexpr (detail::is_signed<T>) return T((x > 0) - (x < 0));
    else return T(x != 0);
}

// The first selection already yields a NaN in `b`, so only `a` needs a test.
template <class T> LT_ANYWHERE T maximum(T a, T b) {
    T larger = a > b ? a : b;
    if constexpr (detail::is_float<T>) return a != a ? a : larger;
    else return larger;
}

template <class T> LT_ANYWHERE T minimum(T a, T b) {
    T smaller = a < b ? a : b;
#ifdef __CUDACC__
    if constexpr (detail::is_float<T>) return a != a ? a : smaller;
#else
    // Were it spelt as in `maximum`, GCC would join the tests of a loop that finds both into one slow branch.
    if constexpr (detail::is_float<T>) return __builtin_isunordered(a, a) ? a : smaller;
#endif
    else return smaller;
}

LT_ANYWHERE inline bool maximum(bool a, bool b) { return a | b; }
LT_ANYWHERE inline bool minimum(bool a, bool b) { return a & b; }

// A negative count converts to a huge one, which shifts everything out, as in NumPy.
template <class T> LT_ANYWHERE T left_shift(T x, T count) { return u64(count) < 8 * sizeof(T) ? T(u64(x) << count) : T(0); }

template <class T> LT_ANYWHERE T right_shift(T x, T count) {
    if (u64(count) < 8 * sizeof(T)) return T(x >> count);
    if constexpr (detail::is_signed<T>) return x < 0 ? T(-1) : T(0);
    else return 0;
}

// Follows x86, whose 32- and 64-bit conversions yield the least integer out of range; other types wrap that result.
template <class I, class T> LT_ANYWHERE I truncate(T x) {
    if constexpr (detail::is_bool<I>) {
        return x != 0;
    } else if constexpr (sizeof(I) < 4 || (sizeof(I) == 4 && detail::is_signed<I>)) {
        return I(absolute(x) < T(0x1p31) ? i32(x) : -0x7fffffff - 1);
    } else {
        if constexpr (sizeof(I) == 8 && !detail::is_signed<I>) {
            if (x >= T(0x1p63)) return x < T(0x1p64) ? I(x) : I(0);
        }
#if defined(__x86_64__) && !defined(__AVX512DQ__) && !defined(__CUDACC__)
        // No vector could convert it, so the instruction may as well make the test.
        typedef double Register __attribute__((vector_size(16)));
        if (!__builtin_constant_p(x)) return I(__builtin_ia32_cvttsd2si64(Register{x, x}));
#endif
        return I(absolute(x) < T(0x1p63) ? long(x) : least_long);
    }
}

#ifdef __CUDA_ARCH__
LT_ANYWHERE inline bool add_overflows(long a, long b) { return b < 0 ? a < least_long - b : a > ~least_long - b; }
LT_ANYWHERE inline bool subtract_overflows(long a, long b) { return b < 0 ? a > ~least_long + b : a < least_long + b; }
LT_ANYWHERE inline bool multiply_overflows(long a, long b) { return __mul64hi(a, b) != long(u64(a) * u64(b)) >> 63; }
#else
LT_ANYWHERE inline bool add_overflows(long a, long b) { return __builtin_add_overflow(a, b, &a); }
LT_ANYWHERE inline bool subtract_overflows(long a, long b) { return __builtin_sub_overflow(a, b, &a); }
LT_ANYWHERE inline bool multiply_overflows(long a, long b) { return __builtin_mul_overflow(a, b, &a); }
#endif

LT_ANYWHERE inline bool power_overflows(long base, long exponent) {
    for (long result = 1; exponent > 0; exponent >>= 1) {
        if (exponent & 1) {
            if (multiply_overflows(result, base)) return true;
            result *= base;
        }
        if (exponent > 1) {  // the square after the last bit is never used, so it may overflow
            if (multiply_overflows(base, base)) return true;
            base *= base;
        }
    }
    return false;
}

// Of an index by a positive size. A GPU divides 32 bits several times faster than 64.
LT_ANYWHERE inline long quotient(long index, long size) {
    return (index | size) >> 32 ? long(u64(index) / u64(size)) : long(u32(index) / u32(size));
}

// The chain rule's product: a zero factor wins over an infinite or NaN one. Vectorised loops use `lanes::chain`.
#ifdef __CUDA_ARCH__
template <class T> LT_ANYWHERE inline T chain(T a, T b) { return a == 0 || b == 0 ? T(0) : a * b; }
#else
template <class T> [[gnu::always_inline]] inline T chain(T a, T b) {
    T product = a * b;
    if (__builtin_expect(product != product, 0)) {
        // Keeps this a branch: a conditional move would make every user of the product wait for the test.
        __asm__ volatile("");
        if (a == 0 || b == 0) product = 0;
    }
    return product;
}
#endif

namespace detail {

// B(2), B(4), ..., B(16): enough for double precision once the argument has been raised to `asymptotic_from`.
LT_ANYWHERE inline double even_bernoulli(int k) {
    constexpr double numbers[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6, -3617. / 510};
    return numbers[k - 1];
}

inline constexpr double asymptotic_from = 10;

LT_ANYWHERE inline double digamma(double x) {
    constexpr double pi = 3.141592653589793;
    if (x == 0) return -1 / x;
    double sum = 0;
    if (x < 0) {
        // Reducing before the multiplication by pi is exact, which keeps the accuracy near the poles.
        double offset = x - rint(x);
        if (offset == 0) return nan<double>;
        sum = -pi / tan(pi * offset);
        x = 1 - x;
    }
    for (; x < asymptotic_from; x += 1) sum -= 1 / x;
    double inverse_square = 1 / (x * x), series = 0;
    for (int k = 8; k > 0; --k) series = (series + even_bernoulli(k) / (2 * k)) * inverse_square;
    return sum + (log(x) - 0.5 / x - series);
}

// The sum of (x + k)^-s over k >= 0, for x > 0 and s > 1, by the Euler-Maclaurin formula.
LT_ANYWHERE inline double hurwitz_zeta(double s, double x) {
    double sum = 0;
    for (; x < asymptotic_from + 2 * s; x += 1) {
        double term = power(x, -s);
        sum += term;
        if (term <= sum * 0x1p-60) return sum;  // Bounds the loop for large s.
    }
    double series = 1 / (s - 1) + 0.5 / x, factor = s / (2 * x * x);
    for (int k = 1; k <= 8; ++k) {
        series += even_bernoulli(k) * factor;
        factor *= (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * x * x);
    }
    return sum + power(x, 1 - s) * series;
}

LT_ANYWHERE inline double polygamma(double n, double x) {
    if (n == 0) return digamma(x);
    if (!(n > 0)) return nan<double>;
    double s = n + 1, parity = fmod(s, 2.0) == 0 ? 1 : -1, zeta;
    if (!(x <= 0)) {
        zeta = hurwitz_zeta(s, x);
    } else if (x == floor(x)) {
        zeta = infinity<double>;
    } else {
        // The sum over all whole k has period 1 in x; the terms with k < 0 are then taken out of it.
        double periodic = hurwitz_zeta(s, x - floor(x)) + parity * hurwitz_zeta(s, ceil(x) - x);
        zeta = periodic - parity * hurwitz_zeta(s, 1 - x);
    }
    return parity * gamma(s) * zeta;
}

}  // namespace detail

// The n-th derivative of the digamma function, for whole n >= 0. Poles have the values that SciPy gives them.
template <class T> LT_ANYWHERE T polygamma(T n, T x) { return T(detail::polygamma(n, x)); }

}  // namespace lt
