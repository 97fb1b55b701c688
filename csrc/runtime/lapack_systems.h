// Factorisations with a triangular factor, and solutions by them. Each function lists its results, and returns `info`.
#pragma once

#include "lapack_calls.h"

namespace lantern::lapack {

// The factors in one matrix, the row that each was exchanged with, and the determinant's sign and logarithm.
template <class T> void deliver_lu(Problem<T>& p, const Columns<T>& factors, const int* pivots, int info) {
    factors.store(p.result(p.m, p.n), p.m, p.n);
    Real<T>*swaps = p.template result<Real<T>>(p.k), logarithm = 0;
    T sign = 1;
    for (int i = 0; i < p.k; ++i) {
        const T pivot = factors.at(i, i);
        swaps[i] = Real<T>(pivots[i] - 1);
        logarithm += std::log(std::abs(pivot));
        if (pivots[i] != i + 1) sign = -sign;
        if constexpr (is_complex<T>) sign *= pivot / std::abs(pivot);
        else if (pivot < 0) sign = -sign;
    }
    *p.result() = info ? T(0) : sign;
    *p.template result<Real<T>>() = info ? -std::numeric_limits<Real<T>>::infinity() : logarithm;
}

template <class T> int getrf(Problem<T>& p) {
    const Columns<T> a(p.a, p.m, p.n);
    const auto pivots = scratch<int>(p.k);
    const int info = p.k ? LAPACK(getrf)(p.m, p.n, a.data(), a.step, pivots.get()) : 0;
    deliver_lu(p, a, pivots.get(), info);
    return info;
}

// The solution, which is NaN if there is none, and then as `getrf`.
template <class T> int gesv(Problem<T>& p) {
    T* solution = p.result(p.n, p.sides);
    if (!p.n || !p.sides) return getrf(p);
    const Columns<T> a(p.a, p.n, p.n), b(p.b(), p.n, p.sides);
    const auto pivots = scratch<int>(p.n);
    const int info = LAPACK(gesv)(p.n, p.sides, a.data(), a.step, pivots.get(), b.data(), b.step);
    if (info) std::fill_n(solution, long(p.n) * p.sides, not_a_number<T>);
    else b.store(solution, p.n, p.sides);
    deliver_lu(p, a, pivots.get(), info);
    return info;
}

struct Triangle {
    bool is_upper, has_unit_diagonal, is_adjoint;
};

// This serves derivatives, so zero wins over infinity and NaN.
template <class T> void substitute_by_rows(const T* a, Triangle part, T* x, long n, long sides) {
    const bool descends = part.is_upper == part.is_adjoint;
    const auto element = [=](long i, long j) { return part.is_adjoint ? conjugate(a[j * n + i]) : a[i * n + j]; };
    for (long step = 0; step < n; ++step) {
        const long i = descends ? step : n - 1 - step;
        T* row = x + i * sides;
        for (long j = descends ? 0 : i + 1; j < (descends ? i : n); ++j) {
            const T factor = element(i, j), *known = x + j * sides;
            if (factor == T(0)) continue;
            for (long side = 0; side < sides; ++side) row[side] -= known[side] == T(0) ? T(0) : factor * known[side];
        }
        if (part.has_unit_diagonal) continue;
        for (long side = 0; side < sides; ++side) row[side] = row[side] == T(0) ? T(0) : row[side] / element(i, i);
    }
}

template <class T> void substitute(const T* a, Triangle part, T* x, int n, int sides) {
    constexpr double least_for_lapack = 1024;  // multiplications
    if (double(n) * n * sides < least_for_lapack) return substitute_by_rows(a, part, x, n, sides);
    require_32_bits(double(n) * n);
    // LAPACK sees the transpose of `a`, and so must solve for the conjugates if it is the adjoint that is wanted.
    const Columns<T> b(x, n, sides);
    const long size = long(n) * sides;
    const auto flip = [&] { std::transform(b.data(), b.data() + size, b.data(), conjugate<T>); };
    if (is_complex<T> && part.is_adjoint) flip();
    const int info = LAPACK(trtrs)(part.is_upper ? 'L' : 'U', part.is_adjoint ? 'N' : 'T', part.has_unit_diagonal ? 'U' : 'N', n, sides,
                                   a, n, b.data(), b.step);
    if (info || has_nan(b.data(), size)) return substitute_by_rows(a, part, x, n, sides);
    if (is_complex<T> && part.is_adjoint) flip();
    b.store(x, n, sides);
}

// The solution by one triangle of `a`.
template <class T> int trtrs(Problem<T>& p) {
    T* x = p.result(p.n, p.sides);
    std::copy_n(p.b(), long(p.n) * p.sides, x);
    substitute(p.a, {p.has(upper), false, p.has(adjoint)}, x, p.n, p.sides);
    return 0;
}

// The solution by the results of `getrf`, whose exchanges are in `c`.
template <class T> int getrs(Problem<T>& p) {
    T* x = p.result(p.n, p.sides);
    std::copy_n(p.b(), long(p.n) * p.sides, x);
    const bool is_adjoint = p.has(adjoint);
    const auto exchange = [x, sides = long(p.sides), swaps = p.c(p.n)](long i) {
        if (const long other = long(swaps[i]); other != i) std::swap_ranges(x + i * sides, x + (i + 1) * sides, x + other * sides);
    };
    for (long i = 0; i < p.n && !is_adjoint; ++i) exchange(i);
    for (const bool is_upper : {is_adjoint, !is_adjoint}) substitute(p.a, {is_upper, !is_upper, is_adjoint}, x, p.n, p.sides);
    for (long i = p.n - 1; i >= 0 && is_adjoint; --i) exchange(i);
    return 0;
}

// The lower factor.
template <class T> int potrf(Problem<T>& p) {
    const Columns<T> a(p.a, p.n, p.n);
    const int info = p.n ? LAPACK(potrf)('L', p.n, a.data(), a.step) : 0;
    for (long j = 0; j < p.n; ++j) std::fill_n(&a.at(0, j), j, T(0));
    a.store(p.result(p.n, p.n), p.n, p.n);
    return info;
}

// R, and with `vectors` Q.
template <class T> int geqrf(Problem<T>& p) {
    const int inner = p.has(full) ? p.m : p.k;
    Columns<T> a(p.m, std::max(p.n, inner));
    a.load(p.a, p.m, p.n);
    const auto scales = scratch<T>(p.k);
    const int info = p.k ? LAPACK(geqrf)(p.m, p.n, a.data(), a.step, scales.get()) : 0;
    T* r = p.result(inner, p.n);
    a.store(r, inner, p.n);
    for (long i = 0; i < inner; ++i) std::fill_n(r + i * p.n, std::min<long>(i, p.n), T(0));
    if (info || !p.has(vectors)) return info;
    const int later_info = inner ? LAPACK_EITHER(orgqr, ungqr)(p.m, inner, p.k, a.data(), a.step, scales.get()) : 0;
    a.store(p.result(p.m, inner), p.m, inner);
    return later_info;
}

}  // namespace lantern::lapack
