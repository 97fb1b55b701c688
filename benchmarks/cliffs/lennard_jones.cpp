// One pass over the pairs, as in any routine for forces, with an array for each coordinate.
#include "twin.h"

void twin(const Argument* args, double* __restrict out) {
    const long n = args[0].shape[0];
    const double epsilon = *args[1].reals(), sigma = *args[2].reals();
    std::vector<double> coordinates(3 * n), adjoints(3 * n);
    for (long i = 0; i < n; ++i)
        for (long k = 0; k < 3; ++k) coordinates[k * n + i] = args[0].reals()[3 * i + k];
    const double *x = coordinates.data(), *y = x + n, *z = y + n;
    double *d_x = adjoints.data(), *d_y = d_x + n, *d_z = d_y + n;
    for (long i = 0; i < n; ++i) {
        const double xi = x[i], yi = y[i], zi = z[i];
        double d_xi = 0, d_yi = 0, d_zi = 0;
#pragma omp simd reduction(+ : d_xi, d_yi, d_zi)
        for (long j = i + 1; j < n; ++j) {
            const double gap_x = xi - x[j], gap_y = yi - y[j], gap_z = zi - z[j];
            const double inverse = 1 / (gap_x * gap_x + gap_y * gap_y + gap_z * gap_z);
            const double s2 = sigma * sigma * inverse, s6 = s2 * s2 * s2;
            const double pull = -24 * epsilon * (2 * s6 - 1) * s6 * inverse;
            d_xi += pull * gap_x;
            d_yi += pull * gap_y;
            d_zi += pull * gap_z;
            d_x[j] -= pull * gap_x;
            d_y[j] -= pull * gap_y;
            d_z[j] -= pull * gap_z;
        }
        out[3 * i] = d_x[i] + d_xi;
        out[3 * i + 1] = d_y[i] + d_yi;
        out[3 * i + 2] = d_z[i] + d_zi;
    }
}
