// The forward sums keep their order, as the loop's must. Only the winner is visited on the way back.
#include "twin.h"

void twin(const Argument* args, double* __restrict out) {
    constexpr long width = 24, length = 223;
    const double* pattern = args[0].reals();
    std::fill_n(out, width, 0.0);
    for (long r = 0; r < args[1].shape[0]; ++r) {
        const double* series = args[1].reals() + r * length;
        double best = INFINITY;
        long winner = 0;
        for (long start = 0; start <= length - width; ++start) {
            double misfit = 0;
            for (long j = 0; j < width; ++j) {
                const double gap = series[start + j] - pattern[j];
                misfit += gap * gap;
            }
            if (misfit < best) {
                best = misfit;
                winner = start;
            }
        }
        for (long j = 0; j < width; ++j) out[j] -= 2 * (series[winner + j] - pattern[j]);
    }
}
