"""Logistic regression and ridge. Each solver gets the loosest tolerance that brings it within `GAP` of the optimum."""

from __future__ import annotations

import functools
import math
import timeit
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks.timing import median_seconds
from lantern import algorithms

Result = tuple[str, float, float, float, float]
Objective = Callable[[Any, Any, np.ndarray], float]
GAP = 1e-6
TOLERANCES = [10 ** (-half / 2) for half in range(2, 21)]
ROUNDS = 5


def measurements(rng: np.random.Generator, rows: int = 200_000, columns: int = 100) -> np.ndarray:
    """Standardised columns that share ten factors."""
    x = rng.normal(size=(rows, 10)) @ rng.normal(size=(10, columns)) / 3 + rng.normal(size=(rows, columns))
    return (x - x.mean(axis=0)) / x.std(axis=0)


def documents(rng: np.random.Generator, rows: int = 100_000, columns: int = 50_000, length: int = 60) -> Any:
    """The tf-idf of words that follow Zipf's law."""
    frequencies = 1 / np.arange(10, columns + 10)
    words = rng.choice(columns, rows * length, p=rng.permutation(frequencies / frequencies.sum())).astype(np.int32)
    owners = np.repeat(np.arange(rows, dtype=np.int32), length)
    counts = scipy.sparse.csr_array((np.ones(len(words)), (owners, words)), shape=(rows, columns))
    return scipy.sparse.csr_array(TfidfTransformer().fit_transform(counts))


def with_response(make: Callable[[np.random.Generator], Any]) -> tuple[Any, np.ndarray]:
    rng = np.random.default_rng(0)
    x = make(rng)
    signal = x @ rng.normal(size=x.shape[1])
    return x, 3 * (signal - signal.mean()) / signal.std() + 0.5 + rng.logistic(size=len(signal))


def logistic_objective(model: Any, x: Any, y: np.ndarray) -> float:
    margins = np.where(y, 1, -1) * model.decision_function(x)
    return float(np.logaddexp(0, -margins).sum() + np.sum(model.coef_**2) / (2 * model.C))


def ridge_objective(model: Any, x: Any, y: np.ndarray) -> float:
    return float(np.sum((model.predict(x) - y) ** 2) + model.alpha * np.sum(model.coef_**2))


def fastest(models: list[Any], x: Any, y: np.ndarray, objective: Objective, goal: float) -> Any:
    """Of those that reach the goal. One is given up once a loose fit takes twice as long as the best so far."""
    best, least = None, math.inf
    for model in models:
        for tol in TOLERANCES:
            trial = clone(model).set_params(tol=tol)
            fit = functools.partial(trial.fit, x, y)
            seconds = timeit.timeit(fit, number=1)
            if objective(trial, x, y) <= goal:
                seconds = min(seconds, timeit.timeit(fit, number=1))
                best, least = (trial, seconds) if seconds < least else (best, least)
                break
            if seconds > 2 * least:
                break
    if best is None:
        raise RuntimeError(f"none of {models} reaches the objective {goal}")
    return best


def race(name: str, ours: Any, rivals: list[Any], x: Any, y: np.ndarray, objective: Objective) -> Result:
    goal = objective(clone(ours).set_params(tol=1e-10).fit(x, y), x, y) * (1 + GAP)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        ours, theirs = fastest([ours], x, y, objective, goal), fastest(rivals, x, y, objective, goal)
        seconds = median_seconds({"ours": lambda: ours.fit(x, y), "theirs": lambda: theirs.fit(x, y)}, ROUNDS)
    title = f"{name}, against {theirs.solver}"
    return title, seconds["ours"], seconds["theirs"], objective(ours, x, y), objective(theirs, x, y)


def race_logistic(kind: str, x: Any, response: np.ndarray, solvers: tuple[str, ...]) -> Result:
    rivals = [linear_model.LogisticRegression(solver=each, max_iter=1000, random_state=0) for each in solvers]
    for rival in rivals:
        if rival.solver == "liblinear":  # it penalises the intercept, over the square of this
            rival.set_params(intercept_scaling=10)
    ours = algorithms.LogisticRegression()
    return race(f"Logistic regression, {kind}", ours, rivals, x, response > 0, logistic_objective)


def logistic_dense() -> Result:
    solvers = ("lbfgs", "newton-cholesky", "newton-cg", "liblinear", "sag")
    return race_logistic("dense", *with_response(measurements), solvers)


def logistic_sparse() -> Result:
    return race_logistic("sparse", *with_response(documents), ("newton-cg", "lbfgs", "liblinear", "sag", "saga"))


def ridge_dense() -> Result:
    # The columns are centred already, so scikit-learn may do that in place and save its copy.
    rivals = [linear_model.Ridge(solver=each, copy_X=False) for each in ("cholesky", "lsqr", "sparse_cg")]
    return race("Ridge, dense", algorithms.Ridge(), rivals, *with_response(measurements), ridge_objective)


def ridge_sparse() -> Result:
    rivals = [linear_model.Ridge(solver=each, copy_X=False) for each in ("sparse_cg", "lsqr")]
    return race("Ridge, sparse", algorithms.Ridge(), rivals, *with_response(documents), ridge_objective)


RACES = [logistic_dense, logistic_sparse, ridge_dense, ridge_sparse]
