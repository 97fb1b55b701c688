"""Finding the positions of elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.operands import ARRAYS, axis_of
from lantern.compiler.library.numpy.reductions import stored
from lantern.compiler.library.numpy.rows import as_rows, common_dtype, flattened, one_per_row, shaped
from lantern.compiler.library.numpy.search_kernels import (
    counted_marks,
    has_dense_rows,
    has_kernels_for,
    is_worth_listing,
    marked_columns,
    places_of_extremes,
)
from lantern.compiler.library.numpy.sorting import precedence
from lantern.compiler.library.slopes import detached
from lantern.compiler.library.targets import is_distributed, prefers_whole_arrays
from lantern.compiler.stage.rules import declare

_STRETCH, _LONG_ROW = 128, 512
_LONGEST_INLINE = 15  # of the rows that a kernel could search
_KEYS_AT_ONCE = 64


@declare(compiled=True)
def _stretch_with_extreme(row: Any, extreme: Any, is_no_better: Any) -> int:
    """Where the first such stretch starts. Vector lanes can find an extreme, but not its place."""
    best, found = row[0], 0
    for start in range(0, len(row), _STRETCH):
        candidate = extreme(row[start : start + _STRETCH])
        if not is_no_better(candidate, best) and best == best:
            best, found = candidate, start
    return found


@declare(compiled=True)
def _scan_rows(rows: Any, extreme: Any, is_no_better: Any, tries_stretches: bool) -> Any:
    found = np.empty(len(rows), np.intp)
    for row in range(len(rows)):
        best, place = rows[row, 0], 0
        start, stop = 0, rows.shape[1]
        if tries_stretches and stop >= _LONG_ROW:
            start = _stretch_with_extreme(rows[row], extreme, is_no_better)
            stop = min(start + _STRETCH, stop)
        for column in range(start, stop):
            if not is_no_better(rows[row, column], best) and best == best:
                best, place = rows[row, column], column
        found[row] = place
    return found


@declare(compiled=True)
def _places_by_reductions(rows: Any, extreme: Any) -> Any:
    """Workers can share these out along either axis."""
    is_best = (rows == extreme(rows, axis=1, keepdims=True)) | (rows != rows)
    return np.where(is_best, np.arange(rows.shape[1]), rows.shape[1]).min(axis=1)


@declare(compiled=True)
def _first_extreme(a: Any, axis: Any, keepdims: Any, extreme: Any, is_no_better: Any) -> Any:
    """A NaN beats every number."""
    a = np.asarray(a)
    if axis is not None:
        axis = axis_of(axis, max(a.ndim, 1))
    axis = axis if a.ndim else None
    rows = detached(as_rows(a, axis))
    if rows.shape[1] == 0:
        raise ValueError("attempt to get argmax or argmin of an empty sequence")
    if is_distributed():
        found = _places_by_reductions(rows, extreme)
    elif not (has_kernels_for(rows) and has_dense_rows(rows)):
        found = _scan_rows(rows, extreme, is_no_better, not prefers_whole_arrays())
    elif rows.shape[1] > _LONGEST_INLINE:
        found = places_of_extremes(rows, extreme is np.max)
    else:
        found = _scan_rows(rows, extreme, is_no_better, False)
    return one_per_row(found, a, axis, keepdims)


@declare(np.argmax, method=(ARRAYS, "argmax"), compiled=True, split="arrays", folds=True)
def _argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return stored(_first_extreme(a, axis, keepdims, np.max, np.less_equal), out)


@declare(np.argmin, method=(ARRAYS, "argmin"), compiled=True, split="arrays", folds=True)
def _argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return stored(_first_extreme(a, axis, keepdims, np.min, np.greater_equal), out)


@declare(compiled=True)
def _goes_after(key: Any, probe: Any, after_equals: Any) -> Any:
    probe = probe.astype(key.dtype)
    return 1 - precedence(key, probe) if after_equals else precedence(probe, key)


@declare(compiled=True)
def _insertion_points(ranked: Any, keys: Any, after_equals: Any) -> Any:
    """Several searches halve their ranges in step and without branches, so that none waits for its last probe."""
    found = np.zeros(len(keys), np.intp)
    if prefers_whole_arrays() or is_distributed():  # each search has a thread, or a worker, of its own
        for index in range(len(keys)):
            found[index] = _insertion_point(ranked, keys[index], after_equals)
        return found
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        stop, width = min(start + _KEYS_AT_ONCE, len(keys)), len(ranked) + 1
        while width > 1:
            half = width >> 1
            probes = ranked[half - 1 :]
            for index in range(start, stop):
                found[index] += half & -_goes_after(keys[index], probes[found[index]], after_equals)
            width -= half
    return found


@declare(compiled=True)
def _insertion_point(ranked: Any, key: Any, after_equals: Any) -> Any:
    low, high = 0, len(ranked)
    while low < high:
        middle = (low + high) >> 1
        if _goes_after(key, ranked[middle], after_equals):
            low = middle + 1
        else:
            high = middle
    return np.intp(low)


@declare(np.searchsorted, method=(np.ndarray, "searchsorted"), compiled=True, split="arrays")
def _searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    if side not in ("left", "right"):
        raise ValueError("search side must be 'left' or 'right'")
    if a.ndim != 1:
        raise ValueError("the array to search must have one axis")
    dtype = common_dtype(a, v)
    if v.ndim == 0:
        return _insertion_point(a, v[()].astype(dtype), side == "right")
    return shaped(_insertion_points(a, np.asarray(flattened(v), dtype), side == "right"), v.shape)


@declare(np.digitize, compiled=True, split="arrays")
def _digitize(x: Any, bins: Any, right: Any = False) -> Any:
    bins = np.asarray(bins)
    if bins.ndim != 1:
        raise ValueError("bins must have one axis")
    side: Any = "left" if right else "right"
    # Only bins that are known to go the other way count against a direction, so a NaN passes, as in NumPy.
    changes = np.flatnonzero(bins != bins[:1])
    rises = len(changes) == 0 or bool(bins[0] < bins[changes[0]])
    if np.any(bins[:-1] > bins[1:] if rises else bins[:-1] < bins[1:]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    found = np.searchsorted(bins[:: 1 if rises else -1], x, side)
    return found if rises else len(bins) - found


@declare(compiled=True)
def _listed_inline(rows: Any) -> Any:
    """Every position is written, and the next overwrites it unless it is marked. So nothing has to be predicted."""
    total = int(np.sum(rows))
    columns, count = np.empty(total, np.int64), np.int64(0)
    for row in rows:
        for column in range(len(row)):
            if count < total:
                columns[count] = column
                count += row[column]
    return columns


@declare(compiled=True)
def _marked_rows(rows: Any, total: Any) -> Any:
    lines, count = np.empty(total, np.int64), np.int64(0)
    for line, row in enumerate(rows):
        first, count = count, count + np.sum(row)
        lines[first:count] = line
    return lines


@declare(np.nonzero, method=(np.ndarray, "nonzero"), compiled=True, split="arrays")
def _nonzero(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim == 0:
        raise ValueError("Calling nonzero on 0d arrays is not allowed.")
    marks, width = flattened(a if a.dtype == bool else a != 0), a.shape[-1]
    is_one_row = a.ndim == 1 or is_distributed()
    rows = marks[None] if is_one_row else marks.reshape(len(marks) // max(width, 1), width)
    columns = marked_columns(rows, counted_marks(rows)) if is_worth_listing(rows) else _listed_inline(rows)
    if a.ndim == 1:
        return (columns,)
    lines = columns // max(width, 1) if is_one_row else _marked_rows(rows, len(columns))
    coordinates: Any = (columns % max(width, 1) if is_one_row else columns,)
    for size in a.shape[-2:0:-1]:
        coordinates, lines = (lines % size, *coordinates), lines // size
    return lines, *coordinates


@declare(np.flatnonzero, compiled=True, split="arrays")
def _flatnonzero(a: Any) -> Any:
    return np.nonzero(flattened(a))[0]


@declare(np.argwhere, compiled=True, split="arrays")
def _argwhere(a: Any) -> Any:
    if np.ndim(a) == 0:
        return np.empty((int(a != 0), 0), np.intp)
    return np.nonzero(a)[0][:, None] if np.ndim(a) == 1 else np.array(np.nonzero(a)).T
