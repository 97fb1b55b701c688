"""What `transforms.structures` asks of a sparse matrix, whose only part is its data."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from lantern import trees
from lantern.compiler.library.scipy.sparse.entries import (
    changed,
)
from lantern.compiler.library.scipy.sparse.objects import (
    COO,
    DIA,
    STORED,
    WITH_DROPPED,
    entries_of,
    made,
    may_have_dropped,
)
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import LibraryObject
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray


@declare(method=(STORED, "__with_data__"), split="arrays")
def with_data(x: LibraryObject, data: Any, shares_pattern: bool = False) -> Any:
    """As `trees.rebuilt`."""
    if not isinstance(data, NDArray) or data.value.rank != (2 if x.cls in DIA else 1):
        return data
    if data is x.peek("data"):
        return x
    parts: dict[str, Any] = x.contents() | {"data": data, WITH_DROPPED: None}
    for name in () if shares_pattern else trees.pattern_names(x.cls):
        parts[name] = (
            tuple(call(np.copy, each) for each in parts[name]) if name == "coords" else call(np.copy, parts[name])
        )
    return x.like(parts)


@declare(method=(STORED, "__with_dropped__"), compiled=True)
def _with_dropped(x: Any) -> Any:
    return made(type(x), changed(entries_of(x), dropped=None), x.ndim) if may_have_dropped(x) else x


@declare()
def _index_arrays(x: LibraryObject) -> tuple[Any, ...]:
    return x.load("coords") if x.cls in COO else tuple(map(x.load, trees.pattern_names(x.cls)))


@declare(method=(STORED, "__pair_with__"), compiled=True, split="arrays")
def _pair_with(x: Any, other: Any) -> None:
    if not sparse.issparse(other) or x.format != other.format or x.shape != other.shape:
        raise ValueError(trees.UNLIKE_PATTERNS)
    for ours, theirs in zip(_index_arrays(x), _index_arrays(other), strict=True):
        if not np.array_equal(ours, theirs):
            raise ValueError(trees.UNLIKE_PATTERNS)
