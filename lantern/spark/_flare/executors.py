"""Runs a pipeline where its rows are, when they are too many for the driver."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Generator, Iterator
from typing import Any

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession
from pyspark.sql.functions import lit

from lantern.queries import memory
from lantern.queries.arrow import table_of
from lantern.queries.columns import Table, concatenated
from lantern.queries.plans import Types
from lantern.queries.problems import TooLarge, Trouble
from lantern.queries.work import Work
from lantern.spark._flare.handover import FromSpark, arrow_parts, numbered
from lantern.spark._flare.java import Java
from lantern.spark._pickling import dumps
from lantern.spark._tasks import use_the_tasks_cores

BATCH_ROWS = 1 << 18


class OnExecutors(FromSpark):
    """Spark's tasks read it and run the compiled loops, with a copy of each table that those join."""

    def __init__(self, session: SparkSession, node: Java, label: str) -> None:
        super().__init__(session, node, f"{label} on the executors", None)

    def results(self, work: Work, count: int, is_cut_short: bool) -> Generator[Table]:
        if not work.steps and not work.sieve.tests:
            yield from super().results(work, count, is_cut_short)
            return
        types = {name: self.types[name] for name in work.read}
        shipped = self.session.sparkContext.broadcast(dumps(work))
        frame = numbered(self.frame()).select(*types or [lit(True)])
        try:
            done = frame.mapInArrow(functools.partial(_in_task, shipped, types), "part binary")
            found = (
                pickle.loads(x.as_py())
                for part in arrow_parts(done, count if is_cut_short else 1)
                for x in part()["part"]
            )
            is_empty = True
            for result in found:
                if isinstance(result, Trouble):
                    raise result
                is_empty = False
                yield result
        except Py4JJavaError as error:
            if "spark.driver.maxResultSize" in str(error):
                raise TooLarge("the executors' results are over spark.driver.maxResultSize") from error
            raise
        finally:
            shipped.destroy()
        if is_empty:
            yield work(lambda: table_of(pa.schema(types.items()).empty_table(), types))


def _in_task(shipped: Any, types: Types, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    use_the_tasks_cores()
    memory.limit_to(None)
    try:
        for result in _results(pickle.loads(shipped.value), types, batches):
            compact = {name: column.compacted(1) for name, column in result.columns.items()}
            yield pa.record_batch([[pickle.dumps(Table(compact, result.length))]], ["part"])
    except Trouble as trouble:
        yield pa.record_batch([[pickle.dumps(trouble)]], ["part"])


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
