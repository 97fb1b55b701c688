"""The present value of one schedule of payments under many discount factors.

Tests `x ** k` with an array of integers `k`, and its derivative.
"""

from __future__ import annotations

import numpy as np

import lantern


def data() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.uniform(0.95, 1.0, 5000), rng.random(120)


def powers(discount: np.ndarray, payments: np.ndarray) -> float:
    return np.sum((discount[:, None] ** np.arange(len(payments)) @ payments) ** 2)


def exp_log(discount: np.ndarray, payments: np.ndarray) -> float:
    return np.sum((np.exp(np.log(discount)[:, None] * np.arange(len(payments))) @ payments) ** 2)


CASES = {"grad": lantern.grad(powers, argnums=(0, 1)), "control_exp_log": lantern.grad(exp_log, argnums=(0, 1))}
