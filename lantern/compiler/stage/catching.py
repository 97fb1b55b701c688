"""Stages a body whose exceptions are caught. Each check that a clause matches becomes an exit to one landing.

The handlers start from the join of the states at those exits. After that, they and the normal path are a branch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from lantern.compiler.ir.builder import Builder, current
from lantern.compiler.ir.nodes import FALSE, Op, Value, constant, undefined, walk
from lantern.compiler.ir.types import INT, Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.exits import landing
from lantern.compiler.stage.branches import branch, check_slots, flatten_all, rebuild_slots, staged_region
from lantern.compiler.stage.containers import current_journal
from lantern.compiler.stage.joins import join, rep_of
from lantern.compiler.stage.nesting import Thunk, Unreachable
from lantern.compiler.stage.raising import Catcher, Classes, Raised, catchers
from lantern.compiler.stage.representations import shared_places
from lantern.compiler.stage.values import Choice, Staged, map_staged

Handler = Callable[[Any], Any]  # is given the exception


def catching(
    body: Thunk,
    clauses: Sequence[tuple[Classes, Handler]],
    otherwise: Callable[[Any], Any] = lambda result: result,
    cleans_up: bool = False,
    is_probe: bool = False,
) -> Any:
    """What a handler gives, or what `otherwise` makes of the body's result."""
    catcher = Catcher(tuple(classes for classes, _ in clauses), current_journal().mark(), cleans_up, is_probe)
    with staged_region() as builder, catchers.replaced((*catchers(), catcher)):
        try:
            result, ends = body(), True
        except Unreachable:
            result, ends = None, False
    exits = [op for op in walk(builder.block) if op in catcher.exits] if catcher.exits else []
    if not exits:
        current().adopt(builder)
        if not ends:
            raise Unreachable
        return otherwise(result)
    if not ends and exits == builder.block.ops[-1:] and exits[0].operands[0] is FALSE:  # decided at compile time
        clause, error, _ = catcher.exits[builder.block.ops.pop()]
        current().adopt(builder)
        return clauses[clause][1](error)

    current().block.ops += builder.block.ops  # what the body knows does not hold in a handler
    arrival = _Arrival(catcher, exits)
    handle = partial(arrival.handle, [handler for _, handler in clauses])

    def go_on() -> Any:
        current().known.update(builder.known)
        return otherwise(result)

    return branch(ew.equal(arrival.number, 0), go_on, handle) if ends else handle()


class _Arrival:
    """What the exits take to the landing: their number, the state, and the operands of their exception."""

    def __init__(self, catcher: Catcher, ops: list[Op]) -> None:
        ops = sorted(ops, key=lambda op: catcher.exits[op].clause)
        self.exits, since = [catcher.exits[op] for op in ops], catcher.mark.time
        at_start = {slot: slot.peek() for each in self.exits for slot in each.writes}
        at_start |= current_journal().changes(catcher.mark)
        states = [at_start | each.writes for each in self.exits]
        self.slots = {slot: reduce(join, (rep_of(state[slot], since) for state in states)) for slot in at_start}
        check_slots(self.slots)
        state_types = [type for rep in self.slots.values() for type in rep.types()]
        operands = [_leaves(each.error) for each in self.exits]
        self.operand_reps = [[rep_of(leaf, since) for leaf in row] for row in operands]
        rows = [[type for rep in reps for type in rep.types()] for reps in self.operand_reps]
        types, self.places = shared_places(rows, [Tensor(INT), *state_types])
        for n, op in enumerate(ops):
            with Builder(op.blocks[0]):  # with no parent, which by now knows of values that come after the exit
                state = flatten_all(list(self.slots.values()), [states[n][slot] for slot in self.slots])
                given = dict(zip(self.places[n], flatten_all(self.operand_reps[n], operands[n]), strict=True))
            given |= enumerate([constant(n + 1), *state])
            op.blocks[0].outputs = [given.get(place) or undefined(type) for place, type in enumerate(types)]
        self.values = landing(types, catcher)
        self.number: Value = self.values[0]

    def handle(self, handlers: Sequence[Handler]) -> Any:
        rebuild_slots(self.slots, iter(self.values[1:]))
        by_clause: dict[int, dict[int, Raised]] = {}
        for n, each in enumerate(self.exits):
            by_clause.setdefault(each.clause, {})[n + 1] = self.error(n)

        def among(clauses: list[int]) -> Any:
            errors = by_clause[clauses[0]]
            error = Choice(self.number, dict(errors)) if len(errors) > 1 else errors[max(errors)]
            run = partial(handlers[clauses[0]], error)
            is_own = ew.less_equal(self.number, max(errors))
            return branch(is_own, run, lambda: among(clauses[1:])) if clauses[1:] else run()

        return among(list(by_clause))

    def error(self, n: int) -> Raised:
        values, reps = (self.values[place] for place in self.places[n]), iter(self.operand_reps[n])
        return map_staged(self.exits[n].error, lambda _: next(reps).rebuild(values))


def _leaves(error: Raised) -> list[Staged]:
    found: list[Staged] = []
    map_staged(error, lambda leaf: found.append(leaf) or leaf)  # type: ignore[func-returns-value]
    return found
