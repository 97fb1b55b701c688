"""`flare`."""

from __future__ import annotations

import contextvars
import functools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, Row
from pyspark.sql.classic.dataframe import DataFrame as ClassicFrame
from pyspark.sql.types import DoubleType, FloatType, StructField, StructType

from lantern.errors import CompileError
from lantern.queries import kinds, memory
from lantern.queries.arrow import array_of
from lantern.queries.columns import Column, Table
from lantern.queries.execution import Execution
from lantern.queries.explaining import Explanation, parts_of, scans_of
from lantern.queries.expressions import Fold, literal
from lantern.queries.gradients import value_and_gradient
from lantern.queries.plans import Aggregate, Plan, Project, Scan, Sort, limited
from lantern.queries.problems import NotNative, TooLarge, Trouble
from lantern.spark._flare.caches import Context, Uncached
from lantern.spark._flare.executors import holds_remote_rows, troubles_of_tasks
from lantern.spark._flare.expressions import name_of
from lantern.spark._flare.handover import FromSpark, arrow_schema, current_frame
from lantern.spark._flare.java import frame_of, items
from lantern.spark._flare.planner import Planner
from lantern.spark._flare.results import pandas_of, rows_of
from lantern.spark._flare.settings import Settings
from lantern.spark._flare.udfs import udfs_in

if TYPE_CHECKING:
    import pandas

T = TypeVar("T")


def flare(frame: DataFrame, strict: bool = False) -> Query:
    """Plans a DataFrame's query for Lantern's engine. With `strict`, it refuses to leave any operator to Spark."""
    if not isinstance(frame, ClassicFrame):
        found = (
            "one of Spark Connect, whose plan is on the server"
            if isinstance(frame, DataFrame)
            else type(frame).__name__
        )
        raise TypeError(f"flare takes a DataFrame of a classic Spark session, not {found}")
    if frame.isStreaming:
        raise ValueError("flare takes no streaming DataFrame; call it on each batch, in `foreachBatch`")
    return Query(frame, strict)


class Query:
    """A planned query. Each method that gives rows runs it afresh, on the files and the models as they are then."""

    def __init__(self, frame: DataFrame, strict: bool) -> None:
        self._frame, self._is_strict, self._session = frame, strict, frame.sparkSession
        self._context, self._setback = Context(self._session), ""
        self._outgrown: dict[str, str] = {}
        self._plan_from(frame)

    def _plan_from(self, frame: DataFrame) -> None:
        self._node = node = frame._jdf.queryExecution().optimizedPlan()
        self._settings, self._names = Settings.of(self._session), list(map(name_of, items(node.output())))
        try:
            self._settings.require_honoured()
            self._plan = Planner(self._session, self._context, self._outgrown).read(node)
            if not self._plan.types.keys() >= set(self._names):
                raise NotNative("the result has a column whose type is not supported")
            if not self._names:
                raise NotNative("the result has no columns")
            if sum(isinstance(x.source, FromSpark) and x.source.is_random for x in scans_of(self._plan)) > 1:
                raise NotNative("several of its parts are random, and Spark may give them the same rows")
        except NotNative as problem:
            self._plan = Scan(source := FromSpark(self._session, node, "the whole query", str(problem)), source.fields)
        self._sources = list({x.source: None for x in scans_of(self._plan)})
        self._refuse_if_strict("; ".join(x.description() for x in self._sources if x.reason))

    def _anew(self) -> DataFrame:
        """The same query, for which Spark will look again at what is cached."""
        return frame_of(self._session, self._frame._jdf.queryExecution().analyzed())

    def _refuse_if_strict(self, reason: str) -> None:
        if self._is_strict and reason:
            raise CompileError(
                f"this query is not wholly native: {reason}", "rewrite that part, or leave out `strict=True`", []
            )

    @property
    def native(self) -> bool:
        """Whether no operator is left to Spark, by the plan or in the last run."""
        return not self._setback and not any(source.reason for source in self._sources)

    def explain(self) -> None:
        """Prints the pipelines, and each operator that is left to Spark with the reason."""
        labels = {number: name for name, number in re.findall(r"(\w+)#(\d+)", self._node.treeString())}
        print(Explanation(self._plan, labels))
        if self._setback:
            print(f"In the last run Spark ran the whole query, since {self._setback}")

    def _prepared(self, run: Callable[[], T]) -> T:
        def within() -> T:
            self._context.drop_uncached()
            memory.limit_to(self._settings.memory)
            try:
                for source in self._sources:
                    source.refresh()
            except Uncached:
                self._plan_from(self._anew())
                return within()
            return run()

        return contextvars.copy_context().run(within)

    def _answer(
        self, plan_for: Callable[[Plan], Plan], from_table: Callable[[Table], T], from_spark: Callable[[DataFrame], T]
    ) -> T:
        """Spark judges what the engine cannot, and so raises its own errors."""
        self._setback = ""
        try:
            if isinstance(self._plan, Scan) and isinstance(source := self._plan.source, FromSpark) and source.reason:
                with troubles_of_tasks():
                    return from_spark(self._prepared(source.frame).toDF(*self._frame.columns))
            table = self._prepared(lambda: Execution().table(plan_for(self._plan)))
        except (Trouble, NotNative, MemoryError, RecursionError) as problem:
            if isinstance(problem, TooLarge) and self._leaves_shuffles_to_spark(problem):
                return self._answer(plan_for, from_table, from_spark)
            self._setback = str(problem) or "there is not enough memory"
            may_be_an_error = isinstance(problem, Trouble) and not isinstance(problem, TooLarge)
        else:
            return from_table(table)
        return self._answer_of_spark(from_spark, may_be_an_error)

    def _answer_of_spark(self, from_spark: Callable[[DataFrame], T], may_be_an_error: bool) -> T:
        """Even under `strict`, an error that Spark finds in the data comes before the refusal."""
        if not may_be_an_error:
            self._refuse_if_strict(self._setback)
        plan = self._node if udfs_in(self._node) else self._anew()._jdf.queryExecution().withCachedData()
        answer = from_spark(current_frame(self._session, plan).toDF(*self._frame.columns))
        self._refuse_if_strict(self._setback)
        return answer

    def _leaves_shuffles_to_spark(self, problem: TooLarge) -> bool:
        """Plans again, if operators of this kind hold rows that could stay on the executors."""
        holders = {type(x).__name__ for x in parts_of(self._plan) if holds_remote_rows(x)}
        if self._is_strict or problem.operator not in holders or problem.operator in self._outgrown:
            return False
        self._outgrown[problem.operator] = str(problem)
        self._plan_from(self._anew())
        return True

    def _columns(self, table: Table) -> list[Column]:
        return [table.columns[name] for name in self._names]

    def collect(self) -> list[Row]:
        """Runs the query, and gives all its rows, as `DataFrame.collect` does."""

        def rows(table: Table) -> list[Row]:
            return rows_of(self._columns(table), table.length, self._frame.schema, self._settings.binary_as_bytes)

        return self._answer(_as_it_is, rows, lambda frame: frame.collect())

    def count(self) -> int:
        """The number of rows. As in Spark, columns that do not decide it are not computed."""

        def counting(plan: Plan) -> Plan:
            return Aggregate(_unordered(plan), {}, (Fold("count", (literal(1, kinds.LONG),), ("count",)),))

        return self._answer(counting, lambda table: int(table.columns["count"].values[0]), lambda frame: frame.count())

    def toArrow(self) -> pa.Table:
        """Runs the query, and gives its result as an Arrow table. This is the quickest way to get many rows."""
        return self._answer(_as_it_is, self._as_arrow, lambda frame: frame.toArrow())

    def _as_arrow(self, table: Table) -> pa.Table:
        schema = arrow_schema(self._frame)
        return pa.table(
            [array_of(x).cast(field.type) for x, field in zip(self._columns(table), schema, strict=True)], schema=schema
        )

    def toPandas(self) -> pandas.DataFrame:
        """Runs the query, and gives its result as a pandas DataFrame, with the dtypes that Spark would give it."""
        if self._session.conf.get("spark.sql.execution.arrow.pyspark.enabled") != "true":
            return self.toDF().toPandas()
        return self._answer(
            _as_it_is, lambda table: pandas_of(self._as_arrow(table), self._frame), lambda frame: frame.toPandas()
        )

    def toDF(self) -> DataFrame:
        """The result, as a DataFrame of local rows."""
        return self._answer(_as_it_is, self._as_frame, lambda frame: frame)

    def _as_frame(self, table: Table) -> DataFrame:
        schema = StructType(
            [StructField(f"c{n}", x.dataType, x.nullable, x.metadata) for n, x in enumerate(self._frame.schema)]
        )
        rows = self._as_arrow(table).rename_columns(schema.names)
        return self._session.createDataFrame(rows, schema).toDF(*self._frame.columns)

    def show(self, n: int = 20, truncate: bool | int = True, vertical: bool = False) -> None:
        """Runs the query for its first `n` rows, and prints them as `DataFrame.show` does."""

        def text_of(frame: Any) -> str:
            return frame._show_string(n, truncate, vertical)

        first = functools.partial(limited, count=max(n, 0) + 1)
        print(self._answer(first, lambda table: text_of(self._as_frame(table)), text_of))

    def value_and_grad(self, model: Any) -> tuple[float, Any]:
        """The result, which is one floating-point number, and its gradient for the `model` that its udfs read."""
        if len(self._names) != 1 or not isinstance(self._frame.schema[0].dataType, FloatType | DoubleType):
            raise TypeError(
                f"a gradient needs a result of one floating-point column, not {self._frame.schema.simpleString()}"
            )
        try:
            for source in self._sources:
                if isinstance(source, FromSpark) and udfs_in(source.node):
                    raise NotNative(f"a derivative cannot pass through Spark, and {source.description()}")
            return self._prepared(lambda: value_and_gradient(self._plan, self._names[0], model))
        except NotNative as problem:
            raise CompileError(
                f"this query has no gradient: {problem}", "move that step into the udf, or ahead of it", []
            ) from None
        except TooLarge as problem:
            raise MemoryError(f"this query is too large for a gradient: {problem}") from None
        except Trouble as problem:
            reason = str(problem)
        self.collect()  # Spark raises its error, if it is one
        raise CompileError(f"this query has no gradient: {reason}", "filter that row out", [])


def _as_it_is(plan: Plan) -> Plan:
    return plan


def _unordered(plan: Plan) -> Plan:
    if isinstance(plan, Project):
        return _unordered(plan.child)
    return plan.child if isinstance(plan, Sort) and plan.limit is None else plan
