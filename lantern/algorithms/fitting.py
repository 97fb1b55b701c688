"""What the estimators of linear models share: their input in the few forms that are compiled, and their messages."""

from __future__ import annotations

import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted, validate_data

from lantern.algorithms import parts
from lantern.algorithms.design import Matrix, scores_of
from lantern.algorithms.dispatch import row_by_row
from lantern.algorithms.newton import Minimum

ACCEPTED = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
COUNT = Interval(Integral, 0, None, closed="left")
WIDEST_SPREAD = 100  # of most scores, past which the loss is level to rounding, and the last step says nothing
MOST_ELEMENTS_COPIED = 1 << 20


def canonical(x: Matrix) -> Matrix:
    """Each dtype and layout would compile a version, so only a large dense `x` keeps its own."""
    return parts.like(x, _canonical_part(parts.own(x), x.size <= MOST_ELEMENTS_COPIED))


def _canonical_part(x: Matrix, is_small: bool) -> Matrix:
    if scipy.sparse.issparse(x):
        x = scipy.sparse.csr_array(x, dtype=np.float64)
        if not x.has_canonical_format:
            x = x.copy()
            x.sum_duplicates()
        return x
    x = (np.ascontiguousarray(x, np.float64) if is_small else np.asarray(x)).view()
    x.flags.writeable = False
    return x


def require(estimator: BaseEstimator, reason: str, **supported: tuple[Any, ...]) -> None:
    """Refuses the values of scikit-learn's parameters that have no counterpart here."""
    for name, values in supported.items():
        if (given := getattr(estimator, name)) not in values:
            choices = " or ".join(map(repr, values))
            raise ValueError(f"{type(estimator).__name__} does not support {name}={given!r}: {reason}. Use {choices}.")


def warn_unless_converged(estimator: BaseEstimator, has_converged: bool, iterations: int) -> None:
    if not has_converged:
        message = (
            f"{type(estimator).__name__} failed to converge after {iterations} iteration(s). "
            "Increase the number of iterations or the tolerance, or strengthen the penalty."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


def warn_if_unbounded(x: Matrix, found: Minimum, tol: float) -> None:
    """For scores that are logarithms or probits. Near a finite minimum, a step that gains nothing barely moves them."""
    tol = max(tol, float(np.finfo(x.dtype).eps))
    moves, scores = (parts.like(x, scores_of(parts.own(x), each)) for each in (found.last_step, found.coefficients))
    is_moving = np.ptp(parts.extremes(moves)) > max(0.02, 1e3 * tol**0.5)
    is_level = np.ptp(parts.percentiles(scores, [10, 90])) > WIDEST_SPREAD
    if found.has_converged and (is_moving or is_level):
        message = "The columns separate some outcomes perfectly, so a coefficient has no finite optimum. Set alpha."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


class LinearModel(BaseEstimator):
    coef_: np.ndarray
    intercept_: Any

    @row_by_row
    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **ACCEPTED) @ self.coef_.T + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
