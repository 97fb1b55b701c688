"""The Lennard-Jones energy of a cluster of atoms, whose gradient is minus the forces on them.

Tests a triangular loop over pairs, an innermost axis of three elements, and adjoints that are scattered to both ends.
"""

from __future__ import annotations

import numpy as np

import lantern


def data(side: int = 9) -> tuple[np.ndarray, float, float]:
    lattice = np.indices((side, side, side)).reshape(3, -1).T
    return np.random.default_rng(0).normal(1.1 * lattice, 0.03).copy(order="C"), 0.7, 1.0


def loops(x: np.ndarray, epsilon: float, sigma: float) -> float:
    n, dimensions = x.shape
    energy = 0.0
    for i in range(n):
        for j in range(i + 1, n):
            r2 = 0.0
            for k in range(dimensions):
                gap = x[i, k] - x[j, k]
                r2 += gap * gap
            s6 = (sigma * sigma / r2) ** 3
            energy += 4 * epsilon * (s6 * s6 - s6)
    return energy


def by_atom(x: np.ndarray, epsilon: float, sigma: float) -> float:
    energy = 0.0
    for i in range(len(x) - 1):
        s6 = (sigma**2 / np.sum((x[i + 1 :] - x[i]) ** 2, axis=1)) ** 3
        energy += 4 * epsilon * np.sum(s6**2 - s6)
    return energy


def whole(x: np.ndarray, epsilon: float, sigma: float) -> float:
    i, j = np.triu_indices(len(x), 1)
    r = np.linalg.norm(x[i] - x[j], axis=1)
    return 4 * epsilon * np.sum((sigma / r) ** 12 - (sigma / r) ** 6)


CASES = {style.__name__: lantern.grad(style) for style in (loops, by_atom, whole)}
