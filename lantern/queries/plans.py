"""The operators of a query. A column's name is unique within a plan, and is not the user's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from lantern.queries.columns import Table
from lantern.queries.expressions import Expression, Fold, column
from lantern.queries.kinds import Types
from lantern.queries.sources import Source

JoinKind = Literal["inner", "left", "full", "semi", "anti", "exists"]


class Ordering(NamedTuple):
    name: str
    descends: bool
    nulls_first: bool


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    @property
    def children(self) -> Sequence[Plan]:
        return [x for x in vars(self).values() if isinstance(x, Plan)]

    @functools.cached_property
    def types(self) -> Types:
        """Of its columns, in order."""
        return self.output()

    def output(self) -> Types:
        return self.children[0].types

    def walk(self) -> Iterator[Plan]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Plan):
    source: Source
    fields: Mapping[str, str]  # the source's name for each column
    inputs: tuple[Plan, ...] = ()  # if Spark computes the source, the plans whose rows Spark is given for that

    def output(self) -> Types:
        return {name: self.source.types[field] for name, field in self.fields.items()}


@dataclass(frozen=True, eq=False, repr=False)
class Filter(Plan):
    child: Plan
    conditions: tuple[Expression, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Project(Plan):
    child: Plan
    columns: Mapping[str, Expression]

    def output(self) -> Types:
        return {name: x.type for name, x in self.columns.items()}


@dataclass(frozen=True, eq=False, repr=False)
class Join(Plan):
    kind: JoinKind
    left: Plan
    right: Plan
    conditions: tuple[Expression, ...]
    marker: Expression | None = None  # the column that says whether a match exists
    is_single: bool = False  # whether a second match is an error, as for a scalar subquery

    def output(self) -> Types:
        if self.kind in ("inner", "left", "full"):
            return {**self.left.types, **self.right.types}
        return {**self.left.types, **({self.marker.name: self.marker.type} if self.marker else {})}


@dataclass(frozen=True, eq=False, repr=False)
class Aggregate(Plan):
    child: Plan
    keys: Mapping[str, Expression]
    folds: tuple[Fold, ...]

    def output(self) -> Types:
        states = {name: x.type for fold in self.folds for name, x in zip(fold.outputs, fold.inputs, strict=True)}
        return {name: x.type for name, x in self.keys.items()} | states


@dataclass(frozen=True, eq=False, repr=False)
class Sort(Plan):
    child: Plan
    order: tuple[Ordering, ...]
    limit: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Limit(Plan):
    child: Plan
    start: int
    stop: int | None


@dataclass(frozen=True, eq=False, repr=False)
class Union(Plan):
    """Its parts have the same columns."""

    parts: tuple[Plan, ...]

    @property
    def children(self) -> Sequence[Plan]:
        return self.parts


@dataclass(frozen=True, eq=False, repr=False)
class Transform(Plan):
    """An operator that the host runs on whole columns, such as a window."""

    child: Plan
    label: str
    reads: frozenset[str]
    adds: Types
    run: Callable[[Table], Table]  # its result also has the new columns
    is_by_batch: bool = False  # whether it can take each batch alone

    def output(self) -> Types:
        return {**self.child.types, **self.adds}


def columns_of(plan: Plan) -> dict[str, Expression]:
    return {name: column(name, type) for name, type in plan.types.items()}


def extended(plan: Plan, columns: Mapping[str, Expression]) -> Plan:
    return Project(plan, {**columns_of(plan), **columns}) if columns else plan


def limited(plan: Plan, count: int) -> Plan:
    if isinstance(plan, Project):
        return replace(plan, child=limited(plan.child, count))
    if isinstance(plan, Limit) and plan.stop is None:
        return Limit(limited(plan.child, plan.start + count), plan.start, None)
    return (
        replace(plan, limit=count) if isinstance(plan, Sort) and plan.limit is None and count else Limit(plan, 0, count)
    )
