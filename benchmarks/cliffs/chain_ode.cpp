// Saves the four states at which each step takes the slope.
#include "twin.h"

static void slope(long n, const double* rates, const double* y, double* k) {
    k[0] = -rates[0] * y[0];
#pragma omp simd
    for (long i = 1; i < n; ++i) k[i] = rates[i - 1] * y[i - 1] - rates[i] * y[i];
}

// `d_k` has a zero after its end. Adds to `d_rates`, and overwrites `d_y`.
static void slope_adjoint(long n, const double* rates, const double* y, const double* d_k, double* d_rates,
                          double* d_y) {
#pragma omp simd
    for (long i = 0; i < n; ++i) {
        const double d_flow = d_k[i + 1] - d_k[i];
        d_rates[i] += d_flow * y[i];
        d_y[i] = d_flow * rates[i];
    }
}

void twin(const Argument* args, double* __restrict out) {
    const long n = args[0].size, steps = *args[3].integers();
    const double *rates = args[0].reals(), h = *args[2].reals() / steps;
    const double reach[3] = {h / 2, h / 2, h}, share[4] = {h / 6, h / 3, h / 3, h / 6};
    static std::vector<double> tape;
    tape.resize((4 * steps + 1) * n);
    std::copy_n(args[1].reals(), n, tape.data());
    std::vector<double> k(4 * n);
    for (long t = 0; t < steps; ++t) {
        double* y = &tape[4 * t * n];
        for (long s = 0; s < 3; ++s) {
            slope(n, rates, y + s * n, &k[s * n]);
#pragma omp simd
            for (long i = 0; i < n; ++i) y[(s + 1) * n + i] = y[i] + reach[s] * k[s * n + i];
        }
        slope(n, rates, y + 3 * n, &k[3 * n]);
#pragma omp simd
        for (long i = 0; i < n; ++i)
            y[4 * n + i] = y[i] + h / 6 * (k[i] + 2 * k[n + i] + 2 * k[2 * n + i] + k[3 * n + i]);
    }

    double *d_rates = out, *d_y = out + n;
    std::fill_n(d_rates, n, 0.0);
    for (long i = 0; i < n; ++i) d_y[i] = 2 * tape[4 * steps * n + i];
    std::vector<double> d_k(n + 1), d_trial(4 * n);
    for (long t = steps; t--;) {
        const double* y = &tape[4 * t * n];
#pragma omp simd
        for (long i = 0; i < n; ++i) d_k[i] = share[3] * d_y[i];
        for (long s = 3; s > 0; --s) {
            slope_adjoint(n, rates, y + s * n, d_k.data(), d_rates, &d_trial[s * n]);
#pragma omp simd
            for (long i = 0; i < n; ++i) d_k[i] = share[s - 1] * d_y[i] + reach[s - 1] * d_trial[s * n + i];
        }
        slope_adjoint(n, rates, y, d_k.data(), d_rates, d_trial.data());
#pragma omp simd
        for (long i = 0; i < n; ++i) d_y[i] += d_trial[i] + d_trial[n + i] + d_trial[2 * n + i] + d_trial[3 * n + i];
    }
}
