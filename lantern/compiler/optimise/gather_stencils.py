"""Turns the adjoint of a stencil from a scatter into a gather.

The adjoint adds to several shifted slices of one array, which takes a pass over the array for each. Where the slices
all overlap, their terms are summed and added in one pass instead, and only the thin borders are added one by one.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from lantern.compiler.analysis.aliases import Aliases, Memory
from lantern.compiler.ir.builder import Builder, append, located
from lantern.compiler.ir.nodes import ONE, ZERO, Block, Effect, Op, Program, Value, blocks_of, literal
from lantern.compiler.ir.types import Array, known_size
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import is_addition, write
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.views import Walk, Window, view, window_of

LEAST_SLICES, LEAST_ELEMENTS = 3, 256
WIDEST_REACH = 8
MOST_BORDERS = 40  # each is a loop to compile

Shift = tuple[int, ...]
Span = tuple[Value, Value]  # a start and a length


def gather_stencils(program: Program) -> None:
    blocks = [block for block in blocks_of(program.body) if sum(map(_is_slice_update, block.ops)) >= LEAST_SLICES]
    if not blocks:
        return
    aliases = Aliases(program)
    for block, groups in [(block, list(_groups(block, aliases))) for block in blocks]:
        last = {group[-1]: group for group in groups if _is_stencil(group)}
        gathered = {op for group in last.values() for op in group}
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                if op in last:
                    with located(op.location):
                        _gather(last[op])
                elif op not in gathered:
                    append(op)


def _is_slice_update(op: Op) -> bool:
    made = op.operands[0].made_by(view) if is_addition(op) and len(op.operands) == 2 else None
    if made is None or not made.operands[0].layout.contiguous or op.operands[0].dtype.kind != "f":
        return False
    window, rank = window_of(made), made.operands[0].rank
    is_plain = list(window.walks) == [Walk(axis, axis, ONE) for axis in range(rank)] and len(window.sizes) == rank
    return is_plain and all(literal(start) is not None for start in window.starts)


def _window(update: Op) -> tuple[Value, Shift, Sequence[Value]]:
    made = update.operands[0].op
    assert made is not None
    window = window_of(made)
    return made.operands[0], tuple(map(literal, window.starts)), window.sizes


def _groups(block: Block, aliases: Aliases) -> Iterator[list[Op]]:
    """Updates of like slices of one array, with nothing but other additions to that memory between them."""
    open_groups: dict[Memory, dict[Hashable, list[Op]]] = defaultdict(lambda: defaultdict(list))
    stored: set[Value] = set()  # an addition to one of these will merge with the store
    for op in block.ops:
        ended: list[Memory] = []
        if _is_slice_update(op) and op.operands[0] not in stored:
            base, _, sizes = _window(op)
            open_groups[aliases.of(base)][base, *sizes].append(op)
        elif op.primitive.effect in (Effect.REGIONS, Effect.ORDERED):
            ended = list(open_groups)
        elif op.primitive.effect in (Effect.READS, Effect.WRITES) and not is_addition(op):
            ended = [aliases.of(x) for x in op.operands if isinstance(x.type, Array)]
            stored.update(op.operands[:1] if op.primitive is write else ())
        for memory in ended:
            yield from open_groups.pop(memory, {}).values()
    for groups in open_groups.values():
        yield from groups.values()


def _is_stencil(group: Sequence[Op]) -> bool:
    shifts, size = {_window(op)[1] for op in group}, known_size(group[0].operands[0].shape)
    reaches = [max(along) - min(along) for along in zip(*shifts, strict=True)]
    is_compact = max(reaches, default=0) <= WIDEST_REACH and 2 * len(shifts) * sum(map(bool, reaches)) <= MOST_BORDERS
    return len(shifts) >= LEAST_SLICES and is_compact and (size is None or size >= LEAST_ELEMENTS)


def _gather(group: Sequence[Op]) -> None:
    base, _, sizes = _window(group[0])
    terms: dict[Shift, list[Value]] = defaultdict(list)
    for op in group:
        terms[_window(op)[1]].append(op.operands[1])
    low, high = ([pick(along) for along in zip(*terms, strict=True)] for pick in (min, max))
    lengths = [ew.maximum(ew.add(size, a - b), 0) for size, a, b in zip(sizes, low, high, strict=True)]

    def overlap(shift: Shift) -> list[Span]:
        """Where all the slices meet, as a part of this one."""
        return [(ew.minimum(sizes[axis], high[axis] - shift[axis]), length) for axis, length in enumerate(lengths)]

    def add(shift: Shift, box: Sequence[Span], parts: Sequence[Value]) -> None:
        target = [(ew.add(start, offset), length) for (start, length), offset in zip(box, shift, strict=True)]
        write(_slice(base, target), functools.reduce(ew.accumulate, parts), add=True)

    first = next(iter(terms))
    add(first, overlap(first), [_part(term, overlap(shift)) for shift in terms for term in terms[shift]])
    for shift in terms:
        for box in _around(overlap(shift), sizes):
            add(shift, box, [_part(term, box) for term in terms[shift]])


def _around(inner: Sequence[Span], sizes: Sequence[Value]) -> Iterator[list[Span]]:
    """Boxes that cover the rest of the whole, without overlap."""
    for axis, (start, length) in enumerate(inner):
        stop = ew.add(start, length)
        for span in (ZERO, start), (stop, ew.subtract(sizes[axis], stop)):
            if literal(span[1]) != 0:
                yield [*inner[:axis], span, *((ZERO, size) for size in sizes[axis + 1 :])]


def _slice(x: Value, box: Sequence[Span]) -> Value:
    starts, lengths = zip(*box, strict=True)
    return Window(starts, lengths, [Walk(axis, axis, ONE) for axis in range(x.rank)]).of(x)


def _part(x: Value, box: Sequence[Span]) -> Value:
    """A multiple of a tensor is sliced as that tensor, so that the two need not both be stored."""
    op = x.made_by(ew.negative, ew.multiply)
    if op is None or sum(bool(operand.rank) for operand in op.operands) > 1:
        return _slice(x, box)
    return emit_like(op, *(_part(operand, box) if operand.rank else operand for operand in op.operands))
