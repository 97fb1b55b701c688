"""Rods that cool towards the temperature of their rooms.

Tests a function that has been called with another number of rods, so that its lengths are known only at run time and
might broadcast.
"""

from __future__ import annotations

import numpy as np

import lantern


def data(n: int = 2000) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    rng = np.random.default_rng(0)
    return rng.uniform(0.01, 0.05, n), rng.uniform(0.2, 0.4, n), rng.uniform(1, 2, n), 200


def cool(loss: np.ndarray, room: np.ndarray, start: np.ndarray, steps: int) -> float:
    heat = start
    for _ in range(steps):
        heat = heat - loss * (heat - room) * (1 + 0.1 * heat)
    return heat.sum()


CASES = {"grad": lantern.grad(cool, argnums=(0, 1)), "control_first_size": lantern.grad(cool, argnums=(0, 1))}
EARLIER_CALLS = {"grad": data(100)}
