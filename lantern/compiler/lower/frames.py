"""Puts small arrays, and the saved chunks of open loops, in the frame of the function that makes them."""

from __future__ import annotations

from collections.abc import Callable

from lantern.compiler.ir.nodes import Op, Program, Value, blocks_of, walk
from lantern.compiler.ir.types import Array, has_count, known_size
from lantern.compiler.lower.outlining import closed_functions
from lantern.compiler.ops.control import call, define
from lantern.compiler.ops.memory import alloc, overlap, read, write
from lantern.compiler.ops.products import gemm, matvec
from lantern.compiler.ops.sizes import dim, stride
from lantern.compiler.ops.tables import get, new_table, put, table_type
from lantern.compiler.ops.tuned import run_kernel
from lantern.compiler.ops.views import reshape, root_of, view

LARGEST_ARRAY_BYTES = 1024
WIDEST_CHUNK_FIELDS = 256
_LOOK_INSIDE = (read, write, dim, stride, overlap, view, reshape, matvec, gemm, run_kernel, get)


def place_in_frames(program: Program, is_in_reach: Callable[[Op], bool] = lambda op: True) -> None:
    escaping = {root_of(x) for block in blocks_of(program.body) for x in block.outputs}
    ops, closed, passings = list(walk(program.body)), closed_functions(program), list[tuple[Value, Value]]()
    for op in ops:
        is_view_of_scalar = op.primitive in (view, reshape) and not op.operands[0].rank
        if op.primitive is call and (function := op.operands[0].made_by(define)) and function in closed:
            passings += zip(op.operands[1:], function.blocks[0].params, strict=True)
        elif op.primitive not in _LOOK_INSIDE or is_view_of_scalar:
            escaping.update(map(root_of, op.operands[1:] if op.primitive is put else op.operands))
    for argument, param in passings:  # a callee's own calls come before those of it
        if param in escaping or not (isinstance(argument.type, Array) and argument.rank):
            escaping.add(root_of(argument))
    for op in ops:
        if op.primitive is alloc and is_in_reach(op) and op.result not in escaping and is_small(op.result):
            op.attrs = alloc.attrs(op)._replace(in_frame=True)
        # A chunk's size is dynamic, so its memory lasts until the function returns: it must not be made in a loop.
        for inner in op.blocks[0].ops if op.primitive is define else ():
            if inner.primitive is new_table and inner.result not in escaping and _is_plain_chunk(inner):
                inner.attrs = new_table.attrs(inner)._replace(in_frame=True)


def is_small(array: Value) -> bool:
    size = known_size(array.shape)
    return size is not None and 0 < size * array.dtype.itemsize <= LARGEST_ARRAY_BYTES


def _is_plain_chunk(op: Op) -> bool:
    fields = table_type(op.result).fields
    plain = len(fields) <= WIDEST_CHUNK_FIELDS and not any(has_count(type) for _, type in fields)
    return plain and new_table.attrs(op).for_chunk
