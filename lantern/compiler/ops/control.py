"""Branches, loops and local functions. Their derivatives are the subject of `lantern.compiler.ad`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum, auto
from typing import Literal, NamedTuple

from lantern.compiler.ir.builder import append, region
from lantern.compiler.ir.nodes import (
    TRUE,
    ZERO,
    Block,
    Effect,
    Op,
    Primitive,
    Value,
    constant,
    fresh_like,
    literal,
    types_of,
    walk,
)
from lantern.compiler.ir.types import BOOL, INT, Function, Tensor, Type, fits

FOREVER = constant(2**63 - 1)
UNREACHED_LIMIT = constant(2**62)  # of a loop that is known to stop itself, so a GPU's kernel may hold it
UNTESTED_LIMITS = FOREVER, UNREACHED_LIMIT

Across = Literal["grid", "blocks", "team"]  # all the threads of a kernel, its blocks, or the threads of one block
Step = Callable[..., Sequence[Value] | None]


def assert_fit(given: Iterable[Value], wanted: Iterable[Type]) -> None:
    values, types = list(given), list(wanted)
    assert len(values) == len(types), f"{values} should be {len(types)} values"
    for value, type in zip(values, types, strict=True):
        assert fits(value.type, type), f"{value} should be {type}"


class _If(Primitive[None]):
    """`if(condition)` runs one of two blocks and gives its outputs."""

    name, effect = "if", Effect.REGIONS

    def __call__(self, condition: Value, then: Block, otherwise: Block, types: Sequence[Type] = ()) -> list[Value]:
        op = append(Op(self, [condition], blocks=[then, otherwise]))
        return [op.add_result(type) for type in types]

    def check(self, op: Op) -> None:
        assert_fit(op.operands, [Tensor(BOOL)])
        for block in op.blocks:
            assert_fit(block.outputs, types_of(op.results))


class LoopKind(StrEnum):
    PLAIN = auto()
    OVER_ELEMENTS = auto()  # of a tensor. Passes merge and cut these, so nothing may use the count that one gives
    OVER_TERMS = auto()  # the same, for the terms of one element of a product, or of a reduction on a GPU
    EAGER = auto()  # while a gradient is being taken: each iteration is to be followed by its own backward pass
    CHUNK = auto()  # a few iterations of a loop of unknown length, or the backward twin of those
    TASKS = auto()  # some tasks of a parallel loop, on one thread. They meet only in what they add to
    INTERLEAVED = auto()  # chosen by `lower.interleaving`
    PARALLEL = auto()  # what a `parallel` becomes on a GPU: its iterations are known to be independent


class LoopAttrs(NamedTuple):
    kind: LoopKind = LoopKind.PLAIN
    in_lanes: bool = False  # whether iterations may run side by side in vector lanes, with the carried values as sums
    polls: bool = False  # whether a loop over elements looks for Ctrl-C at each iteration
    is_brief: bool = False  # whether another loop is so cheap, and so bounded by memory, that it need not
    is_fallback: bool = False  # whether it runs only if the test for a faster version fails
    keeps_order: bool = False  # whether it is hidden from the C++ compiler's vectoriser
    in_one_thread: bool = False  # on a GPU: whether it is no reason to give the code around it a block of threads
    shared_across: Across | None = None  # on a GPU: who shares out its iterations
    combines: tuple[Primitive, ...] = ()  # on a GPU: what joins the threads' parts of each carried value


PLAIN_LOOP = LoopAttrs()


class _Loop(Primitive[LoopAttrs]):
    """`loop(limit, go, *carried)` runs `block(i, *carried) -> (go, *carried)` while `go and i < limit`.

    Its results are the number of iterations and the carried values.
    """

    name, effect = "loop", Effect.REGIONS

    def __call__(
        self, limit: Value, go: Value, initial: Sequence[Value], body: Block, attrs: LoopAttrs = PLAIN_LOOP
    ) -> list[Value]:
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


class FunctionKind(StrEnum):
    PLAIN = auto()  # a recursive function or a continuation
    SUBROUTINE = auto()  # a callee that was staged once and not inlined
    OUTLINED_LOOP = auto()  # made by `lower.outlining`


class FunctionAttrs(NamedTuple):
    kind: FunctionKind = FunctionKind.PLAIN
    in_halves: bool = False  # whether its derivative is two functions that return, and takes no continuation


PLAIN_FUNCTION = FunctionAttrs()


class _Define(Primitive[FunctionAttrs]):
    """A local function. Its body sees everything in scope, itself included."""

    name, effect = "function", Effect.REGIONS

    def declare(self, name: str, body: Block, results: Sequence[Type], attrs: FunctionAttrs = PLAIN_FUNCTION) -> Op:
        """The operation, which is not yet in any block, so that the body can be built with calls to it."""
        op = Op(self, [], attrs, [body])
        op.add_result(Function(types_of(body.params), tuple(results)), name)
        return op

    def check(self, op: Op) -> None:
        assert_fit(op.blocks[0].params, signature(op.result).params)
        assert_fit(op.blocks[0].outputs, signature(op.result).results)


class _Call(Primitive[None]):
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


def is_subroutine(op: Op) -> bool:
    return op.primitive is define and define.attrs(op).kind is FunctionKind.SUBROUTINE


def is_outlined_loop(op: Op) -> bool:
    return op.primitive is define and define.attrs(op).kind is FunctionKind.OUTLINED_LOOP


def is_element_loop(op: Op) -> bool:
    return op.primitive is loop and loop.attrs(op).kind in (LoopKind.OVER_ELEMENTS, LoopKind.OVER_TERMS)


def is_innermost(op: Op) -> bool:
    """Whether it is a loop that holds no call, and no loop but those over the elements of tensors."""
    return op.primitive is loop and all(
        x.primitive.effect is not Effect.REGIONS or x.primitive is if_ or is_element_loop(x) for x in walk(op.blocks[0])
    )


def is_chunk(op: Op) -> bool:
    return op.primitive is loop and loop.attrs(op).kind is LoopKind.CHUNK


def is_eager(op: Op) -> bool:
    return op.primitive is loop and loop.attrs(op).kind is LoopKind.EAGER


def is_in_lanes(op: Op) -> bool:
    return op.primitive is loop and loop.attrs(op).in_lanes


def shared_across(op: Op) -> Across | None:
    return loop.attrs(op).shared_across if op.primitive is loop else None


def is_counted(op: Op) -> bool:
    """Whether a loop always runs up to its limit."""
    return op.operands[1] is TRUE and op.blocks[0].outputs[0] is TRUE and op.operands[0] is not FOREVER


def repeat(
    count: Value,
    step: Step,
    initial: Sequence[Value] = (),
    attrs: LoopAttrs = PLAIN_LOOP,
) -> Sequence[Value]:
    """Emit a counted loop. `step(i, *carried)` emits its body and returns the next carried values."""
    if literal(count) == 1:
        return step(ZERO, *initial) or ()
    with region([Value(Tensor(INT), "i"), *fresh_like(initial)]) as body:
        body.block.outputs = [TRUE, *(step(*body.block.params) or ())]
    return loop(count, TRUE, initial, body.block, attrs)[1:]
