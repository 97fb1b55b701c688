"""The squared error of a polynomial that is fitted to the sign function.

Tests powers of inputs that are not differentiated: by `**` on scalars, by a running product, and by `**` on arrays.
"""

from __future__ import annotations

import numpy as np

import lantern


def data(samples: int = 8000, terms: int = 64) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    t = np.linspace(-1, 1, samples)
    return np.random.default_rng(0).normal(size=terms), t, np.sign(t)


def loops(coefficients: np.ndarray, t: np.ndarray, wanted: np.ndarray) -> float:
    total = 0.0
    for i in range(len(t)):
        residual = wanted[i]
        for j in range(len(coefficients)):
            residual -= coefficients[j] * t[i] ** j
        total += residual * residual
    return total / 2


def running_product(coefficients: np.ndarray, t: np.ndarray, wanted: np.ndarray) -> float:
    total = 0.0
    for i in range(len(t)):
        residual, power = wanted[i], 1.0
        for j in range(len(coefficients)):
            residual -= coefficients[j] * power
            power *= t[i]
        total += residual * residual
    return total / 2


def whole(coefficients: np.ndarray, t: np.ndarray, wanted: np.ndarray) -> float:
    residuals = wanted - t[:, None] ** np.arange(len(coefficients)) @ coefficients
    return residuals @ residuals / 2


CASES = {style.__name__: lantern.grad(style) for style in (loops, running_product, whole)}
