// Two passes, and the forward sums keep their order.
#include "twin.h"

void twin(const Argument* args, double* __restrict out) {
    constexpr long filters = 24;
    const double *taps = args[0].reals(), *signal = args[1].reals();
    const long times = args[1].size - filters;
    static std::vector<double> tape;
    tape.resize(times * filters);
    for (long t = 0; t < times; ++t) {
        for (long f = 0, p = 0; f < filters; ++f) {
            double response = 0;
            for (long j = 0; j <= f; ++j) response += taps[p++] * signal[t + j];
            tape[t * filters + f] = response;
        }
    }

    std::fill_n(out, args[0].size, 0.0);
    for (long t = times; t--;) {
        for (long f = filters, p = args[0].size; f--;) {
            const double d_response = 2 * tape[t * filters + f];
            p -= f + 1;
            for (long j = 0; j <= f; ++j) out[p + j] += d_response * signal[t + j];
        }
    }
}
