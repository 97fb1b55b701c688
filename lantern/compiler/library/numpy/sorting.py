"""Sorting. It is always stable, which every `kind` allows; a derivative follows each element to its place."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.operands import ARRAYS, axis_of, unsupported
from lantern.compiler.library.numpy.rows import as_rows, flattened, from_rows
from lantern.compiler.library.slopes import detached
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.outputs import natively
from lantern.compiler.stage.rules import declare

_INSERTED_RUN = 8


@declare(compiled=True)
def precedes(a: Any, b: Any) -> Any:
    """NumPy's order, in which NaN comes last."""
    if np.iscomplexobj(a):
        return _precedes_by_parts(a, b)
    return (a < b) | ((b != b) & (a == a))


@declare(compiled=True)
def _precedes_by_parts(a: Any, b: Any) -> Any:
    """Those with a NaN come last, by which of the parts it is in."""
    first, second = 2 * np.isnan(a.real) + np.isnan(a.imag), 2 * np.isnan(b.real) + np.isnan(b.imag)
    is_tie = (a.real == b.real) | (first >= 2)
    return (first < second) | ((first == second) & ((a.real < b.real) | (is_tie & (a.imag < b.imag))))


@declare(compiled=True)
def _sort_runs(keys: Any, places: Any) -> None:
    for end in range(len(keys)):
        key, gap = keys[end], end
        while gap % _INSERTED_RUN and precedes(key, keys[gap - 1]):
            keys[gap], places[gap] = keys[gap - 1], places[gap - 1]
            gap -= 1
        keys[gap], places[gap] = key, end


@declare(compiled=True)
def _merge_runs(keys: Any, places: Any, merged_keys: Any, merged_places: Any, run: int) -> None:
    count = len(keys)
    for start in range(0, count, 2 * run):
        middle, stop = min(start + run, count), min(start + 2 * run, count)
        left, right = start, middle
        for target in range(start, stop):
            takes_right = int(left == middle or (right < stop and bool(precedes(keys[right], keys[left]))))
            source = right if takes_right else left
            merged_keys[target], merged_places[target] = keys[source], places[source]
            left, right = left + 1 - takes_right, right + takes_right


@declare(compiled=True)
def order_of_rows(rows: Any) -> Any:
    """A merge sort from the bottom up, back and forth between two buffers."""
    rows = detached(rows)  # so that moving its elements about costs the backward pass nothing
    count = rows.shape[1]
    order, keys, places = np.empty(rows.shape, np.intp), np.empty((2, count), rows.dtype), np.empty((2, count), np.intp)
    for row in range(len(rows)):
        keys[0] = rows[row]
        _sort_runs(keys[0], places[0])
        side, run = 0, _INSERTED_RUN
        while run < count:
            _merge_runs(keys[side], places[side], keys[1 - side], places[1 - side], run)
            side, run = 1 - side, 2 * run
        order[row] = places[side]
    return order


@declare(compiled=True)
def sorted_rows(rows: Any) -> Any:
    return rows[np.arange(len(rows))[:, None], order_of_rows(rows)]


@declare()
def _check_kind(kind: Any, stable: Any) -> None:
    natively(np.sort, [0], kind=static(kind, "`kind`"), stable=static(stable, "`stable`"))


@declare(np.sort, compiled=True, split="arrays")
def _sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    _check_kind(kind, stable)
    a = flattened(a) if axis is None else np.asarray(a)
    axis = 0 if axis is None else axis_of(axis, a.ndim)
    return from_rows(sorted_rows(as_rows(a, axis)), a, axis)


@declare(np.sort_complex, compiled=True, split="arrays")
def _sort_complex(a: Any) -> Any:
    found = np.sort(a)
    return np.asarray(found, None if np.iscomplexobj(found) else np.complex64 if found.itemsize < 4 else complex)


@declare(method=(np.ndarray, "sort"), compiled=True, split="arrays")
def _sort_in_place(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    a[...] = np.sort(a, axis_of(axis, a.ndim), kind, stable=stable)


@declare(np.argsort, method=(ARRAYS, "argsort"), compiled=True, split="arrays")
def _argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    _check_kind(kind, stable)
    a = flattened(a) if axis is None or np.ndim(a) == 0 else np.asarray(a)
    axis = 0 if axis is None else axis_of(axis, a.ndim)
    return from_rows(order_of_rows(as_rows(a, axis)), a, axis)


@declare(np.lexsort, compiled=True, split="arrays")
def _lexsort(keys: Any) -> Any:
    """Each sort keeps the order of the one before among equal elements, so the last key decides first."""
    if len(keys) == 0:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    if np.ndim(keys[0]) != 1:
        unsupported("`lexsort` is supported only for keys with one axis", "sort each line in a loop")
    order = np.arange(len(keys[0]))
    for key in keys:
        if np.shape(key) != order.shape:
            raise ValueError("all keys need to be the same shape")
        order = order[np.argsort(np.asarray(key)[order])]
    return order
