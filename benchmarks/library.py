"""Compiled calls of NumPy's functions against NumPy itself, on large arrays and one thread.

python -m benchmarks.library [NAME ...]     such as `histogram` or `linalg.svd`; by default, all of them
"""

from __future__ import annotations

import argparse
import math
import os
import re
import runpy
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy reads it when it is imported

import lantern
from benchmarks.library_cases import CASES, inputs

BATCH = 8  # cases in one compiled function
ROUNDS = 7
LIMIT = 1.2


def rivals(cases: Sequence[str], given: dict[str, Any]) -> Iterator[list[Callable[[], object]]]:
    """For each case, the compiled call and NumPy's. One function holds them all, so it is compiled once."""
    names = [name for name in given if name in re.findall(r"\w+", " ".join(cases))]
    lines = ["import numpy as np", f"def batch(which, {', '.join(names)}):"]
    lines += [f"    if which == {n}: return {case}" for n, case in enumerate(cases)]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "batch.py")).write_text("\n".join(lines) + "\n")
        batch = runpy.run_path(str(path))["batch"]
        functions = lantern.diff(batch), batch
        for n in range(len(cases)):
            yield [partial(function, n, *(given[name] for name in names)) for function in functions]


def best_seconds(runs: Sequence[Callable[[], object]]) -> list[float]:
    best = [math.inf] * len(runs)
    for _ in range(ROUNDS):
        for n, run in enumerate(runs):
            start = time.process_time()
            run()
            best[n] = min(best[n], time.process_time() - start)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    names = parser.parse_args().names
    cases = [case for case in CASES if not names or case.removeprefix("np.").partition("(")[0] in names]
    if not cases:
        parser.error("no case calls those functions")
    lantern.set_num_threads(1)
    given, ratios = inputs(), []
    print(f"{'':56}{'Lantern ms':>11}{'NumPy ms':>10}{'ratio':>7}")
    for start in range(0, len(cases), BATCH):
        batch = cases[start : start + BATCH]
        for runs, case in zip(rivals(batch, given), batch, strict=True):
            ours, theirs = best_seconds(runs)
            ratios.append(ratio := ours / theirs)
            verdict = "  slower" * (ratio > LIMIT)
            print(f"{case:56}{1e3 * ours:11.3f}{1e3 * theirs:10.3f}{ratio:7.2f}{verdict}", flush=True)
    slower = sum(ratio > LIMIT for ratio in ratios)
    print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}; {slower} of {len(ratios)} are over {LIMIT}")


if __name__ == "__main__":
    main()
