"""Links the parts of a loaded value as those of `like` are linked: views to their sources, and code to its objects."""

from __future__ import annotations

from collections.abc import Iterable
from types import MethodType
from typing import Any

from lantern import arrays, ties, trees
from lantern.storage import objects
from lantern.storage.layout import place

Counterparts = dict[int, Any]  # what was made of each part of `like`, by its identity
_CAN_CHANGE = ("array", "list", "dict", "record", "module", "generator")
_APART = "{} is not the view of {} that it is in `like`, so they are loaded apart"
_OUTSIDE_MODULES = "{} and {} share memory in `like`, but are loaded apart; only the arrays of modules are tied again"


class _Loaded(trees.ReaderOfPatterns):
    """Stays out of what is taken from `like` as it is, such as a loader's dataset."""

    def parts_of(self, x: Any) -> trees.Parts | None:
        return None if isinstance(x, objects.Resumable) or objects.kind_of(x) == "code" else super().parts_of(x)


class Links:
    def __init__(self) -> None:
        self._counterparts: Counterparts = {}
        self._views: dict[int, Any] = {}  # by the identity of the loaded array that each replaces
        self._doubts: dict[int | None, str] = {}  # one for each subject

    def noted(self, like: Any, made: Any) -> Any:
        """Returns `made`."""
        if objects.kind_of(like) in _CAN_CHANGE and not isinstance(like, tuple):
            self._counterparts.setdefault(id(like), made)
        return made

    def add_module(self, like: Any, counterparts: Counterparts) -> None:
        """One module of `like` may stand for several of the file."""
        parts = list(trees.parts_in(like, trees.WITH_PATTERNS))
        self._tie(ties.ties_among(parts).values(), counterparts)
        for part in parts:
            self.noted(part.value, counterparts.get(id(part.value), part.value))

    def finished(self, made: Any, like: Any) -> tuple[Any, list[str]]:
        """The value with its links, and which of them could not be made."""
        likes = list(trees.parts_in(like, _Loaded()))
        for among in [part for part in likes if part.owner is not None], likes:
            self._tie(ties.overlaps_among(among), self._counterparts)
        code = {id(part.value) for part in likes if callable(part.value) and part.owner is None}
        for part in list(trees.parts_in(made, _Loaded())):
            if id(part.value) in code and part.owner is None:
                linked = self._bound(part.value, part.name)
            else:
                linked = self._views.get(id(part.value), part.value)
            if linked is not part.value:
                made = trees.put(made, part.path, linked)
        return made, list(self._doubts.values())

    def _tie(self, found: Iterable[ties.Tie], counterparts: Counterparts) -> None:
        for view, source, recipe in found:
            own, origin = (counterparts.get(id(part.value), ()) for part in (view, source))
            if not (arrays.is_array(own) and arrays.is_array(origin) and origin.shape == source.value.shape):
                continue
            names = place(view.name), place(source.name)
            if view.owner is None or source.owner is None:
                self._doubts.setdefault(None, _OUTSIDE_MODULES.format(*names))
            elif recipe is not None and ties.have_equal_elements(tied := ties.view_of(origin, recipe), own):
                self._views[id(own)] = tied
            else:
                self._doubts[id(origin)] = _APART.format(*names)

    def _bound(self, code: Any, name: str) -> Any:
        """Code comes from `like`, and would go on using the objects there. A schedule is code, whatever its class."""
        if id(code) in self._counterparts:
            return self._views.get(id(made := self._counterparts[id(code)]), made)
        reached = (each for part in trees.parts_in(code) for each in (part.value, *trees.behind(part.value)))
        if all(self._counterparts.get(id(each), each) is each for each in reached):
            return code
        if isinstance(code, MethodType):
            return MethodType(code.__func__, self._bound(code.__self__, name))
        if objects.is_schedule(type(code)):
            parts = trees.attributes_of(code)
            return trees.rebuilt(code, {key: self._bound(part, name) for key, part in parts.items()})
        self._doubts[id(code)] = f"{place(name)} still uses objects of `like`, not those that were loaded; make it anew"
        return code
