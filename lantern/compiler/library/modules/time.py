"""The clocks of `time`, and `sleep`."""

from __future__ import annotations

import time
from functools import partial
from typing import Any

from lantern.compiler.boundary.actions import only_result
from lantern.compiler.ir.types import FLOAT
from lantern.compiler.ops.memory import alloc, read
from lantern.compiler.stage.outputs import fill_from_python, send
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, Number


def _define_clock(clock: Any) -> None:
    @declare(clock)
    def now() -> Number:
        reading = alloc(dtype=FLOAT, zeroed=False)
        fill_from_python(f"time.{clock.__name__}", partial(only_result, clock), [], [NDArray(reading)])
        return Number(read(reading), float)


for _clock in time.time, time.perf_counter, time.monotonic, time.process_time:
    _define_clock(_clock)

declare(time.sleep)(lambda seconds, /: send("time.sleep", time.sleep, (seconds,)))
