"""Decides how a loop that uses split values runs.

- In a *loop over rows*, each worker runs the iterations for its own rows. They do so at once if the iterations meet
  only in sums and extremes, and otherwise in turns, each from the state that the one before has left.
- A loop that computes with all the rows in each iteration runs on every worker, with exchanges inside.
- So does any other, but on whole copies, since an exchange for each element would take too long.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from lantern.compiler.analysis.aliases import Aliases, Memory
from lantern.compiler.distribute.accesses import Accesses, Use
from lantern.compiler.distribute.divisions import Bounds, Division, Split, is_one_run
from lantern.compiler.distribute.shapes import sizes_of
from lantern.compiler.distribute.sums import Sums
from lantern.compiler.ir.nodes import Effect, Op, Value, free_values, literal, walk
from lantern.compiler.ir.types import Array, Function, Table, Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import is_counted
from lantern.compiler.ops.host import message_of, send
from lantern.compiler.ops.views import reshape, view

MOST_FETCHES = 256  # iterations that each get a row from its worker, in place of gathering all the rows
_WARNINGS = ("a warning", "warnings.warn")


class Knowledge(Protocol):
    aliases: Aliases
    has_exchanging_functions: bool

    def is_spread(self, x: Value) -> bool: ...
    def split_of(self, x: Value) -> Split | None: ...
    def is_total(self, size: Value, division: Division) -> bool: ...
    def points_into(self, x: Value, or_just_past: bool = False) -> Division | None: ...
    def promote(self, array: Value, split: Split) -> bool: ...
    def pin(self, array: Value, cause: Op) -> None: ...


@dataclass
class LoopPlan:
    """For a loop with no exchange inside."""

    gathered: list[Value]  # from outside; the body gets whole copies of them
    division: Division | None = None  # None if every worker runs all of it
    offset: int = 0  # iteration `i` is for the row `i + offset`
    splits: dict[Value, Split] = field(default_factory=dict)
    own: dict[Op, int | None] = field(default_factory=dict)  # as in `Accesses`
    changed: list[Value] = field(default_factory=list)  # the whole arrays that it writes
    # For those and the carried values. None if the workers must take turns.
    combines: dict[Value, ew.Elementwise] | None = None


def plan_loop(op: Op, known: Knowledge) -> LoopPlan | None:
    """None for a loop whose body is placed like any other code."""
    body = op.blocks[0]
    captured = free_values(body)
    sources = {x: known.split_of(x) for x in captured if known.is_spread(x)}
    carried = zip(body.params[1:], op.operands[2:], strict=True)
    sources |= {param: known.split_of(x) for param, x in carried if known.is_spread(x)}
    if known.has_exchanging_functions and any(isinstance(x.type, Function) for x in captured):
        return None
    if not sources:
        return None
    found = Accesses(op, sources, known.is_total, known.points_into)
    uses = {use for each in found.uses.values() for use in each}
    if found.division and (Use.ALL_ROWS not in uses or known.is_total(op.operands[0], found.division)):
        sources |= _promoted(op, captured, sources, found, known)
        if plan := _over_rows(op, captured, Accesses(op, sources, known.is_total, known.points_into), known):
            return plan
    is_short = (literal(op.operands[0]) or MOST_FETCHES + 1) <= MOST_FETCHES and not found.inner_indices
    if Use.ALL_ROWS in uses or is_short or uses <= {Use.STORE}:
        return None
    for x in sources:
        if _needs_its_own_memory(x, found, op, known):
            known.pin(x, op)
    return LoopPlan([x for x in sources if x in captured])


def _needs_its_own_memory(x: Value, found: Accesses, op: Op, known: Knowledge) -> bool:
    aliases = known.aliases
    written = aliases.written if Use.ESCAPE in found.uses[x] else aliases.writes(op)
    return isinstance(x.type, Array) and aliases.of(x) in written


def _promoted(
    op: Op, captured: list[Value], sources: dict[Value, Split | None], found: Accesses, known: Knowledge
) -> dict[Value, Split]:
    """Splits the whole arrays in which the loop uses only own rows, and writes some."""
    assert found.division
    divisions, promoted = dict.fromkeys([found.division, *found.positions.values()]), {}
    for x in _written(op, captured, known.aliases):
        candidates = (Split(n, each) for n, size in enumerate(sizes_of(x)) for each in divisions)
        for split in () if x in sources else [c for c in candidates if known.is_total(sizes_of(x)[c.axis], c.division)]:
            trial = Accesses(op, sources | {x: split}, known.is_total, known.points_into)
            if trial.uses[x] == {Use.OWN} and trial.division == found.division and known.promote(x, split):
                promoted[x] = split
                break
    return promoted


def _written(op: Op, captured: list[Value], aliases: Aliases) -> list[Value]:
    """The arrays from outside that a loop may write."""
    direct, unknown = set[Value](), set[Memory]()
    for store in (x for x in walk(op.blocks[0]) if x.primitive.effect is Effect.WRITES):
        target = store.operands[0]
        while target not in captured and (made := target.made_by(view, reshape)):
            target = made.operands[0]
        if target in captured:
            direct.add(target)
        elif isinstance(target.type, Array) and not (target.op and target.op.primitive.effect is Effect.FRESH):
            unknown.add(aliases.of(target))
    return [x for x in captured if isinstance(x.type, Array) and (x in direct or aliases.of(x) in unknown)]


def _over_rows(op: Op, captured: list[Value], found: Accesses, known: Knowledge) -> LoopPlan | None:
    assert found.division and not isinstance(found.division, Bounds)
    sources = [x for x in captured if found.source.get(x) is x]
    gathered = [x for x in sources if found.uses[x] - {Use.OWN} or found.splits[x] is None]
    if any(_needs_its_own_memory(x, found, op, known) for x in gathered) or not _can_be_divided(op, captured, known):
        return None
    kept = {x for x in sources if x not in gathered}
    plan = LoopPlan(gathered, found.division, found.offset)
    plan.splits = {x: split for x, split in found.splits.items() if split and found.source[x] in kept}
    plan.own = {access: offset for access, offset in found.own.items() if access.operands[0] in plan.splits}
    plan.changed = [x for x in _written(op, captured, known.aliases) if x not in kept]
    plan.combines = _combines(op, captured, plan.changed, known.aliases)
    has_all_rows = plan.offset == 0 and known.is_total(op.operands[0], found.division)
    return plan if is_one_run(found.division) or (has_all_rows and plan.combines is not None) else None


def _can_be_divided(op: Op, captured: list[Value], known: Knowledge) -> bool:
    """Whether all that it changes is numbers and arrays, which one worker can hand to another."""
    body, written = op.blocks[0], known.aliases.writes(op)
    messages = (message_of(x) for x in walk(body) if x.primitive is send)
    calls_out = any(isinstance(x.type, Function) for x in captured)
    return (
        all(isinstance(x.type, Tensor) for x in body.params)
        and all(message.is_pure or message.label in _WARNINGS for message in messages)
        and written.isdisjoint(known.aliases.behind(x for x in captured if isinstance(x.type, Table)))
        and not (calls_out and written - known.aliases.written_in(body))
    )


def _combines(
    op: Op, captured: list[Value], changed: list[Value], aliases: Aliases
) -> dict[Value, ew.Elementwise] | None:
    if not is_counted(op):
        return None
    sums, found = Sums(op.blocks[0]), dict[Value, ew.Elementwise | None]()
    for position, param in enumerate(op.blocks[0].params[1:], 1):
        found[param] = sums.carried(position, op.operands[position + 1])
    for array in changed:
        ways = {combine for combine, *_ in accumulations(array, captured, sums, aliases)}
        found[array] = ways.pop() if len(ways) == 1 else None
    return None if None in found.values() else {x: combine for x, combine in found.items() if combine}


def accumulations(
    array: Value, captured: list[Value], sums: Sums, aliases: Aliases
) -> list[tuple[ew.Elementwise, Op, Value]]:
    """As `Sums` gives them, if the loop has no other way to reach that memory."""
    others = [x for x in captured if x is not array]
    if any(isinstance(x.type, Function) for x in others) or aliases.of(array) in aliases.behind(others):
        return []
    return sums.accumulations(array) or []


def sums_of_sums(op: Op, aliases: Aliases) -> Iterator[tuple[Value, list[Op]]]:
    """Each array that a loop only adds to, with the operations whose results are used for nothing else."""
    captured, sums = free_values(op.blocks[0]), Sums(op.blocks[0])
    for array in _written(op, captured, aliases):
        makers = []
        for combine, _, term in accumulations(array, captured, sums, aliases):
            while len(sums.users[term]) == 1 and (made := term.made_by(view, reshape)):
                term = made.operands[0]
            is_inside = term.op is not None and term not in captured
            makers.append(term.op if combine is ew.add and is_inside and len(sums.users[term]) == 1 else None)
        if makers and None not in makers:
            yield array, [maker for maker in makers if maker]
