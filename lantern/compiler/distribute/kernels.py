"""Emits an operation on tensors by its `Scheme`."""

from __future__ import annotations

from lantern.compiler.distribute.divisions import Bounds, Counted, Division
from lantern.compiler.distribute.emitter import Emitter
from lantern.compiler.distribute.schemes import Scheme
from lantern.compiler.ir.nodes import ZERO, Op, Value
from lantern.compiler.ir.types import INT
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import new, read, touched_rows
from lantern.compiler.ops.reductions import kept_axes, reduce, total
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.searches import count_marks
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.sparse import count_kept
from lantern.compiler.ops.views import spread


def emit_by(scheme: Scheme, e: Emitter, op: Op) -> None:
    operands = [e.placed(x, scheme.operands.get(n)) for n, x in enumerate(op.operands)]
    if not scheme.operands:
        e.emit(op, operands)
        return
    for n, division in scheme.sizes.items():
        operands[n] = _local_size(e, op.operands[n], division)
    for n, division in scheme.positions.items():
        operands[n] = ew.subtract(operands[n], _first_of(e, division, operands[n]))
    if scheme.adjust and scheme.result:
        scheme.adjust(operands, e.mover.extent(scheme.result.division).first)
    x = emit_like(op, *operands)
    _count(e, op, scheme, x)
    if scheme.gives_positions:
        x = ew.add(read(x), _first_of(e, scheme.gives_positions, x))
    if scheme.combine and op not in e.deferred:
        ties = _ties(op, operands[0], x) if op.primitive is reduce and scheme.combine is not ew.add else None
        x = e.mover.reduced(x, scheme.combine, ties)
    if op.primitive is touched_rows:
        x = new(e.moved(x, scheme.result, e.known.split_of(op.result)))
    e.define(op.result, x)


def _local_size(e: Emitter, size: Value, division: Division) -> Value:
    """A list of places is empty where it is needless."""
    length, choice = e.mover.extent(division).length, size.made_by(ew.select)
    return ew.select(e.placed(choice.operands[0], None), 0, length) if choice and choice.operands[1] is ZERO else length


def _first_of(e: Emitter, division: Division, positions: Value) -> Value:
    return ew.cast(e.mover.extent(division).first, dtype=positions.dtype)


def _count(e: Emitter, op: Op, scheme: Scheme, x: Value) -> None:
    """If the operation is the anchor of a division."""
    division, own = scheme.result and scheme.result.division, Counted(op.result)
    if op.primitive in (count_marks, count_kept):
        e.mover.count(op.result, read(x, ZERO))
    elif division == own:
        e.mover.count(op.result, dim(x, axis=0))
    elif isinstance(division, Bounds) and division.entries == own:
        e.mover.count(op.result, ew.cast(read(x, e.mover.extent(division.rows).length), dtype=INT))


def _ties(op: Op, terms: Value, extremes: Value) -> Value:
    chosen = ew.equal(terms, spread(extremes, shape_of(terms), kept_axes(op)))
    return total(ew.cast(chosen, dtype=terms.dtype), reduce.attrs(op).axes)
