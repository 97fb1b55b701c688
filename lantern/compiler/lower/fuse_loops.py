"""Merges element loops that run over the same range and the same arrays, so that each element is loaded once.

Lowering fuses a tensor into its one consumer. This pass merges what is left: tensors with several consumers, what is
saved for the backward pass, successive writes and reductions.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lantern.compiler.analysis.dependence import Access, Dependences, Loop
from lantern.compiler.ir.nodes import (
    Block,
    Effect,
    Op,
    Program,
    Value,
    blocks_of,
    defined_in,
    inputs_of,
    substitute,
    walk,
)
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import is_element_loop, is_in_lanes, loop
from lantern.compiler.ops.host import check
from lantern.compiler.ops.products import gemm, matvec

FARTHEST = 48  # operations between two loops
MOST_ACCESSES = 64  # more streams than this would not fit the registers or the cache's ways


def fuse_loops(
    program: Program, is_worthwhile: Callable[[Op, Op], bool] = lambda a, b: True, runs_in_order: bool = True
) -> None:
    """`runs_in_order` says that a loop without lanes may rely on the order of its iterations."""
    _Fuser(program, is_worthwhile, runs_in_order).fuse_in(program.body)


@dataclass(eq=False)
class _Step:
    """An operation with all that fixes its place in a block."""

    op: Op
    inputs: set[Value]
    accesses: list[Access]

    def __post_init__(self) -> None:
        self.touched = {access.memory for access in self.accesses}
        self.written = {access.memory for access in self.accesses if access.writes}


class _Fuser:
    def __init__(self, program: Program, is_worthwhile: Callable[[Op, Op], bool], runs_in_order: bool) -> None:
        self.dependences, self.is_worthwhile, self.runs_in_order = Dependences(program), is_worthwhile, runs_in_order
        self.visible = self.dependences.aliases.behind(program.body.params) | self.dependences.aliases.identified

    def fuse_in(self, block: Block) -> None:
        if sum(map(is_element_loop, block.ops)) > 1:
            settled: list[Op] = []
            run: list[_Step] = []
            for op in block.ops:
                if _is_barrier(op):
                    settled += [*(step.op for step in run), op]
                    run = []
                elif not (is_element_loop(op) and self.merge_into(run, self.step(op))):
                    run.append(self.step(op))
            block.ops = settled + [step.op for step in run]
        for op in block.ops:
            for inner in op.blocks:
                self.fuse_in(inner)

    def step(self, op: Op) -> _Step:
        accesses = [access for inner in walk(Block([], [op])) for access in self.dependences.accesses(inner)]
        return _Step(op, set(inputs_of(op)), accesses)

    def merge_into(self, run: list[_Step], second: _Step) -> bool:
        """Look back for a loop to join. What lies between stays behind it, unless `second` needs that done first."""
        needed: list[_Step] = []
        suitable = [n for n in range(max(len(run) - FARTHEST, 0), len(run)) if _suit(run[n], second)]
        for position in reversed(range(min(suitable, default=len(run)), len(run))):
            first = run[position]
            blocked = any(self.must_precede(first, step) for step in needed)
            if not blocked and position in suitable and self.may_merge(first, second):
                self.merge(first.op, second.op)
                rest = [step for step in run[position + 1 :] if step not in needed]
                run[position:] = [*reversed(needed), self.step(first.op), *rest]
                return True
            if blocked or self.must_precede(first, second):
                needed.append(first)
        return False

    def must_precede(self, first: _Step, second: _Step) -> bool:
        if not second.inputs.isdisjoint(first.op.results):
            return True
        if first.op.primitive is check:  # it may guard anything that follows
            return True
        if second.op.primitive is check:  # after an error, the caller sees what had been written by then
            return any(access.writes and access.memory in self.visible for access in first.accesses)
        may_meet = not (first.written.isdisjoint(second.touched) and second.written.isdisjoint(first.touched))
        return may_meet and any(self.conflicts(first, second))

    def conflicts(self, first: _Step, second: _Step) -> Iterator[tuple[Access, Access]]:
        pairs = itertools.product(first.accesses, second.accesses)
        return ((a, b) for a, b in pairs if (a.writes or b.writes) and self.dependences.may_meet(a, b))

    def may_merge(self, first: _Step, second: _Step) -> bool:
        """Where the two meet, the first must still get there first: in the same iteration, if lanes run together."""
        if not second.inputs.isdisjoint(first.op.results) or not self.is_worthwhile(first.op, second.op):
            return False
        earlier, later = Loop(first.op), Loop(second.op)
        in_order = self.runs_in_order and not is_in_lanes(first.op)
        distances = (self.dependences.distances(a, earlier, b, later) for a, b in self.conflicts(first, second))
        return all(not each.is_carried or (in_order and each.least == each.most > 0) for each in distances)

    def merge(self, first: Op, second: Op) -> None:
        (body,), (added,) = first.blocks, second.blocks
        substitute(added, {added.params[0]: body.params[0]})
        self.dependences.integers.forget([value for block in blocks_of(added) for value in defined_in(block)])
        body.params += added.params[1:]
        body.ops += added.ops
        body.outputs += added.outputs[1:]
        first.operands += second.operands[2:]
        first.results += second.results[1:]
        for result in first.results:
            result.op = first


def _is_barrier(op: Op) -> bool:
    """While a shared product waits, other iterations fill the same queues, so no row may be half written."""
    if op.primitive is matvec:
        return matvec.attrs(op).shared
    is_movable = is_element_loop(op) or op.primitive is check
    return not is_movable and op.primitive.effect in (Effect.ORDERED, Effect.REGIONS)


def _suit(first: _Step, second: _Step) -> bool:
    a, b = first.op, second.op
    if not is_element_loop(a) or a.operands[0] is not b.operands[0]:
        return False
    # On a GPU, a loop over terms that joined the loop which makes them would take away that one's threads.
    if loop.attrs(a).kind is not loop.attrs(b).kind or is_in_lanes(a) != is_in_lanes(b):
        return False
    if len(first.accesses) + len(second.accesses) > MOST_ACCESSES:
        return False
    if is_in_lanes(a) and calls_library(a) != calls_library(b):
        return False
    if {access.base for access in first.accesses}.isdisjoint(access.base for access in second.accesses):
        return False
    # A loop that holds a matrix product is not shared among threads, and neither would be what joined it.
    return not any(op.primitive in (gemm, matvec) for op in walk(Block([], [a, b])))


def calls_library(op: Op) -> bool:
    """Such a loop is not vectorised, and neither would be what joined it."""
    functions = (inner.primitive for inner in walk(op.blocks[0]) if isinstance(inner.primitive, ew.Elementwise))
    return any(function.cost >= ew.COSTLY and function not in ew.VECTORISED for function in functions)
