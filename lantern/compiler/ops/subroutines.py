"""Code that was staged once for many calls. `optimise.inlining` turns each use into a copy or into a `call`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lantern.compiler.ir.builder import append
from lantern.compiler.ir.nodes import Block, Effect, Op, Primitive, Value, types_of, walk
from lantern.compiler.ir.types import is_tensor
from lantern.compiler.ops.control import assert_fit, define, is_subroutine
from lantern.compiler.ops.memory import new, read, touched_rows
from lantern.compiler.ops.tuned import works_on_images
from lantern.compiler.ops.views import reshape, view
from lantern.errors import Trace

LOOP_WEIGHT = 10  # in scalar operations, by the time that it takes to compile
# How much repeated code is worth its speed, by weight.
REPEATS_OUTSIDE_LOOPS, REPEATS_IN_LOOPS = 600, 4000


@dataclass(eq=False)
class Subroutine:
    """Its body uses nothing from outside."""

    name: str
    body: Block
    trace: Trace  # of the call for which it was staged, and so the start of every trace in the body
    weight: int
    optional: frozenset[Value]  # the parameters that are only a placeholder on some paths of the caller
    order: int = field(default_factory=itertools.count().__next__)  # later than all that it invokes


class InvokeAttrs(NamedTuple):
    subroutine: Subroutine
    trace: Trace  # the calls that lead to this use


class _Invoke(Primitive[InvokeAttrs]):
    name, effect = "invoke", Effect.REGIONS

    def __call__(self, arguments: Sequence[Value], subroutine: Subroutine, trace: Trace) -> list[Value]:
        op = append(Op(self, list(arguments), InvokeAttrs(subroutine, trace)))
        return [op.add_result(x.type, x.name) for x in subroutine.body.outputs]

    def check(self, op: Op) -> None:
        assert_fit(op.operands, types_of(self.attrs(op).subroutine.body.params))


invoke = _Invoke()


def weight_of(ops: Iterable[Op]) -> int:
    """What operations cost to compile, with every subroutine inlined."""
    weight = 0
    for op in ops:
        if op.primitive is invoke:
            weight += invoke.attrs(op).subroutine.weight
        elif op.blocks:
            weight += LOOP_WEIGHT // 2 + sum(weight_of(block.ops) for block in op.blocks)
        elif op.primitive in (new, read, view, reshape) or not any(is_tensor(x.type) for x in op.operands):
            weight += 1
        else:
            weight += LOOP_WEIGHT
    return weight


def all_within(ops: Iterable[Op]) -> Iterator[Op]:
    """Also those of the subroutines that are invoked, each once."""
    pending, seen = [Block(ops=list(ops))], set()
    for op in (op for block in pending for op in walk(block)):
        yield op
        if op.primitive is invoke and (callee := invoke.attrs(op).subroutine) not in seen:
            seen.add(callee)
            pending.append(callee.body)


def holds(ops: Iterable[Op], test: Callable[[Op], bool]) -> bool:
    return any(map(test, all_within(ops)))


def must_be_inlined(ops: Iterable[Op]) -> bool:
    """Only within a function do images keep their layout between tuned kernels, and are touched rows tracked."""
    return holds(ops, lambda op: works_on_images(op) or op.primitive is touched_rows)


def definition_called_by(call: Op) -> Op | None:
    """The `function` operation, if the callee is a subroutine that was kept."""
    op = call.operands[0].made_by(define)
    return op if op and is_subroutine(op) else None
