"""Repeats the staging of a program until no decision changes, and checks what staging had to assume."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from lantern.compiler.ad.delimit import delimit_regions
from lantern.compiler.ad.replays import expand_replays, written_from
from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.ir.nodes import Op, Program, Value, blocks_of, walk
from lantern.compiler.ops.regions import copy_for_view, never_written
from lantern.compiler.optimise.inlining import inline_by_cost
from lantern.compiler.stage.state import Decisions, Restage, decide, refuse, staging
from lantern.errors import CompileError

T = TypeVar("T")
MOST_ATTEMPTS = 2000


def until_settled(attempt: Callable[[], T], decisions: Decisions) -> T:
    """A shortcut hides from staging what it might have needed, so a refusal counts only if none was taken."""
    before = decisions.copy()
    try:
        return _repeat(attempt)
    except CompileError:
        if not decisions.has_taken_shortcuts:
            raise
    vars(decisions).update(vars(before), takes_shortcuts=False, rolled=set())
    return _repeat(attempt)


def _repeat(attempt: Callable[[], T]) -> T:
    for _ in range(MOST_ATTEMPTS):
        try:
            return attempt()
        except Restage:
            continue
        except Exception:
            # An attempt that has learnt something goes on only to learn more, with values that no longer fit together.
            if not staging().has_learnt:
                raise
    refuse("the types in this function's lists and records do not settle", "keep one kind of item in each list")


def finish(program: Program) -> Aliases:
    """Leaves no operation that only staging knows."""
    if staging().has_learnt:
        raise Restage
    delimit_regions(program.body)
    inline_by_cost(program)
    expand_replays(program)
    aliases = Aliases(program)
    if assumptions := [op for op in walk(program.body) if op.primitive in (never_written, copy_for_view)]:
        _check(assumptions, program, aliases)
        for block in blocks_of(program.body):
            block.ops = [op for op in block.ops if op.primitive not in (never_written, copy_for_view)]
    return aliases


def _check(assumptions: list[Op], program: Program, aliases: Aliases) -> None:
    """Where staging could not, or did not, share memory as NumPy would, nobody must be able to tell."""

    def is_written(array: Value, op: Op) -> bool:
        return aliases.of(array) in aliases.written and aliases.of(array) in written_from(op, program.body, aliases)

    seen = aliases.visible() | aliases.behind(program.body.outputs)
    telling = [
        op.attrs["site"]
        for op in assumptions
        if op.primitive is copy_for_view
        and (any(is_written(x, op) for x in op.operands) or set(map(aliases.of, op.operands)) <= seen)
    ]
    decide(staging().decisions.strided_reshapes, *telling)
    for op in assumptions:
        if op.primitive is never_written and is_written(op.operands[0], op):
            raise op.attrs["refusal"]
