"""Repeats the staging of a program until no decision changes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from lantern.compiler.ad.delimit import delimit_regions
from lantern.compiler.ad.replays import expand_replays
from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.ir.nodes import Program
from lantern.compiler.optimise.complex_pairs import split_complex_numbers
from lantern.compiler.optimise.exits import structure_exits
from lantern.compiler.optimise.inlining import inline_by_cost
from lantern.compiler.stage.assumptions import check_assumptions
from lantern.compiler.stage.decisions import Decisions, Restage, TooMuchEffort, current_decisions
from lantern.compiler.stage.local import new_attempt
from lantern.compiler.stage.positions import entry_location
from lantern.compiler.stage.target import current_target
from lantern.compiler.stage.values import tick
from lantern.errors import CompileError, Location

T = TypeVar("T")
MOST_ATTEMPTS = 2000
# Without shortcuts staging can take exponential time, so it gets only a multiple of the first try, and some more.
PATIENCE, LEAST_EFFORT = 10, 100_000


def until_settled(attempt: Callable[[], T], decisions: Decisions, where: Location) -> T:
    """A shortcut hides from staging what it might have needed, so a refusal counts only if none was taken."""
    before, start = decisions.copy(), tick()
    try:
        return _repeat(attempt, decisions, where)
    except CompileError as error:
        if not decisions.has_taken_shortcuts:
            raise
        refusal = error
    plain, now = replace(before, takes_shortcuts=False, rolled=set()), tick()
    vars(decisions).update(vars(plain.copy()), deadline=now + PATIENCE * (now - start) + LEAST_EFFORT)
    try:
        return _repeat(attempt, decisions, where)
    except (CompileError, TooMuchEffort) as error:
        vars(decisions).update(vars(before))
        raise error if isinstance(error, CompileError) else refusal from None
    finally:
        decisions.deadline = None


def _repeat(attempt: Callable[[], T], decisions: Decisions, where: Location) -> T:
    for _ in range(MOST_ATTEMPTS):
        decisions.have_changed = False
        try:
            with new_attempt():
                current_decisions.set(decisions)
                entry_location.set(where)
                return attempt()
        except Restage:
            continue
        except Exception as error:
            # An attempt that has learnt something goes on only to learn more, with values that no longer fit together.
            if not decisions.have_changed or isinstance(error, TooMuchEffort):
                raise
    problem = "the types in this function's lists and records do not settle"
    raise CompileError(problem, "keep one kind of item in each list", [where])


def finish(program: Program) -> Aliases:
    """Leaves no operation that only staging knows."""
    if current_decisions().have_changed:
        raise Restage
    structure_exits(program.body)
    delimit_regions(program.body)
    split_complex_numbers(program)
    inline_by_cost(program, may_keep=not current_target().inlines_every_call)
    expand_replays(program)
    aliases = Aliases(program)
    check_assumptions(program, aliases)
    return aliases
