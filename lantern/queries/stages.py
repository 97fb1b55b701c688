"""What a loop does, in SQL's terms. It reads a batch, which is table 0, and the tables that it joins."""

from __future__ import annotations

from typing import NamedTuple

from lantern.queries.columns import Column
from lantern.queries.expressions import Expression, Fold
from lantern.queries.kinds import Type
from lantern.queries.plans import JoinKind

Named = tuple[tuple[str, Expression], ...]


class Compute(NamedTuple):
    columns: Named  # they join those that are there


class Keep(NamedTuple):
    condition: Expression


class Probe(NamedTuple):
    """Joins the next table."""

    kind: JoinKind
    keys: tuple[Expression, ...]  # for the words of its index
    condition: Expression  # which includes the equality of the keys
    is_unique: bool
    marker: str | None


class Emit(NamedTuple):
    columns: Named


class Group(NamedTuple):
    keys: Named
    folds: tuple[Fold, ...]


Stage = Compute | Keep | Probe


class Shape(NamedTuple):
    """All that a loop's code knows of a column."""

    name: str
    type: Type
    has_nulls: bool
    is_wide: bool
    is_tracked: bool  # whether a derivative passes through it

    @staticmethod
    def of(name: str, column: Column) -> Shape:
        return Shape(name, column.type, column.nulls is not None, column.high is not None, column.origins is not None)
