"""Taking, putting and listing elements, by functions instead of subscripts."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import ONE, ZERO
from lantern.compiler.library.numpy.axes import along
from lantern.compiler.library.numpy.operands import (
    ARRAYS,
    array_rule,
    axis_of,
    laid_out_like,
    setting,
    unsupported,
    view_of,
)
from lantern.compiler.library.numpy.reductions import stored
from lantern.compiler.library.numpy.rows import flattened
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import Walk, Window
from lantern.compiler.stage.outputs import require_that, throw
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray


@declare(np.take, method=(ARRAYS, "take"), compiled=True, split="arrays")
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    source = flattened(a) if axis is None or np.ndim(a) == 0 else np.asarray(a)
    chosen = axis_of(0 if axis is None else axis, source.ndim)
    if np.asarray(indices).dtype.kind in "fc" and not (isinstance(indices, (list, tuple)) and len(indices) == 0):
        unsupported("`indices` is not made of integers", "convert it with `int` or `astype`")
    index, size = np.asarray(indices, np.int64), source.shape[chosen]
    if setting(mode, "`mode`") == "wrap":
        index = np.asarray(index % size)
    elif mode == "clip":
        index = np.asarray(np.maximum(np.minimum(index, size - 1), 0))
    elif mode != "raise":
        raise ValueError("mode must be one of 'clip', 'raise' or 'wrap'")
    found = source[along(chosen, index)]
    return stored(laid_out_like(found) if found.ndim else found, out)


@declare(compiled=True)
def _key_along(arr: Any, indices: Any, axis: Any) -> Any:
    """`indices` along the axis, and every position along the others."""
    chosen = axis_of(axis, arr.ndim)
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    key: Any = ()
    for other, size in enumerate(arr.shape):
        key += (indices if other == chosen else np.arange(size)[(..., *(None,) * (arr.ndim - other - 1))],)
    return key


@declare(np.take_along_axis, compiled=True, split="arrays")
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    source = flattened(arr) if axis is None else arr
    return source[_key_along(source, indices, 0 if axis is None else axis)]


@declare(np.put_along_axis, compiled=True, split="arrays")
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        unsupported("`put_along_axis` needs an axis", "pass `arr.ravel()` and `axis=0`")
    arr[_key_along(arr, indices, axis)] = values


@declare(method=(np.ndarray, "fill"), compiled=True, split="arrays")
def _fill(a: Any, value: Any, /) -> None:
    if np.ndim(value) != 0:
        raise ValueError("setting an array element with a sequence.")
    a[...] = value


@array_rule
def _main_diagonal(a: NDArray) -> NDArray:
    sizes = shape_of(a.value)
    if len(sizes) < 2:
        throw(ValueError, "array must be at least 2-d")
    for size in sizes if len(sizes) > 2 else ():
        require_that(ew.equal(size, sizes[0]), ValueError, "All dimensions of input must be of equal length")
    walks = [Walk(0, axis, ONE) for axis in range(len(sizes))]
    return view_of(a, Window([ZERO] * len(sizes), [ew.minimum(*sizes[:2])], walks).of(a.value))


@declare(np.fill_diagonal, compiled=True, split="arrays")
def _fill_diagonal(a: Any, val: Any) -> None:
    if not isinstance(a, np.ndarray):
        raise AttributeError("only an array has a diagonal to fill")
    diagonal, values = _main_diagonal(a), flattened(np.asarray(val, a.dtype))
    if np.ndim(val) == 0:
        diagonal[:] = values
    elif len(values) > 0:
        diagonal[:] = np.take(values, np.arange(len(diagonal)), mode="wrap")


@declare(np.copyto, compiled=True, split="arrays")
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, np.ndarray):
        raise TypeError("copyto() argument 1 must be a numpy.ndarray")
    given = np.result_type(dst, src) if type(src) in (int, float, complex) else np.asarray(src).dtype
    if not np.can_cast(given, dst.dtype, setting(casting, "`casting`")):
        raise TypeError(f"Cannot cast array data from {given!r} to {dst.dtype!r} according to the rule {casting!r}")
    if isinstance(where, np.ndarray) and where.dtype != bool:
        raise TypeError("`where` must be an array of booleans")
    dst[...] = src if where is True else np.where(np.broadcast_to(where, dst.shape), np.asarray(src, dst.dtype), dst)


@declare(method=(ARRAYS, "tolist"), compiled=True, split="arrays")
def _tolist(a: Any) -> Any:
    return a.item() if a.ndim == 0 else [_tolist(part) for part in a]


@declare(method=(np.ndarray, "__contains__"), compiled=True, split="arrays")
def _contains(a: Any, wanted: Any) -> Any:
    return np.any(a == wanted)
