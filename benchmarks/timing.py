"""Times rivals in turn, so that a change in the machine's load falls on them all."""

from __future__ import annotations

import statistics
import timeit
from collections.abc import Callable, Mapping


def median_seconds(rivals: Mapping[str, Callable[[], object]], rounds: int, calls: int = 1) -> dict[str, float]:
    """The time of one call of each. A first round, which compiles and fills caches, is not counted."""
    times = [
        {name: timeit.timeit(run, number=calls) / calls for name, run in rivals.items()} for _ in range(rounds + 1)
    ]
    return {name: statistics.median(each[name] for each in times[1:]) for name in rivals}
