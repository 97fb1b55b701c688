"""Which floating-point errors `np.errstate` says to raise. A version is used only while they stay the same."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary.errstate import errors_that_raise
from lantern.compiler.boundary.paths import ERRSTATE
from lantern.compiler.stage.state import staging


def raised_errors() -> tuple[str, ...]:
    """Nothing for an exported program, which has no NumPy around it."""
    state = staging()
    if state.raised_errors is None:
        place = state.inputs.computed(state.inputs.constant(None, ERRSTATE), errors_that_raise)
        state.inputs.expect(place, Layout(Kind.EQUAL, place.object))
        state.raised_errors = place.object
    return state.raised_errors


def is_inside_library() -> bool:
    """Whether a call is part of Lantern's formula for another. A function of the user's, called back, is not."""
    state = staging()
    for depth in reversed(range(len(state.calls))):
        if depth + 1 == state.library_call or state.calls[depth].is_layer_or_optimiser:
            return True
        if not state.calls[depth].is_library:
            return False
    return state.library_call == 0


@contextmanager
def inside_library() -> Iterator[None]:
    state = staging()
    outer, state.library_call = state.library_call, len(state.calls)
    try:
        yield
    finally:
        state.library_call = outer
