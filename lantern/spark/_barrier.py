"""Runs a function in each task of a barrier stage, and brings back their results or an error."""

from __future__ import annotations

import contextlib
import functools
import pickle
import time
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark import BarrierTaskContext, SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from lantern.errors import CompileError
from lantern.spark._connecting import Security
from lantern.spark._group import Group, PeerFailed
from lantern.spark._pickling import dumps
from lantern.spark._ring import PeerLost
from lantern.spark._tasks import use_the_tasks_cores

T = TypeVar("T")
Work = Callable[[Group, Iterable[pa.RecordBatch]], Any]
SLOT_WAIT = "spark.scheduler.barrier.maxConcurrentTasksCheck.interval"
ENCRYPTION_SETTINGS = "spark.network.crypto.enabled", "spark.ssl.rpc.enabled", "spark.authenticate.enableSaslEncryption"
SIGNS_OF_A_LOSS = "failed barrier", "barrier task", "heckpoint block"
PIECE_BYTES = 1 << 26  # of a report, since a row of Spark's is limited


def slots_of(context: SparkContext) -> int:
    scala = context._jsc.sc()
    return scala.maxNumConcurrentTasks(scala.resourceProfileManager().defaultResourceProfile())


def require_slots(context: SparkContext, workers: int) -> None:
    """Waits for executors that are still starting, but only for one of the forty intervals that Spark would."""
    scala = context._jsc.sc()
    deadline = time.monotonic() + (0 if scala.isLocal() else scala.conf().getTimeAsSeconds(SLOT_WAIT, "15s"))
    while (slots := slots_of(context)) < workers:
        if time.monotonic() >= deadline:
            raise ValueError(
                f"numWorkers is {workers}, but the cluster has {slots} task slots, and all workers must run at once;"
                " lower numWorkers, or add executors"
            )
        time.sleep(0.1)


def new_security(context: SparkContext) -> Security:
    settings = context._jsc.sc().conf()
    return Security(is_encrypted=any(settings.getBoolean(name, False) for name in ENCRYPTION_SETTINGS))


def despite_losses(session: SparkSession, workers: int, attempt: Callable[[], T], recover: Callable[[], Any]) -> T:
    """Spark does not itself retry a barrier stage that is the last of its job."""
    context = session.sparkContext
    for retries in reversed(range(context._jsc.sc().conf().getInt("spark.stage.maxConsecutiveAttempts", 4))):
        try:
            with _cancelled_on_error(context):
                require_slots(context, workers)
                return attempt()
        except (Py4JJavaError, PySparkException) as error:
            if not retries or not any(sign in str(error) for sign in SIGNS_OF_A_LOSS):
                raise
        require_slots(context, workers)
        recover()
    raise ValueError("spark.stage.maxConsecutiveAttempts must be at least 1")


@contextlib.contextmanager
def _cancelled_on_error(context: SparkContext) -> Iterator[None]:
    """Such as Ctrl-C, after which the workers would go on."""
    context.addJobTag(tag := f"lantern-{uuid.uuid4().hex}")
    try:
        yield
    except BaseException:
        context.cancelJobsWithTag(tag)
        raise
    finally:
        context.removeJobTag(tag)


def on_each(rows: DataFrame, work: Work) -> list[Any]:
    """Each partition is a worker's. Gives what they return, by rank."""
    task = functools.partial(_task, dumps(work), new_security(rows.sparkSession.sparkContext))
    pieces: dict[int, list[bytes]] = {}
    for rank, piece in rows.mapInArrow(task, "rank int, piece binary", barrier=True).collect():
        pieces.setdefault(rank, []).append(piece)
    reports = [pickle.loads(b"".join(pieces[rank])) for rank in sorted(pieces)]
    for report in reports:
        if isinstance(report, Exception):
            raise report
    return reports


def _task(work: bytes, security: Security, rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    task = BarrierTaskContext.get()
    rank, hosts = task.partitionId(), [info.address.rsplit(":", 1)[0].strip("[]") for info in task.getTaskInfos()]
    use_the_tasks_cores()
    with contextlib.closing(Group(rank, len(hosts), hosts[rank], security, task.allGather)) as group:
        report = pickle.dumps(report_of(lambda: pickle.loads(work)(group, rows), group))
    for start in range(0, len(report), PIECE_BYTES):
        yield pa.record_batch({"rank": pa.array([rank], pa.int32()), "piece": [report[start : start + PIECE_BYTES]]})


def report_of(work: Callable[[], Any], group: Group) -> Any:
    """What a worker has for the driver. An error is returned, since Spark would only repeat the run that raised it."""
    try:
        report = work()
        group.wait_for_all()
    except PeerFailed:
        report = None
    except PeerLost:
        raise
    except Exception as error:
        report = _portable(error, group.rank)
        group.give_up()
    return report


def _portable(error: Exception, rank: int) -> Exception:
    """With the traceback in its message, and of the nearest class that can be made so and sent to the driver."""
    if isinstance(error, CompileError):
        return error
    text = f"{error}\n\nOn worker {rank}:\n{''.join(traceback.format_exception(error))}"
    for kind in type(error).__mro__:
        with contextlib.suppress(Exception):
            return pickle.loads(pickle.dumps(kind(text)))
    raise AssertionError("`Exception` itself can always be sent")
