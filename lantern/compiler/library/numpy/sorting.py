"""Sorting. It is always stable, which every `kind` allows; a derivative follows each element to its place."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.operands import ARRAYS, axis_of, unsupported
from lantern.compiler.library.numpy.rows import as_rows, flattened, from_rows
from lantern.compiler.library.numpy.search_kernels import has_kernels_for, sorted_by_kernel
from lantern.compiler.library.slopes import derivative_order, detached
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.outputs import natively
from lantern.compiler.stage.rules import declare

_LONGEST_INSERTED = 24
_LONGEST_INLINE = 7  # of the rows that a kernel could sort
_MOST_DEALS = 4  # of one element, after which the numbers are too unevenly spread for buckets


@declare(compiled=True)
def precedes(a: Any, b: Any) -> Any:
    """NumPy's order, in which NaN comes last."""
    if np.iscomplexobj(a):
        return _precedes_by_parts(a, b)
    return (a < b) | ((b != b) & (a == a))


@declare(compiled=True)
def precedence(a: Any, b: Any) -> Any:
    """The same as 1 or 0. Unlike booleans, integers are combined without a branch."""
    return np.intp(precedes(a, b)) if np.iscomplexobj(a) else np.intp(~(a >= b)) & np.intp(a == a)


@declare(compiled=True)
def _precedes_by_parts(a: Any, b: Any) -> Any:
    """Those with a NaN come last, by which of the parts it is in."""
    first, second = 2 * np.isnan(a.real) + np.isnan(a.imag), 2 * np.isnan(b.real) + np.isnan(b.imag)
    is_tie = (a.real == b.real) | (first >= 2)
    return (first < second) | ((first == second) & ((a.real < b.real) | (is_tie & (a.imag < b.imag))))


@declare(compiled=True)
def _part(lines: Any, start: Any, stop: Any) -> Any:
    """`lines` are the keys, then their places if those are wanted. They move together."""
    return tuple([line[start:stop] for line in lines])


@declare(compiled=True)
def _move(source: Any, origin: Any, target: Any, place: Any) -> None:
    for given, taken in zip(source, target, strict=True):
        taken[place] = given[origin]


@declare(compiled=True)
def _insert_each(lines: Any) -> None:
    """Quick if no element is far from its place."""
    keys = lines[0]
    for end in range(1, len(keys)):
        held, gap = [line[end] for line in lines], end
        while gap > 0 and precedes(held[0], keys[gap - 1]):
            _move(lines, gap - 1, lines, gap)
            gap -= 1
        for line, element in zip(lines, held, strict=True):
            line[gap] = element


@declare(compiled=True)
def _merge_sort(lines: Any, spare: Any) -> None:
    keys, count, run = lines[0], len(lines[0]), 1
    while run < count:
        for start in range(0, count, 2 * run):
            middle, stop = min(start + run, count), min(start + 2 * run, count)
            left, right = start, middle
            for target in range(start, stop):
                takes_right = int(left == middle or (right < stop and bool(precedes(keys[right], keys[left]))))
                _move(lines, right if takes_right else left, spare, target)
                left, right = left + 1 - takes_right, right + takes_right
        _move(spare, slice(count), lines, slice(count))
        run *= 2


@declare(compiled=True)
def _heights(keys: Any) -> Any:
    """Numbers that never fall as the keys rise. They are halved so that no difference overflows."""
    return np.where(keys == keys, keys.real.astype(np.float64) * 0.5, np.inf)


@declare(compiled=True)
def _choose_buckets(keys: Any, buckets: Any) -> Any:
    """As many as there are keys, of equal widths. Gives whether that tells any keys apart."""
    heights = _heights(keys)
    low = np.min(np.where(heights > -np.inf, heights, np.inf))
    high = np.max(np.where(heights < np.inf, heights, -np.inf))
    last = min(len(keys), 2**31) - 1  # vectors convert to 32 bits only
    scale = last / (high - low)
    buckets[: len(keys)] = np.clip((_heights(keys) - low) * scale, 0, last)
    return 0 < scale < np.inf


@declare(compiled=True)
def _deal(lines: Any, spare: Any, buckets: Any, ends: Any) -> None:
    """A counting sort by bucket, which leaves where each one ends."""
    count, filled = len(lines[0]), np.intp(0)
    ends[:count] = 0
    for index in range(count):
        ends[buckets[index]] += 1
    for bucket in range(count):
        ends[bucket], filled = filled, filled + ends[bucket]
    for index in range(count):
        place = ends[buckets[index]]
        ends[buckets[index]] = place + 1
        _move(lines, index, spare, place)
    _move(spare, slice(count), lines, slice(count))


@declare(compiled=True)
def _sort_rows(matrices: Any) -> None:
    """Deals the keys into buckets by value, and again each bucket that is large. Insertion then finishes them all."""
    height, count = matrices[0].shape
    room = count if count > _LONGEST_INSERTED else 0
    spare = tuple([np.empty(room, matrix.dtype) for matrix in matrices])
    buckets, ends = np.empty(room, np.int32), np.empty(room, np.intp)
    pending = np.empty((room // _LONGEST_INSERTED + 1, 3), np.intp)
    for row in range(height):
        lines = tuple([matrix[row] for matrix in matrices])
        pending[0, 0], pending[0, 1], pending[0, 2], waiting = 0, count, 0, int(room > 0)
        while room > 0 and waiting:
            waiting -= 1
            start, stop, deals = pending[waiting, 0], pending[waiting, 1], pending[waiting, 2]
            part = _part(lines, start, stop)
            if not np.any(precedes(part[0][1:], part[0][:-1])):
                continue
            if deals == _MOST_DEALS or not _choose_buckets(part[0], buckets):
                _merge_sort(part, spare)
                continue
            _deal(part, spare, buckets, ends)
            first = start
            for bucket in range(stop - start):
                end = start + ends[bucket]
                if end - first > _LONGEST_INSERTED:
                    pending[waiting, 0], pending[waiting, 1], pending[waiting, 2] = first, end, deals + 1
                    waiting += 1
                first = end
        _insert_each(lines)


@declare(compiled=True)
def order_of_rows(rows: Any) -> Any:
    order = np.empty(rows.shape, np.intp)
    order[:] = np.arange(rows.shape[1])
    _sort_rows((detached(rows).copy(), order))  # detached, so that moving them costs the backward pass nothing
    return order


@declare(compiled=True)
def sorted_rows(rows: Any) -> Any:
    if derivative_order() and rows.dtype.kind in "fc":
        return rows[np.arange(len(rows))[:, None], order_of_rows(rows)]
    if not has_kernels_for(rows):
        found = rows.copy()
        _sort_rows((found,))
    elif rows.shape[1] > _LONGEST_INLINE:
        found = sorted_by_kernel(rows)
    else:
        found = rows.copy()
        for row in found:
            _insert_each((row,))
    return found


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
