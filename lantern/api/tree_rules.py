"""What the functions under `tree_map` and `tree_leaves` do with staged values."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern import ties, trees
from lantern.api import trees as api
from lantern.compiler.library.transforms import structures
from lantern.compiler.library.transforms.parameters import (
    SURFACE,
    check_models,
    complain,
    opaque_parts,
    outer_records,
    staged_view,
)
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import Dict
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.outputs import require_that
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray

WALKS = api.tree_map, api._mapped, api._as_array, api._replaced, api.tree_leaves, api._leaves

declare(trees.rebuilt)(lambda tree, parts: structures.rebuilt(tree, parts.contents()))
declare(trees.further_attributes)(lambda cls, names: trees.further_attributes(cls, names))
declare(trees.require_same_pattern)(lambda x, other: structures.require_same_pattern(x, other))
declare(api.identity)(lambda x: id(x))


@declare(trees.parts_of)
def _parts_of(tree: Any) -> Dict | None:
    return None if (parts := structures.parts_of(tree)) is None else Dict.of(parts)


@declare(api.views_in, split="none")
def _views_in(tree: Any) -> Dict:
    parts = list(trees.parts_in(tree, SURFACE))
    check_models(parts, trees.unreachable_arrays)
    for record in outer_records(parts):
        if problem := trees.unmappable_arrays(record):
            complain(problem)
    for part in opaque_parts(parts):
        if trees.parts_of(part.value) is not None:  # even an empty one, since later calls may fill it
            complain(f"compiled code cannot look into a {type(part.value).__name__}; use a plain list, tuple or dict")
    found = ties.ties_among(parts, SURFACE)
    return Dict.of({key: (tie.source.value, tie.recipe) for key, tie in found.items() if tie.recipe is not None})


@declare(api.have_one_shape)
def _have_one_shape(mapped: NDArray, source: NDArray) -> bool:
    """The answer decides the structure of the result, so a size that is known only at run time has to agree."""
    shape, sizes = current_inputs().memory.of(source).shape, mapped.value.shape
    if len(sizes) != len(shape) or any(size not in (None, wanted) for size, wanted in zip(sizes, shape, strict=True)):
        return False
    for size, wanted in zip(shape_of(mapped.value), shape, strict=True):
        require_that(ew.equal(size, wanted), ValueError, "tree_map changed the size of an array that has a view")
    return True


@declare(api.with_view)
def _with_view(mapped: NDArray, source: NDArray, recipe: ties.Recipe) -> tuple[NDArray, NDArray]:
    is_ready = mapped.value.layout.contiguous or not ties.needs_rows_in_order(recipe)
    ready, memory = mapped if is_ready else call(np.ascontiguousarray, mapped), current_inputs().memory
    view = staged_view(ready, recipe)
    memory.note_view(view, ready, recipe, memory.of(source).shape)
    return ready, view
