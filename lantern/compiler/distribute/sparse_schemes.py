"""How the sparse kernels run on a matrix whose rows, or whose columns once it is transposed, are divided."""

from __future__ import annotations

from typing import NamedTuple

from lantern.compiler.distribute.divisions import Bounds, Counted, Division, Split
from lantern.compiler.distribute.schemes import Facts, Scheme, Splits, rule
from lantern.compiler.ir.nodes import Op
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import sparse
from lantern.compiler.ops import sparse_patterns as patterns
from lantern.compiler.ops.sparse_patterns import SparseKernel
from lantern.compiler.ops.tuned import is_absent


class Lines(NamedTuple):
    """Each worker holds whole lines of a pattern, with their entries."""

    axis: int  # 0 for rows, 1 for columns
    division: Division
    entries: Division


def _first_size(op: Op) -> int:
    """The position of the first size of its result."""
    assert isinstance(op.primitive, SparseKernel)
    return op.primitive.tensor_count + 4 * len(op.primitive.attrs(op).formats)


def _take_pattern(op: Op, number: int, splits: Splits, facts: Facts, scheme: Scheme) -> Lines | None:
    """Enters one of its patterns in the scheme, if that is divided by lines."""
    assert isinstance(op.primitive, SparseKernel)
    start, format = op.primitive.tensor_count + 4 * number, op.primitive.attrs(op).formats[number]
    for axis in {"csr": [0], "csc": [1], "coo": [0, 1]}[format]:
        if (major := splits[start + axis]) is None:
            continue
        if isinstance(major.division, Bounds):
            lines = Lines(axis, major.division.rows, major.division.entries)
            scheme.positions[start + axis] = lines.entries
        elif format == "coo" and (division := facts.points_into(op.operands[start + axis])):
            lines = Lines(axis, division, major.division)
            scheme.positions[start + axis] = division
        else:
            continue
        scheme.operands |= {start + axis: major, start + 1 - axis: Split(0, lines.entries)}
        scheme.sizes[start + 2 + axis] = lines.division
        return lines
    return None


def _gives(scheme: Scheme, op: Op, split: Split) -> Scheme:
    scheme.result, scheme.sizes[_first_size(op) + split.axis] = split, split.division
    return scheme


@rule(sparse.sparse_product)
def _sparse_product(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    if not (lines := _take_pattern(op, 0, splits, facts, scheme := Scheme())):
        return None
    scheme.operands |= {n: Split(0, lines.entries) for n in (0, 1) if not is_absent(op.operands[n])}
    if lines.axis == 0:
        return _gives(scheme, op, Split(0, lines.division))
    scheme.operands[2], scheme.combine = Split(0, lines.division), ew.add
    return scheme


@rule(sparse.sampled_product, sparse.sample)
def _at_entries(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    if not (lines := _take_pattern(op, 0, splits, facts, scheme := Scheme())):
        return None
    position, axis = (0, lines.axis) if op.primitive is sparse.sample else (lines.axis, 0)
    scheme.operands[position] = Split(axis, lines.division)
    return _gives(scheme, op, Split(0, lines.entries))


@rule(sparse.densify)
def _densify(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    if not (lines := _take_pattern(op, 0, splits, facts, scheme := Scheme())):
        return None
    scheme.operands[0] = Split(0, lines.entries)
    return _gives(scheme, op, Split(lines.axis, lines.division))


@rule(patterns.entry_rows, patterns.order_by_rows, patterns.row_pointers, patterns.is_ordered)
def _by_rows(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    lines = _take_pattern(op, 0, splits, facts, scheme := Scheme())
    if not lines or lines.axis != 0:
        return None
    if op.primitive is patterns.is_ordered:
        scheme.combine = ew.minimum
        return scheme
    scheme.gives_positions = lines.division if op.primitive is patterns.entry_rows else lines.entries
    if op.primitive is patterns.row_pointers:
        return _gives(scheme, op, Split(0, Bounds(lines.division, lines.entries)))
    if op.primitive is patterns.order_by_rows:
        return _places(scheme, op, lines.entries)
    return _gives(scheme, op, Split(0, lines.entries))


def _places(scheme: Scheme, op: Op, listed: Division) -> Scheme:
    """They are empty where they are needless, so they have a division of their own."""
    scheme.result, scheme.sizes[_first_size(op)] = Split(0, Counted(op.result)), listed
    return scheme


@rule(patterns.kept_places)
def _kept_places(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    (marks,), size = filter(None, splits), op.operands[1]
    choice = size.made_by(ew.select)
    kept = facts.total_of(choice.operands[2] if choice else size)
    return _places(Scheme({0: marks}, gives_positions=marks.division), op, kept) if kept else None


@rule(sparse.pick)
def _pick(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    places, source, picked = splits[1], facts.points_into(op.operands[1]), facts.total_of(op.operands[2])
    if not (places and source and picked):
        return None
    return _gives(Scheme({0: Split(0, source), 1: places}, positions={1: source}), op, Split(0, picked))


@rule(sparse.put_back)
def _put_back(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    """It only ever undoes a reordering."""
    if not ((places := splits[1]) and (entries := facts.points_into(op.operands[1]))):
        return None
    return _gives(Scheme({0: Split(0, entries), 1: places}, positions={1: entries}), op, Split(0, entries))


@rule(patterns.kept_pointers)
def _kept_pointers(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    lines, places = _take_pattern(op, 0, splits, facts, scheme := Scheme()), splits[0]
    made = op.operands[0].made_by(patterns.kept_places)
    if not (lines and places and made and facts.points_into(op.operands[0]) == lines.entries):
        return None
    choice = made.operands[1].made_by(ew.select)
    kept = facts.total_of(choice.operands[2] if choice else made.operands[1])
    scheme.operands[0], scheme.positions[0], scheme.gives_positions = places, lines.entries, kept
    return _gives(scheme, op, Split(0, Bounds(lines.division, kept))) if kept else None


def _take_aligned(op: Op, splits: Splits, facts: Facts, scheme: Scheme) -> list[Lines] | None:
    """Two patterns by rows with one division. The second may instead be the empty one of `empty_like`."""
    assert isinstance(op.primitive, SparseKernel)
    first, second = (_take_pattern(op, n, splits, facts, scheme) for n in range(2))
    start = op.primitive.tensor_count + 4
    if first and not second and op.operands[start + 1].shape == (0,):
        scheme.operands[start] = Split(0, Bounds(first.division, first.entries))
        scheme.sizes[start + 2] = first.division
        return [first]
    return [first, second] if first and second and first[:2] == second[:2] == (0, first.division) else None


@rule(patterns.is_same_pattern)
def _is_same_pattern(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    return scheme if _take_aligned(op, splits, facts, scheme := Scheme(combine=ew.minimum)) else None


@rule(sparse.look_up)
def _look_up(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    both = _take_aligned(op, splits, facts, scheme := Scheme())
    if not both or len(both) < 2:
        return None
    scheme.operands[0] = Split(0, both[0].entries)
    return _gives(scheme, op, Split(0, both[1].entries))


def _take_operands(op: Op, splits: Splits, facts: Facts, scheme: Scheme) -> Lines | None:
    """Of a union, or of a product, whose second factor is whole."""
    if op.primitive in (patterns.union_pointers, patterns.union_columns):
        return next(iter(_take_aligned(op, splits, facts, scheme) or ()), None)
    return _take_pattern(op, 0, splits, facts, scheme)


@rule(patterns.union_pointers, patterns.product_pointers)
def _new_pointers(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    entries = Counted(op.result)
    lines = _take_operands(op, splits, facts, scheme := Scheme(gives_positions=entries))
    return lines and _gives(scheme, op, Split(0, Bounds(lines.division, entries)))


@rule(patterns.union_columns, patterns.product_columns)
def _new_columns(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    pointers = splits[0]
    if not (_take_operands(op, splits, facts, scheme := Scheme()) and pointers):
        return None
    assert isinstance(pointers.division, Bounds)
    scheme.operands[0], scheme.positions[0] = pointers, pointers.division.entries
    return _gives(scheme, op, Split(0, pointers.division.entries))


@rule(sparse.product_values)
def _product_values(op: Op, splits: Splits, facts: Facts) -> Scheme | None:
    """Before differentiation, it is always the values of the product that are wanted."""
    scheme = Scheme()
    first, product = (_take_pattern(op, n, splits, facts, scheme) for n in (0, 2))
    if not (first and product and first.division == product.division):
        return None
    scheme.operands[0] = Split(0, first.entries)
    return _gives(scheme, op, Split(0, product.entries))
