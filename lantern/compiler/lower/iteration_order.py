"""Marks the loops that GCC's vectoriser would get wrong, so that it leaves them alone.

It accepts a loop in which one iteration writes what a later one uses, if the write comes first in the text. It then
gathers the accesses to the columns of each row into one, and so may move the use ahead of the write:

    r[i + 1, 0] = x[i, 0];  out[i, 0] = r[i, 0];  r[i + 1, 1] = x[i, 1];  out[i, 1] = r[i, 1]

That takes two accesses to one array, which both step by more than an element, a known number of iterations apart.
"""

from __future__ import annotations

from collections import defaultdict

from lantern.compiler.analysis.dependence import Access, Dependences, Loop
from lantern.compiler.ir.nodes import Op, Program, Value, walk
from lantern.compiler.ir.types import Array
from lantern.compiler.lower.polls import must_poll
from lantern.compiler.ops.control import is_in_lanes, loop
from lantern.compiler.ops.memory import read, write
from lantern.compiler.ops.views import root_of

MOST_COMPARED = 256  # accesses to one array. A loop with more is marked without a look


def keep_iteration_order(program: Program) -> None:
    loops = [Loop(op) for op in walk(program.body) if op.primitive is loop and _may_be_reordered(op)]
    if not loops:
        return
    dependences = Dependences(program)
    # Their strides are arguments too, so no distance between their elements is known.
    opaque = {x for x in program.body.params if isinstance(x.type, Array) and not x.layout.contiguous}
    for each in loops:
        if _hands_on_rows(each, dependences, opaque):
            each.op.attrs = loop.attrs(each.op)._replace(keeps_order=True)


def _may_be_reordered(op: Op) -> bool:
    """A poll stops the vectoriser, and no iteration of a loop with lanes depends on another."""
    return not is_in_lanes(op) and not must_poll(op) and any(x.primitive is write for x in walk(op.blocks[0]))


def _hands_on_rows(each: Loop, dependences: Dependences, opaque: set[Value]) -> bool:
    ops = list(walk(each.op.blocks[0]))
    is_innermost = not any(op.primitive is loop for op in ops)
    by_array: dict[Value, set[Access]] = defaultdict(set)
    for access in (access for op in ops if op.primitive in (read, write) for access in dependences.accesses(op)):
        if (root := root_of(access.base)) not in opaque and _may_leap(access, each):
            by_array[root].add(access)

    def is_one_access(a: Access, b: Access) -> bool:
        """To GCC, which then has nothing to gather."""
        return is_innermost and a.position is not None and (a.base, a.position) == (b.base, b.position)

    return any(
        (len(group) > MOST_COMPARED and any(access.writes for access in group))
        or not all(is_one_access(a, b) for a, b in dependences.carried(each, group))
        for group in by_array.values()
    )


def _may_leap(access: Access, each: Loop) -> bool:
    """Whether it may move by more than one element in an iteration."""
    if access.position is None or access.base in each.varying:
        return True
    last = len(access.position) - 1
    return any(
        not (value is each.index and axis == last and abs(factor) == 1)
        for axis, index in enumerate(access.position)
        for value, factor in each.varying_part(index).terms
    )
