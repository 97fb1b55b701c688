"""The driver's side of matrices that lie on executors."""

from __future__ import annotations

import functools
import pickle
import sys
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import scipy.sparse
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession

from lantern.compiler.stage.rules import declare
from lantern.distributed.matrix import Matrix, Rows
from lantern.errors import Elsewhere
from lantern.inspection.wording import as_bytes
from lantern.spark import _barrier as barrier
from lantern.spark import _sources as sources
from lantern.spark._budgets import Budgets
from lantern.spark._calls import Call, Job, Missing, Raised, Reply, Stored, Surroundings, serve, set_randomness
from lantern.spark._mirroring import Sent
from lantern.spark._sources import Source
from lantern.spark._store import Store

T = TypeVar("T")
_unused: list[str] = []  # the matrices that the next job is to delete


@dataclass(eq=False)
class Origin:
    """How to make a matrix again: by dealing a table, or by repeating a call."""

    maker: Source | Call
    inputs: list[Origin] = field(default_factory=list)
    depth: int = 0
    # For `sources.deal`, by the names of the tables. Only that of a table has any.
    dealings: dict[frozenset[str], DataFrame] = field(default_factory=dict)
    tables: list[Origin] = field(default_factory=list)  # among its ancestors

    def ancestors(self) -> list[Origin]:
        """With itself."""
        found = {self: None}
        for each in (pending := [self]):
            pending += [x for x in each.inputs if x not in found]
            found.update(dict.fromkeys(each.inputs))
        return list(found)


class _Lease:
    """A matrix's files go when this does."""

    def __init__(self, stored: Stored, origin: Origin) -> None:
        self.stored, self.origin = stored, origin
        weakref.finalize(origin if isinstance(origin.maker, Source) else self, _unused.append, stored.name)


class RemoteMatrix(Matrix):
    """It has no rows of its own."""

    _holders: Cluster

    def __init__(self, cluster: Cluster, stored: Stored, origin: Origin) -> None:
        source = next((each.maker for each in _tables([origin]) if each.maker.name == stored.source), None)
        super().__init__(cluster, Rows(stored.counts, source), stored.example, stored.axis)
        self._lease = _Lease(stored, origin)


@declare(instances=RemoteMatrix)
def _bring(fetched: Any) -> Any:
    from lantern.compiler.stage.target import is_only_inspected
    from lantern.distributed.staging import bring

    if not is_only_inspected():
        raise Elsewhere(fetched.object._holders.run)
    return bring(fetched)


def _tables(origins: Iterable[Origin]) -> list[Origin]:
    return list(
        dict.fromkeys(x for each in origins for x in ([each] if isinstance(each.maker, Source) else each.tables))
    )


def _own_part(matrix: Matrix) -> Any:
    return matrix._own


class Cluster:
    """The `Holders` of such matrices."""

    rank = 0  # the worker whose program `explain` shows

    def __init__(self, session: SparkSession, workers: int, budgets: Budgets, choice: str) -> None:
        self.session, self.workers, self.budgets, self.choice = session, workers, budgets, choice
        self.most_gathered, self._places = budgets.gathered, barrier.Places()

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls it on every worker, in one barrier stage, as if it had been called here."""
        return self._call(function, args, kwargs, hears_all=False)[0]

    def reduced(self, x: np.ndarray, combine: np.ufunc) -> np.ndarray:
        raise AssertionError("only a worker has terms")

    def gathered(self, matrix: Matrix) -> Any:
        size = 0 if matrix.isSparse else matrix.size * matrix.dtype.itemsize
        if 0 < self.budgets.collected < size:
            raise ValueError(
                f"this matrix takes {as_bytes(size)}, and spark.driver.maxResultSize lets the driver collect"
                f" {as_bytes(self.budgets.collected)}; use `toDF`, or reduce it in a compiled function"
            )
        parts = self._call(_own_part, (matrix,), {}, hears_all=True)
        if not matrix.isSparse:
            return np.concatenate(parts, matrix._axis)
        return (scipy.sparse.hstack if matrix._axis else scipy.sparse.vstack)(parts, parts[0].format)

    def frame_with(self, matrix: Matrix, name: str) -> DataFrame:
        assert isinstance(matrix, RemoteMatrix)
        schema, lease = sources.schema_for(matrix._own, name), matrix._lease
        export = functools.partial(_export, lease.stored, name)

        def exported() -> DataFrame:
            self.run(len, matrix)  # which makes it again if it has been lost
            rows = self._dealing([lease.origin]).mapInArrow(export, schema, barrier=True)
            return sources.fixed_after_barrier(rows, sources.NUMBER)

        values, source = self._despite_losses(exported, [lease.origin]), matrix._rows.source
        return source.joined(values, name) if source else sources.in_order(values)

    def _call(self, function: Callable[..., Any], args: Any, kwargs: Any, hears_all: bool) -> list[Any]:
        inputs: dict[str, RemoteMatrix] = {}

        def refer(x: Any) -> Any:
            if isinstance(x, RemoteMatrix):
                self._require_alike(x)
                inputs[x._lease.stored.name] = x
                return x._lease.stored.name
            return None

        sent = Sent((function, args, kwargs, Surroundings.here()), refer)
        stored, origins = tuple(x._lease.stored for x in inputs.values()), [x._lease.origin for x in inputs.values()]
        call = Call(uuid.uuid4().hex, sent.data, stored, self.most_gathered, self.budgets.worker)

        def attempt() -> list[Reply]:
            try:
                return self._served(Job(call, hears_all=hears_all), origins)
            except Raised as raised:
                kind, arguments, attributes, printed = sent.take_reply(raised.args[0], inputs.__getitem__)
            error = kind.__new__(kind, *arguments)  # its `__init__` may take other arguments
            error.args = arguments
            vars(error).update(attributes)
            sys.stdout.write("" if must_copy(error) else printed)
            raise error

        def must_copy(error: Exception) -> bool:
            streams = sum(x.size for x in stored) > self.workers * call.budget
            return streams and not call.writes and isinstance(error, ValueError) and "read-only" in str(error)

        try:
            replies = self._despite_losses(attempt, origins)
        except ValueError as error:
            if not must_copy(error):
                raise
            call = call._replace(writes=True)
            replies = self._despite_losses(attempt, origins)
        call = call._replace(fingerprints=tuple(reply.fingerprints for reply in replies))
        origin = Origin(call, origins, 1 + max(each.depth for each in origins), tables=_tables(origins))

        def find(x: str | Stored) -> Matrix:
            if isinstance(x, str):
                return inputs[x]
            if x.name not in inputs:
                inputs[x.name] = RemoteMatrix(self, x, origin)
            return inputs[x.name]

        outcomes = [sent.take_reply(reply.pickled, find) for reply in replies if reply.pickled]
        for name, now in outcomes[0].rewritten:
            inputs[name]._lease, inputs[name]._own = now._lease, now._own
        set_randomness(outcomes[0].randomness)
        sys.stdout.write(outcomes[0].printed)
        for category, message in outcomes[0].warned:
            warnings.warn(message, category, stacklevel=4)
        return [outcome.result for outcome in outcomes]

    def _require_alike(self, x: RemoteMatrix) -> None:
        if x._holders.session.sparkContext._jsc is None:
            raise RuntimeError("this matrix lay on a Spark session that has been stopped")
        if x.numWorkers != self.workers:
            raise ValueError(
                f"one matrix of this call lies on {self.workers} workers, and another on {x.numWorkers};"
                " give `matrices` the same numWorkers for both"
            )

    def _dealing(self, origins: list[Origin], anew: bool = False) -> DataFrame:
        tables = _tables(origins)
        dealings, key = tables[0].dealings, frozenset(each.maker.name for each in tables)
        if anew or key not in dealings:
            dealings[key] = sources.deal([each.maker for each in tables], self.workers)  # type: ignore[misc]
        return dealings[key]

    def _despite_losses(self, attempt: Callable[[], T], origins: list[Origin]) -> T:
        return barrier.despite_losses(self.session, self.workers, attempt, lambda: self._dealing(origins, anew=True))

    def _served(self, job: Job, origins: list[Origin]) -> list[Reply]:
        def run(job: Job, anew: bool = False) -> list[Any]:
            return barrier.on_each(self._dealing(origins, anew), functools.partial(_serve, job), places=self._places)

        unused = tuple(_unused)
        replies = run(job._replace(unused=unused))
        del _unused[: len(unused)]
        if isinstance(replies[0], Missing):
            earlier = sorted({x: None for each in origins for x in each.ancestors()}, key=lambda x: x.depth)
            replies = run(job := job._replace(repeated=tuple(x.maker for x in earlier if isinstance(x.maker, Call))))
        if isinstance(replies[0], Missing):  # Spark has given a worker to another executor
            replies = run(job, anew=True)
        assert not isinstance(replies[0], Missing), "the stage that deals the rows also runs the call"
        return replies


def _serve(job: Job, group: Any, dealt: Iterable[pa.RecordBatch]) -> Reply | Missing:
    for error in filter(None, (x for batch in dealt for x in batch["error"].to_pylist())):
        raise pickle.loads(error)
    return serve(job, group)


def _export(stored: Stored, name: str, dealt: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    task = TaskContext.get()
    assert task and list(dealt)
    with Store(rank := task.partitionId()) as store:
        part = store.load(stored.name, stored.example, stored.counts[rank], 0, streams=True)
        yield from sources.batches_of(part, sum(stored.counts[:rank]), name)
