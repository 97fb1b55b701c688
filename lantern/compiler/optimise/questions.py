"""Replaces each of `ops.questions` with its answer."""

from __future__ import annotations

from collections.abc import Hashable

from lantern.compiler.ad.activity import dependencies_of, node_of, seeds_of
from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.analysis.reach import close
from lantern.compiler.ir.nodes import Block, Op, Program, constant, substitute, walk
from lantern.compiler.ir.types import BOOL
from lantern.compiler.ops.control import if_, loop
from lantern.compiler.ops.questions import Question, may_be_written, may_vary
from lantern.compiler.ops.regions import gradient, split_leaving, tangent


def answer_questions(program: Program) -> None:
    if not (questions := [op for op in walk(program.body) if isinstance(op.primitive, Question)]):
        return
    aliases = Aliases(program)
    varied: set[Hashable] = set()
    for op in (op for op in aliases.flows.joins if op.primitive in (gradient, tangent)):
        varied |= seeds_of(op, aliases) | {node_of(x, aliases) for x in split_leaving(op, op.results)[0]}
    close(varied, [edge for op in aliases.flows.ops for edge in dependencies_of(op, aliases)])
    answers = {op: node_of(op.operands[0], aliases) in varied for op in questions if op.primitive is may_vary}
    _find_earlier_writes(program.body, set(), aliases, answers)
    substitute(program.body, {op.result: constant(answer, BOOL) for op, answer in answers.items()})


def _find_earlier_writes(block: Block, written: set[Hashable], aliases: Aliases, answers: dict[Op, bool]) -> None:
    """Only a branch or a derivative is sure to run once, and where it stands."""
    for op in block.ops:
        if op.primitive is may_be_written:
            answers[op] = node_of(op.operands[0], aliases) in written
        runs_once = op.primitive in (if_, gradient, tangent)
        if not runs_once:
            written.update(aliases.writes(op))
        for inner in op.blocks:
            _find_earlier_writes(
                inner, written if runs_once or op.primitive is loop else set(aliases.written), aliases, answers
            )
