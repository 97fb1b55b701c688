"""The logarithm of a determinant, by LU factorisation in place. The diagonal dominates, so there is no pivoting.

Tests what is saved of an array that a loop reads and overwrites: the factors alone are enough to go back.
"""

from __future__ import annotations

import math

import numpy as np

import lantern


def data(n: int = 160) -> tuple[np.ndarray]:
    return (np.random.default_rng(0).uniform(-1, 1, (n, n)) + n * np.eye(n),)


def loops(matrix: np.ndarray) -> float:
    a, n = matrix.copy(), len(matrix)
    total = 0.0
    for k in range(n):
        total += math.log(abs(a[k, k]))
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]
    return total


def doolittle(matrix: np.ndarray) -> float:
    a = matrix.copy()
    for k in range(len(a)):
        a[k, k:] -= a[k, :k] @ a[:k, k:]
        a[k + 1 :, k] = (a[k + 1 :, k] - a[k + 1 :, :k] @ a[:k, k]) / a[k, k]
    return np.sum(np.log(np.abs(np.diag(a))))


def outer(matrix: np.ndarray) -> float:
    a = matrix.copy()
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return np.sum(np.log(np.abs(np.diag(a))))


CASES = {style.__name__: lantern.grad(style) for style in (loops, doolittle, outer)}
