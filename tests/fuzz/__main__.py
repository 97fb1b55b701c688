"""Compares Lantern with CPython and finite differences on random programs.

Most of the time goes to compiling; CXX="g++ -O0" shortens it.
"""

import argparse
import collections
import sys
import time

import pytest

from tests.fuzz.generator import PRELUDE, generate
from tests.fuzz.nests import generate_nests
from tests.fuzz.runner import check_source, share_every_call, warm_up
from tests.fuzz.shrink import shrink


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first program's seed; the others count up from it")
    parser.add_argument("--count", type=int, default=100, help="the number of programs")
    parser.add_argument(
        "--composed",
        action="store_true",
        help="check orders 1 to 3, forward against reverse mode, and checkpointed against plain",
    )
    parser.add_argument("--shared", action="store_true", help="compile every call as a function of its own")
    parser.add_argument("--idioms", action="store_true", help="add `try`, `with`, iterators, dicts and complex numbers")
    parser.add_argument("--nests", action="store_true", help="loop nests over longer arrays, Jacobians and threads")
    parser.add_argument("--show", action="store_true", help="print each program")
    parser.add_argument(
        "--shrink", type=int, default=0, metavar="ATTEMPTS", help="cut down the first failure or refusal of each kind"
    )
    options = parser.parse_args()

    # Checking the IR after every pass takes a third of the time. The finished IR is checked in any case.
    warm_up(check_every_pass=options.count <= 100 and not options.composed)
    if options.shared:
        share_every_call(pytest.MonkeyPatch())
    start = time.perf_counter()
    statuses, counts, seeds_by_kind = collections.Counter(), collections.Counter(), collections.defaultdict(list)
    for seed in range(options.seed, options.seed + options.count):
        source = generate_nests(seed) if options.nests else generate(seed, options.composed, options.idioms)
        if options.show:
            print(source)
        verdict = check_source(source)
        statuses[verdict.status] += 1
        counts += verdict.counts
        if verdict.status == "agreed":
            continue
        seeds = seeds_by_kind[verdict.status, verdict.label]
        seeds.append(seed)
        print(f"seed {seed} {verdict.status}: {verdict.label}", flush=True)
        if len(seeds) == 1:
            if options.shrink and verdict.status in ("failed", "refused"):
                source, verdict = shrink(source, verdict, options.shrink)
                print(source.removeprefix(PRELUDE))
            print(verdict.details, end="\n\n", flush=True)

    print(f"{options.count} programs in {time.perf_counter() - start:.0f} s")
    for name, count in [*statuses.most_common(), *sorted(counts.items())]:
        print(f"{count:8} {name}")
    for (status, label), seeds in sorted(seeds_by_kind.items()):
        print(f"{len(seeds):8} {status}: {label} (seeds {', '.join(map(str, seeds[:8]))})")
    return 1 if statuses["failed"] or statuses["invalid"] or not statuses["agreed"] else 0


if __name__ == "__main__":
    sys.exit(main())
