"""Logistic growth with a harvest in 2,000 separate ponds, written with indices.

Tests a user's loop whose iterations are independent, forward and backward.
"""

from __future__ import annotations

import numpy as np

import lantern


def data() -> tuple[np.ndarray, np.ndarray, int]:
    rng = np.random.default_rng(0)
    return rng.uniform(0.1, 0.3, 2000), rng.uniform(0.0, 0.05, 2000), 200


def loops(growth: np.ndarray, harvest: np.ndarray, seasons: int) -> float:
    fish = np.full(len(growth), 0.1)
    for _ in range(seasons):
        for i in range(len(fish)):
            fish[i] = fish[i] * (1 + growth[i] * (1 - fish[i]) - harvest[i])
    return fish.sum()


def whole(growth: np.ndarray, harvest: np.ndarray, seasons: int) -> float:
    fish = np.full(len(growth), 0.1)
    for _ in range(seasons):
        fish = fish * (1 + growth * (1 - fish) - harvest)
    return fish.sum()


CASES = {"grad": lantern.grad(loops, argnums=(0, 1)), "control_numpy": lantern.grad(whole, argnums=(0, 1))}
