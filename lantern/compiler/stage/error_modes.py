"""Which floating-point errors `np.errstate` says to raise. A version is used only while they stay the same."""

from __future__ import annotations

from contextlib import AbstractContextManager

from lantern.compiler.boundary.errstate import errors_that_raise
from lantern.compiler.boundary.paths import ERRSTATE
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.positions import call_stack
from lantern.compiler.stage.steps import current_steps

ERRORS = "divide", "over", "under", "invalid"

follows_errstate = AttemptLocal[bool]()  # not for an exported program, which has no NumPy around it
_library_call = AttemptLocal[int | None](lambda: None)  # how many calls enclose the innermost function of NumPy's


def _guarded_errors() -> tuple[str, ...]:
    if not follows_errstate():
        return ()
    steps = current_steps()
    return steps.guarded(steps.constant(None, ERRSTATE), errors_that_raise)


_callers_errors = AttemptLocal(_guarded_errors)
own_modes = AttemptLocal(tuple[tuple[str, bool], ...])  # whether each error raises, where the program's `with` says so


def raised_errors() -> tuple[str, ...]:
    raises = dict.fromkeys(_callers_errors(), True) | dict(own_modes())
    return tuple(error for error in ERRORS if raises.get(error))


def raise_alike(modes: tuple[tuple[str, bool], ...]) -> bool:
    """Whether the same errors would raise under these modes as do now."""
    if modes == own_modes():
        return True
    now = raised_errors()
    with own_modes.replaced(modes):
        return raised_errors() == now


def is_inside_library() -> bool:
    """Whether a call is part of Lantern's formula for another. A function of the user's, called back, is not."""
    calls, library_call = call_stack(), _library_call()
    for depth in reversed(range(len(calls))):
        if depth + 1 == library_call or calls[depth].is_layer_or_optimiser:
            return True
        if not calls[depth].is_library:
            return False
    return library_call == 0


def inside_library() -> AbstractContextManager[None]:
    return _library_call.replaced(len(call_stack()))


def is_watched_for_errors() -> bool:
    """Whether the code of the library's function around this point will be searched for floating-point errors."""
    return _library_call() is not None and is_inside_library() and _callers_errors.is_set and bool(raised_errors())
