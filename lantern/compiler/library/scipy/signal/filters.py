"""Linear filters, and the analytic signal."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from lantern.compiler.library.numpy import fft
from lantern.compiler.library.numpy.operands import axis_of
from lantern.compiler.library.scipy.limits import in_any_order, refuse_use
from lantern.compiler.stage.real_only import admit_complex
from lantern.compiler.stage.rules import declare

admit_complex(signal.lfilter, signal.hilbert, signal.freqz)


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


@declare(signal.hilbert, compiled=True, split="arrays")
def _hilbert(x: Any, N: Any = None, axis: Any = -1) -> Any:
    x = np.asarray(x)
    if np.iscomplexobj(x):
        raise ValueError("the signal must be real")
    half, count = fft.rfft(x, N, axis), x.shape[axis] if N is None else N
    np.moveaxis(half, axis, -1)[..., 1 : (count + 1) // 2] *= 2
    return in_any_order(fft.ifft(half, count, axis))


@declare(signal.freqz, compiled=True, split="arrays")
def _freqz(
    b: Any,
    a: Any = 1,
    worN: Any = 512,
    whole: Any = False,
    plot: Any = None,
    fs: Any = 2 * np.pi,
    include_nyquist: Any = False,
) -> Any:
    b, a, points = np.atleast_1d(b), np.atleast_1d(a), np.asarray(512 if worN is None else worN)
    if plot is not None or b.ndim != 1 or a.ndim != 1:
        refuse_use("signal.freqz", "`plot` or a stack of filters", "call it for each filter, and plot outside")
    if _is_narrow(b) or _is_narrow(a) or _is_narrow(points):
        refuse_use("signal.freqz", "single precision", "convert the operands to float64")
    if points.ndim == 0 and points.dtype.kind in "iu":
        if points < 0:
            raise ValueError(f"worN must be nonnegative, got {worN}")
        angles = np.linspace(0, 2 * np.pi if whole else np.pi, int(points), bool(include_nyquist and not whole))
    else:
        angles = 2 * np.pi * np.atleast_1d(points) / fs
    delay = np.exp(-1j * angles)
    return angles * (fs / (2 * np.pi)), np.polyval(b[::-1], delay) / np.polyval(a[::-1], delay)


@declare(compiled=True)
def _is_narrow(x: Any) -> Any:
    return x.dtype in (np.float32, np.complex64)
