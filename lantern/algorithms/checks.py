"""scikit-learn's checks of input. Where rows are divided among workers, each checks its own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import _check_sample_weight, check_consistent_length, check_non_negative, validate_data

from lantern.algorithms import parts
from lantern.algorithms.parts import is_split, like, own


def checked(check: Callable[..., Any], *values: Any, **options: Any) -> Any:
    """If one of the `values` is divided among workers, all come back divided like it. The last may be None."""
    if not any(map(is_split, values)):
        return check(*values, **options)
    given = [x for x in values if x is not None]
    check_consistent_length(*given)
    if len(next(filter(is_split, given))) >= options.get("ensure_min_samples", 1):
        options.pop("ensure_min_samples", None)
    return parts.by_rows(lambda *rows: check(*rows, *values[len(given) :], **options), *given)


def validated(estimator: BaseEstimator, *values: Any, **options: Any) -> Any:
    return checked(functools.partial(validate_data, estimator), *values, **options)


def require_non_negative(x: Any, whom: str) -> None:
    if own(x).shape[0]:
        check_non_negative(own(x), whom)


def classes_of(y: Any) -> np.ndarray:
    if not is_split(y):
        check_classification_targets(y)
        return np.unique(y)
    if type_of_target(np.unique(y._own)) == "continuous":
        check_classification_targets(y._own)
    classes = parts.distinct(y)
    if 2 * len(classes) > len(y):  # for its warning. These rows are hardly more than the classes
        check_classification_targets(y.collect())
    return classes


def labels_among(classes: np.ndarray, y: Any) -> Any:
    """The position of each row's class."""
    return like(y, np.searchsorted(classes, own(y)))


def row_weights(sample_weight: Any, x: Any) -> Any:
    weights = _split_weights(sample_weight, x) if is_split(x) else _whole_weights(parts.whole(sample_weight), x)
    if not parts.total(weights):
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def _whole_weights(sample_weight: Any, x: Any) -> np.ndarray:
    return _check_sample_weight(sample_weight, x, dtype=np.float64, ensure_non_negative=True)


def _split_weights(sample_weight: Any, x: Any) -> Any:
    if sample_weight is None or isinstance(sample_weight, Number):
        return parts.full(x, _whole_weights(sample_weight, np.zeros(1))[0])
    rows = np.broadcast_to(0.0, len(x))
    if not is_split(sample_weight):
        return like(x, parts.share_of(_whole_weights(sample_weight, rows), x))
    if sample_weight.shape != rows.shape:
        _whole_weights(np.broadcast_to(1.0, sample_weight.shape), rows)
    weights = np.append(parts.share_of(sample_weight, x), 1.0)  # one worker's may all be zero
    return like(x, _whole_weights(weights, weights)[:-1])
