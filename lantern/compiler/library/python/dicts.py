"""Dicts. One whose keys are known at compile time is taken apart, and any other is a hash table."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from lantern.compiler.boundary.actions import KEYS
from lantern.compiler.library.python import hash_tables as tables
from lantern.compiler.library.python.hash_tables import add_entry, find, part, remove_entry
from lantern.compiler.library.python.hashing import are_one_key, require_hashable
from lantern.compiler.library.python.sequences import get_item, matches
from lantern.compiler.library.python.strings.keys import is_searched_for, position_among
from lantern.compiler.library.python.strings.spelling import as_text
from lantern.compiler.library.python.strings.storage import picked, picked_word
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage import heap
from lantern.compiler.stage.branches import branch, dispatch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static, try_to_make_static
from lantern.compiler.stage.containers import Dict
from lantern.compiler.stage.examples import is_supported_number
from lantern.compiler.stage.iteration import Sequence
from lantern.compiler.stage.outputs import natively, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.protocols import condition
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import (
    PYTHON_KINDS,
    UNBOUND,
    Collection,
    Composite,
    Number,
    Packed,
    is_static,
    python_type,
    same,
)

_MAPPINGS = dict, MappingProxyType


@dataclass
class _Position:
    """Of an entry in a dict that is taken apart."""

    index: Any


def _find(x: Any, key: Any, found: Callable[[Any], Any], absent: Callable[[], Any]) -> Any:
    """`found` is given what `_value_of` takes. A key that is known only at run time is compared with each."""

    def at_position(at: Any, known: Any) -> Any:
        return branch(ew.greater_equal(scalar(at), 0), lambda: found(known), absent)

    if isinstance(x, Collection):
        return at_position(at := call(find, x, key), at)

    def among(keys: tuple[Any, ...], key: Any) -> Any:
        if not keys:
            return absent()
        return branch(condition(call(are_one_key, key, keys[0])), lambda: found(keys[0]), lambda: among(keys[1:], key))

    def on(key: Any) -> Any:
        require_hashable(key)
        if not is_static(key):
            try_to_make_static(key, specialise=not isinstance(key, Number))
            if is_searched_for(key, x.keys):
                return at_position(at := position_among(key, x.keys), _Position(at))
            if python_type(key) is str:
                return among(x.keys, as_text(key))
            if isinstance(key, Number | Packed | tuple):
                return among(x.keys, key)
        return found(key) if natively(dict.fromkeys(x.keys).__contains__, static(key, "a dict's key")) else absent()

    return dispatch(key, on)


def _value_of(x: Any, known: Any) -> Any:
    if isinstance(x, Collection):
        return tables.value_at(x, known)
    if not isinstance(known, _Position):
        return x.load((known,))
    values = tuple(x.load((key,)) for key in x.keys)
    kinds = set(map(type, values))
    if kinds == {str}:
        return picked_word(values, known.index)
    if len(kinds) == 1 and all(map(is_supported_number, values)) and kinds.issubset(PYTHON_KINDS):
        return picked(values, known.index)
    return get_item(values, known.index)


@declare(method=(dict, "__getitem__"), split="none")
def _get_item(x: Any, key: Any) -> Any:
    return _find(x, key, lambda known: _value_of(x, known), lambda: call(_missing, x, key))


@declare(compiled=True)
def _missing(x: Any, key: Any) -> Any:
    if isinstance(x, Counter):
        return 0
    if not isinstance(x, defaultdict) or part(x, "factory") is None:
        raise KeyError(key)
    x[key] = value = part(x, "factory")()
    return value


@declare(method=(dict, "get"), split="none")
def _get(x: Any, key: Any, default: Any = None, /) -> Any:
    return _find(x, key, lambda known: _value_of(x, known), lambda: default)


@declare(method=(dict, "__contains__"), split="none")
def _contains(x: Any, key: Any) -> Any:
    return _find(x, key, lambda known: True, lambda: False)


def _fixed_key(x: Dict, key: Any) -> Any:
    require_hashable(key)
    if not is_static(key):
        try_to_make_static(key)
        x.move_to_heap("gets a key that is computed at run time")
    return key


@declare(method=(dict, "__setitem__"), split="none")
def _set_item(x: Any, key: Any, value: Any) -> None:
    def on(key: Any) -> None:
        if _fixed_key(x, key) not in set(x.keys):
            x.store(KEYS, (*x.keys, key))
        x.store((key,), value)

    if isinstance(x, Collection):
        call(_set_entry, x, key, value)
    else:
        dispatch(key, on)


@declare(compiled=True)
def _set_entry(table: Any, key: Any, value: Any) -> None:
    if (at := find(table, key)) < 0:
        add_entry(table, key, value)
    else:
        part(table, "values")[at] = value


@declare(method=(dict, "__delitem__"))
def _delete_item(x: Any, key: Any) -> None:
    if isinstance(x, Collection):
        call(_delete_entry, x, key)
        return
    _get_item(x, _fixed_key(x, key))
    x.store(KEYS, tuple(other for other in x.keys if other not in {key}))
    x.store((key,), UNBOUND)


@declare(compiled=True)
def _delete_entry(table: Any, key: Any) -> None:
    if (at := find(table, key)) >= 0:
        remove_entry(table, at)
    elif not isinstance(table, Counter):
        raise KeyError(key)


@declare(method=(dict, "clear"))
def _clear(x: Any) -> None:
    if isinstance(x, Collection):
        call(tables.clear, x)
    for key in x.keys if isinstance(x, Dict) else ():
        _delete_item(x, key)


@declare(method=(dict, "__len__"))
def _length(x: Any) -> Any:
    return tables.size_of(x) if isinstance(x, Collection) else len(x.keys)


@dataclass(eq=False)
class View(Composite):
    of: Any
    part: str

    real_type = property(lambda self: type(getattr({}, self.part)()))

    def item(self, key: Callable[[], Any], value: Callable[[], Any]) -> Any:
        return key() if self.part == "keys" else value() if self.part == "values" else (key(), value())


@declare(method=(View, "__iter__"))
def _iterate_view(view: View) -> Sequence:
    if isinstance(x := view.of, Collection):
        return tables.entries_of(x, lambda at: view.item(lambda: tables.key_at(x, at), lambda: tables.value_at(x, at)))
    keys = x.keys

    def length() -> int:
        if len(x.keys) != len(keys):
            throw(RuntimeError, "dictionary changed size during iteration")
        if x.cls is OrderedDict and not same(x.keys, keys):
            throw(RuntimeError, "OrderedDict mutated during iteration")
        return len(keys)

    def item(index: Any) -> Any:
        key = keys[static(index, "a position in a dict")]
        return view.item(lambda: key, lambda: x.load((key,)))

    return Sequence(length, item, unlike=True)


@declare(method=(View, "__contains__"), split="none")
def _view_contains(view: View, wanted: Any) -> Any:
    return _contains(view.of, wanted) if view.part == "keys" else call(_is_among, view, wanted)


@declare(compiled=True)
def _is_among(items: Any, wanted: Any) -> Any:
    return any(matches(item, wanted) for item in items)


declare(method=(dict, "__iter__"))(lambda x: _iterate_view(View(x, "keys")))
declare(method=(View, "__len__"))(lambda view: _length(view.of))
declare(method=(dict, "keys"))(lambda x: View(x, "keys"))
declare(method=(dict, "values"))(lambda x: View(x, "values"))
declare(method=(dict, "items"))(lambda x: View(x, "items"))


@declare()
def empty_like(x: Any) -> Any:
    return heap.new_dict(python_type(x), part(x, "factory") if isinstance(x, Collection) else None)


@declare(dict, split="none")
def _dict(source: Any = (), /, **entries: Any) -> Any:
    call(update, made := heap.new_dict(), source, **entries)
    return made


@declare(method=(dict, "copy"), compiled=True)
def _copy(x: Any) -> Any:
    update(made := empty_like(x), x)
    return made


@declare(class_attribute=(dict, "fromkeys"), compiled=True)
def _from_keys(keys: Any, value: Any = None, /) -> Any:
    return {key: value for key in keys}


@declare(method=(dict, "update"), compiled=True)
def update(x: Any, source: Any = (), /, **entries: Any) -> None:
    for key, value in source.items() if isinstance(source, _MAPPINGS) else source:
        x[key] = value
    for key, value in entries.items():
        x[key] = value


@declare(method=(dict, "__or__"), compiled=True)
def _union(a: Any, b: Any) -> Any:
    if not isinstance(b, dict):
        return NotImplemented
    _require_plain_union(a, b)
    return {**a, **b}


@declare()
def _require_plain_union(a: Any, b: Any) -> None:
    if not python_type(a) is python_type(b) is dict:
        refuse("a union of dicts is not supported on a subclass of `dict`", "use `copy` and `update`")


@declare(method=(dict, "__ior__"), compiled=True)
def _update_in_place(x: Any, other: Any) -> Any:
    _require_plain_union(x, {})
    x.update(other)
    return x


@declare(method=(dict, "setdefault"), compiled=True)
def _set_default(x: Any, key: Any, default: Any = None, /) -> Any:
    if key not in x:
        x[key] = default
    return x[key]


@declare(method=(dict, "pop"), compiled=True)
def _pop(x: Any, key: Any, /, *default: Any) -> Any:
    if key not in x:
        if default:
            return default[0]
        raise KeyError(key)
    value = x[key]
    del x[key]
    return value


@declare(method=(dict, "popitem"), compiled=True)
def pop_last(x: Any) -> Any:
    if not x:
        raise KeyError("popitem(): dictionary is empty")
    key = _last_key(x)
    return key, x.pop(key)


@declare()
def _last_key(x: Any) -> Any:
    return tables.key_at(x, -1) if isinstance(x, Collection) else x.keys[-1]
