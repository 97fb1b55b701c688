"""Arrays with a pattern: evenly spaced numbers, coordinate grids, and diagonal and triangular matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.axes import writeable_diagonal
from lantern.compiler.library.numpy.creation import unset
from lantern.compiler.library.numpy.operands import (
    laid_out_like,
    numbers,
    operand,
    result_dtype,
    setting,
    sizes_of,
    unsupported,
)
from lantern.compiler.library.numpy.rows import flattened
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.views import spread
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.outputs import throw
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, number


@declare()
def _count(num: Any) -> Any:
    return number(as_int(num), int)


@declare()
def _float_dtype(start: Any, stop: Any) -> np.dtype:
    return result_dtype(operand(start), operand(stop), 0.0)


@declare(compiled=True)
def _finish(samples: Any, dtype: Any, axis: Any) -> Any:
    """The samples run along the first axis."""
    moved = np.moveaxis(samples, 0, axis)
    return moved if dtype is None else moved.astype(dtype, copy=False)


@declare(np.linspace, compiled=True, split="arrays")
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, retstep: Any = False, dtype: Any = None, axis: Any = 0
) -> Any:
    count, real = _count(num), _float_dtype(start, stop)
    if count < 0:
        raise ValueError(f"Number of samples, {count}, must be non-negative.")
    first, last = np.asarray(start, real), np.asarray(stop, real)
    gaps = count - 1 if endpoint else count
    step = (last - first) / max(gaps, 1)
    samples = laid_out_like(
        np.arange(count, dtype=first.real.dtype)[(..., *(None,) * step.ndim)] * step + first, first, last
    )
    if endpoint and count > 1:
        samples[-1] = last
    if dtype is not None and np.issubdtype(dtype, np.integer):
        samples = np.floor(samples)
    samples = _finish(samples, dtype, axis)
    return (samples, step if gaps > 0 else np.nan) if setting(retstep, "`retstep`") else samples


@declare(np.logspace, compiled=True, split="arrays")
def _logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0, dtype: Any = None, axis: Any = 0
) -> Any:
    if np.ndim(base) == 0:
        return _finish(np.power(base, np.linspace(start, stop, num, endpoint)), dtype, axis)
    extra = (None,) * (np.ndim(base) - max(np.ndim(start), np.ndim(stop)))
    return _finish(np.power(base, np.linspace(start, stop, num, endpoint)[(slice(None), *extra)]), dtype, axis)


@declare(np.geomspace, compiled=True, split="arrays")
def _geomspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, dtype: Any = None, axis: Any = 0) -> Any:
    # Unlike `linspace`, it works in float64 unless `dtype` says otherwise.
    real = np.result_type(np.asarray(start), np.asarray(stop), np.dtype(dtype), 0.0)
    first, last = np.asarray(start, real), np.asarray(stop, real)
    if np.any(first == 0) or np.any(last == 0):
        raise ValueError("Geometric sequence cannot include zero")
    sign = np.sign(first)
    samples = sign * np.logspace(np.log10(first * sign), np.log10(last * sign), num, endpoint)
    if num > 0:
        samples[0] = first
    if endpoint and num > 1:
        samples[-1] = last
    return _finish(samples, dtype, axis)


@declare(np.meshgrid)
def _meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy") -> tuple[NDArray, ...]:
    if not static(copy, "`copy`"):
        unsupported("`meshgrid` with `copy=False` is not supported", "leave it out")
    if static(indexing, "`indexing`") not in ("xy", "ij"):
        throw(ValueError, "Valid values for `indexing` are 'xy' and 'ij'.")
    lines = [read(flattened(x).value) for x in xi]
    # The order is its own inverse: it gives each line's axis, and each axis's line.
    order = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else list(range(len(xi)))
    sizes = [dim(lines[n], axis=0) for n in order]

    def shape_for(axis: int) -> list[Any]:
        return sizes_of(tuple(1 if sparse and n != axis else size for n, size in enumerate(numbers(sizes))))

    static(sparse, "`sparse`")
    return tuple(NDArray(new(spread(line, shape_for(axis), [axis]))) for line, axis in zip(lines, order, strict=True))


@declare(np.indices, compiled=True, split="arrays")
def _indices(dimensions: Any, dtype: Any = int) -> Any:
    shape = tuple(dimensions)
    made = unset((len(shape), *shape), dtype)
    for axis, size in enumerate(shape):
        made[axis] = np.arange(size)[(..., *(None,) * (len(shape) - axis - 1))]
    return made


@declare(np.eye, compiled=True, split="arrays")
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    made = np.zeros((N, N if M is None else M), dtype)
    writeable_diagonal(made, k)[:] = 1
    return made


declare(np.identity)(lambda n, dtype=None: call(np.eye, n, dtype=dtype))


@declare(np.diag, compiled=True, split="arrays")
def _diag(v: Any, k: Any = 0) -> Any:
    v = np.asarray(v)
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    made = np.zeros((len(v) + abs(k), len(v) + abs(k)), v.dtype)
    writeable_diagonal(made, k)[:] = v
    return made


declare(np.diagflat)(lambda v, k=0: call(np.diag, flattened(v), k))


@declare(np.tri, compiled=True, split="arrays")
def _tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    rows, columns = np.arange(_count(N)), np.arange(_count(N if M is None else M))
    return (rows[:, None] + _count(k) >= columns).astype(dtype, copy=False)


@declare(np.tril, compiled=True, split="arrays")
def _tril(m: Any, k: Any = 0) -> Any:
    m = np.asarray(m)
    return np.where(_lower_part(m, k), m, m.dtype.type(0))


@declare(np.triu, compiled=True, split="arrays")
def _triu(m: Any, k: Any = 0) -> Any:
    m = np.asarray(m)
    return np.where(_lower_part(m, k - 1), m.dtype.type(0), m)


@declare(compiled=True)
def _lower_part(m: Any, k: Any) -> Any:
    if m.ndim == 0:
        raise TypeError("a 0-d array has no triangles")
    return np.tri(m.shape[-2:][0], m.shape[-1], k, bool)


@declare(np.tril_indices, compiled=True, split="arrays")
def _tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(np.tri(n, m, k, bool))


@declare(np.triu_indices, compiled=True, split="arrays")
def _triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(~np.tri(n, m, k - 1, bool))


@declare(np.diag_indices, compiled=True, split="arrays")
def _diag_indices(n: Any, ndim: Any = 2) -> Any:
    return (np.arange(n),) * setting(ndim, "`ndim`")
