"""Norms of vectors and matrices. At zero their slope is zero, since a zero factor wins in the chain rule."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.linalg.spectra import nuclear_norm, svdvals
from lantern.compiler.library.numpy.operands import axis_of, setting
from lantern.compiler.library.numpy.parts import squared_magnitude
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _floats(x: Any) -> Any:
    x = np.asarray(x)
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


@declare(np.linalg.vector_norm, compiled=True, split="arrays")
def _vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    x = _floats(x)
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord is None or ord == 2:
        return np.sqrt(np.sum(squared_magnitude(x), axis, keepdims=keepdims))
    if ord == np.inf:
        return np.max(np.abs(x), axis, keepdims=keepdims, initial=0)
    if ord == -np.inf:
        return np.min(np.abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(x != 0, axis, x.real.dtype, keepdims=keepdims)
    if ord == 1:
        return np.sum(np.abs(x), axis, keepdims=keepdims)
    return np.sum(np.abs(x) ** float(ord), axis, keepdims=keepdims) ** (1 / float(ord))


@declare(compiled=True)
def _extreme(sizes: Any, ord: Any) -> Any:
    return np.max(sizes, -1, initial=0) if ord > 0 else np.min(sizes, -1)


@declare(compiled=True)
def _norm_of_last_axes(x: Any, ord: Any) -> Any:
    if ord in (None, "fro", "f"):
        return np.sqrt(np.sum(squared_magnitude(x), (-2, -1)))
    if ord == "nuc":
        return nuclear_norm(x)
    if ord in (2, -2):
        return _extreme(svdvals(x), ord)
    if ord in (1, -1):
        return _extreme(np.sum(np.abs(x), -2), ord)
    if ord in (np.inf, -np.inf):
        return _extreme(np.sum(np.abs(x), -1), ord)
    raise ValueError("Invalid norm order for matrices.")


@declare(np.linalg.norm, compiled=True, split="arrays")
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x, axis = _floats(x), setting(axis, "`axis`")
    if axis is None and ord is None:
        return _vector_norm(x, keepdims=keepdims)
    axes = tuple(range(x.ndim)) if axis is None else axis if isinstance(axis, tuple) else (int(axis),)
    if len(axes) == 1:
        return _vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    if axis_of(axes[0], x.ndim) == axis_of(axes[1], x.ndim):
        raise ValueError("Duplicate axes given.")
    found = _norm_of_last_axes(np.moveaxis(x, axes, (-2, -1)), setting(ord, "`ord`"))
    return np.expand_dims(found, axes) if setting(keepdims, "`keepdims`") else found


@declare(np.linalg.matrix_norm, compiled=True, split="arrays")
def _matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return _norm(x, ord, (-2, -1), keepdims)
