"""Puts small arrays, and the saved chunks of open loops, in the frame of the function that makes them."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from lantern.compiler.analysis.reach import close
from lantern.compiler.ir.nodes import Op, Program, Value, blocks_of, walk
from lantern.compiler.ir.types import Array, has_count, known_size
from lantern.compiler.ops.control import call, define, loop
from lantern.compiler.ops.memory import alloc, overlap, read, write
from lantern.compiler.ops.products import gemm, matvec
from lantern.compiler.ops.sizes import dim, stride
from lantern.compiler.ops.tables import get, new_table, put, table_type
from lantern.compiler.ops.tuned import run_kernel
from lantern.compiler.ops.views import reshape, root_of, view

LARGEST_ARRAY_BYTES = 1024
WIDEST_CHUNK_FIELDS = 256
ROOM_BYTES, MOST_ROOMS = 128, 24  # for arrays whose size varies. A program with more has no use for them
_LOOK_INSIDE = (read, write, dim, stride, overlap, view, reshape, matvec, gemm, run_kernel, get)


def place_in_frames(program: Program, is_in_reach: Callable[[Op], bool] = lambda op: True) -> None:
    ops = list(walk(program.body))
    escaping = _escaping(program, ops)
    for op in ops:
        if op.primitive is alloc and is_in_reach(op) and op.result not in escaping and is_small(op.result):
            op.attrs = alloc.attrs(op)._replace(in_frame=True)
        # A chunk's size is dynamic, so its memory lasts until the function returns: it must not be made in a loop.
        for inner in op.blocks[0].ops if op.primitive is define else ():
            if inner.primitive is new_table and inner.result not in escaping and _is_plain_chunk(inner):
                inner.attrs = new_table.attrs(inner)._replace(in_frame=True)
    repeated = (inner for op in ops if op.primitive in (loop, define) for inner in walk(op.blocks[0]))
    varying = dict.fromkeys(op for op in repeated if op.primitive is alloc and None in op.result.shape)
    if program.device == "cpu" and len(varying) <= MOST_ROOMS:
        for op in varying:
            op.attrs = alloc.attrs(op)._replace(has_room=op.result not in escaping)


def _escaping(program: Program, ops: list[Op]) -> set[Hashable]:
    """The buffers that may outlive their block, or whose header is needed."""
    escaping: set[Hashable] = {root_of(x) for block in blocks_of(program.body) for x in block.outputs}
    passings = []
    for op in ops:
        is_view_of_scalar = op.primitive in (view, reshape) and not op.operands[0].rank
        if op.primitive is call and (function := op.operands[0].made_by(define)):
            pairs = list(zip(function.blocks[0].params, map(root_of, op.operands[1:]), strict=True))
            passings += pairs
            escaping.update(x for param, x in pairs if not (isinstance(param.type, Array) and param.rank and x.rank))
        elif op.primitive not in _LOOK_INSIDE or is_view_of_scalar:
            escaping.update(map(root_of, op.operands[1:] if op.primitive is put else op.operands))
    close(escaping, passings)
    return escaping


def is_small(array: Value) -> bool:
    size = known_size(array.shape)
    return size is not None and 0 < size * array.dtype.itemsize <= LARGEST_ARRAY_BYTES


def _is_plain_chunk(op: Op) -> bool:
    fields = table_type(op.result).fields
    plain = len(fields) <= WIDEST_CHUNK_FIELDS and not any(has_count(type) for _, type in fields)
    return plain and new_table.attrs(op).for_chunk
