"""scikit-learn's mixins, whose own methods would bring together rows that are divided among workers."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, RegressorMixin, TransformerMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_array

from lantern.algorithms.checks import checked, row_weights
from lantern.algorithms.dispatch import on_workers
from lantern.algorithms.parts import dot, is_split, like, own, total, whole


def accuracy(y: Any, predicted: Any, sample_weight: Any = None) -> float:
    if not is_split(predicted):
        return accuracy_score(whole(y), predicted, sample_weight=whole(sample_weight))
    weights = row_weights(sample_weight, predicted)
    return float(dot(weights, checked(_are_equal, predicted, y)) / total(weights))


def _are_equal(predicted: np.ndarray, y: Any) -> np.ndarray:
    accuracy_score(y, predicted)  # for its checks
    return predicted == np.ravel(y)


def explained_share(y: Any, predicted: Any, sample_weight: Any) -> float:
    """R², as a mean over the targets."""
    if not is_split(predicted):
        return r2_score(whole(y), predicted, sample_weight=whole(sample_weight))
    (predicted, y), weights = checked(_as_columns, predicted, y), row_weights(sample_weight, predicted)
    if len(y) < 2:
        warnings.warn("R^2 score is not well-defined with less than two samples.", UndefinedMetricWarning, stacklevel=2)
        return np.nan
    errors = dot(weights, (y - predicted) ** 2)
    spreads = dot(weights, like(y, own(y) - dot(weights, y) / total(weights)) ** 2)
    return float(np.mean(1 - np.divide(errors, spreads, out=1.0 * (errors > 0), where=spreads > 0)))


def _as_columns(predicted: np.ndarray, y: Any) -> tuple[np.ndarray, np.ndarray]:
    predicted, y = (check_array(x, ensure_2d=False).reshape(len(x), -1) for x in (predicted, y))
    if y.shape != predicted.shape:
        raise ValueError(f"y_true and y_pred have different number of output ({y.shape[1]}!={predicted.shape[1]})")
    return predicted, y


class Classifier(ClassifierMixin):
    @on_workers
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose class is predicted rightly."""
        return accuracy(y, self.predict(X), sample_weight)


class Regressor(RegressorMixin):
    @on_workers
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R², of the predictions."""
        return explained_share(y, self.predict(X), sample_weight)


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    @on_workers
    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        """Fit to `X`, and return its `transform`."""
        return self.fit(X, y, **fit_params).transform(X)
