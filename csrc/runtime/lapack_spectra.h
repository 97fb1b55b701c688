// Eigenvalues and singular values. Each function lists its results, and returns `info`.
//
// The routines that iterate on a general matrix may never end if it holds an infinity, so they are given none.
#pragma once

#include "lapack_calls.h"

namespace lantern::lapack {

constexpr int no_convergence = 1;

// Of a symmetric matrix, or of a pair with `b`: the values, and with `vectors` those.
template <class T> int symmetric_eigenpairs(Problem<T>& p, lt::Kernel driver) {
    using lt::Kernel;
    const int n = p.n, first = int(p.settings.first) + 1, last = int(p.settings.last) + 1;
    const int wanted = p.has(subset) ? last - first + 1 : n;
    Real<T>* values = p.template result<Real<T>>(wanted);
    T* basis = p.has(vectors) ? p.result(n, wanted) : nullptr;
    if (!n) return 0;
    if (p.has(subset) && !(1 <= first && first <= last && last <= n)) return no_convergence;
    require_32_bits(basis ? 2.1 * n * n : 0);
    const bool selects = driver == Kernel::syevr || driver == Kernel::syevx || driver == Kernel::sygvx;
    const Columns<T> a(p.a, n, n), b(p.b(), n, p.sides), z(n, selects && basis ? wanted : 1);
    const auto w = scratch<Real<T>>(n);
    const auto notes = scratch<int>(2L * n);
    const char job = p.job(), part = p.triangle(), range = p.has(subset) ? 'I' : 'A';
    const Real<T> unused = 0, tolerance = 0;
    int info = 0, found = wanted;
    switch (driver) {
        case Kernel::syev: info = LAPACK_EITHER(syev, heev)(job, part, n, a.data(), n, w.get()); break;
        case Kernel::syevd: info = LAPACK_EITHER(syevd, heevd)(job, part, n, a.data(), n, w.get()); break;
        case Kernel::sygv: info = LAPACK_EITHER(sygv, hegv)(1, job, part, n, a.data(), n, b.data(), n, w.get()); break;
        case Kernel::sygvd: info = LAPACK_EITHER(sygvd, hegvd)(1, job, part, n, a.data(), n, b.data(), n, w.get()); break;
        case Kernel::syevr:
            info = LAPACK_EITHER(syevr, heevr)(job, range, part, n, a.data(), n, unused, unused, first, last, tolerance, &found, w.get(),
                                               z.data(), n, notes.get());
            break;
        case Kernel::syevx:
            info = LAPACK_EITHER(syevx, heevx)(job, range, part, n, a.data(), n, unused, unused, first, last, tolerance, &found, w.get(),
                                               z.data(), n, notes.get());
            break;
        default:
            info = LAPACK_EITHER(sygvx, hegvx)(1, job, range, part, n, a.data(), n, b.data(), n, unused, unused, first, last, tolerance,
                                               &found, w.get(), z.data(), n, notes.get());
    }
    if (info || found != wanted) return info ? info : no_convergence;
    std::copy_n(w.get(), wanted, values);
    if (basis) (selects ? z : a).store(basis, n, wanted);
    return 0;
}

template <class T> void fill_identity(T* x, long rows, long columns) {
    for (long i = 0; i < rows * columns; ++i) x[i] = T(i / columns == i % columns);
}

// S, and with `vectors` U and Vh. As in NumPy, a NaN is an error and an infinity gives NaN.
template <class T> int gesdd(Problem<T>& p) {
    const char job = !p.has(vectors) ? 'N' : p.has(full) ? 'A' : 'S';
    const int left = job == 'N' ? 0 : job == 'A' ? p.m : p.k, right = job == 'N' ? 0 : job == 'A' ? p.n : p.k;
    Real<T>* values = p.template result<Real<T>>(p.k);
    T *u_out = p.result(p.m, left), *vh_out = p.result(right, p.n);
    if (!p.k) return fill_identity(u_out, p.m, left), fill_identity(vh_out, right, p.n), 0;
    if (!is_finite(p.a, long(p.m) * p.n)) {
        std::fill_n(values, p.k, not_a_number<T>);
        std::fill_n(u_out, long(p.m) * left, not_a_number<T>);
        std::fill_n(vh_out, long(right) * p.n, not_a_number<T>);
        return has_nan(p.a, long(p.m) * p.n) ? no_convergence : 0;
    }
    require_32_bits(job == 'N' ? 0 : std::max(5.1 * p.k * p.k, is_complex<T> ? 4.1 * p.m * p.n : 0));
    const Columns<T> a(p.a, p.m, p.n), u(p.m, left), vh(right, p.n);
    const int info = LAPACK(gesdd)(job, p.m, p.n, a.data(), a.step, values, u.data(), u.step, vh.data(), vh.step);
    u.store(u_out, p.m, left);
    vh.store(vh_out, right, p.n);
    return info;
}

// The solution, the sums of squared residuals, the rank and the singular values. The relative cutoff is in `c`.
template <class T> int gelsd(Problem<T>& p) {
    T* solution = p.result(p.n, p.sides);
    Real<T>*residuals = p.template result<Real<T>>(p.sides), *rank_out = p.template result<Real<T>>();
    Real<T>* values = p.template result<Real<T>>(p.k);
    if (!is_finite(p.a, long(p.m) * p.n)) return no_convergence;
    const int height = std::max(p.m, p.n), sides = std::max(p.sides, 1);  // LAPACK needs a side
    Columns<T> a(p.a, p.m, p.n), b(height, sides);
    std::fill_n(b.data(), long(b.step) * sides, T(0));
    b.load(p.b(), p.m, p.sides);
    int rank = 0;
    const int info = p.k ? LAPACK(gelsd)(p.m, p.n, sides, a.data(), a.step, b.data(), b.step, values, *p.c(1), &rank) : 0;
    b.store(solution, p.n, p.sides);
    for (long side = 0; side < p.sides; ++side) {
        residuals[side] = 0;
        for (long i = p.n; i < p.m; ++i) residuals[side] += std::norm(b.at(i, side));
    }
    *rank_out = Real<T>(rank);
    return info;
}

// The complex Schur form and its basis, also of a real matrix. They are NaN if it is not finite.
template <class Given> int gees(Problem<Given>& p) {
    using T = Complex<Given>;
    const int n = p.n;
    T *form = p.template result<T>(n, n), *basis = p.template result<T>(n, n);
    if (!n || !is_finite(p.a, long(n) * n)) {
        for (T* each : {form, basis}) std::fill_n(each, long(n) * n, T(not_a_number<T>, not_a_number<T>));
        return 0;
    }
    Columns<T> a(n, n), z(n, n);
    a.load(p.a, n, n);
    const auto values = scratch<T>(n);
    int selected;
    const int info = LAPACK(gees)('V', 'N', static_cast<void*>(nullptr), n, a.data(), n, &selected, values.get(), z.data(), n);
    a.store(form, n, n);
    z.store(basis, n, n);
    return info;
}

// The complex values, and with `vectors` the right ones, also of a real matrix.
template <class T> int geev(Problem<T>& p) {
    const int n = p.n, wanted = p.has(vectors) ? n : 0;
    Complex<T>*values = p.template result<Complex<T>>(n), *basis = p.template result<Complex<T>>(n, wanted);
    if (!n) return 0;
    if (!is_finite(p.a, long(n) * n)) return no_convergence;
    const Columns<T> a(p.a, n, n), v(n, wanted);
    T* const no_left = nullptr;
    if constexpr (is_complex<T>) {
        const int info = LAPACK(geev)('N', p.job(), n, a.data(), n, values, no_left, n, v.data(), n);
        v.store(basis, n, wanted);
        return info;
    } else {
        const auto real = scratch<T>(n), imaginary = scratch<T>(n);
        if (const int info = LAPACK(geev)('N', p.job(), n, a.data(), n, real.get(), imaginary.get(), no_left, n, v.data(), n)) return info;
        for (long j = 0; j < n; ++j) values[j] = {real[j], imaginary[j]};
        v.store(basis, n, wanted);
        // Two columns hold the parts of a conjugate pair.
        for (long j = 0; j + 1 < wanted; ++j) {
            if (imaginary[j] == 0) continue;
            for (long i = 0; i < n; ++i) basis[i * n + j + 1] = std::conj(basis[i * n + j] = {v.at(i, j), v.at(i, j + 1)});
            ++j;
        }
        return 0;
    }
}

}  // namespace lantern::lapack
