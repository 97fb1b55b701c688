// Comparisons of vectors, for the kernels that sort and search.
#pragma once

#include <limits>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "vectors.h"

namespace lantern {

template <class T> using Limits = std::numeric_limits<T>;
template <class T> constexpr T highest = Limits<T>::has_infinity ? Limits<T>::infinity() : Limits<T>::max();
template <class T> constexpr T lowest = Limits<T>::has_infinity ? -Limits<T>::infinity() : Limits<T>::min();

// Both give `b` if either is NaN, as x86's instructions do.
template <class V> KERNEL V lesser(const V& a, const V& b) { return a < b ? a : b; }
template <class V> KERNEL V greater(const V& a, const V& b) { return a > b ? a : b; }

template <int lanes, class T> KERNEL Vector<T, lanes> repeated(T value) { return value - Vector<T, lanes>{}; }

// A bit for each lane in which a comparison holds.
KERNEL unsigned bits_of(bool holds) { return holds; }

#ifdef __x86_64__
// A kernel has no instruction set until it is inlined into its entry point, so these cannot be forced inline.
template <class V> [[gnu::target("avx2")]] inline unsigned bits_of(const V& holds) {
    if constexpr (sizeof holds[0] == 8) return _mm256_movemask_pd(__m256d(holds));
    else return _mm256_movemask_ps(__m256(holds));
}
#endif

// Portable vectors cannot gather the results of a comparison. So these kernels take AVX2's lanes, or else just one.
template <class Kernel, class T, class... Operands> void dispatch_comparing(T* out, const Operands&... operands) {
#ifdef __x86_64__
    if (vector_bytes >= 32) return run_avx2<Kernel>(out, operands...);
#endif
    Kernel::template run<1, 16>(out, operands...);
}

}  // namespace lantern
