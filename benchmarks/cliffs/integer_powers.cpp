// Each power by squaring, in SIMD lanes, for any integers from 0 to 127: it does not use their being consecutive.
#include "twin.h"

void twin(const Argument* args, double* __restrict out) {
    const long n = args[0].size, m = args[1].size;
    const double *discount = args[0].reals(), *payments = args[1].reals();
    static std::vector<double> powers;
    powers.resize(n * m);
    std::vector<long> k(m);
    for (long j = 0; j < m; ++j) k[j] = j;
    for (long i = 0; i < n; ++i) {
        double* row = &powers[i * m];
#pragma omp simd
        for (long j = 0; j < m; ++j) {
            double result = 1, square = discount[i];
#pragma GCC unroll 7
            for (int bit = 0; bit < 7; ++bit) {
                result *= k[j] & (1L << bit) ? square : 1.0;
                square *= square;
            }
            row[j] = result;
        }
    }

    double *d_discount = out, *d_payments = out + n;
    std::fill_n(d_payments, m, 0.0);
    std::vector<double> scaled(m);
    for (long j = 0; j < m; ++j) scaled[j] = payments[j] * k[j];
    for (long i = 0; i < n; ++i) {
        const double* row = &powers[i * m];
        double value = 0, slope = 0;
#pragma omp simd reduction(+ : value, slope)
        for (long j = 0; j < m; ++j) {
            value += row[j] * payments[j];
            slope += row[j] * scaled[j];
        }
        d_discount[i] = 2 * value * slope / discount[i];
#pragma omp simd
        for (long j = 0; j < m; ++j) d_payments[j] += 2 * value * row[j];
    }
}
