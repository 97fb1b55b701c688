// The points are independent, so each goes forward and then backward, on a tape of its own size.
#include "twin.h"

// Replaces the values with the gradient of their logsumexp.
static void softmax(std::vector<double>& values) {
    const double largest = *std::max_element(values.begin(), values.end());
    double total = 0;
    for (double& value : values) total += value = std::exp(value - largest);
    for (double& value : values) value /= total;
}

void twin(const Argument* args, double* __restrict out) {
    const long k = args[0].size, n = args[3].shape[0], d = args[3].shape[1], packed = args[2].shape[1];
    const double *logits = args[0].reals(), *means = args[1].reals(), *factors = args[2].reals();
    const double *points = args[3].reals(), gamma = *args[4].reals();
    double *d_logits = out, *d_means = out + k, *d_factors = d_means + k * d;
    std::fill_n(out, k * (1 + d + packed), 0.0);
    std::vector<double> diagonals(k * d), d_diagonals(k * d), offsets(logits, logits + k);
    for (long c = 0; c < k; ++c) {
        for (long j = 0; j < d; ++j) {
            diagonals[c * d + j] = std::exp(factors[c * packed + j]);
            offsets[c] += factors[c * packed + j];
        }
    }

    std::vector<double> all_centred(k * d), all_scaled(k * d), scores(k), d_scaled(d);
    for (long i = 0; i < n; ++i) {
        for (long c = 0; c < k; ++c) {
            double *centred = &all_centred[c * d], *scaled = &all_scaled[c * d], distance = 0;
#pragma omp simd
            for (long j = 0; j < d; ++j) {
                centred[j] = points[i * d + j] - means[c * d + j];
                scaled[j] = diagonals[c * d + j] * centred[j];
            }
            for (long column = 0, p = c * packed + d; column < d; ++column) {
                const double x = centred[column];
                for (long row = column + 1; row < d; ++row) scaled[row] += factors[p++] * x;
            }
#pragma omp simd reduction(+ : distance)
            for (long j = 0; j < d; ++j) distance += scaled[j] * scaled[j];
            scores[c] = offsets[c] - 0.5 * distance;
        }
        softmax(scores);
        for (long c = 0; c < k; ++c) {
            const double* centred = &all_centred[c * d];
            d_logits[c] += scores[c];
            for (long j = 0; j < d; ++j) d_scaled[j] = -scores[c] * all_scaled[c * d + j];
            for (long column = 0, p = c * packed + d; column < d; ++column) {
                const double x = centred[column];
                double d_x = diagonals[c * d + column] * d_scaled[column];
                d_diagonals[c * d + column] += d_scaled[column] * x;
                for (long row = column + 1; row < d; ++row, ++p) {
                    d_factors[p] += d_scaled[row] * x;
                    d_x += d_scaled[row] * factors[p];
                }
                d_means[c * d + column] -= d_x;
            }
        }
    }

    std::vector<double> shares(logits, logits + k);
    softmax(shares);
    for (long c = 0; c < k; ++c) {
        for (long j = 0; j < d; ++j) {
            const double diagonal = diagonals[c * d + j];
            d_factors[c * packed + j] = d_logits[c] + (d_diagonals[c * d + j] - gamma * gamma * diagonal) * diagonal;
        }
        for (long p = c * packed + d; p < (c + 1) * packed; ++p) d_factors[p] -= gamma * gamma * factors[p];
        d_logits[c] -= n * shares[c];
    }
}
