"""Sends functions to Spark's tasks, and says what they may use of their machine."""

from __future__ import annotations

import collections
import functools
import os
import pickle
import re
import tempfile
import uuid
import weakref
from collections.abc import Callable
from typing import IO, Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.functions import arrow_udf
from pyspark.sql.types import DataType

from lantern import arrays, settings
from lantern.api.transformations import set_num_threads
from lantern.spark._pickling import dumps

MOST_KEPT = 256  # functions, of those that were sent last


def column_function(function: Callable[..., pa.Array], name: str, kind: DataType, is_kept: bool = False) -> Any:
    """A Spark UDF from a function of Arrow columns."""
    return arrow_udf(Shipped(function, name, is_kept), kind)  # type: ignore[call-overload]


class Shipped:
    """Spark unpickles it for every task. A worker keeps the last few, and with them what they have compiled."""

    def __init__(self, function: Callable[..., pa.Array], name: str, is_kept: bool = False) -> None:
        self.is_kept = is_kept
        self.function, self.__name__, self.label = function, name, f"lantern:{uuid.uuid4().hex}".encode()
        self.__annotations__ = dict.fromkeys(["columns", "named", "return"], pa.Array)  # Spark reads the kind from them

    def __call__(self, /, *columns: pa.Array, **named: pa.Array) -> pa.Array:
        use_the_tasks_cores()
        return self.function(*columns, **named)

    def __reduce__(self) -> Any:
        if self.is_kept and self not in _kept:
            _kept.append(self)
        _by_label[self.label] = self
        return _received, (self.label, dumps(self.function), self.__name__)


# Spark keeps only the pickle of a function that is registered, and `flare` needs the function with its current model.
_by_label: weakref.WeakValueDictionary[bytes, Shipped] = weakref.WeakValueDictionary()
_kept: collections.deque[Shipped] = collections.deque(maxlen=MOST_KEPT)


def label_in(pickled: bytes) -> bytes:
    found = re.search(rb"lantern:[0-9a-f]{32}", pickled)
    return found[0] if found else b""


def shipped_in(pickled: bytes) -> Shipped | None:
    return _by_label.get(label_in(pickled))


@functools.lru_cache(maxsize=8)
def _received(label: bytes, pickled: bytes, name: str) -> Shipped:
    return Shipped(pickle.loads(pickled), name)


def use_the_tasks_cores() -> None:
    """Other tasks have the rest, so a thread for every core would only get in their way."""
    if (task := TaskContext.get()) is not None and not os.environ.get("LANTERN_NUM_THREADS"):
        set_num_threads(max(1, int(task.cpus())))


def use_the_tasks_device() -> str:
    """The first GPU that Spark has assigned to the task, if it has assigned any."""
    task = TaskContext.get()
    if task is None or not (addresses := getattr(task.resources().get("gpu"), "addresses", None)):
        return "cpu"
    arrays.require_gpu()
    arrays.cupy().cuda.Device(ordinal := int(addresses[0])).use()
    from lantern.compiler.codegen.cuda import nvidia

    if nvidia.gpu() and nvidia.ordinal() != ordinal:
        raise RuntimeError(
            f"this task has GPU {ordinal}, but its Python process has used GPU {nvidia.ordinal()} for an earlier one,"
            " and cannot change; set spark.python.worker.reuse to false"
        )
    return "cuda"


def scratch_file() -> IO[bytes]:
    """On Spark's local disks. It has no name, so nothing is left behind by a process that is killed."""
    return tempfile.TemporaryFile(dir=settings.scratch_dir())
