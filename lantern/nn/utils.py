"""Functions of a whole model's gradients."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lantern.compiler.library.networks import touched_rows
from lantern.compiler.library.targets import prefers_whole_arrays
from lantern.compiler.library.vectors import as_floats, as_vectors
from lantern.nn.compiling import entry_point
from lantern.nn.gradients import gradient_arrays

__all__ = ["clip_grad_norm_"]


def __dir__() -> list[str]:
    return __all__


@entry_point
def clip_grad_norm_(grads: Any, max_norm: float) -> float:
    """Scale gradients in place so that their joint Euclidean norm is at most `max_norm`, and return the norm before.

    Unlike PyTorch's, it takes the gradients that `lantern.grad` returned, and not the parameters.
    """
    squares = 0.0
    for gradient, by_rows in gradient_arrays(grads):
        if by_rows:
            for row in touched_rows(gradient):
                squares += _sum_of_squares(as_floats(gradient[row]))
        else:
            squares += _sum_of_squares(*as_vectors(gradient))
    norm = math.sqrt(squares)
    factor = float(max_norm) / (norm + 1e-6)
    factor = 1.0 if factor >= 1 else factor
    if prefers_whole_arrays() or factor != 1:
        for gradient, by_rows in gradient_arrays(grads):
            if by_rows:
                for row in touched_rows(gradient):
                    gradient[row] *= factor
            else:
                gradient *= factor
    return norm


def _sum_of_squares(x: np.ndarray) -> float:
    return float(np.sum(np.square(x.astype(np.float64))))
