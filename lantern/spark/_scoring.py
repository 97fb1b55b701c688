"""Runs a fitted model on a column: batch by batch, or on all workers at once if its tables are kept in parts."""

from __future__ import annotations

import contextlib
import functools
import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import DataType, LongType, StructType

from lantern.api.compiled import Compiled
from lantern.distributed.matrix import Matrix, Rows
from lantern.distributed.team import Team
from lantern.nn import BatchNorm1d, BatchNorm2d, BatchNorm3d, Module
from lantern.spark import _barrier as barrier
from lantern.spark import _columns as columns
from lantern.spark import _tables as tables
from lantern.spark._budgets import Budgets
from lantern.spark._connecting import Security
from lantern.spark._group import Group, PeerFailed
from lantern.spark._pickling import dumps
from lantern.spark._pieces import Inbox
from lantern.spark._sources import NUMBER, Numbered, fixed_after_barrier
from lantern.spark._steps import forward

ROWS_AN_EXCHANGE = 4 * columns.BLOCK_ROWS
_BATCH_NORMS = BatchNorm1d, BatchNorm2d, BatchNorm3d


class Predictor:
    def __init__(self, model: Module, example: np.ndarray, name: str, is_sparse: bool = False) -> None:
        for path, layer in model.named_modules():
            if isinstance(layer, _BATCH_NORMS) and (layer.training or layer.running_mean is None):
                raise ValueError(
                    f"the {type(layer).__name__} at {path!r} uses the statistics of its batch, so a prediction would"
                    " depend on how Spark splits the rows; give it running statistics, and call `.eval()`"
                )
        self.model, self.example, self.name, self.is_sparse = model, example, name, is_sparse
        self.forward = Compiled(forward)

    def __call__(self, column: pa.Array) -> pa.Array:
        return pa.concat_arrays([self.outputs(self.features(block)) for block in columns.blocks_of(column)])

    def features(self, block: pa.Array) -> Any:
        is_float, wanted = self.example.dtype.kind == "f", self.example.shape[1:]
        if self.is_sparse:
            features = columns.sparse_table_of(block, self.name, self.example.dtype, np.dtype(np.int32))
        else:
            features = columns.table_of(block, self.name, self.example.dtype if is_float else np.dtype(np.float64))
        if features.shape[1:] != wanted:
            found = features.shape[1:]
            raise ValueError(f"{self.name} has a row of the shape {found}, but the model was trained on {wanted}")
        return features.astype(self.example.dtype, copy=False) if is_float else features

    def zeros(self, count: int) -> Any:
        make: Callable[..., Any] = scipy.sparse.csr_array if self.is_sparse else np.zeros
        return make((count, *self.example.shape[1:]), dtype=self.example.dtype)

    def padded(self, features: Any, count: int) -> Any:
        """So that the number of rows never changes."""
        rest = self.zeros(count - features.shape[0])
        return scipy.sparse.vstack([features, rest], "csr") if self.is_sparse else np.concatenate([features, rest])

    def outputs(self, features: Any) -> pa.Array:
        count = features.shape[0]
        return _column(self.forward(self.model, self.padded(features, columns.BLOCK_ROWS), count), count)

    def output_type(self) -> pa.DataType:
        """Spark needs it before any row is read."""
        held = tables.unallocated_in(self.model)
        zeros = {id(x): np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in held}
        model = tables.with_replaced(self.model, zeros) if held else self.model
        return _column(self.forward(model, self.padded(self.zeros(2), columns.BLOCK_ROWS), 2), 2).type


def _column(output: Any, count: int, own_rows: Callable[[Any], Any] = lambda rows: rows) -> pa.Array:
    """One number a row is a double, as Spark's evaluators want it. A tuple or dict is a struct."""
    if isinstance(output, tuple | list) and output:
        names = getattr(output, "_fields", None) or [f"_{number}" for number in range(1, len(output) + 1)]
        output = dict(zip(names, output, strict=True))
    if isinstance(output, dict):
        parts = [_column(part, count, own_rows) for part in output.values()]
        return pa.StructArray.from_arrays(parts, list(map(str, output)))
    if not isinstance(output, np.ndarray | Matrix) or output.shape[:1] != (count,):
        found = f"the shape {output.shape}" if isinstance(output, np.ndarray) else f"a {type(output).__name__}"
        raise ValueError(f"the model must give arrays with an item for each row, but for {count} rows it gave {found}")
    output = own_rows(output)
    if output.shape[1:] in ((), (1,)):
        return pa.array(output.ravel().astype(np.float64))
    return columns.column_of(output)


def scored_in_parts(frame: DataFrame, features: str, predictor: Predictor, name: str, kind: DataType) -> DataFrame:
    """Each task slot holds a part of the tables, and scores a part of the rows."""
    session, context = frame.sparkSession, frame.sparkSession.sparkContext
    barrier.require_slots(context, 1)
    numbered, workers = Numbered(frame), barrier.slots_of(context)
    predictor.model, pieces = tables.for_workers(predictor.model, workers, are_sharded=True)
    rows = numbered.frame.select(numbered.frame[features].alias("features"), NUMBER, numbered.owner(workers))
    rows = rows.unionByName(pieces, allowMissingColumns=True) if pieces else rows
    rows = rows.repartitionById(workers, sql.col("owner")).sortWithinPartitions(NUMBER)  # pieces have none, and so lead
    task = functools.partial(_task, dumps(predictor), Budgets.of(session).gathered, name, barrier.new_security(context))
    scored = rows.mapInArrow(task, StructType().add(NUMBER, LongType()).add(name, kind), barrier=True)
    attempt = functools.partial(fixed_after_barrier, scored, NUMBER)
    return numbered.joined(barrier.despite_losses(session, workers, attempt, lambda: None), name)


def _task(
    predictor: bytes, most_gathered: int, name: str, security: Security, rows: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    with barrier.meeting(security) as group, contextlib.suppress(PeerFailed), barrier.giving_up_on_error(group):
        for numbers, outputs in score_together(pickle.loads(predictor), group, most_gathered, rows):
            yield pa.record_batch({NUMBER: numbers, name: outputs})


def score_together(
    predictor: Predictor, group: Group, most_gathered: int, rows: Iterable[pa.RecordBatch]
) -> Iterator[tuple[pa.Array, pa.Array]]:
    """A worker that has run out of rows goes on serving its parts."""
    inbox, team, model, size = Inbox(), Team(group, most_gathered), predictor.model, ROWS_AN_EXCHANGE
    blocks = (batch.slice(at, size) for batch in inbox.sift(rows) for at in range(0, len(batch), size))
    first, dealt = next(blocks, None), Rows((size,) * group.size)
    tables.find_pieces(model, inbox.folder)
    parts = tables.Parts(model, tables.unallocated_in(model), team)
    parts.allocate("cpu")

    def own_rows(x: Any) -> np.ndarray:
        is_dealt_so = isinstance(x, Matrix) and (x._axis, x._rows.counts) == (0, dealt.counts)
        return x._own if is_dealt_so else np.asarray(x)[group.rank * size :][:size]

    with parts.in_place(model):
        for block in itertools.chain([first], blocks, itertools.repeat(None)):
            if not any(group.gather_json(block is not None)):
                return
            own = (
                predictor.zeros(size)
                if block is None
                else predictor.padded(predictor.features(block["features"]), size)
            )
            outputs = _column(predictor.forward(model, Matrix(team, dealt, own)), size * group.size, own_rows)
            if block is not None:
                yield block[NUMBER], outputs[: len(block)]
