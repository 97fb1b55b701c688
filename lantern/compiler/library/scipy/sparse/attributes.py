"""What a sparse matrix shows of its storage, and how that is changed in place, also by SciPy's own tidying."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern import trees
from lantern.compiler.library.scipy.limits import refuse_if
from lantern.compiler.library.scipy.sparse.entries import (
    canonical,
    changed,
    is_in_order,
)
from lantern.compiler.library.scipy.sparse.objects import (
    ALL,
    COMPRESSED,
    COO,
    DIA,
    IS_CANONICAL,
    KEYED,
    MATRICES,
    STORED,
    WITH_DROPPED,
    entries_of,
    format_of,
    made,
    part,
    set_part,
    stored_entries,
)
from lantern.compiler.ops.sparse_patterns import Order
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import LibraryObject
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.nesting import nesting
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray

_tidied = AttemptLocal(set[LibraryObject])


@declare()
def _take_parts(x: LibraryObject, source: LibraryObject) -> None:
    """Each array keeps its flag, so that it has one type on all paths."""

    def like(old: Any, new: Any) -> Any:
        if isinstance(old, tuple):
            return tuple(map(like, old, new))
        return NDArray(new.value, old.writeable) if isinstance(old, NDArray) else new

    for name in "data", *trees.pattern_names(x.cls):
        set_part(x, name, like(x.peek(name), source.peek(name)))
    for name in IS_CANONICAL, WITH_DROPPED:
        set_part(x, name, source.peek(name))


@declare(compiled=True)
def replace_entries(x: Any, e: Any) -> None:
    _take_parts(x, made(type(x), e, x.ndim))


@declare(method=(COMPRESSED + COO, "sum_duplicates"), compiled=True)
def sum_duplicates(x: Any) -> None:
    if not is_in_order(stored_entries(x), Order.CANONICAL):
        replace_entries(x, canonical(changed(entries_of(x), is_canonical=False)))
    _note_canonical(x)


@declare()
def _note_canonical(x: LibraryObject) -> None:
    if not (x.frozen or nesting().parallel_loops):
        set_part(x, IS_CANONICAL, True)


@declare()
def tidied_entries(x: LibraryObject) -> Any:
    """For an operation before which SciPy sums the duplicates in place. That is put off until something could tell."""
    _tidied().add(x)
    return call(_canonical_entries, x)


@declare(compiled=True)
def _canonical_entries(x: Any) -> Any:
    return canonical(entries_of(x))


@declare()
def present_entries(x: LibraryObject) -> Any:
    """For an operation whose result depends on whether that has happened."""
    return call(_canonical_entries if x in _tidied() else entries_of, x)


@declare()
def _shown(x: LibraryObject, name: str) -> Any:
    if x in _tidied() and x.cls not in DIA and x.peek(IS_CANONICAL) is not True:
        if x.frozen or nesting().parallel_loops:
            call(_require_canonical, x)
        else:
            call(sum_duplicates, x)
    return x.load(name)


@declare(compiled=True)
def _require_canonical(x: Any) -> None:
    problem = "SciPy would have summed this matrix's duplicates in place by now, which compiled code cannot do here"
    refuse_if(not is_in_order(stored_entries(x), Order.CANONICAL), problem, "call `sum_duplicates` on it beforehand")


def _define_array(classes: tuple[type, ...], name: str) -> None:
    declare(attribute=(classes, name))(lambda x: _shown(x, name))

    @declare(method=(classes, f"__set_{name}__"))
    def assign(x: LibraryObject, array: Any) -> None:
        if array is _shown(x, name):
            return
        if not all(isinstance(each, NDArray) for each in (array if name == "coords" else [array])):
            refuse(f"the `{name}` of a sparse matrix can only be set to an array", "convert it with `np.asarray`")
        set_part(x, name, array)
        set_part(x, WITH_DROPPED, None)
        if name != "data":
            set_part(x, IS_CANONICAL, False)


for _owners, _name in (
    (STORED, "data"),
    (COMPRESSED, "indices"),
    (COMPRESSED, "indptr"),
    (COO, "coords"),
    (DIA, "offsets"),
):
    _define_array(_owners, _name)

declare(attribute=(ALL, "shape"))(lambda x: x.load("_shape"))
declare(method=(MATRICES, "get_shape"))(lambda x: x.load("_shape"))
declare(attribute=(ALL, "ndim"))(lambda x: len(x.load("_shape")))
declare(attribute=(ALL, "format"))(lambda x: format_of(x.cls))
declare(attribute=(STORED, "dtype"), compiled=True)(lambda x: part(x, "data").dtype)
declare(attribute=(KEYED, "dtype"))(lambda x: x.load("dtype"))
declare(attribute=(COO, "row"), compiled=True)(lambda x: x.coords[0] if x.ndim == 2 else np.zeros_like(x.coords[0]))
declare(attribute=(COO, "col"), compiled=True)(lambda x: x.coords[-1])


@declare(method=(COO, "__set_row__"), compiled=True, split="arrays")
def _set_row(x: Any, row: Any) -> None:
    if x.ndim < 2:
        raise ValueError("a sparse array with one axis has no `row` to set")
    x.coords = np.asarray(row, x.row.dtype), x.col


@declare(method=(COO, "__set_col__"), compiled=True, split="arrays")
def _set_col(x: Any, col: Any) -> None:
    x.coords = *x.coords[:-1], np.asarray(col, x.col.dtype)
