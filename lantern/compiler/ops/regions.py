"""The operations that transformations put around a region. `lantern.compiler.ad` gives them their meaning.

Those with a `refusal` raise that error if the region turns out to be something they cannot handle.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from lantern.compiler.ir.builder import append
from lantern.compiler.ir.nodes import TRUE, A, Block, Effect, Op, Primitive, Value, types_of, undefined
from lantern.compiler.ir.types import INT, Tensor, Type
from lantern.compiler.ops.control import assert_fit, if_
from lantern.compiler.ops.rules import Operation, Push, Sweep
from lantern.compiler.ops.shadows import Level
from lantern.compiler.ops.sizes import dim
from lantern.errors import CompileError, Location


class DerivativeAttrs(NamedTuple):
    level: Level
    leaving: int = 0  # how many of the block's last outputs later code uses; they become the last results


class _Derivative(Primitive[DerivativeAttrs]):
    """Runs `block(*leaves)`."""

    effect = Effect.REGIONS

    def __init__(self, name: str) -> None:
        self.name = name

    def check(self, op: Op) -> None:
        assert_fit(leaves_of(op), types_of(op.blocks[0].params))
        assert_fit(split_leaving(op, op.blocks[0].outputs)[1], types_of(split_leaving(op, op.results)[1]))


def level_of(derivative: Op) -> Level:
    return gradient.attrs(derivative).level


def leaves_of(op: Op) -> list[Value]:
    return op.operands[1 : 1 + len(op.blocks[0].params)]


def split_leaving(op: Op, values: Sequence[Value]) -> tuple[list[Value], list[Value]]:
    own = len(values) - gradient.attrs(op).leaving
    return list(values[:own]), list(values[own:])


class RefusalAttrs(NamedTuple):
    refusal: CompileError


class ReplayAttrs(NamedTuple):
    refusal: CompileError
    pullback: Hashable  # the same as that of its `moment`


class _Once(Primitive[A]):
    """Runs its first block and gives its outputs. A second block is a copy for the backward pass to run."""

    effect = Effect.REGIONS

    def __init__(self, name: str, attrs_type: type[A]) -> None:
        self.name, self.attrs_type = name, attrs_type

    def check(self, op: Op) -> None:
        for block in op.blocks:
            assert_fit(block.outputs, types_of(op.results))


class ParallelAttrs(NamedTuple):
    """A loop that the compiler has made parallel by itself is proved already, and has no errors to give."""

    refusal: CompileError | None = None
    dependence_error: Callable[[Location], CompileError] | None = None  # for iterations that may meet there
    in_order: bool = False  # whether the iterations share adjoints, so that it has to become a plain loop
    in_turns: bool = False  # whether they run on one thread, and give way to one another only at shared products

    @property
    def service(self) -> str:
        """That of the runtime's `Context` which runs it."""
        return "in_turns" if self.in_turns else "parallel"


class _Parallel(Primitive[ParallelAttrs]):
    """`parallel(count)` runs `block(i)` for each `i`, in any order and on any threads. It may have a copy too."""

    name, effect = "parallel", Effect.REGIONS

    def __call__(self, count: Value, body: Block, attrs: ParallelAttrs) -> None:
        append(Op(self, [count], attrs, [body]))

    def check(self, op: Op) -> None:
        for block in op.blocks:
            assert_fit([*op.operands, *block.params, *block.outputs], [Tensor(INT)] * 2)


class CustomAdjointAttrs(NamedTuple):
    refusal: CompileError
    # For forward mode, which has no rule to apply. Without it the rule is symmetric, and so serves for tangents too.
    forward_refusal: CompileError | None


class _CustomAdjoint(Primitive[CustomAdjointAttrs]):
    """`custom_adjoint(*inputs, *values)` gives the values. `block(*their adjoints)` gives those of the inputs."""

    name, effect = "custom_adjoint", Effect.REGIONS

    def check(self, op: Op) -> None:
        (rule,) = op.blocks
        assert_fit(op.operands, types_of(rule.outputs + rule.params))
        assert_fit(op.results, types_of(rule.params))


class _NoDerivative(Operation[RefusalAttrs]):
    """`no_derivative(x, *sources)` is `x`, which depends on the sources in a way that is not known."""

    name = "no_derivative"

    def infer(self, attrs: RefusalAttrs, x: Value, *sources: Value) -> Type:
        return x.type

    def size(self, op: Op, axis: int) -> Value:
        return dim(op.operands[0], axis=axis)

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if sweep.take(op.result) is not None:
            raise refusal_of(op)

    def tangent(self, op: Op, push: Push) -> None:
        if any(map(push.tangent, op.operands)):
            raise refusal_of(op)


class MomentAttrs(NamedTuple):
    pullback: Hashable


class BeginAttrs(NamedTuple):
    """Of the operation that the region becomes."""

    primitive: Primitive
    attrs: Hashable


class CopyForViewAttrs(NamedTuple):
    site: Hashable  # of the reshape that made the copy


class _Marker(Operation[A]):
    effect = Effect.ORDERED

    def __init__(self, name: str, attrs_type: type[A]) -> None:
        self.name, self.attrs_type = name, attrs_type

    def infer(self, attrs: A, *operands: Value) -> None:
        """It has no result."""


# `gradient(epoch, *leaves)`: the block gives `y`, and the results are `dy/dleaves`.
gradient = _Derivative("gradient")
# `tangent(epoch, *leaves, *their tangents)`: the results are the tangents of the block's outputs.
tangent = _Derivative("tangent")
checkpoint = _Once("checkpoint", RefusalAttrs)
# Runs with memory as it was at the `moment` of the same pullback, and leaves no trace.
replay, moment = _Once("replay", ReplayAttrs), _Marker("moment", MomentAttrs)
parallel, custom_adjoint, no_derivative = _Parallel(), _CustomAdjoint(), _NoDerivative()
# Staging brackets a region with these, and `ad.delimit` turns them into the operation that `begin` names.
begin, end = _Marker("begin", BeginAttrs), _Marker("end", type(None))
# What staging has assumed of the code that follows. It checks and removes them once the program is whole.
never_written, copy_for_view = _Marker("never_written", RefusalAttrs), _Marker("copy_for_view", CopyForViewAttrs)


def beginning_of(primitive: Primitive[A], attrs: A, *operands: Value) -> Op:
    """A `begin`, which is not yet in any block."""
    return Op(begin, list(operands), BeginAttrs(primitive, attrs))


def is_prange(op: Op) -> bool:
    """Whether it is a parallel loop that the user asked for."""
    return op.primitive is parallel and parallel.attrs(op).refusal is not None


def refusal_of(op: Op) -> CompileError:
    assert isinstance(op.attrs, RefusalAttrs | ReplayAttrs | ParallelAttrs | CustomAdjointAttrs) and op.attrs.refusal
    return op.attrs.refusal


def dissolve(op: Op, block: Block) -> None:
    """Make an operation simply run a block: as a branch that is always taken, which `simplify` inlines."""
    op.primitive, op.operands, op.attrs = if_, [TRUE], None
    op.blocks = [block, Block(outputs=[undefined(result.type) for result in op.results])]


def values_of(custom: Op) -> list[Value]:
    return custom.operands[len(custom.operands) - len(custom.results) :]
