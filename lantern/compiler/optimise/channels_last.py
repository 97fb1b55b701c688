"""Keeps images in the layout of the tuned kernels, between one of them and the next.

The user sees the channels first, so each kernel stands between two transposes. This pass moves what is computed from
a kernel's result to the other side of that transpose, and lays out the arrays that hold it likewise. `simplify` then
cancels the transposes that have come together.
"""

from __future__ import annotations

from collections.abc import Sequence

from lantern.compiler.ir.builder import Builder, append, located, named
from lantern.compiler.ir.nodes import Op, Program, Value, blocks_of, substitute, walk
from lantern.compiler.ir.types import Array
from lantern.compiler.ops.elementwise import Elementwise
from lantern.compiler.ops.memory import alloc, new, read, write
from lantern.compiler.ops.reductions import reduce
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.tuned import works_on_images
from lantern.compiler.ops.views import root_of, transpose, view
from lantern.compiler.optimise.simplify import simplify

CHANNELS, LEAST_RANK = 1, 3


def keep_channels_last(program: Program) -> None:
    if not any(map(works_on_images, walk(program.body))):
        return
    images, moved = _Images(program), dict[Value, Value]()
    chosen = set(filter(images.should_move, walk(program.body)))
    for block in blocks_of(program.body):
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                with located(op.location):
                    if op not in chosen:
                        append(op)
                    elif (result := _with_channels_last(op)) is not None:
                        moved[op.result] = named(result, op.result.name)
    substitute(program.body, moved)
    simplify(program)


class _Images:
    """The tensors and new arrays whose contents come from a kernel, with the channels still on their axis."""

    def __init__(self, program: Program) -> None:
        ops = list(walk(program.body))
        # Anything else that an array is given to may rely on its layout.
        self.fixed = {root_of(x) for block in blocks_of(program.body) for x in block.outputs}
        self.fixed.update(root_of(x) for op in ops if op.primitive not in _LOOK_INSIDE for x in op.operands)
        self.found: set[Value] = set()
        for op in ops:
            if op.primitive is write and self.holds(op.operands[1]) and _keeps_channels(op.operands[0]):
                self.add_array(root_of(op.operands[0]))
            elif op.primitive is new and self.holds(op.operands[0]):
                self.add_array(op.result)
            elif op.primitive is view and _transposes_a_kernel(op):
                self.found.add(op.result)
            elif op.primitive is read or isinstance(op.primitive, Elementwise):
                if op.result.rank and any(map(self.holds, op.operands)):
                    self.found.add(op.result)

    def add_array(self, root: Value) -> None:
        if root.made_by(new, alloc) and root not in self.fixed:
            self.found.add(root)

    def holds(self, x: Value) -> bool:
        if x in self.found:
            return True
        return (op := x.made_by(view)) is not None and _keeps_channels(x) and self.holds(op.operands[0])

    def should_move(self, op: Op) -> bool:
        if op.primitive is write:
            return len(op.operands) == 2 and self.holds(op.operands[0])
        if op.primitive is reduce:
            return self.holds(op.operands[0])
        return op.primitive is not view and len(op.results) == 1 and op.result in self.found


_LOOK_INSIDE = (view, read, write, dim)


def _keeps_channels(x: Value) -> bool:
    """Whether it is a root, or a slice of one along the root's own axes."""
    if (op := x.made_by(view)) is None:
        return True
    return x.rank == op.operands[0].rank and all(axis == along for axis, along in view.attrs(op).walks)


def _transposes_a_kernel(op: Op) -> bool:
    base = op.operands[0]
    is_from_kernel = not isinstance(base.type, Array) and base.op is not None and works_on_images(base.op)
    return is_from_kernel and op.result.rank >= LEAST_RANK and (CHANNELS, base.rank - 1) in view.attrs(op).walks


def _order(rank: int) -> list[int]:
    return [*(axis for axis in range(rank) if axis != CHANNELS), CHANNELS]


def _restored(x: Value, order: Sequence[int]) -> Value:
    """`order` says which of the user's axes each of its own is."""
    return transpose(x, [order.index(axis) for axis in sorted(order)])


def _with_channels_last(op: Op) -> Value | None:
    order = _order(op.result.rank if op.primitive is alloc else max(x.rank for x in op.operands))
    if op.primitive is alloc:
        return _restored(emit_like(op, *(op.operands[axis] for axis in order)), order)
    operands = [transpose(x, order) if x.rank else x for x in op.operands]
    if op.primitive is reduce:
        combine, axes = reduce.attrs(op)
        kept = [axis for axis in order if axis not in axes]
        return _restored(reduce(*operands, combine=combine, axes=tuple(sorted(map(order.index, axes)))), kept)
    result = emit_like(op, *operands)
    return result and _restored(result, order)
