"""The engine's arrays come from Arrow's pool, which keeps its pages between runs and counts what is in use."""

from __future__ import annotations

import os
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from lantern import settings
from lantern.inspection.wording import as_bytes
from lantern.queries.problems import TooLarge

MOST_ROWS = 2**31 - 16  # of a table in memory, whose rows have numbers of 32 bits
_SMALL = 1 << 16  # bytes, which the C library's allocator serves without new pages
_CONTAINER_LIMITS = "memory.max", "memory/memory.limit_in_bytes"

ceiling: ContextVar[float] = ContextVar("ceiling", default=float("inf"))  # on the bytes of the pool


def limit_to(budget: int | None) -> None:
    """For this context. Without a budget, a query may take half of what is free."""
    ceiling.set(pa.total_allocated_bytes() + (free_bytes() // 2 if budget is None else budget))


def free_bytes() -> int:
    """The least that the machine, the container and `ulimit` leave."""
    found = [1024 * int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split(None, 1)[0])]
    found += [left for _, left in settings.memory_caps()]
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            found.append(int(Path("/sys/fs/cgroup", name).read_text()) - resident)
    return max(0, min(found))


def require_room(size: int = 0) -> None:
    if (total := pa.total_allocated_bytes() + size) > ceiling.get():
        raise TooLarge(f"its tables would take {as_bytes(total)}, and may take {as_bytes(ceiling.get())}")


def empty(count: int, dtype: npt.DTypeLike) -> np.ndarray:
    if (size := count * np.dtype(dtype).itemsize) < _SMALL:
        return np.empty(count, dtype)
    if count > MOST_ROWS:
        raise TooLarge(f"it would hold a table of {count:,} rows")
    require_room(size)
    return np.frombuffer(pa.allocate_buffer(size), dtype)


def full(count: int, value: float, dtype: npt.DTypeLike) -> np.ndarray:
    array = empty(count, dtype)
    array.fill(value)
    return array


def joined(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(arrays, out=empty(sum(map(len, arrays)), np.result_type(*{x.dtype for x in arrays})))


_counting = np.arange(0, dtype=np.int32)


def first_rows(count: int) -> np.ndarray:
    """0, 1, 2 and so on, which nothing may write."""
    global _counting
    if len(rows := _counting) < count:
        rows = _counting = np.arange(count, dtype=np.int32)
    return rows[:count]
