"""Parts of sparse matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import ONE
from lantern.compiler.library.numpy.operands import array_rule, tensor
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.library.scipy.sparse import cells
from lantern.compiler.library.scipy.sparse.entries import (
    Entries,
    changed,
    in_format,
    is_known_to_be_one,
    kept,
    transposed,
    values_at,
)
from lantern.compiler.library.scipy.sparse.keys import (
    grid,
    is_everything,
    is_one,
    place_of,
    places_of,
    run_of,
    split_key,
)
from lantern.compiler.library.scipy.sparse.objects import (
    COMPRESSED,
    KEYED,
    MATRICES,
    STORED,
    class_like,
    dense_like,
    entries_of,
    fitting_dtype,
    made,
    part,
)
from lantern.compiler.library.scipy.sparse.tidying import present_entries
from lantern.compiler.library.targets import is_distributed
from lantern.compiler.ops.exchanges import close_pointers
from lantern.compiler.ops.memory import new
from lantern.compiler.ops.views import Walk, Window
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray

_MALFORMED = "the sparse matrix is malformed: its `indptr` does not rise from zero to the number of its indices"
_FEW_ELEMENTS = 4096


@declare(compiled=True)
def span_of(e: Any, first: Any, stop: Any) -> Any:
    """Where some rows are stored."""
    begin, end = int(e.rows[first]), int(e.rows[stop])
    if not e.rows[0] == 0 <= begin <= end <= e.rows[-1] == len(e.values):
        raise ValueError(_MALFORMED)
    return slice(begin, end)


@declare(compiled=True)
def _with_rows(e: Any, places: Any, pointers: Any) -> Any:
    dropped = None if e.dropped is None else e.dropped[places]
    shape = len(pointers) - 1, e.shape[1]
    return Entries(e.values[places], pointers, e.columns[places], shape, "csr", e.is_canonical, dropped)


@array_rule
def _closed(starts: NDArray, columns: NDArray) -> NDArray:
    """In a form that lets each worker keep its own rows."""
    return NDArray(new(close_pointers(tensor(starts), tensor(columns))))


@array_rule
def _run(vector: NDArray, first: Any, count: Any) -> NDArray:
    """A slice that is known to fit. Its length is that very count, as is that of the same slice of the labels."""
    return NDArray(Window([as_int(first)], [as_int(count)], [Walk(0, 0, ONE)]).of(vector.value))


@declare(compiled=True)
def _masked_rows(e: Any, mask: Any) -> Any:
    chosen = kept(e, mask[in_format(e, "coo").rows])
    starts = chosen.rows[:-1][mask]
    return changed(chosen, rows=_closed(starts, chosen.columns), shape=(len(starts), e.shape[1]))


@declare(compiled=True)
def _run_of_rows(e: Any, first: Any, count: Any) -> Any:
    if is_distributed():
        run = _with_rows(e, span_of(e, first, first + count), e.rows)
        starts = _run(e.rows[:-1] - e.rows[first], first, count)
        return changed(run, rows=_closed(starts, run.columns), shape=(len(starts), e.shape[1]))
    pointers = e.rows[first : first + count + 1] - e.rows[first]
    return changed(_with_rows(e, span_of(e, first, first + count), pointers), shape=(count, e.shape[1]))


@declare(compiled=True)
def _listed_rows(e: Any, rows: Any) -> Any:
    starts, pointers = e.rows[rows].astype(np.int64), np.zeros(len(rows) + 1, np.int64)
    stops = e.rows[rows + 1]
    if np.any((starts < 0) | (starts > stops) | (stops > span_of(e, 0, -1).stop)):
        raise ValueError(_MALFORMED)
    pointers[1:] = np.cumsum(stops - starts)
    if pointers[-1] > np.iinfo(e.rows.dtype).max:
        raise OverflowError("the sparse matrix has too many entries for 32-bit indices")
    places = np.repeat(starts - pointers[:-1], stops - starts) + np.arange(pointers[-1])
    return changed(_with_rows(e, places, pointers.astype(e.rows.dtype)), shape=(len(rows), e.shape[1]))


@declare(compiled=True)
def _rows(e: Any, key: Any) -> Any:
    """All have the format "csr"."""
    if is_everything(key):
        return e
    if is_distributed() and isinstance(key, np.ndarray) and key.dtype == bool and key.ndim == 1:
        if len(key) != e.shape[0]:
            raise IndexError(f"the mask has {len(key)} elements, but the matrix has {e.shape[0]} rows")
        return _masked_rows(e, key)
    run = run_of(key, e.shape[0])
    return _listed_rows(e, places_of(key, e.shape[0]).flatten()) if run is None else _run_of_rows(e, *run)


@declare(compiled=True)
def _columns(e: Any, key: Any) -> Any:
    if is_everything(key):
        return e
    run = run_of(key, e.shape[1])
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
    span, found = span_of(e, row, row + 1), e.values.dtype.type(0)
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


@declare(method=(STORED, "__getitem__"), compiled=True, split="arrays")
def _get_item(x: Any, key: Any) -> Any:
    if x.format == "dia" or (x.format == "coo" and isinstance(x, MATRICES)):
        raise TypeError("a sparse matrix of this format is not subscriptable")
    e, (rows, columns) = present_entries(x), split_key(key, x.ndim)
    if is_one(rows) and is_one(columns):
        return _element(e, place_of(rows, e.shape[0]), place_of(columns, e.shape[1]))
    if not (is_one(rows) or is_one(columns) or isinstance(rows, slice) or isinstance(columns, slice)):
        rows, columns = places_of(rows, e.shape[0]), places_of(columns, e.shape[1])
        is_outer = rows.ndim == 2 and is_known_to_be_one(rows.shape[1])
        if not (is_outer and (columns.ndim == 1 or is_known_to_be_one(columns.shape[0]))):
            return _elements(x, e, rows, columns)
    elif any(not isinstance(each, slice) and np.ndim(each) > 1 for each in (rows, columns)):
        refuse_use("sparse", "an index of two axes beside a slice or a number", "make it a vector")
    found = _block(e, rows, columns)
    if isinstance(x, MATRICES) or not (is_one(rows) or is_one(columns)):
        return made(type(x), found)
    return made(class_like(type(x), "coo"), found if is_one(rows) else transposed(found), 1)


@declare(method=(KEYED, "__getitem__"), compiled=True, split="arrays")
def _get_cells(x: Any, key: Any) -> Any:
    """It costs the less of the elements that are asked for and those that are stored."""
    held, (rows, columns) = part(x, "cells"), split_key(key, 2)
    if is_one(rows) and is_one(columns):
        place = cells.keys_of(place_of(rows, x.shape[0]), place_of(columns, x.shape[1]), x.shape)
        return cells.element(held, place, x.dtype)
    places = grid((rows, columns), x.shape)
    if _is_block(rows, columns) and places[0].size > max(len(held), _FEW_ELEMENTS):
        found = changed(_block(entries_of(x), rows, columns), is_canonical=False)
    else:
        found = cells.entries_at(
            held, cells.keys_of(places[0], places[1], x.shape), x.dtype, fitting_dtype(np.int32, x.shape)
        )
        found = changed(found, is_canonical=False)
    if isinstance(x, MATRICES) or (_is_block(rows, columns) and not (is_one(rows) or is_one(columns))):
        return made(type(x), found)
    if any([not isinstance(each, slice) and np.ndim(each) > 1 for each in (rows, columns)]):
        return made(type(x), found)
    return made(class_like(type(x), "coo"), transposed(found) if isinstance(rows, slice) else found, 1)


@declare(compiled=True)
def _is_block(rows: Any, columns: Any) -> Any:
    """Whether each of the rows is taken with each of the columns, one of which is a slice or has two axes."""
    if isinstance(rows, slice) or isinstance(columns, slice):
        return all([isinstance(each, slice) or np.ndim(each) < 2 for each in (rows, columns)])
    is_column = np.ndim(rows) == 2 and is_known_to_be_one(np.shape(rows)[1])
    return is_column and (np.ndim(columns) == 1 or (np.ndim(columns) == 2 and is_known_to_be_one(len(columns))))


declare(method=(MATRICES, "getrow"), compiled=True)(lambda x, i: (x if x.format == "lil" else x.tocsr())[i])
declare(method=(MATRICES, "getcol"), compiled=True)(lambda x, j: (x if x.format == "csc" else x.tocsr())[:, j])


@declare(method=(COMPRESSED, "__iter__"), compiled=True)
def _each_row(x: Any) -> Any:
    if x.ndim == 1:
        return iter(x.toarray())
    e, cls = in_format(entries_of(x), "csr"), class_like(type(x), "csr")
    return (made(cls, _run_of_rows(e, row, 1), 2 if cls in MATRICES else 1) for row in range(x.shape[0]))
