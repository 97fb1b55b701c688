"""Where compiled code cannot follow SciPy, and must say so."""

from __future__ import annotations

from typing import Any

from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage.outputs import refuse_unless
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.protocols import condition
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray


@declare()
def refuse_use(function: str, use: str, remedy: str) -> None:
    """The conditions that lead here must be known at compile time."""
    refuse(f"`scipy.{function}` with {use} is not supported", remedy)


@declare()
def refuse_if(applies: Any, problem: str, remedy: str) -> None:
    """At run time."""
    refuse_unless(ew.invert(condition(applies)), problem, remedy)


@declare()
def in_any_order(x: Any) -> Any:
    """Notes that SciPy may lay this result out otherwise than in C order, as LAPACK does."""
    return NDArray(x.value, x.writeable, x.value.rank < 2)
