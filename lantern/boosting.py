"""`xgboost_objective`. XGBoost itself is never imported: it only calls what this makes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lantern.api.compiled import Compiled
from lantern.api.decorators import grad
from lantern.api.transformations import jvp
from lantern.compiler.stage.rules import declare

Loss = Callable[[Any, Any], Any]


def xgboost_objective(loss: Loss) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    """An objective for `xgboost.train(obj=)` or `XGBRegressor(objective=)`, from `loss(margin, label)` of one row.

    It gives XGBoost the first and second derivatives of the loss, times the rows' weights. With several outputs,
    `margin` is a vector, and XGBoost gets the diagonal of the Hessian. A derivative that is not finite raises
    `FloatingPointError`.
    """
    if not callable(loss):
        raise TypeError(f"expected a function, not {type(loss).__name__}")
    return _Objective(loss)


class _Objective:
    def __init__(self, loss: Loss) -> None:
        self.loss, self.derivatives = loss, Compiled(_derivatives)

    def __call__(self, first: Any, second: Any, sample_weight: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """`train` passes the margins and a `DMatrix`. The scikit-learn classes pass the labels and the margins."""
        if hasattr(second, "get_label"):
            margins, labels, weights = first, second.get_label(), second.get_weight()
        else:
            margins, labels, weights = second, first, () if sample_weight is None else sample_weight
        margins, labels, weights = (np.array(each, np.float64, order="C") for each in (margins, labels, weights))
        rows = len(margins)
        if labels.size != rows and (not rows or not labels.size or labels.size % rows):
            raise ValueError(f"the objective needs labels for each of {rows} rows, but got {labels.size}")
        if weights.size not in (0, rows):
            raise ValueError(f"the objective needs one weight for each of {rows} rows, but got {weights.size}")
        labels = labels.reshape(rows) if labels.size == rows else labels.reshape(rows, -1)
        both = self.derivatives(self.loss, margins, labels)
        if not np.isfinite(both).all():
            row = np.argwhere(~np.isfinite(both))[0, 1]
            raise FloatingPointError(
                f"the derivatives of the loss are not finite in row {row}, at the margin {margins[row]} and the label"
                f" {labels[row]}"
            )
        if weights.size:
            both *= weights.reshape(rows, *(1,) * (margins.ndim - 1))
        return both[0], both[1]


@declare(compiled=True)
def _derivatives(loss: Loss, margins: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The gradients, stacked on the diagonals of the Hessians."""
    both = np.empty((2, *margins.shape))
    for row in range(len(margins)):
        both[0, row], both[1, row] = _of_row(loss, margins[row], labels[row])
    return both


@declare(compiled=True)
def _of_row(loss: Loss, margin: Any, label: Any) -> tuple[Any, Any]:
    def slope(at: Any) -> Any:
        return grad(loss)(at, label)

    if np.ndim(margin) == 0:
        return jvp(slope, (margin,), (np.float64(1.0),))
    gradient, diagonal = np.empty(len(margin)), np.empty(len(margin))
    for output in range(len(margin)):
        direction = np.zeros(len(margin))
        direction[output] = 1.0
        first, second = jvp(slope, (margin,), (direction,))
        gradient[output], diagonal[output] = first[output], second[output]
    return gradient, diagonal
