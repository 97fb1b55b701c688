"""k-means: greedy k-means++ seeds, then Lloyd's iterations with Hamerly's bounds."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
import sklearn.cluster
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state

import lantern
from lantern.algorithms import parts
from lantern.algorithms.arguments import generator, matrix_like_training, plain, training_matrix
from lantern.algorithms.checks import row_weights
from lantern.algorithms.design import Matrix, column_means, column_variances
from lantern.algorithms.dispatch import on_workers, row_by_row
from lantern.algorithms.mixins import Transformer
from lantern.algorithms.rows import add_row


class Clustering(NamedTuple):
    centres: np.ndarray
    labels: np.ndarray
    inertia: float
    iterations: int


def distances_to(x: Matrix, centres: np.ndarray) -> Any:
    """A function that gives the squared distances from a row of `x` to each centre."""
    if not scipy.sparse.issparse(x):
        return lambda row: np.sum((centres - x[row]) ** 2, axis=1)
    columns, lengths = -2 * centres.T, np.sum(centres**2, axis=1)

    def from_row(row: int) -> np.ndarray:
        squares = lengths.copy()
        for entry in range(x.indptr[row], x.indptr[row + 1]):
            squares += x.data[entry] * (x.data[entry] + columns[x.indices[entry]])
        return np.maximum(squares, 0.0)

    return from_row


def squared_distances(x: Matrix, centres: np.ndarray) -> np.ndarray:
    from_row, squares = distances_to(x, centres), np.empty((x.shape[0], len(centres)))
    for row in range(x.shape[0]):
        squares[row] = from_row(row)
    return squares


def assign(x: Matrix, centres: np.ndarray, labels: np.ndarray, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Label each row whose margin is spent, and give it a new one. Returns the labels and those rows' squared errors.

    A margin is a lower bound on how much further a row is from every other centre than from its own.
    """
    from_row, labels, errors = distances_to(x, centres), labels.copy(), np.zeros(x.shape[0])
    for row in range(x.shape[0]):
        if margins[row] <= 0:
            label, best, second = 0, np.float64(np.inf), np.float64(np.inf)
            for cluster, square in enumerate(from_row(row)):
                second = min(second, max(best, square))
                label = cluster if square < best else label
                best = min(best, square)
            labels[row], errors[row], margins[row] = label, best, np.sqrt(second) - np.sqrt(best)
    return labels, errors


def nearest(x: Matrix, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centre, and its squared distance from that."""
    return assign(x, centres, np.zeros(x.shape[0], np.int32), np.zeros(x.shape[0]))


def draw_rows(x: Matrix, odds: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Rows drawn by their odds. None is drawn twice until all that have any odds are drawn."""
    speeds = np.where(odds > 0, odds / rng.standard_exponential(len(odds)), -1.0)
    drawn = np.zeros((count, x.shape[1]))
    for place in range(count):
        winner = np.argmax(speeds)
        for row in range(x.shape[0]):
            if row == winner:
                add_row(drawn[place], x, row, 1.0)
                speeds[row] = 0.0
    return drawn


@lantern.diff
def plus_plus(x: Matrix, weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each seed is the best of a few rows, drawn by their squared distance from the seeds before it."""
    centres, errors = np.empty((count, x.shape[1])), np.full(x.shape[0], np.inf)
    for cluster in range(count):
        odds, trials = (weights * errors, 2 + int(np.log(count))) if cluster else (weights, 1)
        candidates = draw_rows(x, odds if odds.any() else weights, trials, rng)
        outcomes = np.minimum(squared_distances(x, candidates), errors[:, None])
        best = np.argmin(weights @ outcomes)
        centres[cluster], errors = candidates[best], outcomes[:, best].copy()
    return centres


def fill_empty_clusters(x: Matrix, weights: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> None:
    """Give each cluster that has no weight the row that is furthest from its centre."""
    errors = np.where(weights > 0, nearest(x, centres)[1], 0.0)
    for cluster in np.flatnonzero(np.bincount(labels, weights, len(centres)) == 0):
        furthest = (np.arange(len(errors)) == np.argmax(errors)) & (errors > 0)
        labels[furthest], errors[furthest] = cluster, 0.0


def mean_variance(x: Matrix) -> float:
    shares = np.full(x.shape[0], 1 / x.shape[0])
    return column_variances(x, shares, column_means(x, shares)).mean()


@lantern.diff
def lloyd(x: Matrix, weights: np.ndarray, seeds: np.ndarray, max_iter: int, tol: float) -> Clustering:
    count, rows, centres = len(seeds), x.shape[0], seeds.copy()
    least_step = tol * mean_variance(x) if tol else 0.0
    sums, labels, margins = np.zeros(centres.shape), np.full(rows, -1, np.int32), np.zeros(rows)
    iterations = 0
    while iterations < max_iter:
        iterations += 1
        before, labels = labels, assign(x, centres, labels, margins)[0]
        masses = np.bincount(labels, weights, count)
        if not masses.all():
            fill_empty_clusters(x, weights, centres, labels)
            masses, margins[:] = np.bincount(labels, weights, count), 0.0
        for row in range(rows):
            if labels[row] != before[row]:
                add_row(sums[labels[row]], x, row, weights[row])
                if before[row] >= 0:
                    add_row(sums[before[row]], x, row, -weights[row])
        means = np.where(masses[:, None] > 0, sums / masses[:, None], centres)
        steps, centres = np.sqrt(np.sum((means - centres) ** 2, axis=1)), means
        if steps @ steps <= least_step:
            break
        margins -= steps[labels] + steps.max()
    labels, errors = nearest(x, centres)
    return Clustering(centres, labels, weights @ errors, iterations)


compiled_distances = lantern.diff(squared_distances)
compiled_nearest = lantern.diff(nearest)
compiled_draw = lantern.diff(draw_rows)


class KMeans(Transformer, ClusterMixin, BaseEstimator):
    """k-means clustering, with scikit-learn's parameters.

    From the same centres it takes scikit-learn's steps, but a `random_state` does not give the same first centres. Both
    values of `algorithm` run the same code.
    """

    _parameter_constraints = sklearn.cluster.KMeans._parameter_constraints

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm

    @on_workers
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Set `cluster_centers_`, `labels_`, `inertia_` and `n_iter_`, and return the estimator. `y` is ignored."""
        self._validate_params()
        x, dtype = training_matrix(self, X)
        if x.shape[0] < self.n_clusters:
            raise ValueError(f"n_samples={x.shape[0]} should be >= n_clusters={self.n_clusters}.")
        weights, state = row_weights(sample_weight, x), check_random_state(self.random_state)
        runs = (self._run(x, weights, self._seeds(x, weights, state)) for _ in range(self._count_runs()))
        centres, self.labels_, inertia, self.n_iter_ = min(runs, key=lambda run: run.inertia)
        self.cluster_centers_, self.inertia_ = centres.astype(dtype), float(inertia)
        self._n_features_out = self.n_clusters
        if (found := np.count_nonzero(parts.totals_by(self.labels_, None, self.n_clusters))) < self.n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({found}) found smaller than n_clusters ({self.n_clusters}). "
                "Possibly due to duplicate points in X.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    @row_by_row
    def predict(self, X: Any) -> np.ndarray:
        """The number of the nearest centre, for each row."""
        return compiled_nearest(matrix_like_training(self, X)[0], plain(self.cluster_centers_))[0]

    @row_by_row
    def transform(self, X: Any) -> np.ndarray:
        """The distance from each row to each centre, shaped (rows, n_clusters)."""
        x, dtype = matrix_like_training(self, X)
        return np.sqrt(compiled_distances(x, plain(self.cluster_centers_)), dtype=dtype)

    @on_workers
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the sum of the squared distances from the rows to their nearest centres."""
        x, _ = matrix_like_training(self, X)
        return -float(parts.dot(row_weights(sample_weight, x), compiled_nearest(x, plain(self.cluster_centers_))[1]))

    def _count_runs(self) -> int:
        if isinstance(self.init, str) or callable(self.init):
            return (1 if self.init == "k-means++" else 10) if self.n_init == "auto" else int(self.n_init)
        if self.n_init not in ("auto", 1):
            message = f"Explicit initial center position passed: performing only one init instead of {self.n_init}."
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        return 1

    def _seeds(self, x: Matrix, weights: np.ndarray, state: np.random.RandomState) -> np.ndarray:
        if isinstance(self.init, str):
            draw = plus_plus if self.init == "k-means++" else compiled_draw
            return draw(x, weights, int(self.n_clusters), generator(state))
        seeds = check_array(self.init(x, self.n_clusters, random_state=state) if callable(self.init) else self.init)
        if seeds.shape != (expected := (self.n_clusters, x.shape[1])):
            raise ValueError(f"The shape of the initial centers {seeds.shape} does not match {expected}.")
        return seeds

    def _run(self, x: Matrix, weights: np.ndarray, seeds: np.ndarray) -> Clustering:
        run = lloyd(x, weights, plain(seeds), int(self.max_iter), float(self.tol))
        if self.verbose:
            print(f"Inertia {run.inertia} after {run.iterations} iterations.")
        return run

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
