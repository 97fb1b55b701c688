"""Branches, loops and local functions. Their derivatives are the subject of `lantern.compiler.ad`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lantern.compiler.ir.builder import Effect, Primitive, append, region
from lantern.compiler.ir.nodes import TRUE, ZERO, Block, Op, Value, constant, fresh_like, literal, types_of
from lantern.compiler.ir.types import BOOL, INT, Function, Tensor, Type, fits

FOREVER = constant(2**63 - 1)
UNREACHED_LIMIT = constant(2**62)  # of a loop that is known to stop itself, so a GPU's kernel may hold it
UNTESTED_LIMITS = FOREVER, UNREACHED_LIMIT


def assert_fit(given: Iterable[Value], wanted: Iterable[Type]) -> None:
    values, types = list(given), list(wanted)
    assert len(values) == len(types), f"{values} should be {len(types)} values"
    for value, type in zip(values, types, strict=True):
        assert fits(value.type, type), f"{value} should be {type}"


class _If(Primitive):
    """`if(condition)` runs one of two blocks and gives its outputs."""

    name, effect = "if", Effect.REGIONS

    def __call__(self, condition: Value, then: Block, otherwise: Block, types: Sequence[Type] = ()) -> list[Value]:
        op = append(Op(self, [condition], blocks=[then, otherwise]))
        return [op.add_result(type) for type in types]

    def check(self, op: Op) -> None:
        assert_fit(op.operands, [Tensor(BOOL)])
        for block in op.blocks:
            assert_fit(block.outputs, types_of(op.results))


class _Loop(Primitive):
    """`loop(limit, go, *carried)` runs `block(i, *carried) -> (go, *carried)` while `go and i < limit`.

    Its results are the number of iterations and the carried values. The attribute `lanes` says that iterations may
    run side by side in vector lanes, with the carried values as sums.
    """

    name, effect = "loop", Effect.REGIONS

    def __call__(self, limit: Value, go: Value, initial: Sequence[Value], body: Block, **attrs: Any) -> list[Value]:
        op = append(Op(self, [limit, go, *initial], attrs, [body]))
        op.add_result(Tensor(INT))
        for param in body.params[1:]:
            op.add_result(param.type, param.name)
        return op.results

    def check(self, op: Op) -> None:
        (body,) = op.blocks
        carried = types_of(body.params[1:])
        assert_fit(op.operands, [Tensor(INT), Tensor(BOOL), *carried])
        assert_fit(body.outputs, [Tensor(BOOL), *carried])
        assert_fit(op.results, types_of(body.params))


class _Define(Primitive):
    """A local function. Its body sees everything in scope, itself included."""

    name, effect = "function", Effect.REGIONS

    def declare(self, name: str, body: Block, results: Sequence[Type]) -> Op:
        """The operation, which is not yet in any block, so that the body can be built with calls to it."""
        op = Op(self, [], blocks=[body])
        op.add_result(Function(types_of(body.params), tuple(results)), name)
        return op

    def check(self, op: Op) -> None:
        assert_fit(op.blocks[0].params, signature(op.result).params)
        assert_fit(op.blocks[0].outputs, signature(op.result).results)


class _Call(Primitive):
    name, effect = "call", Effect.REGIONS

    def __call__(self, function: Value, *arguments: Value) -> list[Value]:
        op = append(Op(self, [function, *arguments]))
        return [op.add_result(type) for type in signature(function).results]

    def check(self, op: Op) -> None:
        assert_fit(op.operands[1:], signature(op.operands[0]).params)
        assert_fit(op.results, signature(op.operands[0]).results)


if_, loop, define, call = _If(), _Loop(), _Define(), _Call()


def signature(function: Value) -> Function:
    assert isinstance(function.type, Function), f"{function} is not a function"
    return function.type


def is_counted(op: Op) -> bool:
    """Whether a loop always runs up to its limit."""
    return op.operands[1] is TRUE and op.blocks[0].outputs[0] is TRUE and op.operands[0] is not FOREVER


def repeat(
    count: Value, step: Callable[..., Sequence[Value] | None], initial: Sequence[Value] = (), **attrs: Any
) -> Sequence[Value]:
    """Emit a counted loop. `step(i, *carried)` emits its body and returns the next carried values."""
    if literal(count) == 1:
        return step(ZERO, *initial) or ()
    with region([Value(Tensor(INT), "i"), *fresh_like(initial)]) as body:
        body.block.outputs = [TRUE, *(step(*body.block.params) or ())]
    return loop(count, TRUE, initial, body.block, **attrs)[1:]
