// What the product kernels are written with. A kernel is written once for any number of lanes, and inlined whole into
// one entry point for each instruction set.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

// Vectors are passed only to functions that are always inlined, so their calling convention does not matter.
#pragma GCC diagnostic ignored "-Wpsabi"

#define KERNEL [[gnu::always_inline]] inline
// Arrays of accumulators live in registers only if every loop over them is unrolled.
#define UNROLLED _Pragma("GCC unroll 32")

namespace lantern {

template <class T, int lanes> struct VectorOf {
    typedef T type __attribute__((vector_size(lanes * sizeof(T))));
};
template <class T> struct VectorOf<T, 1> {
    using type = T;
};
template <class T, int lanes> using Vector = typename VectorOf<T, lanes>::type;
template <class T> using SameSizeInteger = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

template <int lanes, class T> KERNEL Vector<T, lanes> load(const T* from) {
    Vector<T, lanes> value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T, class V> KERNEL void store(T* to, const V& value) { std::memcpy(to, &value, sizeof value); }

template <class T, int lanes> struct Pair {
    Vector<T, lanes> first, second;
};

// Both keep a NaN, and treat zero as negative.
template <class V> KERNEL V unless_negative(const V& test, const V& value) { return test <= 0 ? V{} : value; }
template <class V> KERNEL V rectified(const V& x) { return unless_negative(x, x); }

constexpr long divide_up(long a, long b) { return (a + b - 1) / b; }
constexpr long even_share(long total, long most) { return divide_up(total, divide_up(total, most)); }

// Lanes of `a` and `b`, counted as if they were laid end to end.
template <class T, int... chosen, class V> KERNEL V shuffle(const V& a, const V& b) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, chosen...);
#else
    return __builtin_shuffle(a, b, Vector<SameSizeInteger<T>, sizeof...(chosen)>{chosen...});
#endif
}

#ifdef __x86_64__
inline int widest_vector_bytes() {
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 16;
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") ? 64 : 32;
}

template <class Kernel, class T, class... Operands>
[[gnu::target("avx512f,avx512vl,fma")]] void run_avx512(T* out, const Operands&... operands) {
    Kernel::template run<64 / sizeof(T), 32>(out, operands...);
}

template <class Kernel, class T, class... Operands>
[[gnu::target("avx2,fma")]] void run_avx2(T* out, const Operands&... operands) {
    Kernel::template run<32 / sizeof(T), 16>(out, operands...);
}
#else
inline int widest_vector_bytes() { return 16; }
#endif

template <class Kernel, class T, class... Operands>
[[gnu::noinline]] void run_baseline(T* out, const Operands&... operands) {
    Kernel::template run<16 / sizeof(T), 16>(out, operands...);
}

// Not constant, so that tests can reach the narrower kernels.
inline int vector_bytes = widest_vector_bytes();

// Some methods have been shown to pay only up to AVX2, and are not chosen beyond it.
inline bool has_narrow_vectors() { return vector_bytes <= 32; }

template <class Kernel, class T, class... Operands> void dispatch(T* out, const Operands&... operands) {
#ifdef __x86_64__
    if (vector_bytes == 64) return run_avx512<Kernel>(out, operands...);
    if (vector_bytes == 32) return run_avx2<Kernel>(out, operands...);
#endif
    run_baseline<Kernel>(out, operands...);
}

}  // namespace lantern
