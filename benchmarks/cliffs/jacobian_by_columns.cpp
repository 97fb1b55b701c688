// One pass that carries 16 dense tangents. It does not use the sparsity of the seeds.
#include "twin.h"

void twin(const Argument* args, double* __restrict out) {
    constexpr long m = 16;
    const long samples = args[1].size;
    const double *c = args[0].reals(), *drive = args[1].reals();
    std::vector<double> y(m + samples), dy((m + samples) * m), dc(m * m);
    for (long j = 0; j < m; ++j) dc[j * m + j] = 1;
    for (long t = 0; t < samples; ++t) {
        double level = drive[t], d_level[m] = {};
        for (long j = 0; j < m; ++j) {
            level += c[j] * y[t + j];
#pragma omp simd
            for (long k = 0; k < m; ++k) d_level[k] += dc[j * m + k] * y[t + j] + c[j] * dy[(t + j) * m + k];
        }
        const double value = y[t + m] = std::tanh(level);
        for (long k = 0; k < m; ++k) dy[(t + m) * m + k] = (1 - value * value) * d_level[k];
    }
    std::copy(dy.begin() + m * m, dy.end(), out);
}
