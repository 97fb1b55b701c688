"""Fits the four rates of the Lotka-Volterra equations with SciPy's solver and optimiser, and Lantern's gradient."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import OptimizeResult, minimize

import lantern

TRUE_RATES = np.array([1.5, 1.0, 3.0, 1.0])
FIRST_GUESS = np.array([1.0, 0.7, 2.0, 1.5])
START = np.array([1.0, 1.0])
TIMES = np.linspace(0.0, 6.0, 31)
NOISE = 0.05
TOLERANCE = 1e-8


def growth(t: float, y: np.ndarray, rates: np.ndarray) -> list[float]:
    prey, predators = y
    return [prey * (rates[0] - rates[1] * predators), predators * (rates[3] * prey - rates[2])]


def solve(rates: np.ndarray) -> np.ndarray:
    return solve_ivp(growth, (0.0, TIMES[-1]), START, t_eval=TIMES, args=(rates,), rtol=TOLERANCE, atol=TOLERANCE).y


def misfit(log_rates: np.ndarray, counts: np.ndarray) -> float:
    return np.mean(np.log(solve(np.exp(log_rates)) / counts) ** 2)


def noisy_counts(rng: np.random.Generator) -> np.ndarray:
    return solve(TRUE_RATES) * np.exp(NOISE * rng.standard_normal((len(TIMES), 2)).T)


def fit(counts: np.ndarray) -> OptimizeResult:
    return minimize(lantern.value_and_grad(misfit), np.log(FIRST_GUESS), args=(counts,), jac=True, method="L-BFGS-B")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m models.fit_ode_scipy", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="fixes the noise")
    seed = parser.parse_args(arguments).seed
    if seed < 0:
        parser.error("--seed must be at least 0")
    found = fit(noisy_counts(np.random.default_rng(seed)))
    rates = np.exp(found.x)
    print(f"loss {found.fun:.3g} after {found.nfev} gradients; fitted rates {rates.round(3)}, true rates {TRUE_RATES}")
    print(f"largest relative error: {np.max(np.abs(rates / TRUE_RATES - 1)):.3g}")


if __name__ == "__main__":
    main()
