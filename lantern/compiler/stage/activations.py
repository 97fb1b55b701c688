"""The calls that are being staged, and which of them a new call repeats."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lantern.compiler.rewrite.definitions import Definition
from lantern.compiler.stage.functions import Closure
from lantern.compiler.stage.holders import Dict, Holder, List, Recorder
from lantern.compiler.stage.scopes import Environment, Library, Scope
from lantern.compiler.stage.state import Site, decide, staging
from lantern.compiler.stage.values import Choice, NDArray, Reference, is_number, is_static, same
from lantern.errors import Location

if TYPE_CHECKING:
    from lantern.compiler.stage.recursion import Recursion

MOST_UNLIKE_REENTRIES = 6  # under staged control flow, before the calls are taken for recursion all the same
MOST_REENTRIES_OVER_LISTS = 16  # each with lists of other lengths, before those live at run time
MOST_REPEATS_THROUGH_TRANSFORMATIONS = 3


@dataclass(eq=False)
class Activation:
    closure: Closure
    arguments: dict[str, Any]
    site: Site
    caller: Location
    regions: int
    boundaries: int
    recording: Recorder | None
    recursion: Recursion | None = None
    reentries: int = 0  # calls under this one that were staged in place because their lists have other lengths

    @property
    def definition(self) -> Definition:
        return self.closure.definition

    @property
    def callee(self) -> Hashable:
        return self.closure.definition, self.closure.environment

    @functools.cached_property
    def library(self) -> Library | None:
        environment: Environment = self.closure.environment
        while isinstance(environment, Scope):
            environment = environment.parent
        return environment if isinstance(environment, Library) else None

    @property
    def is_library(self) -> bool:
        return self.library is not None

    @property
    def is_layer_or_optimiser(self) -> bool:
        """Lantern's own code, but not its version of something in Python or NumPy."""
        return self.library is not None and not self.library.module.startswith("lantern.compiler.library.")

    def run(self, arguments: dict[str, Any]) -> Any:
        self.scope = Scope(self.definition, self.closure.environment, dict(arguments))
        staging().calls.append(self)
        try:
            return self.definition.body(self.scope)
        finally:
            staging().calls.pop()


def reentered(new: Activation) -> Activation | None:
    """The active call that this one repeats. Calls with unlike arguments, as on the parts of a model, do not count."""
    state = staging()
    if group := next((old for old in state.calls if old.recursion and old.recursion.takes(new)), None):
        return group
    earlier = [old for old in state.calls if old.callee == new.callee and old.boundaries == new.boundaries]
    for old in reversed(earlier):
        if old.recursion is not None and old.recursion.takes_anything:
            return old
        if all(map(_are_alike, old.arguments.values(), new.arguments.values())):
            return old
    if earlier and all(map(_are_alike_but_for_length, earlier[0].arguments.values(), new.arguments.values())):
        first = earlier[0]
        first.reentries += 1
        if first.reentries > MOST_REENTRIES_OVER_LISTS and state.decisions.take_shortcut():
            decide(state.decisions.recursive, first.site, (first.site, list))
        if (first.site, list) in state.decisions.recursive:
            return first
    under_control_flow = [old for old in earlier if old.regions < new.regions]
    if len(under_control_flow) >= MOST_UNLIKE_REENTRIES:
        first = under_control_flow[0]
        if first.recursion is not None:
            first.recursion.takes_anything = True
        return first
    return None


def recurses_through_transformation(new: Activation) -> bool:
    """Each such call is inlined, which can end only if some constant differs from one to the next."""
    repeats = {
        old.boundaries
        for old in staging().calls
        if old.callee == new.callee
        and old.boundaries < new.boundaries
        and old.regions < new.regions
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
    if isinstance(a, Holder) and isinstance(b, Holder) and a.sites & b.sites and not (a.outside and b.outside):
        return a.python_type is not list
    return all(x is None or is_number(x) or isinstance(x, Reference | Choice) for x in (a, b))


def _are_alike_but_for_length(a: Any, b: Any) -> bool:
    return _are_alike(a, b) or (_is_list_of_data(a) and _is_list_of_data(b))


def _is_list_of_data(x: Any, depth: int = 3) -> bool:
    if isinstance(x, List) and depth:
        return all(
            is_number(item) or isinstance(item, NDArray) or _is_list_of_data(item, depth - 1) for item in x.items
        )
    return isinstance(x, Reference) and x.python_type is list
