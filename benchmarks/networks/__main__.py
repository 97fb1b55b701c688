"""Races today's networks. Each rival runs in a process of its own, on one thread and on two."""

from __future__ import annotations

import argparse
import importlib
import statistics
import sys
import time
from typing import NamedTuple

import numpy as np

from benchmarks.networks import RACES
from benchmarks.processes import in_new_process
from benchmarks.resident import peak_bytes
from benchmarks.tools import KEEP_BLOCKS, one_of

COMPARED_RUNS, FEWEST_RUNS = 2, 5


class Outcome(NamedTuple):
    answers: list[np.ndarray]
    seconds: float
    peak_bytes: int  # that the first runs add


def measure(name: str, rival: str, threads: int, seconds: float) -> Outcome:
    run = importlib.import_module(f"benchmarks.networks.{name}").RIVALS[rival](threads)
    answers, times = list[np.ndarray](), list[float]()
    peak = peak_bytes(lambda: answers.extend(np.array(run()) for _ in range(COMPARED_RUNS)))
    while len(times) < FEWEST_RUNS or sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return Outcome(answers, statistics.median(times), peak)


def race(name: str, threads: int, options: argparse.Namespace) -> bool:
    """A peer's time is taken with glibc keeping large blocks, and its memory with glibc returning them at once."""
    ours, *peers = importlib.import_module(f"benchmarks.networks.{name}").RIVALS
    own, agrees = in_new_process(measure, name, ours, threads, options.seconds), True
    print(f"{name} on {threads} thread{'s' * (threads > 1)}: {ours} {own.seconds * 1e3:.1f} ms", flush=True)
    for peer in (each for each in peers if options.compile or each != "torch.compile"):
        theirs = in_new_process(measure, name, peer, threads, options.seconds, settings=KEEP_BLOCKS)
        is_same = np.allclose(own.answers, theirs.answers, 1e-3, 1e-4 * np.abs(theirs.answers).max())
        line = f"  {peer} {theirs.seconds * 1e3:.1f} ms; Lantern takes {own.seconds / theirs.seconds:.2f} of that"
        if options.memory and peer == peers[0]:
            cached = in_new_process(measure, name, ours, threads, 0)  # the first may have had to compile
            frugal = in_new_process(measure, name, peer, threads, 0, settings={"MALLOC_MMAP_THRESHOLD_": "65536"})
            line += f", and {cached.peak_bytes / 1e6:.0f} MB ({own.peak_bytes / 1e6:.0f} in its first process)"
            line += f" against {min(frugal.peak_bytes, theirs.peak_bytes) / 1e6:.0f}"
        print(line + "; THE ANSWERS DIFFER" * (not is_same), flush=True)
        agrees &= is_same
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.networks", description=__doc__)
    parser.add_argument("races", nargs="*", type=one_of(RACES), help=f"any of {', '.join(RACES)} (default: all)")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], help="(default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=2, help="for which each rival is timed (default: %(default)s)")
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True, help="race torch.compile too")
    parser.add_argument("--memory", action="store_true", help="also compare the peak memory with the first peer's")
    options = parser.parse_args()
    return 0 if all([race(name, n, options) for name in options.races or RACES for n in options.threads]) else 1


if __name__ == "__main__":
    sys.exit(main())
