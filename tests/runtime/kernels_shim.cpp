// C entry points to the math headers, for test_kernels.py. Each applies one function over arrays.
#include <lantern/lanes.h>

using namespace lt;

#define LOOP(symbol, Result, T, expression)                                                   \
    extern "C" void symbol(long size, Result* out, const T* a, [[maybe_unused]] const T* b) { \
        _Pragma("omp simd") for (long i = 0; i < size; ++i) out[i] = expression;              \
    }
#define UNARY(name, dtype, T) LOOP(name##_##dtype, T, T, lt::name(a[i]))
#define BINARY(name, dtype, T) LOOP(name##_##dtype, T, T, lt::name(a[i], b[i]))
#define LANES(name, dtype, T) LOOP(lanes_##name##_##dtype, T, T, lanes::name(a[i]))
#define OVERFLOWS(name, dtype, T) LOOP(name##_overflows_##dtype, bool, T, name##_overflows(a[i], b[i]))
#define LANES_BINARY(name, dtype, T) LOOP(lanes_##name##_##dtype, T, T, lanes::name(a[i], b[i]))
#define TRUNCATE(name, dtype, I)                                \
    LOOP(name##_##dtype##_float32, I, float, lt::name<I>(a[i])) \
    LOOP(name##_##dtype##_float64, I, double, lt::name<I>(a[i]))

#define FLOATS(DEFINE, name) DEFINE(name, float32, float) DEFINE(name, float64, double)
#define INTEGERS(DEFINE, name)                                                                         \
    DEFINE(name, int8, i8) DEFINE(name, int16, i16) DEFINE(name, int32, i32) DEFINE(name, int64, long) \
    DEFINE(name, uint8, u8) DEFINE(name, uint16, u16) DEFINE(name, uint32, u32) DEFINE(name, uint64, u64)
#define NUMBERS(DEFINE, name) FLOATS(DEFINE, name) INTEGERS(DEFINE, name)

FLOATS(LANES, exp) FLOATS(LANES, expm1) FLOATS(LANES, log) FLOATS(LANES, tanh) FLOATS(LANES, log1p)
FLOATS(LANES, sin) FLOATS(LANES, cos) LOOP(lanes_to_double_int64, double, long, lanes::to_double(a[i]))
FLOATS(LANES_BINARY, chain) FLOATS(LANES_BINARY, power)

#ifndef LANES_ONLY
NUMBERS(BINARY, floor_divide) NUMBERS(BINARY, remainder) NUMBERS(BINARY, fmod) NUMBERS(BINARY, power)
NUMBERS(BINARY, maximum) NUMBERS(BINARY, minimum) BINARY(maximum, bool, bool) BINARY(minimum, bool, bool)
NUMBERS(UNARY, absolute) NUMBERS(UNARY, sign)
NUMBERS(UNARY, floor) NUMBERS(UNARY, ceil) NUMBERS(UNARY, trunc) NUMBERS(UNARY, rint)
INTEGERS(BINARY, left_shift) INTEGERS(BINARY, right_shift) INTEGERS(TRUNCATE, truncate)
OVERFLOWS(add, int64, long) OVERFLOWS(subtract, int64, long)
OVERFLOWS(multiply, int64, long) OVERFLOWS(power, int64, long)
FLOATS(UNARY, sqrt) FLOATS(UNARY, cbrt) FLOATS(UNARY, exp) FLOATS(UNARY, exp2) FLOATS(UNARY, expm1)
FLOATS(UNARY, log) FLOATS(UNARY, log2) FLOATS(UNARY, log10) FLOATS(UNARY, log1p)
FLOATS(UNARY, sin) FLOATS(UNARY, cos) FLOATS(UNARY, tan)
FLOATS(UNARY, arcsin) FLOATS(UNARY, arccos) FLOATS(UNARY, arctan)
FLOATS(UNARY, sinh) FLOATS(UNARY, cosh) FLOATS(UNARY, tanh)
FLOATS(UNARY, arcsinh) FLOATS(UNARY, arccosh) FLOATS(UNARY, arctanh)
FLOATS(UNARY, erf) FLOATS(UNARY, erfc) FLOATS(UNARY, gamma) FLOATS(UNARY, lgamma)
FLOATS(BINARY, copysign) FLOATS(BINARY, nextafter) FLOATS(BINARY, arctan2) FLOATS(BINARY, hypot)
FLOATS(BINARY, polygamma) FLOATS(BINARY, chain)
#endif
