// Saves the heat of each step.
#include "twin.h"

void twin(const Argument* args, double* __restrict out) {
    const long n = args[0].size, steps = *args[3].integers();
    const double *loss = args[0].reals(), *room = args[1].reals();
    static std::vector<double> tape;
    tape.resize((steps + 1) * n);
    std::copy_n(args[2].reals(), n, tape.data());
    for (long t = 0; t < steps; ++t) {
        double* heat = &tape[t * n];
#pragma omp simd
        for (long i = 0; i < n; ++i) heat[n + i] = heat[i] - loss[i] * (heat[i] - room[i]) * (1 + 0.1 * heat[i]);
    }

    double *d_loss = out, *d_room = out + n;
    std::fill_n(out, 2 * n, 0.0);
    std::vector<double> d_heat(n, 1.0);
    for (long t = steps; t--;) {
        const double* heat = &tape[t * n];
#pragma omp simd
        for (long i = 0; i < n; ++i) {
            const double gap = heat[i] - room[i], boost = 1 + 0.1 * heat[i], scaled = d_heat[i] * loss[i];
            d_loss[i] -= d_heat[i] * gap * boost;
            d_room[i] += scaled * boost;
            d_heat[i] -= scaled * (boost + 0.1 * gap);
        }
    }
}
