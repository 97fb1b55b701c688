"""Moves work that is the same at every iteration out of its loop.

This comes before differentiation, so that the work is saved once and has one adjoint. What moves may now run where
it did not before, so it must be safe without the checks that the loop makes: either its sizes and indices are
constants, or it takes the whole of a single operand.
"""

from __future__ import annotations

from lantern.compiler.analysis.aliases import Aliases
from lantern.compiler.ir.builder import Builder, append
from lantern.compiler.ir.nodes import FALSE, Constant, Effect, Op, Program, Value, blocks_of, defined_in
from lantern.compiler.ir.types import Array, Tensor, is_tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import loop
from lantern.compiler.ops.host import check
from lantern.compiler.ops.memory import read
from lantern.compiler.ops.products import matmul
from lantern.compiler.ops.reductions import reduce
from lantern.compiler.ops.views import reshape, view


def hoist_invariants(program: Program) -> None:
    if program.checks_nans:  # it would find the NaN of a loop that never runs
        return
    aliases = Aliases(program)
    for block in reversed(list(blocks_of(program.body))):
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                if op.primitive is loop:
                    _hoist(op, aliases)
                append(op)


def _hoist(op: Op, aliases: Aliases) -> None:
    (body,), written = op.blocks, aliases.writes(op)
    varying, invariant = set(defined_in(body)), []
    for inner in body.ops:
        if inner.primitive is check and inner.operands[0] is FALSE:
            break
        if varying.isdisjoint(inner.operands) and _is_safe_anywhere(inner):
            if inner.primitive.effect is Effect.NONE or aliases.is_stable(inner, written):
                varying.remove(inner.result)
                invariant.append(inner)
    moved: set[Op] = set()
    wanted: set[Value] = set()
    for inner in reversed(invariant):
        if _is_costly(inner) or inner.result in wanted:
            moved.add(inner)
            wanted.update(inner.operands)
    for inner in filter(moved.__contains__, invariant):
        append(inner)
    body.ops = [inner for inner in body.ops if inner not in moved]


def _is_safe_anywhere(op: Op) -> bool:
    if op.primitive in (view, reshape, read):
        placed = all(isinstance(x, Constant) for x in op.operands[1:])
    else:
        placed = isinstance(op.primitive, ew.Elementwise) or op.primitive in (matmul, reduce)
    if not placed or not all(isinstance(x.type, Tensor | Array) for x in op.operands):
        return False
    shaped = {x for x in op.operands if x.shape}
    takes_whole = op.primitive not in (view, reshape, matmul) and (op.primitive is not read or len(op.operands) == 1)
    return (takes_whole and len(shaped) == 1) or all(None not in x.shape for x in shaped)


def _is_costly(op: Op) -> bool:
    if isinstance(op.primitive, ew.Elementwise):
        return is_tensor(op.result.type) or not op.primitive.cheap
    return op.primitive in (matmul, reduce)
