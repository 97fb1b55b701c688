"""`matrices`."""

from __future__ import annotations

import sys
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from lantern.distributed.matrix import Matrix, Rows
from lantern.distributed.team import Nobody, Team
from lantern.nn.options import whole
from lantern.spark import _barrier as barrier
from lantern.spark import _sources as sources
from lantern.spark._budgets import Budgets
from lantern.spark._calls import Stored
from lantern.spark._cluster import Cluster, Origin, RemoteMatrix
from lantern.spark._tables import even_counts


def matrices(frame: DataFrame, /, *columns: str, numWorkers: int | None = None) -> tuple[Matrix, ...]:
    """A tuple with a `Matrix` for each named column of a DataFrame. Compiled functions take them as they do arrays.

    The rows keep their order, and are dealt once to `numWorkers` workers. With 0 the driver holds them, and by default
    their size decides. Sparse ML vectors give a sparse matrix. A null, or rows of different shapes, raise `ValueError`.
    """
    sources.require_frame(frame, "matrices")
    if not columns or not all(isinstance(name, str) for name in columns):
        raise TypeError('name each column that is to be a matrix, as in matrices(frame, "features", "label")')
    session, context = frame.sparkSession, frame.sparkSession.sparkContext
    if numWorkers is not None and (numWorkers := whole("numWorkers", numWorkers, 0)):
        barrier.require_slots(context, numWorkers)
    source, budgets = sources.Source(frame, columns), Budgets.of(session)
    size = sum(each.size for each in source.dealt)
    workers = budgets.workers_for(size, barrier.slots_of(context)) if numWorkers is None else numWorkers
    choice = budgets.explained(size, workers, was_asked=numWorkers is not None)
    if not workers:
        driver = _Driver(session, choice)
        return tuple(Matrix(driver, Rows((source.count,), source), each) for each in source.collected())
    cluster, origin = Cluster(session, workers, budgets, choice), Origin(source)
    counts = even_counts(source.count, workers)
    stored = (Stored(each.name, counts, 0, each.example, source.name, each.size) for each in source.dealt)
    made = tuple(RemoteMatrix(cluster, each, origin) for each in stored)
    cluster.run(len, made)  # so that a bad row is an error here
    return made


class _Driver(Team):
    def __init__(self, session: SparkSession, choice: str) -> None:
        super().__init__(Nobody(), sys.maxsize)
        self.session, self.choice, self.workers = session, choice, 0

    def frame_with(self, matrix: Matrix, name: str) -> Any:
        schema, source = sources.schema_for(matrix._own, name), matrix._rows.source
        if batches := list(sources.batches_of(matrix._own, 0, name)):
            values = self.session.createDataFrame(pa.Table.from_batches(batches))
            if matrix.isSparse:  # only this can make ML vectors of Arrow's rows
                values = values.mapInArrow(lambda rows: rows, schema)
        else:
            values = self.session.createDataFrame([], schema)
        return source.joined(values, name) if source else sources.in_order(values)
