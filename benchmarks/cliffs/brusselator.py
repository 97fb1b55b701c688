"""The Brusselator: two chemicals react and diffuse on a square whose edges are held, in steps of Euler's method.

Tests a five-point stencil, in loops over two pairs of buffers that swap, and in slices that are updated in place.
"""

from __future__ import annotations

import numpy as np

import lantern


def data(n: int = 64, steps: int = 60) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, int]:
    rng = np.random.default_rng(0)
    return rng.uniform(0.5, 1.5, (n, n)), rng.uniform(2.5, 3.5, (n, n)), np.array([1.0, 3.4, 8.0]), 0.005, steps


def loops(u0: np.ndarray, v0: np.ndarray, constants: np.ndarray, dt: float, steps: int) -> float:
    a, b, diffusion = constants
    rows, columns = u0.shape
    u, v, next_u, next_v = u0.copy(), v0.copy(), u0.copy(), v0.copy()
    for _ in range(steps):
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                spread_u = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]
                spread_v = v[i - 1, j] + v[i + 1, j] + v[i, j - 1] + v[i, j + 1] - 4 * v[i, j]
                reaction = u[i, j] ** 2 * v[i, j] - b * u[i, j]
                next_u[i, j] = u[i, j] + dt * (diffusion * spread_u + a - u[i, j] + reaction)
                next_v[i, j] = v[i, j] + dt * (diffusion * spread_v - reaction)
        u, next_u = next_u, u
        v, next_v = next_v, v
    total = 0.0
    for i in range(rows):
        for j in range(columns):
            total += u[i, j] * v[i, j]
    return total


def laplacian(z: np.ndarray) -> np.ndarray:
    return z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:] - 4 * z[1:-1, 1:-1]


def slices(u0: np.ndarray, v0: np.ndarray, constants: np.ndarray, dt: float, steps: int) -> float:
    a, b, diffusion = constants
    u, v = u0.copy(), v0.copy()
    for _ in range(steps):
        inner_u, inner_v = u[1:-1, 1:-1], v[1:-1, 1:-1]
        reaction = inner_u**2 * inner_v - b * inner_u
        u[1:-1, 1:-1] += dt * (diffusion * laplacian(u) + a - inner_u + reaction)
        v[1:-1, 1:-1] += dt * (diffusion * laplacian(v) - reaction)
    return np.sum(u * v)


CASES = {style.__name__: lantern.grad(style, argnums=(0, 1, 2)) for style in (loops, slices)}
