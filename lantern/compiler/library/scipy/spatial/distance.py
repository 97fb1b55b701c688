"""`scipy.spatial.distance`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial import distance

from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.stage.rules import declare

_METRICS = ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "mahalanobis", "cosine", "correlation")
_OPTIONS = (("minkowski", "p"), ("mahalanobis", "VI"))


@declare(compiled=True)
def _rows(x: Any) -> Any:
    x = np.asarray(x)
    if x.ndim != 2:
        raise ValueError(f"the observations must be the rows of a matrix, not of an array of shape {x.shape}")
    return x


@declare(compiled=True)
def _largest(gaps: Any) -> Any:
    """SciPy's comparisons pass over NaN."""
    return np.max(np.where(np.isnan(gaps), 0, np.abs(gaps)), 1, initial=0.0)


@declare(compiled=True)
def _named_distances(metric: Any, u: Any, others: Any, option: Any) -> Any:
    if metric == "correlation":
        u, others = u - np.mean(u), others - np.mean(others, 1, keepdims=True)
    if metric in ("cosine", "correlation"):
        return 1 - np.clip(others @ u / (np.linalg.norm(others, axis=1) * np.linalg.norm(u)), -1, 1)
    gaps = others - u
    if metric == "mahalanobis":
        return np.sqrt(np.sum(gaps @ option * gaps, 1))
    if metric == "chebyshev" or (metric == "minkowski" and option == np.inf):
        return _largest(gaps)
    if metric == "cityblock":
        return np.sum(np.abs(gaps), 1)
    if metric == "minkowski" and option != 2:
        return np.sum(np.abs(gaps) ** option, 1) ** (1 / option)
    squares = np.sum(gaps * gaps, 1)
    return squares if metric == "sqeuclidean" else np.sqrt(squares)


@declare(compiled=True)
def _measure(function: str, metric: Any, options: Any, *observations: Any) -> Any:
    """A function that writes the distances from one row to several others."""

    def by_calls(u: Any, others: Any, out: Any) -> None:
        for j in range(len(others)):
            out[j] = metric(u, others[j], **options)

    def by_name(u: Any, others: Any, out: Any) -> None:
        out[...] = _named_distances(name, np.asarray(u, np.float64), np.asarray(others, np.float64), option)

    name = setting(metric, "`metric`").lower() if isinstance(metric, str) else None
    for key in options:
        if key == "out" or (name is not None and (name, key) not in _OPTIONS):
            refuse_use(f"spatial.distance.{function}", f"`{key}`", "leave it out, or pass a function as the metric")
    if name is None:
        return by_calls
    if name not in _METRICS:
        refuse_use(f"spatial.distance.{function}", f"`metric={metric!r}`", "pass a function of two rows as the metric")
    option = _inverse_covariance(options.get("VI"), observations) if name == "mahalanobis" else options.get("p", 2)
    option = np.asarray(option, np.float64)[()]
    return by_name


@declare(compiled=True)
def _inverse_covariance(given: Any, observations: Any) -> Any:
    if given is not None:
        return given
    rows = np.concatenate(observations).astype(np.float64)
    if len(rows) <= rows.shape[1]:
        raise ValueError("there are too few observations for their covariance to have an inverse")
    offsets = rows - np.mean(rows, 0)
    return np.linalg.inv(offsets.T @ offsets / (len(rows) - 1))


@declare(distance.cdist, compiled=True, split="arrays")
def _cdist(XA: Any, XB: Any, metric: Any = "euclidean", **kwargs: Any) -> Any:
    a, b = _rows(XA), _rows(XB)
    if a.shape[1] != b.shape[1]:
        raise ValueError("`XA` and `XB` must have the same number of columns")
    measure, found = _measure("cdist", metric, kwargs, a, b), np.empty((len(a), len(b)))
    for i in range(len(a)):
        measure(a[i], b, found[i])
    return found


@declare(distance.pdist, compiled=True, split="arrays")
def _pdist(X: Any, metric: Any = "euclidean", **kwargs: Any) -> Any:
    x = _rows(X)
    measure, n, start = _measure("pdist", metric, kwargs, x), len(x), 0
    found = np.empty(n * (n - 1) // 2)
    for i in range(1, n):
        measure(x[i - 1], x[i:], found[start : start + n - i])
        start += n - i
    return found


@declare(distance.squareform, compiled=True, split="arrays")
def _squareform(X: Any, *, checks: Any = True) -> Any:
    x = np.atleast_1d(X)
    if x.ndim == 1:
        n = int(np.sqrt(2 * len(x))) + 1
        if n * (n - 1) != 2 * len(x):
            raise ValueError(f"{len(x)} is not the number of pairs among any number of observations")
        found, (rows, columns) = np.zeros((n, n), x.dtype), np.triu_indices(n, 1)
        found[rows, columns], found[columns, rows] = x, x
        return found
    if x.ndim != 2 or x.shape[0] != x.shape[1]:
        raise ValueError(f"expected a vector or a square matrix, not an array of shape {x.shape}")
    if checks and not (np.all(x == x.T) and np.all(np.diagonal(x) == 0)):
        raise ValueError("a matrix of distances must be symmetric, and zero on its diagonal")
    return x[np.triu_indices(len(x), 1)]
