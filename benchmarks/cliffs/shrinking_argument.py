"""The total weight of all routes that visit each town once.

Tests a recursion that passes down the towns that are left, as an array or as a list.
"""

from __future__ import annotations

import numpy as np

import lantern


def data(towns: int = 9) -> tuple[np.ndarray]:
    return (np.random.default_rng(0).random((towns, towns)),)


def by_array(w: np.ndarray, here: int, left: np.ndarray) -> float:
    if len(left) == 0:
        return w[here, 0]
    total = 0.0
    for j in range(len(left)):
        total += w[here, left[j]] * by_array(w, left[j], np.delete(left, j))
    return total


def by_list(w: np.ndarray, here: int, left: list[int]) -> float:
    if len(left) == 0:
        return w[here, 0]
    total = 0.0
    for j, town in enumerate(left):
        total += w[here, town] * by_list(w, town, left[:j] + left[j + 1 :])
    return total


CASES = {
    "np.delete": lantern.grad(lambda w: by_array(w, 0, np.arange(1, len(w)))),
    "list": lantern.grad(lambda w: by_list(w, 0, list(range(1, len(w))))),
}
