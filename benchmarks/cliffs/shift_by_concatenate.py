"""Parcels move one place along a belt at each tick, and some are lost.

Tests `np.concatenate([[new], old[:-1]])` in a loop, both at the first size that is seen and at a second.
"""

from __future__ import annotations

import numpy as np

import lantern


def data() -> tuple[np.ndarray, int]:
    return np.random.default_rng(0).uniform(0.99, 1.0, 4000), 200


def belt(kept: np.ndarray, ticks: int) -> float:
    load = np.ones(len(kept))
    for _ in range(ticks):
        load = kept * np.concatenate([[1.0], load[:-1]])
    return load.sum()


CASES = {"grad": lantern.grad(belt), "grad_second_size": lantern.grad(belt)}
EARLIER_CALLS = {"grad_second_size": (np.ones(100), 3)}
