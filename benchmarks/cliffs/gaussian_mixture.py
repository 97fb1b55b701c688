"""The log-likelihood of a mixture of Gaussians, with a Wishart prior on their precisions.

A component's precision is `Q.T @ Q`, with `Q` lower triangular. Its row of `factors` holds the logarithms of the
diagonal of `Q`, and then the rest by columns. Tests packed triangles, scratch arrays and logsumexp.
"""

from __future__ import annotations

import math

import numpy as np

import lantern


def data(n: int = 600, k: int = 10, d: int = 16) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
    rng = np.random.default_rng(0)
    factors = rng.normal(0, 0.2, (k, d * (d + 1) // 2))
    return rng.normal(size=k), rng.random((k, d)), factors, rng.normal(size=(n, d)), 1.5


def logsumexp_loops(values: np.ndarray) -> float:
    largest = values[0]
    for i in range(1, len(values)):
        if values[i] > largest:
            largest = values[i]
    total = 0.0
    for i in range(len(values)):
        total += math.exp(values[i] - largest)
    return largest + math.log(total)


def loops(logits: np.ndarray, means: np.ndarray, factors: np.ndarray, points: np.ndarray, gamma: float) -> float:
    n, d = points.shape
    k = len(logits)
    diagonals, log_determinants = np.empty((k, d)), np.zeros(k)
    squares = 0.0
    for c in range(k):
        for j in range(d):
            diagonals[c, j] = math.exp(factors[c, j])
            log_determinants[c] += factors[c, j]
            squares += diagonals[c, j] ** 2
        for p in range(d, factors.shape[1]):
            squares += factors[c, p] ** 2
    centred, scaled, scores = np.empty(d), np.empty(d), np.empty(k)
    total = 0.0
    for i in range(n):
        for c in range(k):
            for j in range(d):
                centred[j] = points[i, j] - means[c, j]
                scaled[j] = diagonals[c, j] * centred[j]
            p = d
            for column in range(d):
                for row in range(column + 1, d):
                    scaled[row] += factors[c, p] * centred[column]
                    p += 1
            distance = 0.0
            for j in range(d):
                distance += scaled[j] * scaled[j]
            scores[c] = logits[c] + log_determinants[c] - 0.5 * distance
        total += logsumexp_loops(scores)
    return total - n * logsumexp_loops(logits) - 0.5 * gamma**2 * squares


def logsumexp(values: np.ndarray) -> np.ndarray:
    largest = values.max(axis=0)
    return largest + np.log(np.exp(values - largest).sum(axis=0))


def unpack(packed: np.ndarray, d: int) -> np.ndarray:
    q = np.diag(np.exp(packed[:d]))
    columns, rows = np.triu_indices(d, 1)
    q[rows, columns] = packed[d:]
    return q


def by_point(logits: np.ndarray, means: np.ndarray, factors: np.ndarray, points: np.ndarray, gamma: float) -> float:
    n, d = points.shape
    qs = np.stack([unpack(packed, d) for packed in factors])
    offsets = logits + factors[:, :d].sum(axis=1)
    total = 0.0
    for x in points:
        distances = np.array([np.sum((q @ (x - mean)) ** 2) for q, mean in zip(qs, means, strict=True)])
        total += float(logsumexp(offsets - 0.5 * distances))
    return total - n * logsumexp(logits) - 0.5 * gamma**2 * np.sum(qs**2)


def whole(logits: np.ndarray, means: np.ndarray, factors: np.ndarray, points: np.ndarray, gamma: float) -> float:
    n, d = points.shape
    qs = np.stack([unpack(packed, d) for packed in factors])
    scaled = np.einsum("kij,knj->kni", qs, points - means[:, None])
    scores = (logits + factors[:, :d].sum(axis=1))[:, None] - 0.5 * np.sum(scaled**2, axis=2)
    return logsumexp(scores).sum() - n * logsumexp(logits) - 0.5 * gamma**2 * np.sum(qs**2)


CASES = {style.__name__: lantern.grad(style, argnums=(0, 1, 2)) for style in (loops, by_point, whole)}
