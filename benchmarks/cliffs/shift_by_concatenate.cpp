// Saves one vector for each tick: the new parcel, and then the load.
#include "twin.h"

void twin(const Argument* args, double* __restrict out) {
    const long n = args[0].size, ticks = *args[1].integers();
    const double* kept = args[0].reals();
    static std::vector<double> tape;
    tape.resize((ticks + 1) * (n + 1));
    std::fill_n(tape.data(), n + 1, 1.0);
    for (long t = 0; t < ticks; ++t) {
        double *old = &tape[t * (n + 1)], *next = old + n + 1;
        next[0] = 1;
#pragma omp simd
        for (long i = 0; i < n; ++i) next[i + 1] = kept[i] * old[i];
    }

    std::fill_n(out, n, 0.0);
    std::vector<double> d_next(n + 1, 1.0), d_old(n + 1);
    for (long t = ticks; t--; d_next.swap(d_old)) {
        const double* old = &tape[t * (n + 1)];
        d_old[n] = 0;
#pragma omp simd
        for (long i = 0; i < n; ++i) {
            out[i] += d_next[i + 1] * old[i];
            d_old[i] = d_next[i + 1] * kept[i];
        }
    }
}
