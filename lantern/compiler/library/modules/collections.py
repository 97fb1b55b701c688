"""`OrderedDict`, `defaultdict` and `Counter`, which are dicts, and `deque`."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from types import MappingProxyType
from typing import Any

from lantern.compiler.library.python import dicts
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.library.python.hash_tables import part
from lantern.compiler.library.python.lists import shorten
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage import heap
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.iteration import Sequence
from lantern.compiler.stage.outputs import require_that
from lantern.compiler.stage.positions import current_site
from lantern.compiler.stage.protocols import get_item
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Collection, number

_LONGEST, _CHANGES = range(2)  # in a deque's counts


@declare(OrderedDict, split="none")
def _ordered_dict(source: Any = (), /, **entries: Any) -> Any:
    call(dicts.update, made := heap.new_dict(OrderedDict), source, **entries)
    return made


@declare(method=(OrderedDict, "popitem"), compiled=True)
def _pop_item(x: Any, last: Any = True) -> Any:
    if last or not x:
        return dicts.pop_last(x)
    key = next(iter(x))
    return key, x.pop(key)


@declare(method=(OrderedDict, "move_to_end"), compiled=True)
def _move_to_end(x: Any, key: Any) -> None:
    x[key] = x.pop(key)


@declare(defaultdict, split="none")
def _default_dict(factory: Any = None, source: Any = (), /, **entries: Any) -> Any:
    call(dicts.update, made := heap.new_dict(defaultdict, factory), source, **entries)
    return made


declare(attribute=(defaultdict, "default_factory"))(lambda x: part(x, "factory"))


@declare(Counter, split="none")
def _counter(source: Any = None, /, **entries: Any) -> Any:
    call(_count, made := heap.new_dict(Counter), source, **entries)
    return made


@declare(method=(Counter, "update"), compiled=True)
def _count(x: Any, source: Any = None, /, **entries: Any) -> None:
    if isinstance(source, (dict, MappingProxyType)):
        for key, count in source.items():
            x[key] = count + x[key] if key in x else count
    elif source is not None:
        for key in source:
            x[key] = x[key] + 1
    if entries:
        _count(x, entries)


@declare(method=(Counter, "total"), compiled=True)
def _total(x: Any) -> Any:
    return sum(x.values())


@declare(method=(Counter, "most_common"), compiled=True)
def _most_common(x: Any, n: Any = None) -> Any:
    ranked = sorted(x.items(), key=lambda entry: entry[1], reverse=True)
    return ranked if n is None else ranked[: max(n, 0)]


# A deque is two stacks, bottom to bottom. When one runs out, it takes half of the other.


@declare(deque)
def _deque(iterable: Any = (), maxlen: Any = None) -> Collection:
    if maxlen is not None:
        require_that(ew.greater_equal(as_int(maxlen), 0), ValueError, "maxlen must be non-negative")
    counts = heap.heap_list(heap.BOOKKEEPING, [-1 if maxlen is None else number(as_int(maxlen), int), 0])
    made = Collection(deque, (counts, *(heap.heap_list((current_site(), deque)) for _ in range(2))))
    call(_extend, made, iterable)
    return made


@declare()
def _fields(x: Collection) -> tuple[Any, ...]:
    return x.fields


@declare(attribute=(deque, "maxlen"), compiled=True)
def _longest(x: Any) -> Any:
    longest = _fields(x)[0][_LONGEST]
    return None if longest < 0 else longest


@declare(method=(deque, "__len__"), compiled=True)
def _length(x: Any) -> Any:
    _, front, back = _fields(x)
    return len(front) + len(back)


@declare(compiled=True)
def _place(x: Any, index: Any) -> Any:
    _, front, back = _fields(x)
    if not -len(x) <= index < len(x):
        raise IndexError("deque index out of range")
    at = (index + len(x) if index < 0 else index) - len(front)
    return (back, at) if at >= 0 else (front, -1 - at)


@declare(method=(deque, "__getitem__"), compiled=True)
def _get_item(x: Any, index: Any) -> Any:
    stack, at = _place(x, index)
    return stack[at]


@declare(method=(deque, "__setitem__"), compiled=True)
def _set_item(x: Any, index: Any, item: Any) -> None:
    stack, at = _place(x, index)
    stack[at] = item


@declare(compiled=True)
def _push(counts: Any, near: Any, far: Any, item: Any) -> None:
    near.append(item)
    counts[_CHANGES] += 1
    if 0 <= counts[_LONGEST] < len(near) + len(far):
        _take(counts, far, near)


@declare(compiled=True)
def _take(counts: Any, near: Any, far: Any) -> Any:
    if not near:
        if not far:
            raise IndexError("pop from an empty deque")
        moved = (len(far) + 1) // 2
        for at in range(moved):
            near.append(far[moved - 1 - at])
        for at in range(len(far) - moved):
            far[at] = far[at + moved]
        shorten(far, len(far) - moved)
    counts[_CHANGES] += 1
    return near.pop()


def _define_end(suffix: str, near: int, far: int) -> Any:
    @declare(method=(deque, f"append{suffix}"), compiled=True)
    def append(x: Any, item: Any, /) -> None:
        _push(_fields(x)[0], _fields(x)[near], _fields(x)[far], item)

    @declare(method=(deque, f"pop{suffix}"), compiled=True)
    def pop(x: Any) -> Any:
        return _take(_fields(x)[0], _fields(x)[near], _fields(x)[far])

    @declare(method=(deque, f"extend{suffix}"), compiled=True)
    def extend(x: Any, iterable: Any, /) -> None:
        for item in list(iterable) if isinstance(iterable, deque) else iterable:
            append(x, item)

    return extend


_extend = _define_end("", near=2, far=1)
_define_end("left", near=1, far=2)


@declare(method=(deque, "clear"), compiled=True)
def _clear(x: Any) -> None:
    counts, front, back = _fields(x)
    front.clear()
    back.clear()
    counts[_CHANGES] += 1


@declare(method=(deque, "copy"), compiled=True)
def _copy(x: Any) -> Any:
    return deque(x, x.maxlen)


@declare(method=(deque, "__iter__"))
def _iterate(x: Collection) -> Sequence:
    """One that has changed seems longer, so that the loop goes on and raises."""
    size, changes = as_int(call(_length, x)), as_int(get_item(x.fields[0], _CHANGES))

    def is_unchanged() -> Any:
        return ew.equal(as_int(get_item(x.fields[0], _CHANGES)), changes)

    def item(index: Any) -> Any:
        require_that(is_unchanged(), RuntimeError, "deque mutated during iteration")
        return call(_get_item, x, index)

    return Sequence(lambda: number(ew.select(is_unchanged(), size, 2**62), int), item, may_grow=True)
