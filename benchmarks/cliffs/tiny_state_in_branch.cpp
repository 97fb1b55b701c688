// The state is in scalars, and two of them are saved at each step.
#include "twin.h"

struct Row {
    double s, i;
};

void twin(const Argument* args, double* __restrict out) {
    const double catching = args[0].reals()[0], healing = args[0].reals()[1], dt = *args[1].reals();
    static std::vector<Row> tape;
    tape.clear();
    for (double s = 0.99, i = 0.01;;) {
        const double caught = catching * s * i, healed = healing * i, following = i + dt * (caught - healed);
        if (following < 1e-4) break;
        tape.push_back({s, i});
        s += dt * -caught;
        i = following;
    }

    double d_s = 0, d_i = 0, d_catching = 0, d_healing = 0;
    for (long t = tape.size(); t--;) {
        const auto [s, i] = tape[t];
        const double d_caught = dt * (d_i - d_s), d_healed = dt * (1 - d_i);
        d_catching += d_caught * s * i;
        d_healing += d_healed * i;
        d_s += d_caught * catching * i;
        d_i += d_caught * catching * s + d_healed * healing;
    }
    out[0] = d_catching;
    out[1] = d_healing;
}
