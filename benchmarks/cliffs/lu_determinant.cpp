// Elimination and its mirror image, without blocks. Whatever a step multiplies is final, so the factors are the tape.
#include "twin.h"

void twin(const Argument* args, double* __restrict out) {
    const long n = args[0].shape[0];
    static std::vector<double> a;
    a.assign(args[0].reals(), args[0].reals() + n * n);
    for (long k = 0; k < n; ++k) {
        const double* pivot_row = &a[k * n];
        for (long i = k + 1; i < n; ++i) {
            double* row = &a[i * n];
            const double factor = row[k] /= pivot_row[k];
#pragma omp simd
            for (long j = k + 1; j < n; ++j) row[j] -= factor * pivot_row[j];
        }
    }

    std::fill_n(out, n * n, 0.0);
    for (long k = n; k--;) {
        const double* pivot_row = &a[k * n];
        double *d_pivot_row = out + k * n, d_pivot = 1 / pivot_row[k];
        for (long i = k + 1; i < n; ++i) {
            const double factor = a[i * n + k];
            double *d_row = out + i * n, d_factor = 0;
#pragma omp simd reduction(+ : d_factor)
            for (long j = k + 1; j < n; ++j) {
                d_factor -= d_row[j] * pivot_row[j];
                d_pivot_row[j] -= d_row[j] * factor;
            }
            d_row[k] = d_factor / pivot_row[k];
            d_pivot -= d_row[k] * factor;
        }
        d_pivot_row[k] = d_pivot;
    }
}
