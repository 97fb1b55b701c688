"""Spread, weighted means, covariance, and reductions that skip NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import ONE
from lantern.compiler.library.numpy.operands import ARRAYS, axes_of, supported, tensor, view_of
from lantern.compiler.library.numpy.parts import squared_magnitude
from lantern.compiler.library.numpy.reductions import count_along, stored
from lantern.compiler.library.numpy.rows import flattened
from lantern.compiler.library.numpy.search_kernels import is_long_in_memory, places_of_extremes
from lantern.compiler.library.slopes import derivative_order, with_slope
from lantern.compiler.library.targets import prefers_whole_arrays
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import spread
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, number

_NARROWEST_BAND = 48


@declare()
def _count(a: Any, axis: Any) -> Any:
    return number(count_along(tensor(a), axis), int)


@declare()
def _require_float(dtype: Any) -> None:
    if dtype is not None and supported(dtype).kind != "f":
        refuse(f"`dtype={supported(dtype)}` is not supported here", "use a float type, and convert the result")


@declare(np.var, method=(ARRAYS, "var"), compiled=True, split="arrays")
def _var(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: Any = False) -> Any:
    _require_float(dtype)
    a = np.asarray(a)
    squares = squared_magnitude(a - np.mean(a, axis, dtype, keepdims=True))
    return stored(np.sum(squares, axis, dtype, keepdims=keepdims) / max(float(_count(a, axis) - ddof), 0.0), out)


@declare(np.std, method=(ARRAYS, "std"), compiled=True, split="arrays")
def _std(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: Any = False) -> Any:
    return stored(np.sqrt(np.var(a, axis, dtype, ddof=ddof, keepdims=keepdims)), out)


@declare(np.ptp, compiled=True, split="arrays")
def _ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@declare()
def _laid_along(weights: NDArray, axes: tuple[int, ...], rank: int) -> NDArray:
    sizes = dict(zip(axes, shape_of(weights.value), strict=True))
    return view_of(weights, spread(weights.value, [sizes.get(axis, ONE) for axis in range(rank)], axes))


@declare(np.average, compiled=True, split="arrays")
def _average(a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    axes = axes_of(axis, a.ndim)
    if weights is None:
        mean = np.mean(a, axes, keepdims=keepdims)
        if mean.size == 0:
            raise ZeroDivisionError("division by zero")  # as NumPy does, in working out the weight of each result
        return (mean, np.full(mean.shape, a.size / mean.size, mean.dtype)[()]) if returned else mean
    weights = np.asarray(weights)
    if weights.shape != a.shape:
        if axis is None:
            raise TypeError("Axis must be specified when shapes of a and weights differ.")
        if weights.shape != tuple([a.shape[each] for each in axes]):
            raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
        weights = _laid_along(weights, axes, a.ndim)
    weights = np.asarray(weights, np.promote_types(a.dtype if a.dtype.kind in "fc" else np.float64, weights.dtype))
    scale = np.sum(weights, axes, keepdims=keepdims)
    if np.any(scale == 0):
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    mean = np.sum(a * weights, axes, keepdims=keepdims) / scale
    return (mean, np.broadcast_to(scale, mean.shape).copy()[()]) if returned else mean


@declare(compiled=True)
def _without_nan(a: Any, replacement: Any) -> Any:
    a = np.asarray(a)
    return np.where(np.isnan(a), replacement, a) if a.dtype.kind == "f" else a


@declare(np.nansum, compiled=True, split="arrays")
def _nansum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return np.sum(_without_nan(a, 0.0), axis, dtype, out, keepdims)


@declare(np.nanmean, compiled=True, split="arrays")
def _nanmean(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    _require_float(dtype)
    a = np.asarray(a)
    if a.dtype.kind != "f":
        return np.mean(a, axis, dtype, out, keepdims)
    total = np.nansum(a, axis, dtype, keepdims=keepdims)
    return stored(total / np.sum(a == a, axis, keepdims=keepdims).astype(total.dtype), out)


@declare(np.nanprod, compiled=True, split="arrays")
def _nanprod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return np.prod(_without_nan(a, 1.0), axis, dtype, keepdims=keepdims)


@declare(np.nancumsum, compiled=True, split="arrays")
def _nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumsum(_without_nan(a, 0.0), axis, dtype)


@declare(np.nancumprod, compiled=True, split="arrays")
def _nancumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumprod(_without_nan(a, 1.0), axis, dtype)


@declare(np.nanvar, compiled=True, split="arrays")
def _nanvar(a: Any, axis: Any = None, *, out: Any = None, ddof: Any = 0, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    if a.dtype.kind != "f":
        return np.var(a, axis, out=out, ddof=ddof, keepdims=keepdims)
    squares = np.square(np.where(a == a, a - np.nanmean(a, axis, keepdims=True), 0))
    freedom = (np.sum(a == a, axis, keepdims=keepdims) - ddof).astype(a.dtype)
    return stored(np.where(freedom > 0, np.sum(squares, axis, keepdims=keepdims) / freedom, np.nan)[()], out)


@declare(np.nanstd, compiled=True, split="arrays")
def _nanstd(a: Any, axis: Any = None, *, out: Any = None, ddof: Any = 0, keepdims: Any = False) -> Any:
    return stored(np.sqrt(np.nanvar(a, axis, ddof=ddof, keepdims=keepdims)), out)


@declare(compiled=True)
def _place_of_extreme_number(find: Any, worst: float, a: Any, axis: Any, keepdims: Any) -> Any:
    if np.size(a) and np.any(np.all(np.not_equal(a, a), axis)):
        raise ValueError("All-NaN slice encountered")
    return find(_without_nan(a, worst), axis, keepdims=keepdims)


@declare(np.nanargmax, compiled=True, split="arrays")
def _nanargmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _place_of_extreme_number(np.argmax, -np.inf, a, axis, keepdims)


@declare(np.nanargmin, compiled=True, split="arrays")
def _nanargmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _place_of_extreme_number(np.argmin, np.inf, a, axis, keepdims)


@declare(compiled=True)
def _extreme_number(extreme: Any, worst: float, a: Any, axis: Any, keepdims: Any) -> Any:
    a = np.asarray(a)
    if axis is None and keepdims is False and not derivative_order() and is_long_in_memory(a, "f"):
        flat = flattened(a)
        return flat[places_of_extremes(flat[None], extreme is np.max, skips_nan=True)[0]]
    found = extreme(_without_nan(a, worst), axis, keepdims=keepdims)
    if a.dtype.kind != "f" or not (prefers_whole_arrays() or np.any(found == worst)):
        return found
    return np.where(np.any(a == a, axis, keepdims=keepdims), found, np.nan)[()]


@declare(np.nanmax, compiled=True, split="arrays")
def _nanmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return stored(_extreme_number(np.max, -np.inf, a, axis, keepdims), out)


@declare(np.nanmin, compiled=True, split="arrays")
def _nanmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return stored(_extreme_number(np.min, np.inf, a, axis, keepdims), out)


@declare(compiled=True)
def _variables(m: Any, y: Any, rowvar: Any) -> Any:
    """A matrix with a row for each variable."""
    if np.ndim(m) > 2 or (y is not None and np.ndim(y) > 2):
        raise ValueError("the observations have more than 2 dimensions")
    first = np.array(m, np.float64, copy=None, ndmin=2)
    first = first if rowvar or np.ndim(m) == 1 else first.T
    if y is None or len(first) == 0:
        return first
    second = np.array(y, np.float64, ndmin=2)
    return np.concatenate((first, second if rowvar or len(second) == 1 else second.T))


@declare(compiled=True)
def _covariance(variables: Any, ddof: Any) -> Any:
    centred = variables - np.mean(variables, 1, keepdims=True)
    count, scale = len(centred), np.divide(1.0, max(float(variables.shape[1] - ddof), 0.0))
    if derivative_order() or prefers_whole_arrays() or count < 2 * _NARROWEST_BAND:
        return centred @ centred.T * scale
    # It is symmetric, so each band of rows stops at the diagonal.
    found, band = np.empty((count, count)), max(_NARROWEST_BAND, count // 48 * 8)
    for start in range(0, count, band):
        stop = min(start + band, count)
        products = centred[start:stop] @ centred[:stop].T * scale
        found[start:stop, :stop] = products
        found[:start, start:stop] = products[:, :start].T
    return found


@declare(compiled=True)
def _weights(given: Any, variables: Any) -> Any:
    weights = np.ones(variables.shape[1]) if given is None else np.asarray(given, np.float64)
    if weights.shape != variables.shape[1:]:
        raise RuntimeError("incompatible numbers of samples and weights")
    if np.any(weights < 0):
        raise ValueError("weights cannot be negative")
    return weights


@declare(compiled=True)
def _weighted_covariance(variables: Any, ddof: Any, frequencies: Any, importances: Any) -> Any:
    weights = frequencies * importances
    centred = variables - np.average(variables, 1, weights, keepdims=True)
    freedom = np.sum(weights) - ddof * np.sum(weights * importances) / np.sum(weights)
    return centred @ (centred * weights).T * np.divide(1.0, np.maximum(freedom, 0.0))


@declare(np.cov, compiled=True, split="arrays")
def _cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    variables, ddof = _variables(m, y, rowvar), int(bias == 0) if ddof is None else ddof
    if fweights is None and aweights is None:
        found = _covariance(variables, ddof)
    else:
        if fweights is not None and np.any(np.asarray(fweights) % 1 != 0):
            raise TypeError("fweights must be integer")
        found = _weighted_covariance(variables, ddof, _weights(fweights, variables), _weights(aweights, variables))
    return found[0, 0, ...] if len(found) == 1 else found


@declare(np.corrcoef, compiled=True, split="arrays")
def _corrcoef(x: Any, y: Any = None, rowvar: Any = True) -> Any:
    found = _covariance(_variables(x, y, rowvar), 1)
    if len(found) == 1:
        return found[0, 0] / found[0, 0]
    deviations = np.sqrt(np.einsum("ii->i", found))
    found = found / deviations[:, None] / deviations
    return with_slope(np.clip(found, -1.0, 1.0), found)  # the bounds only take off rounding errors
