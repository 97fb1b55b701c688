"""`str.join`."""

from __future__ import annotations

import functools
from typing import Any

from lantern.compiler.boundary.actions import concatenate
from lantern.compiler.library.python.strings.spelling import as_one_text, is_text
from lantern.compiler.library.python.strings.storage import length_of, put_text, room_for, text_in
from lantern.compiler.stage.branches import dispatch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import try_to_make_static
from lantern.compiler.stage.containers import Container
from lantern.compiler.stage.decisions import Restage, current_decisions
from lantern.compiler.stage.iteration import Pushing, source_of
from lantern.compiler.stage.outputs import throw
from lantern.compiler.stage.positions import current_site
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.text import text
from lantern.compiler.stage.values import is_static, python_type


@declare(str.join, method=(str, "join"))
def _join(separator: Any, iterable: Any, /) -> Any:
    """Text of a known number of items may be a constant, and costs nothing unless it is used."""
    source, site = source_of(iterable), (current_site(), str)
    if site in current_decisions().on_heap:
        return call(_joined, separator, source)
    if isinstance(source, Pushing):
        found = _generated(source, site)
    else:
        found = [source.item(index) for index in range(_known(source.length(), site))]
    for index, item in enumerate(found):
        dispatch(item, functools.partial(_require_string, index))
    return text(concatenate, *[part for item in found for part in (separator, item)][1:])


def _known(count: Any, site: Any) -> int:
    """Needing the count as a constant unrolls the loops. If that cannot help, the text is joined at run time."""
    if is_static(count):
        return count
    try_to_make_static(count)
    current_decisions().on_heap.add(site)
    raise Restage


def _generated(source: Pushing, site: Any) -> list[Any]:
    found = Container({"count": 0})

    def keep(item: Any) -> None:
        found.store(index := _known(found.load("count"), site), item)
        found.store("count", index + 1)

    source.run(keep)
    return [found.load(index) for index in range(_known(found.load("count"), site))]


def _require_string(index: int, item: Any) -> None:
    if not is_text(item):
        throw(TypeError, "sequence item {}: expected str instance, {} found", index, python_type(item).__name__)


@declare(compiled=True, split="all")
def _joined(separator: str, items: Any) -> str:
    between, room, used, is_first = as_one_text(separator), room_for(32), 0, True
    for item in items:
        part = as_one_text(item)
        needed = used + length_of(between) + length_of(part)
        if needed > len(room):
            larger = room_for(2 * needed)
            put_text(larger, 0, text_in(room, 0, used))
            room = larger
        if not is_first:
            used = put_text(room, used, between)
        used, is_first = put_text(room, used, part), False
    return text_in(room, 0, used)
