"""Gives each iteration of a loop its own scratch array, where it writes all that it reads there.

The iterations then no longer meet in it, so they can use threads, and a tiny one becomes scalars.
"""

from __future__ import annotations

import math

from lantern.compiler.analysis.buffers import lives_of_buffers
from lantern.compiler.ir.nodes import ZERO, Block, Op, Program, Value, inputs_of, literal
from lantern.compiler.ir.types import known_size
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, is_counted, loop
from lantern.compiler.ops.memory import alloc, index_of, is_addition, read, write
from lantern.compiler.ops.views import is_whole, root_of

Written = frozenset[tuple[Value | None, ...]]  # None stands for every index along an axis
MOST_ELEMENTS = 64  # that are followed one by one


def privatise_scratch_arrays(program: Program) -> None:
    for array, life in lives_of_buffers(program).items():
        times = {time for time, _ in life.reads + life.writes}
        if array.made_by(alloc) and life.is_private and life.reads and len(times) == 1 and math.inf not in times:
            _sink(array, life.home)


def _sink(array: Value, home: Block) -> None:
    """Into the innermost loop that will have it."""
    made = array.op
    assert made is not None
    user, *others = [op for op in home.ops if op is not made and array in inputs_of(op)] or [made]
    if others or user.primitive is not loop or not _is_scratch(array, user.blocks[0]):
        return
    home.ops.remove(made)
    user.blocks[0].ops.insert(0, made)
    made.attrs = alloc.attrs(made)._replace(zeroed=False)
    _sink(array, user.blocks[0])


def _is_scratch(array: Value, body: Block) -> bool:
    """Each copy gets a whole shadow to clear, so an iteration that uses only its own row of a large array gets none."""
    coverage, size = _Coverage(array), known_size(array.shape)
    if coverage.after(body, frozenset()) is None:
        return False
    return coverage.is_ever_filled or (size is not None and size <= MOST_ELEMENTS)


class _Coverage:
    def __init__(self, array: Value) -> None:
        assert array.op is not None
        self.array, self.sizes, self.everything = array, array.op.operands, (None,) * array.rank
        self.is_ever_filled = False

    def after(self, block: Block, written: Written) -> Written | None:
        """What has surely been written, or None if the block may read something else."""
        for op in block.ops:
            if op.primitive in (read, write) and root_of(op.operands[0]) is self.array:
                found = self.after_access(op, written)
            elif op.blocks:
                found = self.after_region(op, written)
            else:
                continue
            if found is None:
                return None
            written = found
            self.is_ever_filled |= self.everything in written
        return written

    def after_access(self, op: Op, written: Written) -> Written | None:
        is_element = op.operands[0] is self.array and index_of(op)
        place = tuple(index_of(op)) if is_element else self.everything
        if op.primitive is read or is_addition(op):
            return written if _holds(written, place) else None
        if not is_element and (index_of(op) or not is_whole(op.operands[0])):
            return written
        written |= {place} if len(written) < MOST_ELEMENTS else set()
        fixed = [each for each in written if all(i is not None and literal(i) is not None for i in each)]
        return frozenset([self.everything]) if len(fixed) == known_size(self.array.shape) else written

    def after_region(self, op: Op, written: Written) -> Written | None:
        inner = [found for block in op.blocks if (found := self.after(block, written)) is not None]
        if len(inner) < len(op.blocks):
            return None
        if op.primitive is if_:
            return frozenset(x for x in inner[0] | inner[1] if _holds(inner[0], x) and _holds(inner[1], x))
        if op.primitive is not loop or not is_counted(op):
            return written
        index = op.blocks[0].params[0]
        swept = (place for place in inner[0] if place.count(index) == 1 and self.spans(op, place.index(index)))
        return written | {tuple(None if i is index else i for i in place) for place in swept}

    def spans(self, op: Op, axis: int) -> bool:
        limit, size = op.operands[0], self.sizes[axis]
        return limit is size or ((clamp := limit.made_by(ew.maximum)) is not None and clamp.operands == [size, ZERO])


def _holds(written: Written, place: tuple[Value | None, ...]) -> bool:
    return any(
        all(ours is None or ours is theirs for ours, theirs in zip(each, place, strict=True)) for each in written
    )
