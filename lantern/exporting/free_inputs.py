"""Decides what an exported program must accept beyond its examples."""

from __future__ import annotations

import enum
import types
import typing
from collections.abc import Iterable, Iterator
from typing import Any

from lantern import trees
from lantern.compiler.stage.decisions import FreeInputs
from lantern.compiler.stage.examples import is_supported_number, refers_to_itself
from lantern.storage.objects import contents_of, is_optimizer, kind_of


def for_examples(examples: tuple[Any, ...], free_sizes: Iterable[int]) -> FreeInputs:
    return FreeInputs(_is_fixed, frozenset(free_sizes), True, _variants(examples))


def _is_fixed(x: Any) -> bool:
    return kind_of(x) in ("module", "code", "generator", "stream") or is_optimizer(type(x))


def _variants(examples: tuple[Any, ...]) -> dict[type, list[Any]]:
    """Records with what their annotations allow in a field, so that a leaf is example enough of a tree."""
    records = _records_in(examples)
    variants: dict[type, list[Any]] = {cls: [] for cls in records}
    for cls, found in records.items():
        try:
            hints = typing.get_type_hints(cls, localns={each.__name__: each for each in records})
        except (NameError, TypeError):
            continue
        for name, hint in hints.items():
            held = [contents[name] for contents in map(contents_of, found) if name in contents]
            variants[cls] += [_with(found[0], name, x) for x in _instances(hint, held, records)] if held else []
    return variants


def _records_in(examples: tuple[Any, ...]) -> dict[type, list[Any]]:
    records: dict[type, list[Any]] = {}
    pending, seen = list(examples), set()
    for x in pending:
        if id(x) not in seen and kind_of(x) in ("list", "tuple", "dict", "record") and not _is_fixed(x):
            seen.add(id(x))
            pending += contents_of(x).values()
            if kind_of(x) == "record" and not trees.pattern_names(type(x)):
                records.setdefault(type(x), []).append(x)
    return records


def _instances(hint: Any, held: list[Any], records: dict[type, list[Any]]) -> Iterator[Any]:
    """A value of each type that the hint names, unless the examples say better what it is."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        for each in arguments:
            yield from _instances(each, held, records)
    elif origin is list and arguments:
        items = [item for each in held if type(each) is list for item in each]
        yield list(_instances(arguments[0], items, records))
    elif origin is typing.Literal:
        yield from arguments
    elif hint is types.NoneType:
        yield None
    elif hint in (bool, int, float) and not any(map(is_supported_number, held)):
        yield hint()
    elif isinstance(hint, type) and issubclass(hint, enum.Enum):
        yield from hint
    elif isinstance(hint, type):
        yield from (found[0] for cls, found in records.items() if hint in cls.__mro__[:-1] and _fits_a_field(found[0]))


def _fits_a_field(record: Any) -> bool:
    """A plain named tuple is laid out inside the record that holds it, so the examples have shown it or not."""
    return not isinstance(record, tuple) or refers_to_itself(record)


def _with(record: Any, name: str, value: Any) -> Any:
    if isinstance(record, tuple):
        return tuple.__new__(type(record), (contents_of(record) | {name: value}).values())
    return trees.rebuilt(record, {name: value})
