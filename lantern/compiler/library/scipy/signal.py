"""`scipy.signal`: convolution and linear filters."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from lantern.compiler.library.numpy.operands import axis_of, setting
from lantern.compiler.library.scipy.limits import in_any_order
from lantern.compiler.stage.real_only import admit_complex
from lantern.compiler.stage.rules import declare

admit_complex(signal.convolve, signal.lfilter)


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
        excess = np.subtract(a.shape, b.shape)
        if np.any(excess > 0) and np.any(excess < 0):
            raise ValueError("in the mode 'valid', one input must be at least as large as the other along each axis")
    return _full(a, b) if mode == "full" else _full(a, b)[_middle(a.shape, b.shape, mode)].copy()


@declare(compiled=True)
def _filter(b: Any, a: Any, has_feedback: Any, x: Any, delays: Any, y: Any) -> None:
    """Along the last axis, in the transposed direct form II. The last of the delays stays zero."""
    if x.ndim > 1:
        for row in range(len(x)):
            _filter(b, a, has_feedback, x[row], delays[row], y[row])
        return
    for i in range(len(x)):
        given = x[i]
        y[i] = found = delays[0] + b[0] * given
        for k in range(1, len(b)):
            fed = delays[k] + b[k] * given
            delays[k - 1] = fed - a[k] * found if has_feedback else fed  # without it, a NaN passes


@declare(signal.lfilter, compiled=True, split="arrays")
def _lfilter(b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.asarray(x)
    if b.ndim != 1 or a.ndim != 1 or b.size == 0 or a.size == 0 or x.ndim == 0:
        raise ValueError("`b` and `a` must be vectors that are not empty, and `x` must have an axis")
    dtype = np.result_type(b, a, x) if zi is None else np.result_type(b, a, x, np.asarray(zi))
    if dtype.kind not in "fc":
        raise NotImplementedError(f"`lfilter` does not compute in {dtype}")
    if len(a) > 1 and a[0] == 0:
        raise ValueError("`a[0]` must not be zero")
    axis, taps = axis_of(axis, x.ndim), np.zeros((2, max(len(a), len(b))), dtype)
    taps[0, : len(b)], taps[1, : len(a)] = b, a
    taps, x = taps / taps[1, 0], np.moveaxis(np.asarray(x, dtype), axis, -1)
    y, delays = np.empty(x.shape, dtype), np.zeros((*x.shape[:-1], taps.shape[1]), dtype)
    if zi is not None:
        if np.ndim(zi) != x.ndim or np.shape(zi)[axis] != taps.shape[1] - 1:
            raise ValueError(f"`zi` must have as many axes as `x`, and {taps.shape[1] - 1} delays along `axis`")
        delays[..., :-1] = np.moveaxis(np.asarray(zi), axis, -1)
    _filter(taps[0], taps[1], len(a) > 1, x, delays, y)
    y = in_any_order(np.moveaxis(y, -1, axis).copy())
    return y if zi is None else (y, in_any_order(np.moveaxis(delays[..., :-1], -1, axis).copy()))
