"""Decides which of the tables that a derivative saves go on the tape: those that are made again and again.

Nothing is released when the tape is rewound, so a table that holds an array, or a table from the heap, stays there too.
"""

from __future__ import annotations

from collections.abc import Hashable

from lantern.compiler.analysis.reach import close
from lantern.compiler.ir.nodes import Program, blocks_of, walk
from lantern.compiler.ir.types import Table, has_count
from lantern.compiler.ops.control import loop
from lantern.compiler.ops.tables import new_table, put, table_type
from lantern.compiler.ops.tape import mark_tape, rewind_tape


def place_on_tape(program: Program) -> None:
    ops, on_heap = list(walk(program.body)), set[Hashable]()
    repeated = {block for op in ops if op.primitive is loop for block in op.blocks}
    for block in set(blocks_of(program.body)) - repeated:
        begun = {mark_tape.attrs(op).stretch for op in block.ops if op.primitive is mark_tape}
        made = (table_type(op.result) for op in block.ops if op.primitive is new_table)
        on_heap.update(table for table in made if table.stretch in begun)
    held = [(op.operands[2].type, table_type(op.operands[0])) for op in ops if op.primitive is put]
    on_heap.update(table for item, table in held if has_count(item))
    close(on_heap, held)
    for table in on_heap:
        assert isinstance(table, Table)
        table.stretch = None
    used = {table_type(op.result).stretch for op in ops if op.primitive is new_table}
    for block in blocks_of(program.body):
        block.ops = [
            op
            for op in block.ops
            if op.primitive not in (mark_tape, rewind_tape) or mark_tape.attrs(op).stretch in used
        ]
