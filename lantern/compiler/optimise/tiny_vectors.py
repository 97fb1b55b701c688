"""Writes out the arithmetic on vectors of a few numbers as scalars, in code that runs many times.

Ahead of differentiation, this gives a state such as `np.array([x, y, z])` the derivative that three variables would
have: nothing is in memory, and only the numbers that matter are saved.
"""

from __future__ import annotations

from functools import reduce as fold

from lantern.compiler.ir.builder import Builder, append, located, named
from lantern.compiler.ir.nodes import Block, Constant, Op, Program, Value, constant, literal, replaced, walk
from lantern.compiler.ir.types import FLOAT, Array, Tensor, known_size
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import define, is_subroutine, loop
from lantern.compiler.ops.memory import read
from lantern.compiler.ops.reductions import reduce
from lantern.compiler.ops.rules import emit_like
from lantern.compiler.ops.tiny import TINY_AXIS, indices, pack, unpack
from lantern.compiler.ops.views import view, window_of


def spell_out_tiny_vectors(program: Program) -> None:
    _rewrite(program.body, {}, repeats=False)


def has_tiny_vectors(program: Program) -> bool:
    bodies = (op.blocks[0] for op in walk(program.body) if _repeats(op))
    return any(_is_tiny(x) for body in bodies for op in walk(body) for x in op.results)


def _repeats(op: Op) -> bool:
    """A subroutine is there to keep the code short."""
    return op.primitive is loop or (op.primitive is define and not is_subroutine(op))


def _is_tiny(x: Value) -> bool:
    return isinstance(x.type, Tensor) and x.rank == 1 and 0 < (known_size(x.shape) or 0) <= TINY_AXIS


def _rewrite(block: Block, values: dict[Value, Value], repeats: bool) -> None:
    ops, block.ops = block.ops, []
    with Builder(block):
        for op in ops:
            op.operands = replaced(op.operands, values)
            for inner in op.blocks:
                _rewrite(inner, values, repeats or _repeats(op))
            with located(op.location):
                if repeats and not op.blocks and (found := _as_scalars(op)):
                    values[op.result] = named(found, op.result.name)
                else:
                    append(op)
    block.outputs = replaced(block.outputs, values)


def _as_scalars(op: Op) -> Value | None:
    if (
        len(op.results) != 1
        or not op.operands
        or any(isinstance(x, Constant) and x.literal is None for x in op.operands)
    ):
        return None
    source, result = op.operands[0], op.result
    is_sum = op.primitive is reduce and reduce.attrs(op).combine is ew.add
    if is_sum and _is_tiny(source) and source.dtype == FLOAT and result.type == Tensor(FLOAT):
        return fold(ew.add, unpack(source, source.shape), constant(0, FLOAT))
    if not _is_tiny(result):
        return None
    if isinstance(op.primitive, ew.Elementwise):
        columns = [unpack(x, result.shape) if x.rank else [x] * len(indices(result.shape)) for x in op.operands]
        return pack(*(emit_like(op, *row) for row in zip(*columns, strict=True)), shape=result.shape)
    if op.primitive is read and isinstance(source.type, Array):
        return pack(*unpack(source, source.shape), shape=result.shape)
    if op.primitive is view and (not source.rank or source.made_by(pack)):
        if all(literal(x) is not None for x in op.operands[1:]):
            return pack(
                *(read(source, *window_of(op).base_index(at)) for at in indices(result.shape)), shape=result.shape
            )
    return None
