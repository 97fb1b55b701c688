"""The parts of a backward pass that need no knowledge of continuations or of what is saved."""

from __future__ import annotations

from collections.abc import Sequence

from lantern.compiler.ad.sweep import BlockSweep
from lantern.compiler.ir.builder import current
from lantern.compiler.ir.nodes import (
    ONE,
    ZERO,
    Block,
    Op,
    Value,
    constant,
    copy_block,
    substitute,
    types_of,
)
from lantern.compiler.ir.types import (
    FLOAT,
    Array,
    Tensor,
    has_adjoint,
)
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import (
    if_,
)
from lantern.compiler.ops.element_loops import for_each
from lantern.compiler.ops.memory import read, write
from lantern.compiler.ops.reductions import may_drift, total
from lantern.compiler.ops.regions import custom_adjoint, dissolve, values_of
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import Walk, Window, window_of


def reverse_view(op: Op, sweep: BlockSweep) -> None:
    """A view of an array needs no step, since its shadow is the same view of the base's."""
    base, window = op.operands[0], window_of(op)
    if isinstance(base.type, Array) or (adjoint := sweep.take(op.result)) is None:
        return
    if not window.only_rearranges(base):
        write(window.of(sweep.shadow(base)), adjoint, add=True)
        return
    walks = sorted(window.walks)
    back = [Walk(walk.along, axis, ONE) for axis, walk in enumerate(walks)]
    summed = total(adjoint, window.repeated_axes())
    sweep.add(base, Window([ZERO] * len(walks), shape_of(base), back).of(summed))


def apply_custom_adjoint(op: Op, sweep: BlockSweep) -> None:
    """The rule moves to the backward pass. Outer differentiations see the plain function, or a symmetric rule."""
    is_symmetric = custom_adjoint.attrs(op).forward_refusal is None
    rule, inputs = copy_block(op.blocks[0]) if is_symmetric else op.blocks[0], op.operands[: len(op.blocks[0].outputs)]
    substitute(rule, dict(zip(rule.params, map(sweep.take_or_zero, op.results), strict=True)))
    current().block.ops += rule.ops
    add_all(sweep, inputs, rule.outputs)
    if not is_symmetric:
        dissolve(op, Block(outputs=values_of(op)))


def move_adjoint(source: Value, target: Value) -> None:
    """Add to one shadow what is taken out of another. They may be the same, and elements may repeat."""

    def move(index: Sequence[Value]) -> None:
        adjoint = read(source, *index)
        write(source, constant(0, source.dtype), *index)
        write(target, adjoint, *index, add=True)

    for_each(shape_of(source), move, independent=False)


def carry_sums(terms: dict[Value, Value], count: Value) -> list[Value]:
    """Has the loop whose body is being built add up a term for each value. Gives the zeros to start from."""
    body, zeros = current().block, []
    for value, term in terms.items():
        dtype = FLOAT if may_drift(value.dtype, [count]) else value.dtype
        body.params.append(Value(Tensor(dtype), f"d_{value.name}"))
        body.outputs.append(ew.accumulate(body.params[-1], ew.cast(term, dtype=dtype)))
        zeros.append(constant(0, dtype))
    return zeros


def join_arms(condition: Value, arms: Sequence[BlockSweep], sweep: BlockSweep) -> None:
    outer = list(arms[0].outer_terms() | arms[1].outer_terms())
    for arm in arms:
        arm.builder.block.outputs = [arm.pending.get(value) or constant(0, value.dtype) for value in outer]
    add_all(sweep, outer, if_(condition, arms[0].builder.block, arms[1].builder.block, types_of(outer)))


def add_all(sweep: BlockSweep, values: Sequence[Value], adjoints: Sequence[Value]) -> None:
    for value, adjoint in zip(floats(values), adjoints, strict=True):
        sweep.add(value, adjoint)


def floats(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if has_adjoint(value.type)]
