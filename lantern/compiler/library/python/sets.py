"""Sets. Their order is not CPython's, so they can be read only in ways that do not show it."""

from __future__ import annotations

from typing import Any, NoReturn

from lantern.compiler.library.python import hash_tables as tables
from lantern.compiler.library.python.hash_tables import add_entry, find, remove_entry
from lantern.compiler.stage import heap
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import python_type

_SETS = set, frozenset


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


@declare(method=(set, "__contains__"), compiled=True)
def _contains(x: Any, member: Any) -> Any:
    return find(x, member) >= 0


@declare(method=(set, "add"), compiled=True)
def _add(x: Any, member: Any, /) -> None:
    if member not in x:
        add_entry(x, member, None)


@declare(method=(set, "discard"), compiled=True)
def _discard(x: Any, member: Any, /) -> None:
    if (at := find(x, member)) >= 0:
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
            x.discard(member)


@declare(method=(set, "intersection_update"), compiled=True)
def _intersection_update(x: Any, /, *others: Any) -> None:
    for other in others:
        x.difference_update(x.difference(other))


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
    return not any(member in x for member in in_any_order(other))


@declare(method=(set, "issuperset"), compiled=True)
def _is_superset(x: Any, other: Any, /) -> Any:
    return all(member in x for member in in_any_order(other))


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
