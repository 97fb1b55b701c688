"""The values of sparse matrices: how they move between patterns, and their products.

Each operation has others of this module for its derivatives, so none makes anything dense that was not.
"""

from __future__ import annotations

from typing import NamedTuple

from lantern.compiler.ir.nodes import FALSE, ONE, ZERO, Op, Value, constant, literal
from lantern.compiler.ir.types import BOOL, INT
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import sparse_patterns as patterns
from lantern.compiler.ops.memory import read
from lantern.compiler.ops.rules import Push, Sweep, emit_like
from lantern.compiler.ops.searches import Search
from lantern.compiler.ops.sizes import dim, shape_of
from lantern.compiler.ops.sparse_patterns import Order, Parts, Pattern, SparseKernel, kept_places, kept_pointers
from lantern.compiler.ops.tuned import absent

ALL_LINES = ZERO, constant(-1)
count_kept = Search("count_marks")  # of entries, which an estimate takes to be all


class Sparse(NamedTuple):
    values: Value
    pattern: Pattern

    @property
    def transposed(self) -> Sparse:
        return Sparse(self.values, self.pattern.transposed)


class _Pick(SparseKernel):
    def adjoint(self, op: Op, sweep: Sweep) -> None:
        (values, places), _, _, _, is_needless = self.parts(op)
        if (adjoint := sweep.take(op.result)) is not None:
            opposite = put_back if self is pick else pick
            sweep.add(values, opposite.of(Parts([adjoint, places], [], shape_of(values), [], is_needless)))


class Selection(NamedTuple):
    """Some entries, in some order."""

    places: Value  # empty if it `is_all`
    size: Value
    is_all: Value  # whether they are all there, in their own order

    def of(self, values: Value) -> Value:
        return pick.of(Parts([values, self.places], [], [self.size], [], self.is_all))

    def undone(self, values: Value) -> Value:
        """For a selection that only reorders."""
        return put_back.of(Parts([values, self.places], [], [self.size], [], self.is_all))


def grouped_by_rows(pattern: Pattern) -> tuple[Pattern, Selection]:
    """The pattern in the format "csr", with its duplicates. Each row keeps the order that its entries had."""
    is_all = FALSE if pattern.format == "csc" else patterns.is_in_order(pattern, Order.ROWS_TOGETHER)
    places = patterns.order_by_rows.of(Parts([], [pattern], [ew.select(is_all, ZERO, pattern.size)]), INT)
    pointers = patterns.row_pointers.of(Parts([], [pattern], [ew.add(pattern.height, 1)]), pattern.rows.dtype)
    order = Selection(places, pattern.size, is_all)
    columns = pattern.columns if pattern.format == "csr" else order.of(patterns.listed(pattern).columns)
    return Pattern(pointers, columns, pattern.height, pattern.width, "csr"), order


def marked(pattern: Pattern, marks: Value, are_nonzeros: bool) -> tuple[Pattern, Selection]:
    if pattern.format == "csc":
        found, kept = marked(pattern.transposed, marks, are_nonzeros)
        return found.transposed, kept
    size = read(count_kept(marks, ONE, ONE, constant(2**63 - 1)), ZERO)
    is_all = ew.equal(size, pattern.size)
    places = kept_places.of(Parts([marks], [], [ew.select(is_all, ZERO, size)]), INT, keeps_nonzeros=are_nonzeros)
    kept = Selection(places, size, is_all)
    if pattern.format == "coo":
        rows = kept.of(pattern.rows)
    else:
        parts = Parts([places], [pattern], [ew.add(pattern.height, 1)], [], is_all)
        rows = kept_pointers.of(parts, pattern.rows.dtype)
    return pattern._replace(rows=rows, columns=kept.of(pattern.columns)), kept


class _LookUp(SparseKernel):
    def adjoint(self, op: Op, sweep: Sweep) -> None:
        (values,), (own, wanted), _, _, is_needless = self.parts(op)
        if (adjoint := sweep.take(op.result)) is not None:
            sweep.add(values, self.of(Parts([adjoint], [wanted, own], shape_of(values), [], is_needless)))


def values_at(matrix: Sparse, wanted: Pattern, is_own: Value = FALSE) -> Value:
    """What a matrix has at the entries of another pattern. That `is_own` if it is the same, and has no duplicates."""
    if (matrix.pattern.format, wanted.format) == ("csr", "csr"):
        return look_up.of(Parts([matrix.values], [matrix.pattern, wanted], [wanted.size], [], is_own))
    if wanted.format == "csc":
        return values_at(matrix.transposed, wanted.transposed, is_own)
    (own, own_order), (others, order) = grouped_by_rows(matrix.pattern), grouped_by_rows(wanted)
    return order.undone(values_at(Sparse(own_order.of(matrix.values), own), others))


class _Sample(SparseKernel):
    follows_strides = True

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        (dense,), (pattern,), *_ = self.parts(op)
        if (adjoint := sweep.take(op.result)) is not None:
            sweep.add(dense, densified(Sparse(adjoint, pattern)))


class _Densify(SparseKernel):
    def adjoint(self, op: Op, sweep: Sweep) -> None:
        (values,), (pattern,), *_ = self.parts(op)
        if (adjoint := sweep.take(op.result)) is not None:
            sweep.add(values, sampled(adjoint, pattern))


def sampled(dense: Value, pattern: Pattern) -> Value:
    return sample.of(Parts([dense], [pattern], [pattern.size]))


def densified(matrix: Sparse) -> Value:
    return densify.of(Parts([matrix.values], [matrix.pattern], [matrix.pattern.height, matrix.pattern.width]))


def _sum_of(first: Value | None, second: Value | None) -> Value | None:
    return ew.add(first, second) if first and second else first or second


class _SparseProduct(SparseKernel):
    """Its settings are the first line, their count, and whether it is chained as a `matmul` may be."""

    can_add = True

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        (values, _, dense), (pattern,), *_ = self.parts(op)
        if (adjoint := sweep.take(op.result)) is None:
            return
        if sweep.active(values):
            sweep.add(values, product_at(adjoint, dense, pattern, chained=True))
        if sweep.active(dense):
            sweep.add(dense, times_dense(Sparse(values, pattern.transposed), adjoint, chained=True))

    def tangent(self, op: Op, push: Push) -> Value | None:
        (values, _, dense), (pattern,), *_ = self.parts(op)
        d_values, d_dense = push.tangent(values), push.tangent(dense)
        first = d_values and times_dense(Sparse(d_values, pattern), dense, chained=True)
        return _sum_of(first, d_dense and times_dense(Sparse(values, pattern), d_dense, chained=True))


def times_dense(
    matrix: Sparse, dense: Value, dropped: Value | None = None, chained: bool = False, settled: bool = False
) -> Value:
    """The entries that are `dropped` are zeros which count only for their derivatives."""
    tensors, sizes = [matrix.values, dropped or absent(BOOL, 1), dense], [matrix.pattern.height, dim(dense, axis=1)]
    parts = Parts(tensors, [matrix.pattern], sizes, [*ALL_LINES, constant(int(chained))])
    return sparse_product.of(parts, settled=settled)


class _SampledProduct(SparseKernel):
    def adjoint(self, op: Op, sweep: Sweep) -> None:
        (left, right), (pattern,), *_ = self.parts(op)
        if (adjoint := sweep.take(op.result)) is None:
            return
        if sweep.active(left):
            sweep.add(left, times_dense(Sparse(adjoint, pattern), right, chained=True))
        if sweep.active(right):
            sweep.add(right, times_dense(Sparse(adjoint, pattern.transposed), left, chained=True))

    def tangent(self, op: Op, push: Push) -> Value | None:
        (left, right), (pattern,), *_ = self.parts(op)
        d_left, d_right = push.tangent(left), push.tangent(right)
        first = d_left and product_at(d_left, right, pattern, chained=True)
        return _sum_of(first, d_right and product_at(left, d_right, pattern, chained=True))


def product_at(left: Value, right: Value, pattern: Pattern, chained: bool = False) -> Value:
    """The elements of `left @ right.T` at the entries."""
    return sampled_product.of(Parts([left, right], [pattern], [pattern.size], [constant(int(chained))]))


class _ProductValues(SparseKernel):
    """Its settings are which of its three patterns the result has, and whether it is chained."""

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if (adjoint := sweep.take(op.result)) is None:
            return
        parts = self.parts(op)
        wanted = next(n for n in range(3) if parts.settings[0] is constant(n))
        values = [*parts.tensors[:wanted], adjoint, *parts.tensors[wanted:]]
        for n in (n for n in range(3) if n != wanted and sweep.active(values[n])):
            others = values[:n] + values[n + 1 :]
            sweep.add(values[n], self.of(Parts(others, parts.patterns, shape_of(values[n]), [constant(n), ONE])))

    def tangent(self, op: Op, push: Push) -> Value | None:
        parts = self.parts(op)
        (a, b), (da, db) = parts.tensors, map(push.tangent, parts.tensors)
        parts = parts._replace(settings=[parts.settings[0], ONE])
        return _sum_of(da and self.of(parts._replace(tensors=[da, b])), db and self.of(parts._replace(tensors=[a, db])))


def times_sparse(a: Sparse, b: Sparse, chained: bool = False) -> Sparse:
    """All have the format "csr". Entries that come out zero are kept."""
    pattern = patterns.product_of(a.pattern, b.pattern)
    settings = constant(2), constant(int(chained))
    parts = Parts([a.values, b.values], [a.pattern, b.pattern, pattern], [pattern.size], settings)
    return Sparse(product_values.of(parts), pattern)


def factors_of(x: Sparse) -> tuple[Sparse, Sparse] | None:
    """If it is a product of two sparse matrices, perhaps without its zeros."""
    if x.pattern.format == "csc":
        found = factors_of(x.transposed)
        return found and (found[1].transposed, found[0].transposed)
    values, pattern = _with_zeros(x)
    if (op := values.made_by(product_values)) is None:
        return None
    (first, second), (a, b, own), _, (wanted, _), _ = product_values.parts(op)
    return (Sparse(first, a), Sparse(second, b)) if literal(wanted) == 2 and own == pattern else None


def ungrouped(x: Sparse) -> Sparse:
    """The same matrix, in the format from which it was converted."""
    if x.pattern.format == "csc":
        return ungrouped(x.transposed).transposed
    values, columns = x.values.made_by(pick), x.pattern.columns.made_by(pick)
    if not (values and columns and (pointers := x.pattern.rows.made_by(patterns.row_pointers))):
        return x
    (old,), order = patterns.row_pointers.parts(pointers).patterns, values.operands[1].made_by(patterns.order_by_rows)
    minors = columns.operands[0]
    listing = minors.made_by(patterns.entry_rows) if old.format == "csc" else None
    has_its_columns = (
        patterns.entry_rows.parts(listing).patterns == [old.transposed] if listing else minors is old.columns
    )
    is_its_order = (
        order and order.result is columns.operands[1] and patterns.order_by_rows.parts(order).patterns == [old]
    )
    return Sparse(values.operands[0], old) if has_its_columns and is_its_order and old[2:4] == x.pattern[2:4] else x


def _with_zeros(x: Sparse) -> Sparse:
    """What it was before its zeros were taken out."""
    values, columns = x.values.made_by(pick), x.pattern.columns.made_by(pick)
    if not (values and columns and (pointers := x.pattern.rows.made_by(kept_pointers))):
        return x
    (places,), (old,), *_ = kept_pointers.parts(pointers)
    is_alike = (
        values.operands[1] is places and columns.operands[:2] == [old.columns, places] and old[2:] == x.pattern[2:]
    )
    marks = places.made_by(kept_places)
    return Sparse(values.operands[0], old) if is_alike and marks and kept_places.attrs(marks).keeps_nonzeros else x


class _Substitute(SparseKernel):
    """A solution by a constant triangular matrix, which is linear in its right-hand sides."""

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        (values, sides), (pattern,), _, (is_lower,), _ = self.parts(op)
        if (adjoint := sweep.take(op.result)) is not None:
            sweep.add(sides, substituted(Sparse(values, pattern.transposed), adjoint, is_lower is ZERO))

    def tangent(self, op: Op, push: Push) -> Value | None:
        values, sides, *others = op.operands
        return (slope := push.tangent(sides)) and emit_like(op, values, slope, *others)


def substituted(triangle: Sparse, sides: Value, is_lower: bool) -> Value:
    parts = Parts([triangle.values, sides], [triangle.pattern], shape_of(sides), [constant(int(is_lower))])
    return substitute.of(parts)


pick, put_back, look_up = _Pick("pick", 2), _Pick("put_back", 2), _LookUp("look_up", 1)
sample, densify = _Sample("sample", 1), _Densify("densify", 1, rank=2)
sparse_product, sampled_product = _SparseProduct("sparse_product", 3, rank=2), _SampledProduct("sampled_product", 2)
product_values, substitute = _ProductValues("product_values", 2), _Substitute("substitute", 2, rank=2)
