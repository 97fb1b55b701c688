"""Parts of sparse matrices."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import sparse

from lantern.compiler.library.scipy.limits import refuse_if, refuse_use
from lantern.compiler.library.scipy.sparse.attributes import present_entries
from lantern.compiler.library.scipy.sparse.entries import (
    Entries,
    changed,
    in_format,
    is_known_to_be_one,
    kept,
    transposed,
    values_at,
)
from lantern.compiler.library.scipy.sparse.objects import (
    ALL,
    COMPRESSED,
    MATRICES,
    class_like,
    dense_like,
    entries_of,
    made,
)
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import is_static

_MALFORMED = "the sparse matrix is malformed: its `indptr` decreases, or reaches beyond its indices"


@declare(compiled=True)
def _span(e: Any, first: Any, stop: Any) -> Any:
    """Where some rows are stored."""
    begin, end = int(e.rows[first]), int(e.rows[stop])
    if not 0 <= begin <= end <= len(e.values):
        raise ValueError(_MALFORMED)
    return slice(begin, end)


@declare(compiled=True)
def _with_rows(e: Any, places: Any, pointers: Any) -> Any:
    dropped = None if e.dropped is None else e.dropped[places]
    shape = len(pointers) - 1, e.shape[1]
    return Entries(e.values[places], pointers, e.columns[places], shape, "csr", e.is_canonical, dropped)


@declare(compiled=True)
def _run_of_rows(e: Any, first: Any, count: Any) -> Any:
    pointers = e.rows[first : first + count + 1] - e.rows[first]
    return changed(_with_rows(e, _span(e, first, first + count), pointers), shape=(count, e.shape[1]))


@declare(compiled=True)
def _listed_rows(e: Any, rows: Any) -> Any:
    starts, pointers = e.rows[rows].astype(np.int64), np.zeros(len(rows) + 1, np.int64)
    stops = e.rows[rows + 1]
    if np.any((starts < 0) | (starts > stops) | (stops > len(e.values))):
        raise ValueError(_MALFORMED)
    pointers[1:] = np.cumsum(stops - starts)
    if pointers[-1] > np.iinfo(e.rows.dtype).max:
        raise OverflowError("the sparse matrix has too many entries for 32-bit indices")
    places = np.repeat(starts - pointers[:-1], stops - starts) + np.arange(pointers[-1])
    return changed(_with_rows(e, places, pointers.astype(e.rows.dtype)), shape=(len(rows), e.shape[1]))


@declare()
def _is_everything(key: Any) -> bool:
    return isinstance(key, slice) and is_static(key) and key == slice(None)


@declare(compiled=True)
def _is_one(key: Any) -> Any:
    return isinstance(key, int | np.integer) or (isinstance(key, np.ndarray) and key.ndim == 0)


@declare(compiled=True)
def _place(key: Any, size: Any) -> Any:
    place = operator.index(key)
    if not -size <= place < size:
        raise IndexError(f"index ({place}) out of range")
    return place + size if place < 0 else place


@declare(compiled=True, split="arrays")
def _places(key: Any, size: Any) -> Any:
    if isinstance(key, slice):
        return np.arange(size)[key]
    places = np.asarray(key)
    if places.dtype == bool:
        if places.shape != (size,):
            raise IndexError(f"a mask of shape {places.shape} does not fit an axis of {size}")
        return np.flatnonzero(places)
    if places.dtype.kind not in "iu":
        refuse_if(places.size > 0, "a sparse matrix is indexed by floats", "convert them to integers")
    places = places.astype(np.int64)
    if np.any((places < -size) | (places >= size)):
        raise IndexError("an index is out of range")
    return np.where(places < 0, places + size, places)


@declare(compiled=True)
def _run(key: Any, size: Any) -> Any:
    """The first place and the count, or None if the key may take others than neighbours."""
    if _is_one(key):
        return _place(key, size), 1
    if not isinstance(key, slice) or key.step is not None:
        return None
    places = range(size)[key]
    return places.start, len(places)


@declare(compiled=True)
def _rows(e: Any, key: Any) -> Any:
    """All have the format "csr"."""
    if _is_everything(key):
        return e
    run = _run(key, e.shape[0])
    return _listed_rows(e, _places(key, e.shape[0]).flatten()) if run is None else _run_of_rows(e, *run)


@declare(compiled=True)
def _columns(e: Any, key: Any) -> Any:
    if _is_everything(key):
        return e
    run = _run(key, e.shape[1])
    if run is None:
        return in_format(transposed(_rows(transposed(in_format(e, "csc")), key)), "csr")
    first, count = run
    found = kept(e, (e.columns >= first) & (e.columns < first + count))
    return changed(found, columns=(found.columns - np.int64(first)).astype(e.columns.dtype), shape=(e.shape[0], count))


@declare(compiled=True)
def _block(e: Any, rows: Any, columns: Any) -> Any:
    if e.format == "csc":
        return transposed(_columns(_rows(transposed(e), columns), rows))
    return _columns(_rows(in_format(e, "csr"), rows), columns)


@declare(compiled=True)
def _element(e: Any, row: Any, column: Any) -> Any:
    if e.format == "coo":
        return np.sum(e.values[(e.rows == row) & (e.columns == column)], dtype=e.values.dtype)
    e, row, column = (transposed(e), column, row) if e.format == "csc" else (e, row, column)
    span, found = _span(e, row, row + 1), e.values.dtype.type(0)
    for n in range(span.start, span.stop):
        if e.columns[n] == column:
            found += e.values[n]
    return found


@declare(compiled=True)
def _elements(x: Any, e: Any, rows: Any, columns: Any) -> Any:
    rows, columns = np.broadcast_arrays(rows, columns)
    if rows.ndim != 1 or x.format == "coo":
        refuse_use("sparse", "these pairs of index arrays", 'use two vectors, or `np.ix_`, on the format "csr"')
    return dense_like(x, values_at(e, Entries(rows, rows.copy(), columns.copy(), e.shape, "coo")))


@declare(compiled=True)
def _keys(key: Any, ndim: int) -> Any:
    """One for the rows and one for the columns."""
    keys = key if isinstance(key, tuple) else (key,)
    if any(each is None or sparse.issparse(each) for each in keys):
        refuse_use("sparse", "`None` or a sparse matrix as an index", "use `reshape`, or `nonzero`")
    if len(keys) == 1 and isinstance(keys[0], np.ndarray) and keys[0].dtype == bool and keys[0].ndim == 2:
        refuse_use("sparse", "a mask of two axes", "index by `np.nonzero` of it")
    keys = tuple(slice(None) if each is Ellipsis else each for each in keys)
    if len(keys) > ndim:
        raise IndexError("too many indices for a sparse matrix")
    return (0, *keys) if ndim == 1 else (*keys, slice(None))[:2]


@declare(method=(ALL, "__getitem__"), compiled=True, split="arrays")
def _get_item(x: Any, key: Any) -> Any:
    if x.format == "dia" or (x.format == "coo" and isinstance(x, MATRICES)):
        raise TypeError("a sparse matrix of this format is not subscriptable")
    e, (rows, columns) = present_entries(x), _keys(key, x.ndim)
    if _is_one(rows) and _is_one(columns):
        return _element(e, _place(rows, e.shape[0]), _place(columns, e.shape[1]))
    if not (_is_one(rows) or _is_one(columns) or isinstance(rows, slice) or isinstance(columns, slice)):
        rows, columns = _places(rows, e.shape[0]), _places(columns, e.shape[1])
        is_outer = rows.ndim == 2 and is_known_to_be_one(rows.shape[1])
        if not (is_outer and (columns.ndim == 1 or is_known_to_be_one(columns.shape[0]))):
            return _elements(x, e, rows, columns)
    elif any(not isinstance(each, slice) and np.ndim(each) > 1 for each in (rows, columns)):
        refuse_use("sparse", "an index of two axes beside a slice or a number", "make it a vector")
    found = _block(e, rows, columns)
    if isinstance(x, MATRICES) or not (_is_one(rows) or _is_one(columns)):
        return made(type(x), found)
    return made(class_like(type(x), "coo"), found if _is_one(rows) else transposed(found), 1)


declare(method=(MATRICES, "getrow"), compiled=True)(lambda x, i: x.tocsr()[i])
declare(method=(MATRICES, "getcol"), compiled=True)(lambda x, j: (x if x.format == "csc" else x.tocsr())[:, j])


@declare(method=(COMPRESSED, "__iter__"), compiled=True)
def _each_row(x: Any) -> Any:
    if x.ndim == 1:
        return iter(x.toarray())
    e, cls = in_format(entries_of(x), "csr"), class_like(type(x), "csr")
    return (made(cls, _run_of_rows(e, row, 1), 2 if cls in MATRICES else 1) for row in range(x.shape[0]))
