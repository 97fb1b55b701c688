"""Runs a training job in barrier stages, and makes the fitted model of what they give."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from lantern import trees
from lantern.nn import Module
from lantern.spark import _barrier as barrier
from lantern.spark import _tables as tables
from lantern.spark._files import Files, write_pieces
from lantern.spark._group import Group
from lantern.spark._partitioning import partitioned
from lantern.spark._pieces import SCHEMA, Parcel
from lantern.spark._sources import fixed, fixed_after_barrier
from lantern.spark._tasks import use_the_tasks_device
from lantern.spark._training import Job, Trained, train
from lantern.storage import load, save
from lantern.unallocated import Unallocated

_LOG = logging.getLogger("lantern.spark")
_PACE = (
    "in %(steps)d steps after the first, worker 0 computed for %(computing).2f s, shared and saved for %(sharing).2f s,"
    " and waited for the others for %(waiting).2f s; it made %(exchanges)d exchanges of %(bytes)d bytes in all"
)


def fit(job: Job, rows: DataFrame) -> Trained:
    """`rows` are as `numbered` gives them."""
    stages = _Stages(job, rows)
    while not (trained := stages.run_next()).is_finished:
        pass
    _LOG.info(_PACE, vars(trained.pace))
    if trained.first_step and not job.stops_at_checkpoints:
        _LOG.warning("a worker was lost, and training went on from the checkpoint of step %d", trained.first_step)
    return trained._replace(model=_fitted(job, trained.model, stages.kept))  # type: ignore[arg-type]


def work(job: Job, group: Group, rows: Iterable[pa.RecordBatch]) -> Parcel:
    trained, report = train(job, group, rows, use_the_tasks_device()), None
    if group.rank == 0:
        with _model_file() as path:
            save(path, trained.model if trained.is_finished else {})
            report = trained._replace(model=path.read_bytes(), pieces=())  # type: ignore[arg-type]
    return Parcel(report, trained.pieces)


class _Stages:
    def __init__(self, job: Job, rows: DataFrame) -> None:
        self.rows, self.session, self.is_sharded = rows, rows.sparkSession, job.strategy == "sharded"
        model, self.given = tables.for_workers(job.model, job.batches.workers, self.is_sharded)
        self.job = dataclasses.replace(job, model=model)
        self.kept: DataFrame | None = None  # all that the last stage gave, unless it gave only its report
        self.kept_at = ""

    def run_next(self) -> Trained:
        job, last, last_at = self.job, self.kept, self.kept_at
        pieces = [*filter(None, [self.given, last and last.where(sql.col("name") != barrier.REPORT)])]
        rows, each = partitioned(self.rows, job.batches, pieces), functools.partial(work, job)
        attempt = functools.partial(barrier.on_each, rows, each, self._keep)
        trained, *_ = barrier.despite_losses(self.session, job.batches.workers, attempt, self._note_loss)
        if last_at:
            Files(self.session, last_at).delete(last_at)
        return trained

    def _keep(self, given: DataFrame) -> DataFrame:
        if self.job.stops_at_checkpoints:
            path = f"{self.job.checkpoint_folder}/{uuid.uuid4().hex}"
            write_pieces(given, path)
            self.kept, self.kept_at = self.session.read.schema(SCHEMA).parquet(path), path
        elif self.is_sharded:
            self.kept = fixed_after_barrier(given, "offset")
        return self.kept or given

    def _note_loss(self) -> None:
        if self.job.stops_at_checkpoints and self.kept_at:
            _LOG.warning("a worker was lost, and training went on from the checkpoint in %s", self.kept_at)


def _fitted(job: Job, saved: bytes, kept: DataFrame | None) -> Module:
    sharded = tables.sparse_tables(job.model) if job.strategy == "sharded" else []
    stand_ins = {
        id(x): np.zeros(x.shape, x.dtype) for x in tables.unallocated_in(job.model) if not _is_among(x, sharded)
    }
    like = tables.with_replaced(job.model, stand_ins | {id(x): tables.placeholder(x) for x in sharded})
    with _model_file() as path:
        path.write_bytes(saved)
        model = load(path, like=like)
    for number, table in enumerate(sharded):
        assert kept
        own = kept.where(sql.col("name") == tables.name_of_table(number))
        is_too_large = isinstance(table, Unallocated)  # any other has come from the driver
        pieces = tables.InSpark(fixed(own) if is_too_large and job.stops_at_checkpoints else own)
        in_parts = Unallocated(table.shape, table.dtype, pieces=pieces)
        fitted = in_parts if is_too_large else np.asarray(in_parts)
        for path_to_it in tables.paths_to(table, job.model):
            trees.put(model, path_to_it, fitted)
    return model


def _is_among(x: object, others: list[object]) -> bool:
    return any(x is each for each in others)


@contextlib.contextmanager
def _model_file() -> Iterator[Path]:
    """The driver's model keeps its own classes and functions, so only arrays come back."""
    with tempfile.TemporaryDirectory(prefix="lantern-") as folder:
        yield Path(folder, "model.safetensors")
