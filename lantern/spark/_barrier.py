"""Runs a function in each task of a barrier stage, and brings back their results or an error."""

from __future__ import annotations

import contextlib
import functools
import itertools
import pickle
import time
import traceback
import uuid
from collections import defaultdict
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
from lantern.spark._pieces import SCHEMA, Parcel, pieces_of
from lantern.spark._ring import Addresses, PeerLost
from lantern.spark._tasks import use_the_tasks_cores

T = TypeVar("T")
Work = Callable[[Group, Iterable[pa.RecordBatch]], Any]
Places = dict[tuple[str, ...], Addresses]  # by the executor of each worker
SLOT_WAIT = "spark.scheduler.barrier.maxConcurrentTasksCheck.interval"
ENCRYPTION_SETTINGS = "spark.network.crypto.enabled", "spark.ssl.rpc.enabled", "spark.authenticate.enableSaslEncryption"
SIGNS_OF_A_LOSS = "failed barrier", "barrier task", "heckpoint block"
REPORT = "report"  # the name of its pieces


class Relayed(Exception):
    """It reaches the driver as it is."""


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
            if not retries or not _is_a_loss(str(error)):
                raise
        require_slots(context, workers)
        recover()
    raise ValueError("spark.stage.maxConsecutiveAttempts must be at least 1")


def _is_a_loss(message: str) -> bool:
    """And not an error of Python's, which would come again."""
    return any(sign in message for sign in SIGNS_OF_A_LOSS) and ("Traceback" not in message or "PeerLost" in message)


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


def on_each(
    rows: DataFrame,
    work: Work,
    keep: Callable[[DataFrame], DataFrame] = lambda given: given,
    places: Places | None = None,
) -> list[Any]:
    """Each partition is a worker's. Gives their reports, by rank. `keep` may store the pieces that come with those.

    `places` says where the last stage met. It is empty while this one runs, and stays so if that fails.
    """
    known = dict([places.popitem()]) if places else {}
    task = functools.partial(_task, dumps(work), new_security(rows.sparkSession.sparkContext), known)
    given, pieces = keep(rows.mapInArrow(task, SCHEMA, barrier=True)), defaultdict[int, list[bytes]](list)
    for row in sorted(given.where(given.name == REPORT).collect()):
        pieces[row.owner].append(row.piece)
    reports, met = zip(*(pickle.loads(b"".join(own)) for own in pieces.values()), strict=True)
    if places is not None:
        places.update(met[0])
    for report in reports:
        if isinstance(report, Exception):
            raise report
    return list(reports)


def _executors() -> tuple[str, ...]:
    return tuple(info.address for info in BarrierTaskContext.get().getTaskInfos())


def meeting(security: Security, addresses: Addresses = ()) -> contextlib.closing[Group]:
    """Of the tasks of this barrier stage."""
    task, hosts = BarrierTaskContext.get(), [each.rsplit(":", 1)[0].strip("[]") for each in _executors()]
    use_the_tasks_cores()
    rank = task.partitionId()
    return contextlib.closing(Group(rank, len(hosts), hosts[rank], security, task.allGather, addresses))


def _task(work: bytes, security: Security, places: Places, rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    with meeting(security, places.get(_executors(), ())) as group:
        report = report_of(lambda: pickle.loads(work)(group, rows), group)
    report, others = report if isinstance(report, Parcel) else (report, ())
    met = {_executors(): group.ring.addresses} if group.ring else {}
    for piece in itertools.chain(pieces_of(REPORT, pickle.dumps((report, met))), others):
        yield piece.as_batch(group.rank)


@contextlib.contextmanager
def giving_up_on_error(group: Group) -> Iterator[None]:
    """The other workers then get `PeerFailed`."""
    try:
        yield
        group.wait_for_all()
    except (PeerFailed, PeerLost):
        raise
    except Exception:
        group.give_up()
        raise


def report_of(work: Callable[[], Any], group: Group) -> Any:
    """What a worker has for the driver. An error is returned, since Spark would only repeat the run that raised it."""
    try:
        with giving_up_on_error(group):
            return work()
    except PeerFailed:
        return None
    except PeerLost:
        raise
    except Exception as error:
        return _portable(error, group.rank)


def with_traceback(error: Exception, rank: int) -> str:
    return f"{error}\n\nOn worker {rank}:\n{''.join(traceback.format_exception(error))}"


def _portable(error: Exception, rank: int) -> Exception:
    """With the traceback in its message, and of the nearest class that can be made so and sent to the driver."""
    if isinstance(error, CompileError | Relayed):
        return error
    text = with_traceback(error, rank)
    for kind in type(error).__mro__:
        with contextlib.suppress(Exception):
            return pickle.loads(pickle.dumps(kind(text)))
    raise AssertionError("`Exception` itself can always be sent")
