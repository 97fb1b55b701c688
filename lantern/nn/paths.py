"""Names the layer that is being called, for the errors that come from inside it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lantern.compiler.boundary.actions import ITEMS
from lantern.compiler.stage.activations import activations
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import Container, Dict, List, Object, current_journal
from lantern.compiler.stage.objects import get_attribute
from lantern.compiler.stage.positions import EnteredLayer, entered_layers
from lantern.compiler.stage.values import python_type
from lantern.errors import Layer

DEEPEST_SEARCH = 8


def call_forward(module: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return call_layer(module, "forward", *arguments, **keywords)


def call_layer(module: Any, method: str, /, *arguments: Any, **keywords: Any) -> Any:
    entered = EnteredLayer(_name_of(module), module, len(activations()), current_journal().recording)
    with entered_layers.replaced((*entered_layers(), entered)):
        return call(get_attribute(module, method), *arguments, **keywords)


def _name_of(module: Any) -> Layer:
    """By its path in the layer that calls it, or else from a variable of the user's."""
    kind, calls = python_type(module).__name__, activations()
    if (outer := entered_layers()) and _is_always_caller(outer[-1]):
        if (path := _path_to(module, [("", outer[-1].module)])) is not None:
            return Layer(path, kind, is_inside_last=True)
    variables = [(name, x) for each in calls[-1:] if not each.is_library for name, x in each.scope.slots.items()]
    return Layer(_path_to(module, [(name, x) for name, x in variables if name.isidentifier()]) or "", kind, False)


def _is_always_caller(outer: EnteredLayer) -> bool:
    """Code that is staged once for many calls may be given other layers later, unless it is `outer`'s own `forward`."""
    recording, calls = current_journal().recording, activations()
    return outer.recording is recording or (outer.depth < len(calls) and calls[outer.depth].recording is recording)


def _path_to(module: Any, level: list[tuple[str, Any]]) -> str | None:
    for _ in range(DEEPEST_SEARCH):
        for path, x in level:
            if x is module:
                return path
        inner = {id(part): (f"{path}.{key}".lstrip("."), part) for path, x in level for key, part in _known_parts(x)}
        level = list(inner.values())
    return None


def _known_parts(x: Any) -> Iterator[tuple[Any, Any]]:
    """Only what the program has read already, so that naming a layer adds no guard."""
    parts: Any = ()
    if isinstance(x, Object):
        parts = x.slots.items()
    elif isinstance(x, Dict):
        parts = [(key[0], part) for key, part in x.slots.items() if isinstance(key, tuple) and key]
    elif isinstance(items := x.slots.get(ITEMS) if isinstance(x, List) else x, tuple):
        parts = enumerate(items)
    return ((key, part) for key, part in parts if isinstance(part, Container | tuple))
