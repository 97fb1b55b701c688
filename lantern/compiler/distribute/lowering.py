"""Turns each `all_reduce` into messages to Python. One waits until its result is needed, so that others can join it."""

from __future__ import annotations

from functools import partial

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary import actions
from lantern.compiler.ir.builder import Builder, append, current, located
from lantern.compiler.ir.nodes import Effect, Op, Program, Value, blocks_of, inputs_of, substitute
from lantern.compiler.ir.types import known_size
from lantern.compiler.ops.exchanges import all_reduce
from lantern.compiler.ops.host import EXCHANGE, Message, fill, send
from lantern.compiler.ops.memory import new, read
from lantern.compiler.stage.outputs import OutputWriter, array_layout


def lower_exchanges(program: Program) -> None:
    results: dict[Value, Value] = {}
    for block in [each for each in blocks_of(program.body) if any(op.primitive is all_reduce for op in each.ops)]:
        ops, block.ops = block.ops, []
        with Builder(block):
            _emit_in_rounds(program, ops, results)
    substitute(program.body, results)


def _emit_in_rounds(program: Program, ops: list[Op], results: dict[Value, Value]) -> None:
    """What only computes with the result of an exchange that waits, waits too."""
    waiting, later, late = dict[Value, Value](), list[Op](), set[Value]()
    for op in [*ops, None]:
        is_late = op is None or not late.isdisjoint(inputs_of(op))
        if (
            op
            and is_late
            and op.primitive is not all_reduce
            and (op.primitive.effect is Effect.NONE or op.primitive is new)
        ):
            later.append(op)
            late.update(op.results)
            continue
        if is_late and waiting:
            _exchange(program, waiting, results)
            current().block.ops += later
            waiting, later, late = {}, [], set()
        if op and op.primitive is all_reduce:
            with located(op.location):
                waiting[op.result] = new(op.operands[0])
            late.add(op.result)
        elif op:
            append(op)


def _exchange(program: Program, waiting: dict[Value, Value], results: dict[Value, Value]) -> None:
    """The workers compare its number, in case rounding on unlike processors has led them apart."""
    ops = [x.op for x in waiting if x.op]
    calls, mailbox, writer = (ops[-1].location,), actions.Mailbox(), OutputWriter()
    combines = tuple(all_reduce.attrs(op).combine.name for op in ops)
    given = [Layout(Kind.KNOWN, index=program.workers.register), Layout(Kind.CONSTANT, (len(results), combines))]
    given += [_layout(x, writer.place(x), is_in_place=program.device == "cpu") for x in waiting.values()]
    receive = partial(actions.spread, partial(actions.compute, mailbox, partial(actions.call_method, "exchange")))
    with located(ops[-1].location):
        send(*writer.values, message=Message(EXCHANGE, Layout(Kind.SEQUENCE, tuple, children=given), receive, calls))
    for position, op in enumerate(ops):
        program.remark(op.location, _described(op))
        with located(op.location):
            array, take_back = waiting[op.result], partial(actions.fill, mailbox, position)
            fill(array, message=Message(EXCHANGE, _layout(array, 0, is_in_place=True), take_back, calls))
            results[op.result] = read(array)


def _layout(array: Value, at: int, is_in_place: bool) -> Layout:
    """Python may combine in place when it is sent the array, since the `fill` that follows tells of the change."""
    layout = array_layout(array.layout, True, at)
    layout.is_filled = is_in_place
    return layout


def _described(op: Op) -> str:
    count = known_size(op.result.shape)
    size = "as many numbers as the data asks for" if count is None else f"{count:,} number{'s' * (count != 1)}"
    return f"an exchange: the workers {all_reduce.attrs(op).purpose} ({size})"
