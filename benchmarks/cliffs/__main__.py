"""Lantern's time over that of C++ differentiated by hand: one thread, CPU time, the best of interleaved rounds.

Each program has a new process and an empty cache. First calls are in wall time, and a program's first also imports the
compiler. The exit code is 1 if a case fails, disagrees with its twin or passes a limit.
"""

from __future__ import annotations

import argparse
import math
import statistics
import sys
import tempfile
import textwrap

from benchmarks.cliffs import NAMES
from benchmarks.cliffs.race import AGREEMENT, Outcome, race
from benchmarks.processes import MeasurementError, in_new_process
from benchmarks.tools import one_of

ONE_THREAD = dict.fromkeys(("LANTERN_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
TIMEOUT = 300


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cliffs", description=__doc__)
    parser.add_argument(
        "names", nargs="*", type=one_of(NAMES), default=NAMES, help=f"any of {', '.join(NAMES)} (default: all)"
    )
    parser.add_argument("--mean", type=float, default=math.inf, help="the limit on the geometric mean of the ratios")
    parser.add_argument("--worst", type=float, default=math.inf, help="the limit on each ratio")
    return parser.parse_args()


def measure(name: str) -> Outcome:
    with tempfile.TemporaryDirectory() as cache:
        try:
            return in_new_process(race, name, settings=ONE_THREAD | {"LANTERN_CACHE_DIR": cache}, timeout=TIMEOUT)
        except MeasurementError as error:
            return Outcome({}, {"*": str(error)})


def show(name: str, outcome: Outcome) -> None:
    for case, result in outcome.results.items():
        times = f"{1e3 * result.seconds:11.3f}{1e3 * result.twin_seconds:9.3f}{result.ratio:8.2f}"
        verdict = "" if result.error < AGREEMENT else "  WRONG"
        print(f"{f'{name}/{case}':42}{times}{result.first_seconds:15.2f}{result.error:8.0e}{verdict}")
    for case, failure in outcome.failures.items():
        print(f"{name}/{case} FAILED\n{textwrap.indent(failure, '    ')}")
    sys.stdout.flush()


def main() -> int:
    options = parse()
    ratios, sound = {}, True
    print(f"{'program/case':42}{'Lantern, ms':>11}{'C++, ms':>9}{'ratio':>8}{'first call, s':>15}{'error':>8}")
    for name in options.names:
        outcome = measure(name)
        show(name, outcome)
        sound &= not outcome.failures and all(result.error < AGREEMENT for result in outcome.results.values())
        for case, result in outcome.results.items():
            if not case.startswith("control"):
                ratios[f"{name}/{case}"] = result.ratio
    if not ratios:
        return 1
    mean, worst = statistics.geometric_mean(ratios.values()), max(ratios, key=ratios.__getitem__)
    print(f"Lantern over C++, without the controls: geometric mean {mean:.2f}, worst {ratios[worst]:.2f} ({worst})")
    return int(not sound or mean > options.mean or ratios[worst] > options.worst)


if __name__ == "__main__":
    sys.exit(main())
