"""The staged values that a program computes with while it is staged.

Whatever is known at compile time is the plain Python object: numbers, strings, `None`, types, and tuples and slices,
which may hold staged values.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NoReturn

import numpy as np

from lantern.compiler.boundary.collections import make_collection
from lantern.compiler.boundary.packing import unpack
from lantern.compiler.ir.nodes import Constant, Value
from lantern.compiler.ir.types import STAGED_DTYPES, Table
from lantern.compiler.ops.shadows import Level
from lantern.compiler.stage.decisions import DecisionKey, current_decisions, decide
from lantern.compiler.stage.positions import refuse
from lantern.errors import with_article

PYTHON_KINDS = (bool, int, float)
NUMBER_KINDS = frozenset([*PYTHON_KINDS, complex, np.longlong, np.ulonglong, *(each.type for each in STAGED_DTYPES)])

tick = itertools.count(1).__next__


@dataclass(eq=False)
class Staged:
    """`born` orders staged values and regions: one born before a region began holds nothing that is local to it."""

    born: int = field(default_factory=tick, kw_only=True, repr=False)

    @property
    def python_type(self) -> type:
        return type(self)

    @property
    def real_type(self) -> type:
        """Python's own class, where methods are declared for a class of staging's that has only some of them."""
        return self.python_type


@dataclass(eq=False)
class Number(Staged):
    value: Value
    kind: type  # a Python number's type or a NumPy scalar's

    @property
    def python_type(self) -> type:
        return self.kind


@dataclass(eq=False)
class NDArray(Staged):
    value: Value
    writeable: bool = True
    # NumPy lays out a result like its operands, where Lantern always uses C order. Only `reshape` could tell.
    has_numpy_layout: bool = True

    @property
    def python_type(self) -> type:
        return np.ndarray


@dataclass(eq=False)
class HeapClass:
    """The records of one Python class, or the lists that may meet."""

    site: DecisionKey
    index: int
    python_type: type
    table: Table
    rows: Table  # for a list, the table of its items
    columns: dict[str, range]  # of each field in the rows; out of date once the decisions have changed


@dataclass(eq=False)
class Reference(Staged):
    """A list or record that lives at run time."""

    value: Value
    heap_class: HeapClass

    @property
    def python_type(self) -> type:
        return self.heap_class.python_type


@dataclass(eq=False)
class Choice(Staged):
    """One of several values that cannot share a representation. Operations on it branch on the tag."""

    tag: Value
    alternatives: dict[int, Any]


@dataclass(eq=False)
class Poison(Staged):
    """A value that a join could not keep. It is an error only if the program reads it."""

    problem: str
    remedy: str
    sites: frozenset[DecisionKey] = frozenset()  # it could be kept if what these make lived at run time

    def refuse(self, name: str = "this value") -> NoReturn:
        decide(current_decisions().on_heap, *self.sites)
        refuse(f"{name} {self.problem}", self.remedy)


@dataclass(eq=False)
class Opaque(Staged):
    """An object that compiled code can pass along but not look into."""

    object_type: type
    register: int

    @property
    def python_type(self) -> type:
        return self.object_type


@dataclass(eq=False)
class HeapGradient(Staged):
    """The gradient of lists and records that live at run time. The runtime builds it from their shadows."""

    snapshot: Reference
    epoch: Value
    level: Level


@dataclass(eq=False)
class Composite(Staged):
    """An immutable bundle of other values. It is as old as its newest part, and the same as any with the same parts."""

    is_data: ClassVar[bool] = True  # whether its parts are all that it refers to

    def __post_init__(self) -> None:
        self.born = born(self.parts())

    def parts(self) -> tuple[Any, ...]:
        names: tuple[str, ...] = self.__match_args__  # all fields but `born`
        return tuple([getattr(self, name) for name in names])


@dataclass(eq=False)
class Deferred(Composite):
    """What Python will compute once the operands are known: a formatted string, or an exception."""

    result_type: type
    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    @property
    def python_type(self) -> type:
        return self.result_type


@dataclass(eq=False)
class Bundle(Composite):
    """An instance of one of Python's classes that joins and the heap carry field by field."""

    make: ClassVar[Callable[..., Any]]  # gives the Python object, for the class and the fields

    cls: type
    fields: tuple[Any, ...]

    @property
    def python_type(self) -> type:
        return self.cls


class Collection(Bundle):
    """A dict, set or deque that lives at run time, in some lists. The first holds counts, and is its identity."""

    make = staticmethod(make_collection)


class Packed(Bundle):
    """A string, date or duration that lives at run time. `boundary.packing` lists the fields."""

    make = staticmethod(unpack)


class _Unbound:
    def __repr__(self) -> str:
        return "unbound"


UNBOUND = _Unbound()


def number(value: Value, kind: type) -> Any:
    return kind(value.literal) if isinstance(value, Constant) else Number(value, kind)


def python_type(x: Any) -> type:
    return x.python_type if isinstance(x, Staged) else type(x)


def real_type(x: Any) -> type:
    return x.real_type if isinstance(x, Staged) else type(x)


def is_number(x: Any) -> bool:
    return python_type(x) in NUMBER_KINDS


def is_complex(x: Any) -> bool:
    """Of a number, an array or a dtype."""
    if isinstance(x, NDArray | np.dtype):
        return (x.value.dtype if isinstance(x, NDArray) else x).kind == "c"
    return python_type(x) in (complex, np.complex64, np.complex128)


def is_special_number(x: Any) -> bool:
    """A constant of a subclass of `int` or `float`, such as a member of an `IntEnum`."""
    return isinstance(x, int | float) and not is_number(x)


def plain_number(x: Any) -> Any:
    return (int.__index__(x) if isinstance(x, int) else float.__float__(x)) if is_special_number(x) else x


def _parts(x: Any) -> tuple[Any, ...] | None:
    return x if isinstance(x, tuple) else (x.start, x.stop, x.step) if isinstance(x, slice) else None


def is_static(x: Any) -> bool:
    if isinstance(x, tuple):
        return all(map(is_static, x))
    return not isinstance(x, Staged) and (type(x) is not slice or is_static(_parts(x)))


def born(x: Any) -> int:
    return x.born if isinstance(x, Staged) else max(map(born, _parts(x) or ()), default=0)


def same(a: Any, b: Any) -> bool:
    """Whether no program could tell two values apart."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, Composite):
        return same(a.parts(), b.parts())
    if (first := _parts(a)) is not None and (second := _parts(b)) is not None:
        return len(first) == len(second) and all(map(same, first, second))
    if type(a) in NUMBER_KINDS:
        return repr(a) == repr(b)
    return isinstance(a, str | bytes | range | frozenset | np.dtype) and bool(a == b)


def map_staged(x: Any, change: Callable[[Staged], Any]) -> Any:
    """Applies a function to the staged values in tuples, slices and composites."""
    if isinstance(x, tuple):
        return tuple.__new__(type(x), [map_staged(item, change) for item in x])
    if isinstance(x, slice):
        return slice(*map_staged((x.start, x.stop, x.step), change))
    if not isinstance(x, Composite) or not x.is_data:
        return change(x) if isinstance(x, Staged) else x
    parts = map_staged(x.parts(), change)
    return x if same(parts, x.parts()) else type(x)(*parts)


def usable(x: Any, name: str = "this value") -> Any:
    if isinstance(x, Poison):
        x.refuse(name)
    for part in x if isinstance(x, tuple) else x.alternatives.values() if isinstance(x, Choice) else ():
        usable(part, name)
    return x


def describe(x: Any) -> str:
    if isinstance(x, NDArray):
        return f"a {x.value.dtype} array with {x.value.rank} {'axis' if x.value.rank == 1 else 'axes'}"
    if isinstance(x, Choice):
        return " or ".join(dict.fromkeys(map(describe, x.alternatives.values())))
    name = python_type(x).__name__
    return repr(x) if x is None or x is UNBOUND else with_article(name)


def stands_for(python: type) -> Any:
    """The `python_type` of a class of staged values."""
    return property(lambda self: python)
