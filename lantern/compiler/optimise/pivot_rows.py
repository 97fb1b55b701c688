"""Copies ahead of a loop the line of a changing array that all its iterations read, such as the pivot row of an LU.

A derivative then saves that line once, and not once for each iteration.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from lantern.compiler.analysis.dependence import Dependences, Loop
from lantern.compiler.ir.builder import Builder, located, named
from lantern.compiler.ir.nodes import ONE, TRUE, ZERO, Block, Op, Program, Value, blocks_of, insert_before, walk
from lantern.compiler.ir.types import Array
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, is_counted, loop
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.regions import gradient
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.tiny import TINY_AXIS
from lantern.compiler.ops.views import Walk, Window, view, window_of
from lantern.compiler.optimise.invariants import Preview

MOST_ACCESSES = 64  # in a loop that is looked into


class _Line(NamedTuple):
    """What a read covers in one iteration of the loop."""

    op: Op
    home: Block
    array: Value
    starts: list[Value]
    axis: int
    length: Value


def copy_pivot_rows(program: Program) -> None:
    derivatives = [op.blocks[0] for op in walk(program.body) if op.primitive is gradient]
    outermost = (op for body in derivatives for op in walk(body) if op.primitive is loop)
    nested = {
        op: block
        for outer in outermost
        for block in blocks_of(outer.blocks[0])
        for op in block.ops
        if op.primitive is loop
    }
    if not nested:
        return
    dependences = Dependences(program)
    found = [(op, home, Loop(op)) for op, home in nested.items() if _reads_what_it_writes(op, dependences)]
    for op, home, analysed, lines in [(*each, list(_untouched_lines(each[2], dependences))) for each in found]:
        with Builder(Block()) as ahead, located(op.location):
            for line in lines:
                _copy(line, Preview(analysed))
        insert_before(home, op, ahead.block.ops)


def _reads_what_it_writes(op: Op, dependences: Dependences) -> bool:
    aliases = dependences.aliases
    reads = (x for x in walk(op.blocks[0]) if x.primitive is read and isinstance(x.operands[0].type, Array))
    return any(x.result.dtype.kind == "f" and aliases.touched_by(x) in aliases.writes(op) for x in reads)


def _untouched_lines(analysed: Loop, dependences: Dependences) -> Iterator[_Line]:
    accesses, written = dependences.accesses_in(analysed), dependences.aliases.writes(analysed.op)
    for line in _lines(analysed.op.blocks[0]) if len(accesses) <= MOST_ACCESSES else ():
        (access,), given = dependences.accesses(line.op), [line.array, *line.starts, line.length]
        is_fixed = analysed.varying.isdisjoint(given) and all(map(Preview(analysed).is_safe, given))
        is_long = (line.array.shape[line.axis] or TINY_AXIS + 1) > TINY_AXIS
        if is_fixed and is_long and access.memory in written and line.array not in Preview(analysed).inside:
            if all(dependences.distances(access, analysed, x, analysed).is_never for x in accesses if x.writes):
                yield line


def _lines(block: Block) -> Iterator[_Line]:
    """Slices, and the elements that an inner loop reads one after another."""
    for op in block.ops:
        if op.primitive is if_:
            for arm in op.blocks:
                yield from _lines(arm)
        elif op.primitive is loop and is_counted(op):
            yield from filter(None, (_swept_line(x, op) for x in op.blocks[0].ops if _reads_floats(x)))
        elif _reads_floats(op) and op.result.rank == 1 and (slicing := op.operands[0].made_by(view)):
            starts, sizes, walks = window_of(slicing)
            if len(walks) == 1 and walks[0].step is ONE:
                yield _Line(op, block, slicing.operands[0], list(starts), walks[0].along, sizes[0])


def _reads_floats(op: Op) -> bool:
    return op.primitive is read and isinstance(op.operands[0].type, Array) and op.result.dtype.kind == "f"


def _swept_line(op: Op, inner: Op) -> _Line | None:
    (array, *index), counter = op.operands, inner.blocks[0].params[0]
    for axis, i in enumerate(index):
        terms = addition.operands if (addition := i.made_by(ew.add)) else [i, ZERO]
        if counter in terms:
            starts = [*index[:axis], terms[terms[0] is counter], *index[axis + 1 :]]
            return _Line(op, inner.blocks[0], array, starts, axis, inner.operands[0])
    return None


def _copy(line: _Line, preview: Preview) -> None:
    """The loop has yet to check its indices, so only the part that lies inside the array is copied."""
    op, home, array, starts, axis, length = line
    starts, size, is_inside = list(map(preview, starts)), dim(array, axis=axis), TRUE
    for along, start in enumerate(starts):
        if along != axis:
            fits = ew.bitwise_and(ew.greater_equal(start, 0), ew.less(start, dim(array, axis=along)))
            starts[along], is_inside = ew.select(fits, start, 0), ew.bitwise_and(is_inside, fits)
    first = starts[axis] = ew.minimum(ew.maximum(starts[axis], 0), size)
    count = ew.select(is_inside, ew.minimum(ew.maximum(preview(length), 0), ew.subtract(size, first)), 0)
    copy = named(new(read(Window(starts, [count], [Walk(0, axis, ONE)]).of(array))), "pivot")
    with Builder(Block()) as here, located(op.location):
        if op.result.rank:
            op.operands = [Window([ZERO], [length], [Walk(0, 0, ONE)]).of(copy)]
        else:
            op.operands = [copy, ew.subtract(op.operands[1 + axis], first)]
    insert_before(home, op, here.block.ops)
