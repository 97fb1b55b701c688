"""Lets independent batches share a stream that can only be read from its start."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from lantern import settings
from lantern.queries.threads import check_for_stop

T = TypeVar("T")


class Cursor(Generic[T]):
    """Any item can be asked for, but it is quick only if they are asked for once each, and roughly in order."""

    def __init__(self, start: Callable[[], Iterator[T]], count: int) -> None:
        self._start, self._count, self._lock = start, count, threading.Lock()
        self._items: Iterator[T] | None = None
        self._next = 0
        self._passed: dict[int, T] = {}  # for the threads that were overtaken

    def __reduce__(self) -> tuple[Any, ...]:
        return Cursor, (self._start, self._count)

    def item(self, number: int) -> T:
        with self._lock:
            if number in self._passed:
                return self._passed.pop(number)
            items, self._items = self._items, None  # one that fails is not used again
            if items is None or number < self._next:
                items, self._next = self._start(), 0
            for passed in range(self._next, number):
                check_for_stop()
                item = _next_of(items)
                if number - passed <= 2 * settings.num_threads():
                    self._passed[passed] = item
            item, self._next = _next_of(items), number + 1
            self._items = items if self._next < self._count else None
            return item


def _next_of(items: Iterator[T]) -> T:
    for item in items:
        return item
    raise EOFError("it ends too soon")
