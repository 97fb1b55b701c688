"""What a sparse matrix shows of its storage, and how that is set."""

from __future__ import annotations

from typing import Any

import numpy as np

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
    format_of,
    part,
    set_part,
)
from lantern.compiler.library.scipy.sparse.tidying import is_looked_at, shown
from lantern.compiler.stage.containers import LibraryObject
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray


def _define_array(classes: tuple[type, ...], name: str) -> None:
    declare(attribute=(classes, name))(lambda x: shown(x, name))

    @declare(method=(classes, f"__set_{name}__"))
    def assign(x: LibraryObject, array: Any) -> None:
        if array is (x.load(name) if is_looked_at(x) else shown(x, name)):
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
