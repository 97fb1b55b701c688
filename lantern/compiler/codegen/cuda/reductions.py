"""Lowers reductions in a form that gives a GPU enough threads, with neighbours reading neighbouring elements.

A long reduction with few results is cut into sections, whose results are then reduced. The sections depend only on
the sizes, so a sum comes out the same each time.
"""

from __future__ import annotations

from collections.abc import Callable

from lantern.compiler.codegen.cuda.scheduling import SMALL_WORK, WARP
from lantern.compiler.ir.nodes import ONE, Op, Program, Value, constant, literal, walk
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.device import rounded_up_quotient, unravel
from lantern.compiler.ops.element_loops import for_each, only_whole, over_terms
from lantern.compiler.ops.memory import alloc, compute, elements_of, read, store, write
from lantern.compiler.ops.reductions import Reduce, accumulator_for, identity_of, reduce
from lantern.compiler.ops.rules import Elements, Index, Lowering
from lantern.compiler.ops.views import product

ENOUGH_BLOCKS, ENOUGH_THREADS = 1024, 1 << 17


def reduce_in_sections(program: Program) -> None:
    for op in walk(program.body):
        if op.primitive is reduce:
            op.primitive = _reduce_in_sections


class _ReduceInSections(Reduce):
    def lower(self, op: Op, lowering: Lowering) -> None:
        reduction = Reduction(lowering.elements(op.operands[0]), *self.attrs(op))
        if reduction.shape:
            lowering.define(op.result, reduction.elements())
        else:
            lowering.replace(op.result, reduction.prepare()([]))


class Reduction:
    def __init__(self, x: Elements, combine: ew.Elementwise, axes: tuple[int, ...]) -> None:
        self.x, self.combine, self.axes = x, combine, axes
        self.kept = [axis for axis in range(len(x.shape)) if axis not in axes]
        self.wide = accumulator_for(self.combine, x.dtype)
        self.shape, self.folded = tuple(x.shape[n] for n in self.kept), [x.shape[n] for n in self.axes]
        innermost = max((axis for axis, size in enumerate(x.shape) if literal(size) != 1), default=None)
        # Down columns, each thread folds a section of its own. Along rows, a block shares one.
        self.is_down_columns = innermost in self.kept

    def elements(self) -> Elements:
        def into(array: Value, add: bool) -> None:
            if add and self.combine is not ew.add:
                store(elements_of(compute(whole)), array, add)
                return
            at = self.prepare()
            for_each(self.shape, lambda index: write(array, at(index), *index, add=add), independent=False)

        loads = frozenset((array, False) for array, _ in self.x.loads)
        whole = Elements(self.x.dtype, self.shape, only_whole, loads=loads, into=into)
        return whole

    def prepare(self) -> Callable[[Index], Value]:
        """Emits the work on sections, if there are any, and gives what emits the rest for one result."""
        length, sections = product(self.folded), self.count_sections()
        if literal(sections) == 1:
            return lambda index: self.narrowed(self.fold(length, lambda n: self.term(index, n), self.is_down_columns))
        parts, share = (
            alloc(*self.shape, sections, dtype=self.wide, zeroed=False),
            rounded_up_quotient(length, sections),
        )

        def fold_section(position: Index) -> None:
            section, *index = position
            if self.is_down_columns:
                start, step, count = section, sections, rounded_up_quotient(ew.subtract(length, section), sections)
            else:
                start, step = ew.multiply(section, share), ONE
                count = ew.minimum(share, ew.subtract(length, start))
            part = self.fold(
                count, lambda n: self.term(index, ew.add(start, ew.multiply(n, step))), self.is_down_columns
            )
            write(parts, part, *index, section)

        for_each([sections, *self.shape], fold_section, independent=False)
        return lambda index: self.narrowed(self.fold(sections, lambda n: read(parts, *index, n), False))

    def count_sections(self) -> Value:
        results, length = product(self.shape), product(self.folded)
        shortest, enough = (WARP, ENOUGH_THREADS) if self.is_down_columns else (SMALL_WORK, ENOUGH_BLOCKS)
        if literal(length) is not None and literal(length) < 2 * shortest:
            return ONE
        if literal(work := ew.multiply(results, length)) is not None and literal(work) <= SMALL_WORK:
            return ONE
        return ew.maximum(ew.minimum(ew.floor_divide(length, shortest), ew.floor_divide(constant(enough), results)), 1)

    def term(self, index: Index, position: Value) -> Value:
        by_axis = dict(zip([*self.kept, *self.axes], [*index, *unravel(position, self.folded)], strict=True))
        return ew.cast(self.x.at([by_axis[axis] for axis in sorted(by_axis)]), dtype=self.wide)

    def fold(self, count: Value, term: Callable[[Value], Value], in_one_thread: bool) -> Value:
        def step(n: Value, so_far: Value) -> list[Value]:
            return [self.combine(so_far, term(n))]

        return over_terms(count, step, identity_of(self.combine, self.wide), in_one_thread=in_one_thread)

    def narrowed(self, total: Value) -> Value:
        return ew.cast(total, dtype=self.x.dtype)


_reduce_in_sections = _ReduceInSections()
