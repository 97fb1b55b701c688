"""Sets. Their order is not CPython's, so they can be read only in ways that do not show it."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from lantern.compiler.library.python import hash_tables as tables
from lantern.compiler.library.python.hash_tables import add_entry, find, remove_entry
from lantern.compiler.library.python.hashing import are_one_key, require_hashable
from lantern.compiler.library.python.sequences import matches
from lantern.compiler.stage import heap
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import python_type

_SETS = set, frozenset
_PLAIN_KEYS = int, float, np.number, tuple


@declare(split="none")
def in_any_order(x: Any) -> Any:
    """For a use of an iterable whose result does not depend on the order."""
    return tables.entries_of(x, lambda at: tables.key_at(x, at)) if python_type(x) is set else x


@declare(method=(set, "__iter__", "pop"))
def _refuse_order(x: Any) -> NoReturn:
    refuse("the order of a set would show here, and compiled code does not have Python's", "use `sorted(...)` of it")


declare(method=(set, "__len__"))(tables.size_of)
declare(method=(set, "clear"))(lambda x: call(tables.clear, x))


@declare(set, method=(set, "copy"), split="none")
def _set(members: Any = (), /) -> Any:
    call(_update, made := heap.new_hash_table(set), members)
    return made


@declare(compiled=True, split="all")
def _position(x: Any, member: Any) -> Any:
    """A set is looked up as the frozenset that equals it."""
    if not isinstance(member, set):
        return find(x, member)
    for key in in_any_order(x):
        if isinstance(key, frozenset) and member == key:
            return find(x, key)
    return -1


@declare(method=(set, "__contains__"), compiled=True)
def _contains(x: Any, member: Any) -> Any:
    return _position(x, member) >= 0


@declare(method=(frozenset, "__contains__"), compiled=True, split="all")
def _frozen_contains(x: Any, member: Any) -> Any:
    if not isinstance(member, set):
        require_hashable(member)
    if isinstance(member, str):
        return member in _members_of(x)
    is_key = isinstance(member, _PLAIN_KEYS)
    return any(are_one_key(key, member) if is_key else matches(key, member) for key in _members_of(x))


@declare()
def _members_of(x: frozenset[Any]) -> tuple[Any, ...]:
    """A loop over the frozenset itself would tie the stored plan to its order."""
    return tuple(x)


@declare(method=(set, "add"), compiled=True)
def _add(x: Any, member: Any, /) -> None:
    if find(x, member) < 0:
        add_entry(x, member, None)


@declare(method=(set, "discard"), compiled=True)
def _discard(x: Any, member: Any, /) -> None:
    if (at := _position(x, member)) >= 0:
        remove_entry(x, at)


@declare(method=(set, "remove"), compiled=True)
def _remove(x: Any, member: Any, /) -> None:
    if member not in x:
        raise KeyError(member)
    x.discard(member)


@declare(method=(set, "update"), compiled=True)
def _update(x: Any, /, *others: Any) -> None:
    for other in others:
        for member in in_any_order(other):
            x.add(member)


@declare(method=(set, "difference_update"), compiled=True)
def _difference_update(x: Any, /, *others: Any) -> None:
    for other in others:
        for member in list(in_any_order(other)):  # it may be `x` itself
            if (at := find(x, member)) >= 0:
                remove_entry(x, at)


@declare(method=(set, "intersection_update"), compiled=True)
def _intersection_update(x: Any, /, *others: Any) -> None:
    for other in others:
        common = _common_members(x, other)
        x.clear()
        x.update(common)


@declare(compiled=True, split="all")
def _common_members(x: Any, other: Any) -> Any:
    """Of two equal members, such as 1 and 1.0, CPython keeps that of `other`, unless that is a larger set."""
    common: Any = set()
    if isinstance(other, _SETS) and len(other) > len(x):
        common.update(member for member in in_any_order(x) if member in other)
        return common
    for member in in_any_order(other):
        if find(x, member) >= 0:
            common.add(member)
            if len(common) == len(x):
                break
    return common


@declare(method=(set, "symmetric_difference_update"), compiled=True)
def _symmetric_difference_update(x: Any, other: Any, /) -> None:
    given = set(other)
    added = given.difference(x)
    x.difference_update(given)
    x.update(added)


def _define_operation(name: str, operator: str, change: Any) -> None:
    @declare(method=(set, name), compiled=True)
    def combined(x: Any, /, *others: Any) -> Any:
        change(made := set(x), *others)
        return made

    @declare(method=(set, f"__{operator}__"), compiled=True)
    def operate(x: Any, other: Any) -> Any:
        return combined(x, other) if isinstance(other, _SETS) else NotImplemented

    @declare(method=(set, f"__i{operator}__"), compiled=True)
    def operate_in_place(x: Any, other: Any) -> Any:
        if not isinstance(other, _SETS):
            return NotImplemented
        change(x, other)
        return x


_define_operation("union", "or", _update)
_define_operation("difference", "sub", _difference_update)
_define_operation("intersection", "and", _intersection_update)
_define_operation("symmetric_difference", "xor", _symmetric_difference_update)


@declare(method=(set, "isdisjoint"), compiled=True)
def _is_disjoint(x: Any, other: Any, /) -> Any:
    return not any(_has(x, member) for member in in_any_order(other))


@declare(compiled=True)
def _has(x: Any, member: Any) -> Any:
    """Unlike `in`, it takes no set for a member."""
    require_hashable(member)
    return member in x


@declare(method=(set, "issuperset"), compiled=True)
def _is_superset(x: Any, other: Any, /) -> Any:
    return all(_has(x, member) for member in in_any_order(other))


@declare(method=(set, "issubset"), compiled=True)
def _is_subset(x: Any, other: Any, /) -> Any:
    return _is_superset(other if isinstance(other, _SETS) else set(other), x)


def _define_comparison(name: str, may_be_less: bool, may_be_equal: bool, may_be_more: bool) -> None:
    @declare(method=(set, name), compiled=True)
    def holds(a: Any, b: Any) -> Any:
        if not isinstance(b, _SETS):
            return NotImplemented
        if len(a) > len(b):
            return may_be_more and _is_superset(a, b)
        return (may_be_less if len(a) < len(b) else may_be_equal) and _is_superset(b, a)


_define_comparison("__lt__", True, False, False)
_define_comparison("__le__", True, True, False)
_define_comparison("__eq__", False, True, False)
_define_comparison("__ge__", False, True, True)
_define_comparison("__gt__", False, False, True)


@declare(method=(set, "__ne__"), compiled=True)
def _differs(a: Any, b: Any) -> Any:
    return not a == b
