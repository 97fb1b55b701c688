"""Chooses how to join, by the sizes of the sources and never by a literal, so new literals reuse the code.

The largest input of a group of inner joins streams through one loop that probes all the others. Those are read
from the smallest up, and the keys that each has left filter the scans of all the later ones.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from lantern.queries import kinds
from lantern.queries.columns import Table
from lantern.queries.expressions import Expression, all_of, column, literal, references_of, test
from lantern.queries.indexes import Index, KeySet, has_plain_words
from lantern.queries.plans import Filter, Join, JoinKind, Plan, Project, Scan, Union, extended
from lantern.queries.problems import Trouble
from lantern.queries.sieves import Among
from lantern.queries.sources import Held
from lantern.queries.stages import Probe
from lantern.queries.streams import Stream, may_fail, name_for


class Execution(Protocol):
    def stream(self, plan: Plan, wanted: Collection[str], filters: Sequence[Among] = ()) -> Stream: ...
    def stream_of(self, table: Table) -> Stream: ...
    def size(self, plan: Plan) -> float: ...
    def bound(self, x: Expression) -> Expression: ...


class Key(NamedTuple):
    probed: Expression
    built: Expression
    kind: str = "EqualTo"

    @property
    def built_column(self) -> Expression:
        return column(name_for(self.built), self.built.type)


def keys_among(
    conditions: Iterable[Expression], left: Collection[str], right: Collection[str]
) -> tuple[list[Key], list[Expression]]:
    """Also gives the other conditions."""
    keys, rest = [], []
    for x in conditions:
        is_equality = x.kind in ("EqualTo", "EqualNullSafe") and all(each.references for each in x.arguments)
        for a, b in (x.arguments, x.arguments[::-1]) if is_equality else ():
            if all(name in left for name in a.references) and all(name in right for name in b.references):
                keys.append(Key(a, b, x.kind))
                break
        else:
            rest.append(x)
    return keys, rest


def _filters_from(table: Table, pairs: Iterable[tuple[Expression, Expression]]) -> list[Among]:
    """Each pair is a column elsewhere, and one of the table's that it must equal."""
    plain = [(other, table.columns[own.name]) for other, own in pairs if other.kind == own.kind == "Column"]
    return [Among(other.name, KeySet(keys)) for other, keys in plain if has_plain_words(keys)]


def _indexed(execution: Execution, table: Table, keys: Sequence[Key]) -> tuple[Table, Index]:
    """With a column for each key, and without the rows whose key is null."""
    if computed := {key.built_column.name: key.built for key in keys if key.built.kind != "Column"}:
        table = execution.stream_of(table).extended(computed).table()
    needed = [key.built_column for key in keys if key.kind == "EqualTo"]
    if present := [test("IsNotNull", x) for x in needed if table.columns[x.name].nulls is not None]:
        table = execution.stream_of(table).filtered(present).table()
    columns = [table.columns[key.built_column.name] for key in keys]
    return table, Index(
        [replace(x, nulls=None) if key.kind == "EqualTo" else x for x, key in zip(columns, keys, strict=True)],
        table.length,
    )


def _probing(
    stream: Stream,
    kind: JoinKind,
    keys: Sequence[Key],
    rest: Sequence[Expression],
    built: tuple[Table, Index],
    marker: str | None = None,
) -> Stream:
    stream, found = stream.with_batch_calls([*(key.probed for key in keys), *rest])
    probed, rest = tuple(found[: len(keys)]), found[len(keys) :]
    equalities = [test(key.kind, x, key.built_column) for key, x in zip(keys, probed, strict=True)]
    return stream.probing(Probe(kind, probed, all_of([*equalities, *rest]), built[1].is_unique, marker), *built)


def _holding(table: Table) -> Plan:
    return Scan(Held(table), {name: name for name in table.columns})


def joined(execution: Execution, join: Join, wanted: Collection[str], filters: Sequence[Among]) -> Stream:
    if join.kind == "inner":
        return _InnerJoins(execution, join, wanted, filters).stream()
    conditions = [execution.bound(x) for x in join.conditions]
    needed = {*wanted, *references_of(conditions)}
    if join.kind == "full":
        return _fully_joined(execution, replace(join, conditions=tuple(conditions)), needed).only(wanted)
    left, filters = join.left, [x for x in filters if x.field in join.left.types]
    keys, rest = keys_among(conditions, left.types, join.right.types)
    pairs, to_right = [(key.probed, key.built) for key in keys if key.kind == "EqualTo"], []
    if pairs and 2 * execution.size(join.right) >= (size := execution.size(left)):
        table = execution.stream(left, needed, filters).table()
        left, filters = _holding(table), []
        to_right = _filters_from(table, (pair[::-1] for pair in pairs)) if table.length < size else []
    right, rest = execution.stream(join.right, needed, to_right).with_batch_calls(rest)  # type: ignore[assignment]
    table = right.table()
    if join.kind == "anti" and not keys and len(rest) == 1 and (key := _null_aware_key(rest[0], join)):
        return _not_in(execution, execution.stream(left, needed, filters), key, table).only(wanted)
    stream = execution.stream(left, needed, [*filters, *(_filters_from(table, pairs) if join.kind == "semi" else ())])
    marker, built = join.marker.name if join.marker else None, _indexed(execution, table, keys)
    if join.is_single and not built[1].is_unique:
        raise Trouble("a scalar subquery may give more than one row")
    return _probing(stream, join.kind, keys, rest, built, marker).only(wanted)


def _null_aware_key(x: Expression, join: Join) -> Key | None:
    """Catalyst writes `NOT IN` as `a = b OR isnull(a = b)`."""
    if x.kind != "Or" or x.arguments[0].kind != "EqualTo" or x.arguments[1:] != (test("IsNull", x.arguments[0]),):
        return None
    keys, _ = keys_among(x.arguments[:1], join.left.types, join.right.types)
    return keys[0] if keys else None


def _not_in(execution: Execution, stream: Stream, key: Key, table: Table) -> Stream:
    if not table.length:
        return stream
    built = _indexed(execution, table, [key])
    if built[0].length < table.length:
        return stream.filtered([literal(False, kinds.BOOLEAN)])
    return _probing(stream.filtered([test("IsNotNull", key.probed)]), "anti", [key], [], built)


def _fully_joined(execution: Execution, join: Join, needed: Collection[str]) -> Stream:
    left, right = (_holding(execution.stream(side, needed).table()) for side in (join.left, join.right))
    unmatched = extended(
        Join("anti", right, left, join.conditions), {name: literal(None, type) for name, type in left.types.items()}
    )
    return execution.stream(Union((Join("left", left, right, join.conditions), unmatched)), needed)


def _flattened(plan: Plan) -> tuple[tuple[Plan, ...], tuple[Expression, ...]]:
    """The inputs and conditions of a group of inner joins."""
    inner = plan
    while isinstance(inner, Project) and all(
        x.kind == "Column" and x.name == name for name, x in inner.columns.items()
    ):
        inner = inner.child
    if not (isinstance(inner, Join) and inner.kind == "inner"):
        return (plan,), ()
    (left, left_conditions), (right, right_conditions) = _flattened(inner.left), _flattened(inner.right)
    names = [name for each in (*left, *right) for name in each.types]
    if len(set(names)) < len(names):  # a projection hides a column that both sides have
        return (inner.left, inner.right), inner.conditions
    return (*left, *right), (*left_conditions, *right_conditions, *inner.conditions)


@dataclass
class _InnerJoins:
    execution: Execution
    join: Join
    wanted: Collection[str]
    filters: Sequence[Among]

    def __post_init__(self) -> None:
        inputs, conditions = _flattened(self.join)
        self.inputs = sorted(inputs, key=self.execution.size)
        self.classes: list[list[Expression]] = []  # of columns that are equal
        self.conditions: list[Expression] = []  # the others
        for x in map(self.execution.bound, conditions):
            if x.kind == "EqualTo" and all(each.kind == "Column" for each in x.arguments) and len(x.references) == 2:
                met = [each for each in self.classes if x.arguments[0] in each or x.arguments[1] in each]
                merged = list(dict.fromkeys([*(member for each in met for member in each), *x.arguments]))
                self.classes = [*(each for each in self.classes if each not in met), merged]
            else:
                self.conditions.append(x)
        self.needed = {*self.wanted, *references_of(self.conditions), *(x.name for each in self.classes for x in each)}

    def stream(self) -> Stream:
        filters, tables = self._with_equals(self.filters), []
        for plan in self.inputs[:-1]:
            tables.append(table := self._scanned(plan, filters).table())
            if table.length < self.execution.size(plan):
                own = (x for each in self.classes for x in each if x.name in table.columns)
                filters += self._with_equals(_filters_from(table, ((x, x) for x in own)))
        stream, conditions = self._scanned(self.inputs[-1], filters), self.conditions
        while tables:
            position, keys, conditions, built = self._next(stream, tables, conditions)
            del tables[position]
            stream = _probing(stream, "inner", keys, [], built)
            # One that may fail waits for the last join, since Spark may have dropped the row by then.
            ready = [x for x in conditions if x.references <= stream.types.keys() and not (tables and may_fail(x))]
            stream, conditions = stream.filtered(ready), [x for x in conditions if x not in ready]
        return stream.only(self.wanted)

    def _with_equals(self, filters: Sequence[Among]) -> list[Among]:
        names = [[x.name for x in each] for each in self.classes]
        return [
            x._replace(field=name)
            for x in filters
            for name in next((each for each in names if x.field in each), [x.field])
        ]

    def _scanned(self, plan: Plan, filters: Sequence[Among]) -> Stream:
        members = ([x for x in each if x.name in plan.types] for each in self.classes)
        if equalities := tuple(test("EqualTo", own[0], x) for own in members for x in own[1:]):
            plan = Filter(plan, equalities)
        return self.execution.stream(plan, self.needed, [x for x in filters if x.field in plan.types])

    def _next(
        self, stream: Stream, tables: list[Table], conditions: list[Expression]
    ) -> tuple[int, list[Key], list[Expression], tuple[Table, Index]]:
        """The smallest input that gives each row at most one match, or else the one that gives the fewest."""
        options = []
        for position, table in enumerate(tables):
            keys, rest = keys_among(conditions, stream.types, table.columns)
            for members in self.classes:
                sides = [[x for x in members if x.name in names] for names in (stream.types, table.columns)]
                keys += [Key(sides[0][0], sides[1][0])] if all(sides) else []
            options.append((position, keys, rest, table))
        tried = []
        for position, keys, rest, table in [x for x in options if x[1]] or options:
            tried.append((position, keys, rest, built := _indexed(self.execution, table, keys)))
            if built[1].is_unique:
                return tried[-1]
        return min(tried, key=lambda option: option[3][1].fan_out)
