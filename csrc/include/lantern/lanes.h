// Functions for the bodies of vectorised loops. They are scalar code without branches, tables or calls, so the
// compiler can run them on every lane at once. No standard header is included, as in scalar.h.
#pragma once

#include "scalar.h"

#define LT_LANE [[gnu::always_inline]] inline

namespace lt::lanes {
namespace detail {

// The sum of its parts, with about twice the precision of one.
template <class T> struct Wide {
    T high, low;
};

// The series are Chebyshev fits, lowest power first:
//   exp_series(r) = (e^r - 1 - r) / r^2        for |r| <= log(2) / 2,
//   log_series(s^2) = (2 atanh(s) - 2 s) / s^3  for |s| <= (sqrt(2) - 1) / (sqrt(2) + 1),
//   exp2_series(r) = (2^r - 1 - r log(2)) / r^2  for |r| <= 1 / 2,
//   log2_series(s^2) is the rest of 2 atanh(s) / (s log(2)), over s^6, after the three terms of `log2_leading`.
// `ln2_high` is short enough that its product with any exponent is exact, with or without FMA.
template <class T> struct Format;

template <> struct Format<float> {
    using Bits = u32;
    static constexpr int fraction_bits = 23, bias = 127;
    static constexpr float epsilon = 0x1p-23f, least_normal = 0x1p-126f;
    static constexpr float ln2_high = 0x1.62e4p-1f, ln2_low = 1.4286068e-06f;
    static constexpr float exp_underflowed = -105, exp_overflowed = 89, exp_negligible = -20;
    static constexpr float exp_series[] = {0.5f, 0.16666576f, 0.041666552f, 0.008363233f, 0.001392625f};
    static constexpr float log_series[] = {0.66666687f, 0.3998876f, 0.29580986f};
    static constexpr Wide<float> ln2 = {0.6931472f, -1.9046542e-09f};
    static constexpr float exp2_series[] = {
        0.2402265f, 0.05550411f, 0.009618082f, 0.0013333522f, 0.00015453182f, 1.5290963e-05f};
    static constexpr Wide<float> log2_leading[] = {
        {2.88539f, 3.851926e-08f},
        {0.9617967f, -7.028462e-09f},
        {0.57707804f, -2.8058935e-08f}};
    static constexpr float log2_series[] = {0.41219878f, 0.32048658f, 0.27239862f};
};

template <> struct Format<double> {
    using Bits = u64;
    static constexpr int fraction_bits = 52, bias = 1023;
    static constexpr double epsilon = 0x1p-52, least_normal = 0x1p-1022;
    static constexpr double ln2_high = 0x1.62e42fefa2p-1, ln2_low = 7.371002565167799e-13;
    static constexpr double exp_underflowed = -746, exp_overflowed = 710, exp_negligible = -40;
    static constexpr double exp_series[] = {
        0.5000000000000001,     0.16666666666666669,    0.041666666666623824,   0.008333333333330039,
        0.0013888888917367081,  0.00019841269863171557, 2.4801521057868204e-05, 2.7557268276905696e-06,
        2.7620201591031547e-07, 2.5100472505694996e-08};
    static constexpr double log_series[] = {0.666666666666667,   0.3999999999989889, 0.28571428626253836,
                                            0.22222211089379496, 0.1818289243253687, 0.15331611722055008,
                                            0.14617807153417325};
    static constexpr Wide<double> ln2 = {0.6931471805599453, 2.3190468138462996e-17};
    static constexpr double exp2_series[] = {
        0.24022650695910072, 0.0555041086648216, 0.009618129107628479, 0.0013333558146416916, 0.00015403530393375903,
        1.525273382986708e-05, 1.3215486802919256e-06, 1.0178062426976924e-07, 7.054899947032901e-09,
        4.4549643712692967e-10, 2.5725099252888687e-11};
    static constexpr Wide<double> log2_leading[] = {
        {2.8853900817779268, 4.0710547481862066e-17},
        {0.9617966939259756, 5.0577616648125907e-17},
        {0.5770780163555853, 5.2551030481378675e-17}};
    static constexpr double log2_series[] = {
        0.4121985831111328, 0.3205988979741486, 0.2623081898910886, 0.22195295343879556, 0.1923718714485745,
        0.16911000881723573, 0.1668672027813818};
};

template <class T> using Bits = typename Format<T>::Bits;

template <class T> LT_LANE Bits<T> to_bits(T x) { return __builtin_bit_cast(Bits<T>, x); }
template <class T> LT_LANE T from_bits(Bits<T> bits) { return __builtin_bit_cast(T, bits); }

// 2^(exponent - bias). Bits of `exponent` above the sign's position are ignored.
template <class T> LT_LANE T from_biased_exponent(Bits<T> exponent) {
    return from_bits<T>(exponent << Format<T>::fraction_bits);
}

// Without the instruction, the builtin would be a call to libm.
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__FP_FAST_FMA)
inline constexpr bool has_fma = true;
LT_LANE float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
LT_LANE double multiply_add(double a, double b, double c) { return __builtin_fma(a, b, c); }
#else
inline constexpr bool has_fma = false;
template <class T> LT_LANE T multiply_add(T a, T b, T c) { return a * b + c; }
#endif

// Horner's rule on pairs of terms, which halves the dependency chain: loops here are often only a few vectors long.
template <int first = 0, class T, int size> LT_LANE T polynomial(const T (&coefficients)[size], T x, T square) {
    if constexpr (first + 1 == size) {
        return coefficients[first];
    } else {
        T pair = multiply_add(coefficients[first + 1], x, coefficients[first]);
        if constexpr (first + 2 == size) return pair;
        else return multiply_add(polynomial<first + 2>(coefficients, x, square), square, pair);
    }
}

// Both keep a NaN in `x`.
template <class T> LT_LANE T at_most(T x, T limit) { return limit < x ? limit : x; }
template <class T> LT_LANE T at_least(T x, T limit) { return limit > x ? limit : x; }

// e^x = 2^n (1 + excess), where the low bits of `exponent` hold n + offset.
template <class T> struct Exponential {
    Bits<T> exponent;
    T excess;
};

template <class T> LT_LANE Exponential<T> split_exponential(T x, int offset) {
    using F = Format<T>;
    // Adding this rounds to a whole number and leaves it in the low bits. AVX2 cannot convert doubles to longs.
    T rounder = T(1.5) / F::epsilon + T(offset);
    T rounded = multiply_add(x, T(1.4426950408889634), rounder);
    T n = rounded - rounder;
    T r = multiply_add(n, -F::ln2_low, multiply_add(n, -F::ln2_high, x));
    T square = r * r;
    return {to_bits(rounded), multiply_add(polynomial(F::exp_series, r, square), square, r)};
}

// x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
template <class T> struct Logarithm {
    T n, f;
};

template <class T> LT_LANE Logarithm<T> split_logarithm(T x) {
    using F = Format<T>;
    constexpr T whole = 1 / F::epsilon;  // The last bit of this number is worth 1.
    bool subnormal = x < F::least_normal;
    T normal = x * (subnormal ? whole : T(1));
    Bits<T> root_half = to_bits(T(0.7071067811865476));
    Bits<T> shifted = to_bits(normal) + (to_bits(T(1)) - root_half);
    T f = from_bits<T>((shifted & ((Bits<T>(1) << F::fraction_bits) - 1)) + root_half) - 1;
    T n = from_bits<T>((shifted >> F::fraction_bits) | to_bits(whole)) -
          (subnormal ? whole + (F::bias + F::fraction_bits) : whole + F::bias);
    return {n, f};
}

// A selection by masks, because GCC threads nested selections into branches that it then cannot vectorise.
template <class T> LT_LANE Bits<T> mask(bool condition) { return Bits<T>(0) - Bits<T>(condition); }
template <class T> LT_LANE T blend(Bits<T> chooses, T chosen, T otherwise) {
    return from_bits<T>((to_bits(chosen) & chooses) | (to_bits(otherwise) & ~chooses));
}

template <class T> LT_LANE Wide<T> wide_blend(bool condition, Wide<T> chosen, Wide<T> otherwise) {
    return {blend(mask<T>(condition), chosen.high, otherwise.high), blend(mask<T>(condition), chosen.low, otherwise.low)};
}

// a b + c, where c is zero or at least twice as large as the product. It needs FMA.
template <class T> LT_LANE Wide<T> wide_multiply_add(Wide<T> a, Wide<T> b, Wide<T> c) {
    T high = multiply_add(a.high, b.high, c.high);
    T lost = multiply_add(a.high, b.high, c.high - high);
    return {high, multiply_add(a.high, b.low, multiply_add(a.low, b.high, c.low) + lost)};
}

// Of a positive, finite number. A power magnifies its error up to a thousand times, so it has 15 bits to spare.
template <class T> LT_LANE Wide<T> wide_log2(T x) {
    using F = Format<T>;
    auto [n, f] = split_logarithm(x);
    T inverse = 1 / (f + 2), rough = f * inverse;
    Wide<T> s = {rough, multiply_add(-rough, f, multiply_add(rough, T(-2), f)) * inverse};
    T square = rough * rough;
    Wide<T> z = {square, multiply_add(rough + rough, s.low, multiply_add(rough, rough, -square))};
    Wide<T> sum = {polynomial(F::log2_series, square, square * square), 0};
    sum = wide_multiply_add(z, sum, F::log2_leading[2]);
    sum = wide_multiply_add(z, sum, F::log2_leading[1]);
    sum = wide_multiply_add(z, sum, F::log2_leading[0]);
    return wide_multiply_add(s, sum, {n, 0});
}

// 2^(b logarithm), for a product within twice the bias. The error before the last addition is under half a unit in the
// last place, so a result that can be represented is exact.
template <class T> LT_LANE T exp2_of_product(T b, Wide<T> logarithm) {
    using F = Format<T>;
    T rounder = T(1.5) / F::epsilon + T(2 * F::bias);
    T rounded = multiply_add(b, logarithm.high, rounder);
    T r = multiply_add(b, logarithm.high, rounder - rounded), square = r * r;
    T head = multiply_add(r, F::ln2.high, T(1));
    T lost = multiply_add(r, F::ln2.low, multiply_add(r, F::ln2.high, 1 - head));
    T tail = multiply_add(polynomial(F::exp2_series, r, square), square, lost);
    T fraction = head + multiply_add(b * (logarithm.low * F::ln2.high), head + tail, tail);
    // Two halves, as in `exp`. With 32 bits in the loop, GCC interleaves two vectors of doubles, which hides latency.
    u32 exponent = u32(to_bits(rounded)), half = exponent >> 1;
    return fraction * from_biased_exponent<T>(half) * from_biased_exponent<T>(exponent - half);
}

// sin(pi r) / r as a series in r^2, for |r| <= 0.6.
inline constexpr double sine_series[] = {3.141592653118719, -5.167712685812663, 2.5501609821359708,
                                         -0.5992281971875023, 0.08195030288754428, -0.00688248918032039};

// sin(x + pi shift) for any float x >= 0. It needs FMA.
LT_LANE float shifted_sine(double x, double shift) {
    // 1 / pi, without the leading bits whose product with so large a float is even.
    Wide<double> inverse = {0x1.45f306dc9c883p-2, -0x1.6b01ec5417056p-56};
    inverse = wide_blend(x >= 0x1p50, {-0x1.1b1bbead603d9p-29, 0x1.5f47d4d377037p-83}, inverse);
    inverse = wide_blend(x >= 0x1p76, {-0x1.5ac07b1505c16p-54, 0x1.a6ee06db14acdp-108}, inverse);
    inverse = wide_blend(x >= 0x1p102, {-0x1.505c1596447e5p-82, 0x1.b14acc9e21c82p-136}, inverse);
    double rounder = 0x1.8p52, rounded = multiply_add(x, inverse.high, shift) + rounder;
    double r = multiply_add(x, inverse.low, multiply_add(x, inverse.high, shift - (rounded - rounder))), square = r * r;
    return float(from_bits<double>(to_bits(r * polynomial(sine_series, square, square * square)) ^ to_bits(rounded) << 63));
}

}  // namespace detail

// GCC does not vectorise the loading of a `bool`.
LT_LANE bool truth(const bool& element) { return reinterpret_cast<const u8&>(element) != 0; }

// Rounds as the conversion does, which x86 has for vectors only with AVX-512.
LT_LANE double to_double(long x) {
#if defined(__x86_64__) && !defined(__AVX512DQ__)
    using namespace detail;
    // Each half becomes the last bits of a large number. The high one is offset, so as not to be negative.
    double high = from_bits<double>((u64(x) >> 32) ^ to_bits(0x1p84 + 0x1p63));
    double low = from_bits<double>((u64(x) & 0xffffffff) | to_bits(0x1p52));
    return (high - (0x1p84 + 0x1p63 + 0x1p52)) + low;
#else
    return double(x);
#endif
}

template <class T> LT_LANE T chain(T a, T b) {
    using namespace detail;
    return from_bits<T>(to_bits(a * b) & mask<T>((a != 0) & (b != 0)));
}

template <class T> LT_LANE T exp(T x) {
    using namespace detail;
    using F = Format<T>;
    auto [exponent, excess] = split_exponential(at_least(at_most(x, F::exp_overflowed), F::exp_underflowed),
                                                2 * F::bias);
    // Each half of 2^n is a normal number, so the last product alone overflows or rounds to a subnormal.
    Bits<T> half = exponent >> 1;
    T scale = from_biased_exponent<T>(half);
    return multiply_add(excess, scale, scale) * from_biased_exponent<T>(exponent - half);
}

template <class T> LT_LANE T expm1(T x) {
    using namespace detail;
    using F = Format<T>;
    // Computes half the result, because 2^n overflows slightly before e^x does.
    auto [exponent, excess] = split_exponential(at_least(at_most(x, F::exp_overflowed), F::exp_negligible),
                                                F::bias - 1);
    T scale = from_biased_exponent<T>(exponent);
    T half = multiply_add(excess, scale, scale - T(0.5));
    // Halving would lose the last bit of a subnormal, and the sum the sign of a zero.
    return absolute(x) < F::epsilon / 4 ? x : half + half;
}

template <class T> LT_LANE T tanh(T x) {
    using namespace detail;
    using F = Format<T>;
    auto [exponent, excess] = split_exponential(at_least(T(-2) * absolute(x), F::exp_negligible), F::bias);
    T scale = from_biased_exponent<T>(exponent);
    // (e^-2|x| - 1) / (e^-2|x| + 1), with neither side computed from the other's rounded value.
    return copysign(multiply_add(excess, scale, scale - 1) / multiply_add(excess, scale, scale + 1), x);
}

template <class T> LT_LANE T log(T x) {
    using namespace detail;
    using F = Format<T>;
    auto [n, f] = split_logarithm(x);

    // log(1 + f) = 2 atanh(s), and writing 2 s as f - s f keeps the division's error out of the leading term.
    T s = f / (f + 2), square = s * s;
    T correction = multiply_add(polynomial(F::log_series, square, square * square), square, -f);
    T result = multiply_add(n, F::ln2_high, f) + multiply_add(s, correction, n * F::ln2_low);

    T special = x == 0 ? -infinity<T> : x < 0 ? nan<T> : x;
    return ((x > 0) & (x < infinity<T>)) ? result : special;
}

template <class T> LT_LANE T log1p(T x) {
    using namespace detail;
    // The logarithm of the rounded sum, and the slope times what the rounding lost.
    T sum = 1 + x, lost = x - (sum - 1);
    T correction = from_bits<T>(to_bits(lost / sum) & mask<T>((sum > 0) & (sum < infinity<T>)));
    return copysign(log(sum) + correction, x);
}

// A large double would need a table of the bits of 1 / pi, so it is left to the C library.
template <class T> LT_LANE T sin(T x) {
    if constexpr (!detail::has_fma || sizeof(T) != sizeof(float)) return lt::sin(x);
    else return detail::shifted_sine(absolute(x), 0) * copysign(1.0f, x);
}

template <class T> LT_LANE T cos(T x) {
    if constexpr (!detail::has_fma || sizeof(T) != sizeof(float)) return lt::cos(x);
    else return detail::shifted_sine(absolute(x), 0.5);
}

// C's `pow`. Most of the work depends only on the base, and leaves a loop in which that does not change.
template <class T> LT_LANE T power(T a, T b) {
    using namespace detail;
    if constexpr (!has_fma || !lt::detail::is_float<T>) {
        return lt::power(a, b);
    } else {
        using F = Format<T>;
        constexpr T huge = 1 / F::least_normal, out_of_range = F::bias + 2 * F::fraction_bits + 8;
        T size = absolute(a);
        Wide<T> logarithm = wide_log2(size);
        // Zero and infinity get a logarithm, and a stretch of the exponent, that take even a subnormal out of range.
        Bits<T> is_ordinary = mask<T>((size > 0) & (size < infinity<T>));
        logarithm = {blend(is_ordinary, logarithm.high, at_most(size - 1, T(1)) * huge), blend(is_ordinary, logarithm.low, T(0))};
        T stretch = blend(is_ordinary, T(1), huge);
        T limit = out_of_range / at_least(absolute(logarithm.high), F::epsilon / 4);
        T magnitude = exp2_of_product(at_least(at_most(b * stretch, limit), -limit), logarithm);

        Bits<T> is_fraction = mask<T>(rint(b) != b), is_odd = mask<T>(rint(b / 2) != b / 2) & ~is_fraction;
        Bits<T> sign = to_bits(a) & to_bits(T(-0.0)) & is_odd;
        Bits<T> invalid = is_ordinary & mask<T>(a < 0) & to_bits(nan<T>) & is_fraction;
        return blend(mask<T>((a == 1) | (b == 0)), T(1), from_bits<T>(to_bits(magnitude) | sign | invalid));
    }
}

}  // namespace lt::lanes

#undef LT_LANE
