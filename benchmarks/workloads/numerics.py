"""Simulations, filters and dynamic programmes, in float64."""

from __future__ import annotations

import math

import numpy as np

from benchmarks.workloads.calls import Calls

SOFTENING = 0.05


def oscillator(p: np.ndarray, dt: float, end: float) -> float:
    """A while loop over scalars with a branch."""
    x, v, t = 1.0, 0.0, 0.0
    while t < end:
        v += dt * (-p[0] * x - p[1] * v - x * x * x)
        x += dt * v
        if x < -0.5:
            x, v = -1.0 - x, -v
        t += dt
    return x * x + v * v


def oscillator_inputs(scale: int) -> Calls:
    steps = 20_000 * scale
    return [(np.array([2.0, 0.01]), 10.0 / steps, 10.0 - 5.0 / steps)]


def soft_dtw(a: np.ndarray, b: np.ndarray) -> float:
    """Nested loops that fill a table in place."""
    table = np.full((len(a) + 1, len(b) + 1), 1e30)
    table[0, 0] = 0.0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            p, q, r = table[i - 1, j], table[i, j - 1], table[i - 1, j - 1]
            low = min(p, q, r)
            soft = low - math.log(math.exp(low - p) + math.exp(low - q) + math.exp(low - r))
            table[i, j] = (a[i - 1] - b[j - 1]) ** 2 + soft
    return table[-1, -1]


def soft_dtw_inputs(scale: int) -> Calls:
    rng, length = np.random.default_rng(0), round(64 * math.sqrt(scale))
    return [(rng.standard_normal(length), rng.standard_normal(length))]


def kalman(p: dict[str, np.ndarray], readings: np.ndarray) -> float:
    """Small matrices carried around a loop: a Kalman filter's negative log-likelihood, less a constant."""
    move, observe = p["move"], p["observe"]
    state, covariance = np.zeros(4), np.eye(4)
    loss = 0.0
    for reading in readings:
        state = move @ state
        covariance = move @ covariance @ move.T + p["process_noise"]
        miss = reading - observe @ state
        spread = observe @ covariance @ observe.T + p["reading_noise"]
        gain = covariance @ observe.T @ np.linalg.inv(spread)
        state = state + gain @ miss
        covariance = covariance - gain @ observe @ covariance
        loss += 0.5 * (miss @ np.linalg.solve(spread, miss) + np.log(np.linalg.det(spread)))
    return loss


def kalman_inputs(scale: int) -> Calls:
    p = {
        "move": np.eye(4) + 0.1 * np.eye(4, k=2),
        "observe": np.eye(2, 4),
        "process_noise": 0.01 * np.eye(4),
        "reading_noise": 0.25 * np.eye(2),
    }
    rng, times = np.random.default_rng(0), 0.02 * np.arange(500 * scale)
    return [(p, np.stack([np.cos(times), np.sin(times)], 1) + 0.5 * rng.standard_normal((len(times), 2)))]


def particles(launch: np.ndarray, start: np.ndarray, mass: np.ndarray, dt: float, steps: int) -> float:
    """Loops over pairs of 3-vectors: bodies under gravity, as a function of their first velocities."""
    position, velocity = start.copy(), launch.copy()
    for _ in range(steps):
        for i in range(len(mass)):
            for j in range(i):
                gap = position[j] - position[i]
                square = gap @ gap + SOFTENING
                pull = dt / (square * math.sqrt(square)) * gap
                velocity[i] += mass[j] * pull
                velocity[j] -= mass[i] * pull
        position += dt * velocity
    return np.sum(position * position)


def particles_inputs(scale: int) -> Calls:
    rng, bodies, steps = np.random.default_rng(0), 16, 100 * scale
    launch, start = rng.standard_normal((2, bodies, 3))
    return [(0.3 * launch, start, rng.uniform(0.05, 0.15, bodies), 1.0 / steps, steps)]


def heat(rate: np.ndarray, start: np.ndarray, steps: int) -> float:
    """Slices written in place, step after step."""
    u = start.copy()
    for _ in range(steps):
        mid = u[1:-1, 1:-1]
        u[1:-1, 1:-1] = mid + rate * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * mid)
    return np.sum(u * u)


def heat_inputs(scale: int) -> Calls:
    rng, side = np.random.default_rng(0), 128
    return [(0.1 + 0.1 * rng.random((side - 2, side - 2)), rng.random((side, side)), 100 * scale)]


def wave(stiffness: np.ndarray, start: np.ndarray, steps: int) -> float:
    """A stencil whose two buffers swap: a string with fixed ends."""
    old, u = start.copy(), start.copy()
    for _ in range(steps):
        old[1:-1] = 2.0 * u[1:-1] - old[1:-1] + stiffness * (u[2:] - 2.0 * u[1:-1] + u[:-2])
        old, u = u, old
    return np.sum((u - start) ** 2)


def wave_inputs(scale: int) -> Calls:
    rng, places = np.random.default_rng(0), np.linspace(0.0, 1.0, 2_000)
    return [(rng.uniform(0.4, 0.6, len(places) - 2), np.sin(40 * np.pi * places), 500 * scale)]
