"""Turns the exits of each `try` into branches, so that no later pass knows of exceptions.

What follows an exit goes under a branch on its condition. Each branch, loop and function around it gets further
results, the *status*, and is then followed by a branch on that. The outermost status is what the landing gives.
"""

from __future__ import annotations

from collections.abc import Sequence

from lantern.compiler.ir.builder import Builder, located
from lantern.compiler.ir.nodes import (
    Block,
    Op,
    Value,
    blocks_of,
    defined_in,
    replaced,
    substitute,
    types_of,
    undefined,
    uses_in,
    walk,
)
from lantern.compiler.ir.types import Function
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import PLAIN_LOOP, call, define, if_, loop, signature
from lantern.compiler.ops.exits import exit_, landing

LONGEST_RUN = 32  # exits that nest in one another. A longer run is cut into parts, each of which counts as one


def structure_exits(body: Block) -> None:
    """An inner `try` lies in a later block than the outer one, or before it in the same block, and must go first."""
    for block in reversed(list(blocks_of(body))):
        for op in [op for op in block.ops if op.primitive is landing]:
            _Try(op).structure(block)


class _Try:
    def __init__(self, own_landing: Op) -> None:
        self.landing, self.types = own_landing, types_of(own_landing.results)
        self.no_exit = list(map(undefined, self.types))
        self.leaving: set[Op] = set()  # the exits, and whatever holds or calls one

    def structure(self, block: Block) -> None:
        stop = block.ops.index(self.landing)
        before, after = block.ops[:stop], Block([], block.ops[stop + 1 :], block.outputs)
        self.find_leaving(Block(ops=before))
        live = _needed_by(after, before)
        structured = self.run(before, live)
        substitute(after, dict(zip(live + self.landing.results, structured.outputs, strict=True)))
        block.ops, block.outputs = structured.ops + after.ops, after.outputs

    def find_leaving(self, block: Block) -> None:
        inner_first, count = list(walk(block))[::-1], -1
        while count < len(self.leaving):
            count = len(self.leaving)
            for op in inner_first:
                is_own_exit = op.primitive is exit_ and op.attrs == self.landing.attrs
                calls_one = op.primitive is call and op.operands[0].op in self.leaving
                if is_own_exit or calls_one or any(not self.leaving.isdisjoint(inner.ops) for inner in op.blocks):
                    self.leaving.add(op)

    def run(self, ops: list[Op], outputs: Sequence[Value]) -> Block:
        """The same operations, which give the outputs and then the status."""
        cuts = [n + 1 for n, op in enumerate(ops) if op in self.leaving and op.primitive is not define]
        if len(cuts) > LONGEST_RUN:
            return self.long_run(ops[: cuts[LONGEST_RUN - 1]], Block([], ops[cuts[LONGEST_RUN - 1] :], list(outputs)))
        for op in ops:
            if op in self.leaving and op.primitive is not exit_:
                self.add_status(op)
        rest = Block([], ops[cuts[-1] if cuts else 0 :], [*outputs, *self.no_exit])
        for start, cut in reversed(list(zip([0, *cuts], cuts, strict=False))):
            last = ops[cut - 1]
            if last.primitive is exit_:
                rest = self.guarded(ops[start : cut - 1], last.blocks[0], rest, last.operands[0])
            else:
                rest = self.guarded(ops[start:cut], Block(outputs=last.results[-len(self.types) :]), rest)
        return rest

    def long_run(self, first: list[Op], rest: Block) -> Block:
        live = _needed_by(rest, first)
        head = self.run(first, live)
        substitute(rest, dict(zip(live, head.outputs, strict=False)))
        return self.guarded(head.ops, Block(outputs=head.outputs[len(live) :]), self.run(rest.ops, rest.outputs))

    def guarded(self, first: list[Op], failing: Block, rest: Block, goes_on: Value | None = None) -> Block:
        """`failing` gives a status. Without `goes_on`, that status says whether `rest` runs."""
        outputs, status = rest.outputs[: -len(self.types)], rest.outputs[-len(self.types) :]
        inner = set(defined_in(rest))
        skipped = [value for value in dict.fromkeys(outputs) if value in inner]
        with Builder(Block(ops=first)) as builder, located(self.landing.location):
            results = if_(
                goes_on or ew.equal(failing.outputs[0], 0),
                Block([], rest.ops, skipped + status),
                Block([], failing.ops, [*map(undefined, types_of(skipped)), *failing.outputs]),
                [*types_of(skipped), *self.types],
            )
        for value, result in zip(skipped, results, strict=False):
            result.name = value.name
        builder.block.outputs = replaced(outputs, dict(zip(skipped, results, strict=False))) + results[len(skipped) :]
        return builder.block

    def add_status(self, op: Op) -> None:
        assert op.primitive in (if_, loop, define, call), f"an exit leaves {op}"
        for block in op.blocks:
            structured = self.run(block.ops, block.outputs)
            block.ops, block.outputs = structured.ops, structured.outputs
        if op.primitive is define:
            op.result.type = Function(signature(op.result).params, signature(op.result).results + self.types)
            return
        for type in self.types:
            op.add_result(type)
        if op.primitive is loop:
            (body,) = op.blocks
            op.attrs, op.operands = PLAIN_LOOP, op.operands + self.no_exit
            body.params += map(Value, self.types)
            with Builder(body), located(op.location):
                body.outputs[0] = ew.bitwise_and(body.outputs[0], ew.equal(body.outputs[-len(self.types)], 0))


def _needed_by(block: Block, ops: list[Op]) -> list[Value]:
    used = set(uses_in(block))
    return [result for op in ops for result in op.results if result in used]
