"""Repeats the staging of a program until no decision changes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from lantern.compiler.ad.delimit import delimit_regions
from lantern.compiler.ad.replays import expand_replays
from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.ir.nodes import Program
from lantern.compiler.optimise.inlining import inline_by_cost
from lantern.compiler.stage.assumptions import check_assumptions
from lantern.compiler.stage.decisions import Decisions, Restage, current_decisions
from lantern.compiler.stage.local import new_attempt
from lantern.compiler.stage.positions import entry_location
from lantern.errors import CompileError, Location

T = TypeVar("T")
MOST_ATTEMPTS = 2000


def until_settled(attempt: Callable[[], T], decisions: Decisions, where: Location) -> T:
    """A shortcut hides from staging what it might have needed, so a refusal counts only if none was taken."""
    before = decisions.copy()
    try:
        return _repeat(attempt, decisions, where)
    except CompileError:
        if not decisions.has_taken_shortcuts:
            raise
    vars(decisions).update(vars(before), takes_shortcuts=False, rolled=set())
    return _repeat(attempt, decisions, where)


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
        except Exception:
            # An attempt that has learnt something goes on only to learn more, with values that no longer fit together.
            if not decisions.have_changed:
                raise
    problem = "the types in this function's lists and records do not settle"
    raise CompileError(problem, "keep one kind of item in each list", [where])


def finish(program: Program) -> Aliases:
    """Leaves no operation that only staging knows."""
    if current_decisions().have_changed:
        raise Restage
    delimit_regions(program.body)
    inline_by_cost(program)
    expand_replays(program)
    aliases = Aliases(program)
    check_assumptions(program, aliases)
    return aliases
