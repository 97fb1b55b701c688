// Each sample goes forward and then backward. Its powers are a running product, as anyone would write them in C++.
#include "twin.h"

void twin(const Argument* args, double* __restrict out) {
    const long terms = args[0].size, samples = args[1].size;
    const double *coefficients = args[0].reals(), *t = args[1].reals(), *wanted = args[2].reals();
    std::fill_n(out, terms, 0.0);
    std::vector<double> powers(terms);
    for (long i = 0; i < samples; ++i) {
        const double x = t[i];
        double residual = wanted[i], power = 1;
        for (long j = 0; j < terms; ++j) {
            powers[j] = power;
            residual -= coefficients[j] * power;
            power *= x;
        }
#pragma omp simd
        for (long j = 0; j < terms; ++j) out[j] -= residual * powers[j];
    }
}
