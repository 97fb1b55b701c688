"""Tables: the memory behind run-time records and lists, and behind what a loop saves for its backward pass."""

from __future__ import annotations

from typing import NamedTuple

from lantern.compiler.ir.nodes import TRUE, Effect, Op, Value, constant
from lantern.compiler.ir.types import BOOL, INT, Table, Tensor, Type, fits, has_adjoint, is_tensor
from lantern.compiler.ops.elementwise import add
from lantern.compiler.ops.rules import Operation, Push, Sweep


def table_type(table: Value) -> Table:
    assert isinstance(table.type, Table), f"{table} is not a table"
    return table.type


class NewTableAttrs(NamedTuple):
    of: Table
    for_chunk: bool = False  # whether it holds what a chunk of a loop saves, and so has few rows
    in_frame: bool = False  # whether it lives in its function's frame


class _NewTable(Operation[NewTableAttrs]):
    """A table of so many rows. Its references start out null and its numbers unset."""

    name, effect = "table", Effect.FRESH

    def infer(self, attrs: NewTableAttrs, rows: Value) -> Type:
        assert rows.type == Tensor(INT) and not any(is_tensor(type) for _, type in attrs.of.fields)
        return attrs.of


class FieldAttrs(NamedTuple):
    field: int  # its position among the table's fields


class _Get(Operation[FieldAttrs]):
    name, effect, cheap = "get", Effect.READS, True

    def infer(self, attrs: FieldAttrs, table: Value, row: Value) -> Type:
        assert row.type == Tensor(INT)
        return table_type(table).fields[attrs.field][1]

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        if has_adjoint(op.result.type) and (adjoint := sweep.take(op.result)) is not None:
            shadow, row = sweep.shadow(op.operands[0]), op.operands[1]
            put(shadow, row, add(get(shadow, row, field=field_of(op)), adjoint), field=field_of(op))


class _Put(Operation[FieldAttrs]):
    name, effect = "put", Effect.WRITES

    def infer(self, attrs: FieldAttrs, table: Value, row: Value, x: Value) -> None:
        wanted = get.infer(attrs, table, row)
        assert fits(x.type, wanted), f"the value should be {wanted}"

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        table, row, x = op.operands
        shadow = sweep.shadow(table)
        adjoint = get(shadow, row, field=field_of(op))
        put(shadow, row, constant(0, x.dtype), field=field_of(op))
        if sweep.active(x):
            sweep.add(x, adjoint)

    def tangent(self, op: Op, push: Push) -> None:
        table, row, x = op.operands
        put(push.shadow(table), row, push.tangent_or_zero(x), field=field_of(op))


class _Identical(Operation[None]):
    name, cheap = "identical", True

    def infer(self, attrs: None, a: Value, b: Value) -> Type:
        assert table_type(a) is table_type(b)
        return Tensor(BOOL)

    def fold(self, attrs: None, a: Value, b: Value) -> Value | None:
        return TRUE if a is b else None


new_table, get, put, identical = _NewTable(), _Get(), _Put(), _Identical()


def field_of(access: Op) -> int:
    """Of a `get` or a `put`."""
    return get.attrs(access).field
