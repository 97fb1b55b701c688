"""Medians and quantiles. Equal elements rank by position, and a derivative goes to those that are chosen."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.rows import as_rows, flattened, one_per_row, shaped
from lantern.compiler.library.slopes import derivative_order, detached
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _partition(keys: Any, places: Any, low: int, high: int, pivot: int) -> int:
    """Gives where the pivot ends up. Ties go to both sides, by place if there are `places`, so this stays linear."""
    _swap(keys, places, pivot, high)
    key, boundary = keys[high], np.intp(low)
    for index in range(low, high):
        wins_tie = index & 1 == 0 if places is None else places[index] < places[high]
        is_lower = np.intp(keys[index] < key) | (np.intp(keys[index] == key) & np.intp(wins_tie))
        _swap(keys, places, index, boundary)
        boundary += is_lower
    _swap(keys, places, high, boundary)
    return int(boundary)


@declare(compiled=True)
def _swap(keys: Any, places: Any, a: Any, b: Any) -> None:
    keys[a], keys[b] = keys[b], keys[a]
    if places is not None:
        places[a], places[b] = places[b], places[a]


@declare(compiled=True)
def _settle(keys: Any, places: Any, is_settled: Any, rank: Any) -> None:
    """Quickselect, within the gap that the pivots of earlier ranks have left."""
    low = high = int(rank)
    while low > 0 and not is_settled[low - 1]:
        low -= 1
    while high < len(keys) - 1 and not is_settled[high + 1]:
        high += 1
    scramble = 1
    while not is_settled[rank]:
        scramble = scramble * 48271 % 2147483647
        boundary = _partition(keys, places, low, high, low + scramble % (high - low + 1))
        is_settled[boundary] = True
        low, high = (boundary + 1, high) if boundary < rank else (low, boundary - 1)


@declare(compiled=True)
def _ranked(rows: Any, ranks: Any) -> Any:
    """For each rank and row: the element that sorting would put there, or NaN if the row has one."""
    follows_places = derivative_order() > 0 and rows.dtype.kind == "f"
    constant, wanted = detached(rows), flattened(ranks)
    has_nan = np.any(np.isnan(constant), 1)
    chosen = np.empty((len(wanted), len(rows)), np.intp if follows_places else rows.dtype)
    for row in range(len(rows)):
        keys, is_settled = constant[row].copy(), np.full(rows.shape[1], has_nan[row])  # a NaN settles every rank
        places = np.arange(len(keys)) if follows_places else None
        for index in range(len(wanted)):
            if not is_settled[wanted[index]]:
                _settle(keys, places, is_settled, wanted[index])
            chosen[index, row] = (keys if places is None else places)[wanted[index]]
    found = rows[np.arange(len(rows)), chosen] if follows_places else chosen
    if rows.dtype.kind == "f":
        found = np.where(has_nan, np.nan, found)
    return shaped(found, (*ranks.shape, len(rows)))


@declare(np.median, compiled=True, split="arrays")
def _median(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    rows = as_rows(a, axis)
    count = rows.shape[1]
    if count == 0:
        return one_per_row(np.mean(rows, 1), a, axis, keepdims)
    middle = _ranked(rows, np.array([(count - 1) // 2, count // 2]))
    return one_per_row(np.mean(middle[: 2 - count % 2], 0), a, axis, keepdims)


@declare(np.nanmedian, compiled=True, split="arrays")
def _nanmedian(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    rows = as_rows(a, axis)
    found = np.empty(len(rows), a.dtype if a.dtype.kind == "f" else np.float64)
    for index, row in enumerate(rows):
        found[index] = np.median(row[row == row])
    return one_per_row(found, a, axis, keepdims)


@declare()
def _require_linear(method: Any) -> None:
    if static(method, "`method`") != "linear":
        refuse(f"`method={method!r}` is not supported", "leave it out, or index the result of `np.sort`")


@declare(compiled=True)
def _interpolated(a: Any, q: Any, axis: Any, keepdims: Any, adapts: Any) -> Any:
    """A `q` that the user gave as a Python number `adapts` to the dtype of `a`."""
    a = np.asarray(a)
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("Quantiles must be in the range [0, 1], and percentiles in the range [0, 100]")
    if q.ndim > 2:
        raise ValueError("q must be a scalar or 1d")
    rows = as_rows(a, axis)
    last = rows.shape[1] - 1
    if last < 0:
        raise IndexError("index -1 is out of bounds for axis 0 with size 0")
    rank = np.asarray(last * q)
    if rank.dtype.kind != "f":
        return one_per_row(_ranked(rows, rank), a, axis, keepdims)
    below = np.minimum(rank.astype(np.intp), last)
    low, high = _ranked(rows, np.array([below, np.minimum(below + 1, last)]))
    part = float(rank - below) if adapts else np.asarray(rank - below, rank.dtype)[..., None]
    found = np.where(part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part))
    return one_per_row(found, a, axis, keepdims)


@declare(np.quantile, compiled=True, split="arrays")
def _quantile(a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False) -> Any:
    _require_linear(method)
    return _interpolated(a, np.asarray(q), axis, keepdims, type(q) in (int, float))


@declare(np.percentile, compiled=True, split="arrays")
def _percentile(a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False) -> Any:
    _require_linear(method)
    return _interpolated(a, np.divide(q, 100), axis, keepdims, type(q) in (int, float))


@declare(np.nanquantile, compiled=True, split="arrays")
def _nanquantile(a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False) -> Any:
    a = np.asarray(a)
    if a.dtype.kind != "f":
        return np.quantile(a, q, axis, method=method, keepdims=keepdims)
    rows = as_rows(a, axis)
    found = np.empty(
        (*np.shape(q), len(rows)), a.dtype if type(q) in (int, float) else np.result_type(a, np.asarray(q))
    )
    for index, row in enumerate(rows):
        known = row[row == row]
        found[..., index] = np.quantile(known if len(known) else np.full(1, np.nan, a.dtype), q, method=method)
    return one_per_row(found, a, axis, keepdims)


@declare(np.nanpercentile, compiled=True, split="arrays")
def _nanpercentile(a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False) -> Any:
    return _nanquantile(
        a, q / 100 if type(q) in (int, float) else np.divide(q, 100), axis, method=method, keepdims=keepdims
    )
