"""The expected payoff over a tree of scenarios: 797,161 calls, never more than 13 deep.

Tests what the gradient of a branching recursion keeps for each call.
"""

from __future__ import annotations

import numpy as np

import lantern


def data() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.uniform(0.2, 0.45, (12, 3)), rng.uniform(0.9, 1.1, (12, 3))


def worth(odds: np.ndarray, moves: np.ndarray, level: int, price: float) -> float:
    if level == len(odds):
        return max(price - 1, 0.0)
    total = 0.0
    for k in range(odds.shape[1]):
        total += odds[level, k] * worth(odds, moves, level + 1, price * moves[level, k])
    return total


CASES = {"grad": lantern.grad(lambda odds, moves: worth(odds, moves, 0, 1.0), argnums=(0, 1))}
