"""Turns each complex value into floats with a last axis of two, which is how NumPy lays them out.

It comes before every analysis, so differentiation, the other passes and the back ends know only real numbers. The
gradient of a real loss at `x + iy` is then `dx + i dy`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from lantern.compiler.ir.builder import Builder, append, current, located, named
from lantern.compiler.ir.nodes import (
    ONE,
    ZERO,
    Block,
    Constant,
    Op,
    Primitive,
    Program,
    Value,
    blocks_of,
    defined_in,
    literal,
    undefined,
)
from lantern.compiler.ir.types import BOOL, Array, in_pairs, is_complex, known_size, reachable_tables
from lantern.compiler.ops import complex_arithmetic as cx
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import host, regions
from lantern.compiler.ops.memory import alloc, new, overlap, read, rereads, touched_rows, write
from lantern.compiler.ops.pairs import TWO, Parts, as_complex, as_pairs, pair, paired, parts, sides
from lantern.compiler.ops.products import INLINE_MULTIPLICATIONS, matmul
from lantern.compiler.ops.reductions import reduce
from lantern.compiler.ops.rules import Operation, emit_like
from lantern.compiler.ops.sizes import dim, shape_of, stride
from lantern.compiler.ops.subroutines import all_within, invoke
from lantern.compiler.ops.tables import get, put
from lantern.compiler.ops.views import Walk, Window, reshape, transpose, view, window_from
from lantern.errors import CompileError

# These do the same with an array whatever its elements are.
_INDIFFERENT: set[Primitive] = {dim, get, put, new, overlap, touched_rows, host.check, host.send, host.fill}
_INDIFFERENT |= {regions.no_derivative, regions.never_written, regions.copy_for_view}


def split_complex_numbers(program: Program) -> None:
    invoked = (invoke.attrs(op).subroutine.body for op in all_within(program.body.ops) if op.primitive is invoke)
    bodies = [program.body, *dict.fromkeys(invoked)]
    values = [x for body in bodies for block in blocks_of(body) for x in defined_in(block)]
    for table in reachable_tables([x.type for x in values]):
        table.fields[:] = [(name, in_pairs(type)) for name, type in table.fields]
    uses = (x for body in bodies for block in blocks_of(body) for op in block.ops for x in op.operands)
    if any(is_complex(x.type) for x in values) or any(is_complex(x.type) for x in uses):
        splitter = _Splitter({x for x in values if is_complex(x.type)})
        for x in values:  # in place, since staging knows parameters by identity
            x.type = in_pairs(x.type)
        for body in bodies:
            splitter.rebuild(body, None)


class _Splitter:
    def __init__(self, were_complex: set[Value]) -> None:
        self.were_complex, self.values = were_complex, dict[Value, Value]()

    def was_complex(self, x: Value) -> bool:
        return x in self.were_complex or is_complex(x.type)

    def replacement(self, x: Value) -> Value:
        if isinstance(x, Constant) and is_complex(x.type):
            return undefined(in_pairs(x.type)) if literal(x) is None else pair(*parts(x))
        return self.values.get(x, x)

    def rebuild(self, block: Block, parent: Builder | None) -> None:
        with Builder(Block(), parent) as builder:
            for op in block.ops:
                with located(op.location):
                    self.visit(op)
            block.outputs = list(map(self.replacement, block.outputs))
        block.ops = builder.block.ops

    def visit(self, op: Op) -> None:
        given, gives = list(map(self.was_complex, op.operands)), any(map(self.was_complex, op.results))
        op.operands = list(map(self.replacement, op.operands))
        if not isinstance(op.primitive, Operation) or op.primitive in _INDIFFERENT or not (gives or any(given)):
            for block in op.blocks:
                self.rebuild(block, None if op.primitive in (regions.gradient, regions.tangent) else current())
            append(op)
            return
        found: Value | Parts | None
        if op.primitive is ew.cast:
            found = _cast(sides(op.operands[0]) if given[0] else cx.of_real(op.operands[0]), op.result.dtype, gives)
        elif op.primitive in _ELEMENTWISE:
            operands = [sides(x) if is_pairs else x for x, is_pairs in zip(op.operands, given, strict=True)]
            found = _ELEMENTWISE[op.primitive](*operands)
        elif op.primitive in _RULES:
            found = _RULES[op.primitive](op, *op.operands)
        else:
            raise _refusal(op)
        if found is not None:
            self.values[op.result] = named(paired(found) if isinstance(found, Parts) else found, op.result.name)


def _refusal(op: Op) -> CompileError:
    return CompileError("this operation does not take complex numbers", "use `.real`, `.imag` or `abs`", [op.location])


def _cast(x: Parts, dtype: np.dtype, gives_complex: bool) -> Value | Parts:
    if gives_complex:
        return Parts(*(ew.cast(part, dtype=dtype) for part in x))
    return ew.invert(cx.is_zero(x)) if dtype == BOOL else ew.cast(x.real, dtype=dtype)


def _on_each_part(operation: ew.Elementwise, *operands: Parts) -> Parts:
    return Parts(*map(operation, *operands))


def _view(op: Op, base: Value, *operands: Value) -> Value:
    starts, sizes, walks = window_from(base.rank - 1, operands, view.attrs(op).walks)
    return Window([*starts, ZERO], [*sizes, TWO], [*walks, Walk(len(sizes), len(starts), ONE)]).of(base)


def _reshape(op: Op, base: Value, *operands: Value) -> Value:
    if not reshape.attrs(op).strided:
        return reshape(base, *operands, TWO)
    sizes, strides = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    return reshape(base, *sizes, TWO, *(ew.multiply(each, 2) for each in strides), ONE, strided=True)


def _read(op: Op, x: Value, *index: Value) -> Value | Parts:
    if x.rank > len(index) + 1:
        return read(x)
    if isinstance(x.type, Array) or not x.made_by(pair):
        return Parts(read(x, *index, ZERO), read(x, *index, ONE))
    return Parts(*(read(part, *index) for part in sides(x)))


def _write(op: Op, array: Value, x: Value, *index: Value) -> None:
    if x.rank > 1:
        emit_like(op, array, x)
        return
    for side, part in zip((ZERO, ONE), sides(x), strict=True):
        emit_like(op, array, part, *index, side)


def _product(op: Op, a: Value, b: Value) -> Value | Parts:
    """A large one is one real product, in which the larger matrix takes part as it lies."""
    work = known_size((*a.shape[:2], b.shape[1]))
    if work is not None and work <= INLINE_MULTIPLICATIONS:
        return cx.multiply(sides(a), sides(b), partial(emit_like, op))
    (rows, inner, _), columns = shape_of(a), dim(b, axis=1)
    if a.shape[0] == 1:
        found = emit_like(op, reshape(transpose(a, (0, 2, 1)), TWO, inner), reshape(b, inner, ew.multiply(columns, 2)))
        by_real, by_imag = map(sides, sides(transpose(reshape(found, ONE, TWO, columns, TWO), (0, 2, 3, 1))))
        return Parts(ew.subtract(by_real.real, by_imag.imag), ew.add(by_real.imag, by_imag.real))
    real, imag = sides(b)
    blocks, width = transpose(pair(b, pair(ew.negative(imag), real)), (0, 3, 1, 2)), ew.multiply(inner, 2)
    found = emit_like(op, reshape(a, rows, width), reshape(blocks, width, ew.multiply(columns, 2)))
    return reshape(found, rows, columns, TWO)


def _reduce(op: Op, x: Value) -> Parts:
    if reduce.attrs(op).combine is not ew.add:
        raise _refusal(op)
    return Parts(*(emit_like(op, part) for part in sides(x)))


_ELEMENTWISE: dict[Primitive, Callable[..., Value | Parts]] = {
    **{each: partial(_on_each_part, each) for each in (ew.negative, ew.rint, ew.stop_gradient, ew.straight_through)},
    ew.add: cx.add,
    ew.subtract: cx.subtract,
    ew.multiply: cx.multiply,
    ew.divide: cx.divide,
    ew.equal: cx.equal,
    ew.not_equal: lambda a, b: ew.invert(cx.equal(a, b)),
    ew.select: cx.select,
}
_RULES: dict[Primitive, Callable[..., Value | Parts | None]] = {
    as_pairs: lambda op, x: x,
    as_complex: lambda op, x: x,
    alloc: lambda op, *sizes: alloc.emit([*sizes, TWO], alloc.attrs(op)._replace(dtype=op.result.dtype)),
    stride: lambda op, x: ew.floor_divide(emit_like(op, x), 2),
    rereads: lambda op, a, b: rereads(sides(a).real, sides(b).real),
    matmul: _product,
    view: _view,
    reshape: _reshape,
    read: _read,
    write: _write,
    reduce: _reduce,
}
