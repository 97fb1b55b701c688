"""`itertools`, mostly as generators. The combinatorial ones nest a loop for each place in their tuples."""

from __future__ import annotations

import itertools
from functools import partial, reduce
from typing import Any

from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.library.python.sequences import matches
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage.branches import branch, dispatch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.heap import heap_list
from lantern.compiler.stage.iteration import Iterator, Sequence, iterator, sequence_of
from lantern.compiler.stage.outputs import throw
from lantern.compiler.stage.positions import current_site
from lantern.compiler.stage.protocols import binary, length
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Choice, number, python_type

_ENDLESS = 2**62


@declare()
def _places(count: Any) -> int:
    return static(count, "the length of the tuples")


@declare(compiled=True)
def _pool(iterable: Any) -> Any:
    """The items as they are now."""
    return iterable if isinstance(iterable, range | tuple) else list(iterable)


@declare(itertools.product, compiled=True)
def _product(*iterables: Any, repeat: Any = 1) -> Any:
    if _places(repeat) < 0:
        raise ValueError("repeat argument cannot be negative")
    return _rows(_pools(iterables) * repeat)


@declare(compiled=True)
def _pools(iterables: Any) -> Any:
    return (_pool(iterables[0]), *_pools(iterables[1:])) if iterables else ()


@declare(compiled=True)
def _rows(pools: Any) -> Any:
    if not pools:
        yield ()
        return
    for first in pools[0]:
        for rest in _rows(pools[1:]):
            yield (first, *rest)


@declare(compiled=True)
def _choices(pool: Any, places: Any, gap: Any, taken: Any) -> Any:
    """Each position is at least `gap` beyond the one before. With no `gap`, it is any that has not been taken."""
    if places == 0:
        yield _items_at(pool, taken)
        return
    for at in range(taken[-1] + gap if taken and gap is not None else 0, len(pool)):
        if gap is not None or at not in taken:
            yield from _choices(pool, places - 1, gap, (*taken, at))


@declare(compiled=True)
def _items_at(pool: Any, positions: Any) -> Any:
    return (pool[positions[0]], *_items_at(pool, positions[1:])) if positions else ()


@declare(compiled=True)
def _chosen(pool: Any, r: Any, gap: Any) -> Any:
    if _places(r) < 0:
        raise ValueError("r must be non-negative")
    return _choices(pool, r, gap, ())


@declare(itertools.combinations, compiled=True)
def _combinations(iterable: Any, r: Any) -> Any:
    return _chosen(_pool(iterable), r, 1)


@declare(itertools.combinations_with_replacement, compiled=True)
def _combinations_with_replacement(iterable: Any, r: Any) -> Any:
    return _chosen(_pool(iterable), r, 0)


@declare(itertools.permutations, compiled=True)
def _permutations(iterable: Any, r: Any = None) -> Any:
    pool = _pool(iterable)
    return _chosen(pool, len(pool) if r is None else r, None)


@declare(class_attribute=(itertools.chain, "from_iterable"), compiled=True)
def _flattened(iterables: Any, /) -> Any:
    for iterable in iterables:
        yield from iterable


@declare(itertools.chain, compiled=True)
def _chain(*iterables: Any) -> Any:
    return _flattened(iterables)


@declare(itertools.accumulate, compiled=True)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    started = initial is not None
    if started:
        total = initial
        yield total
    for item in iterable:
        total = item if not started else total + item if func is None else func(total, item)
        started = True
        yield total


@declare(itertools.pairwise, compiled=True)
def _pairwise(iterable: Any, /) -> Any:
    started = False
    for item in iterable:
        if started:
            yield previous, item  # type: ignore[has-type]  # noqa: F821
        started, previous = True, item  # noqa: F841


@declare(itertools.islice, compiled=True)
def _islice(iterable: Any, first: Any, /, *rest: Any) -> Any:
    start, stop, step = (first, *rest, None)[:3] if rest else (None, first, None)
    start, step = 0 if start is None else start, 1 if step is None else step
    if start < 0 or step <= 0 or (stop is not None and stop < 0):
        raise ValueError("the bounds of islice() must not be negative, and its step must be positive")
    return _sliced(iterable, start, _ENDLESS if stop is None else max(start, stop), step)


@declare(compiled=True)
def _sliced(iterable: Any, start: Any, stop: Any, step: Any) -> Any:
    if stop > 0:
        for index, item in enumerate(iterable):
            if index >= start and (index - start) % step == 0:
                yield item
            if index + 1 >= stop:
                return


@declare(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Iterator:
    if python_type(start) is python_type(step) is int:
        return iterator(Sequence(lambda: _ENDLESS, lambda index: binary("+", start, binary("*", index, step))))
    return call(_adding_up, start, step)


@declare(compiled=True)
def _adding_up(total: Any, step: Any) -> Any:
    """Floats must round as they do when they are added one at a time."""
    for _ in range(_ENDLESS):
        yield total
        total = total + step


@declare(itertools.repeat, split="none")
def _repeat(object: Any, times: Any = _ENDLESS) -> Iterator:
    count = number(ew.maximum(as_int(times), 0), int)
    return iterator(Sequence(lambda: count, lambda index: object))


@declare(itertools.cycle, compiled=True)
def _cycle(iterable: Any, /) -> Any:
    seen = []
    for item in iterable:
        seen.append(item)
        yield item
    for index in range(_ENDLESS if seen else 0):
        yield seen[index % len(seen)]


@declare(itertools.zip_longest, split="none")
def _zip_longest(*iterables: Any, fillvalue: Any = None) -> Iterator:
    sources = list(map(sequence_of, iterables))

    def item(source: Sequence, index: Any) -> Any:
        return branch(ew.less(as_int(index), as_int(source.length())), lambda: source.item(index), lambda: fillvalue)

    def longest() -> Any:
        return number(reduce(ew.maximum, (as_int(source.length()) for source in sources), as_int(0)), int)

    return iterator(Sequence(longest, lambda index: tuple(item(source, index) for source in sources)))


@declare(itertools.starmap, compiled=True)
def _starmap(function: Any, iterable: Any, /) -> Any:
    return (function(*arguments) for arguments in iterable)


@declare(itertools.filterfalse, compiled=True)
def _filter_false(function: Any, iterable: Any, /) -> Any:
    return (item for item in iterable if not (item if function is None else function(item)))


@declare(itertools.compress, compiled=True)
def _compress(data: Any, selectors: Any) -> Any:
    return (item for item, is_chosen in zip(data, selectors, strict=False) if is_chosen)


@declare(itertools.takewhile, compiled=True)
def _take_while(predicate: Any, iterable: Any, /) -> Any:
    for item in iterable:
        if not predicate(item):
            return
        yield item


@declare(itertools.dropwhile, compiled=True)
def _drop_while(predicate: Any, iterable: Any, /) -> Any:
    drops = True
    for item in iterable:
        if drops and not predicate(item):
            drops = False
        if not drops:
            yield item


@declare(split="none")
def _count_in(source: Sequence) -> Any:
    return source.length()


@declare(split="none")
def _item_of(source: Sequence, index: Any) -> Any:
    """Also where the items are unlike and the index is computed at run time."""
    if source.unlike and not isinstance(index, int) and isinstance(count := source.length(), int):
        positions = Choice(as_int(index), {n: n for n in range(count)})
        return dispatch(positions, source.item) if count else throw(IndexError, "there are no items")
    return source.item(index)


@declare(itertools.groupby, split="none")
def _group_by(iterable: Any, key: Any = None) -> Any:
    """A group and the loop over the groups both take items, so the source cannot be a generator that pushes them."""
    return call(_groups, sequence_of(iterable), key)


@declare(compiled=True)
def _groups(source: Any, key: Any) -> Any:
    item: Any
    label: Any
    taken, is_waiting, latest = 0, False, 0

    def has_item() -> Any:
        nonlocal taken, is_waiting, item, label
        if not is_waiting and taken < _count_in(source):
            item, taken = _item_of(source, taken), taken + 1
            label, is_waiting = item if key is None else key(item), True
        return is_waiting

    def members(own: Any, serial: Any) -> Any:
        nonlocal is_waiting
        while serial == latest and has_item() and matches(own, label):
            is_waiting = False
            yield item

    while has_item():
        own = label
        yield own, members(own, latest)
        latest += 1
        while has_item() and matches(own, label):
            is_waiting = False


@declare(itertools.tee, split="none")
def _tee(iterable: Any, n: Any = 2, /) -> tuple[Iterator, ...]:
    if static(n, "the number of iterators") < 0:
        throw(ValueError, "n must be >= 0")
    source, kept = sequence_of(iterable), heap_list((current_site(), "kept"))

    def count() -> Any:
        return number(ew.maximum(as_int(source.length()), as_int(length(kept))), int)

    return tuple(iterator(Sequence(count, partial(call, _kept_item, source, kept), may_grow=True)) for _ in range(n))


@declare(compiled=True)
def _kept_item(source: Any, kept: Any, index: Any) -> Any:
    """Each is read once, when the first of the iterators reaches it."""
    while len(kept) <= index:
        kept.append(_item_of(source, len(kept)))
    return kept[index]
