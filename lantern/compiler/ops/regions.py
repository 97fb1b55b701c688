"""The operations that transformations put around a region. `lantern.compiler.ad` gives them their meaning.

Those with the attribute `refusal` raise that error if the region turns out to be something they cannot handle.
"""

from __future__ import annotations

from collections.abc import Sequence

from lantern.compiler.ir.builder import Effect, Primitive, append
from lantern.compiler.ir.nodes import TRUE, Block, Op, Value, types_of, undefined
from lantern.compiler.ir.types import INT, Tensor
from lantern.compiler.ops.control import assert_fit, if_


class _Derivative(Primitive):
    """Runs `block(*leaves)`. Its last `leaving` outputs, which later code uses, become its last results."""

    effect = Effect.REGIONS

    def __init__(self, name: str) -> None:
        self.name = name

    def check(self, op: Op) -> None:
        assert_fit(leaves_of(op), types_of(op.blocks[0].params))
        assert_fit(split_leaving(op, op.blocks[0].outputs)[1], types_of(split_leaving(op, op.results)[1]))


def leaves_of(op: Op) -> list[Value]:
    return op.operands[1 : 1 + len(op.blocks[0].params)]


def split_leaving(op: Op, values: Sequence[Value]) -> tuple[list[Value], list[Value]]:
    own = len(values) - op.attrs["leaving"]
    return list(values[:own]), list(values[own:])


class _Once(Primitive):
    """Runs its first block and gives its outputs. A second block is a copy for the backward pass to run."""

    effect = Effect.REGIONS

    def __init__(self, name: str) -> None:
        self.name = name

    def check(self, op: Op) -> None:
        for block in op.blocks:
            assert_fit(block.outputs, types_of(op.results))


class _Parallel(Primitive):
    """`parallel(count)` runs `block(i)` for each `i`, in any order and on any threads. It may have a copy too."""

    name, effect = "parallel", Effect.REGIONS

    def __call__(self, count: Value, body: Block, **attrs: object) -> None:
        append(Op(self, [count], attrs, [body]))

    def check(self, op: Op) -> None:
        for block in op.blocks:
            assert_fit([*op.operands, *block.params, *block.outputs], [Tensor(INT)] * 2)


class _CustomAdjoint(Primitive):
    """`custom_adjoint(*inputs, *values)` gives the values. `block(*their adjoints)` gives those of the inputs."""

    name, effect = "custom_adjoint", Effect.REGIONS

    def check(self, op: Op) -> None:
        (rule,) = op.blocks
        assert_fit(op.operands, types_of(rule.outputs + rule.params))
        assert_fit(op.results, types_of(rule.params))


class _Marker(Primitive):
    effect = Effect.ORDERED

    def __init__(self, name: str) -> None:
        self.name = name

    def infer(self, *operands: Value, **attrs: object) -> None:
        """It has no result."""


# `gradient(epoch, *leaves)`: the block gives `y`, and the results are `dy/dleaves`.
gradient = _Derivative("gradient")
# `tangent(epoch, *leaves, *their tangents)`: the results are the tangents of the block's outputs.
tangent = _Derivative("tangent")
checkpoint = _Once("checkpoint")
# Runs with memory as it was at the `moment` that has the same `token`, and leaves no trace.
replay, moment = _Once("replay"), _Marker("moment")
parallel, custom_adjoint = _Parallel(), _CustomAdjoint()
# Staging brackets a region with these, and `ad.delimit` turns them into the operation that `begin` names as `makes`.
begin, end = _Marker("begin"), _Marker("end")
# What staging has assumed of the code that follows. It checks and removes them once the program is whole.
never_written, copy_for_view = _Marker("never_written"), _Marker("copy_for_view")


def dissolve(op: Op, block: Block) -> None:
    """Make an operation simply run a block: as a branch that is always taken, which `simplify` inlines."""
    op.primitive, op.operands, op.attrs = if_, [TRUE], {}
    op.blocks = [block, Block(outputs=[undefined(result.type) for result in op.results])]


def values_of(custom: Op) -> list[Value]:
    return custom.operands[len(custom.operands) - len(custom.results) :]
