// Mechanical reverse mode: a forward recursion that pushes on a flat tape, and a mirrored one that pops.
#include "twin.h"

constexpr long branches = 3;
static const double *odds, *moves;
static double *d_odds, *d_moves, *top;
static long depth;

static double forward(long level, double price) {
    if (level == depth) {
        *top++ = price;
        return std::max(price - 1, 0.0);
    }
    double total = 0;
    for (long k = 0; k < branches; ++k) {
        const double child = forward(level + 1, price * moves[level * branches + k]);
        *top++ = child;
        total += odds[level * branches + k] * child;
    }
    *top++ = price;
    return total;
}

// Returns the adjoint of the price.
static double backward(long level, double seed) {
    const double price = *--top;
    if (level == depth) return price - 1 >= 0 ? seed : 0;
    double d_price = 0;
    for (long k = branches; k--;) {
        const long i = level * branches + k;
        d_odds[i] += seed * *--top;
        const double d_moved = backward(level + 1, seed * odds[i]);
        d_moves[i] += d_moved * price;
        d_price += d_moved * moves[i];
    }
    return d_price;
}

void twin(const Argument* args, double* __restrict out) {
    odds = args[0].reals();
    moves = args[1].reals();
    depth = args[0].shape[0];
    d_odds = out;
    d_moves = out + args[0].size;
    static std::vector<double> tape;
    tape.resize(std::lround(std::pow(branches, depth + 1)));  // under two numbers a call
    top = tape.data();
    std::fill_n(out, 2 * args[0].size, 0.0);
    forward(0, 1);
    backward(0, 1);
}
