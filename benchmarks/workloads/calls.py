"""What a workload's twins have in common with it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

# The arguments of each call.
Calls = list[tuple[Any, ...]]
# Makes every call, and returns the value and the gradient of the last.
Run = Callable[[], tuple[Any, Any]]


def run_each(function: Callable[..., tuple[Any, Any]], calls: Calls) -> Run:
    def run() -> tuple[Any, Any]:
        for arguments in calls[:-1]:
            function(*arguments)
        return function(*calls[-1])

    return run
