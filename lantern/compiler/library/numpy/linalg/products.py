"""The products and diagonals of `np.linalg`, which are mostly NumPy's own under stricter signatures."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from lantern.compiler.stage.calls import call
from lantern.compiler.stage.rules import declare

declare(np.linalg.matmul)(lambda x1, x2, /: call(np.matmul, x1, x2))
declare(np.linalg.vecdot)(lambda x1, x2, /, *, axis=-1: call(np.vecdot, x1, x2, axis=axis))
declare(np.linalg.tensordot)(lambda x1, x2, /, *, axes=2: call(np.tensordot, x1, x2, axes))
declare(np.linalg.diagonal)(lambda x, /, *, offset=0: call(np.diagonal, x, offset, -2, -1))
declare(np.linalg.trace)(lambda x, /, *, offset=0, dtype=None: call(np.trace, x, offset, -2, -1, dtype))


@declare(np.linalg.outer, compiled=True, split="arrays")
def _outer(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("Input arrays must be one-dimensional")
    return np.outer(x1, x2)


@declare(np.linalg.cross, compiled=True, split="arrays")
def _cross(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    if np.shape(x1)[axis] != 3 or np.shape(x2)[axis] != 3:
        raise ValueError("Both input arrays must be (arrays of) 3-dimensional vectors")
    return np.cross(x1, x2, axis=axis)


@declare(compiled=True)
def _product_of_three(a: Any, b: Any, c: Any) -> Any:
    rows, columns = float(len(a) if a.ndim == 2 else 1), float(c.shape[1] if c.ndim == 2 else 1)
    if rows * b.shape[1] * (len(b) + columns) < (b.shape[1] + rows) * len(b) * columns:
        return (a @ b) @ c
    return a @ (b @ c)


@declare(np.linalg.multi_dot, compiled=True, split="arrays")
def _multi_dot(arrays: Any) -> Any:
    """Three go in NumPy's order. The optimiser orders more by their cost, after a pass that tests their range."""
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(arrays) == 2:
        return np.dot(arrays[0], arrays[1])
    found = np.asarray(arrays[0])
    if found.ndim not in (1, 2) or np.ndim(arrays[-1]) not in (1, 2):
        raise LinAlgError("The first and last arrays must have one or two dimensions")
    for factor in arrays[1:-1]:
        if np.ndim(factor) != 2:
            raise LinAlgError("Array must be two-dimensional")
    if len(arrays) == 3:
        return _product_of_three(found, np.asarray(arrays[1]), np.asarray(arrays[2]))
    for factor in arrays[1:-1]:
        found = found @ np.asarray(factor)
    return found @ np.asarray(arrays[-1])
