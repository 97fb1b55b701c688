"""Finds the active call that a new one repeats."""

from __future__ import annotations

from typing import Any

from lantern.compiler.stage.activations import Activation, activations
from lantern.compiler.stage.containers import Container, Dict, List
from lantern.compiler.stage.decisions import current_decisions, decide
from lantern.compiler.stage.recursion import recursion_of
from lantern.compiler.stage.values import Bundle, Choice, NDArray, Reference, is_number, is_static, same

MOST_UNLIKE_REENTRIES = 6  # under staged control flow, before the calls are taken for recursion all the same
MOST_REENTRIES_OVER_LISTS = 16  # each with lists of other lengths, before those live at run time
MOST_REPEATS_THROUGH_TRANSFORMATIONS = 3


def reentered(new: Activation) -> Activation | None:
    """The active call that this one repeats. Calls with unlike arguments, as on the parts of a model, do not count."""
    if group := next((old for old in activations() if (own := recursion_of(old)) and own.takes(new)), None):
        return group
    earlier = [
        old for old in activations() if old.callee == new.callee and old.nesting.boundaries == new.nesting.boundaries
    ]
    for old in reversed(earlier):
        if (own := recursion_of(old)) and own.takes_anything:
            return old
        if all(map(_are_alike, old.arguments.values(), new.arguments.values())):
            return old
    if earlier and all(map(_are_alike_but_for_length, earlier[0].arguments.values(), new.arguments.values())):
        first = earlier[0]
        first.reentries += 1
        if first.reentries > MOST_REENTRIES_OVER_LISTS and current_decisions().take_shortcut():
            decide(current_decisions().recursive, first.site, (first.site, list))
        if (first.site, list) in current_decisions().recursive:
            return first
    under_control_flow = [old for old in earlier if old.nesting.regions < new.nesting.regions]
    if len(under_control_flow) >= MOST_UNLIKE_REENTRIES:
        first = under_control_flow[0]
        if own := recursion_of(first):
            own.takes_anything = True
        return first
    return None


def recurses_through_transformation(new: Activation) -> bool:
    """Each such call is inlined, which can end only if some constant differs from one to the next."""
    repeats = {
        old.nesting.boundaries
        for old in activations()
        if old.callee == new.callee
        and old.nesting.boundaries < new.nesting.boundaries
        and old.nesting.regions < new.nesting.regions
        and all(
            same(a, b) if is_static(a) or is_static(b) else _are_alike(a, b)
            for a, b in zip(old.arguments.values(), new.arguments.values(), strict=True)
        )
    }
    return len(repeats) >= MOST_REPEATS_THROUGH_TRANSFORMATIONS


def _are_alike(a: Any, b: Any) -> bool:
    if same(a, b):
        return True
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_are_alike, a, b))
    if isinstance(a, NDArray) and isinstance(b, NDArray):
        return a.value.rank == b.value.rank
    if isinstance(a, Dict) and isinstance(b, Dict) and not a.keys and not b.keys:
        return True
    if isinstance(a, Container) and isinstance(b, Container) and a.sites & b.sites and not (a.outside and b.outside):
        return not isinstance(a, List | Dict)
    return all(x is None or is_number(x) or isinstance(x, Reference | Bundle | Choice) for x in (a, b))


def _are_alike_but_for_length(a: Any, b: Any) -> bool:
    return _are_alike(a, b) or (_is_list_of_data(a) and _is_list_of_data(b))


def _is_list_of_data(x: Any, depth: int = 3) -> bool:
    if isinstance(x, List) and depth:
        return all(
            is_number(item) or isinstance(item, NDArray) or _is_list_of_data(item, depth - 1) for item in x.items
        )
    return isinstance(x, Reference) and x.python_type is list
