"""Where staging could not, or did not, share memory as NumPy would, nobody must be able to tell."""

from __future__ import annotations

from lantern.compiler.ad.replays import written_from
from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.ir.nodes import Op, Program, Value, blocks_of, walk
from lantern.compiler.ops.regions import copy_for_view, never_written
from lantern.compiler.stage.decisions import DecisionKey, current_decisions, decide
from lantern.errors import CompileError


def forbid_writes(array: Value, error: CompileError) -> None:
    """Refuse the program if it goes on to write this memory."""
    never_written(array, refusal=error)


def note_copy_for_view(copy: Value, source: Value, site: DecisionKey) -> None:
    """Start again with a real view if the program, or its caller, could tell the difference."""
    copy_for_view(copy, source, site=site)


def check_assumptions(program: Program, aliases: Aliases) -> None:
    """Removes them from the program."""
    if assumptions := [op for op in walk(program.body) if op.primitive in (never_written, copy_for_view)]:
        _check(assumptions, program, aliases)
        for block in blocks_of(program.body):
            block.ops = [op for op in block.ops if op.primitive not in (never_written, copy_for_view)]


def _check(assumptions: list[Op], program: Program, aliases: Aliases) -> None:
    def is_written(array: Value, op: Op) -> bool:
        return aliases.of(array) in aliases.written and aliases.of(array) in written_from(op, program.body, aliases)

    seen = aliases.visible() | aliases.behind(program.body.outputs)
    telling = [
        copy_for_view.attrs(op).site
        for op in assumptions
        if op.primitive is copy_for_view
        and (any(is_written(x, op) for x in op.operands) or set(map(aliases.of, op.operands)) <= seen)
    ]
    decide(current_decisions().strided_reshapes, *telling)
    for op in assumptions:
        if op.primitive is never_written and is_written(op.operands[0], op):
            raise never_written.attrs(op).refusal
