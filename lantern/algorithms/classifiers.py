"""What linear classifiers share: labels, the weights of classes, and prediction."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from lantern.algorithms import parts
from lantern.algorithms.checks import classes_of, labels_among, validated
from lantern.algorithms.design import Matrix
from lantern.algorithms.dispatch import row_by_row
from lantern.algorithms.fitting import ACCEPTED, LinearModel, require
from lantern.algorithms.mixins import Classifier


class LinearClassifier(Classifier, LinearModel):
    class_weight: Any

    @row_by_row
    def decision_function(self, X: Any) -> np.ndarray:
        """The scores, shaped (rows, classes). With two classes, each row has one, which is positive for the second."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @row_by_row
    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score, for each row."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)]

    def _labelled(self, x: Any, y: Any) -> tuple[Matrix, np.ndarray]:
        """The checked `x`, and the position of each row's class in `classes_`."""
        self._validate_params()
        require(self, "its solver prints nothing", verbose=(0,))
        x, y = validated(self, x, y, **ACCEPTED)
        self.classes_ = classes_of(y)
        if len(self.classes_) < 2:
            raise ValueError(
                "This solver needs samples of at least 2 classes in the data, "
                f"but the data contains only one class: {self.classes_[0]!r}"
            )
        return x, labels_among(self.classes_, y)

    def _class_weights(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self.class_weight is None:
            return np.ones(len(self.classes_))
        totals = parts.totals_by(labels, weights, len(self.classes_))
        if self.class_weight == "balanced":
            return totals.mean() / np.where(totals > 0, totals, np.inf)
        chosen = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
        if not (np.all((chosen >= 0) & np.isfinite(chosen)) and totals @ chosen > 0):
            raise ValueError(f"class_weight must be finite, not negative and not all zero, got {self.class_weight}")
        return chosen

    def _keep(self, coefficients: np.ndarray, x: Matrix) -> None:
        rows = np.atleast_2d(coefficients)
        self.coef_, self.intercept_ = rows[:, :-1].astype(x.dtype), rows[:, -1].astype(x.dtype)
