"""Turns a nest of loops over the elements of whole contiguous arrays into one loop, so that short rows fill vectors."""

from __future__ import annotations

from lantern.compiler.ir.builder import Builder, append, located, named
from lantern.compiler.ir.nodes import Op, Program, Value, blocks_of, defined_in, literal, uses_in
from lantern.compiler.ops.control import is_element_loop, is_in_lanes
from lantern.compiler.ops.memory import read, write
from lantern.compiler.ops.tiny import TINY_AXIS
from lantern.compiler.ops.views import is_size_of, product, reshape


def flatten_loops(program: Program) -> None:
    for block in blocks_of(program.body):
        ops, block.ops = block.ops, []
        with Builder(block):
            for op in ops:
                if len(nest := _perfect_nest(op)) > 1 and _walks_whole_arrays(nest):
                    with located(op.location):
                        _flatten(nest)
                append(op)


def _perfect_nest(op: Op) -> list[Op]:
    """Loops that hold nothing but the next one, and hand it what they carry."""
    if not is_element_loop(op):
        return []
    (body,) = op.blocks
    if len(body.ops) == 1 and (inner := _perfect_nest(body.ops[0])):
        if inner[0].operands[2:] == body.params[1:] and inner[0].results[1:] == body.outputs[1:]:
            return [op, *inner]
    return [op]


def _walks_whole_arrays(nest: list[Op]) -> bool:
    body, limits = nest[-1].blocks[0], [op.operands[0] for op in nest]
    index, local = [op.blocks[0].params[0] for op in nest], set(defined_in(body))
    if not is_in_lanes(nest[-1]) or all(0 < (literal(limit) or 0) <= TINY_AXIS for limit in limits):
        return False
    walkers = [op for op in body.ops if _index_of(op) == index]
    if sum(value in index for value in uses_in(body)) != len(walkers) * len(index):
        return False
    return all(
        array not in local
        and array.layout.contiguous
        and all(is_size_of(limit, array, axis) for axis, limit in enumerate(limits))
        for array in (op.operands[0] for op in walkers)
    )


def _index_of(op: Op) -> list[Value]:
    return op.operands[1:] if op.primitive is read else op.operands[2:] if op.primitive is write else []


def _flatten(nest: list[Op]) -> None:
    outer, body = nest[0], nest[-1].blocks[0]
    index, count = [op.blocks[0].params[0] for op in nest], product([op.operands[0] for op in nest])
    for op in body.ops:
        if _index_of(op) == index:
            flat = named(reshape(op.operands[0], count), op.operands[0].name)
            op.operands = [flat, *op.operands[1 : -len(index)], index[-1]]
    outer.operands[0], outer.attrs, outer.blocks = count, nest[-1].attrs, [body]
