"""Sums, extremes, counts and diagonals of sparse matrices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import literal
from lantern.compiler.library.numpy.operands import axes_of
from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.library.scipy.sparse.diagonals import columns_on
from lantern.compiler.library.scipy.sparse.entries import (
    Entries,
    canonical,
    changed,
    in_format,
    kept,
    times_dense,
    to_dense,
    transposed,
    without_dropped,
    without_zeros,
)
from lantern.compiler.library.scipy.sparse.objects import (
    ALL,
    COMPRESSED,
    COO,
    MATRICES,
    class_like,
    dense_like,
    entries_of,
    fitting_dtype,
    made,
)
from lantern.compiler.library.scipy.sparse.tidying import present_entries, tidied_entries
from lantern.compiler.library.targets import is_distributed
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.reductions import identity_of
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.outputs import natively, throw
from lantern.compiler.stage.rules import declare


@declare()
def _axis(axis: Any, ndim: int) -> int | None:
    """None for all."""
    given = static(axis, "an axis")
    if given is not None and not all(
        -ndim <= natively(int, n) < ndim for n in (given if type(given) is tuple else [given])
    ):
        throw(ValueError, "axis out of range for ndim")
    axes = axes_of(given, ndim)
    return None if len(axes) == ndim else axes[0]


@declare(compiled=True)
def _as_line(x: Any, axis: int, vector: Any) -> Any:
    """A matrix keeps the axis that it is reduced along."""
    return dense_like(x, np.expand_dims(vector, axis)) if isinstance(x, MATRICES) else vector


@declare(compiled=True)
def sums_along(e: Any, axis: int) -> Any:
    e = transposed(e) if axis == 0 else e
    return times_dense(e, np.ones((e.shape[1], 1), np.sum(e.values[:0]).dtype))[:, 0]


@declare(compiled=True)
def _no_output(out: Any) -> None:
    if out is not None:
        refuse_use("sparse", "`out`", "assign the result")


@declare(method=(ALL, "sum"), compiled=True)
def _sum(x: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    _no_output(out)
    axis = _axis(axis, x.ndim)
    if axis is None:
        return np.sum(tidied_entries(x).values, dtype=dtype)
    found = sums_along(present_entries(x), axis)
    return _as_line(x, axis, found if dtype is None else found.astype(dtype))


@declare(method=(ALL, "mean"), compiled=True)
def _mean(x: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    _no_output(out)
    axis = _axis(axis, x.ndim)
    floats = x if x.dtype.kind == "f" else x.astype(np.float64)
    found = (floats * (1.0 / (math.prod(x.shape) if axis is None else x.shape[axis]))).sum(axis)
    return found if dtype is None else found.astype(dtype)


@declare(compiled=True)
def _lines(x: Any, axis: int) -> Any:
    """The canonical entries, with a row for each result of a reduction."""
    if x.shape[axis] == 0:
        raise ValueError("zero-size array to reduction operation")
    if x.format == ("csc", "csr")[axis]:
        return transposed(tidied_entries(x)) if axis == 0 else tidied_entries(x)
    return canonical(in_format(transposed(entries_of(x)) if axis == 0 else entries_of(x), "csr"))


@declare()
def _loser(dtype: np.dtype, is_maximum: bool) -> Any:
    return literal(identity_of(ew.maximum if is_maximum else ew.minimum, dtype))


@declare(compiled=True)
def _extremes_across(e: Any, of_two: Any, explicit: Any) -> Any:
    """Of each column, with the entries left in their rows."""
    counts, zero = np.bincount(e.columns, minlength=e.shape[1]), e.values.dtype.type(0)
    found = np.full(e.shape[1], _loser(e.values.dtype, of_two is np.maximum), e.values.dtype)
    of_two.at(found, e.columns, e.values)
    return np.where(counts == 0, zero, found if explicit else np.where(counts < e.shape[0], of_two(found, zero), found))


def _define_extreme(name: str, reduce: Any, of_two: Any) -> None:
    @declare(method=(COMPRESSED + COO, name), compiled=True)
    def extreme(x: Any, axis: Any = None, out: Any = None, *, explicit: Any = False) -> Any:
        if out is not None:
            raise ValueError("a sparse matrix takes no `out`")
        axis, zero = _axis(axis, x.ndim), x.dtype.type(0)
        if axis is None and 0 in x.shape:
            raise ValueError("zero-size array to reduction operation")
        is_across_workers = (
            is_distributed() and axis is not None and x.format == ("csr", "csc")[axis] and x.shape[axis] > 0
        )
        e = tidied_entries(x) if axis is None or is_across_workers else _lines(x, axis)
        e = without_dropped(e) if explicit else e

        def of(values: Any, room: Any) -> Any:
            if len(values) == 0:
                return zero
            return reduce(values) if explicit or len(values) == room else of_two(reduce(values), zero)

        if axis is None:
            return of(e.values, math.prod(x.shape))
        count = x.shape[1 - axis] if is_across_workers else e.shape[0]
        found = np.empty(count, x.dtype)
        if is_across_workers:
            found[:] = _extremes_across(transposed(e) if axis else e, of_two, explicit)
        else:
            for line in range(count):
                found[line] = of(e.values[e.rows[line] : e.rows[line + 1]], e.shape[1])
        places = np.arange(count, dtype=fitting_dtype(np.int32, (count,)))
        row = without_zeros(Entries(found, np.zeros_like(places), places, (1, count), "coo", True))
        if isinstance(x, MATRICES):
            return made(class_like(type(x), "coo"), transposed(row) if axis else row)
        return made(class_like(type(x), "coo"), row, 1)


def _define_place(name: str, find: Any, beats: Any) -> None:
    @declare(method=(COMPRESSED + COO, name), compiled=True)
    def place(x: Any, axis: Any = None, out: Any = None, *, explicit: Any = False) -> Any:
        if explicit:
            refuse_use("sparse", "`explicit` in `argmax` or `argmin`", "use those of `data`")
        if out is not None:
            raise ValueError("a sparse matrix takes no `out`")
        axis = _axis(axis, x.ndim)

        def of(values: Any, places: Any, room: Any) -> Any:
            if len(values) == 0:
                return 0
            best = int(find(values))
            if beats(values[best], 0) or len(values) == room:
                return int(places[best])
            first_gap = int(np.sum(places == np.arange(len(places))))
            return min(best, first_gap) if values[best] == 0 else first_gap

        if axis is None:
            if 0 in x.shape:
                raise ValueError("zero-size array to reduction operation")
            e = without_dropped(canonical(in_format(entries_of(x), "coo")))
            return of(e.values, e.rows.astype(np.int64) * e.shape[1] + e.columns, math.prod(x.shape))
        e = without_dropped(_lines(x, axis))
        found = np.empty(e.shape[0], int)
        for line in range(e.shape[0]):
            span = slice(e.rows[line], e.rows[line + 1])
            found[line] = of(e.values[span], e.columns[span], e.shape[1])
        return _as_line(x, axis, found)


_define_extreme("max", np.max, np.maximum)
_define_extreme("min", np.min, np.minimum)
_define_extreme("nanmax", np.nanmax, np.fmax)
_define_extreme("nanmin", np.nanmin, np.fmin)
_define_place("argmax", np.argmax, np.greater)
_define_place("argmin", np.argmin, np.less)


@declare(attribute=(ALL, "nnz", "size"), compiled=True)
def _stored_count(x: Any) -> Any:
    if x.format == "dia":
        first, stop = columns_on(x.offsets, x.data.shape[1], x.shape)
        return int(np.sum(stop - first))
    e = present_entries(x)
    return len(e.values) - (0 if e.dropped is None else int(np.count_nonzero(e.dropped)))


@declare(compiled=True)
def _counts(e: Any, marks: Any, axis: int) -> Any:
    return sums_along(changed(e, values=marks), axis)


@declare(method=(MATRICES, "getnnz"), compiled=True)
def _get_count(x: Any, axis: Any = None) -> Any:
    if axis is None:
        return x.nnz
    if x.format == "dia":
        raise NotImplementedError("this format has no count along an axis")
    e, axis = without_dropped(present_entries(x)), _axis(axis, 2)
    if x.format == ("csc", "csr")[axis]:
        return np.diff(e.rows if axis else e.columns)
    return _counts(e, np.ones(len(e.values), bool), axis)


@declare(method=(ALL, "count_nonzero"), compiled=True)
def _count_nonzero(x: Any, axis: Any = None) -> Any:
    if x.format == "dia" and axis is not None:
        raise NotImplementedError("this format has no count along an axis")
    e, axis = tidied_entries(x), _axis(axis, x.ndim)
    return np.count_nonzero(e.values) if axis is None else _counts(e, e.values != 0, axis)


@declare(method=(ALL, "nonzero"), compiled=True)
def _nonzero(x: Any) -> Any:
    e = present_entries(x)
    e = in_format(in_format(e, "csr") if x.format == "csc" else e, "coo")
    return (e.rows[e.values != 0], e.columns[e.values != 0])[2 - x.ndim :]


@declare(method=(ALL, "diagonal"), compiled=True)
def _diagonal(x: Any, k: Any = 0) -> Any:
    if x.ndim != 2:
        raise ValueError("diagonal requires two dimensions")
    e = in_format(entries_of(x), "coo")
    length = max(0, min(x.shape[0] + min(k, 0), x.shape[1] - max(k, 0)))
    on_it = kept(e, e.columns.astype(np.int64) - e.rows == k)
    return to_dense(changed(on_it, columns=np.zeros_like(on_it.columns), shape=(x.shape[0], 1)))[max(-k, 0) :, 0][
        :length
    ].copy()


declare(method=(ALL, "trace"), compiled=True)(lambda x, offset=0: x.diagonal(offset).sum())


@declare(method=(ALL, "__len__"), compiled=True)
def _length(x: Any) -> Any:
    if x.format == "dok":
        return x.nnz
    raise TypeError("sparse array length is ambiguous; use getnnz() or shape[0]")


@declare(method=(ALL, "__bool__"), compiled=True)
def _truth(x: Any) -> Any:
    if x.shape != (1, 1):
        raise ValueError("The truth value of an array with more than one element is ambiguous.")
    return x.nnz != 0
