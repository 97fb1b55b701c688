"""Checks and times one program against its twin, in the calling process."""

from __future__ import annotations

import importlib
import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from types import ModuleType
from typing import NamedTuple

import numpy as np

import lantern
from benchmarks.cliffs.twins import Twin

AGREEMENT = 1e-8  # of the largest magnitude in each part of a derivative
ROUNDS = 6
SECONDS_A_TURN = 0.04


class Entrant(NamedTuple):
    run: Callable[[], object]
    first_seconds: float
    error: float


class Field(NamedTuple):
    entrants: dict[str, Entrant]
    failures: dict[str, str]  # what each of the other cases raised
    twin: Twin | None  # None if no case gave an answer


class Result(NamedTuple):
    seconds: float
    twin_seconds: float
    first_seconds: float
    error: float

    @property
    def ratio(self) -> float:
        return self.seconds / self.twin_seconds


class Outcome(NamedTuple):
    results: dict[str, Result]
    failures: dict[str, str]


def load(name: str) -> ModuleType:
    return importlib.import_module(f"benchmarks.cliffs.{name}")


def relative_error(parts: list[np.ndarray], expected: np.ndarray) -> float:
    """The worst of the parts, each on its own scale. It is NaN if either side holds one."""
    if sum(part.size for part in parts) != expected.size:
        return math.inf
    twins = np.split(expected, np.cumsum([part.size for part in parts[:-1]], dtype=int))
    errors = [np.abs(part.ravel() - twin).max() / np.abs(twin).max() for part, twin in zip(parts, twins, strict=True)]
    return float(np.max(errors))


def check(name: str, arguments: tuple[object, ...]) -> Field:
    """Calls each case once, and compares its answer with the twin's."""
    program = load(name)
    entrants, failures, twin = {}, {}, None
    for case, derivative in program.CASES.items():
        run = partial(derivative, *arguments)
        try:
            if earlier := getattr(program, "EARLIER_CALLS", {}).get(case):
                derivative(*earlier)
            start = time.perf_counter()
            answer = run()
            first_seconds = time.perf_counter() - start
        except Exception as error:  # the other styles still race
            failures[case] = f"{type(error).__name__}: {error}"
            continue
        parts = [np.asarray(part) for part in lantern.tree_leaves(answer)]
        twin = twin or Twin(name, arguments, sum(part.size for part in parts))
        entrants[case] = Entrant(run, first_seconds, relative_error(parts, twin()))
    return Field(entrants, failures, twin)


def best_seconds(rivals: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """The least CPU time of one call of each. They take turns, so that a change in load falls on them all."""
    best = dict.fromkeys(rivals, math.inf)
    for _ in range(ROUNDS):
        for name, run in rivals.items():
            end = time.process_time() + SECONDS_A_TURN
            calls = 0
            while calls < 2 or time.process_time() < end:  # the first finds a rival's data in the caches
                start = time.process_time()
                run()
                best[name] = min(best[name], time.process_time() - start)
                calls += 1
    return best


def race(name: str) -> Outcome:
    entrants, failures, twin = check(name, load(name).data())
    if twin is None:
        return Outcome({}, failures)
    seconds = best_seconds({**{case: each.run for case, each in entrants.items()}, "twin": twin})
    results = {
        case: Result(seconds[case], seconds["twin"], each.first_seconds, each.error) for case, each in entrants.items()
    }
    return Outcome(results, failures)
