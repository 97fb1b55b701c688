// Saves both fields at each step. The adjoint of the stencil gathers, from fields whose edges are zero.
#include "twin.h"

static inline double laplacian(const double* z, long p, long columns) {
    return z[p - columns] + z[p + columns] + z[p - 1] + z[p + 1] - 4 * z[p];
}

void twin(const Argument* args, double* __restrict out) {
    const long rows = args[0].shape[0], columns = args[0].shape[1], n = rows * columns, steps = *args[4].integers();
    const double a = args[2].reals()[0], b = args[2].reals()[1], diffusion = args[2].reals()[2], dt = *args[3].reals();
    struct Edge {
        long cell, inside;  // `inside` is the cell whose stencil reads it
    };
    std::vector<Edge> edges;
    for (long i = 1; i < rows - 1; ++i) {
        edges.push_back({i * columns, i * columns + 1});
        edges.push_back({(i + 1) * columns - 1, (i + 1) * columns - 2});
    }
    for (long j = 1; j < columns - 1; ++j) {
        edges.push_back({j, columns + j});
        edges.push_back({n - columns + j, n - 2 * columns + j});
    }
    static std::vector<double> tape;
    tape.resize((steps + 1) * 2 * n);
    std::copy_n(args[0].reals(), n, tape.data());
    std::copy_n(args[1].reals(), n, tape.data() + n);
    for (long t = 0; t < steps; ++t) {
        double *u = &tape[t * 2 * n], *v = u + n, *next_u = v + n, *next_v = next_u + n;
        for (const Edge& edge : edges) {
            next_u[edge.cell] = u[edge.cell];
            next_v[edge.cell] = v[edge.cell];
        }
        for (long i = 1; i < rows - 1; ++i) {
#pragma omp simd
            for (long p = i * columns + 1; p < (i + 1) * columns - 1; ++p) {
                const double reaction = u[p] * u[p] * v[p] - b * u[p];
                next_u[p] = u[p] + dt * (diffusion * laplacian(u, p, columns) + a - u[p] + reaction);
                next_v[p] = v[p] + dt * (diffusion * laplacian(v, p, columns) - reaction);
            }
        }
    }

    // The adjoints of the edges gather in `out`, and those of the interior go from `later` to `earlier`.
    std::copy_n(args[1].reals(), n, out);
    std::copy_n(args[0].reals(), n, out + n);
    std::vector<double> later(2 * n), earlier(2 * n);
    const double* last = &tape[steps * 2 * n];
    for (long i = 1; i < rows - 1; ++i) {
        std::copy_n(last + n + i * columns + 1, columns - 2, &later[i * columns + 1]);
        std::copy_n(last + i * columns + 1, columns - 2, &later[n + i * columns + 1]);
    }
    double d_a = 0, d_b = 0, d_diffusion = 0;
    for (long t = steps; t--; later.swap(earlier)) {
        const double *u = &tape[t * 2 * n], *v = u + n, *d_next_u = later.data(), *d_next_v = d_next_u + n;
        double *d_u = earlier.data(), *d_v = d_u + n;
        for (long i = 1; i < rows - 1; ++i) {
#pragma omp simd reduction(+ : d_a, d_b, d_diffusion)
            for (long p = i * columns + 1; p < (i + 1) * columns - 1; ++p) {
                const double d_rate_u = dt * d_next_u[p], d_rate_v = dt * d_next_v[p], d_reaction = d_rate_u - d_rate_v;
                d_a += d_rate_u;
                d_b -= d_reaction * u[p];
                d_diffusion += d_rate_u * laplacian(u, p, columns) + d_rate_v * laplacian(v, p, columns);
                d_u[p] = d_next_u[p] + dt * diffusion * laplacian(d_next_u, p, columns) - d_rate_u +
                         d_reaction * (2 * u[p] * v[p] - b);
                d_v[p] = d_next_v[p] + dt * diffusion * laplacian(d_next_v, p, columns) + d_reaction * u[p] * u[p];
            }
        }
        for (const Edge& edge : edges) {
            out[edge.cell] += dt * diffusion * d_next_u[edge.inside];
            out[n + edge.cell] += dt * diffusion * d_next_v[edge.inside];
        }
    }
    for (long i = 1; i < rows - 1; ++i)
        for (long first : {i * columns + 1, n + i * columns + 1}) std::copy_n(&later[first], columns - 2, out + first);
    out[2 * n] = d_a;
    out[2 * n + 1] = d_b;
    out[2 * n + 2] = d_diffusion;
}
