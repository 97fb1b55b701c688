"""Jumps out of the body of a `try`. Only staging knows them: `optimise.exits` turns them into branches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lantern.compiler.ir.builder import append
from lantern.compiler.ir.nodes import Block, Effect, Op, Primitive, Value
from lantern.compiler.ir.types import Type
from lantern.compiler.ops.elementwise import assume


class ExitAttrs(NamedTuple):
    label: object  # what an exit and its landing share


class _Exit(Primitive[ExitAttrs]):
    """`exit(condition)` goes on if the condition holds. Otherwise it takes the outputs of its block to its landing."""

    name, effect = "exit", Effect.ORDERED

    def __call__(self, condition: Value, label: object) -> Op:
        op = append(Op(self, [condition], ExitAttrs(label), [Block()]))
        assume(condition, True)
        return op


class _Landing(Primitive[ExitAttrs]):
    """Its exits lie before it in its block, at any depth. Its first result is zero if none of them was taken.

    If one was, the values that were skipped are undefined.
    """

    name, effect = "landing", Effect.ORDERED

    def __call__(self, types: Sequence[Type], label: object) -> list[Value]:
        op = append(Op(self, [], ExitAttrs(label)))
        return [op.add_result(type) for type in types]


exit_, landing = _Exit(), _Landing()
