"""Arrays of a model that are views of another, as in `decoder.weight = encoder.weight.T`.

Such a view is no leaf of its own. It follows its source through gradients, `tree_map`, copies and checkpoints.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from lantern import arrays, trees
from lantern.trees import Part, Reader

# Calls of array methods, each with one argument. In an index, a slice is a tuple, so that all this is plain data.
Recipe = tuple[tuple[str, tuple[Any, ...]], ...]


class Tie(NamedTuple):
    view: Part
    source: Part
    recipe: Recipe | None  # None if they overlap in a way that slices, transposes and reshapes do not describe


def ties_among(parts: Iterable[Part], reader: Reader = trees.PYTHON) -> dict[int, Tie]:
    """By the identity of the view. Its source is a parameter if one will do, and then the largest, and the first."""
    return _ties((part for part in parts if part.owner is not None), reader, lambda part: part.is_parameter)


def overlaps_among(parts: Iterable[Part]) -> Iterable[Tie]:
    """Each array that shares elements with a larger or earlier one, whether or not it is in a model, or is trained."""
    return _ties(parts, trees.PYTHON, lambda _: True).values()


def _ties(parts: Iterable[Part], reader: Reader, matters: Callable[[Part], bool]) -> dict[int, Tie]:
    """An array that does not matter is the last to be a source, and is tied only if it has a recipe."""
    first: dict[int, Part] = {}
    for part in parts:
        if part.is_array:
            first.setdefault(id(part.value), part)
    memory = {key: array for key, part in first.items() if (array := reader.memory_of(part.value)) is not None}
    order, found = {key: position for position, key in enumerate(first)}, {}
    for group in arrays.overlapping(memory):
        sources: list[int] = []
        for key in sorted(group, key=lambda key: (not matters(first[key]), -memory[key].size, order[key])):
            source = next((other for other in sources if arrays.share_elements(memory[other], memory[key])), None)
            recipe = None if source is None else _recipe(memory[source], memory[key])
            if source is None or (recipe is None and not matters(first[key])):
                sources.append(key)
            else:
                found[key] = Tie(first[key], first[source], recipe)
    return found


def calls_of(recipe: Recipe) -> Iterator[tuple[str, tuple[Any, ...]]]:
    for method, argument in recipe:
        if method == "index":  # the ellipsis keeps a single element an array
            yield "__getitem__", (*(slice(*each) if isinstance(each, tuple) else each for each in argument), ...)
        else:
            yield method, argument


def needs_rows_in_order(recipe: Recipe) -> bool:
    """Whether it gives a view only of a source that is contiguous."""
    return recipe[0][0] == "reshape"


def view_of(source: Any, recipe: Recipe) -> Any:
    for method, argument in calls_of(recipe):
        source = getattr(source, method)(argument)
    return source


def _recipe(source: Any, view: Any) -> Recipe | None:
    if source.dtype != view.dtype:
        return None
    if (sliced := _slicing(source, view)) is not None or not source.flags.c_contiguous:
        return sliced
    start = (arrays.byte_bounds(view)[0] - arrays.address(source)) // source.itemsize
    if not 0 <= start <= source.size - view.size:
        return None
    shape = tuple(view.shape[axis] for axis in _widest_first(view))
    block: Recipe = ("reshape", (-1,)), ("index", ((start, start + view.size, 1),)), ("reshape", shape)
    sliced = _slicing(view_of(source, block), view)
    return None if sliced is None else block + sliced


def _widest_first(array: Any) -> list[int]:
    """The axes along which the address changes."""
    moving = (axis for axis, size in enumerate(array.shape) if size > 1)
    return sorted(moving, key=lambda axis: -abs(array.strides[axis]))


def _slicing(source: Any, view: Any) -> Recipe | None:
    """Each axis of the view must run along another axis of the source."""
    free, offset = _widest_first(source), arrays.address(view) - arrays.byte_bounds(source)[0]
    if any(source.strides[axis] == 0 for axis in free):
        return None
    index: list[Any] = [0] * source.ndim
    for axis in free:
        count, offset = divmod(offset, abs(source.strides[axis]))
        if not 0 <= count < source.shape[axis]:
            return None
        index[axis] = count if source.strides[axis] > 0 else source.shape[axis] - 1 - count
    if offset:
        return None
    along: dict[int, int] = {}
    for own in _widest_first(view):
        for axis in free:
            step, rest = divmod(view.strides[own], source.strides[axis])
            last = index[axis] + step * (view.shape[own] - 1)
            if step and not rest and 0 <= last < source.shape[axis]:
                stop = last + (1 if step > 0 else -1)
                index[axis], along[own] = (index[axis], None if stop < 0 else stop, step), axis
                free.remove(axis)
                break
        else:
            return None
    axes = tuple(sorted(along.values()).index(along[own]) for own in sorted(along))
    spread = tuple((None, None, 1) if own in along else None for own in range(view.ndim))
    return ("index", tuple(index)), ("transpose", axes), ("index", spread)


class Knot(NamedTuple):
    """A tie by its paths, which also fit a copy of the structure."""

    views: tuple[tuple[Any, ...], ...]
    source: tuple[Any, ...]
    recipe: Recipe


def knots_in(tree: Any) -> list[Knot]:
    parts = list(trees.parts_in(tree, trees.WITH_PATTERNS))
    return [
        Knot(tuple(part.path for part in parts if id(part.value) == key), tie.source.path, tie.recipe)
        for key, tie in ties_among(parts).items()
        if tie.recipe is not None
    ]


def tie_again(copied: Any, knots: Iterable[Knot]) -> None:
    """Make the arrays of a copy views again, in place, unless their elements differ."""
    for knot in knots:
        source, own = trees.at(copied, knot.source), trees.at(copied, knot.views[0])
        if not (arrays.is_array(source) and arrays.is_array(own)):
            continue  # a module on a cycle is copied before the one that holds it, which then ties these
        if have_equal_elements(view := view_of(source, knot.recipe), own):
            for path in knot.views:
                trees.put(copied, path, view)


def have_equal_elements(a: Any, b: Any) -> bool:
    return a.dtype == b.dtype and np.array_equal(arrays.on_cpu(a), arrays.on_cpu(b), equal_nan=a.dtype.kind in "fc")
