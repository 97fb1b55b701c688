"""A chain of reactions, in which each species turns into the next, integrated by the classical Runge-Kutta method.

Tests a right-hand side that is called four times a step, and writes into a buffer or returns a new array.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

import lantern


def data(species: int = 200, steps: int = 600) -> tuple[np.ndarray, np.ndarray, float, int]:
    rng = np.random.default_rng(0)
    return rng.uniform(0.5, 1.5, species), rng.uniform(0.5, 1.5, species), 6.0, steps


def slope_into(rates: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
    out[0] = -rates[0] * y[0]
    for i in range(1, len(y)):
        out[i] = rates[i - 1] * y[i - 1] - rates[i] * y[i]


def loops(rates: np.ndarray, start: np.ndarray, duration: float, steps: int) -> float:
    n, h = len(start), duration / steps
    y, trial = start.copy(), np.empty(n)
    k1, k2, k3, k4 = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for _ in range(steps):
        slope_into(rates, y, k1)
        for i in range(n):
            trial[i] = y[i] + h / 2 * k1[i]
        slope_into(rates, trial, k2)
        for i in range(n):
            trial[i] = y[i] + h / 2 * k2[i]
        slope_into(rates, trial, k3)
        for i in range(n):
            trial[i] = y[i] + h * k3[i]
        slope_into(rates, trial, k4)
        for i in range(n):
            y[i] += h / 6 * (k1[i] + 2 * k2[i] + 2 * k3[i] + k4[i])
    total = 0.0
    for i in range(n):
        total += y[i] * y[i]
    return total


def runge_kutta(slope: Callable[[np.ndarray], np.ndarray], y: np.ndarray, h: float, steps: int) -> np.ndarray:
    for _ in range(steps):
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        k4 = slope(y + h * k3)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return y


def slices(rates: np.ndarray, start: np.ndarray, duration: float, steps: int) -> float:
    def slope(y: np.ndarray) -> np.ndarray:
        flow = rates * y
        change = -flow
        change[1:] += flow[:-1]
        return change

    return np.sum(runge_kutta(slope, start, duration / steps, steps) ** 2)


def concatenate(rates: np.ndarray, start: np.ndarray, duration: float, steps: int) -> float:
    def slope(y: np.ndarray) -> np.ndarray:
        flow = rates * y
        return np.concatenate([[0.0], flow[:-1]]) - flow

    return np.sum(runge_kutta(slope, start, duration / steps, steps) ** 2)


CASES = {style.__name__: lantern.grad(style, argnums=(0, 1)) for style in (loops, slices, concatenate)}
