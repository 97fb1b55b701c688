"""Continuous distributions of vectors."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.notices import warn
from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.numpy.positions import shape_tuple
from lantern.compiler.library.numpy.random.continuous import one_beta, one_gamma
from lantern.compiler.library.numpy.random.draws import GENERATORS, filled
from lantern.compiler.library.numpy.random.random_state import is_legacy
from lantern.compiler.library.numpy.random.standard import gaussian
from lantern.compiler.stage.rules import declare

_SMALL_CONCENTRATION = 0.1  # if all are below this, the gamma numbers could all underflow


@declare(compiled=True)
def _shape_of_draws(size: Any, length: int) -> Any:
    return (length,) if size is None else (*shape_tuple(size), length)


@declare(compiled=True)
def _normalised_gammas(generator: Any, alpha: Any, shares: Any) -> None:
    total = np.float64(0)
    for index in range(len(alpha)):
        shares[index] = one_gamma(generator, alpha[index])
        total += shares[index]
    shares *= 1 / total


@declare(compiled=True)
def _broken_stick(generator: Any, alpha: Any, shares: Any) -> None:
    remaining, left = np.cumsum(alpha[::-1])[::-1], np.float64(1)
    if remaining[0] > 0:
        for index in range(len(alpha) - 1):
            part = one_beta(generator, alpha[index], remaining[index + 1])
            shares[index], left = left * part, left * (1 - part)
            if remaining[index + 1] == 0:
                break
        shares[-1] = left


@declare(method=(GENERATORS, "dirichlet"), compiled=True)
def _dirichlet(generator: Any, /, alpha: Any, size: Any = None) -> Any:
    count, alpha = len(alpha), np.asarray(alpha, np.float64)
    if alpha.ndim != 1 or np.any(alpha <= 0 if is_legacy(generator) else alpha < 0):
        raise ValueError("alpha must be a vector of positive numbers")
    made = np.zeros(_shape_of_draws(size, count))
    for shares in made.reshape(made.size // max(count, 1), count):
        if not is_legacy(generator) and np.max(alpha) < _SMALL_CONCENTRATION:
            _broken_stick(generator, alpha, shares)
        else:
            _normalised_gammas(generator, alpha, shares)
    return made


@declare(compiled=True)
def _complain(is_valid: Any, check_valid: Any) -> None:
    if check_valid not in ("warn", "raise", "ignore"):
        raise ValueError("check_valid must equal 'warn', 'raise', or 'ignore'")
    if check_valid == "raise" and not is_valid:
        raise ValueError("covariance is not symmetric positive-semidefinite.")
    if check_valid == "warn" and not is_valid:
        warn("covariance is not symmetric positive-semidefinite.", RuntimeWarning)


@declare(compiled=True)
def _factor(generator: Any, cov: Any, check_valid: Any, tol: Any, method: Any) -> Any:
    """The matrix that turns standard normal columns into the draws."""
    if method == "cholesky":
        return np.linalg.cholesky(cov)
    if method == "eigh":
        values, vectors = np.linalg.eigh(cov)
        _complain(not np.any(values < -tol), check_valid)
        return vectors * np.sqrt(np.abs(values))
    u, values, vh = np.linalg.svd(cov)
    _complain(np.allclose(vh.T * values @ vh, cov, tol, tol), check_valid)
    return (vh.T if is_legacy(generator) else u) * np.sqrt(values)


@declare(method=(GENERATORS, "multivariate_normal"), compiled=True)
def _multivariate_normal(
    generator: Any,
    /,
    mean: Any,
    cov: Any,
    size: Any = None,
    check_valid: Any = "warn",
    tol: Any = 1e-8,
    *,
    method: Any = None,
) -> Any:
    if is_legacy(generator) and method is not None:
        raise TypeError("multivariate_normal() got an unexpected keyword argument 'method'")
    if setting(method, "`method`") not in (None, "svd", "eigh", "cholesky"):
        raise ValueError("method must be one of {'eigh', 'svd', 'cholesky'}")
    mean, cov = np.asarray(mean, np.float64), np.asarray(cov, np.float64)
    if mean.ndim != 1 or cov.shape != mean.shape * 2:
        raise ValueError("mean must be a vector, and cov a square matrix of the same length")
    standard = filled(gaussian, generator, _shape_of_draws(size, len(mean)))
    return mean + standard @ _factor(generator, cov, check_valid, tol, method).T
