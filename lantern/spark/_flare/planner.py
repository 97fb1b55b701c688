"""Reads Catalyst's optimised plan. An operator that the engine lacks becomes a scan of what Spark computes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping

from pyspark.sql import SparkSession

from lantern.queries import kinds
from lantern.queries.columns import Table
from lantern.queries.explaining import expressions_of, scans_of
from lantern.queries.expressions import Expression, call, column, conjuncts, literal, test
from lantern.queries.grouping import aggregated
from lantern.queries.lowering import tried
from lantern.queries.plans import (
    Aggregate,
    Filter,
    Join,
    JoinKind,
    Limit,
    Ordering,
    Plan,
    Project,
    Scan,
    Sort,
    Union,
    columns_of,
    extended,
    limited,
)
from lantern.queries.problems import NotNative
from lantern.queries.sources import Counting, Held
from lantern.queries.streams import batch_calls_in
from lantern.queries.values import require_comparable
from lantern.spark._budgets import driver_budget
from lantern.spark._flare.caches import Cached, Context
from lantern.spark._flare.executors import OnExecutors, holds_remote_rows, is_remote
from lantern.spark._flare.expressions import ExpressionReader, name_of
from lantern.spark._flare.files import file_scan
from lantern.spark._flare.generators import generated
from lantern.spark._flare.handover import FromSpark, Local
from lantern.spark._flare.java import Java, items
from lantern.spark._flare.windows import windowed

_JOINS: dict[str, JoinKind] = {
    "Inner": "inner",
    "Cross": "inner",
    "LeftOuter": "left",
    "LeftSingle": "left",
    "FullOuter": "full",
    "LeftSemi": "semi",
    "LeftAnti": "anti",
}
# These only say where Spark puts rows, or drop some early that a later operator drops.
_PLACING = {"Repartition", "RepartitionByExpression", "RebalancePartitions", "LocalLimit", "WindowGroupLimit"}
_STORED = {"LogicalRelation": "files", "InMemoryRelation": "a cached table"}
_BLIND_TO_PARTITIONS = {
    "Project",
    "Filter",
    "Join",
    "Aggregate",
    "Expand",
    "Window",
    "Generate",
    "ArrowEvalPython",
    "BatchEvalPython",
}
_IN_SPARKS_MEMORY = {"LogicalRDD", "ExternalRDD"}


class Planner:
    def __init__(self, session: SparkSession, context: Context, outgrown: Mapping[str, str]) -> None:
        """`outgrown` has the kinds of operators that have not fitted in the driver, each with how it showed."""
        self.session, self.context, self._outgrown = session, context, outgrown
        self.names = (f"_{n}" for n in itertools.count())
        self._driver_budget = None if context.java.isLocal() else driver_budget(session)
        self._definitions: dict[int, Plan] = {}  # of common table expressions

    def read(self, node: Java) -> Plan:
        kind, nodes = node.nodeName(), items(node.children())
        if kind == "WithCTE":
            for definition in nodes[:-1]:
                self._definitions[definition.id()] = self.read(definition.child())
            return self.read(nodes[-1])
        if remote := self._on_executors(node, kind, nodes):
            return remote
        children = list(map(self.read, nodes))
        reader = ExpressionReader({name: type for child in children for name, type in child.types.items()}, self.read)
        try:
            if kind in _PLACING:
                return children[0]
            method: Callable[..., Plan] | None = getattr(self, f"_{kind}", None)
            if method is None and kind not in _IN_SPARKS_MEMORY:
                raise NotNative(
                    "the engine has no such operator" if nodes else "the engine has no reader for this source"
                )
            plan = method(node, reader, *children) if method else _scan(FromSpark(self.session, node, "an RDD", None))
            for made in _made_for(plan, children):
                self._check(made)
        except NotNative as problem:
            return self._in_spark(node, kind, str(problem), list(zip(nodes, children, strict=True)))
        return plan

    def _on_executors(self, node: Java, kind: str, children: list[Java]) -> Plan | None:
        """A scan that is too large for the driver. Spark's reader takes the filter too, so that it can skip files."""
        leaf = children[0] if kind == "Filter" and node.subqueries().isEmpty() else node
        if not leaf.children().isEmpty() or leaf.nodeName() not in _STORED:
            return None
        return _scan(OnExecutors(self.session, node, _STORED[leaf.nodeName()], None)) if self._is_large(leaf) else None

    def _is_large(self, node: Java) -> bool:
        """Spark gives the greatest number for a size that it does not know."""
        sizes = (int(str(leaf.stats().sizeInBytes())) for leaf in items(node.collectLeaves()))
        return self._driver_budget is not None and any(self._driver_budget < size < 1 << 62 for size in sizes)

    def _check(self, plan: Plan) -> None:
        for x in expressions_of(plan):
            tried(x)
        if (reason := self._outgrown.get(type(plan).__name__)) and holds_remote_rows(plan):
            raise NotNative(f"it needs a shuffle: {reason}")

    def _in_spark(self, node: Java, kind: str, reason: str, inputs: list[tuple[Java, Plan]]) -> Plan:
        """An input is worth moving to Spark if it is likely to be small, or is on the executors already."""
        is_movable = kind in _BLIND_TO_PARTITIONS and node.deterministic()
        natives = [
            (x, plan)
            for x, plan in inputs
            if is_movable and (_is_reduced(plan) or is_remote(plan)) and len(plan.types) == x.output().size()
        ]
        others = [plan for x, plan in inputs if (x, plan) not in natives]
        below = [x.source.description() for plan in others for x in scans_of(plan) if x.source.reason]
        label = kind + " and its input" * bool(others)
        is_small = bool(inputs) and all(_is_reduced(plan) for _, plan in inputs)
        source = OnExecutors if not is_small and self._is_large(node) else FromSpark
        return _scan(source(self.session, node, label, "; ".join([reason, *below]), natives))

    def _LocalRelation(self, node: Java, reader: ExpressionReader) -> Plan:
        return _scan(Local(self.session, node, "local data", None))

    def _InMemoryRelation(self, node: Java, reader: ExpressionReader) -> Plan:
        return _scan(Cached(self.session, node, self.context))

    def _LogicalRelation(self, node: Java, reader: ExpressionReader) -> Plan:
        return file_scan(self.session, node)

    def _OneRowRelation(self, node: Java, reader: ExpressionReader) -> Plan:
        return Scan(Held(Table({}, 1)), {})

    def _Range(self, node: Java, reader: ExpressionReader) -> Plan:
        numbers = range(node.start(), node.end(), node.step())
        if numbers[1 << 40 :]:
            raise NotNative("the range is too long")
        return Scan(Counting(numbers), {name_of(node.output().head()): "id"})

    def _CTERelationRef(self, node: Java, reader: ExpressionReader) -> Plan:
        return _renamed(self._definitions[node.cteId()], items(node.output()))

    def _Project(self, node: Java, reader: ExpressionReader, child: Plan) -> Plan:
        return Project(child, _named(node.projectList(), reader))

    def _Filter(self, node: Java, reader: ExpressionReader, child: Plan) -> Plan:
        return Filter(child, tuple(conjuncts(reader.read(node.condition()))))

    def _ArrowEvalPython(self, node: Java, reader: ExpressionReader, child: Plan) -> Plan:
        return extended(
            child, dict(zip(map(name_of, items(node.resultAttrs())), map(reader.read, items(node.udfs())), strict=True))
        )

    _BatchEvalPython = _ArrowEvalPython

    def _Join(self, node: Java, reader: ExpressionReader, left: Plan, right: Plan) -> Plan:
        how, condition = node.joinType(), node.condition()
        kind, conditions = (
            how.toString(),
            tuple(conjuncts(reader.read(condition.get()))) if condition.isDefined() else (),
        )
        if kind.startswith("ExistenceJoin"):
            join = Join("exists", left, right, conditions, column(name_of(how.exists()), kinds.BOOLEAN))
        elif kind == "RightOuter":
            join = Join("left", right, left, conditions)
        elif kind in _JOINS:
            join = Join(_JOINS[kind], left, right, conditions, is_single=kind == "LeftSingle")
        else:
            raise NotNative(f"a join of the kind {kind} is not supported")
        if left.types.keys() & right.types.keys():
            raise NotNative("both sides of the join have the same column")
        for x in (x for whole in conditions for x in batch_calls_in(whole) if join.kind != "inner"):
            if not any(x.references <= side.types.keys() for side in (left, right)):
                raise NotNative(f"{x.kind} takes columns of both sides, in the condition of a {join.kind} join")
        return Project(join, {**columns_of(left), **columns_of(right)}) if kind == "RightOuter" else join

    def _Aggregate(self, node: Java, reader: ExpressionReader, child: Plan) -> Plan:
        keys = tuple(map(reader.read, items(node.groupingExpressions())))
        plan = aggregated(child, keys, _named(node.aggregateExpressions(), reader), self.names)
        assert isinstance(plan, Project)
        if any(not x.references <= plan.child.types.keys() for x in plan.columns.values()):
            raise NotNative("a result spells a key otherwise than GROUP BY does")
        return plan

    def _Expand(self, node: Java, reader: ExpressionReader, child: Plan) -> Plan:
        """Each row is joined with the numbers of the projections, as for ROLLUP and CUBE."""
        rows = [list(map(reader.read, items(projection))) for projection in items(node.projections())]
        number, columns = column(next(self.names), kinds.LONG), dict[str, Expression]()
        for attribute, options in zip(items(node.output()), zip(*rows, strict=True), strict=True):
            cases = [
                x
                for n, each in enumerate(options[:-1])
                if each != options[-1]
                for x in (test("EqualTo", number, literal(n, kinds.LONG)), each)
            ]
            columns[name_of(attribute)] = (
                call("CaseWhen", options[0].type, *cases, options[-1]) if cases else options[0]
            )
        return Project(Join("left", child, Scan(Counting(range(len(rows))), {number.name: "id"}), ()), columns)

    def _Sort(self, node: Java, reader: ExpressionReader, child: Plan) -> Plan:
        if not getattr(node, "global")():
            raise NotNative("it sorts within Spark's partitions")
        order, computed = [], dict[str, Expression]()
        for each in items(node.order()):
            require_comparable((key := reader.read(each.child())).type)
            name = key.name if key.kind == "Column" else next(self.names)
            computed |= {} if key.kind == "Column" else {name: key}
            order.append(Ordering(name, not each.isAscending(), each.nullOrdering().sql() == "NULLS FIRST"))
        plan = Sort(extended(child, computed), tuple(order))
        return Project(plan, columns_of(child)) if computed else plan

    def _GlobalLimit(self, node: Java, reader: ExpressionReader, child: Plan) -> Plan:
        return limited(child, node.limitExpr().value())

    def _Offset(self, node: Java, reader: ExpressionReader, child: Plan) -> Plan:
        return Limit(child, node.offsetExpr().value(), None)

    def _Union(self, node: Java, reader: ExpressionReader, *parts: Plan) -> Plan:
        outputs = items(node.output())
        return Union(tuple(_renamed(part, outputs) for part in parts))

    def _Window(self, node: Java, reader: ExpressionReader, child: Plan) -> Plan:
        return windowed(node, child, reader, self.names, str(self.session.conf.get("spark.sql.session.timeZone")))

    def _Generate(self, node: Java, reader: ExpressionReader, child: Plan) -> Plan:
        return generated(node, child, reader, self.names)


def _scan(source: FromSpark) -> Plan:
    return Scan(source, source.fields, tuple(plan for _, plan in source.natives))


def _named(expressions: Java, reader: ExpressionReader) -> dict[str, Expression]:
    return {name_of(x): reader.read(x) for x in items(expressions)}


def _renamed(plan: Plan, attributes: list[Java]) -> Plan:
    if len(attributes) != len(plan.types):
        raise NotNative("a column is repeated, or has a type that is not supported")
    return Project(plan, dict(zip(map(name_of, attributes), columns_of(plan).values(), strict=True)))


def _is_reduced(plan: Plan) -> bool:
    if isinstance(plan, Aggregate | Limit) or (isinstance(plan, Sort) and plan.limit is not None):
        return not any(x.source.reason and not x.inputs for x in scans_of(plan))
    return bool(plan.children) and all(map(_is_reduced, plan.children))


def _made_for(plan: Plan, inputs: list[Plan]) -> list[Plan]:
    """The operators that one of Catalyst's has become."""
    return [] if plan in inputs else [plan, *(x for child in plan.children for x in _made_for(child, inputs))]
