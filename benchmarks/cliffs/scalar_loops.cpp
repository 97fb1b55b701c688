// Saves the fish of each season.
#include "twin.h"

void twin(const Argument* args, double* __restrict out) {
    const long n = args[0].size, seasons = *args[2].integers();
    const double *growth = args[0].reals(), *harvest = args[1].reals();
    static std::vector<double> tape;
    tape.resize((seasons + 1) * n);
    std::fill_n(tape.data(), n, 0.1);
    for (long t = 0; t < seasons; ++t) {
        double* fish = &tape[t * n];
#pragma omp simd
        for (long i = 0; i < n; ++i) fish[n + i] = fish[i] * (1 + growth[i] * (1 - fish[i]) - harvest[i]);
    }

    double *d_growth = out, *d_harvest = out + n;
    std::fill_n(out, 2 * n, 0.0);
    std::vector<double> d_fish(n, 1.0);
    for (long t = seasons; t--;) {
        const double* fish = &tape[t * n];
#pragma omp simd
        for (long i = 0; i < n; ++i) {
            const double d_factor = d_fish[i] * fish[i];
            d_growth[i] += d_factor * (1 - fish[i]);
            d_harvest[i] -= d_factor;
            d_fish[i] = d_fish[i] * (1 + growth[i] * (1 - fish[i]) - harvest[i]) - d_factor * growth[i];
        }
    }
}
