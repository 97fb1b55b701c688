"""Trees through `prange` and `vmap`, and pendulums in a plain loop, forward and backward, on one thread and on more."""

from __future__ import annotations

import argparse
import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import lantern
from benchmarks.timing import median_seconds
from benchmarks.workloads.networks import Weights, treelstm, treelstm_inputs
from models.trees import Tree

TREES, PENDULUMS, STEPS = 200, 2000, 200


def with_prange(p: Weights, words: np.ndarray, trees: list[Tree]) -> float:
    total = 0.0
    for i in lantern.prange(len(trees)):
        total += treelstm(p, words, trees[i])
    return total


def with_vmap(p: Weights, words: np.ndarray, trees: list[Tree]) -> float:
    return np.sum(lantern.vmap(treelstm, in_axes=(None, None, 0))(p, words, trees))


def with_range(rates: np.ndarray, starts: np.ndarray) -> float:
    total = 0.0
    for angle in starts:
        speed = 0.0
        for _ in range(STEPS):
            speed -= 0.01 * (rates[0] * math.sin(angle) + rates[1] * speed)
            angle += 0.01 * speed
        total += angle**2
    return total


def on_threads(count: int, function: Callable[..., Any], *arguments: Any) -> Any:
    lantern.set_num_threads(count)
    return function(*arguments)


def bits(result: Any) -> list[bytes]:
    return [np.asarray(leaf).tobytes() for leaf in lantern.tree_leaves(result)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.thread_scaling", description=__doc__)
    parser.add_argument("--threads", type=int, default=2, help="how many to compare with one (default: %(default)s)")
    threads = parser.parse_args().threads
    calls = treelstm_inputs(1)
    p, words, _ = calls[0]
    trees = [calls[n % len(calls)][2] for n in range(TREES)]
    cases: dict[str, tuple[Any, ...]] = {
        "prange": (with_prange, p, words, trees),
        "vmap": (with_vmap, p, words, trees),
        "range": (with_range, np.array([9.8, 0.1]), np.linspace(0, 2, PENDULUMS)),
    }
    print(f"{'ms':22}{'1 thread':>10}{f'{threads} threads':>11}{'speed-up':>10}")
    for name, (loss, *arguments) in cases.items():
        for what, function in {"value": lantern.diff(loss), "gradient": lantern.value_and_grad(loss)}.items():
            one, more = (functools.partial(on_threads, n, function, *arguments) for n in (1, threads))
            if bits(one()) != bits(more()):
                sys.exit(f"the {what} through {name} depends on the number of threads")
            slow, fast = median_seconds({"one": one, "more": more}, rounds=7).values()
            print(f"{f'{name} {what}':22}{slow * 1e3:10.1f}{fast * 1e3:11.1f}{slow / fast:9.2f}x", flush=True)


if __name__ == "__main__":
    main()
