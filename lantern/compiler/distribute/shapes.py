"""How views and reshapes carry a split axis from their base to their result, and back."""

from __future__ import annotations

from collections.abc import Callable

from lantern.compiler.distribute.divisions import (
    NO_FACTORS,
    Bounds,
    Division,
    Factors,
    Merged,
    Sliced,
    Split,
    is_one_run,
)
from lantern.compiler.ir.builder import Builder
from lantern.compiler.ir.nodes import ONE, ZERO, Block, Op, Value, literal
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.sizes import shape_of, sized
from lantern.compiler.ops.views import Walk, reshape, view, window_of

IsTotal = Callable[[Value, Division], bool]  # whether a size is known to be that of all the workers' parts together


def sizes_of(x: Value) -> list[Value]:
    """To look at, and not to use: they may be in no block."""
    with Builder(Block()):
        return shape_of(x)


def walks_along(op: Op, axis: int) -> list[Walk]:
    return [walk for walk in window_of(op).walks if walk.along == axis]


def through(op: Op, base: Split, is_total: IsTotal) -> Split | None:
    """Where the result of a view, reshape or `sized` lies, if each worker can make its part from its own."""
    if op.primitive is view:
        return _through_view(op, base, is_total)
    return base if op.primitive is sized else _through_reshape(op, base, is_total)


def _through_view(op: Op, base: Split, is_total: IsTotal) -> Split | None:
    window, walks, division = window_of(op), walks_along(op, base.axis), base.division
    if len(walks) != 1 or sum(walk.axis == walks[0].axis for walk in window.walks) != 1:
        return None
    (axis, _, step), start = walks[0], window.starts[base.axis]
    size = window.sizes[axis]
    if start is ZERO and _is_one_unless_broadcast(step) and is_total(size, division):
        return base.along(axis)
    if isinstance(division, Bounds):
        is_one_end = start in (ZERO, ONE) and step is ONE and is_total(size, division.rows)
        return Split(axis, division.rows) if is_one_end else None
    if is_one_run(division) and (literal(step) or 0) > 0:
        return Split(axis, Sliced(division, start, size, literal(step)))
    return None


def _is_one_unless_broadcast(step: Value) -> bool:
    return step is ONE or ((op := step.made_by(ew.select)) is not None and op.operands[1:] == [ONE, ZERO])


def _through_reshape(op: Op, base: Split, is_total: IsTotal) -> Split | None:
    if reshape.attrs(op).strided:
        return None
    old, new, rows = sizes_of(op.operands[0]), op.operands[1:], base.division
    outer, inner = Factors.of(old[: base.axis]), Factors.of(old[base.axis + 1 :])
    if isinstance(rows, Merged):
        outer, inner, rows = outer * rows.outer, inner * rows.inner, rows.rows
    for axis, size in enumerate(new):
        if is_total(size, rows) and outer.over(Factors.of(new[:axis])) == NO_FACTORS:
            return Split(axis, rows)
    for axis in range(0 if isinstance(rows, Bounds) else len(new)):
        before, after = outer.over(Factors.of(new[:axis])), inner.over(Factors.of(new[axis + 1 :]))
        if before is not None and after is not None and new[axis] is not ONE:
            return Split(axis, rows if before == after == NO_FACTORS else Merged(rows, before, after))
    return None


def back_through(op: Op, wanted: Split, is_total: IsTotal) -> Split | None:
    """The split of the base under which the result would lie as is wanted."""
    divisions = [wanted.division]
    if isinstance(wanted.division, Sliced | Merged):
        divisions.append(wanted.division.rows)
    for axis, size in enumerate(sizes_of(op.operands[0])):
        for base in (Split(axis, each) for each in divisions if is_total(size, each)):
            if through(op, base, is_total) == wanted:
                return base
    return None


def fixes_axis(op: Op, axis: int) -> bool:
    """Whether it is a view of one position along that axis of its base."""
    return op.primitive is view and not walks_along(op, axis)


def views_from_root(x: Value) -> list[Op]:
    op = x.made_by(view, reshape)
    return [*views_from_root(op.operands[0]), op] if op else []
