"""Turns each `all_reduce` into messages to Python. One waits until its result is needed, so that others can join it."""

from __future__ import annotations

from functools import partial
from math import prod

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary import actions
from lantern.compiler.ir.builder import Builder, append, located
from lantern.compiler.ir.nodes import Op, Program, Value, blocks_of, inputs_of, substitute
from lantern.compiler.ops.exchanges import all_reduce
from lantern.compiler.ops.host import EXCHANGE, Message, fill, send
from lantern.compiler.ops.memory import new, read
from lantern.compiler.stage.outputs import OutputWriter, array_layout


def lower_exchanges(program: Program) -> None:
    results: dict[Value, Value] = {}
    for block in [each for each in blocks_of(program.body) if any(op.primitive is all_reduce for op in each.ops)]:
        ops, block.ops, waiting = block.ops, [], dict[Value, Value]()
        with Builder(block):
            for op in ops:
                if not waiting.keys().isdisjoint(inputs_of(op)):
                    _exchange(program, waiting, results)
                if op.primitive is all_reduce:
                    with located(op.location):
                        waiting[op.result] = new(op.operands[0])
                else:
                    append(op)
            if waiting:
                _exchange(program, waiting, results)
    substitute(program.body, results)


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
    waiting.clear()


def _layout(array: Value, at: int, is_in_place: bool) -> Layout:
    """Python may combine in place when it is sent the array, since the `fill` that follows tells of the change."""
    layout = array_layout(array.layout, True, at)
    layout.is_filled = is_in_place
    return layout


def _described(op: Op) -> str:
    shape = op.result.shape
    count = "as many numbers as the data asks for" if None in shape else f"{prod(shape):,} numbers"  # type: ignore[type-var]
    return f"an exchange: the workers {all_reduce.attrs(op).purpose} ({'1 number' if count == '1 numbers' else count})"
