"""What encloses the point that is being staged."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

from lantern.compiler.ir.nodes import TRUE, Value
from lantern.compiler.stage.local import AttemptLocal

Thunk = Callable[[], Any]


class Unreachable(Exception):
    """The code that has been emitted never reaches this point."""


class Nesting(NamedTuple):
    regions: int = 0  # staged branches and loops
    levels: int = 0  # differentiations
    forward_levels: int = 0  # those of them that are in forward mode
    boundaries: int = 0  # regions that a recursive call cannot leave
    custom_rules: int = 0  # rules of `custom_jvp`
    parallel_loops: int = 0


class Speculation(NamedTuple):
    """Code may be emitted for a path that it is not known to be on."""

    guard: Value = TRUE  # whether it really runs
    assumed_tags: Mapping[Value, int] = {}  # what the guard says of the tags of choices


@dataclass
class DerivativeCounts:
    """Of all that has been staged so far."""

    differentiations: int = 0
    custom_adjoints: int = 0


nesting, speculation = AttemptLocal(Nesting), AttemptLocal(Speculation)
derivative_counts = AttemptLocal(DerivativeCounts)


def nested(**added: int) -> AbstractContextManager[None]:
    """Adds to some of the counts, for a while."""
    outer = nesting()
    return nesting.replaced(outer._replace(**{name: getattr(outer, name) + n for name, n in added.items()}))
