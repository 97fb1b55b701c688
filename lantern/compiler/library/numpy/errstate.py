"""`with np.errstate(...)`. `stage.float_errors` acts on the modes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lantern.compiler.stage.constants import static
from lantern.compiler.stage.error_modes import ERRORS, own_modes
from lantern.compiler.stage.exceptions import WITH
from lantern.compiler.stage.nesting import Thunk
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Composite, stands_for


@dataclass(eq=False)
class ErrorState(Composite):
    modes: tuple[tuple[str, bool], ...]

    real_type = stands_for(np.errstate)


@declare(np.errstate)
def _errstate(*, all: Any = None, divide: Any = None, over: Any = None, under: Any = None, invalid: Any = None) -> Any:
    modes = [mode or all for mode in static((divide, over, under, invalid), "a mode of `np.errstate`")]
    if unknown := set(modes) - {None, "ignore", "warn", "raise"}:
        refuse(f"the mode {unknown.pop()!r} of `np.errstate` is not supported", 'use "ignore", "warn" or "raise"')
    return ErrorState(tuple((error, mode == "raise") for error, mode in zip(ERRORS, modes, strict=True) if mode))


@declare(method=(ErrorState, WITH))
def _with(state: ErrorState, body: Callable[[Any], None], suppressed: Thunk) -> None:
    with own_modes.replaced(tuple(sorted((dict(own_modes()) | dict(state.modes)).items()))):
        body(None)
