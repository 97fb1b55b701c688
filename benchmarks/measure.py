"""Times one tool on one workload, in the calling process."""

from __future__ import annotations

import statistics
import time
import timeit
from typing import NamedTuple

import numpy as np

from benchmarks.tools import TOOLS
from benchmarks.workloads import WORKLOADS

LEAST_SECONDS = 1.0


class Measurement(NamedTuple):
    seconds: float  # the median for one call
    value: float
    gradients: list[np.ndarray]


def measure(tool: str, name: str, scale: int = 1) -> Measurement:
    calls = WORKLOADS[name].inputs(scale)
    run = TOOLS[tool].prepare(name, calls)
    value, gradient = run()
    parts = [gradient[key] for key in sorted(gradient)] if isinstance(gradient, dict) else [gradient]
    gradients = [np.array(np.asarray(part)) for part in parts]
    times: list[float] = []
    end = time.perf_counter() + LEAST_SECONDS
    while time.perf_counter() < end or not times:
        times.append(timeit.timeit(run, number=1))
    return Measurement(statistics.median(times) / len(calls), float(value), gradients)


def first_call_seconds(tool: str, name: str) -> float:
    return timeit.timeit(TOOLS[tool].prepare(name, WORKLOADS[name].inputs(1)[:1]), number=1)
