"""Random forests. The features are binned once for all the trees."""

from __future__ import annotations

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
import sklearn.ensemble
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

import lantern
from lantern.algorithms import parts
from lantern.algorithms.binning import Bins, binned
from lantern.algorithms.design import Matrix
from lantern.algorithms.dispatch import on_workers, row_by_row
from lantern.algorithms.mixins import accuracy
from lantern.algorithms.splits import Rows
from lantern.algorithms.trees import BINS_CONSTRAINT, DecisionTreeClassifier, TreeModel

TREE_PARAMETERS = DecisionTreeClassifier().get_params().keys() - {"splitter", "class_weight", "random_state"}


@lantern.diff
def bootstrap_counts(rates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How often each row is drawn. Poisson's counts, unlike those of a fixed total, need no other row's."""
    counts = np.zeros(len(rates))
    while not counts.any():
        for row in range(len(rates)):
            counts[row] = rng.poisson(rates[row])
    return counts


def balanced(labels: np.ndarray, weights: np.ndarray, classes: int) -> np.ndarray:
    """Weights with the same sum, and the same share of it in each class that has any."""
    totals = parts.totals_by(labels, weights, classes)
    divisors = parts.looked_up(np.where(totals > 0, totals, 1), labels)
    return weights * parts.total(weights) / np.count_nonzero(totals) / divisors


class RandomForestClassifier(TreeModel):
    """A forest of Lantern's `DecisionTreeClassifier`, with scikit-learn's parameters and `max_bins`.

    Each tree draws each row a Poisson number of times, so `max_samples` is the mean size of a sample, and a
    `random_state` does not give scikit-learn's forest. `n_jobs` trees grow at once, on threads.
    """

    _parameter_constraints = sklearn.ensemble.RandomForestClassifier._parameter_constraints | BINS_CONSTRAINT

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: Any = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        max_bins: int = 256,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.max_bins = max_bins

    @on_workers
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees, which are then in `estimators_`, and return the estimator. A dense `X` may hold NaN."""
        x, labels, weights = self._labelled(X, y, sample_weight)
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("`max_samples` cannot be set if `bootstrap=False`.")
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        kept = self._kept_trees()
        codes, bins = binned(x, int(self.max_bins))
        rows = Rows(codes, labels, self._odds(labels, weights))
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=self.n_estimators)[len(kept) :]
        # Workers must make their exchanges in one order, so they grow a tree at a time.
        in_threads = Parallel(1 if parts.is_split(x) else self.n_jobs, verbose=self.verbose, require="sharedmem")
        self.estimators_ = kept + in_threads(delayed(self._new_tree)(rows, bins, int(seed)) for seed in seeds)
        if self.oob_score:
            self._score_out_of_bag(x, rows)
        return self

    @row_by_row
    def apply(self, X: Any) -> np.ndarray:
        """The leaf of each row in each tree, shaped (rows, trees)."""
        x = self._matrix(X)
        return np.column_stack([tree._leaves(x) for tree in self.estimators_])

    @property
    def feature_importances_(self) -> np.ndarray:
        """The mean of the trees' importances for each feature, scaled to add up to 1."""
        check_is_fitted(self)
        shares = np.sum([tree.feature_importances_ for tree in self.estimators_], axis=0)
        return shares / (shares.sum() or 1)

    def _kept_trees(self) -> list[DecisionTreeClassifier]:
        kept = getattr(self, "estimators_", []) if self.warm_start else []
        if len(kept) > self.n_estimators:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to len(estimators_)={len(kept)} "
                "when warm_start==True"
            )
        if kept and not np.array_equal(kept[0].classes_, self.classes_):
            raise ValueError(f"warm_start needs the classes {kept[0].classes_}, but y has {self.classes_}")
        if len(kept) == self.n_estimators:
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=4)
        return kept

    def _odds(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """How often each row is drawn for a tree on average, or its weight if there is no bootstrap."""
        if self.class_weight == "balanced" or (self.class_weight == "balanced_subsample" and not self.bootstrap):
            weights = balanced(labels, weights, self.n_classes_)
        elif self.class_weight != "balanced_subsample":
            weights = weights * self._class_factors(labels)
        if not self.bootstrap:
            return weights
        size, total = self.max_samples or len(weights), parts.total(weights)
        return weights / total * (size if isinstance(size, Integral) else max(size * total, 1))

    def _new_tree(self, rows: Rows, bins: Bins, seed: int) -> DecisionTreeClassifier:
        rng = np.random.default_rng(seed)
        if self.bootstrap:
            counts = bootstrap_counts(rows.weights, rng)
            evenly = self.class_weight == "balanced_subsample"
            rows = rows._replace(weights=balanced(rows.labels, counts, self.n_classes_) if evenly else counts)
        tree = DecisionTreeClassifier(random_state=seed, **{name: getattr(self, name) for name in TREE_PARAMETERS})
        return tree._grow(rows, bins, self.classes_, rng)

    def _score_out_of_bag(self, x: Matrix, rows: Rows) -> None:
        votes = np.zeros((parts.own(x).shape[0], self.n_classes_))
        for tree in self.estimators_:
            unseen = bootstrap_counts(rows.weights, np.random.default_rng(tree.random_state)) == 0
            votes += tree._probabilities(parts.own(x)) * parts.own(unseen)[:, None]
        voters = votes.sum(axis=1, keepdims=True)
        if not parts.everywhere(parts.like(x, voters)):
            warnings.warn("Some inputs do not have OOB scores. There are probably too few trees.", stacklevel=4)
        self.oob_decision_function_ = parts.like(x, votes / np.where(voters > 0, voters, 1))
        both = rows.labels, parts.like(x, votes.argmax(axis=1))
        self.oob_score_ = self.oob_score(*map(parts.whole, both)) if callable(self.oob_score) else accuracy(*both)

    def _probabilities(self, x: Matrix) -> np.ndarray:
        votes = np.zeros((x.shape[0], self.n_classes_))
        return sum((tree._probabilities(x) for tree in self.estimators_), votes) / len(self.estimators_)
