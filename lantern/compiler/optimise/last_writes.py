"""Drops a write to a buffer of one's own if no later read can see it.

The adjoint of each write zeroes the shadow, mostly in vain.
"""

from __future__ import annotations

from lantern.compiler.analysis.buffers import lives_of_buffers
from lantern.compiler.analysis.integers import Integers, Linear
from lantern.compiler.ir.nodes import ONE, Op, Program, blocks_of
from lantern.compiler.ops.memory import index_of
from lantern.compiler.ops.views import root_of, view, window_of

MOST_COMPARED = 16  # later reads

Span = tuple[Linear, Linear]  # the first index along an axis, and the one after the last


def drop_unread_writes(program: Program) -> None:
    integers, dropped = Integers(program), set[Op]()

    def are_apart(first: Op, second: Op) -> bool:
        pairs = zip(_spans(first, integers), _spans(second, integers), strict=False)
        return any(a and b and max(integers.least(a[0] - b[1]), integers.least(b[0] - a[1])) >= 0 for a, b in pairs)

    for life in lives_of_buffers(program).values():
        for time, op in life.writes[-MOST_COMPARED:] if life.is_private else ():
            if time < len(life.home.ops) and life.home.ops[int(time)] is op:
                later = [each for when, each in life.reads if when > time]
                if len(later) <= MOST_COMPARED and all(are_apart(op, each) for each in later):
                    dropped.add(op)
    for block in blocks_of(program.body) if dropped else ():
        block.ops = [op for op in block.ops if op not in dropped]


def _spans(access: Op, integers: Integers) -> list[Span | None]:
    """Along each axis of the buffer, as far as they are known."""
    array = access.operands[0]
    if array is root_of(array):
        return [(start, start + 1) for start in map(integers.form, index_of(access))]
    if (op := array.made_by(view)) is None or op.operands[0] is not root_of(array):
        return []
    window, spans = window_of(op), list[Span | None]()
    for along, start in enumerate(map(integers.form, window.starts)):
        walks = [walk for walk in window.walks if walk.along == along]
        length = integers.form(window.sizes[walks[0].axis] if walks else ONE)
        spans.append((start, start + length) if len(walks) <= 1 and all(walk.step is ONE for walk in walks) else None)
    return spans
