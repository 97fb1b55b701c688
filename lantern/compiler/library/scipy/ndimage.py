"""The linear filters of `scipy.ndimage`. As there, they sum in float64 and give the dtype of their input."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import ndimage

from lantern.compiler.library.numpy.operands import axis_of, setting
from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.library.slopes import detached
from lantern.compiler.stage.rules import declare

_SMALLEST_WEIGHT = float(np.finfo(float).eps)  # `correlate` and `convolve` leave out any that is no larger


@declare()
def _padding_for(mode: Any) -> str | None:
    """`np.pad`'s name for it."""
    names = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap", "constant": "constant"}
    names |= {"grid-mirror": "symmetric", "grid-wrap": "wrap", "grid-constant": "constant"}
    return names.get(mode)


@declare(compiled=True)
def _checked(name: str, input: Any, output: Any, mode: Any) -> Any:
    x = np.asarray(input)
    if output is not None:
        refuse_use(f"ndimage.{name}", "`output`", "assign the result")
    if x.dtype.kind != "f" or x.ndim == 0:
        refuse_use(f"ndimage.{name}", "an input that is not an array of floats", "convert it with `astype(float)`")
    if not isinstance(mode, str):
        refuse_use(f"ndimage.{name}", "a mode for each axis", "filter one axis at a time")
    if _padding_for(setting(mode, "`mode`")) is None:
        raise RuntimeError("boundary mode not supported")
    return x


@declare(compiled=True)
def _correlated(x: Any, weights: Any, origins: Any, mode: Any, cval: Any, drops_zeros: bool) -> Any:
    """The weights have as many axes as `x`. One that is dropped still has its derivative, where that is finite."""
    widths: Any = ()
    for size, origin in zip(weights.shape, origins, strict=True):
        if size == 0:
            raise RuntimeError("no filter weights given")
        if not 0 <= size // 2 + origin < size:
            raise ValueError("the origin must lie within the weights")
        widths = (*widths, (size // 2 + origin, size - 1 - size // 2 - origin))
    total, wide = np.zeros(x.shape), x.astype(float)
    if x.size:
        padding: Any = _padding_for(mode)
        padded = np.pad(wide, widths, constant_values=cval) if padding == "constant" else np.pad(wide, widths, padding)
        for index in np.ndindex(weights.shape):
            part = padded[tuple([slice(at, at + size) for at, size in zip(index, x.shape, strict=True)])]
            if drops_zeros and not abs(weights[index]) > _SMALLEST_WEIGHT:
                total += _only_slope(weights[index]) * np.where(np.isfinite(part), part, 0.0)
            else:
                total += weights[index] * part
    return total.astype(x.dtype)


@declare(compiled=True)
def _only_slope(weight: Any) -> Any:
    return np.float64(0) if np.isnan(weight) else weight - detached(weight)


@declare(compiled=True)
def _with_all_axes(name: str, input: Any, weights: Any, output: Any, mode: Any, cval: Any, origin: Any) -> Any:
    x, kernel = _checked(name, input, output, mode), np.asarray(weights).astype(float)
    origins = (origin,) * x.ndim if np.ndim(origin) == 0 else tuple(origin)
    if kernel.ndim != x.ndim or len(origins) != x.ndim or kernel.size == 0:
        raise RuntimeError("the weights and the origin must have as many axes as the input")
    if name == "convolve":
        kernel = np.flip(kernel)
        origins = tuple([-at - (1 - size % 2) for at, size in zip(origins, kernel.shape, strict=True)])
    return _correlated(x, kernel, origins, mode, cval, True)


@declare(compiled=True)
def _along_axis(x: Any, weights: Any, axis: Any, mode: Any, cval: Any, origin: Any) -> Any:
    kernel, axis = np.asarray(weights).astype(float), axis_of(axis, x.ndim)
    if kernel.ndim != 1:
        raise RuntimeError("no filter weights given")
    later = x.ndim - 1 - axis
    kernel = kernel[(*(None,) * axis, slice(None), *(None,) * later)]
    return _correlated(x, kernel, (*(0,) * axis, origin, *(0,) * later), mode, cval, False)


@declare(ndimage.correlate, compiled=True, split="arrays")
def _correlate(
    input: Any, weights: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, origin: Any = 0
) -> Any:
    return _with_all_axes("correlate", input, weights, output, mode, cval, origin)


@declare(ndimage.convolve, compiled=True, split="arrays")
def _convolve(
    input: Any, weights: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, origin: Any = 0
) -> Any:
    return _with_all_axes("convolve", input, weights, output, mode, cval, origin)


@declare(ndimage.correlate1d, compiled=True, split="arrays")
def _correlate1d(
    input: Any,
    weights: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    return _along_axis(_checked("correlate1d", input, output, mode), weights, axis, mode, cval, origin)


@declare(ndimage.convolve1d, compiled=True, split="arrays")
def _convolve1d(
    input: Any,
    weights: Any,
    axis: Any = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    x, kernel = _checked("convolve1d", input, output, mode), np.asarray(weights)[::-1]
    return _along_axis(x, kernel, axis, mode, cval, -origin - (1 - len(kernel) % 2))


@declare(ndimage.uniform_filter1d, compiled=True, split="arrays")
def _uniform_filter1d(
    input: Any, size: Any, axis: Any = -1, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, origin: Any = 0
) -> Any:
    x = _checked("uniform_filter1d", input, output, mode)
    if size < 1:
        raise RuntimeError("incorrect filter size")
    return _along_axis(x, np.full(size, 1 / size), axis, mode, cval, origin)


@declare(compiled=True)
def _bell(sigma: Any, order: Any, truncate: Any) -> Any:
    """A derivative of it is the bell times a Hermite polynomial."""
    if order < 0 or int(truncate * sigma + 0.5) < 0:
        raise ValueError("the order and the radius must not be negative")
    reach, rate = int(truncate * sigma + 0.5), 1.0 / (float(sigma) * float(sigma))
    places = np.arange(-reach, reach + 1.0)
    bell = np.exp(-0.5 * rate * places**2)
    earlier, factor = np.zeros(len(places)), np.ones(len(places))
    for n in range(order):
        earlier, factor = factor, rate * (places * factor - n * earlier)
    return factor * bell / bell.sum()


@declare(ndimage.gaussian_filter1d, compiled=True, split="arrays")
def _gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: Any = -1,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
) -> Any:
    x = _checked("gaussian_filter1d", input, output, mode)
    return _along_axis(x, _bell(sigma, order, truncate), axis, mode, cval, 0)


@declare(ndimage.gaussian_filter, compiled=True, split="arrays")
def _gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
) -> Any:
    x = _checked("gaussian_filter", input, output, mode).copy()
    sigmas = (sigma,) * x.ndim if np.ndim(sigma) == 0 else sigma
    orders = (order,) * x.ndim if np.ndim(order) == 0 else order
    if len(sigmas) != x.ndim or len(orders) != x.ndim:
        raise RuntimeError("sequence argument must have length equal to input rank")
    for axis in range(x.ndim):
        if sigmas[axis] > 1e-15:
            x = _along_axis(x, _bell(sigmas[axis], orders[axis], truncate), axis, mode, cval, 0)
    return x
