"""`tree_map` and `tree_leaves`. They are plain Python that Lantern can also compile."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lantern import ties, trees
from lantern.arrays import is_array, library_of
from lantern.model import Model, Sealed
from lantern.trees import further_attributes, parts_of, rebuilt, require_same_pattern


def tree_map(f: Callable[..., Any], tree: Any, /, *others: Any) -> Any:
    """Apply `f` to each leaf of a structure of tuples, lists, dicts, records and modules, and return a new one.

    Further structures of the same form give `f` further arguments. Unlike in JAX, your own classes need no
    registration, and where one of the `others` has `None`, as a gradient does at an integer, the part of `tree` is
    kept. `None` has no leaves.

    The only leaves of a module are its arrays. One that it holds in two places stays one, and a view stays a view.
    Likewise, only arrays are leaves in the attributes of a dataclass that are not fields.
    """
    views = views_in(tree)
    done: Any = {}
    waiting: Any = {}
    made = _mapped(f, (views, done, waiting), False, False, tree, *others)
    if not waiting:
        return made
    finished: Any = {}
    for key, (view, theirs) in waiting.items():
        source, recipe = views[key]
        mapped = done.get(identity(source), source)
        if mapped is None or (is_array(mapped) and mapped.ndim == 0 and source.ndim != 0):
            finished[key] = mapped  # it was one leaf, and so has one summary
        elif is_array(mapped) and have_one_shape(mapped, source):
            ready, finished[key] = with_view(finished.get(identity(mapped), mapped), source, recipe)
            finished[identity(mapped)] = ready
        else:
            finished[key] = f(view, *theirs)
    return _replaced(made, finished)


def _mapped(f: Callable[..., Any], memory: Any, in_model: bool, only_arrays: bool, tree: Any, /, *others: Any) -> Any:
    """`done` has what became of the arrays of modules so far. Their views stay as they are, and go into `waiting`."""
    views, done, waiting = memory
    if in_model and is_array(tree) and identity(tree) in views:
        waiting[identity(tree)] = tree, others
        return tree
    if tree is None or isinstance(tree, Sealed) or any(other is None for other in others):
        return tree
    if type(tree) is list and all(type(other) is list for other in others):
        return [_mapped(f, memory, in_model, only_arrays, *row) for row in zip(tree, *others, strict=True)]
    parts = parts_of(tree)
    if parts is None and in_model:
        if is_array(tree) and identity(tree) not in done:
            done[identity(tree)] = _as_array(f(tree, *others))
        return done[identity(tree)] if is_array(tree) else tree
    if parts is None and only_arrays:
        return _as_array(f(tree, *others)) if is_array(tree) else tree
    if parts is None:
        return f(tree, *others)
    theirs: Any = [parts_of(other) for other in others]
    for each in theirs:
        if each is None or len(each) != len(parts) or not all([key in each for key in parts]):
            raise ValueError("tree_map got trees of different structures")
    for other in others:
        require_same_pattern(tree, other)
    inside = in_model or isinstance(tree, Model)
    further = () if inside else further_attributes(type(tree), tuple(parts))
    return rebuilt(
        tree,
        {
            key: _mapped(f, memory, inside, only_arrays or key in further, x, *[each[key] for each in theirs])
            for key, x in parts.items()
        },
    )


def _as_array(made: Any) -> Any:
    """Arithmetic makes a number of an array with no axes, and that would be a setting."""
    return np.asarray(made) if isinstance(made, np.generic) else made


def _replaced(tree: Any, by_identity: Any, in_model: bool = False) -> Any:
    if type(tree) is list:
        return [_replaced(item, by_identity, in_model) for item in tree]
    parts = parts_of(tree)
    if parts is None:
        return by_identity.get(identity(tree), tree) if in_model and is_array(tree) else tree
    inside = in_model or isinstance(tree, Model)
    return rebuilt(tree, {key: _replaced(x, by_identity, inside) for key, x in parts.items()})


def tree_leaves(tree: Any) -> list[Any]:
    """A list of the leaves of a structure. Those of a module are its arrays, each once.

    As in JAX, a dict's leaves come in the order of its sorted keys, and `None` has none.
    """
    return _leaves(tree, views_in(tree))


def _leaves(tree: Any, views: Any) -> list[Any]:
    if type(tree) is list:
        return [leaf for item in tree for leaf in _leaves(item, views)]
    parts = {} if isinstance(tree, Sealed) else parts_of(tree)
    if parts is None:
        return [] if tree is None else [tree]
    further = further_attributes(type(tree), tuple(parts))
    leaves = [
        leaf
        for key in (sorted(parts) if type(tree) is dict else parts)
        for leaf in _leaves(parts[key], views)
        if key not in further or is_array(leaf)
    ]
    if isinstance(tree, Model):
        arrays = {identity(leaf): leaf for leaf in leaves if is_array(leaf)}
        return [leaf for key, leaf in arrays.items() if key not in views]
    return leaves


# Compiled code has other versions of the functions below.


def identity(x: Any) -> int:
    return id(x)


def views_in(tree: Any) -> dict[int, tuple[Any, ties.Recipe]]:
    """The source and recipe of each array of a module that is a view. Refuses arrays that would be missed."""
    if problem := trees.unmappable_arrays(tree):
        raise TypeError(problem)
    found = ties.ties_among(trees.parts_in(tree))
    return {key: (tie.source.value, tie.recipe) for key, tie in found.items() if tie.recipe is not None}


def have_one_shape(a: Any, b: Any) -> bool:
    return bool(a.shape == b.shape)


def with_view(mapped: Any, source: Any, recipe: ties.Recipe) -> tuple[Any, Any]:
    """What became of a source, copied if the view needs another layout, and the view of it."""
    ready = library_of(source).ascontiguousarray(mapped) if ties.needs_rows_in_order(recipe) else mapped
    return ready, ties.view_of(ready, recipe)
