"""State that lasts for one attempt at staging, on one thread. Each module declares the part that it owns."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class _Thread(threading.local):
    values: dict[AttemptLocal[Any], Any] | None = None


_thread = _Thread()


class AttemptLocal(Generic[T]):
    """Calling it gives the value. Without a way to `make` one, it has to be set first."""

    def __init__(self, make: Callable[[], T] | None = None) -> None:
        self._make = make

    def __call__(self) -> T:
        values = _thread.values
        assert values is not None, "nothing is being staged"
        if self not in values:
            assert self._make is not None, "it has not been set"
            values[self] = self._make()
        return values[self]

    @property
    def is_set(self) -> bool:
        return self in (_thread.values or ())

    def set(self, value: T) -> T:
        assert _thread.values is not None, "nothing is being staged"
        _thread.values[self] = value
        return value

    @contextmanager
    def replaced(self, value: T) -> Iterator[None]:
        before = self()
        self.set(value)
        try:
            yield
        finally:
            self.set(before)


@contextmanager
def new_attempt() -> Iterator[None]:
    outer, _thread.values = _thread.values, {}
    try:
        yield
    finally:
        _thread.values = outer


def is_staging() -> bool:
    return _thread.values is not None
