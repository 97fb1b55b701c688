"""What lists and tuples share: reading, joining, comparing and iterating."""

from __future__ import annotations

import operator
from typing import Any

from lantern import trees
from lantern.compiler.ir.nodes import FALSE, Value, literal
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.library.python.strings.characters import characters_of
from lantern.compiler.library.python.strings.keys import is_searched_for, position_among
from lantern.compiler.library.python.strings.storage import picked_word
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage import heap
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import try_to_make_static
from lantern.compiler.stage.construction import new_instance
from lantern.compiler.stage.containers import Dict, List
from lantern.compiler.stage.decisions import current_decisions, decide
from lantern.compiler.stage.iteration import Sequence, items, source_of
from lantern.compiler.stage.joins import MOST_ALTERNATIVES, merged
from lantern.compiler.stage.objects import is_record
from lantern.compiler.stage.operators import list_
from lantern.compiler.stage.outputs import natively, refuse_unless, require_that
from lantern.compiler.stage.positions import current_site
from lantern.compiler.stage.protocols import compare
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Choice, Reference, is_number, is_static, number, python_type, usable
from lantern.model import Model

SHORT = 16  # items: up to here, code for each one is better than a list on the heap
EITHER = (list, tuple)


def is_on_heap(x: Any) -> bool:
    return isinstance(x, Reference) and x.python_type is list


def members(x: Any) -> tuple[Any, ...]:
    """The items of a tuple, or of a list that is not on the heap."""
    if isinstance(x, Reference):
        return tuple(heap.load_attribute(x, name) for name in trees.declared_fields(x.python_type))
    return x.items if isinstance(x, List) else tuple(x)


def like(x: Any, found: Any) -> Any:
    return list_(*found) if python_type(x) is list else tuple(found)


@declare(method=(EITHER, "__len__"))
def size(x: Any) -> Any:
    return number(heap.list_length(x), int) if is_on_heap(x) else len(members(x))


def position(index: Any, length: Value, complaint: str, *details: Any) -> Value:
    """An index that may count from the end, checked."""
    given = as_int(index)
    found = ew.select(ew.less(given, 0), ew.add(given, length), given)
    require_that(ew.bitwise_and(ew.greater_equal(found, 0), ew.less(found, length)), IndexError, complaint, *details)
    return found


def _heap_item(x: Reference, index: Value) -> Any:
    if not heap.holds_items(x):
        require_that(FALSE, IndexError, "list index out of range")
    return heap.load_item(x, index)


@declare(method=(EITHER, "__getitem__"))
def get_item(x: Any, key: Any) -> Any:
    if isinstance(key, slice):
        if is_on_heap(x) or not is_static(key):
            try_to_make_static(key, specialise=python_type(x) is not list)
            return call(_slice_on_heap if is_on_heap(x) else _slice_of, x, key)
        return like(x, natively(operator.getitem, members(x), key))
    if type(key) is int and not is_on_heap(x) and 0 <= key < len(found := members(x)):
        return found[key]
    index = position(key, scalar(size(x)), "{} index out of range", "list" if python_type(x) is list else "tuple")
    if is_on_heap(x):
        return _heap_item(x, index)
    if not (found := members(x)):
        require_that(FALSE, IndexError, "index out of range")  # never reached, since no index passes the first check
    if literal(index) is not None:
        return found[literal(index)]
    if len(found) <= SHORT or not all(map(is_number, found)):
        try_to_make_static(key, specialise=False)
    if len(found) > MOST_ALTERNATIVES and all(type(each) is str for each in found):
        return picked_word(found, number(index, int))
    if isinstance(x, List) and len(found) > SHORT and not any(issubclass(python_type(each), Model) for each in found):
        decide(current_decisions().on_heap, *x.sites)
    return usable(merged(Choice(index, dict(enumerate(found)))))


@declare(compiled=True)
def _slice_of(x: Any, key: Any) -> Any:
    found = [x[index] for index in range(*key.indices(len(x)))]
    return found if isinstance(x, list) else tuple(found)


@declare(compiled=True)
def _slice_on_heap(x: Any, key: Any) -> Any:
    chosen = range(*key.indices(len(x)))
    found = _with_room(len(chosen))
    for place, index in enumerate(chosen):
        _move_item(x, index, found, place)
    return found


@declare()
def _with_room(count: Any) -> Reference:
    decide(current_decisions().on_heap, site := current_site())
    heap.make_room(made := heap.heap_list(site), as_int(count))
    return made


@declare()
def _move_item(source: Reference, index: Any, target: Reference, place: Any) -> None:
    """Both positions are known to be in range."""
    heap.store_item(target, as_int(place), _heap_item(source, as_int(index)))


@declare(method=(EITHER, "__iter__"))
def _iterate(x: Any) -> Sequence:
    if is_on_heap(x):
        return Sequence(lambda: size(x), lambda index: _heap_item(x, scalar(index)), may_grow=True)
    return Sequence(lambda: size(x), lambda index: get_item(x, index), unlike=True)


@declare(tuple)
def _tuple(iterable: Any = (), /) -> tuple[Any, ...]:
    return tuple(items(iterable, "making a tuple"))


@declare(list)
def to_list(iterable: Any = (), /) -> Any:
    source = source_of(iterable)
    if isinstance(source, Sequence) and isinstance(count := source.length(), int) and (source.unlike or count <= SHORT):
        return list_(*items(source))
    return call(_collect, source)


@declare(compiled=True)
def _collect(iterable: Any) -> Any:
    return [item for item in iterable]


@declare(method=(EITHER, "__add__"))
def _add(a: Any, b: Any) -> Any:
    if (python_type(a) is list) != (python_type(b) is list) or not issubclass(python_type(b), EITHER):
        return NotImplemented
    if is_on_heap(a) and is_on_heap(b):
        return call(_concatenate_on_heap, a, b)
    return call(_concatenate, a, b) if is_on_heap(a) or is_on_heap(b) else like(a, members(a) + members(b))


@declare(compiled=True)
def _concatenate(a: Any, b: Any) -> Any:
    joined = list(a)
    joined.extend(b)
    return joined


@declare(compiled=True)
def _concatenate_on_heap(a: Any, b: Any) -> Any:
    start, count = len(a), len(b)
    joined = _with_room(start + count)
    for index in range(start):
        _move_item(a, index, joined, index)
    for index in range(count):
        _move_item(b, index, joined, start + index)
    return joined


@declare(method=(EITHER, "__mul__", "__rmul__"))
def _repeat(x: Any, times: Any) -> Any:
    if not is_number(times):
        return NotImplemented
    if python_type(x) is not list:
        try_to_make_static(times)
    count = literal(as_int(times))
    if not is_on_heap(x) and count is not None and (python_type(x) is not list or count * size(x) <= SHORT):
        return like(x, members(x) * count)
    return call(_repeated, x, times)


@declare(compiled=True)
def _repeated(x: Any, times: Any) -> Any:
    found = [item for _ in range(times) for item in x]
    return found if isinstance(x, list) else tuple(found)


@declare()
def _are_comparable(a: Any, b: Any) -> bool:
    return issubclass(python_type(b), list if python_type(a) is list else tuple)


@declare(split="none")
def _is_surely(a: Any, b: Any) -> bool:
    """Containers take an object to equal itself, without asking it."""
    return a is b


@declare()
def _is_same_though_unequal(a: Any, b: Any) -> Any:
    if is_record(a) and is_record(b):
        return compare("is", a, b)
    if is_number(a) and python_type(a) is python_type(b) and scalar(a).dtype.kind in "fc":
        refuse_unless(
            ew.bitwise_or(ew.equal(scalar(a), scalar(a)), ew.equal(scalar(b), scalar(b))),
            "a list or tuple compares two NaNs, and Python would ask whether they are the same object",
            "test with `math.isnan`, or compare the numbers themselves with `==`",
        )
    return False


@declare(compiled=True)
def matches(a: Any, b: Any) -> Any:
    """How Python's containers compare their items."""
    return _is_surely(a, b) or a == b or _is_same_though_unequal(a, b)


@declare(method=(EITHER, "__eq__"), compiled=True)
def _equal(a: Any, b: Any) -> Any:
    if not _are_comparable(a, b):
        return NotImplemented
    return len(a) == len(b) and all(matches(x, y) for x, y in zip(a, b, strict=False))


@declare(method=(EITHER, "__ne__"), compiled=True)
def _not_equal(a: Any, b: Any) -> Any:
    return not _equal(a, b) if _are_comparable(a, b) else NotImplemented


def _define_order(name: str, holds: Any) -> None:
    @declare(method=(EITHER, name), compiled=True)
    def ordered(a: Any, b: Any) -> Any:
        if not _are_comparable(a, b):
            return NotImplemented
        for x, y in zip(a, b, strict=False):
            if not matches(x, y):
                return bool(holds(x, y))
        return holds(len(a), len(b))


for _name in "__lt__", "__le__", "__gt__", "__ge__":
    _define_order(_name, getattr(operator, _name))


@declare(method=(EITHER, "__contains__"), split="none")
def _contains(x: Any, wanted: Any) -> Any:
    if python_type(wanted) is str and isinstance(x, List | tuple) and is_searched_for(wanted, members(x)):
        return compare(">=", position_among(wanted, members(x)), 0)
    return call(_has_match, x, wanted)


@declare(compiled=True)
def _has_match(x: Any, wanted: Any) -> Any:
    return any(matches(item, wanted) for item in x)


@declare(method=(EITHER, "count"), compiled=True)
def _count(x: Any, wanted: Any, /) -> Any:
    return sum(1 for item in x if matches(item, wanted))


@declare(method=(EITHER, "index"), compiled=True)
def _index(x: Any, wanted: Any, /) -> Any:
    for index, item in enumerate(x):
        if matches(item, wanted):
            return index
    raise ValueError(f"{wanted!r} is not in the sequence")


@declare(method=(tuple, "_asdict"))
def _as_dict(x: Any) -> Dict:
    return Dict.of(dict(zip(trees.declared_fields(python_type(x)), members(x), strict=True)))


@declare(method=(tuple, "_replace"))
def _replace(x: Any, /, **changes: Any) -> Any:
    cls = python_type(x)
    made = natively(tuple.__new__(cls, members(x))._replace, **changes)
    return new_instance(cls, dict(zip(trees.declared_fields(cls), made, strict=True)))


@declare(method=((str, bytes, frozenset), "__iter__"))
def _iterate_immutable(x: Any) -> Sequence:
    return _iterate(tuple(x)) if is_static(x) else characters_of(x)
