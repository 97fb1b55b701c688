"""Training jobs, run by threads in place of Spark's tasks."""

import pickle

import numpy as np
import pyarrow as pa

from lantern.spark import LanternEstimator, _barrier, _fitting
from lantern.spark._columns import column_of
from lantern.spark._pickling import dumps
from lantern.spark._training import train
from tests.spark.programs import BATCH, FEATURES, LABELS, ROWS, objective
from tests.spark.threads import together


def new_job(model, optimizer, loss=objective, folder=None, most_gathered=1 << 20, **params):
    params = {"batchSize": BATCH, "numWorkers": 2, "shuffle": False} | params
    return LanternEstimator(model=model, optimizer=optimizer, loss=loss, **params)._job(ROWS, folder, most_gathered)


def rows_of(job, rank, features=None):
    numbers = job.batches.held_by(rank)[::-1]  # they may arrive in any order
    features = column_of(FEATURES) if features is None else features
    columns = {"features": features.take(numbers), "labels": LABELS[numbers], "number": numbers, "checksum": numbers}
    return pa.table(columns).to_batches(7)


def trained_by(group, job, features=None, device="cpu", pieces=None):
    given = [piece.as_batch(group.rank) for piece in pieces[group.rank]] if pieces else []
    trained = train(pickle.loads(dumps(job)), group, [*rows_of(job, group.rank, features), *given], device)
    return trained._replace(pieces=list(trained.pieces))


def trained_by_each(job, features=None, pieces=None):
    return together(job.batches.workers, lambda group: trained_by(group, job, features, pieces=pieces))


def errors_of(job, features=None):
    def run(group):
        rows = rows_of(job, group.rank, features)
        return _barrier.report_of(lambda: _fitting.work(pickle.loads(dumps(job)), group, rows), group)

    return [each for each in together(2, run) if each is not None]


def global_batches(batches, epoch):
    workers = range(batches.workers)
    shares = ([batches.held_by(each)[share] for share in batches.shares(each, epoch)] for each in workers)
    return [np.concatenate(parts).tolist() for parts in zip(*shares, strict=True)]
