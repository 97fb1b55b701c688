"""Runs the batches of a scan on all cores. Compiled loops and the readers release the GIL."""

from __future__ import annotations

import collections
import contextvars
import functools
import itertools
import os
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from lantern import settings

T = TypeVar("T")
_stop: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("stop", default=None)


_task = contextvars.ContextVar("task", default=0)
current_task = _task.get  # its position among those of its scan


class Stopped(BaseException):
    """Nobody waits for this task's result any more."""


def check_for_stop() -> None:
    if (stop := _stop.get()) and stop.is_set():
        raise Stopped


@functools.lru_cache(maxsize=1)
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "lantern-query")


def _as_task(position: int, task: Callable[[], T]) -> T:
    _task.set(position)
    return task()


def results_of(tasks: Iterable[Callable[[], T]]) -> Generator[T]:
    """In order. Few run ahead, so memory stays bounded. Closing it, as Ctrl-C does, stops those that are left."""
    threads, rest = settings.num_threads(), iter(tasks)
    tasks = itertools.chain(first := list(itertools.islice(rest, 2)), rest)
    if threads == 1 or len(first) == 1 or _stop.get():
        yield from (contextvars.copy_context().run(_as_task, n, task) for n, task in enumerate(tasks))
        return
    pool, stop, running = _pool(threads, os.getpid()), threading.Event(), collections.deque[Future[T]]()

    def run(position: int, task: Callable[[], T]) -> T:
        _stop.set(stop)
        check_for_stop()
        return _as_task(position, task)

    try:
        for position, task in enumerate(tasks):
            running.append(pool.submit(contextvars.copy_context().run, run, position, task))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        stop.set()
