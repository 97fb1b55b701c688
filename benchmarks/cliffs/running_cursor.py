"""A bank of filters of growing length, stored end to end and read with a cursor, `p += 1`.

Tests an index that is carried through nested loops rather than computed from their counters.
"""

from __future__ import annotations

import numpy as np

import lantern

FILTERS = 24


def data() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.normal(size=FILTERS * (FILTERS + 1) // 2), rng.normal(size=8000)


def cursor(taps: np.ndarray, signal: np.ndarray) -> float:
    energy = 0.0
    for t in range(len(signal) - FILTERS):
        p = 0
        for f in range(FILTERS):
            response = 0.0
            for j in range(f + 1):
                response += taps[p] * signal[t + j]
                p += 1
            energy += response**2
    return energy


def computed(taps: np.ndarray, signal: np.ndarray) -> float:
    energy = 0.0
    for t in range(len(signal) - FILTERS):
        for f in range(FILTERS):
            response = 0.0
            for j in range(f + 1):
                response += taps[f * (f + 1) // 2 + j] * signal[t + j]
            energy += response**2
    return energy


CASES = {"grad": lantern.grad(cursor), "control_computed_index": lantern.grad(computed)}
