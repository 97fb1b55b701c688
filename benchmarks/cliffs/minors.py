"""A determinant, by expansion of minors along the first row.

Tests a recursion of factorial size whose calls do almost nothing: it copies each minor, or marks the columns in use.
"""

from __future__ import annotations

import numpy as np

import lantern


def data(n: int = 8) -> tuple[np.ndarray]:
    return (np.random.default_rng(0).normal(size=(n, n)),)


def loops(a: np.ndarray) -> float:
    n = len(a)
    if n == 1:
        return a[0, 0]
    minor = np.empty((n - 1, n - 1))
    total, sign = 0.0, 1.0
    for skipped in range(n):
        for i in range(n - 1):
            for j in range(n - 1):
                minor[i, j] = a[i + 1, j if j < skipped else j + 1]
        total += sign * a[0, skipped] * loops(minor)
        sign = -sign
    return total


def delete(a: np.ndarray) -> float:
    if len(a) == 1:
        return a[0, 0]
    return sum((-1) ** j * a[0, j] * delete(np.delete(a[1:], j, axis=1)) for j in range(len(a)))


def expand(a: np.ndarray, row: int, used: np.ndarray) -> float:
    if row == len(a):
        return 1.0
    total, sign = 0.0, 1.0
    for column in range(len(a)):
        if used[column]:
            continue
        used[column] = True
        total += sign * a[row, column] * expand(a, row + 1, used)
        used[column] = False
        sign = -sign
    return total


def marks(a: np.ndarray) -> float:
    return expand(a, 0, np.zeros(len(a), dtype=bool))


CASES = {style.__name__: lantern.grad(style) for style in (loops, delete, marks)}
