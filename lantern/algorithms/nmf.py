"""Non-negative matrix factorisation, `x ≈ w @ h.T`. Each factor has a column for each component."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import sklearn.decomposition
from scipy.special import xlogy
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

import lantern
from lantern.algorithms import parts, svd
from lantern.algorithms.arguments import matrix_like_training, training_matrix
from lantern.algorithms.checks import checked, require_non_negative
from lantern.algorithms.design import Matrix
from lantern.algorithms.dispatch import on_workers, row_by_row
from lantern.algorithms.fitting import require
from lantern.algorithms.rows import stored

# scikit-learn's constants, so that the iterates are its own.
LEAST_DIVISOR = float(np.finfo(np.float32).eps)
LEAST_LOADING = float(np.finfo(np.float64).eps)
LEAST_START = 1e-6
OVERSAMPLES = 10
ITERATIONS_PER_TEST = 10

BLOCK_ROWS = 128


class Penalty(NamedTuple):
    l1: float
    l2: float


class Settings(NamedTuple):
    on_w: Penalty
    on_h: Penalty
    tol: float
    max_iter: np.int64
    learn_h: np.bool_  # NumPy's scalars are never compiled in


class Factors(NamedTuple):
    w: np.ndarray
    h: np.ndarray
    iterations: int
    error: float


def frobenius(x: Matrix, w: np.ndarray, h: np.ndarray) -> float:
    return stored(x) @ stored(x) / 2 - np.sum(x @ h * w) + np.sum((w.T @ w) * (h.T @ h)) / 2


def kullback_leibler(x: Matrix, w: np.ndarray, h: np.ndarray) -> float:
    own = np.sum(xlogy(stored(x), stored(x)) - stored(x))
    return own - (x * np.log(np.maximum(w @ h.T, LEAST_DIVISOR))).sum() + w.sum(axis=0) @ h.sum(axis=0)


def residual_norm(loss: Callable[..., float], x: Matrix, w: np.ndarray, h: np.ndarray) -> float:
    return np.sqrt(2 * max(loss(x, w, h), 0.0))


def sweep(x: Matrix, w: np.ndarray, h: np.ndarray, penalty: Penalty, order: np.ndarray) -> tuple[np.ndarray, float]:
    """Minimises over each column of `w` in turn. Also gives the size of the projected gradient that it met."""
    gram = h.T @ h + penalty.l2 * np.eye(len(order))
    reach = np.where(np.diag(gram) > 0, 1 / np.diag(gram), 0.0)
    targets, improved, violations = x @ h, np.empty_like(w), np.empty(len(w))
    for first in range(0, len(w), BLOCK_ROWS):
        rows = slice(first, first + BLOCK_ROWS)
        columns = w[rows].T.copy()
        met = np.zeros(columns.shape[1])
        for part in order:
            slope = gram[part] @ columns - targets[rows, part] + penalty.l1
            met += np.where(columns[part] > 0, np.abs(slope), np.maximum(-slope, 0.0))
            columns[part] = np.maximum(columns[part] - slope * reach[part], 0.0)
        improved[rows], violations[rows] = columns.T, met
    return improved, violations.sum()


@lantern.diff
def coordinate_descent(
    x: Matrix, w: np.ndarray, h: np.ndarray, settings: Settings, shuffle: np.bool_, state: np.random.RandomState
) -> Factors:
    def order() -> np.ndarray:
        return state.permutation(w.shape[1]) if shuffle else np.arange(w.shape[1])

    first = 0.0
    for iteration in range(1, settings.max_iter + 1):
        w, in_w = sweep(x, w, h, settings.on_w, order())
        h, in_h = sweep(x.T, h, w, settings.on_h, order()) if settings.learn_h else (h, 0.0)
        first = in_w + in_h if iteration == 1 else first
        if in_w + in_h <= settings.tol * first:
            break
    return Factors(w, h, iteration, residual_norm(frobenius, x, w, h))


def rescaled(w: np.ndarray, pull: np.ndarray, push: np.ndarray, penalty: Penalty) -> np.ndarray:
    """The gradient of the loss is `push - pull`, and neither is negative."""
    push = push + penalty.l1 + penalty.l2 * w
    return w * pull / np.where(push == 0, LEAST_DIVISOR, push)


@lantern.diff
def multiplicative_updates(
    x: Matrix, w: np.ndarray, h: np.ndarray, settings: Settings, loss: Callable[..., float]
) -> Factors:
    def pull() -> Matrix:
        return x if loss is frobenius else x / np.maximum(w @ h.T, LEAST_DIVISOR)

    def push(own: np.ndarray, other: np.ndarray) -> np.ndarray:
        return own @ (other.T @ other) if loss is frobenius else other.sum(axis=0)

    first = last = residual_norm(loss, x, w, h)
    for iteration in range(1, settings.max_iter + 1):
        w = rescaled(w, pull() @ h, push(w, h), settings.on_w)
        if settings.learn_h:
            h = rescaled(h, pull().T @ w, push(h, w), settings.on_h)
            if loss is kullback_leibler:
                h = np.where(h < LEAST_LOADING, 0.0, h)
        if (settings.tol > 0 and iteration % ITERATIONS_PER_TEST == 0) or iteration == settings.max_iter:
            before, last = last, residual_norm(loss, x, w, h)
            if before - last < settings.tol * first:
                break
    return Factors(w, h, iteration, last)


@lantern.diff
def nndsvd(x: Matrix, sketch: np.ndarray, count: int, powers: int) -> tuple[np.ndarray, np.ndarray]:
    """Boutsidis and Gallopoulos's start: the larger non-negative part of each pair of singular vectors."""

    def positive_norms(vectors: np.ndarray) -> np.ndarray:
        return np.sqrt(np.sum(np.maximum(vectors, 0.0) ** 2, axis=0))

    values, axes, to_left = svd.by_sketch(x, np.zeros(x.shape[1]), sketch, powers)
    w, h = x @ (to_left * values)[:, :count], axes[:count].T.copy()
    signs = np.where(positive_norms(w) * positive_norms(h) > positive_norms(-w) * positive_norms(-h), 1.0, -1.0)
    w, h = np.maximum(w * signs, 0.0), np.maximum(h * signs, 0.0)
    balance = np.sqrt(positive_norms(w) / positive_norms(h))
    w, h = w / balance, h * balance
    return np.where(w >= LEAST_START, w, 0.0), np.where(h >= LEAST_START, h, 0.0)


LOSSES = {"frobenius": frobenius, 2: frobenius, "kullback-leibler": kullback_leibler, 1: kullback_leibler}


class NMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Non-negative matrix factorisation, `X ≈ W @ H`, with scikit-learn's parameters.

    It has the solvers `"cd"` and `"mu"`, and only the Frobenius and Kullback-Leibler losses.
    """

    _parameter_constraints = sklearn.decomposition.NMF._parameter_constraints

    def __init__(
        self,
        n_components: Any = "auto",
        *,
        init: str | None = None,
        solver: str = "cd",
        beta_loss: Any = "frobenius",
        tol: float = 1e-4,
        max_iter: int = 200,
        random_state: Any = None,
        alpha_W: float = 0.0,
        alpha_H: Any = "same",
        l1_ratio: float = 0.0,
        verbose: int = 0,
        shuffle: bool = False,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.solver = solver
        self.beta_loss = beta_loss
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.verbose = verbose
        self.shuffle = shuffle

    @on_workers
    def fit(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Self:
        """Learn `H`, as `components_`, and return the estimator. `W` and `H` are the start for `init="custom"`."""
        self.fit_transform(X, W=W, H=H)
        return self

    @on_workers
    def fit_transform(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> np.ndarray:
        """Like `fit`, but return the `W` that was found with `H`, shaped (rows, n_components)."""
        self._check_parameters()
        x, dtype = training_matrix(self, X)
        require_non_negative(x, "NMF (input X)")
        if self.init != "custom" and (W is not None or H is not None):
            warnings.warn("When init!='custom', provided W or H are ignored.", RuntimeWarning, stacklevel=3)
        w, h = self._given_start(x, W, H) if self.init == "custom" else self._start(x)
        w, h, iterations, error = self._solve(x, w, h, learn_h=True)
        self.n_iter_, self.reconstruction_err_ = int(iterations), float(error)
        self.components_ = h.T.astype(dtype, order="C")
        self.n_components_ = self._n_features_out = h.shape[1]
        return parts.like(x, parts.share_of(w, x).astype(dtype, copy=False))

    @on_workers
    def transform(self, X: Any) -> np.ndarray:
        """The `W` that best fits these rows to the fixed `components_`, shaped (rows, n_components)."""
        x, dtype = matrix_like_training(self, X)
        require_non_negative(x, "NMF (input X)")
        level = np.sqrt(parts.mean(x) / self.n_components_) if self.solver == "mu" else 0.0
        w = parts.full(x, level, self.n_components_)
        w = self._solve(x, w, np.array(self.components_.T, float, order="C"), learn_h=False).w
        return parts.like(x, parts.share_of(w, x).astype(dtype, copy=False))

    @row_by_row
    def inverse_transform(self, X: Any) -> np.ndarray:
        """The rows that these factors stand for, which are `X @ components_`."""
        check_is_fitted(self)
        return X @ self.components_

    def _check_parameters(self) -> None:
        self._validate_params()
        require(self, "any other loss needs the whole dense product", beta_loss=tuple(LOSSES))
        if self.solver == "cd" and LOSSES[self.beta_loss] is not frobenius:
            raise ValueError(f"Invalid beta_loss parameter: solver 'cd' does not handle beta_loss = {self.beta_loss!r}")
        if self.solver == "mu" and self.init == "nndsvd":
            message = "The multiplicative update ('mu') solver cannot update the zeros of init='nndsvd'. Use 'nndsvda'."
            warnings.warn(message, stacklevel=4)

    def _given_start(self, x: Matrix, W: Any, H: Any) -> tuple[np.ndarray, np.ndarray]:
        w, h = checked(check_array, W, input_name="W"), check_array(parts.whole(H), input_name="H")
        count = len(h) if self.n_components == "auto" else self.n_components or x.shape[1]
        for name, factor, shape in ("W", w, (x.shape[0], count)), ("H", h, (count, x.shape[1])):
            require_non_negative(factor, f"NMF (input {name})")
            if factor.shape != shape:
                raise ValueError(f"Array with wrong shape passed to NMF (input {name}): {factor.shape}, not {shape}.")
            if parts.everywhere(factor == 0):
                raise ValueError(f"Array passed to NMF (input {name}) is full of zeros.")
        return parts.like(x, parts.share_of(w, x).astype(float, order="C")), h.T.astype(float, order="C")

    def _start(self, x: Matrix) -> tuple[np.ndarray, np.ndarray]:
        count = x.shape[1] if self.n_components in ("auto", None) else int(self.n_components)
        init = self.init or ("nndsvda" if count <= min(x.shape) else "random")
        mean, state = parts.mean(x), check_random_state(self.random_state)
        if init == "random":
            h = np.sqrt(mean / count) * np.abs(state.standard_normal((count, x.shape[1])))
            draws = parts.standard_normal(x, parts.own(x).shape[0] * count, state).reshape(-1, count)
            return parts.like(x, np.sqrt(mean / count) * np.abs(draws)), h.T.copy()
        if count > min(x.shape):
            raise ValueError(f"init = {init!r} can only be used when n_components <= min(n_samples, n_features)")
        sketch = state.normal(size=(x.shape[1], count + OVERSAMPLES))
        w, h = nndsvd(x, sketch, count, svd.usual_powers(count, x.shape))
        state = check_random_state(self.random_state)
        for factor in () if init == "nndsvd" else (w, h.T):
            gaps = parts.own(factor) == 0
            scales = 1.0 if init == "nndsvda" else np.abs(parts.standard_normal(factor, gaps.sum(), state)) / 100
            parts.own(factor)[gaps] = mean * scales
        return w, h

    def _solve(self, x: Matrix, w: np.ndarray, h: np.ndarray, learn_h: bool) -> Factors:
        strengths = x.shape[1] * self.alpha_W, x.shape[0] * (self.alpha_W if self.alpha_H == "same" else self.alpha_H)
        on_w, on_h = (Penalty(float(each * self.l1_ratio), float(each * (1 - self.l1_ratio))) for each in strengths)
        settings = Settings(on_w, on_h, float(self.tol), np.int64(self.max_iter), np.bool_(learn_h))
        if self.solver == "cd":
            state = check_random_state(self.random_state)
            found = coordinate_descent(x, w, h, settings, np.bool_(self.shuffle), state)
        else:
            found = multiplicative_updates(x, w, h, settings, LOSSES[self.beta_loss])
        if self.verbose:
            print(f"Error {found.error} after {found.iterations} iterations.")
        if found.iterations == self.max_iter and self.tol > 0:
            message = f"Maximum number of iterations {self.max_iter} reached. Increase it to improve convergence."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return found

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
