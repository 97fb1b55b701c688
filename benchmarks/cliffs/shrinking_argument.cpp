// Mechanical reverse mode with a flat tape. Each call copies the list, on the stack.
#include "twin.h"

struct Row {
    long edge;
    double child;
};

constexpr long most_towns = 16;
static const double* w;
static double* d_w;
static long n;
static Row* top;

static double forward(long here, const long* left, long count) {
    if (count == 0) {
        *top++ = {here * n, 1};
        return w[here * n];
    }
    double total = 0;
    long rest[most_towns];
    for (long j = 0; j < count; ++j) {
        for (long i = 0; i < count - 1; ++i) rest[i] = left[i + (i >= j)];
        const double child = forward(left[j], rest, count - 1);
        *top++ = {here * n + left[j], child};
        total += w[here * n + left[j]] * child;
    }
    return total;
}

static void backward(long count, double seed) {
    if (count == 0) d_w[(--top)->edge] += seed;
    for (long j = 0; j < count; ++j) {
        const Row row = *--top;
        d_w[row.edge] += seed * row.child;
        backward(count - 1, seed * w[row.edge]);
    }
}

void twin(const Argument* args, double* __restrict out) {
    w = args[0].reals();
    d_w = out;
    n = args[0].shape[0];
    long left[most_towns], rows = 1;
    for (long i = 1; i < n; ++i) {
        left[i - 1] = i;
        rows = i * (rows + 1);
    }
    static std::vector<Row> tape;
    tape.resize(rows);
    top = tape.data();
    std::fill_n(out, n * n, 0.0);
    forward(0, left, n - 1);
    backward(n - 1, 1);
}
