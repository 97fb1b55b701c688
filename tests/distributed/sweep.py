"""Runs the programs of other suites with some arrays split, each along a random axis, and compares with one process.

`python -m tests.distributed.sweep table` takes the rows of NumPy's table. `conformance`, `random` and `nests` take the
others. CXX="g++ -O0" shortens it. The workers are threads, which share the global generators that real ones each have a
copy of, so a program that draws from those is reported falsely.
"""

import argparse
import copy
import importlib
import pkgutil
import random
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np

import lantern
from lantern.compiler import pipeline
from tests import conformance
from tests.compiler.library.numpy_table import table
from tests.distributed.workers import Dealt, collected, on_workers
from tests.fuzz.generator import generate
from tests.fuzz.modules import import_file
from tests.fuzz.nests import generate_nests
from tests.oracle import assert_same

SHARES = (1, 1), (1, 3), (3, 0, 4), (0, 2, 1), (2, 3, 0), (1, 1, 1, 1)


def table_rows(seeds):
    rows = [row for group in table().values() for row in group if row.expects != "refusal"]
    for seed in seeds:
        row = rows[seed % len(rows)]
        yield seed, row.function, row.arguments(row.sizes[-1]), row.expects == "gradient"


def conformance_programs(seeds):
    names = (f"{conformance.__name__}.{each.name}" for each in pkgutil.iter_modules(conformance.__path__))
    cases = [pair for name in names for pair in importlib.import_module(name).CASES.items()]
    for seed in seeds:
        function, calls = cases[seed % len(cases)]
        yield seed, function, calls[0], True


def generated(make):
    def programs(seeds):
        with tempfile.TemporaryDirectory() as folder:
            for seed in seeds:
                (path := Path(folder, f"program{seed}.py")).write_text(make(seed))
                module = import_file(path)
                yield seed, module.program, module.CALLS[0], True

    return programs


SUITES = {"table": table_rows, "conformance": conformance_programs}
SUITES |= {"random": generated(generate), "nests": generated(generate_nests)}


def projected(result):
    parts = [np.asarray(x) for x in (result if isinstance(result, tuple) else (result,)) if x is not None]
    return sum([np.sum(np.sin(x.real + 0.3 * x.imag)) for x in parts if x.dtype.kind in "fc"]) + 0.0


def with_gradient(function, floats):
    def objective(*arguments):
        result = function(*arguments)
        return projected(result), result

    return lantern.grad(objective, floats, has_aux=True)


def outcome_of(call):
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return call()
    except Exception as error:
        return error


def compare(seed, function, arguments, has_gradient):
    """Returns whether there was anything to compare."""
    rng, arguments = random.Random(seed), [x.copy() if type(x) is np.ndarray else x for x in arguments]
    arrays = [n for n, x in enumerate(arguments) if type(x) is np.ndarray and x.ndim and x.size]
    if not arrays:
        return False
    floats = tuple(
        n for n, x in enumerate(arguments) if isinstance(x, float | np.ndarray) and np.result_type(x) == np.float64
    )
    choices = [with_gradient(function, floats)] * bool(has_gradient and floats) + [lantern.diff(function)]
    for compiled in choices:
        whole = copy.deepcopy(arguments)
        if not isinstance(expected := outcome_of(lambda: compiled(*whole)), lantern.CompileError):  # noqa: B023
            break
    else:
        return False
    for n in {rng.choice(arrays), *(n for n in arrays if rng.random() < 0.7)}:
        arguments[n] = Dealt(arguments[n], rng.randrange(arguments[n].ndim) if rng.random() < 0.2 else 0)
    found = outcome_of(lambda: on_workers(compiled, *arguments, shares=rng.choice(SHARES)))
    if isinstance(found, Exception) and type(found) is not type(expected):
        raise found
    if not isinstance(found, Exception):
        for result, after, *_ in found:
            assert_same([result, after], collected([expected, whole]))
    return True


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.distributed.sweep", description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--step", type=int, default=1)
    options, counts = parser.parse_args(), {True: 0, False: 0, None: 0}
    pipeline.check_every_pass = True
    for seed, function, *case in SUITES[options.suite](range(options.seed, 10**9, options.step)[: options.count]):
        try:
            counts[compare(seed, function, *case)] += 1
        except Exception as error:
            counts[None] += 1
            place = f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}"
            print(f"seed {seed}, {place}", *traceback.format_tb(error.__traceback__, -2), repr(error)[:400], flush=True)
    print(f"{counts[True]} agreed, {counts[False]} skipped, {counts[None]} failed")
    raise SystemExit(bool(counts[None]))


if __name__ == "__main__":
    main()
