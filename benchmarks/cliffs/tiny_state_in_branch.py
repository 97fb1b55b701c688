"""An epidemic of three compartments, stepped until it dies out.

Tests a tiny array that a loop carries past a `break`.
"""

from __future__ import annotations

import numpy as np

import lantern


def data() -> tuple[np.ndarray, float]:
    return np.array([0.5, 0.2]), 0.005


def arrays(rates: np.ndarray, dt: float) -> float:
    state = np.array([0.99, 0.01, 0.0])
    while True:
        caught, healed = rates[0] * state[0] * state[1], rates[1] * state[1]
        following = state + dt * np.array([-caught, caught - healed, healed])
        if following[1] < 1e-4:
            break
        state = following
    return state[2]


def scalars(rates: np.ndarray, dt: float) -> float:
    s, i, r = 0.99, 0.01, 0.0
    while True:
        caught, healed = rates[0] * s * i, rates[1] * i
        following = s + dt * -caught, i + dt * (caught - healed), r + dt * healed
        if following[1] < 1e-4:
            break
        s, i, r = following
    return r


CASES = {"grad": lantern.grad(arrays), "control_scalars": lantern.grad(scalars)}
