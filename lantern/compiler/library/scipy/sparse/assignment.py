"""Assignment to elements of a sparse matrix."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import sparse

from lantern.compiler.library.numpy.matrices import is_scalar, plain_array
from lantern.compiler.library.scipy.sparse import cells
from lantern.compiler.library.scipy.sparse.construction import joined, listed
from lantern.compiler.library.scipy.sparse.entries import (
    Entries,
    as_marks,
    canonical,
    changed,
    dropped_marks,
    in_format,
    kept,
    sorted_lines,
    to_dense,
    transposed,
    values_at,
)
from lantern.compiler.library.scipy.sparse.indexing import span_of
from lantern.compiler.library.scipy.sparse.keys import grid, is_everything, is_one, place_of, split_key
from lantern.compiler.library.scipy.sparse.objects import (
    COMPRESSED,
    COO,
    DIA,
    KEYED,
    LIL,
    entries_of,
    may_have_dropped,
    part,
    shape_as_matrix,
    stored_entries,
)
from lantern.compiler.library.scipy.sparse.tidying import present_entries, replace_entries, sum_duplicates
from lantern.compiler.stage.rules import declare

_ABSENT, _REPEATED = -1, -2


@declare(compiled=True)
def _positions(x: Any, rows: Any, columns: Any) -> Any:
    """Where these elements are stored."""
    e, found = stored_entries(x), np.full(len(rows), _ABSENT)
    e, rows, columns = (transposed(e), columns, rows) if e.format == "csc" else (e, rows, columns)
    for n in range(len(rows)):
        span = span_of(e, rows[n], rows[n] + 1)
        for position in range(span.start, span.stop):
            if e.columns[position] == columns[n]:
                found[n] = position if found[n] == _ABSENT else _REPEATED
    return found


@declare(compiled=True)
def _overwritten(e: Any, rows: Any, columns: Any, values: Any) -> Any:
    """Of two values for one element, the later counts."""
    e, count = in_format(e, "coo"), len(values)
    keys, firsts = np.unique(cells.keys_of(rows, columns, e.shape)[::-1], return_index=True)
    rows, columns = np.divmod(keys, max(e.shape[1], 1))
    new = Entries(values[count - 1 - firsts], rows.astype(e.rows.dtype), columns.astype(e.rows.dtype), e.shape, "coo")
    others = kept(e, ~values_at(in_format(as_marks(new), "csr"), e))
    dropped = None if others.dropped is None else np.append(others.dropped, np.zeros(len(keys), bool))
    arrays = [np.append(ours, theirs) for ours, theirs in zip(others[:3], new[:3], strict=True)]
    return Entries(arrays[0], arrays[1], arrays[2], e.shape, "coo", False, dropped)


@declare(compiled=True)
def _assign_compressed(x: Any, rows: Any, columns: Any, values: Any, is_inserted: Any) -> None:
    """An element that is absent stays so unless it `is_inserted`."""
    positions = _positions(x, rows, columns)
    if np.any(positions == _REPEATED):
        sum_duplicates(x)
        positions = _positions(x, rows, columns)
    is_wanted = (positions != _ABSENT) | is_inserted
    if not may_have_dropped(x):  # a write would lose those
        part(x, "data")[positions[positions != _ABSENT]] = values[positions != _ABSENT]
        is_wanted &= positions == _ABSENT
    if np.any(is_wanted) or may_have_dropped(x):
        e = present_entries(x)
        if e.dropped is not None:
            asked = Entries(values, rows, columns, e.shape, "coo")
            is_wanted |= values_at(changed(e, values=e.dropped, dropped=None), asked)
        e = _overwritten(e, rows[is_wanted], columns[is_wanted], values[is_wanted])
        replace_entries(x, sorted_lines(in_format(e, x.format)))


@declare(compiled=True, split="arrays")
def _spread(given: Any, shape: Any) -> Any:
    """One value for each element. As in SciPy, axes of one element do not count where the sizes agree."""
    if given.ndim > len(shape):
        given = given.reshape(shape if given.size != 1 else (1,) * len(shape))
    elif given.ndim and len(shape) == 2 and 1 in shape and 1 in np.atleast_2d(given).shape:
        return np.broadcast_to(given.flatten(), shape[0] * shape[1]).flatten()
    return np.broadcast_to(given, shape).flatten()


@declare(compiled=True, split="arrays")
def _dense(x: Any, value: Any) -> Any:
    return np.asarray(value.toarray() if sparse.issparse(value) else plain_array(value), x.dtype)


@declare(method=(COMPRESSED, "__setitem__"), compiled=True, split="arrays")
def _set_compressed(x: Any, key: Any, value: Any) -> None:
    rows, columns = grid(split_key(key, x.ndim), shape_as_matrix(x.shape))
    values, is_inserted = _spread(_dense(x, value), rows.shape), True
    if sparse.issparse(value):
        is_inserted = _spread(to_dense(as_marks(entries_of(value))), rows.shape)
    _assign_compressed(x, rows.flatten(), columns.flatten(), values, is_inserted)


@declare(compiled=True)
def _replace_cells(x: Any, matrix: Any) -> None:
    e = canonical(in_format(entries_of(matrix), "csr"))
    part(x, "cells").clear()
    cells.fill(part(x, "cells"), changed(e, values=e.values.astype(x.dtype)))


@declare(method=(KEYED, "__setitem__"), compiled=True, split="arrays")
def _set_keyed(x: Any, key: Any, value: Any) -> None:
    rows, columns = split_key(key, 2)
    if is_one(rows) and is_one(columns):
        place = cells.keys_of(place_of(rows, x.shape[0]), place_of(columns, x.shape[1]), x.shape)
        number = x.dtype.type(value) if is_scalar(value) else _dense(x, value).reshape(1)[0]
        cells.assign(part(x, "cells"), place, number)
    elif is_everything(rows) and is_everything(columns) and sparse.issparse(value) and value.shape == x.shape:
        _replace_cells(x, value)
    else:
        rows, columns = grid((rows, columns), x.shape)
        places = cells.keys_of(rows, columns, x.shape)
        keys, values = places.flatten(), _spread(_dense(x, value), places.shape)
        for n in range(len(keys)):
            cells.assign(part(x, "cells"), keys[n], values[n])


def _define_update(classes: tuple[type, ...], name: str, function: Any, takes_any: bool) -> None:
    @declare(method=(classes, name), compiled=True, split="arrays")
    def update(x: Any, other: Any) -> Any:
        if not (takes_any or is_scalar(other)):
            return NotImplemented
        x[:, :] = function(x, other)
        return x


_define_update(LIL, "__iadd__", operator.add, True)
_define_update(LIL, "__isub__", operator.sub, True)
_define_update(KEYED, "__imul__", operator.mul, False)
_define_update(KEYED, "__itruediv__", operator.truediv, False)


@declare(compiled=True, split="arrays")
def _diagonal_line(x: Any, values: Any, k: Any) -> Any:
    """The values that are set, and the row and the column of the first."""
    height, width = x.shape
    if (k > 0 and k >= width) or (k < 0 and -k >= height):
        raise ValueError("k exceeds array dimensions")
    values, top, left = np.asarray(values).astype(x.dtype), max(-k, 0), max(k, 0)
    count = min(height - top, width - left)
    return np.full(count, values) if values.ndim == 0 else values[:count].copy(), top, left


@declare(method=(COMPRESSED + COO, "setdiag"), compiled=True)
def _set_diagonal(x: Any, values: Any, k: Any = 0) -> None:
    (line, top, left), e = _diagonal_line(x, values, k), listed(x)
    others = kept(e, (e.columns.astype(np.int64) - e.rows != k) | (e.rows >= top + len(line)))
    places = np.arange(len(line), dtype=e.rows.dtype)
    diagonal = Entries(line, places, places, x.shape, "coo")
    found = joined((others, changed(diagonal, dropped=dropped_marks(diagonal))), ((0, 0), (top, left)), x.shape)
    replace_entries(x, found if x.format == "coo" else sorted_lines(in_format(found, x.format)))


@declare(method=(KEYED, "setdiag"), compiled=True)
def _set_keyed_diagonal(x: Any, values: Any, k: Any = 0) -> None:
    line, top, left = _diagonal_line(x, values, k)
    for n in range(len(line)):
        x[top + n, left + n] = line[n]


@declare(method=(DIA, "setdiag"), compiled=True)
def _set_stored_diagonal(x: Any, values: Any, k: Any = 0) -> None:
    line, _, left = _diagonal_line(x, values, k)
    (count, length), is_new = x.data.shape, not np.any(x.offsets == k)
    if is_new or left + len(line) > length:
        data = np.zeros((count + is_new, max(length, left + len(line))), x.dtype)
        data[:count, :length] = x.data
        x.data, x.offsets = data, np.append(x.offsets, np.full(int(is_new), k, x.offsets.dtype))
    x.data[np.argmax(x.offsets == k), left : left + len(line)] = line
