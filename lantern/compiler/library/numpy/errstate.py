"""`np.errstate` and `np.seterr`. `stage.float_errors` acts on the modes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lantern.compiler.boundary import errstate
from lantern.compiler.boundary.paths import ERRSTATE
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.containers import Container, Dict, current_journal
from lantern.compiler.stage.error_modes import ERRORS, own_modes, raised_errors
from lantern.compiler.stage.exceptions import WITH
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.nesting import Thunk
from lantern.compiler.stage.outputs import send
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import current_steps
from lantern.compiler.stage.values import Composite, stands_for


@dataclass(eq=False)
class ErrorState(Composite):
    modes: tuple[tuple[str, bool], ...]

    real_type = stands_for(np.errstate)


def _chosen(all: Any, *each: Any) -> dict[str, Any]:
    modes = [mode or all for mode in static(each, "a mode of `np.errstate`")]
    if unknown := set(modes) - {None, "ignore", "warn", "raise"}:
        refuse(f"the mode {unknown.pop()!r} of `np.errstate` is not supported", 'use "ignore", "warn" or "raise"')
    return {error: mode for error, mode in zip(ERRORS, modes, strict=True) if mode}


@declare(np.errstate)
def _errstate(*, all: Any = None, divide: Any = None, over: Any = None, under: Any = None, invalid: Any = None) -> Any:
    return ErrorState(
        tuple((error, mode == "raise") for error, mode in _chosen(all, divide, over, under, invalid).items())
    )


def _callers_modes() -> Container:
    steps = current_steps()
    modes = steps.guarded(steps.constant(None, ERRSTATE), errstate.current_modes)
    return Container(dict(zip(ERRORS, modes, strict=True)), born=0)


_process_modes = AttemptLocal(_callers_modes)


@declare(np.geterr)
def _geterr() -> Dict:
    if own_modes():
        refuse("`np.seterr` and `np.geterr` cannot be used inside `np.errstate`", "use another `with np.errstate`")
    current_journal().require_local(_process_modes())
    return Dict.of({error: _process_modes().load(error) for error in ERRORS})


@declare(np.seterr)
def _seterr(all: Any = None, divide: Any = None, over: Any = None, under: Any = None, invalid: Any = None) -> Dict:
    before, modes = _geterr(), _chosen(all, divide, over, under, invalid)
    if any((mode == "raise") != (error in raised_errors()) for error, mode in modes.items()):
        refuse("`np.seterr` cannot change which errors raise", "use `with np.errstate(...)`")
    for error, mode in modes.items():
        _process_modes().store(error, mode)
    send("np.seterr", partial(np.seterr, **modes), ())
    return before


@declare(method=(ErrorState, WITH))
def _with(state: ErrorState, body: Callable[[Any], None], suppressed: Thunk) -> None:
    with own_modes.replaced(tuple(sorted((dict(own_modes()) | dict(state.modes)).items()))):
        body(None)
