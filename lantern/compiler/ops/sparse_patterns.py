"""Where the entries of sparse matrices lie, and the operations that examine and make such patterns.

csrc/runtime/sparse_kernels.h describes each kernel. They check every index, and raise `ValueError` for a bad one.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from lantern.compiler.ir.builder import region
from lantern.compiler.ir.nodes import FALSE, ONE, TRUE, ZERO, Block, Constant, Op, Value, constant, literal
from lantern.compiler.ir.types import BOOL, INT, Array, Tensor, Type
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_
from lantern.compiler.ops.element_loops import only_whole
from lantern.compiler.ops.memory import compute, elements_of, read, store
from lantern.compiler.ops.rules import Elements, Lowering, Operation
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.tuned import in_memory, run_kernel
from lantern.compiler.ops.views import reshape, spread

TRANSPOSED = {"csr": "csc", "csc": "csr", "coo": "coo"}
_COMPRESSED_AXES = {"csr": 0, "csc": 1, "coo": -1}
_NUMBERS = ("b1", "i1", "i2", "i4", "i8", "f4", "f8")  # as the kernels count them


class Pattern(NamedTuple):
    """Each entry's row and column. In the format "csr" the rows are pointers instead, and in "csc" the columns are."""

    rows: Value
    columns: Value
    height: Value
    width: Value
    format: str

    @property
    def size(self) -> Value:
        return dim(self.rows if self.format == "csc" else self.columns, axis=0)

    @property
    def transposed(self) -> Pattern:
        return Pattern(self.columns, self.rows, self.width, self.height, TRANSPOSED[self.format])

    def by_rows_if_it_was(self) -> Pattern:
        """Undoes the listing of each entry's row."""
        if self.format == "coo" and (op := self.rows.made_by(entry_rows)):
            (source,) = entry_rows.parts(op).patterns
            if (source.format, source.columns, source.height) == ("csr", self.columns, self.height):
                return source._replace(width=self.width)
        return self


class SparseAttrs(NamedTuple):
    dtype: np.dtype  # of the result
    formats: tuple[str, ...]  # of the patterns
    settled: bool = False  # as for `matmul`
    keeps_nonzeros: bool = False  # of `kept_places`: whether all that it leaves out is zero


class Parts(NamedTuple):
    tensors: Sequence[Value]
    patterns: Sequence[Pattern]
    sizes: Sequence[Value]  # of the result
    settings: Sequence[Value] = ()
    # If this holds at run time, the result is the kernel's `unchanged` operand, and nothing is computed or copied.
    is_needless: Value = FALSE


class SparseKernel(Operation[SparseAttrs]):
    """Its operands are its `Parts`. `unchanged` is a position among them."""

    stores_operands = True
    follows_strides = can_add = False
    takes_columns = True  # whether a pattern may have the format "csc"

    def __init__(self, name: str, tensor_count: int = 0, rank: int = 1, unchanged: int = 0) -> None:
        self.name, self.tensor_count, self.rank, self.unchanged = name, tensor_count, rank, unchanged

    def of(self, parts: Parts, dtype: np.dtype | None = None, **attrs: Any) -> Value:
        """By default, the result has the dtype of the first tensor."""
        patterns = [x for each in parts.patterns for x in each[:4]]
        operands = *parts.tensors, *patterns, *parts.sizes, *parts.settings, parts.is_needless
        formats = tuple(each.format for each in parts.patterns)
        return self(*operands, dtype=parts.tensors[0].dtype if dtype is None else dtype, formats=formats, **attrs)

    def parts(self, op: Op) -> Parts:
        return self._split(self.attrs(op), op.operands)

    def _split(self, attrs: SparseAttrs, operands: Sequence[Value]) -> Parts:
        starts = range(self.tensor_count, self.tensor_count + 4 * len(attrs.formats), 4)
        patterns = [Pattern._make([*operands[n : n + 4], x]) for n, x in zip(starts, attrs.formats, strict=True)]
        rest = operands[starts.stop : -1]
        return Parts(operands[: starts.start], patterns, rest[: self.rank], rest[self.rank :], operands[-1])

    def infer(self, attrs: SparseAttrs, *operands: Value) -> Type:
        parts = self._split(attrs, operands)
        assert all(each.rows.dtype == each.columns.dtype for each in parts.patterns)
        return Tensor(attrs.dtype, tuple(map(literal, parts.sizes)))

    def size(self, op: Op, axis: int) -> Value:
        return self.parts(op).sizes[axis]

    def fold(self, attrs: SparseAttrs, *operands: Value) -> Value | None:
        parts = self._split(attrs, operands)
        if parts.is_needless is TRUE:
            return operands[self.unchanged]
        simpler = [each.by_rows_if_it_was() for each in parts.patterns]
        if self.takes_columns:
            simpler = [each.transposed.by_rows_if_it_was().transposed for each in simpler]
        if simpler != parts.patterns:
            return self.of(parts._replace(patterns=simpler), attrs.dtype, settled=attrs.settled)
        return self.simplified(parts)

    def simplified(self, parts: Parts) -> Value | None:
        return None

    def lower(self, op: Op, lowering: Lowering) -> None:
        parts, dtype = self.parts(op), op.result.dtype
        same = None if parts.is_needless is FALSE else lowering.passed(op.operands[self.unchanged])
        arrays = {} if same is None else {op.operands[self.unchanged]: same}
        for x in (x for x in op.operands if x.rank and x not in arrays):
            arrays[x] = in_memory(x, lowering, not (self.follows_strides and x in parts.tensors))
        operands = [arrays[x] for x in parts.tensors]
        for rows, columns, height, width, format in parts.patterns:
            layout = constant(_COMPRESSED_AXES[format]), constant(int(rows.dtype == INT))
            operands += arrays[rows], arrays[columns], height, width, *layout
        numbers = constant(_NUMBERS.index(f"{dtype.kind.replace('u', 'i')}{dtype.itemsize}"))

        def into(out: Value, add: bool) -> None:
            if (add and not self.can_add) or not out.layout.contiguous:
                store(elements_of(compute(whole)), out, add)
            else:
                settings = *parts.settings, *[constant(int(add))] * self.can_add, numbers
                run_kernel(out, *operands, *settings, kernel=self.name, strided=self.follows_strides)

        loads = frozenset((array, False) for array in arrays.values() if not isinstance(array, Constant))
        whole = Elements(dtype, tuple(parts.sizes) or (ONE,), only_whole, loads=loads, into=into)
        if not self.rank:
            lowering.replace(op.result, read(compute(whole), ZERO))
        elif same is None:
            lowering.define(op.result, whole)
        else:
            with region() as needed:
                needed.block.outputs = [compute(whole)]
            (found,) = if_(parts.is_needless, Block(outputs=[same]), needed.block, [Array.dense(dtype, (None,))])
            lowering.define_stored(op.result, reshape(found, *parts.sizes))


class Order(IntEnum):
    """Each asks more of the entries than the one before."""

    ROWS_TOGETHER, SORTED, CANONICAL = range(3)


class _IsOrdered(SparseKernel):
    takes_columns = False

    def simplified(self, parts: Parts) -> Value | None:
        return TRUE if parts.patterns[0].format == "csr" and literal(parts.settings[0]) == Order.ROWS_TOGETHER else None


class _RowPointers(SparseKernel):
    def simplified(self, parts: Parts) -> Value | None:
        return parts.patterns[0].rows if parts.patterns[0].format == "csr" else None


is_ordered, is_same_pattern = _IsOrdered("is_ordered", rank=0), SparseKernel("is_same_pattern", rank=0)
row_pointers, order_by_rows = _RowPointers("row_pointers"), SparseKernel("order_by_rows")
entry_rows = SparseKernel("entry_rows")
kept_places, kept_pointers = SparseKernel("kept_places", 1), SparseKernel("kept_pointers", 1, unchanged=1)
union_pointers, union_columns = SparseKernel("union_pointers"), SparseKernel("union_columns", 1, unchanged=2)
product_pointers, product_columns = SparseKernel("product_pointers"), SparseKernel("product_columns", 1)


def is_in_order(pattern: Pattern, order: Order) -> Value:
    """Line by line of its compressed axis, or else row by row."""
    by_rows = pattern.transposed if pattern.format == "csc" else pattern
    return is_ordered.of(Parts([], [by_rows], [], [constant(int(order))]), BOOL)


def are_same(first: Pattern, second: Pattern) -> Value:
    """Of two in the format "csr"."""
    return is_same_pattern.of(Parts([], [first, second], []), BOOL) if first.rows.dtype == second.rows.dtype else FALSE


def listed(pattern: Pattern) -> Pattern:
    """In the format "coo", with the entries in the same order."""
    if pattern.format != "csr":
        return pattern if pattern.format == "coo" else listed(pattern.transposed).transposed
    rows = entry_rows.of(Parts([], [pattern], [pattern.size]), pattern.rows.dtype)
    return pattern._replace(rows=rows, format="coo")


def empty_like(pattern: Pattern) -> Pattern:
    """In the format "csr"."""
    rows, columns = (spread(constant(0, pattern.rows.dtype), [n]) for n in (ew.add(pattern.height, 1), ZERO))
    return Pattern(rows, columns, pattern.height, pattern.width, "csr")


def union_of(first: Pattern, second: Pattern, is_sorted: Value, is_first: Value) -> Pattern:
    """All have the format "csr". `is_first` says that the union is known to be the first."""
    return _combined((union_pointers, union_columns), first, second, is_sorted, is_first)


def product_of(first: Pattern, second: Pattern) -> Pattern:
    return _combined((product_pointers, product_columns), first, second, FALSE, FALSE)


def _combined(
    kernels: Sequence[SparseKernel], first: Pattern, second: Pattern, is_sorted: Value, is_first: Value
) -> Pattern:
    patterns, dtype = [first, second], np.promote_types(first.rows.dtype, second.rows.dtype)
    pointers = kernels[0].of(Parts([], patterns, [ew.add(first.height, 1)], [], is_first), dtype)
    size, settings = ew.cast(read(pointers, first.height), dtype=INT), [ew.cast(is_sorted, dtype=INT)]
    columns = kernels[1].of(Parts([pointers], patterns, [size], settings, is_first))
    return Pattern(pointers, columns, first.height, second.width, "csr")
