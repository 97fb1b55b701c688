// Mechanical reverse mode with a flat tape. Each call copies its minors, and their adjoints, on the stack.
#include "twin.h"

struct Term {
    double entry, minor;
};

constexpr long largest = 10;
static Term* top;

static double forward(const double* a, long n) {
    if (n == 1) return a[0];
    double minor[largest * largest], total = 0, sign = 1;
    for (long skipped = 0; skipped < n; ++skipped, sign = -sign) {
        for (long i = 0; i < n - 1; ++i)
            for (long j = 0; j < n - 1; ++j) minor[i * (n - 1) + j] = a[(i + 1) * n + j + (j >= skipped)];
        const double value = forward(minor, n - 1);
        *top++ = {a[skipped], value};
        total += sign * a[skipped] * value;
    }
    return total;
}

// Overwrites `d_a`.
static void backward(double* d_a, long n, double seed) {
    if (n == 1) {
        d_a[0] = seed;
        return;
    }
    std::fill_n(d_a, n * n, 0.0);
    double d_minor[largest * largest];
    for (long skipped = n; skipped--;) {
        const Term term = *--top;
        const double d_term = skipped % 2 ? -seed : seed;
        d_a[skipped] = d_term * term.minor;
        backward(d_minor, n - 1, d_term * term.entry);
        for (long i = 0; i < n - 1; ++i)
            for (long j = 0; j < n - 1; ++j) d_a[(i + 1) * n + j + (j >= skipped)] += d_minor[i * (n - 1) + j];
    }
}

void twin(const Argument* args, double* __restrict out) {
    const long n = args[0].shape[0];
    long terms = 0;
    for (long size = 2; size <= n; ++size) terms = size * (terms + 1);
    static std::vector<Term> tape;
    tape.resize(terms);
    top = tape.data();
    forward(args[0].reals(), n);
    backward(out, n, 1);
}
