"""How 5,000 samples of a saturating echo depend on its 16 coefficients.

Tests a Jacobian in forward mode, whose columns can share the values and fill vector lanes.
"""

from __future__ import annotations

import numpy as np

import lantern


def data() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.uniform(-0.1, 0.1, 16), rng.normal(size=5000)


def echo(coefficients: np.ndarray, drive: np.ndarray) -> np.ndarray:
    m = len(coefficients)
    y = np.zeros(m + len(drive))
    for t in range(len(drive)):
        level = drive[t]
        for j in range(m):
            level += coefficients[j] * y[t + j]
        y[t + m] = np.tanh(level)
    return y[m:]


CASES = {"jacobian": lantern.jacobian(echo)}
