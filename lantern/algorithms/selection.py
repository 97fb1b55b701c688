"""Chooses the columns of a linear model, one at a time, by Akaike's information criterion."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss
from sklearn.utils.validation import check_X_y

from lantern.algorithms import parts
from lantern.algorithms.checks import checked
from lantern.algorithms.design import Matrix
from lantern.algorithms.dispatch import on_workers
from lantern.algorithms.families import FAMILIES
from lantern.algorithms.fitting import ACCEPTED
from lantern.algorithms.glm import GLM


class Selection(NamedTuple):
    """What `stepwise` returns.

    `columns` are in the order in which they were added. `aic` has the criterion with no column, and then after each.
    `estimator` is a copy that is fitted to `x[:, columns]`, or `None` if no column helps.
    """

    columns: list[int]
    aic: list[float]
    estimator: Any


@on_workers
def stepwise(estimator: Any, x: Any, y: Any, *, max_features: int | None = None) -> Selection:
    """Choose columns by forward selection: add the one that lowers Akaike's criterion most, until none does.

    `estimator` may be a `GLM`, a linear classifier with `predict_proba`, or a linear regressor, whose errors count as
    normal. It is left as it is. The result is a `Selection` of at most `max_features` columns.
    """
    if max_features is not None and max_features < 0:
        raise ValueError(f"max_features must not be negative, got {max_features}")
    if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
        raise TypeError(f"stepwise needs a likelihood, and {type(estimator).__name__} has no predict_proba")
    x, y = checked(check_X_y, x, y, y_numeric=not is_classifier(estimator), **ACCEPTED)
    # Estimators refuse a matrix with no columns, and a column of zeros gives the same model.
    chosen = Selection([], [_fit(estimator, parts.full(y, 0.0, 1), y, 0)[0]], None)
    while len(chosen.columns) < min(x.shape[1], x.shape[1] if max_features is None else max_features):
        trials = (
            (*_fit(estimator, _columns_of(x, [*chosen.columns, column]), y, len(chosen.columns) + 1), column)
            for column in range(x.shape[1])
            if column not in chosen.columns
        )
        aic, fitted, column = min(trials, key=lambda trial: trial[0])
        if not aic < chosen.aic[-1]:
            break
        chosen = Selection([*chosen.columns, column], [*chosen.aic, aic], fitted)
    return chosen


def _columns_of(x: Matrix, columns: list[int]) -> Matrix:
    return parts.like(x, parts.own(x)[:, columns])


def _fit(estimator: Any, x: Matrix, y: np.ndarray, columns: int) -> tuple[float, Any]:
    """The AIC, and the fitted copy."""
    fitted = clone(estimator).fit(x, y)
    if not hasattr(fitted, "coef_"):
        raise TypeError(f"stepwise counts coefficients, and {type(estimator).__name__} has no coef_")
    parameters = columns + getattr(fitted, "fit_intercept", True)
    if is_classifier(fitted):
        deviance = 2 * _log_loss(y, fitted.predict_proba(x), fitted.classes_)
        return float(deviance + 2 * parameters * (len(fitted.classes_) - 1)), fitted
    if isinstance(fitted, GLM) and not FAMILIES[fitted.family].has_dispersion:
        return float(fitted.deviance_ + 2 * parameters), fitted
    deviance = fitted.deviance_ if isinstance(fitted, GLM) else parts.total((y - fitted.predict(x)) ** 2)
    return float(
        len(y) * (np.log(2 * np.pi * max(deviance / len(y), _rounding(fitted, y))) + 1) + 2 * parameters
    ), fitted


def _log_loss(y: np.ndarray, probabilities: np.ndarray, classes: np.ndarray) -> float:
    own, given = parts.own(y), parts.share_of(probabilities, y)
    return parts.combined(y, log_loss(own, given, normalize=False, labels=classes) if len(own) else 0.0)


def _rounding(fitted: Any, y: np.ndarray) -> float:
    """The mean deviance of an exact fit, so that no column is added for a change in its rounding errors."""
    power = {"gamma": 0, "inverse_gaussian": -1}.get(fitted.family, 2) if isinstance(fitted, GLM) else 2
    return max(1e-24 * float(parts.mean(np.abs(y.astype(np.float64)) ** power)), np.finfo(np.float64).tiny)
