// Saves every gate, so that the backward pass calls nothing in libm.
#include "twin.h"

struct Unit {
    double x, hidden, cell, forget, admit, emit, change, squashed;
};

struct Output {
    double x, share;
};

static double logistic(double x) { return 1 / (1 + std::exp(-x)); }

void twin(const Argument* args, double* __restrict out) {
    const long layers = args[0].shape[0], steps = args[4].shape[0] - 1, bits = args[4].shape[1];
    const double *weights = args[0].reals(), *biases = args[1].reals(), *ends = args[2].reals();
    const double* text = args[4].reals();
    static std::vector<Unit> units;
    static std::vector<Output> outputs;
    units.resize(steps * layers * bits);
    outputs.resize(steps * bits);
    std::vector<double> state(args[3].reals(), args[3].reals() + args[3].size), x(bits);
    for (long t = 0; t < steps; ++t) {
        for (long i = 0; i < bits; ++i) x[i] = text[t * bits + i] * ends[i];
        for (long layer = 0; layer < layers; ++layer) {
            const double *w = weights + layer * 4 * bits, *b = biases + layer * 4 * bits;
            double *hidden = &state[layer * 2 * bits], *cell = hidden + bits;
            for (long i = 0; i < bits; ++i) {
                Unit& unit = units[(t * layers + layer) * bits + i];
                unit.x = x[i];
                unit.hidden = hidden[i];
                unit.cell = cell[i];
                unit.forget = logistic(x[i] * w[i] + b[i]);
                unit.admit = logistic(hidden[i] * w[bits + i] + b[bits + i]);
                unit.emit = logistic(x[i] * w[2 * bits + i] + b[2 * bits + i]);
                unit.change = std::tanh(hidden[i] * w[3 * bits + i] + b[3 * bits + i]);
                cell[i] = cell[i] * unit.forget + unit.admit * unit.change;
                unit.squashed = std::tanh(cell[i]);
                x[i] = hidden[i] = unit.emit * unit.squashed;
            }
        }
        Output* output = &outputs[t * bits];
        double mass = 2;
        for (long i = 0; i < bits; ++i) {
            output[i] = {x[i], std::exp(x[i] * ends[bits + i] + ends[2 * bits + i])};
            mass += output[i].share;
        }
        for (long i = 0; i < bits; ++i) output[i].share /= mass;
    }

    double *d_biases = out + args[0].size, *d_ends = d_biases + args[1].size;
    std::fill(out, d_ends + args[2].size, 0.0);
    std::vector<double> d_state(state.size()), d_x(bits);
    const double seed = -1.0 / (steps * bits);
    for (long t = steps; t--;) {
        const double* next = text + (t + 1) * bits;
        double ones = 0;
        for (long i = 0; i < bits; ++i) ones += next[i];
        for (long i = 0; i < bits; ++i) {
            const double d_y = seed * (next[i] - ones * outputs[t * bits + i].share);
            d_ends[bits + i] += d_y * outputs[t * bits + i].x;
            d_ends[2 * bits + i] += d_y;
            d_x[i] = d_y * ends[bits + i];
        }
        for (long layer = layers; layer--;) {
            const double* w = weights + layer * 4 * bits;
            double *d_w = out + layer * 4 * bits, *d_b = d_biases + layer * 4 * bits;
            double *d_hidden = &d_state[layer * 2 * bits], *d_cell = d_hidden + bits;
            for (long i = 0; i < bits; ++i) {
                const Unit& unit = units[(t * layers + layer) * bits + i];
                const double d_h = d_hidden[i] + d_x[i];
                const double d_c = d_cell[i] + d_h * unit.emit * (1 - unit.squashed * unit.squashed);
                const double d_gates[4] = {
                    d_c * unit.cell * unit.forget * (1 - unit.forget),
                    d_c * unit.change * unit.admit * (1 - unit.admit),
                    d_h * unit.squashed * unit.emit * (1 - unit.emit),
                    d_c * unit.admit * (1 - unit.change * unit.change),
                };
                for (long g = 0; g < 4; ++g) {
                    d_w[g * bits + i] += d_gates[g] * (g % 2 ? unit.hidden : unit.x);
                    d_b[g * bits + i] += d_gates[g];
                }
                d_x[i] = d_gates[0] * w[i] + d_gates[2] * w[2 * bits + i];
                d_hidden[i] = d_gates[1] * w[bits + i] + d_gates[3] * w[3 * bits + i];
                d_cell[i] = d_c * unit.forget;
            }
        }
        for (long i = 0; i < bits; ++i) d_ends[i] += d_x[i] * text[t * bits + i];
    }
}
