"""Convolution and correlation."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from lantern.compiler.library.numpy import fft
from lantern.compiler.library.numpy.axes import along
from lantern.compiler.library.numpy.operands import axis_of, setting
from lantern.compiler.library.scipy.limits import in_any_order, refuse_if, refuse_use
from lantern.compiler.stage.real_only import admit_complex
from lantern.compiler.stage.rules import declare

admit_complex(signal.convolve, signal.correlate, signal.convolve2d, signal.correlate2d, signal.fftconvolve)


@declare(compiled=True)
def _spread(out: Any, volume: Any, kernel: Any, window: Any) -> None:
    """Adds a copy of the volume for each element of the kernel. `window` places it along the axes that are done."""
    if len(window) == out.ndim:
        out[window] += kernel * volume
    else:
        for i in range(len(kernel)):
            _spread(out, volume, kernel[i], (*window, slice(i, i + volume.shape[len(window)])))


@declare(compiled=True)
def _full(a: Any, b: Any) -> Any:
    if a.ndim == 1:
        return np.convolve(a, b)
    out = np.zeros([m + n - 1 for m, n in zip(a.shape, b.shape, strict=True)], np.result_type(a, b))
    a, b = a.astype(out.dtype), b.astype(out.dtype)
    volume, kernel = (a, b) if a.size >= b.size else (b, a)
    _spread(out, volume, kernel, ())
    return out


@declare(compiled=True)
def _middle(first: Any, second: Any, mode: str) -> Any:
    """The slices of the full convolution that a mode keeps, given the two shapes."""
    if not first:
        return ()
    m, n = first[0], second[0]
    kept = slice((n - 1) // 2, (n - 1) // 2 + m) if mode == "same" else slice(min(m, n) - 1, max(m, n))
    return kept, *_middle(first[1:], second[1:], mode)


@declare(compiled=True)
def _check_nested(excess: Any) -> None:
    if np.any(excess > 0) and np.any(excess < 0):
        raise ValueError("in the mode 'valid', one input must be at least as large as the other along each axis")


@declare(signal.convolve, compiled=True, split="arrays")
def _convolve(in1: Any, in2: Any, mode: Any = "full", method: Any = "auto") -> Any:
    a, b = np.asarray(in1), np.asarray(in2)
    if a.ndim != b.ndim:
        raise ValueError("the two inputs must have the same number of axes")
    if a.ndim == 0:
        return a * b
    if setting(mode, "`mode`") not in ("full", "same", "valid") or method not in ("auto", "direct", "fft"):
        raise ValueError("the mode must be 'full', 'same' or 'valid', and the method 'auto', 'direct' or 'fft'")
    if mode == "valid":
        _check_nested(np.subtract(a.shape, b.shape))
    return _full(a, b) if mode == "full" else _full(a, b)[_middle(a.shape, b.shape, mode)].copy()


@declare(signal.correlate, compiled=True, split="arrays")
def _correlate(in1: Any, in2: Any, mode: Any = "full", method: Any = "auto") -> Any:
    a, b = np.asarray(in1), np.asarray(in2)
    if setting(method, "`method`") == "direct" and a.ndim and a.dtype != np.result_type(a, b):
        refuse_use("signal.correlate", "`method='direct'` and a narrower dtype in `in1`", "leave out the method")
    return _convolve(a, np.flip(b).conj() if b.ndim else b.conj(), mode, method)


@declare(compiled=True)
def _planar(a: Any, b: Any, mode: Any, boundary: Any, fillvalue: Any, is_correlation: bool) -> Any:
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError("both inputs must have two axes")
    if setting(boundary, "`boundary`") not in ("fill", "pad", "wrap", "circular", "symm", "symmetric"):
        raise ValueError("the boundary must be 'fill', 'wrap' or 'symm'")
    a, b = np.asarray(a, np.result_type(a, b)), b[::-1, ::-1].conj() if is_correlation else b
    if setting(mode, "`mode`") not in ("full", "same"):
        return _convolve(a, b, mode)
    widths = [(n - 1, n - 1) if mode == "full" else (n // 2, (n - 1) // 2) for n in b.shape]
    if is_correlation:
        widths = [(after, before) for before, after in widths]
    if boundary in ("fill", "pad"):
        return _convolve(np.pad(a, widths, constant_values=fillvalue), b, "valid")
    return _convolve(np.pad(a, widths, "wrap" if boundary in ("wrap", "circular") else "symmetric"), b, "valid")


@declare(signal.convolve2d, compiled=True, split="arrays")
def _convolve2d(in1: Any, in2: Any, mode: Any = "full", boundary: Any = "fill", fillvalue: Any = 0) -> Any:
    return _planar(np.asarray(in1), np.asarray(in2), mode, boundary, fillvalue, False)


@declare(signal.correlate2d, compiled=True, split="arrays")
def _correlate2d(in1: Any, in2: Any, mode: Any = "full", boundary: Any = "fill", fillvalue: Any = 0) -> Any:
    return _planar(np.asarray(in1), np.asarray(in2), mode, boundary, fillvalue, True)


@declare(compiled=True)
def _fast_length(n: Any) -> Any:
    """A power of two, or three or five times one."""
    unit = 1
    while 6 * unit < n:
        unit *= 2
    return (n + unit - 1) // unit * unit


@declare(compiled=True)
def _kept(found: Any, first: Any, second: Any, axes: Any, mode: str, axis: int) -> Any:
    """Cuts a padded convolution down to a mode, from this axis on."""
    if axis == found.ndim:
        return found
    m, n = first[axis], second[axis]
    whole = m + n - 1 if axis in axes else max(m, n)
    is_trimmed = mode == "valid" and axis in axes and min(m, n) > 1
    count = m if mode == "same" else abs(m - n) + 1 if is_trimmed else whole
    window = along(axis, slice((whole - count) // 2, (whole + count) // 2))
    return _kept(found[window], first, second, axes, mode, axis + 1)


@declare(signal.fftconvolve, compiled=True, split="arrays")
def _fftconvolve(in1: Any, in2: Any, mode: Any = "full", axes: Any = None) -> Any:
    a, b = np.asarray(in1), np.asarray(in2)
    if a.ndim != b.ndim:
        raise ValueError("the two inputs must have the same number of axes")
    if a.ndim == 0:
        return a * b
    axes = setting(tuple(axes) if isinstance(axes, list) else axes, "`axes`")
    axes = tuple(range(a.ndim)) if axes is None else axes if isinstance(axes, tuple) else (axes,)
    if not axes or min(axes) < -a.ndim or max(axes) >= a.ndim:
        raise ValueError("there must be an axis, and each must be within the dimensions of the inputs")
    axes = tuple([axis_of(axis, a.ndim) for axis in axes])
    if len(set(axes)) < len(axes) or setting(mode, "`mode`") not in ("full", "same", "valid"):
        raise ValueError("the axes must be unique, and the mode 'full', 'same' or 'valid'")
    dtype = np.result_type(np.result_type(a.dtype, 1.0), np.result_type(b.dtype, 1.0))
    refuse_if(a.size == 0 or b.size == 0, "`fftconvolve` of an empty array is not supported", "test its size first")
    shapes = [(a.shape[axis], b.shape[axis]) for axis in axes]
    if mode == "valid":
        _check_nested(np.array([m - n if min(m, n) > 1 else 0 for m, n in shapes]))
    sizes = tuple([_fast_length(m + n - 1) for m, n in shapes])
    if dtype.kind == "c":
        found = fft.ifftn(fft.fftn(a, sizes, axes) * fft.fftn(b, sizes, axes), sizes, axes)
    else:
        found = fft.irfftn(fft.rfftn(a, sizes, axes) * fft.rfftn(b, sizes, axes), sizes, axes)
    return in_any_order(_kept(found, a.shape, b.shape, axes, mode, 0).copy())
