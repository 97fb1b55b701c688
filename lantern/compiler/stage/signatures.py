"""Describes what a call is given, apart from the run-time values in it. Calls with one description can share code."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import Value
from lantern.compiler.ops.sizes import dim
from lantern.compiler.stage.captures import Captured
from lantern.compiler.stage.containers import Container, Dict, LibraryObject, List, Object, Unshareable
from lantern.compiler.stage.scopes import Library, Scope
from lantern.compiler.stage.values import (
    NUMBER_KINDS,
    Choice,
    Composite,
    NDArray,
    Number,
    Opaque,
    Poison,
    Reference,
    Staged,
    map_staged,
    tick,
)

_COMPARED_BY_VALUE = (str, bytes, range, frozenset, np.dtype)


class _Identity:
    """Keeps the object, so that no other gets its `id`."""

    __slots__ = ("object",)

    def __init__(self, x: Any) -> None:
        self.object = x

    def __hash__(self) -> int:
        return id(self.object)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.object is self.object


class Signature:
    """Numbers the staged values and IR values that it meets, so that a description says which are the same."""

    def __init__(self) -> None:
        self.staged: list[Staged] = []
        self.positions: dict[Staged, int] = {}
        self.values: dict[Value, int] = {}  # those to pass
        self.sizes: dict[Value, tuple[Value, int]] = {}  # for each run-time size, the first array and axis to have it
        self.reached_directly: set[Container] = set()  # such as a module's globals, which no argument leads to

    def describe(self, x: Any) -> Any:
        """What a list, dict or object holds is left out, and described when it is read."""
        if isinstance(x, tuple):
            return type(x), *map(self.describe, x)
        if isinstance(x, slice):
            return slice, self.describe((x.start, x.stop, x.step))
        if not isinstance(x, Staged):
            return (type(x), repr(x)) if type(x) in NUMBER_KINDS or isinstance(x, _COMPARED_BY_VALUE) else _Identity(x)
        if isinstance(x, Composite) and x.is_data:
            return type(x), self.describe(x.parts())
        if isinstance(x, Library):
            return x.function
        if isinstance(x, Captured | Opaque | Poison) or x in self.reached_directly:
            return x
        if x in self.positions:
            return self.positions[x]
        self.positions[x] = len(self.staged)
        self.staged.append(x)
        return type(x), self._describe_new(x)

    def _describe_new(self, x: Staged) -> Hashable:
        match x:
            case Number():
                return x.kind, self._place(x.value)
            case NDArray():
                return x.writeable, x.has_numpy_layout, x.value.type, self._place(x.value), self._sizes(x.value)
            case Reference():
                return x.heap_class, self._place(x.value)
            case Choice():
                return self._place(x.tag), self.describe(tuple(x.alternatives.items()))
            case Scope():
                return x.definition, self.describe(x.parent)
            case List() | Dict() | Object() | LibraryObject():
                return x.python_type, x.outside is None, x.is_plain
        raise Unshareable

    def _place(self, value: Value) -> Hashable:
        if value in self.sizes:
            array, axis = self.sizes[value]
            return self.values[array], axis
        return self.values.setdefault(value, len(self.values))

    def _sizes(self, array: Value) -> Hashable:
        found = []
        for axis in (axis for axis, size in enumerate(array.shape) if size is None):
            size = dim(array, axis=axis)
            if size not in self.values:
                self.sizes.setdefault(size, (array, axis))
            found.append(self._place(size))
        return tuple(found)


def with_values(x: Staged, value_for: Callable[[Value], Value], change: Callable[[Staged], Any]) -> Staged:
    """A new number, array, reference or choice like this one."""
    if isinstance(x, Choice):
        return Choice(value_for(x.tag), {tag: map_staged(case, change) for tag, case in x.alternatives.items()})
    assert isinstance(x, Number | NDArray | Reference)
    return dataclasses.replace(x, value=value_for(x.value), born=tick())
