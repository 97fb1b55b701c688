"""How much resident memory grows over a million calls, against the same calls in plain Python."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import lantern
from benchmarks.resident import resident_bytes

WARM_UP_CALLS = 10_000


@dataclass
class Tree:
    value: float
    left: Tree | None = None
    right: Tree | None = None


def halve(x: float) -> float:
    while x > 1.0:
        x *= 0.5
    return x


def history(x: np.ndarray, steps: int) -> float:
    states = [x]
    for _ in range(steps):
        states.append(np.tanh(states[-1]))
    return np.sum(states[-1])


def fold(tree: Tree | None) -> float:
    return 1.0 if tree is None else tree.value * fold(tree.left) + fold(tree.right)


def read_past_the_end(x: np.ndarray, steps: int) -> float:
    """Raises while it holds a list of arrays."""
    states = [x * history(x, steps)]
    return states[-1][len(x) + steps]


# Arguments are made anew for each call, so that a reference kept to one shows as growth.
CASES: dict[str, tuple[Callable[..., Any], Callable[[], tuple[Any, ...]]]] = {
    "scalar": (halve, lambda: (np.random.uniform(5.0, 50.0),)),
    "array": (history, lambda: (np.ones(16), 3)),
    "tree": (fold, lambda: (Tree(0.5, Tree(1.5, Tree(2.5)), Tree(3.5)),)),
    "raising": (read_past_the_end, lambda: (np.ones(16), 3)),
}


def growth(function: Callable[..., Any], new_arguments: Callable[[], tuple[Any, ...]], calls: int) -> float:
    """Resident memory after the calls, over what it was before."""

    def resident_after(count: int) -> int:
        for _ in range(count):
            with contextlib.suppress(IndexError):
                function(*new_arguments())
        return resident_bytes()

    before = resident_after(WARM_UP_CALLS)
    return resident_after(calls) / before


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.memory_growth", description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000)
    calls = parser.parse_args().calls
    print(f"resident memory after {calls:,} calls over that before, which starts at {resident_bytes() >> 20} MiB")
    print(f"{'':8} {'Python':>9} {'value':>9} {'gradient':>9}")
    for name, (function, new_arguments) in CASES.items():
        rivals = function, lantern.diff(function), lantern.grad(function)
        print(f"{name:8}", *(f"{growth(rival, new_arguments, calls):8.4f}x" for rival in rivals), flush=True)


if __name__ == "__main__":
    main()
