"""Filters in second-order sections, steady states, and filtering forwards and then backwards."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from lantern.compiler.library.numpy.operands import axis_of, setting
from lantern.compiler.library.scipy.limits import in_any_order, refuse_if, refuse_use
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _floats(x: Any) -> Any:
    return x if x.dtype.kind == "f" else x.astype(float)


@declare(signal.lfilter_zi, compiled=True, split="arrays")
def _lfilter_zi(b: Any, a: Any) -> Any:
    b, a = np.atleast_1d(b), np.atleast_1d(a)
    if b.ndim != 1 or a.ndim != 1 or a.size == 0 or max(a.size, b.size) < 2:
        raise ValueError("`b` and `a` must be vectors, and one must have two coefficients")
    if b.dtype.kind != "f" and a.dtype.kind != "f":
        refuse_use("signal.lfilter_zi", "integers alone", "write the coefficients as floats")
    refuse_if(a[0] == 0, "`lfilter_zi` of a denominator that starts with zero is not supported", "drop the zero")
    taps = np.zeros((2, max(len(a), len(b))), np.result_type(a, b))
    taps[0, : len(b)], taps[1, : len(a)] = b, a
    taps = taps / taps[1, 0]
    if taps[1].sum() == 0:
        raise np.linalg.LinAlgError("Singular matrix")
    # Under a constant input, each delay holds the sum of what the later taps feed it.
    gain = taps[0].sum() / taps[1].sum()
    return np.cumsum((taps[0] - gain * taps[1])[:0:-1])[::-1].copy()


@declare(compiled=True)
def _check_sections(sos: Any, is_normalised: bool) -> None:
    if sos.ndim != 2 or sos.shape[1] != 6 or (is_normalised and not np.all(sos[:, 3] == 1)):
        raise ValueError("`sos` must have 6 columns, with ones in the fourth")


@declare(signal.sosfilt_zi, compiled=True, split="arrays")
def _sosfilt_zi(sos: Any) -> Any:
    sos = _floats(np.asarray(sos))
    _check_sections(sos, False)
    delays, gain = np.empty((len(sos), 2), sos.dtype), sos.dtype.type(1)
    for n in range(len(sos)):
        delays[n] = gain * _lfilter_zi(sos[n, :3], sos[n, 3:])
        gain *= sos[n, :3].sum() / sos[n, 3:].sum()
    return delays


@declare(signal.sosfilt, compiled=True, split="arrays")
def _sosfilt(sos: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    sos, x = np.atleast_2d(sos), np.asarray(x)
    _check_sections(sos, True)
    dtype = np.result_type(sos, x) if zi is None else np.result_type(sos, x, np.asarray(zi))
    if dtype.kind != "f":
        raise NotImplementedError(f"`sosfilt` does not compute in {dtype}")
    axis = axis_of(axis, x.ndim)
    y, delays = x.astype(dtype), np.zeros((len(sos), *x.shape[:axis], 2, *x.shape[axis + 1 :]), dtype)
    if zi is not None:
        if np.shape(zi) != delays.shape:
            raise ValueError(f"`zi` must have the shape {delays.shape}")
        delays[...] = zi
    for n in range(len(sos)):
        y[...], delays[n] = signal.lfilter(sos[n, :3], sos[n, 3:], y, axis, delays[n])
    return in_any_order(y) if zi is None else (in_any_order(y), in_any_order(delays))


@declare(compiled=True)
def _extended(x: Any, padtype: Any, padlen: Any, taps: Any) -> Any:
    """Along the last axis. Also gives the length of each margin."""
    if setting(padtype, "`padtype`") not in ("even", "odd", "constant", None):
        raise ValueError("`padtype` must be 'even', 'odd', 'constant' or None")
    edge = 0 if padtype is None else max(3 * taps if padlen is None else padlen, 0)
    if x.shape[-1] <= edge:
        raise ValueError(f"the input must be longer than `padlen`, which is {edge}")
    before, after = x[..., edge:0:-1], x[..., -2 : -edge - 2 : -1]
    if padtype == "odd":
        before, after = 2 * x[..., :1] - before, 2 * x[..., -1:] - after
    elif padtype == "constant":
        before, after = np.broadcast_to(x[..., :1], before.shape), np.broadcast_to(x[..., -1:], after.shape)
    return np.concatenate((before, x, after), -1), edge


@declare(compiled=True)
def _trimmed(y: Any, edge: Any, axis: Any) -> Any:
    return in_any_order(np.moveaxis(y[..., edge : y.shape[-1] - edge], -1, axis).copy())


@declare(signal.filtfilt, compiled=True, split="arrays")
def _filtfilt(
    b: Any, a: Any, x: Any, axis: Any = -1, padtype: Any = "odd", padlen: Any = None, method: Any = "pad"
) -> Any:
    if setting(method, "`method`") == "gust":
        refuse_use("signal.filtfilt", "`method='gust'`", "leave it out")
    if method != "pad":
        raise ValueError("`method` must be 'pad' or 'gust'")
    b, a = np.atleast_1d(b), np.atleast_1d(a)
    y, edge = _extended(np.moveaxis(np.asarray(x), axis, -1), padtype, padlen, max(len(a), len(b)))
    steady = _lfilter_zi(b, a)
    forth = signal.lfilter(b, a, y, -1, steady * y[..., :1])[0][..., ::-1]
    return _trimmed(signal.lfilter(b, a, forth, -1, steady * forth[..., :1])[0][..., ::-1], edge, axis)


@declare(signal.sosfiltfilt, compiled=True, split="arrays")
def _sosfiltfilt(sos: Any, x: Any, axis: Any = -1, padtype: Any = "odd", padlen: Any = None) -> Any:
    sos = np.atleast_2d(sos)
    _check_sections(sos, True)
    taps = 2 * len(sos) + 1 - int(min(np.sum(sos[:, 2] == 0), np.sum(sos[:, 5] == 0)))
    y, edge = _extended(np.moveaxis(np.asarray(x), axis, -1), padtype, padlen, taps)
    steady = _sosfilt_zi(sos).reshape((len(sos), *(1,) * (y.ndim - 1), 2))
    forth = _sosfilt(sos, y, -1, steady * y[..., :1])[0][..., ::-1]
    return _trimmed(_sosfilt(sos, forth, -1, steady * forth[..., :1])[0][..., ::-1], edge, axis)
