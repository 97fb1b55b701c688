"""Pairs gradients with their parameters, for the optimisers and for clipping."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from lantern import arrays, trees
from lantern.compiler.library.transforms import structures
from lantern.compiler.library.transforms.parameters import (
    complain,
    distinct,
    is_model,
    opaque_parts,
    require_trainable,
    tied_parameters,
    trained_views,
    untrained,
)
from lantern.compiler.stage.local import is_staging
from lantern.compiler.stage.outputs import throw
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.target import current_target
from lantern.compiler.stage.values import python_type
from lantern.nn.contents import Parameters, everything_in, is_gradient, parts_of
from lantern.nn.linear import Table
from lantern.trees import Part


def parameters_in(tree: Any) -> list[Part]:
    everything = everything_in(tree)
    for part in everything:
        if isinstance(part.value, Parameters):
            complain("parameters do not hold their gradients here; pass the model itself, or what `grad` gives")
        if part.owner is None and issubclass(python_type(part.value), float | complex | np.inexact):
            complain(f"{part.name or 'this'} is a number, which cannot be changed in place; hold it in `np.array(...)`")
    require_trainable(everything)
    for part in opaque_parts(everything):
        if trees.is_out_of_reach(part.value, only_floats=True):
            complain(trees.complaint_about(part))
    parameters, first = [part for part in distinct(everything) if part.is_parameter], dict[int, Part]()
    for part in parameters:
        if (other := first.setdefault(id(part.value), part)) is not part:
            complain(f"{other.name} and {part.name} are one array, which only modules can share; leave one out")
    trained_views(everything)  # which refuses any overlap that it cannot follow
    return parameters


def view_names(tree: Any) -> list[str]:
    """Of the parameters that follow another. Refuses those that share memory outside modules, where none would."""
    parts = everything_in(tree)
    own = {part.path: part for part in distinct(parts) if part.is_parameter}
    for group in arrays.overlapping({path: part.value for path, part in own.items() if arrays.is_array(part.value)}):
        for one, other in itertools.combinations((own[path] for path in group), 2):
            if (one.owner is None or other.owner is None) and arrays.share_elements(one.value, other.value):
                complain(f"{one.name} and {other.name} share memory, which only modules can; leave one out")
    return [tie.view.name for tie in tied_parameters(parts).values() if tie.recipe is not None]


def _require_gradients(gradients: Any) -> None:
    for part in everything_in(gradients):
        if is_model(part.value) and not is_gradient(part.value) and "training" in parts_of(part.value):
            complain(f"this {python_type(part.value).__name__} is a model, where its gradient is needed")


def _table_of(part: Part) -> Any:
    """The embedding whose table this is, or None."""
    return part.owner if issubclass(python_type(part.owner), Table) and part.path[-1] == "weight" else None


@declare()
def named_arrays(model: Any) -> tuple[tuple[str, Any], ...]:
    return tuple((part.name, part.value) for part in parameters_in(model))


@declare()
def gradient_arrays(gradients: Any) -> tuple[tuple[Any, bool], ...]:
    """Each once, with whether to go through it by rows, as an embedding's table."""
    _require_gradients(gradients)
    by_rows = not current_target().prefers_whole_arrays
    return tuple((part.value, by_rows and _table_of(part) is not None) for part in parameters_in(gradients))


@declare()
def trained_arrays(model: Any, gradients: Any) -> tuple[tuple[str, Any, Any, Any], ...]:
    """For each parameter that is not frozen and has a gradient: its name, it, the gradient, and its embedding."""
    if is_model(model) and is_gradient(model):
        complain("`update` takes the model first, and then its gradient")
    everything, given = everything_in(model), {part.path: part for part in everything_in(gradients)}
    frozen, own, found = untrained(everything), {part.path: part.value for part in everything}, []
    for part in parameters_in(model):
        nearest = next(given[part.path[:n]] for n in range(len(part.path), -1, -1) if part.path[:n] in given)
        if id(part.value) in frozen or nearest.value is None:
            continue
        if nearest.path != part.path or not nearest.is_array:
            throw(ValueError, "the gradients are not shaped like the model: they have no array for {!r}", part.name)
        if trees.pattern_names(python_type(holder := own.get(part.path[:-1]))):
            (structures if is_staging() else trees).require_same_pattern(holder, given[part.path[:-1]].value)
        found.append((part.name, part.value, nearest.value, _table_of(part)))
    return tuple(found)
