"""The form in which the library computes with a sparse matrix, and the steps from which it builds every operation."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lantern.compiler.ir.nodes import TRUE, Value
from lantern.compiler.library.numpy.operands import array_rule, tensor
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.library.slopes import derivative_order
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import questions, sparse, sparse_patterns
from lantern.compiler.ops.memory import new
from lantern.compiler.ops.sizes import sized
from lantern.compiler.ops.sparse import Selection, Sparse
from lantern.compiler.ops.sparse_patterns import TRANSPOSED, Order, Pattern
from lantern.compiler.ops.views import transpose
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, number


class Entries(NamedTuple):
    """Always a matrix: an array with one axis is a row. Its arrays have the lengths that its shape and format ask."""

    values: Any
    rows: Any  # as in a `Pattern`, like the next three
    columns: Any
    shape: tuple[Any, Any]
    format: str
    is_canonical: Any = False  # whether it is known to be sorted, and to have no duplicates
    # Under a derivative, marks the zeros that SciPy would have dropped. They stay for their derivatives.
    dropped: Any = None


def pattern_of(e: Entries) -> Pattern:
    if not all(isinstance(x, NDArray) for x in e[:3]):
        refuse("the dtypes of this sparse matrix depend on the path that the program takes", "make a new one instead")
    dtype = np.promote_types(e.rows.value.dtype, e.columns.value.dtype)
    return Pattern(tensor(e.rows, dtype), tensor(e.columns, dtype), as_int(e.shape[0]), as_int(e.shape[1]), e.format)


def matrix_of(e: Entries, dtype: np.dtype | None = None) -> Sparse:
    pattern = pattern_of(e)
    return Sparse(tensor(e.values, dtype), pattern)


def _array(x: Value) -> NDArray:
    return NDArray(new(x))


def _entries(values: Value, pattern: Pattern, is_canonical: Any, dropped: Value | None = None) -> Entries:
    arrays = _array(values), _array(pattern.rows), _array(pattern.columns)
    shape = number(pattern.height, int), number(pattern.width, int)
    return Entries(*arrays, shape, pattern.format, is_canonical, dropped and _array(dropped))


def _dropped(e: Entries) -> Value | None:
    return None if e.dropped is None else tensor(e.dropped)


def _selected(e: Entries, pattern: Pattern, chosen: Selection, is_canonical: Any) -> Entries:
    dropped = _dropped(e)
    return _entries(chosen.of(tensor(e.values)), pattern, is_canonical, dropped and chosen.of(dropped))


def _is_canonical(e: Entries) -> Value:
    return TRUE if e.is_canonical is True else sparse_patterns.is_in_order(pattern_of(e), Order.CANONICAL)


@declare()
def is_in_order(e: Entries, order: Order) -> Any:
    """It also checks every index."""
    return number(sparse_patterns.is_in_order(pattern_of(e), order), bool)


@declare()
def changed(e: Entries, **parts: Any) -> Entries:
    return e._replace(**parts)


@declare()
def transposed(e: Entries) -> Entries:
    """It shares the arrays."""
    is_canonical = e.format != "coo" and e.is_canonical
    return Entries(e.values, e.columns, e.rows, e.shape[::-1], TRANSPOSED[e.format], is_canonical, e.dropped)


@declare()
def in_format(e: Entries, format: str) -> Entries:
    """Duplicates stay."""
    if format == e.format:
        return e
    if format == "coo":
        rows, columns = map(_array, sparse_patterns.listed(pattern_of(e))[:2])
        return Entries(e.values, rows, columns, e.shape, format, e.format == "csr" and e.is_canonical, e.dropped)
    if format == "csc":
        return transposed(in_format(transposed(e), "csr"))._replace(is_canonical=e.is_canonical)
    return _selected(e, *sparse.grouped_by_rows(pattern_of(e)), e.is_canonical)


@declare()
def sorted_lines(e: Entries) -> Entries:
    """Of a compressed format. Duplicates stay."""
    return in_format(in_format(e, TRANSPOSED[e.format]), e.format)


@declare()
def canonical(e: Entries) -> Entries:
    """Sorted, with duplicates summed. One that is so already is not copied."""
    if e.is_canonical is True:
        return e
    if e.format != "csr":
        is_by_columns = e.format == "csc"
        found = canonical(transposed(e) if is_by_columns else in_format(e, "csr"))
        return transposed(found) if is_by_columns else in_format(found, "coo")
    matrix, is_so, dropped = matrix_of(e), _is_canonical(e), _dropped(e)
    pattern = sparse_patterns.union_of(matrix.pattern, sparse_patterns.empty_like(matrix.pattern), TRUE, is_so)
    is_stored = dropped and sparse.values_at(Sparse(ew.invert(dropped), matrix.pattern), pattern, is_so)
    return _entries(sparse.values_at(matrix, pattern, is_so), pattern, True, is_stored and ew.invert(is_stored))


@declare()
def aligned(a: Entries, b: Entries) -> tuple[Entries, Entries]:
    """Both at the union of their patterns, which have one shape and one compressed format. None is `dropped`."""
    if a.format == "csc":
        first, second = aligned(transposed(a), transposed(b))
        return transposed(first), transposed(second)
    ours, theirs = matrix_of(a), matrix_of(b)
    is_same = ew.bitwise_and(_is_canonical(a), sparse_patterns.are_same(ours.pattern, theirs.pattern))
    is_sorted = ew.bitwise_and(_is_canonical(a), _is_canonical(b))
    pattern = sparse_patterns.union_of(ours.pattern, theirs.pattern, is_sorted, is_same)
    first = _entries(sparse.values_at(ours, pattern, is_same), pattern, a.is_canonical is b.is_canonical is True)
    return first, first._replace(values=_array(sparse.values_at(theirs, pattern, is_same)))


@array_rule
def values_at(e: Entries, wanted: Entries) -> NDArray:
    return _array(sparse.values_at(matrix_of(e), pattern_of(wanted)))


@declare()
def kept(e: Entries, marks: Any, are_nonzeros: bool = False) -> Entries:
    pattern = pattern_of(e)
    return _selected(e, *sparse.marked(pattern, sized(tensor(marks), pattern.size), are_nonzeros), e.is_canonical)


@array_rule
def may_vary(x: NDArray) -> Any:
    return number(questions.may_vary(tensor(x)), bool)


@declare(compiled=True)
def without_zeros(e: Any, may_have_slopes: Any = True) -> Any:
    """Under a derivative, the zeros that may have one are only marked as `dropped`."""
    e, marks = changed(e, dropped=None), e.values.astype(bool)
    if not derivative_order() or e.values.dtype.kind != "f":
        return kept(e, marks, True)
    if may_have_slopes is not True:
        e = kept(e, marks | (may_vary(e.values) & may_have_slopes), True)
    else:
        e = copied(e) if may_vary(e.values) else kept(e, marks, True)
    return changed(e, dropped=e.values == 0)


@declare(compiled=True)
def copied(e: Any) -> Any:
    """It costs nothing unless the copy or the original is written or returned."""
    return changed(e, values=e.values.copy(), rows=e.rows.copy(), columns=e.columns.copy())


@declare(compiled=True)
def without_dropped(e: Any) -> Any:
    return e if e.dropped is None else kept(changed(e, dropped=None), ~e.dropped)


@declare(compiled=True)
def with_values(e: Any, values: Any) -> Any:
    """What is `dropped` stays zero, even where a function or a factor would not leave it so."""
    if e.dropped is not None:
        values = np.where(e.dropped & (values != 0), values.dtype.type(0), values)
    return changed(e, values=values)


@declare(compiled=True)
def as_marks(e: Any) -> Any:
    """True at each entry."""
    return changed(e, values=np.ones(len(e.values), bool))


@declare(compiled=True)
def checked_coordinates(e: Any) -> Any:
    """In the format "coo", for arithmetic on indices that no kernel will check."""
    e = in_format(e, "coo")
    if np.any((e.rows < 0) | (e.rows >= e.shape[0]) | (e.columns < 0) | (e.columns >= e.shape[1])):
        raise ValueError("the sparse matrix is malformed: an index is negative, or beyond its shape")
    return e


@declare(compiled=True)
def dropped_marks(e: Any) -> Any:
    """For entries that are joined with others: an array under any derivative, and otherwise None."""
    return np.zeros(len(e.values), bool) if e.dropped is None and derivative_order() else e.dropped


@array_rule
def to_dense(e: Entries) -> NDArray:
    """Laid out as SciPy does."""
    if e.format == "csc":
        return NDArray(transpose(to_dense(transposed(e)).value, (1, 0)))
    return _array(sparse.densified(matrix_of(e)))


@array_rule
def sampled(dense: Any, e: Entries) -> NDArray:
    """The elements at the entries, of an array that broadcasts to their shape."""
    return _array(sparse.sampled(tensor(call(np.broadcast_to, dense, e.shape)), pattern_of(e)))


@array_rule
def times_dense(e: Entries, dense: NDArray) -> NDArray:
    """The caller has checked that the matrices fit."""
    dtype = np.promote_types(e.values.value.dtype, dense.value.dtype)
    return _array(sparse.times_dense(matrix_of(e, dtype), tensor(dense, dtype), _dropped(e)))


@declare()
def times_sparse(a: Entries, b: Entries) -> Entries:
    """Likewise. They have one compressed format. Zeros are kept."""
    if a.format == "csc":
        return transposed(times_sparse(transposed(b), transposed(a)))
    dtype = np.promote_types(a.values.value.dtype, b.values.value.dtype)
    has_dropped = a.dropped is not None or b.dropped is not None
    return _entries(*sparse.times_sparse(matrix_of(a, dtype), matrix_of(b, dtype), has_dropped), False)


@declare()
def is_known_to_be_one(size: Any) -> bool:
    return type(size) is int and size == 1
