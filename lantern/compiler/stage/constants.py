"""Gets values at compile time, where the program needs that and the value allows it."""

from __future__ import annotations

from typing import Any, NamedTuple

from lantern.compiler.ir.nodes import Constant, Value
from lantern.compiler.ops.elementwise import Elementwise
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.tables import get
from lantern.compiler.stage.decisions import DecisionKey, Restage, Unroll, current_decisions
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.values import Choice, Deferred, Number, Reference, is_static

LONGEST_UNROLLED = 256


class Origin(NamedTuple):
    """How a value, or the size of an array along an axis, could be known at compile time."""

    decisions: set[DecisionKey]  # those in which to enter the site
    site: DecisionKey
    copies: int  # of code, that this would make


origins = AttemptLocal(dict[Value | tuple[Value, int], Origin])
first_arguments = AttemptLocal(dict[Value, Value])  # what subroutines' parameters were given when they were staged


def try_to_make_static(x: Any, longest: int = LONGEST_UNROLLED, specialise: bool = True) -> None:
    """Stage again, if unrolling loops or specialising on arguments would make this value a constant."""
    found, decided = origins_of(_values_in(x)) or [], current_decisions()
    if any(cost > longest or (decisions is decided.specialised and not specialise) for decisions, _, cost in found):
        return
    if needed := [(decisions, site) for decisions, site, _ in found if site not in decisions]:
        for decisions, site in needed:
            decisions.add(site)
        loops = [site for decisions, site in needed if decisions is decided.unrolled]
        raise Unroll(*loops) if len(loops) == len(needed) else Restage


def origins_of(values: list[Value]) -> list[Origin] | None:
    """All that it would take to make the values constants, or None if nothing would."""
    pending, seen, found = list(values), set(), []
    for value in pending:
        if value in seen or isinstance(value, Constant):
            continue
        seen.add(value)
        size = value.made_by(dim)
        if origin := origins().get((size.operands[0], dim.attrs(size).axis) if size else value):
            found.append(origin)
        elif value in first_arguments():
            pending.append(first_arguments()[value])
        elif value.op is not None and (isinstance(value.op.primitive, Elementwise) or value.made_by(get)):
            pending += value.op.operands
        else:
            return None
    return found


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
    if isinstance(x, Deferred):
        return _values_in(x.arguments)
    return [x.value] if isinstance(x, Number | Reference) else []
