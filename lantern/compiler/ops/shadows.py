"""The operations that find the derivatives of memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from lantern.compiler.ir.nodes import Effect, Op, Value
from lantern.compiler.ir.types import INT, Table, Tensor, Type
from lantern.compiler.ops.rules import Operation, Sweep
from lantern.compiler.ops.sizes import dim


@dataclass(eq=False)
class Level:
    """One differentiation in a program. Each has shadows of its own, so nested ones cannot be confused."""

    number: int
    tables: list[Table] = field(default_factory=list)  # those whose contents are differentiated
    refuse_overlap: Callable[[Value], None] = lambda overlapping: None  # emits the check
    shadow_tables: dict[Table, Table] = field(default_factory=dict)

    def shadow_table(self, table: Table) -> Table:
        """A table of the same layout, of which only the floats are used."""
        if table not in self.shadow_tables:
            self.shadow_tables[table] = Table(f"d_{table.name}", table.fields)
        return self.shadow_tables[table]

    def __str__(self) -> str:
        return str(self.number)


class _Epoch(Operation[None]):
    """A number that tells this run of a differentiation from its earlier runs."""

    name, effect = "epoch", Effect.FRESH

    def infer(self, attrs: None) -> Type:
        return Tensor(INT)


class ShadowAttrs(NamedTuple):
    level: Level


class _Alias(Operation[ShadowAttrs]):
    def infer(self, attrs: ShadowAttrs, x: Value, epoch: Value) -> Type:
        return attrs.level.shadow_table(x.type) if isinstance(x.type, Table) else x.layout

    def size(self, op: Op, axis: int) -> Value:
        return dim(op.operands[0], axis=axis)

    def adjoint(self, op: Op, sweep: Sweep) -> None:
        """It moves no data."""


class _Shadow(_Alias):
    """The same view of the buffer's shadow, which comes into being, as zeros, the first time that it is asked for."""

    name = "shadow"


class _Fork(_Alias):
    """The same memory, with a shadow of its own at this level and the original's at every other."""

    name, effect = "fork", Effect.FRESH


class _Snapshot(Operation[None]):
    """A copy of a table and of all the tables that it reaches, each of which shares its original's shadow."""

    name, effect = "snapshot", Effect.ORDERED

    def infer(self, attrs: None, table: Value) -> Type:
        return table.type


epoch, shadow, fork, snapshot = _Epoch(), _Shadow(), _Fork(), _Snapshot()
