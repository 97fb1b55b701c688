"""The table behind a dict or a set that lives at run time.

Entries lie in the order of their insertion, and those of one bucket are linked. A removed entry keeps its place until
the table is rebuilt, unless it is the last.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lantern.compiler.boundary.collections import REMOVED
from lantern.compiler.library.python.hashing import are_one_key, hash_of
from lantern.compiler.library.python.lists import shorten
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage import heap
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.iteration import Sequence
from lantern.compiler.stage.joins import widen_field
from lantern.compiler.stage.outputs import refuse_unless, require_that
from lantern.compiler.stage.protocols import get_item
from lantern.compiler.stage.relocation import ITEM
from lantern.compiler.stage.representations import Fixed, scalar
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Collection, number

SIZE, CHANGES, FIRST = range(3)  # in the counts. No entry before the first is still there
_NONE = -1
_FIELDS = "counts", "factory", "keys", "values", "links", "hashes", "buckets", "gaps"


@declare(split="none")
def part(table: Any, name: str) -> Any:
    return table.fields[_FIELDS.index(name)]


@declare(compiled=True)
def find(table: Any, key: Any) -> Any:
    """The position of its entry, or a negative number."""
    own, buckets, links = hash_of(key), part(table, "buckets"), part(table, "links")
    at = buckets[own & (len(buckets) - 1)]
    while at >= 0 and not (part(table, "hashes")[at] == own and are_one_key(part(table, "keys")[at], key)):
        at = links[at]
    return at


@declare(compiled=True)
def add_entry(table: Any, key: Any, value: Any) -> None:
    """The key must be new."""
    is_full = len(part(table, "links")) >= len(part(table, "buckets"))
    if is_full:
        _close_gaps(table)
    _add_link(*_bookkeeping(table), hash_of(key), is_full)
    part(table, "keys").append(key)
    part(table, "values").append(value)


@declare()
def _bookkeeping(table: Collection) -> tuple[Any, Any, Any, Any]:
    """These have the same types in every table, so a function that takes only them is compiled once."""
    return part(table, "counts"), part(table, "links"), part(table, "hashes"), part(table, "buckets")


@declare(compiled=True)
def _add_link(counts: Any, links: Any, hashes: Any, buckets: Any, own: Any, is_full: Any) -> None:
    if is_full:
        _link(links, hashes, buckets)
    bucket = own & (len(buckets) - 1)
    links.append(buckets[bucket])
    buckets[bucket] = len(links) - 1
    hashes.append(own)
    counts[SIZE] += 1
    counts[CHANGES] += 1


@declare(compiled=True)
def remove_entry(table: Any, at: Any) -> None:
    counts, buckets, links = part(table, "counts"), part(table, "buckets"), part(table, "links")
    bucket = part(table, "hashes")[at] & (len(buckets) - 1)
    before = buckets[bucket]
    if before == at:
        buckets[bucket] = links[at]
    else:
        while links[before] != at:
            before = links[before]
        links[before] = links[at]
    links[at], end = REMOVED, len(links)
    _note_gap(table)
    while end > 0 and links[end - 1] == REMOVED:
        end -= 1
    _keep_entries(table, end)
    first = min(counts[FIRST], end)
    while first < end and links[first] == REMOVED:
        first += 1
    counts[FIRST], counts[SIZE], counts[CHANGES] = first, counts[SIZE] - 1, counts[CHANGES] + 1


@declare(compiled=True)
def clear(table: Any) -> None:
    counts, buckets = part(table, "counts"), part(table, "buckets")
    _keep_entries(table, 0)
    shorten(buckets, 1)
    buckets[0] = _NONE
    counts[FIRST], counts[SIZE], counts[CHANGES] = 0, 0, counts[CHANGES] + counts[SIZE]


@declare(compiled=True)
def _keep_entries(table: Any, count: Any) -> None:
    for name in "keys", "values", "links", "hashes":
        shorten(part(table, name), count)


@declare(compiled=True)
def _link(links: Any, hashes: Any, buckets: Any) -> None:
    """There must be no gaps. Leaves room for as many entries again."""
    shorten(buckets, 0)
    while len(buckets) < 2 * len(links) + 8 or len(buckets) & (len(buckets) - 1):
        buckets.append(_NONE)
    for at in range(len(links)):
        bucket = hashes[at] & (len(buckets) - 1)
        links[at], buckets[bucket] = buckets[bucket], at


@declare()
def _note_gap(table: Collection) -> None:
    """The list `gaps` stays empty. If it has a type of item, the program removes entries somewhere."""
    widen_field(part(table, "gaps").heap_class.site, ITEM, Fixed(None))


@declare()
def _may_have_gaps(table: Collection) -> bool:
    return heap.holds_items(part(table, "gaps"))


@declare(compiled=True)
def _close_gaps(table: Any) -> None:
    """The links are then out of date."""
    if _may_have_gaps(table):
        keys, values, hashes, kept = part(table, "keys"), part(table, "values"), part(table, "hashes"), 0
        for at in range(len(keys)):
            if part(table, "links")[at] != REMOVED:
                keys[kept], values[kept], hashes[kept] = keys[at], values[at], hashes[at]
                kept += 1
        _keep_entries(table, kept)
        part(table, "counts")[FIRST] = 0


@declare(compiled=True)
def _line_up(table: Any) -> None:
    counts, links = part(table, "counts"), part(table, "links")
    if _may_have_gaps(table) and counts[FIRST] + counts[SIZE] < len(links):
        _close_gaps(table)
        _link(links, part(table, "hashes"), part(table, "buckets"))


def entries_of(table: Collection, item: Callable[[Any], Any]) -> Sequence:
    """`item` is given an entry's position. A table that has changed seems longer, so the loop goes on and raises."""
    call(_line_up, table)

    def count(which: int) -> Any:
        return heap.load_item(part(table, "counts"), scalar(which)).value

    size, changes, first = map(count, (SIZE, CHANGES, FIRST))

    def checked(index: Any) -> Any:
        require_that(ew.equal(count(SIZE), size), RuntimeError, "dictionary changed size during iteration")
        problem = "a dict's keys are changed in a loop over it"
        refuse_unless(ew.equal(count(CHANGES), changes), problem, "loop over a list of them")
        return item(number(ew.add(first, scalar(index)), int))

    def seeming_length() -> Any:
        return number(ew.select(ew.equal(count(CHANGES), changes), size, 2**62), int)

    return Sequence(seeming_length, checked, may_grow=True)


def key_at(table: Collection, at: Any) -> Any:
    return get_item(part(table, "keys"), at)


def value_at(table: Collection, at: Any) -> Any:
    return get_item(part(table, "values"), at)


def size_of(table: Collection) -> Any:
    return get_item(part(table, "counts"), SIZE)
