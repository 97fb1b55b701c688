"""Dicts. Their keys are known at compile time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lantern.compiler.boundary.actions import KEYS
from lantern.compiler.ir.nodes import FALSE
from lantern.compiler.stage.branches import branch, dispatch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static, try_to_make_static
from lantern.compiler.stage.containers import Dict
from lantern.compiler.stage.iteration import Sequence, items
from lantern.compiler.stage.outputs import natively, require, throw
from lantern.compiler.stage.protocols import compare, condition
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import UNBOUND, Composite, Number


def _find(x: Dict, key: Any, found: Callable[[Any], Any], absent: Callable[[], Any]) -> Any:
    """A number that is known only at run time is compared with each key."""

    def among(keys: tuple[Any, ...], key: Any) -> Any:
        if not keys:
            return absent()
        return branch(condition(compare("==", key, keys[0])), lambda: found(keys[0]), lambda: among(keys[1:], key))

    def on(key: Any) -> Any:
        if isinstance(key, Number):
            try_to_make_static(key, specialise=False)
            return among(x.keys, key)
        return found(key) if natively(dict.fromkeys(x.keys).__contains__, static(key, "a dict's key")) else absent()

    return dispatch(key, on)


@declare(method=(dict, "__getitem__"))
def _get_item(x: Dict, key: Any) -> Any:
    return _find(x, key, lambda known: x.load((known,)), lambda: require(FALSE, KeyError, key))


@declare(method=(dict, "get"), split="none")
def _get(x: Dict, key: Any, default: Any = None, /) -> Any:
    return _find(x, key, lambda known: x.load((known,)), lambda: default)


@declare(method=(dict, "__contains__"))
def _contains(x: Dict, key: Any) -> Any:
    return _find(x, key, lambda known: True, lambda: False)


@declare(method=(dict, "__setitem__"), split="none")
def _set_item(x: Dict, key: Any, value: Any) -> None:
    def on(key: Any) -> None:
        if static(key, "a dict's key") not in x.keys:
            x.store(KEYS, (*x.keys, key))
        x.store((key,), value)

    dispatch(key, on)


@declare(method=(dict, "__delitem__"))
def _delete_item(x: Dict, key: Any) -> None:
    _get_item(x, static(key, "a dict's key"))
    x.store(KEYS, tuple(other for other in x.keys if other != key))
    x.store((key,), UNBOUND)


@declare(method=(dict, "__len__"))
def _length(x: Dict) -> int:
    return len(x.keys)


@dataclass(eq=False)
class View(Composite):
    of: Dict
    part: str


@declare(method=(View, "__iter__"))
def _iterate_view(view: View) -> Sequence:
    x, keys = view.of, view.of.keys

    def item(index: int) -> Any:
        return (
            keys[index]
            if view.part == "keys"
            else x.load((keys[index],))
            if view.part == "values"
            else (keys[index], x.load((keys[index],)))
        )

    def length() -> int:
        if len(x.keys) != len(keys):
            throw(RuntimeError, "dictionary changed size during iteration")
        return len(keys)

    return Sequence(length, item, unlike=True)


declare(method=(dict, "__iter__"))(lambda x: _iterate_view(View(x, "keys")))
declare(method=(View, "__len__"))(lambda view: len(view.of.keys))
declare(method=(View, "__contains__"))(lambda view, wanted: compare("in", wanted, tuple(items(view))))
declare(method=(dict, "keys"))(lambda x: View(x, "keys"))
declare(method=(dict, "values"))(lambda x: View(x, "values"))
declare(method=(dict, "items"))(lambda x: View(x, "items"))


@declare(dict, method=(dict, "copy"), split="none")
def _dict(source: Any = (), /, **entries: Any) -> Dict:
    made = Dict.of({})
    call(_update, made, source, **entries)
    return made


@declare(method=(dict, "update"), compiled=True)
def _update(x: Any, source: Any = (), /, **entries: Any) -> None:
    for key, value in source.items() if isinstance(source, dict) else source:
        x[key] = value
    for key, value in entries.items():
        x[key] = value


@declare(method=(dict, "__or__"), compiled=True)
def _union(a: Any, b: Any) -> Any:
    return {**a, **b} if isinstance(b, dict) else NotImplemented


@declare(method=(dict, "__ior__"), compiled=True)
def _update_in_place(x: Any, other: Any) -> Any:
    x.update(other)
    return x


@declare(method=(dict, "setdefault"), compiled=True)
def _set_default(x: Any, key: Any, default: Any = None, /) -> Any:
    if key not in x:
        x[key] = default
    return x[key]


@declare(method=(dict, "pop"), compiled=True)
def _pop(x: Any, key: Any, /, *default: Any) -> Any:
    if default and key not in x:
        return default[0]
    value = x[key]
    del x[key]
    return value
