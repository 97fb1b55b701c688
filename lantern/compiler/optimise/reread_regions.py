"""Copies ahead of a loop the region of a changing array that it reads over and over, and does not write.

Such are the pivot row of an LU and the input of a stencil. A derivative then saves each element once, and not once for
each read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from lantern.compiler.analysis.dependence import Dependences, Loop
from lantern.compiler.ir.builder import Builder, located, named
from lantern.compiler.ir.nodes import ONE, Block, Op, Program, Value, constant, insert_before, literal, walk
from lantern.compiler.ir.types import Array, has_adjoint, known_size
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, is_counted, loop
from lantern.compiler.ops.memory import new, read
from lantern.compiler.ops.products import matmul
from lantern.compiler.ops.regions import gradient
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.tiny import TINY_ELEMENTS
from lantern.compiler.ops.views import Walk, Window, view, window_of
from lantern.compiler.optimise.invariants import Preview

MOST_ACCESSES = 64  # in a loop that is looked into
WIDEST_STENCIL = 8


class _Span(NamedTuple):
    """Along one axis, a read covers `length` indices from the sum of the terms and the offset on."""

    terms: frozenset[tuple[Value, int]]
    length: Value
    offset: int


class _Read(NamedTuple):
    op: Op
    home: Block
    array: Value
    spans: list[_Span]
    is_repeated: bool  # whether some loop around it reads the same again


def copy_reread_regions(program: Program) -> None:
    bodies = (op.blocks[0] for op in walk(program.body) if op.primitive is gradient)
    outer_loops = [op for body in bodies for op in _outermost_loops(body) if any(_outermost_loops(op.blocks[0]))]
    if outer_loops:
        finder = _Finder(program)
        # The analysis knows nothing of new values, so all is decided before anything changes.
        for home, analysed, reads in [found for op in outer_loops for found in finder.regions_in(op.blocks[0], op)]:
            with Builder(Block()) as ahead, located(analysed.op.location):
                _copy(reads, Preview(analysed), finder.dependences.order)
            insert_before(home, analysed.op, ahead.block.ops)


def _outermost_loops(block: Block) -> Iterator[Op]:
    for op in block.ops:
        yield from [op] if op.primitive is loop else (x for inner in op.blocks for x in _outermost_loops(inner))


class _Finder:
    def __init__(self, program: Program) -> None:
        self.dependences, self.taken = Dependences(program), set[Op]()
        # A read is saved only if something other than a sum or a plain multiple is made of it.
        self.needed = {x for op in walk(program.body) if _needs_its_operands(op) for x in op.operands}
        for op in reversed(self.dependences.aliases.flows.ops):
            if op.primitive in (view, ew.negative) and op.result in self.needed:
                self.needed.add(op.operands[0])

    def regions_in(self, block: Block, outermost: Op) -> Iterator[tuple[Block, Loop, list[_Read]]]:
        for op in block.ops:
            if op.primitive is loop and is_counted(op):
                yield from ((block, analysed, reads) for analysed, reads in self.regions_of(op, outermost))
            for inner in op.blocks if op.primitive in (if_, loop) else ():
                yield from self.regions_in(inner, outermost)

    def regions_of(self, op: Op, outermost: Op) -> Iterator[tuple[Loop, list[_Read]]]:
        changing, analysed = self.dependences.aliases.writes(outermost), Loop(op)
        groups: dict[Hashable, list[_Read]] = defaultdict(list)
        preview = Preview(analysed)
        for each in self.reads_in(op.blocks[0], [op], analysed):
            given = [x for span in each.spans for x in (span.length, *(term for term, _ in span.terms))]
            is_fixed = analysed.varying.isdisjoint(given) and all(map(preview.is_safe, given))
            if is_fixed and each.array not in preview.inside and self.dependences.aliases.of(each.array) in changing:
                groups[each.array, *(span[:2] for span in each.spans)].append(each)
        for reads in filter(_is_worth_copying, groups.values()):
            if self.is_untouched(reads, analysed):
                self.taken.update(each.op for each in reads)
                yield analysed, reads

    def reads_in(self, block: Block, loops: Sequence[Op], analysed: Loop) -> Iterator[_Read]:
        """Those that every iteration makes, since a copy of what is seldom read would cost more than it saves."""
        for op in block.ops:
            if op.primitive is loop and is_counted(op):
                yield from self.reads_in(op.blocks[0], [*loops, op], analysed)
            elif op.primitive is read and op.result in self.needed and op not in self.taken:
                if isinstance(op.operands[0].type, Array) and op.result.dtype.kind == "f":
                    yield from self.described(op, block, {x.blocks[0].params[0]: x.operands[0] for x in loops})

    def described(self, op: Op, home: Block, counts: dict[Value, Value]) -> Iterator[_Read]:
        array, *index = op.operands
        lengths = [ONE] * len(index)
        if op.result.rank:
            if (slicing := array.made_by(view)) is None or not _is_plain_slice(window := window_of(slicing)):
                return
            array, index = slicing.operands[0], list(window.starts)
            lengths = [
                next((window.sizes[x.axis] for x in window.walks if x.along == n), ONE) for n in range(array.rank)
            ]
        spans, unused = [], dict(counts)
        for form, length in zip(map(self.dependences.integers.form, index), lengths, strict=True):
            if length is ONE and (counter := next((x for x in unused if form.factor(x) == 1), None)):
                form, length = form.without(counter), unused.pop(counter)
            spans.append(_Span(form.terms, length, form.offset))
        yield _Read(op, home, array, spans, bool(unused))

    def is_untouched(self, reads: list[_Read], analysed: Loop) -> bool:
        accesses, distances = self.dependences.accesses_in(analysed), self.dependences.distances
        ours = [access for each in reads for access in self.dependences.accesses(each.op)]
        writes = [x for x in accesses if x.writes and x.memory == ours[0].memory]
        return len(writes) <= MOST_ACCESSES and all(
            distances(a, analysed, b, analysed).is_never for a in ours for b in writes
        )


def _needs_its_operands(op: Op) -> bool:
    if op.primitive in (ew.multiply, ew.divide):
        return all(_may_be_differentiated(x) for x in op.operands)
    return op.primitive is matmul or (isinstance(op.primitive, ew.Elementwise) and not op.primitive.cheap)


def _may_be_differentiated(x: Value, depth: int = 4) -> bool:
    """A factor that is made of constants and of numbers from outside the derivative seldom is."""
    if x.op and depth and isinstance(x.op.primitive, ew.Elementwise):
        return any(_may_be_differentiated(operand, depth - 1) for operand in x.op.operands)
    return has_adjoint(x.type) and x.op is not None


def _is_plain_slice(window: Window) -> bool:
    is_distinct = len({x.along for x in window.walks}) == len(window.walks) == len(window.sizes)
    return is_distinct and not window.repeated_axes() and all(x.step is ONE for x in window.walks)


def _reach(reads: list[_Read], axis: int) -> range:
    offsets = [each.spans[axis].offset for each in reads]
    return range(min(offsets), max(offsets))


def _is_worth_copying(reads: list[_Read]) -> bool:
    spans = reads[0].spans
    size = known_size(tuple(literal(span.length) for span in spans))
    overlap = len({tuple(x.offset for x in each.spans if x.length is ONE) for each in reads}) < len(reads)
    is_compact = all(len(_reach(reads, axis)) <= WIDEST_STENCIL for axis in range(len(spans)))
    return (
        is_compact and (size is None or size > TINY_ELEMENTS) and (overlap or any(each.is_repeated for each in reads))
    )


def _copy(reads: list[_Read], preview: Preview, order: Mapping[Value, int]) -> None:
    """The loop has yet to check its indices, so only the part that lies inside the array is copied."""
    array, starts, sizes = reads[0].array, [], []
    for axis, span in enumerate(reads[0].spans):
        reach, size = _reach(reads, axis), dim(array, axis=axis)
        first = constant(reach.start)
        for term, factor in sorted(span.terms, key=lambda each: order.get(each[0], -1)):
            first = ew.add(first, ew.multiply(preview(term), factor))
        starts.append(ew.minimum(ew.maximum(first, 0), size))
        wanted = ew.add(ew.minimum(ew.maximum(preview(span.length), 0), size), len(reach))
        sizes.append(ew.minimum(wanted, ew.subtract(size, starts[-1])))
    whole = Window(starts, sizes, [Walk(axis, axis, ONE) for axis in range(array.rank)])
    copy = named(new(read(whole.of(array))), array.name)
    for op, home, *_ in reads:
        with Builder(Block()) as here, located(op.location):
            if op.result.rank:
                assert op.operands[0].op is not None
                window = window_of(op.operands[0].op)
                op.operands = [window._replace(starts=list(map(ew.subtract, window.starts, starts))).of(copy)]
            else:
                op.operands = [copy, *map(ew.subtract, op.operands[1:], starts)]
        insert_before(home, op, here.block.ops)
