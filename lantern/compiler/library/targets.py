"""What compiled library code may ask about the machine that it is for."""

from __future__ import annotations

from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.target import current_target


@declare()
def prefers_whole_arrays() -> bool:
    return current_target().prefers_whole_arrays


@declare()
def is_distributed() -> bool:
    return current_target().is_distributed
