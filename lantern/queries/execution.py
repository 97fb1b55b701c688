"""One run of a plan. It keeps nothing for the next."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from lantern.queries import expressions, functions, kinds  # noqa: F401  (it declares them)
from lantern.queries.arrow import array_of
from lantern.queries.columns import Column, Table, concatenated
from lantern.queries.expressions import Expression, column, literal, references_of
from lantern.queries.indexes import Index
from lantern.queries.joins import joined
from lantern.queries.loops import Recorder
from lantern.queries.plans import Aggregate, Filter, Join, Limit, Plan, Project, Scan, Sort, Transform, Union
from lantern.queries.problems import TooLarge, Trouble
from lantern.queries.sieves import Among
from lantern.queries.sorting import sorted_table
from lantern.queries.stages import Probe
from lantern.queries.streams import Chained, Stream

_GROUPS_FOR_A_ROW = 0.9  # a guess, which only has to put an aggregate before a scan of the same table


class Execution:
    def __init__(self, recorder: Recorder | None = None) -> None:
        self.recorder = recorder
        self._scalars: dict[Plan, Column] = {}
        self._sizes: dict[Plan, float] = {}

    def table(self, plan: Plan, wanted: Collection[str] | None = None) -> Table:
        return self.stream(plan, plan.types if wanted is None else wanted).table()

    def stream_of(self, table: Table) -> Stream:
        return Stream.of(table, self.recorder)

    def size(self, plan: Plan) -> float:
        """Its rows, if no condition dropped any."""
        if plan not in self._sizes:
            self._sizes[plan] = self._estimate(plan)
        return self._sizes[plan]

    def _estimate(self, plan: Plan) -> float:
        sizes = list(map(self.size, plan.children))
        match plan:
            case Scan():
                return plan.source.size()
            case Aggregate():
                return sizes[0] * _GROUPS_FOR_A_ROW if plan.keys else 1
            case Limit(stop=int(most)) | Sort(limit=int(most)):
                return min(sizes[0], most)
            case Join(kind="inner" | "left" | "full"):
                return max(sizes)
        return sum(sizes) if isinstance(plan, Union) else sizes[0]

    def stream(self, plan: Plan, wanted: Collection[str], filters: Sequence[Among] = ()) -> Stream:
        """It has those of its columns that are wanted. It may drop the rows that fail a filter, or keep them."""
        try:
            return self._stream(plan, wanted, filters)
        except TooLarge as problem:
            problem.operator = problem.operator or type(plan).__name__
            raise

    def _stream(self, plan: Plan, wanted: Collection[str], filters: Sequence[Among]) -> Stream:
        match plan:
            case Scan():
                scan = Stream(plan.source, plan.fields, plan.types, self.recorder)
                return scan.sifted(filters).only(wanted)
            case Filter():
                below, conditions = self._pruned(plan.child, [self.bound(x) for x in plan.conditions])
                return (
                    self.stream(below, {*wanted, *references_of(conditions)}, filters).filtered(conditions).only(wanted)
                )
            case Project():
                return self._projected(plan, wanted, filters)
            case Join():
                return joined(self, plan, wanted, filters)
            case Union() if not self.recorder:
                parts = Chained([self.stream(part, wanted, filters) for part in plan.parts])
                return Stream(parts, {name: name for name in parts.types}, parts.types, None)
            case Transform(is_by_batch=True):
                child = self.stream(plan.child, {*wanted, *plan.reads})
                return child.then(functools.partial(_gathered_for, plan.run), {**child.types, **plan.adds}).only(wanted)
        return self.stream_of(self._whole(plan, wanted, filters)).only(wanted)

    def _pruned(self, plan: Plan, conditions: list[Expression]) -> tuple[Plan, list[Expression]]:
        """As in Spark, conditions on partition columns go before all others. Also gives those that are left."""
        if not isinstance(plan, Scan):
            return plan, conditions
        table = plan.source.partitions()
        table = table.named({name: field for name, field in plan.fields.items() if field in table.columns})
        if not (own := [x for x in conditions if x.references and x.references <= table.columns.keys()]):
            return plan, conditions
        numbered = Table({**table.columns, "number": Column(kinds.LONG, np.arange(table.length))}, table.length)
        kept = self.stream_of(numbered).filtered(own).only(["number"]).table().columns["number"].values
        return replace(plan, source=plan.source.within(set(kept.tolist()))), [x for x in conditions if x not in own]

    def _whole(self, plan: Plan, wanted: Collection[str], filters: Sequence[Among]) -> Table:
        match plan:
            case Aggregate():
                keys = {name: self.bound(x) for name, x in plan.keys.items()}
                used = [fold for fold in plan.folds if any(name in wanted for name in fold.outputs)]
                tracked: dict[str, Column] = {}
                folds = [fold._replace(inputs=tuple(self.bound(x, tracked) for x in fold.inputs)) for fold in used]
                needed = references_of([*keys.values(), *(x for fold in folds for x in fold.inputs)])
                child = self.stream(plan.child, needed, _passed_through(filters, keys))
                return _with_row(child, tracked).aggregated(keys, folds)
            case Sort():
                child = self.stream(
                    plan.child, {*wanted, *(x.name for x in plan.order)}, filters if plan.limit is None else ()
                )
                ordered = functools.partial(sorted_table, order=plan.order, limit=plan.limit)
                return ordered((child if plan.limit is None else child.then(ordered, child.types)).table())
            case Limit():
                table = self.stream(plan.child, wanted).table(plan.stop)
                return table.slice(plan.start, table.length if plan.stop is None else plan.stop)
            case Union():
                return concatenated([self.stream(part, wanted, filters).table() for part in plan.parts])
            case Transform():
                return plan.run(self.table(plan.child, {*wanted, *plan.reads}))
        raise TypeError(plan)

    def _projected(self, plan: Project, wanted: Collection[str], filters: Sequence[Among]) -> Stream:
        tracked: dict[str, Column] = {}
        columns = {name: self.bound(x, tracked) for name, x in plan.columns.items() if name in wanted}
        stream = self.stream(plan.child, references_of(columns.values()), _passed_through(filters, plan.columns))
        return _with_row(stream, tracked).projected(columns)

    def bound(self, x: Expression, tracked: dict[str, Column] | None = None) -> Expression:
        """With its scalar subqueries as literals. One that has a derivative becomes a column of `tracked` instead."""

        def value_of(part: Expression) -> Expression | None:
            if part.kind != "Subquery":
                return None if "Subquery" in part.kinds else part
            found = self._scalar(part.option("plan"))
            if found.origins is None or tracked is None:
                return _literal_of(found)
            tracked[name := part.digest] = found
            return column(name, part.type)

        return x.rewritten(value_of)

    def _scalar(self, plan: Plan) -> Column:
        if plan not in self._scalars:
            table = self.stream(plan, plan.types).table(2)
            if table.length > 1:
                raise Trouble("a scalar subquery gives more than one row")
            (found,) = table.columns.values()
            self._scalars[plan] = found if table.length else found.take(np.full(1, -1, np.int32), may_miss=True)
        return self._scalars[plan]


def _with_row(stream: Stream, row: Mapping[str, Column]) -> Stream:
    return (
        stream.probing(Probe("inner", (), expressions.TRUE, True, None), Table(row, 1), Index([], 1)) if row else stream
    )


def _literal_of(found: Column) -> Expression:
    if found.nulls is not None and found.nulls[0]:
        return literal(None, found.type)
    if kinds.is_coded(found.type):
        scalar = array_of(found)[0]
        return literal(scalar.as_py() if found.type == kinds.STRING else scalar, found.type)
    value = found.values[0].item()
    return literal(value if found.high is None else (int(found.high[0]) << 64) + value % 2**64, found.type)


def _passed_through(filters: Sequence[Among], columns: Mapping[str, Expression]) -> list[Among]:
    return [
        x._replace(field=columns[x.field].name)
        for x in filters
        if x.field in columns and columns[x.field].kind == "Column"
    ]


def _gathered_for(run: Callable[[Table], Table], batch: Table) -> Table:
    return run(batch.gathered())
