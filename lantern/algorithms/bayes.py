"""Naive Bayes for counts."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
import sklearn.naive_bayes
from scipy.special import log_softmax
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

import lantern
from lantern.algorithms.arguments import matrix_like_training, plain
from lantern.algorithms.checks import classes_of, labels_among, require_non_negative, row_weights, validated
from lantern.algorithms.design import Matrix
from lantern.algorithms.dispatch import on_workers, row_by_row
from lantern.algorithms.mixins import Classifier
from lantern.algorithms.rows import add_row

LEAST_ALPHA = 1e-10


@lantern.diff
def count_by_class(x: Matrix, labels: np.ndarray, weights: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    features = np.zeros((classes, x.shape[1]))
    for row in range(x.shape[0]):
        add_row(features[labels[row]], x, row, weights[row])
    return features, np.bincount(labels, weights, classes)


@lantern.diff
def joint_log_likelihood(x: Matrix, feature_log_prob: np.ndarray, class_log_prior: np.ndarray) -> np.ndarray:
    return x @ feature_log_prob.T + class_log_prior


class MultinomialNB(Classifier, BaseEstimator):
    """Naive Bayes for counts, as of words, with scikit-learn's parameters. `alpha` is added to each count."""

    _parameter_constraints = sklearn.naive_bayes.MultinomialNB._parameter_constraints

    def __init__(
        self, *, alpha: Any = 1.0, force_alpha: bool = True, fit_prior: bool = True, class_prior: Any = None
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    @on_workers
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from the counts `X`, shaped (rows, features), and the classes `y`, and return the estimator."""
        return self._learn(X, y, None, sample_weight, afresh=True)

    @on_workers
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch to what it has learnt, and return the estimator. The first call must list all the `classes`.

        A label that is not among them raises `ValueError`, where scikit-learn drops the row.
        """
        afresh = not hasattr(self, "classes_")
        if afresh and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if not afresh and classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"`classes={classes!r}` is not the same as on last call to partial_fit: {self.classes_!r}")
        return self._learn(X, y, classes, sample_weight, afresh)

    @row_by_row
    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of the joint probability of each row and each class, shaped (rows, classes)."""
        x, _ = matrix_like_training(self, X)
        return joint_log_likelihood(x, plain(self.feature_log_prob_), plain(self.class_log_prior_))

    @row_by_row
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return log_softmax(self.predict_joint_log_proba(X), axis=1)

    @row_by_row
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities, shaped (rows, classes), in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    @row_by_row
    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        best = self.predict_joint_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _learn(self, X: Any, y: Any, classes: Any, sample_weight: Any, afresh: bool) -> Self:
        self._validate_params()
        x, y = validated(self, X, y, accept_sparse="csr", reset=afresh)
        present, x = classes_of(y), plain(x)
        require_non_negative(x, "MultinomialNB (input X)")
        if afresh:
            self.classes_ = present if classes is None else np.unique(classes)
            self.feature_count_ = np.zeros((len(self.classes_), x.shape[1]))
            self.class_count_ = np.zeros(len(self.classes_))
        if len(unknown := np.setdiff1d(present, self.classes_)):
            raise ValueError(f"y has labels that are not in classes: {unknown}")
        labels, weights = labels_among(self.classes_, y), row_weights(sample_weight, x)
        features, rows = count_by_class(x, labels, weights, len(self.classes_))
        self.feature_count_, self.class_count_ = self.feature_count_ + features, self.class_count_ + rows
        smoothed = self.feature_count_ + self._smoothing()
        self.feature_log_prob_ = np.log(smoothed) - np.log(smoothed.sum(axis=1, keepdims=True))
        with np.errstate(divide="ignore"):  # `partial_fit` may not have met every class
            self.class_log_prior_ = np.log(self._prior())
        return self

    def _smoothing(self) -> np.ndarray:
        alpha = np.asarray(self.alpha, float)
        if alpha.shape not in ((), (self.n_features_in_,)):
            raise ValueError(
                f"When alpha is an array, it should have {self.n_features_in_} elements, not {alpha.size}."
            )
        if alpha.min() < 0:
            raise ValueError("All values in alpha must be greater than 0.")
        if self.force_alpha or alpha.min() >= LEAST_ALPHA:
            return alpha
        warnings.warn(f"alpha too small will result in numeric errors, setting alpha = {LEAST_ALPHA}.", stacklevel=5)
        return np.maximum(alpha, LEAST_ALPHA)

    def _prior(self) -> np.ndarray:
        if self.class_prior is None:
            odds = self.class_count_ if self.fit_prior else np.ones(len(self.classes_))
            return odds / odds.sum()
        if len(self.class_prior) != len(self.classes_):
            raise ValueError("Number of priors must match number of classes.")
        return np.asarray(self.class_prior, float)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = tags.classifier_tags.poor_score = True
        return tags
