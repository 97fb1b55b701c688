"""Runs a job as a barrier stage, and brings back its result or its error."""

from __future__ import annotations

import contextlib
import functools
import pickle
import tempfile
import time
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark import BarrierTaskContext, SparkContext
from pyspark.sql import DataFrame

from lantern.errors import CompileError
from lantern.spark._connecting import Security
from lantern.spark._group import Group, PeerFailed
from lantern.spark._pickling import dumps
from lantern.spark._ring import PeerLost
from lantern.spark._tasks import use_the_tasks_cores
from lantern.spark._training import Job, Trained, train
from lantern.storage import load, save

SLOT_WAIT = "spark.scheduler.barrier.maxConcurrentTasksCheck.interval"
ENCRYPTION_SETTINGS = "spark.network.crypto.enabled", "spark.ssl.rpc.enabled", "spark.authenticate.enableSaslEncryption"


def require_slots(context: SparkContext, workers: int) -> None:
    """Waits for executors that are still starting, but only for one of the forty intervals that Spark would."""
    scala = context._jsc.sc()
    deadline = time.monotonic() + (0 if scala.isLocal() else scala.conf().getTimeAsSeconds(SLOT_WAIT, "15s"))
    while (slots := scala.maxNumConcurrentTasks(scala.resourceProfileManager().defaultResourceProfile())) < workers:
        if time.monotonic() >= deadline:
            raise ValueError(
                f"numWorkers is {workers}, but the cluster has {slots} task slots, and all workers must run at once;"
                " lower numWorkers, or add executors"
            )
        time.sleep(0.1)


def new_security(context: SparkContext) -> Security:
    settings = context._jsc.sc().conf()
    return Security(is_encrypted=any(settings.getBoolean(name, False) for name in ENCRYPTION_SETTINGS))


def run(job: Job, rows: DataFrame) -> Trained:
    task = functools.partial(_task, dumps(job), new_security(rows.sparkSession.sparkContext))
    # Spark retries a barrier stage only if it is not the last of its job, hence the shuffle after it.
    reports = rows.mapInArrow(task, "report binary", barrier=True).repartition(1)
    _, report = min(pickle.loads(row.report) for row in reports.collect())
    if isinstance(report, Exception):
        raise report
    with _model_file() as path:
        path.write_bytes(report.model)
        return report._replace(model=load(path, like=job.model))


def _task(job: bytes, security: Security, rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    task = BarrierTaskContext.get()
    rank, hosts = task.partitionId(), [info.address.rsplit(":", 1)[0].strip("[]") for info in task.getTaskInfos()]
    use_the_tasks_cores()
    with contextlib.closing(Group(rank, len(hosts), hosts[rank], security, task.allGather)) as group:
        report = work(job, group, rows)
    if report is not None:
        yield pa.record_batch({"report": [pickle.dumps((rank, report))]})


def work(job: bytes, group: Group, rows: Iterable[pa.RecordBatch]) -> Any:
    """What a worker has for the driver. An error is returned, since Spark would only repeat the run that raised it."""
    report: Any = None
    try:
        trained = train(pickle.loads(job), group, rows)
        if group.rank == 0:
            with _model_file() as path:
                save(path, trained.model)
                report = trained._replace(model=path.read_bytes())  # type: ignore[arg-type]
        group.wait_for_all()
    except PeerFailed:
        report = None
    except PeerLost:
        raise
    except Exception as error:
        report = _portable(error, group.rank)
        group.give_up()
    return report


@contextlib.contextmanager
def _model_file() -> Iterator[Path]:
    """The driver's model keeps its own classes and functions, so only arrays come back."""
    with tempfile.TemporaryDirectory(prefix="lantern-") as folder:
        yield Path(folder, "model.safetensors")


def _portable(error: Exception, rank: int) -> Exception:
    """With the traceback in its message, and of the nearest class that can be made so and sent to the driver."""
    if isinstance(error, CompileError):
        return error
    text = f"{error}\n\nOn worker {rank}:\n{''.join(traceback.format_exception(error))}"
    for kind in type(error).__mro__:
        with contextlib.suppress(Exception):
            return pickle.loads(pickle.dumps(kind(text)))
    raise AssertionError("`Exception` itself can always be sent")
