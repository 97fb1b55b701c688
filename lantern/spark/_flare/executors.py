"""Runs a pipeline where its rows are, when they are too many for the driver."""

from __future__ import annotations

import contextlib
import functools
import pickle
import re
from collections.abc import Callable, Generator, Iterator

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql.functions import lit
from pyspark.sql.types import StructType

from lantern.queries import memory
from lantern.queries.arrow import array_of, table_of
from lantern.queries.columns import Table, concatenated
from lantern.queries.kinds import Types
from lantern.queries.plans import Aggregate, Join, Limit, Plan, Scan, Sort, Transform
from lantern.queries.problems import TooLarge, Trouble
from lantern.queries.streams import Stream
from lantern.queries.work import Work
from lantern.spark._flare.handover import FromSpark, arrow_parts, arrow_schema, numbered, schema_of
from lantern.spark._flare.java import Java, copy_of, frame_of
from lantern.spark._pickling import dumps
from lantern.spark._tasks import use_the_tasks_cores

Encoder = Callable[[Table], pa.RecordBatch]
BATCH_ROWS = 1 << 18
_MARK = "Only Spark can go on, since "  # begins the message of a task's trouble, which reaches the driver as text


class OnExecutors(FromSpark):
    """Spark's tasks compute it and run the compiled loops, with a copy of each table that those join."""

    def description(self) -> str:
        return super().description() + ", and the loop runs on the executors"

    def results(self, work: Work, count: int, is_cut_short: bool) -> Generator[Table]:
        is_empty = True
        with troubles_of_tasks():
            if not work.steps and not work.sieve.tests:
                yield from super().results(work, count, is_cut_short)
                return
            for part in arrow_parts(self._mapped(work, _pickled, "part binary"), count if is_cut_short else 1):
                for result in part()["part"]:
                    is_empty = False
                    yield pickle.loads(result.as_py())
        if is_empty:
            types = self._read_by(work)
            yield work(lambda: table_of(pa.schema(types.items()).empty_table(), types))

    def _read_by(self, work: Work) -> Types:
        return {name: self.types[name] for name in work.read}

    def _mapped(self, work: Work, encode: Encoder, schema: StructType | str) -> DataFrame:
        types = self._read_by(work)
        frame = numbered(self.frame()).select(*types or [lit(True)])
        return frame.mapInArrow(functools.partial(_in_task, dumps(work), types, encode), schema)

    def _in_place_of(self, node: Java, stream: Stream) -> Java | None:
        """A pipeline that runs on the executors hands its rows to the shuffle there."""
        if not isinstance(source := stream.source, OnExecutors):
            return super()._in_place_of(node, stream)
        if not (work := stream.work()).steps and not source.natives:
            return None
        encode = functools.partial(_as_arrow, arrow_schema(numbered(frame_of(self.session, node))))
        mapped = source._mapped(work, encode, schema_of(self.session, node))._jdf.queryExecution().analyzed()
        return copy_of(self.session, mapped, 1, node.output())


def is_remote(plan: Plan) -> bool:
    """Whether its rows stream on the executors."""
    if isinstance(plan, Scan):
        return isinstance(plan.source, OnExecutors)
    return not isinstance(plan, Aggregate | Limit | Sort) and any(map(is_remote, plan.children))


def holds_remote_rows(plan: Plan) -> bool:
    """Whether the driver would keep something for each of the rows, or groups, that stream on the executors."""
    if isinstance(plan, Join) and plan.kind != "full":
        return is_remote(plan.right) and (plan.kind != "inner" or is_remote(plan.left))
    holds = isinstance(plan, Join) or (isinstance(plan, Aggregate) and bool(plan.keys))
    return (holds or (isinstance(plan, Transform) and not plan.is_by_batch)) and any(map(is_remote, plan.children))


@contextlib.contextmanager
def troubles_of_tasks() -> Iterator[None]:
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        if "spark.driver.maxResultSize" in str(error):
            raise TooLarge("the executors' results are over spark.driver.maxResultSize") from error
        if found := re.search(f"(Trouble|TooLarge): {_MARK}(.*)", str(error)):
            raise (Trouble if found[1] == "Trouble" else TooLarge)(found[2]) from error
        raise


def _in_task(work: bytes, types: Types, encode: Encoder, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    use_the_tasks_cores()
    memory.limit_to(None)
    try:
        yield from map(encode, _results(pickle.loads(work), types, batches))
    except Trouble as trouble:
        raise type(trouble)(_MARK + str(trouble)) from None


def _pickled(result: Table) -> pa.RecordBatch:
    compact = {name: column.compacted(1) for name, column in result.columns.items()}
    return pa.record_batch([[pickle.dumps(Table(compact, result.length))]], ["part"])


def _as_arrow(schema: pa.Schema, result: Table) -> pa.RecordBatch:
    columns = zip(result.columns.values(), schema.types, strict=True)
    return pa.record_batch([array_of(x).cast(type) for x, type in columns], schema.names)


def _results(work: Work, types: Types, batches: Iterator[pa.RecordBatch]) -> Iterator[Table]:
    held: list[Table] = []
    for rows in _gathered(batches):
        result = work(functools.partial(table_of, rows, types))
        if work.merge is None:
            yield result
            continue
        held.append(result)
        if len(held) > 1 and sum(x.length for x in held[1:]) >= held[0].length:
            held = [work.merge(concatenated(held))]
    yield from held


def _gathered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= BATCH_ROWS:
            yield pa.Table.from_batches(waiting)
            waiting = []
    if waiting:
        yield pa.Table.from_batches(waiting)
