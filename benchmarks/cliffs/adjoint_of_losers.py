"""How well a pattern fits somewhere in each recording: the best of 200 positions counts.

Tests the backward pass of `min` and of `if d < best`, where only the winner has an adjoint.
"""

from __future__ import annotations

import numpy as np

import lantern


def data() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.normal(size=24), rng.normal(size=(1500, 223))


def loops(pattern: np.ndarray, recordings: np.ndarray) -> float:
    total = 0.0
    for series in recordings:
        best = np.inf
        for start in range(len(series) - len(pattern) + 1):
            misfit = 0.0
            for j in range(len(pattern)):
                misfit += (series[start + j] - pattern[j]) ** 2
            if misfit < best:
                best = misfit
        total += best
    return total


def misfits(pattern: np.ndarray, series: np.ndarray) -> np.ndarray:
    out = np.empty(len(series) - len(pattern) + 1)
    for start in range(len(out)):
        out[start] = np.sum((series[start : start + len(pattern)] - pattern) ** 2)
    return out


def with_min(pattern: np.ndarray, recordings: np.ndarray) -> float:
    return sum(misfits(pattern, series).min() for series in recordings)


def with_argmin(pattern: np.ndarray, recordings: np.ndarray) -> float:
    total = 0.0
    for series in recordings:
        start = np.argmin(misfits(lantern.stop_gradient(pattern), series))
        total += np.sum((series[start : start + len(pattern)] - pattern) ** 2)
    return total


CASES = {"if": lantern.grad(loops), "min": lantern.grad(with_min), "control_argmin": lantern.grad(with_argmin)}
