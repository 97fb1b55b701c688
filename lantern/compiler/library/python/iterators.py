"""The builtins that make or consume iterators."""

from __future__ import annotations

from collections import abc
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import TRUE, Value
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.library.python.sequences import to_list
from lantern.compiler.library.python.sets import in_any_order
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage.branches import branch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.containers import Container, List
from lantern.compiler.stage.iteration import (
    Iterator,
    Pushing,
    Sequence,
    for_,
    iterator,
    made_by,
    made_from_iterables,
    sequence_of,
    source_of,
)
from lantern.compiler.stage.nesting import Thunk
from lantern.compiler.stage.objects import has_user_class, special_method
from lantern.compiler.stage.operators import list_
from lantern.compiler.stage.outputs import natively, require_that, throw
from lantern.compiler.stage.positions import call_stack, refuse
from lantern.compiler.stage.protocols import binary, condition, get_item
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Choice, is_static, number, python_type

_ABSENT = object()
_UNEVEN = "zip() arguments differ in length"


@declare(iter, split="none")
def _iter(iterable: Any, /) -> Iterator:
    return iterable if isinstance(iterable, Iterator) else made_from_iterables(_over, iterable)


def _over(iterable: Any) -> Iterator:
    return iterator(source_of(iterable))


@declare(next)
def _next(source: Any, default: Any = _ABSENT, /) -> Any:
    if has_user_class(source) and (advance := special_method(source, "__next__")):
        return call(advance) if default is _ABSENT else call(_first, call(_pulled, source), default)
    if not isinstance(source, Iterator):
        source_of(source)
        throw(TypeError, "{!r} object is not an iterator", python_type(source).__name__)
    if isinstance(sequence := source.source, Pushing) or source.peek("used") is not False:
        return call(_first, source, default)
    taken = source.load("taken")

    def take() -> Any:
        source.store("taken", binary("+", taken, 1))
        return sequence.item(taken)

    return branch(ew.less(as_int(taken), as_int(sequence.length())), take, lambda: call(_first, (), default))


@declare(method=(abc.Iterator, "__iter__"), compiled=True)
def _pulled(source: Any) -> Any:
    """The items of an object with its own `__next__`."""
    while True:
        try:
            item = next(source)
        except StopIteration:
            return
        yield item


@declare(compiled=True)
def _first(source: Any, default: Any) -> Any:
    for item in source:
        return item
    if default is _ABSENT:
        raise StopIteration
    return default


@declare(enumerate, split="none")
def _enumerate(iterable: Any, start: Any = 0) -> Iterator:
    return made_from_iterables(_numbered, iterable, start)


def _numbered(iterable: Any, start: Any) -> Iterator:
    source, first = source_of(iterable), as_int(start)
    if isinstance(source, Sequence):
        return iterator(
            Sequence(
                source.length,
                lambda index: (number(ew.add(first, as_int(index)), int), source.item(index)),
                source.unlike,
                source.may_grow,
            )
        )

    def run(consume: Any) -> Any:
        counter = Container({"count": number(first, int)})

        def numbered(item: Any) -> Any:
            counter.store("count", binary("+", index := counter.load("count"), 1))
            return consume((index, item))

        return source.run(numbered)

    return iterator(Pushing(run))


@declare(zip, split="none")
def _zip(*iterables: Any, strict: Any = False) -> Iterator:
    if not static(strict, "`strict`"):
        return made_from_iterables(_rows, *iterables)
    return made_from_iterables(_even_rows if call_stack()[-1].is_library else _strict_rows, *iterables)


def _even_rows(*iterables: Any) -> Iterator:
    """For the library, which means to reject unequal lengths before it changes anything."""
    return _rows(*iterables, strictly=_checked_at_once)


def _checked_at_once(rows: Sequence, sources: list[Sequence]) -> Sequence:
    require_that(_have_one_length(sources), ValueError, _UNEVEN)
    return rows


def _strict_rows(*iterables: Any) -> Iterator:
    return _rows(*iterables, strictly=_checked_at_the_end)


def _rows(*iterables: Any, strictly: Callable[[Sequence, list[Sequence]], Sequence] | None = None) -> Iterator:
    found = list(map(source_of, iterables))
    if pushing := [n for n, source in enumerate(found) if isinstance(source, Pushing)]:
        if len(pushing) > 1 or strictly:
            refuse("`zip` takes at most one generator, and none with `strict=True`", "make a list of the others")
        return call(_zip_round, tuple(found[: pushing[0]]), found[pushing[0]], tuple(found[pushing[0] + 1 :]))
    sources = list(map(sequence_of, found))

    def length() -> Any:
        return number(reduce(ew.minimum, [as_int(source.length()) for source in sources] or [as_int(0)]), int)

    unlike, may_grow = any(source.unlike for source in sources), any(source.may_grow for source in sources)
    rows = Sequence(length, lambda index: tuple(source.item(index) for source in sources), unlike, may_grow)
    return iterator(strictly(rows, sources) if strictly else rows)


def _checked_at_the_end(rows: Sequence, sources: list[Sequence]) -> Sequence:
    """The error comes in place of one more row. A plain loop needs no test of each row for that."""
    if not rows.may_grow and all(isinstance(x.length(), int) for x in sources) and _have_one_length(sources) is TRUE:
        return rows

    def length() -> Any:
        return number(ew.add(as_int(rows.length()), ew.select(_have_one_length(sources), 0, 1)), int)

    def item(index: Any) -> Any:
        is_row = ew.bitwise_or(_have_one_length(sources), ew.less(as_int(index), as_int(rows.length())))
        require_that(is_row, ValueError, _UNEVEN)
        return rows.item(index)

    def run_loop(_: Sequence, body: Callable[[Any], Any], stopped: Thunk) -> None:
        for_(rows, body, stopped)
        require_that(ew.bitwise_or(condition(stopped()), _have_one_length(sources)), ValueError, _UNEVEN)

    return Sequence(length, item, rows.unlike, rows.may_grow, run_loop)


def _have_one_length(sources: list[Sequence]) -> Value:
    return reduce(
        ew.bitwise_and, (ew.equal(as_int(x.length()), as_int(sources[0].length())) for x in sources[1:]), TRUE
    )


@declare(compiled=True)
def _zip_round(before: Any, generator: Any, after: Any) -> Any:
    """The generator is not asked for another item once a sequence before it has ended."""
    index = 0
    if _have_item(before, 0):
        front = _items_at(before, 0)
        for item in generator:
            if not _have_item(after, index):
                return
            yield (*front, item, *_items_at(after, index))
            index += 1
            if not _have_item(before, index):
                return
            front = _items_at(before, index)


@declare(split="none")
def _have_item(sources: tuple[Sequence, ...], index: Any) -> Any:
    return number(reduce(ew.bitwise_and, (ew.less(as_int(index), as_int(x.length())) for x in sources), TRUE), bool)


@declare(split="none")
def _items_at(sources: tuple[Sequence, ...], index: Any) -> tuple[Any, ...]:
    return tuple(x.item(index) for x in sources)


@declare(reversed)
def _reversed(sequence: Any, /) -> Iterator:
    if isinstance(sequence, Iterator):
        throw(TypeError, "an iterator is not reversible")
    if (own := special_method(sequence, "__reversed__")) is not None:
        return call(own)
    if python_type(sequence) not in (list, tuple, range, np.ndarray):
        source = sequence_of(sequence)
        return _backwards(source, source.length())
    return made_by(_backwards, sequence, sequence_of(sequence).length())


def _backwards(sequence: Any, length: Any) -> Iterator:
    source = sequence_of(sequence)

    def item(index: Any) -> Any:
        mirrored = number(ew.subtract(ew.subtract(as_int(length), 1), as_int(index)), int)
        # A list may have shrunk since, so it needs the checks of ordinary indexing.
        may_be_list = python_type(sequence) in (list, Choice)
        return get_item(sequence, mirrored) if may_be_list else source.item(mirrored)

    return iterator(Sequence(lambda: length, item, source.unlike))


@declare(map, compiled=True)
def _map(function: Any, /, *iterables: Any) -> Any:
    if len(iterables) == 1:
        items = iter(iterables[0])  # what is not iterable raises now, and not in the first loop
        return (function(item) for item in items)
    rows = zip(*iterables, strict=False)
    return (function(*row) for row in rows)


@declare(filter, compiled=True)
def _filter(function: Any, iterable: Any, /) -> Any:
    items = iter(iterable)
    return (item for item in items if (item if function is None else function(item)))


@declare(sum, compiled=True)
def _sum(iterable: Any, /, start: Any = 0) -> Any:
    total = start
    for item in in_any_order(iterable):
        total = total + item
    return total


@declare(any, compiled=True)
def _any(iterable: Any, /) -> Any:
    for item in iterable:
        if item:
            return True
    return False


@declare(all, compiled=True)
def _all(iterable: Any, /) -> Any:
    for item in iterable:
        if not item:
            return False
    return True


@declare(compiled=True)
def _extreme(arguments: Any, key: Any, default: Any, largest: bool) -> Any:
    found = False
    items = arguments[0] if len(arguments) == 1 else arguments
    for item in in_any_order(items) if key is None else items:
        score = item if key is None else key(item)
        if not found or (score > record if largest else score < record):  # type: ignore[has-type]  # noqa: F821
            found, best, record = True, item, score  # noqa: F841
    if found:
        return best
    if default is _ABSENT:
        raise ValueError("an empty sequence has no least or greatest item")
    return default


@declare(min, compiled=True)
def _min(*arguments: Any, key: Any = None, default: Any = _ABSENT) -> Any:
    return _extreme(arguments, key, default, False)


@declare(max, compiled=True)
def _max(*arguments: Any, key: Any = None, default: Any = _ABSENT) -> Any:
    return _extreme(arguments, key, default, True)


@declare(reduce, compiled=True)
def _reduce(function: Any, iterable: Any, initial: Any = _ABSENT, /) -> Any:
    started = initial is not _ABSENT
    if started:
        result = initial
    for item in iterable:
        result = function(result, item) if started else item
        started = True
    if not started:
        raise TypeError("reduce() of empty iterable with no initial value")
    return result


@declare(sorted)
def _sorted(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    found = to_list(in_any_order(iterable) if key is None else iterable)
    keys = found if key is None else call(_keys_of, found, key)
    if isinstance(found, List) and isinstance(keys, List) and is_static((keys.items, reverse)):
        order = natively(sorted, range(len(keys.items)), key=keys.items.__getitem__, reverse=reverse)
        return list_(*(found.items[index] for index in order))
    return call(_merge_sort, found, keys, reverse)


@declare(compiled=True)
def _keys_of(found: Any, key: Any) -> Any:
    return [key(item) for item in found]


@declare(compiled=True)
def _merge_sort(found: Any, keys: Any, reverse: Any) -> Any:
    """Stable, also in reverse. It sorts positions, so that the items are moved only once."""
    count, width = len(found), 1
    order, spare = list(range(count)), list(range(count))
    while width < count:
        for low in range(0, count, 2 * width):
            middle, high = min(low + width, count), min(low + 2 * width, count)
            left, right = low, middle
            for place in range(low, high):
                if left >= middle or (right < high and _precedes(keys[order[right]], keys[order[left]], reverse)):
                    spare[place], right = order[right], right + 1
                else:
                    spare[place], left = order[left], left + 1
        order, spare, width = spare, order, 2 * width
    return [found[index] for index in order]


@declare(compiled=True)
def _precedes(a: Any, b: Any, reverse: Any) -> Any:
    return b < a if reverse else a < b
