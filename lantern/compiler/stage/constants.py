"""Gets values at compile time, where the program needs that and the value allows it."""

from __future__ import annotations

from typing import Any

from lantern.compiler.ir.nodes import Constant, Value
from lantern.compiler.ops.elementwise import Elementwise
from lantern.compiler.ops.tables import get
from lantern.compiler.ops.views import dim
from lantern.compiler.stage.decisions import DecisionKey, Restage, current_decisions
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.values import Choice, Number, Reference, is_static

LONGEST_UNROLLED = 256

# For values, and axes of arrays, that could be known at compile time: the decisions in which to enter a site to bring
# that about, and how many copies of code it would make.
origins = AttemptLocal(dict[Value | tuple[Value, int], tuple[set[DecisionKey], DecisionKey, int]])
first_arguments = AttemptLocal(dict[Value, Value])  # what subroutines' parameters were given when they were staged


def try_to_make_static(x: Any, longest: int = LONGEST_UNROLLED, specialise: bool = True) -> None:
    """Stage again, if unrolling loops or specialising on arguments would make this value a constant."""
    pending, seen = _values_in(x), set()
    needed: list[tuple[set[DecisionKey], DecisionKey]] = []
    for value in pending:
        if value in seen or isinstance(value, Constant):
            continue
        seen.add(value)
        size = value.made_by(dim)
        if origin := origins().get((size.operands[0], dim.attrs(size).axis) if size else value):
            decisions, site, cost = origin
            if cost > longest or (decisions is current_decisions().specialised and not specialise):
                return
            needed.append((decisions, site))
        elif value in first_arguments():
            pending.append(first_arguments()[value])
        elif value.op is not None and (isinstance(value.op.primitive, Elementwise) or value.made_by(get)):
            pending += value.op.operands
        else:
            return
    if any(site not in decisions for decisions, site in needed):
        for decisions, site in needed:
            decisions.add(site)
        raise Restage


def static(x: Any, what: str) -> Any:
    """A value that must be known at compile time, such as an axis."""
    if not is_static(x):
        try_to_make_static(x)
        refuse(
            f"{what} must be known at compile time, but here it is computed at run time",
            "pass it as an argument or make it a constant",
        )
    return x


def _values_in(x: Any) -> list[Value]:
    if isinstance(x, tuple):
        return [value for item in x for value in _values_in(item)]
    if isinstance(x, slice):
        return _values_in((x.start, x.stop, x.step))
    if isinstance(x, Choice):
        return [x.tag, *_values_in(tuple(x.alternatives.values()))]
    return [x.value] if isinstance(x, Number | Reference) else []
