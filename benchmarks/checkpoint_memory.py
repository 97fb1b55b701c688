"""The peak memory and the time of a long loop's gradient, with `checkpointed` and without."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable, Iterable

import numpy as np

import lantern
from benchmarks.processes import in_new_process
from benchmarks.resident import peak_bytes
from benchmarks.timing import median_seconds

STATE = np.linspace(-1.0, 1.0, 20_000)


def relax(force: np.ndarray, steps: Iterable[int]) -> float:
    u = np.zeros_like(force)
    for _ in steps:
        u = u + 0.001 * (force - u * u * u)
    return np.sum(u * u)


def plain(force: np.ndarray, steps: int) -> float:
    return relax(force, range(steps))


def checkpointed(force: np.ndarray, steps: int) -> float:
    return relax(force, lantern.checkpointed(range(steps)))


LOOPS: dict[str, Callable[[np.ndarray, int], float]] = {"plain": plain, "checkpointed": checkpointed}


def peak(name: str, steps: int) -> int:
    gradient = lantern.grad(LOOPS[name])
    gradient(STATE, 1)
    return peak_bytes(lambda: gradient(STATE, steps))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.checkpoint_memory", description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000, help="the loop's length (default: %(default)s)")
    steps = parser.parse_args().steps
    peaks = {name: in_new_process(peak, name, steps) for name in LOOPS}
    rivals = {name: functools.partial(lantern.grad(loop), STATE, steps) for name, loop in LOOPS.items()}
    np.testing.assert_allclose(rivals["checkpointed"](), rivals["plain"](), rtol=1e-9)
    seconds = median_seconds(rivals, rounds=3)
    print(f"{steps:,} steps over a state of {STATE.nbytes // 1000} kB")
    for name, each in seconds.items():
        print(f"{name:13}{peaks[name] / 1e6:8.0f} MB {each:7.2f} s {each / seconds['plain']:6.2f}x the plain time")


if __name__ == "__main__":
    main()
