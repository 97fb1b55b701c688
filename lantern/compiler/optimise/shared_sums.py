"""Gives each task of a parallel loop its own copy of an array that the iterations only add to.

The copies start as zeros, and are added to the array in order after the loop.
"""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from lantern.compiler.analysis.aliases import Memory
from lantern.compiler.analysis.dependence import Dependences, Loop
from lantern.compiler.ir.builder import Builder, current, located
from lantern.compiler.ir.nodes import (
    Block,
    Effect,
    Op,
    Program,
    Value,
    blocks_of,
    free_values,
    fresh_like,
    splice,
    substitute,
    uses_in,
    walk,
)
from lantern.compiler.ir.types import FLOAT, Array
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import repeat
from lantern.compiler.ops.memory import alloc, index_of, is_addition, read, write
from lantern.compiler.ops.reductions import total
from lantern.compiler.ops.regions import parallel
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.tasks import most_copies, share_of
from lantern.compiler.ops.views import part_at, root_of, with_root

_SINGLE = np.dtype(np.float32)


def divide_shared_sums(program: Program) -> None:
    loops = [(block, op) for block in blocks_of(program.body) for op in block.ops if op.primitive is parallel]
    if not loops:
        return
    dependences = Dependences(program)
    for home, op, sums in [(home, op, _sums_in(Loop(op), dependences)) for home, op in loops]:
        if sums:
            _group_tasks(sums, op, home)
        for array in sums:
            _divide(array, op, home)


def _sums_in(analysed: Loop, dependences: Dependences) -> list[Value]:
    (body,), accesses = analysed.op.blocks, dependences.accesses_in(analysed)
    contested = {a.memory for a, _ in dependences.carried(analysed, accesses)}
    summing, roots = _summing_accesses(body), defaultdict[Memory, set[Value | None]](set)
    for access, ops in accesses.items():
        if access.memory in contested:
            roots[access.memory].add(
                access.subscripts[-1][0] if access.subscripts and summing.issuperset(ops) else None
            )
    found = [x for group in roots.values() if len(group) == 1 for x in group if x and x not in analysed.varying]
    return [x for x in found if isinstance(x.type, Array) and x.dtype.kind in "fiu" and x.type.contiguous]


def _summing_accesses(body: Block) -> set[Op]:
    """The additions, and the pairs of a read and a write that make up `array[index] += term`."""
    uses, found = Counter(uses_in(body)), set(filter(is_addition, walk(body)))
    uses.subtract(op.operands[0] for op in walk(body) if op.primitive is dim)

    def uncast(x: Value, source: np.dtype, target: np.dtype) -> Value:
        """A float64 term is added to a float32 array in float64."""
        op = x.made_by(ew.cast)
        return op.operands[0] if op and uses[x] == 1 and (op.operands[0].dtype, x.dtype) == (source, target) else x

    for block in blocks_of(body):
        unchanged: dict[Value, Op] = {}  # the reads that no write has followed
        for op in block.ops:
            if op.primitive is read:
                unchanged[op.result] = op
            elif op.primitive is write:
                step = uncast(op.operands[1], FLOAT, _SINGLE).made_by(ew.add, ew.subtract)
                if step and uses[step.result] == 1:
                    sources = (uncast(x, _SINGLE, FLOAT) for x in step.operands[: 1 + (step.primitive is ew.add)])
                    olds = (unchanged.get(x) for x in sources if uses[x] == 1)
                    place = [op.operands[0], *index_of(op)]
                    found.update(x for old in olds if old and old.operands == place for x in (old, op))
            if op.blocks or op.primitive.effect in (Effect.WRITES, Effect.REGIONS):
                unchanged = {}
    return found


def _group_tasks(sums: list[Value], op: Op, home: Block) -> None:
    """So that the copies of large arrays are few."""
    (body,), (tasks,) = op.blocks, op.operands
    with Builder(Block()) as before, located(op.location):
        groups = ew.minimum(most_copies(sums), tasks)
    with Builder(Block(fresh_like(body.params))) as group, located(op.location):
        first, length = share_of(group.block.params[0], groups, tasks)

        def run(offset: Value) -> None:
            substitute(body, {body.params[0]: ew.add(first, offset)})
            current().block.ops += body.ops

        repeat(length, run)
    op.operands, op.blocks = [groups], [group.block]
    splice(home, op, [*before.block.ops, op])


def _divide(array: Value, op: Op, home: Block) -> None:
    (body,) = op.blocks
    with Builder(Block()) as before, located(op.location):
        rows = alloc(op.operands[0], *shape_of(array), dtype=array.dtype, zeroed=True)
    with Builder(Block()) as opening, located(op.location):
        own = part_at(rows, [ew.iteration(body.params[0])])
        views = {x: with_root(x, own) for x in free_values(body) if root_of(x) is array}
    substitute(body, views)
    body.ops[:0] = opening.block.ops
    with Builder(Block()) as after, located(op.location):
        # To subtract a zero leaves -0.0 as it is, in an element that no iteration has touched.
        write(array, ew.subtract(read(array), total(ew.negative(read(rows)), [0])))
    splice(home, op, [*before.block.ops, op, *after.block.ops])
