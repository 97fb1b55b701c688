"""The rows of a DataFrame, fixed and numbered, and their way into matrices and back."""

from __future__ import annotations

import contextlib
import functools
import itertools
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
from pyspark import StorageLevel, TaskContext
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type
from pyspark.sql.types import LongType, StructType

from lantern.spark import _columns as columns
from lantern.spark._store import Store, bytes_of, example_of
from lantern.udfs.columns import SPARSE, dtype_for, is_vector

NUMBER = "__lantern_row"
IDS_A_PARTITION = 2**33  # of `monotonically_increasing_id`
NARROW_INDICES = 2**30  # entries or rows, with room for sums of matrices


def require_frame(frame: Any, taker: str) -> None:
    if not isinstance(frame, DataFrame):
        remedy = "its `toDF()`" if hasattr(frame, "toDF") else "`spark.createDataFrame`"
        name = type(frame).__name__
        found = f"one of {type(frame).__module__.partition('.')[0]}" if name == "DataFrame" else name
        raise TypeError(f"{taker} takes a Spark DataFrame, not {found}; make one with {remedy}")


def fixed(frame: DataFrame) -> DataFrame:
    """Computed again, it might give other rows or another order. So it is stored, on a cluster by two executors."""
    is_local = frame.sparkSession.sparkContext._jsc.sc().isLocal()
    return frame.localCheckpoint(storageLevel=StorageLevel.DISK_ONLY if is_local else StorageLevel.DISK_ONLY_2)


def fixed_after_barrier(frame: DataFrame, key: str) -> DataFrame:
    """Without a shuffle between them, Spark would take each stage that reads it for a barrier stage too."""
    return fixed(frame.repartition(key))


class Dealt(NamedTuple):
    """A column that is to become a matrix."""

    name: str  # of the matrix in the workers' stores
    label: str  # for errors
    example: Any  # no rows
    size: int  # in bytes

    def rows_in(self, column: pa.Array) -> Any:
        if scipy.sparse.issparse(self.example):
            rows = columns.sparse_table_of(column, self.label, self.example.dtype, self.example.indices.dtype)
        else:
            rows = columns.table_of(column, self.label, self.example.dtype)
        if rows.shape[1:] != self.example.shape[1:]:
            raise columns.ragged(self.label, self.example.shape[1:], rows.shape[1:])
        return rows


class Numbered:
    """`frame` has one more column, `NUMBER`, which counts from 0. `sums` has those of the tallies over all rows."""

    def __init__(self, frame: DataFrame, tallies: Callable[[DataFrame], list[Column]] = lambda rows: []) -> None:
        rows = fixed(frame.withColumn(NUMBER, sql.monotonically_increasing_id()))
        partition = sql.expr(f"{NUMBER} div {IDS_A_PARTITION}")
        found = {row[0]: row[1:] for row in rows.groupBy(partition).agg(sql.count("*"), *tallies(rows)).collect()}
        starts = [0, *itertools.accumulate(found.get(each, [0])[0] for each in range(max(found, default=0) + 1))]
        # One literal parses far faster than an expression for each number.
        start = sql.get(sql.from_json(sql.lit(str(starts)), "array<bigint>"), partition.cast("int"))
        self.frame, self.count = rows.withColumn(NUMBER, start + sql.col(NUMBER) % IDS_A_PARTITION), starts[-1]
        self.sums = [sum(each or 0 for each in tally) for tally in zip(*found.values(), strict=True)][1:]

    def owner(self, workers: int) -> Column:
        """As `even_counts` has it."""
        return sql.expr(f"int({NUMBER} * {workers} div {max(self.count, 1)})").alias("owner")

    def joined(self, values: DataFrame, name: str) -> DataFrame:
        if name in self.frame.columns:
            raise ValueError(f"the DataFrame already has a column {name!r}; choose another name")
        return in_order(self.frame.join(values, NUMBER))


class Source(Numbered):
    def __init__(self, frame: DataFrame, names: Sequence[str]) -> None:
        self.name, self.labels = uuid.uuid4().hex, [f"the column {name!r}" for name in names]
        kinds = [to_arrow_type(frame.select(frame[name]).schema[0].dataType, timezone="UTC") for name in names]
        dtypes = list(map(dtype_for, kinds, self.labels))
        super().__init__(
            frame, lambda rows: [x for n, name in enumerate(names) for x in _tallies(rows[name], kinds[n])]
        )
        if not self.count:
            raise ValueError("the DataFrame has no rows")
        self.columns = [self.frame[name] for name in names]
        first = self._selected().limit(1).toArrow()
        self.dealt = [
            self._planned(n, first.column(n).combine_chunks(), dtype, *self.sums[2 * n : 2 * n + 2])
            for n, dtype in enumerate(dtypes)
        ]

    def _selected(self) -> DataFrame:
        return self.frame.select(*(x.alias(f"{self.name}_{n}") for n, x in enumerate(self.columns)), NUMBER)

    def _planned(self, number: int, first: pa.Array, dtype: np.dtype, sparse_rows: int, entries: int) -> Dealt:
        """`VectorAssembler` makes a sparse vector of any row with enough zeros, so a few decide nothing."""
        name, label = f"{self.name}_{number}", self.labels[number]
        if sparse_rows:
            index = np.dtype(np.int32 if max(entries, self.count) < NARROW_INDICES else np.int64)
            example = example_of(columns.sparse_table_of(first, label, dtype, index), 0)
            size = entries * (dtype.itemsize + index.itemsize) + self.count * index.itemsize
            if sparse_rows == self.count or size < self.count * example.shape[1] * dtype.itemsize:
                return Dealt(name, label, example, size)
        row = columns.table_of(first, label, dtype)
        return Dealt(name, label, example_of(row, 0), self.count * bytes_of(row))

    def collected(self) -> list[Any]:
        batches = self._selected().toArrow().to_batches()
        parts = [[each.rows_in(batch[each.name]) for batch in batches if len(batch)] for each in self.dealt]
        return [scipy.sparse.vstack(x, "csr") if scipy.sparse.issparse(x[0]) else np.concatenate(x) for x in parts]


def _tallies(column: Column, kind: pa.DataType) -> list[Column]:
    """How many rows are sparse vectors, and how many values all vectors hold."""
    if not is_vector(kind):
        return [sql.sum(sql.lit(0))] * 2
    vector = sql.unwrap_udt(column)
    return [sql.count_if(vector["type"] == SPARSE), sql.sum(sql.size(vector["values"]))]


def in_order(frame: DataFrame) -> DataFrame:
    return frame.orderBy(NUMBER).drop(NUMBER)


def deal(sources: Sequence[Source], workers: int) -> DataFrame:
    """A row for each worker, with its error if it has one. Computing that row stores the worker's parts.

    Spark keeps it where it was computed, and so prefers that executor for the same worker of a later stage.
    """

    def labelled(source: Source) -> DataFrame:
        return source._selected().withColumns({"source": sql.lit(source.name), "owner": source.owner(workers)})

    rows = functools.reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), map(labelled, sources))
    rows = rows.repartitionById(workers, sql.col("owner")).sortWithinPartitions("source", NUMBER)
    store = functools.partial(_store_parts, {source.name: source.dealt for source in sources})
    return rows.mapInArrow(store, "error binary").localCheckpoint(eager=False, storageLevel=StorageLevel.DISK_ONLY)


def _store_parts(dealt: dict[str, list[Dealt]], batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    task, report = TaskContext.get(), None
    assert task
    try:
        with Store(task.partitionId()) as store, contextlib.ExitStack() as stack:
            wanted = {source: [x for x in own if x.name not in store] for source, own in dealt.items()}
            writers = {
                x.name: stack.enter_context(store.writing(x.name, x.example)) for own in wanted.values() for x in own
            }
            for batch, (source, own) in ((batch, pair) for batch in batches for pair in wanted.items()):
                rows = batch if len(dealt) == 1 else batch.filter(pc.equal(batch["source"], source))
                for each in own if len(rows) else ():
                    writers[each.name].extend(each.rows_in(rows[each.name]))
    except ValueError as error:  # Spark would only try again
        report = pickle.dumps(ValueError(str(error)))
    yield pa.record_batch({"error": pa.array([report], pa.binary())})


def schema_for(example: Any, name: str) -> StructType:
    kind = VectorUDT() if scipy.sparse.issparse(example) else from_arrow_type(_column_of(example).type)
    return StructType().add(NUMBER, LongType()).add(name, kind)


def _column_of(rows: Any) -> pa.Array:
    if scipy.sparse.issparse(rows):
        return columns.sparse_column_of(rows, to_arrow_type(VectorUDT(), timezone="UTC"))
    if rows.dtype.kind == "c":
        raise TypeError("Spark has no complex numbers; take `.real` and `.imag`")
    return columns.column_of(rows)


def batches_of(part: Any, first: int, name: str) -> Iterator[pa.RecordBatch]:
    count = part.shape[0]
    step = max(1, (count << 23) // max(bytes_of(part), 1))
    for start in range(0, count, step):
        numbers = np.arange(first + start, first + min(start + step, count))
        yield pa.record_batch({NUMBER: numbers, name: _column_of(part[start : start + step])})
