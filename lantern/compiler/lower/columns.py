"""Lays a table of saved numbers out by columns if a loop uses it in vector lanes, which cannot load across wide rows.

Its rows become single words. The first holds the length of a column, and the columns follow one another.
"""

from __future__ import annotations

from collections import defaultdict

from lantern.compiler.ir.builder import Builder, append, located, named
from lantern.compiler.ir.nodes import ZERO, Block, Op, Program, Value, defined_in, walk
from lantern.compiler.ir.types import INT, Table, Tensor, is_scalar
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import is_in_lanes, loop
from lantern.compiler.ops.tables import field_of, get, new_table, put, table_type

WIDEST_ROW = 2  # fields that are as quick to take apart in registers
MOST_ROWS = 2**48


def lay_out_columns(program: Program) -> None:
    fields: dict[Table, dict[int, None]] = defaultdict(dict)
    for op in filter(_is_access, walk(program.body)):
        fields[table_type(op.operands[0])][field_of(op)] = None
    loops = filter(is_in_lanes, walk(program.body)) if fields else ()
    in_lanes = {table_type(op.operands[0]) for each in loops for op in walk(each.blocks[0]) if _is_access(op)}
    columns = {
        table: list(used)
        for table, used in fields.items()
        if table in in_lanes and len(used) > WIDEST_ROW and all(is_scalar(table.fields[n][1]) for n in used)
    }
    for table in columns:
        table.by_columns = True
        table.fields.append(("length", Tensor(INT)))
    if columns:
        _rewrite(program.body, columns, {})


def _is_access(op: Op) -> bool:
    """To a table that has no shadow, since that would share its fields."""
    return op.primitive in (get, put) and table_type(op.operands[0]).stretch is not None


def _rewrite(block: Block, columns: dict[Table, list[int]], lengths: dict[Value, Value]) -> None:
    ops, block.ops, lengths = block.ops, [], dict(lengths)

    def length_of(table: Value) -> Value:
        if table not in lengths:
            lengths[table] = named(get(table, ZERO, field=len(table_type(table).fields) - 1), "length")
        return lengths[table]

    with Builder(block):
        for op in ops:
            with located(op.location):
                if op.primitive is new_table and (table := table_type(op.result)) in columns:
                    lengths[op.result] = rows = op.operands[0]
                    size = ew.add(ew.multiply(rows, len(columns[table])), 1)
                    op.operands[0] = ew.select(ew.less(rows, MOST_ROWS), size, rows)  # so many are refused anyway
                    put(append(op).result, ZERO, rows, field=len(table.fields) - 1)
                    continue
                if _is_access(op) and (table := table_type(op.operands[0])) in columns:
                    start = ew.multiply(length_of(op.operands[0]), columns[table].index(field_of(op)))
                    op.operands[1] = ew.add(ew.add(start, 1), op.operands[1])
                for inner in op.blocks[0].ops if op.primitive is loop else ():  # the length is found ahead of the loop
                    if _is_access(inner) and table_type(x := inner.operands[0]) in columns:
                        if x not in defined_in(op.blocks[0]):
                            length_of(x)
                for inner_block in op.blocks:
                    _rewrite(inner_block, columns, lengths)
            append(op)
