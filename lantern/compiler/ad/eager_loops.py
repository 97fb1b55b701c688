"""Chooses the loops in which each iteration is followed at once by its own backward pass.

That takes iterations that meet only in sums, and adjoints for those sums that are known before the loop starts, as in
most losses. Such a loop saves nothing from one iteration to the next, and a parallel one is not replayed.
"""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Iterable
from typing import NamedTuple

from lantern.compiler.ad.activity import Activity
from lantern.compiler.ad.early_adjoints import UNKNOWN, Adjoints
from lantern.compiler.ad.halves import is_scalar_code
from lantern.compiler.ad.undoing import Undoing
from lantern.compiler.analysis.aliases import Memory
from lantern.compiler.analysis.dependence import Dependences, Loop
from lantern.compiler.ir.builder import Builder, located
from lantern.compiler.ir.nodes import (
    Block,
    Op,
    Value,
    blocks_of,
    constant,
    defined_in,
    free_values,
    inputs_of,
    insert_before,
    literal,
    uses_in,
    walk,
)
from lantern.compiler.ir.types import Array, has_adjoint, is_reference, is_scalar
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import LoopAttrs, LoopKind, is_counted, is_element_loop, is_innermost, loop
from lantern.compiler.ops.memory import read
from lantern.compiler.ops.regions import custom_adjoint, parallel, split_leaving
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.shadows import shadow
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.tables import put

MOST_OPERATIONS = 40  # that are copied ahead of a loop for one seed
MOST_ACCESSES = 64  # to what a loop writes


class Seeds(NamedTuple):
    sums: dict[int, Value]  # by position among the body's outputs
    arrays: dict[Value, Value]  # for each element of a buffer that the loop writes
    reads: list[Op]  # the later ones of those buffers, whose backward steps the seeds forestall


class _Candidate(NamedTuple):
    op: Op
    seeds: Seeds
    later: frozenset[Op]  # what has to be computed again ahead of the loop, if the seeds use it
    placeholders: list[Value | None]
    inner: list[_Candidate]


def seed_eager_loops(derivative: Op, activity: Activity, undoing: Undoing) -> dict[Op, Seeds]:
    """Marks them, and computes the seeds of each just ahead of it."""
    (body,), seeds = derivative.blocks, dict[Op, Seeds]()
    if activity.program.device == "cpu" and any(op.primitive in (loop, parallel) for op in body.ops):
        y, *others = body.outputs
        with Builder(Block()):
            adjoints = Adjoints(activity, body, [constant(1, y.dtype), *[None] * len(others)])
            found = _Finder(derivative, activity, undoing).candidates(adjoints)
        _emit_seeds(found, body, {}, seeds)
    return seeds


def _emit_seeds(found: Iterable[_Candidate], home: Block, bound: dict[Value, Value], seeds: dict[Op, Seeds]) -> None:
    for op, (sums, arrays, reads), later, placeholders, inner in found:
        copies = ChainMap[Value, Value]({}, bound)
        with Builder(Block()) as ahead, located(op.location):
            sums = {position: _copy(x, later, copies) for position, x in sums.items()}
            seeds[op] = Seeds(sums, {array: _copy(x, later, copies) for array, x in arrays.items()}, reads)
        insert_before(home, op, ahead.block.ops)
        if op.primitive is loop:
            op.attrs = LoopAttrs(LoopKind.EAGER)
            given = {
                x: sums.get(n) or constant(0, x.dtype) for n, x in enumerate(placeholders) if x and has_adjoint(x.type)
            }
            _emit_seeds(inner, op.blocks[0], bound | given, seeds)


def _copy(x: Value, later: frozenset[Op], copies: ChainMap[Value, Value]) -> Value:
    if x not in copies and x.op and x.op in later:
        copies[x] = emit_like(x.op, *(_copy(operand, later, copies) for operand in x.op.operands))
    return copies.get(x, x)


class _Finder:
    def __init__(self, derivative: Op, activity: Activity, undoing: Undoing) -> None:
        self.activity, self.aliases, self.undoing = activity, activity.aliases, undoing
        values = [x for x in split_leaving(derivative, derivative.results)[1] if has_adjoint(x.type)]
        self.is_value_wanted = not set(uses_in(activity.program.body)).isdisjoint(values)
        self.in_program = set(self.aliases.flows.ops)

    @functools.cached_property
    def dependences(self) -> Dependences:
        return Dependences(self.activity.program, self.aliases)

    def candidates(self, adjoints: Adjoints) -> list[_Candidate]:
        """Takes the adjoints from the end of their block to its start."""
        found, unborn, written = [], set[Value](), set[Memory]()
        for op in reversed(adjoints.block.ops):
            unborn.update(op.results, *(defined_in(inner) for block in op.blocks for inner in blocks_of(block)))
            inner = adjoints.inside(op)
            nested = [candidate for each in inner for candidate in self.candidates(each)]
            if self.may_gain(op) and (seeds := self.seeds_of(op, adjoints, inner, written)):
                later = set[Op]()
                if all(self.can_be_had(x, unborn, later) for x in [*seeds.sums.values(), *seeds.arrays.values()]):
                    found.append(_Candidate(op, seeds, frozenset(later), inner[0].seeds if inner else [], nested))
            adjoints.step_back(op, inner)
            written |= self.aliases.writes(op)
        return found

    def may_gain(self, op: Op) -> bool:
        """The backward pass of an innermost loop can run in vector lanes, but not beside a sum that keeps its order."""
        if op.primitive not in (loop, parallel) or is_element_loop(op) or not self.activity.has_backward_step(op):
            return False
        if self.is_value_wanted and is_innermost(op) and is_counted(op):
            if is_scalar_code(op.blocks[0], self.activity.has_backward_step):
                return False
        return op not in self.undoing

    def seeds_of(self, op: Op, adjoints: Adjoints, inner: list[Adjoints], written_later: set[Memory]) -> Seeds | None:
        seeds = Seeds({}, {}, [])
        for position, param in enumerate(op.blocks[0].params):
            if has_adjoint(param.type) and self.activity.is_active(param):
                if not inner[0].sums(position):
                    return None
                if (adjoint := adjoints.take(op.results[position])) is not None:
                    seeds.sums[position] = adjoint
            elif is_reference(param.type) and self.activity.reaches_active_memory(param):
                return None
        analysed = Loop(op)
        callees = self.dependences.callees(analysed)
        outside = self.aliases.behind([*inputs_of(op), *free_values(callees)])
        shared, ops = outside & self.activity.varied, walk(Block([], [op, *callees.ops]))
        if not shared.isdisjoint(written_later) or any(self.reaches_out(x, outside, analysed) for x in ops):
            return None
        filled = shared & self.aliases.writes(op)
        for memory in filled:
            root, *others = self.activity.roots.get(memory) or [UNKNOWN]
            if others or not isinstance(root.type, Array) or not self.activity.has_own_shadow(root):
                return None
            if (adjoint := adjoints.of_memory(memory)) is not None:
                seeds.arrays[root] = adjoint
                seeds.reads.extend(adjoints.reads[memory])
        if filled and op.primitive is loop:
            accesses = [x for x in self.dependences.accesses_in(analysed) if x.memory in filled]
            if len(accesses) > MOST_ACCESSES or any(self.dependences.carried(analysed, accesses)):
                return None
        return seeds

    def reaches_out(self, op: Op, outside: set[Memory], analysed: Loop) -> bool:
        """An array that outlives its iteration gets more adjoints later, and a custom rule may print."""
        if op.primitive is put and self.aliases.touched_by(op) in outside:
            return self.activity.reaches_active_memory(op.operands[2])
        if op.primitive is shadow:  # that of an inner derivative which spans the iterations is shared unseen
            return op.operands[1] not in analysed.varying
        return op.primitive is custom_adjoint

    def can_be_had(self, x: Value, unborn: set[Value], later: set[Op]) -> bool:
        """Whether it exists before the loop, or would with copies of the operations that this adds to `later`."""
        if x is UNKNOWN or x.op is None:
            return x is not UNKNOWN and x not in unborn
        if x.op in later or (x.op in self.in_program and x not in unborn):
            return True
        later.add(x.op)
        is_safe = len(later) <= MOST_OPERATIONS and self.is_safe_anywhere(x.op)
        return is_safe and all(self.can_be_had(operand, unborn, later) for operand in x.op.operands)

    def is_safe_anywhere(self, op: Op) -> bool:
        if op.primitive is read and isinstance(op.operands[0].type, Array) and is_scalar(op.result.type):
            array, *index = op.operands
            is_inside = all(
                literal(i) is not None and 0 <= literal(i) < (size or 0)
                for i, size in zip(index, array.shape, strict=True)
            )
            return is_inside and self.aliases.is_stable(op, self.activity.written)
        return op.primitive is dim or (isinstance(op.primitive, ew.Elementwise) and is_scalar(op.result.type))
