"""Replaces each of `ops.questions` with its answer."""

from __future__ import annotations

from collections.abc import Hashable

from lantern.compiler.ad.activity import dependencies_of, node_of, seeds_of
from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.analysis.reach import close
from lantern.compiler.ir.nodes import Op, Program, constant, substitute, walk
from lantern.compiler.ir.types import BOOL
from lantern.compiler.ops.questions import Question, may_vary
from lantern.compiler.ops.regions import gradient, split_leaving, tangent


def answer_questions(program: Program) -> None:
    if not (questions := [op for op in walk(program.body) if isinstance(op.primitive, Question)]):
        return
    aliases = Aliases(program)
    varied: set[Hashable] = set()
    for op in (op for op in aliases.flows.joins if op.primitive in (gradient, tangent)):
        varied |= seeds_of(op, aliases) | {node_of(x, aliases) for x in split_leaving(op, op.results)[0]}
    close(varied, [edge for op in aliases.flows.ops for edge in dependencies_of(op, aliases)])

    def answer(op: Op) -> bool:
        return node_of(op.operands[0], aliases) in (varied if op.primitive is may_vary else aliases.written)

    substitute(program.body, {op.result: constant(answer(op), BOOL) for op in questions})
