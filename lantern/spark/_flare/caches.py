"""The tables that Spark has been told to cache. Each is loaded once, and kept until Spark drops it."""

from __future__ import annotations

import re
import threading
from collections.abc import Sequence

from pyspark.sql import SparkSession

from lantern.queries import memory
from lantern.queries.arrow import packed
from lantern.queries.columns import Table, concatenated
from lantern.queries.sieves import Sieve
from lantern.queries.sources import Held
from lantern.queries.threads import results_of
from lantern.queries.work import Batch
from lantern.spark._flare.handover import FromSpark, fetched, numbered
from lantern.spark._flare.java import Java, jvm_of, text_of

_loaded: dict[tuple[int, int], Held] = {}  # by the start of the context and the number of Spark's RDD
_lock = threading.Lock()


class Uncached(Exception):
    """The plan reads a table that is no longer cached, so it is out of date."""


class Context:
    def __init__(self, session: SparkSession) -> None:
        self.java = session.sparkContext._jsc.sc()
        self.start = session.sparkContext.startTime

    def drop_uncached(self) -> None:
        if _loaded:
            kept = {
                (self.start, int(x)) for x in re.findall(r"\d+", self.java.getPersistentRDDs().keySet().mkString(" "))
            }
            for key in _loaded.keys() - kept:
                _loaded.pop(key, None)


class Cached(FromSpark):
    def __init__(self, session: SparkSession, node: Java, context: Context) -> None:
        builder = node.cacheBuilder()
        super().__init__(session, node, f"the cached table {text_of(builder.tableName()) or ''}".strip(), None)
        self._builder, self._context, self._key = builder, context, (0, 0)

    def refresh(self) -> None:
        if self._key in _loaded:
            return
        if not self._is_cached():
            raise Uncached
        with _lock:
            self._key = self._context.start, self._builder.cachedColumnBuffers().id()
            if self._key not in _loaded:
                _loaded[self._key] = Held(self._load())

    def _is_cached(self) -> bool:
        manager = self.session._jsparkSession.sharedState().cacheManager()
        found = manager.lookupCachedData(self.session._jsparkSession, self._builder.logicalPlan())
        identity = jvm_of(self.session).System.identityHashCode
        own = identity(self._builder)  # equal builders may be of different times
        return found.isDefined() and identity(found.get().cachedRepresentation().cacheBuilder()) == own

    def _load(self) -> Table:
        batches = fetched(numbered(self.frame()), self.types, max(1, min(256, self.size_in_bytes >> 24)))
        parts = []
        for part in results_of([lambda batch=batch: _packed(batch()) for batch in batches]):  # type: ignore[misc]
            parts.append(part)
            memory.require_room()
        return _packed(concatenated(parts)) if len(parts) > 1 else parts[0]

    def size(self) -> int:
        return _loaded[self._key].size() if self._key in _loaded else super().size()

    def batches(self, fields: Sequence[str], sieve: Sieve, count: int) -> list[Batch]:
        return _loaded[self._key].batches(fields, sieve, count)


def _packed(table: Table) -> Table:
    return table._replace(columns={name: packed(column) for name, column in table.columns.items()})
