"""How a value that differs between paths is carried in IR values through a join, or stored on the heap."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import Block, Value, constant, undefined
from lantern.compiler.ir.types import INT, Array, Table, Tensor, Type, is_scalar, part_dtype
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_
from lantern.compiler.ops.pairs import compose, parts
from lantern.compiler.stage.containers import Container, LibraryObject, current_journal
from lantern.compiler.stage.decisions import DecisionKey, current_decisions
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.values import (
    Bundle,
    Choice,
    HeapClass,
    NDArray,
    Number,
    Packed,
    Poison,
    Reference,
    is_complex,
    number,
    python_type,
    same,
)

heap_classes = AttemptLocal(dict[DecisionKey, HeapClass])


class Representation:
    def types(self) -> list[Type]:
        return []

    def flatten(self, x: Any) -> list[Value]:
        """The IR values that carry something which this representation covers."""
        return []

    def rebuild(self, values: Iterator[Value]) -> Any:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Fixed(Representation):
    """Always one constant, or one staged value that was born before the join's region, which began at `since`."""

    value: Any
    since: int = 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and same(self.value, other.value)

    def rebuild(self, values: Iterator[Value]) -> Any:
        return self.value


@dataclass(frozen=True)
class NumberRep(Representation):
    """A complex number is carried as its two parts."""

    kind: type

    def types(self) -> list[Type]:
        dtype = np.dtype(self.kind)
        return [Tensor(part_dtype(dtype))] * 2 if dtype.kind == "c" else [Tensor(dtype)]

    def flatten(self, x: Any) -> list[Value]:
        return list(parts(scalar(x))) if is_complex(x) else [scalar(x)]

    def rebuild(self, values: Iterator[Value]) -> Any:
        first = next(values)
        return number(compose(first, next(values)) if np.dtype(self.kind).kind == "c" else first, self.kind)


@dataclass(frozen=True)
class ArrayRep(Representation):
    type: Array
    writeable: bool
    has_numpy_layout: bool = True

    def types(self) -> list[Type]:
        return [self.type]

    def flatten(self, x: Any) -> list[Value]:
        return [x.value]

    def rebuild(self, values: Iterator[Value]) -> Any:
        return NDArray(next(values), self.writeable, self.has_numpy_layout)


@dataclass(frozen=True, eq=False)
class ReferenceRep(Representation):
    site: DecisionKey

    def __eq__(self, other: object) -> bool:
        find = current_decisions().list_classes.find
        return isinstance(other, ReferenceRep) and find(self.site) == find(other.site)

    def types(self) -> list[Type]:
        return [class_at(self.site).table]

    def flatten(self, x: Any) -> list[Value]:
        return [x.value]

    def rebuild(self, values: Iterator[Value]) -> Any:
        return Reference(next(values), class_at(self.site))


@dataclass(frozen=True)
class TupleRep(Representation):
    cls: type
    items: tuple[Representation, ...]

    def types(self) -> list[Type]:
        return [type for item in self.items for type in item.types()]

    def flatten(self, x: Any) -> list[Value]:
        return [value for item, part in zip(self.items, x, strict=True) for value in carried(item, part)]

    def rebuild(self, values: Iterator[Value]) -> Any:
        return tuple.__new__(self.cls, [item.rebuild(values) for item in self.items])


@dataclass(frozen=True)
class BundleRep(Representation):
    kind: type[Bundle]
    cls: type
    fields: TupleRep

    def types(self) -> list[Type]:
        return self.fields.types()

    def flatten(self, x: Any) -> list[Value]:
        return self.fields.flatten(x.fields)

    def rebuild(self, values: Iterator[Value]) -> Any:
        return self.kind(self.cls, self.fields.rebuild(values))


@dataclass(frozen=True)
class CopyRep(Representation):
    """A list, dict or object that crosses the join as a copy. The copy and the original must then stay unchanged."""

    cls: type
    keys: tuple[Any, ...]
    contents: TupleRep
    sites: frozenset[DecisionKey]
    example: Container = field(compare=False)
    since: int = field(compare=False)

    def types(self) -> list[Type]:
        return self.contents.types()

    def flatten(self, x: Any) -> list[Value]:
        current_journal().require_local(x)
        x.frozen = True
        if x.born < self.since < x.written_at:
            x.move_to_heap("is changed, and which one it is depends on the path that the program takes")
        return self.contents.flatten(x.contents().values())

    def rebuild(self, values: Iterator[Value]) -> Any:
        copy = self.example.like(dict(zip(self.keys, self.contents.rebuild(values), strict=True)))
        copy.frozen, copy.sites = True, self.sites
        return copy


@dataclass(frozen=True)
class RecipeRep(Representation):
    """An iterator, which crosses the join as what it was made from."""

    make: Callable[..., Container]
    function: Callable[..., Any]
    arguments: TupleRep

    def types(self) -> list[Type]:
        return self.arguments.types()

    def flatten(self, x: Any) -> list[Value]:
        if x.frozen:  # each name would get all the items
            refuse("an iterator with two names depends on the path that the program takes", "give it one name")
        x.frozen = True
        return self.arguments.flatten(x.recipe().arguments)

    def rebuild(self, values: Iterator[Value]) -> Any:
        return self.make(self.function, *self.arguments.rebuild(values))


@dataclass(frozen=True)
class PoisonRep(Representation):
    problem: str = field(compare=False)
    remedy: str = field(compare=False)
    sites: frozenset[DecisionKey] = frozenset()

    def rebuild(self, values: Iterator[Value]) -> Any:
        return Poison(self.problem, self.remedy, self.sites)


@dataclass(frozen=True)
class ChoiceRep(Representation):
    """A tag, then places that the alternatives share where their types agree."""

    alternatives: tuple[Representation, ...]

    def places(self) -> tuple[list[Type], list[list[int]]]:
        """The type of each place, and the places of each alternative."""
        return shared_places([alternative.types() for alternative in self.alternatives], [Tensor(INT)])

    def types(self) -> list[Type]:
        return self.places()[0]

    def flatten(self, x: Any) -> list[Value]:
        types, taken = self.places()
        candidates: dict[int, list[tuple[Value | None, Value]]] = defaultdict(list)
        for condition, case in _cases(x):
            tag = _find_alternative(self.alternatives, case)
            for place, value in zip(
                [0, *taken[tag]], [constant(tag), *self.alternatives[tag].flatten(case)], strict=True
            ):
                candidates[place].append((condition, value))
        if isinstance(x, Choice) and [value for _, value in candidates[0]] == list(map(constant, x.alternatives)):
            if not any(isinstance(case, Choice) for case in x.alternatives.values()):
                candidates[0] = [(None, x.tag)]
        return [_choose(candidates[place], type) for place, type in enumerate(types)]

    def rebuild(self, values: Iterator[Value]) -> Any:
        types, taken = self.places()
        places = [next(values) for _ in types]
        alternatives = [rep.rebuild(places[n] for n in own) for rep, own in zip(self.alternatives, taken, strict=True)]
        return Choice(places[0], dict(enumerate(alternatives)))


def fields_at(site: DecisionKey) -> dict[str, Representation]:
    """Those of a class on the heap. The one field of a list is its item."""
    decisions = current_decisions()
    return decisions.heap_fields.get(decisions.list_classes.find(site), {})


def class_at(site: DecisionKey) -> HeapClass:
    site, classes = current_decisions().list_classes.find(site), heap_classes()
    if site not in classes:
        cls = site if isinstance(site, type) else list
        rows = Table("Item" if cls is list else cls.__name__)
        head = Table("List", [("length", Tensor(INT)), ("capacity", Tensor(INT)), ("items", rows)])
        made = classes[site] = HeapClass(site, len(classes), cls, head if cls is list else rows, rows, {})
        for name, rep in fields_at(site).items():  # only now, since a field may refer to this very class
            types = rep.types()
            made.columns[name] = range(len(rows.fields), len(rows.fields) + len(types))
            tags = [isinstance(rep, ChoiceRep) and n == 0 for n in range(len(types))]
            rows.fields += [(name + "_tag" * is_tag, type) for is_tag, type in zip(tags, types, strict=True)]
    return classes[site]


def shared_places(rows: Sequence[Sequence[Type]], reserved: Sequence[Type]) -> tuple[list[Type], list[list[int]]]:
    """For rows of values of which only one exists at a time: the type of each place, and the places of each row."""
    types, taken = list(reserved), list[list[int]]()
    for row in rows:
        taken.append([])
        for type in row:
            free = [n for n in range(len(reserved), len(types)) if types[n] == type and n not in taken[-1]]
            taken[-1].append(free[0] if free else len(types))
            types += [] if free else [type]
    return types, taken


def scalar(x: Any) -> Value:
    """The IR value of a number."""
    if isinstance(x, Number):
        return x.value
    if type(x) is int and not -(2**63) <= x < 2**63:
        refuse(f"the integer {x} does not fit in the 64 bits that compiled code has", "write it as a float")
    return constant(x, np.dtype(type(x)))


def family(rep: Representation) -> object:
    """Representations of one family can be merged."""
    match rep:
        case Fixed(value=tuple() as items):
            return type(items), len(items)
        case Fixed(value=NDArray() as array):
            return array.value.dtype, array.value.rank, array.writeable
        case Fixed(value=Container() as container) if recipe := container.recipe():
            return recipe.function, len(recipe.arguments)
        case Fixed(value=LibraryObject() as held):
            return held.cls, *(_variant(Fixed(held.peek(name))) for name in held.public_names)
        case CopyRep(example=LibraryObject() as held):
            parts = dict(zip(rep.keys, rep.contents.items, strict=True))
            return held.cls, *(_variant(parts[name]) for name in held.public_names)
        case Fixed(value=Packed() as packed):  # apart from constants, which cannot be flattened
            return Packed, packed.cls
        case Fixed():
            return python_type(rep.value)
        case NumberRep():
            return rep.kind
        case ArrayRep():
            return rep.type.dtype, len(rep.type.shape), rep.writeable
        case TupleRep():
            return rep.cls, len(rep.items)
        case BundleRep() if rep.kind is Packed:
            return Packed, rep.cls
        case CopyRep() | BundleRep():
            return rep.cls
        case RecipeRep():
            return rep.function, len(rep.arguments.items)
        case ReferenceRep():
            return rep.site if isinstance(rep.site, type) else list
    return Poison


def _variant(rep: Representation) -> object:
    """The library's code needs to know the dtypes of an object's arrays, so objects that differ in them stay apart."""
    if isinstance(rep, TupleRep):
        return tuple(map(_variant, rep.items))
    if isinstance(rep, Fixed) and isinstance(rep.value, tuple):
        return tuple(_variant(Fixed(item)) for item in rep.value)
    return family(rep) if isinstance(rep, ArrayRep) or isinstance(getattr(rep, "value", None), NDArray) else None


def _find_alternative(alternatives: Sequence[Representation], x: Any) -> int:
    wanted = family(Fixed(x))
    exact = [n for n, rep in enumerate(alternatives) if isinstance(rep, Fixed) and same(rep.value, x)]
    return (exact or [n for n, rep in enumerate(alternatives) if not isinstance(rep, Fixed) and family(rep) == wanted])[
        0
    ]


def _cases(x: Any, condition: Value | None = None) -> Iterator[tuple[Value | None, Any]]:
    if not isinstance(x, Choice):
        yield condition, x
        return
    for tag, case in x.alternatives.items():
        chosen = ew.equal(x.tag, tag)
        yield from _cases(case, chosen if condition is None else ew.bitwise_and(condition, chosen))


def _choose(candidates: Sequence[tuple[Value | None, Value]], type: Type) -> Value:
    """The candidate whose condition holds. If none does, the value is not used."""
    if not candidates:
        return undefined(type)
    result = candidates[-1][1]
    for condition, value in reversed(candidates[:-1]):
        if value is not result and condition is not None:
            arms = Block(outputs=[value]), Block(outputs=[result])
            result = ew.select(condition, value, result) if is_scalar(type) else if_(condition, *arms, [type])[0]
    return result


def carried(rep: Representation, x: Any) -> list[Value]:
    """Flatten a value, which may be a choice among values that one representation covers."""
    if isinstance(rep, ChoiceRep | Fixed | PoisonRep) or not isinstance(x, Choice):
        return rep.flatten(x)
    cases = [(condition, rep.flatten(case)) for condition, case in _cases(x)]
    return [
        _choose([(condition, values[n]) for condition, values in cases], type) for n, type in enumerate(rep.types())
    ]
