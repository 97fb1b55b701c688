"""The estimator of one classification tree, and what a forest shares with it."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any, Self

import numpy as np
import sklearn.tree
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import Interval
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted, validate_data

from lantern.algorithms import parts, pruning
from lantern.algorithms.arguments import generator, plain
from lantern.algorithms.binning import Bins, binned
from lantern.algorithms.checks import classes_of, labels_among, row_weights, validated
from lantern.algorithms.design import Matrix
from lantern.algorithms.dispatch import on_workers, row_by_row
from lantern.algorithms.fitting import require
from lantern.algorithms.growing import LEAF, Tree, grow, leaves
from lantern.algorithms.mixins import Classifier
from lantern.algorithms.splits import Rows, Rules

BINS_CONSTRAINT = {"max_bins": [Interval(Integral, 2, None, closed="left")]}
ROUNDING = 1e-13  # of a gain, relative to the weight of all the rows


def _as_trees_read(x: Matrix) -> dict[str, Any]:
    """Values are rounded to float32, as scikit-learn's are, or the thresholds would differ."""
    finite = True if parts.is_sparse(x) else "allow-nan"
    return {"accept_sparse": "csr", "dtype": np.float32, "ensure_all_finite": finite}


class TreeModel(Classifier, BaseEstimator):
    @row_by_row
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities, shaped (rows, classes), in the order of `classes_`."""
        return self._probabilities(self._matrix(X))

    @row_by_row
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    @row_by_row
    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _matrix(self, x: Any) -> Matrix:
        check_is_fitted(self)
        return plain(validate_data(self, x, reset=False, **_as_trees_read(x)), np.float32)

    def _labelled(self, x: Any, y: Any, sample_weight: Any) -> tuple[Matrix, np.ndarray, np.ndarray]:
        """The checked `x`, the position of each row's class in `classes_`, and its weight."""
        self._validate_params()
        if self.monotonic_cst is not None:
            raise ValueError(f"{type(self).__name__} does not support monotonic_cst. Use None.")
        x, y = validated(self, x, y, **_as_trees_read(x))
        self.classes_ = classes_of(y)
        self.n_classes_, self.n_outputs_ = len(self.classes_), 1
        return plain(x, np.float32), labels_among(self.classes_, y), row_weights(sample_weight, x)

    def _class_factors(self, labels: np.ndarray) -> np.ndarray:
        """What `class_weight` gives each row."""
        if self.class_weight == "balanced":
            factors = len(labels) / (self.n_classes_ * parts.totals_by(labels, None, self.n_classes_))
        else:
            factors = compute_sample_weight(self.class_weight, self.classes_)
        return parts.looked_up(factors, labels)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class DecisionTreeClassifier(TreeModel):
    """A decision tree with scikit-learn's parameters, which splits only between `max_bins` bins of each feature.

    If no feature has more values than that, the splits are scikit-learn's, apart from ties. `splitter="random"`,
    `monotonic_cst` and several outputs are not supported, and `plot_tree` cannot read its `tree_`.
    """

    _parameter_constraints = sklearn.tree.DecisionTreeClassifier._parameter_constraints | BINS_CONSTRAINT

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: Any = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        max_bins: int = 256,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.max_bins = max_bins

    @on_workers
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree, which is then in `tree_`, and return the estimator. A dense `X` may hold NaN."""
        require(self, "it always takes the best split", splitter=("best",))
        x, labels, weights = self._labelled(X, y, sample_weight)
        codes, bins = binned(x, int(self.max_bins))
        weights = weights * self._class_factors(labels)
        return self._grow(
            Rows(codes, labels, weights), bins, self.classes_, generator(check_random_state(self.random_state))
        )

    @row_by_row
    def apply(self, X: Any) -> np.ndarray:
        """The number of the leaf in which each row ends."""
        return self._leaves(self._matrix(X))

    def get_depth(self) -> int:
        """The number of splits on the longest path from the root to a leaf."""
        check_is_fitted(self)
        depth, level = 0, np.zeros(1, int)
        while len(level := np.setdiff1d(self.tree_.left[level], [LEAF])):
            depth, level = depth + 1, np.concatenate([level, level + 1])
        return depth

    def get_n_leaves(self) -> int:
        """The number of leaves of the fitted tree."""
        check_is_fitted(self)
        return int(np.count_nonzero(self.tree_.left == LEAF))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the decrease in impurity over all the splits."""
        check_is_fitted(self)
        gains = np.zeros(self.n_features_in_)
        np.add.at(gains, self.tree_.feature, np.maximum(pruning.gains(self.tree_), 0))
        return gains / (gains.sum() or 1)

    def _grow(self, rows: Rows, bins: Bins, classes: np.ndarray, rng: np.random.Generator) -> Self:
        require(self, "its splits are compiled", criterion=("gini", "entropy", "log_loss"))
        weight = parts.total(rows.weights)
        if not parts.everywhere(rows.weights >= 0) or not 0 < weight < np.inf:
            raise ValueError("class_weight must be finite, not negative, and leave some row a weight.")
        self.classes_, self.n_classes_, self.n_outputs_ = classes, len(classes), 1
        self.n_features_in_ = len(bins.zero)
        self.max_features_ = self._count_features()
        self.tree_ = grow(rows._replace(weights=plain(rows.weights)), bins, self._rules(len(rows.weights), weight), rng)
        if self.max_leaf_nodes is not None:
            self.tree_ = pruning.best_first(self.tree_, self.max_leaf_nodes)
        if self.ccp_alpha > 0:
            self.tree_ = pruning.least_costly(self.tree_, self.ccp_alpha * weight)
        return self

    def _count_features(self) -> int:
        features, wanted = self.n_features_in_, self.max_features
        if isinstance(wanted, Integral):
            return min(int(wanted), features)
        named = {None: features, "sqrt": math.sqrt(features), "log2": math.log2(features)}
        return max(1, int(named[wanted] if wanted in named else wanted * features))

    def _rules(self, count: int, weight: float) -> Rules:
        def rows(number: float) -> np.int64:
            return np.int64(number if isinstance(number, Integral) else math.ceil(number * count))

        return Rules(
            classes=np.int64(self.n_classes_),
            by_entropy=np.bool_(self.criterion != "gini"),
            max_depth=np.int64(min(self.max_depth or count, self.max_leaf_nodes or count)),
            max_features=np.int64(self.max_features_),
            min_rows_to_split=max(rows(self.min_samples_split), 2 * rows(self.min_samples_leaf)),
            min_rows_in_leaf=rows(self.min_samples_leaf),
            min_weight_in_leaf=float(self.min_weight_fraction_leaf * weight),
            min_gain=float((self.min_impurity_decrease - ROUNDING) * weight),
        )

    def _leaves(self, x: Matrix) -> np.ndarray:
        """A model that joblib has loaded may hold memory maps, which compiled code refuses."""
        return leaves(x, Tree(*map(np.asarray, self.tree_)))

    def _probabilities(self, x: Matrix) -> np.ndarray:
        weights = self.tree_.tallies[:, :-1]
        return (weights / weights.sum(axis=1, keepdims=True))[self._leaves(x)]
