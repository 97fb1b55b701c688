"""The formats "lil" and "dok", which are filled element by element.

Both are a dict of *cells*. The key is the element's place in C order. The cell is its value, and whether SciPy would
store it: an assigned zero is not stored, but may have a derivative.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.scipy.sparse.entries import (
    Entries,
    changed,
    in_format,
    may_vary,
    sorted_lines,
    without_dropped,
)
from lantern.compiler.library.slopes import derivative_order
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def keys_of(rows: Any, columns: Any, shape: Any) -> Any:
    return rows * np.int64(shape[1]) + columns


@declare(compiled=True)
def fill(cells: Any, e: Any) -> None:
    """With entries that have no duplicates."""
    e = in_format(e, "coo")
    keys = keys_of(e.rows, e.columns, e.shape)
    for n in range(len(keys)):
        cells[int(keys[n])] = e.values[n], e.dropped is None or not e.dropped[n]


@declare(compiled=True)
def assign(cells: Any, key: Any, value: Any) -> None:
    if value != 0 or int(key) in cells or (derivative_order() and may_vary(np.asarray(value))):
        cells[int(key)] = value, bool(value != 0)


@declare(compiled=True)
def element(cells: Any, key: Any, dtype: Any) -> Any:
    return cells.get(int(key), (dtype.type(0), False))[0]


@declare(compiled=True)
def _as_entries(cells: Any, keys: Any, places: Any, shape: Any, dtype: Any, index_dtype: Any) -> Any:
    """The cells with these keys, at these places of a matrix of this shape."""
    values, dropped = np.empty(len(keys), dtype), np.empty(len(keys), bool)
    for n in range(len(keys)):
        value, is_stored = cells.get(int(keys[n]), (dtype.type(0), False))
        values[n], dropped[n] = value, not is_stored
    rows, columns = np.divmod(places, max(shape[1], 1))
    e = Entries(values, rows.astype(index_dtype), columns.astype(index_dtype), shape, "coo", False, dropped)
    e = changed(sorted_lines(in_format(e, "csr")), is_canonical=True)
    return e if derivative_order() else without_dropped(e)


@declare(compiled=True)
def entries_of_cells(cells: Any, shape: Any, dtype: Any, index_dtype: Any) -> Any:
    """In the format "csr"."""
    keys = np.array(list(cells), np.int64)
    return _as_entries(cells, keys, keys, shape, dtype, index_dtype)


@declare(compiled=True)
def entries_at(cells: Any, keys: Any, dtype: Any, index_dtype: Any) -> Any:
    """Likewise, for a matrix of keys."""
    flat, is_present = keys.flatten(), np.empty(keys.size, bool)
    for n in range(len(flat)):
        is_present[n] = int(flat[n]) in cells
    places = np.flatnonzero(is_present)
    return _as_entries(cells, flat[places], places, keys.shape, dtype, index_dtype)
