"""Sources whose rows Spark computes or holds, and hands over as Arrow."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import lit
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType
from pyspark.util import local_connect_and_auth

from lantern import settings
from lantern.queries import memory
from lantern.queries.arrow import array_of, table_of
from lantern.queries.execution import Execution
from lantern.queries.kinds import Types
from lantern.queries.plans import Plan
from lantern.queries.problems import NotNative
from lantern.queries.sieves import Sieve
from lantern.queries.sources import Held, Source
from lantern.queries.streams import Stream
from lantern.queries.work import Batch
from lantern.spark._flare.expressions import name_of, type_of
from lantern.spark._flare.file_indexes import with_current_files
from lantern.spark._flare.java import Java, copy_of, frame_of, items, jvm_of, mapping_of
from lantern.spark._flare.udfs import with_current_models

MOST_HANDED_BACK = 100_000  # rows; Spark computes a larger input of its operator itself
_BYTES_FOR_A_VALUE = 8


def outputs_of(node: Java) -> Iterator[tuple[int, str, Java, pa.DataType]]:
    """The place, name, attribute and type of each column whose type the engine has."""
    for place, attribute in enumerate(items(node.output())):
        with contextlib.suppress(NotNative):
            yield place, name_of(attribute), attribute, type_of(attribute)


def arrow_schema(frame: DataFrame) -> pa.Schema:
    is_large = frame.sparkSession.conf.get("spark.sql.execution.arrow.useLargeVarTypes") == "true"
    return to_arrow_schema(frame.schema, timezone="UTC", prefers_large_types=is_large)


def arrow_parts(frame: DataFrame, most: int) -> list[Callable[[], pa.Table]]:
    """Each runs a job for some partitions, so that no result has to hold them all."""
    session, schema, rdd = frame.sparkSession, arrow_schema(frame), frame._jdf.toArrowBatchRdd().toJavaRDD()
    total = rdd.getNumPartitions()

    def fetch(partitions: list[int]) -> pa.Table:
        if not partitions:
            return schema.empty_table()
        address = jvm_of(session).PythonRDD.runJob(session.sparkContext._jsc.sc(), rdd, partitions)
        batches = []
        stream, connection = local_connect_and_auth(address[0], address[1])
        with stream, connection:
            connection.settimeout(None)
            for message in NoOpSerializer().load_stream(stream):
                memory.require_room(len(message))
                memoryview(counted := pa.allocate_buffer(len(message))).cast("B")[:] = message
                batches.append(pa.ipc.read_record_batch(counted, schema))
        return pa.Table.from_batches(batches, schema)

    count = max(1, min(most, total))
    return [functools.partial(fetch, list(range(total * n // count, total * (n + 1) // count))) for n in range(count)]


def numbered(frame: DataFrame) -> DataFrame:
    return frame.toDF(*(f"c{n}" for n in range(len(frame.columns))))


def current_frame(session: SparkSession, plan: Java) -> DataFrame:
    """On the files and the models as they are now."""
    return frame_of(session, with_current_models(session, with_current_files(session, plan)))


def schema_of(session: SparkSession, node: Java) -> StructType:
    return numbered(frame_of(session, node)).schema._as_nullable()


def fetched(frame: DataFrame, types: Types, most: int) -> list[Batch]:
    """`frame` is `numbered`."""
    parts = arrow_parts(frame.select(*types or [lit(True)]), most)
    return [lambda part=part: table_of(part(), types) for part in parts]  # type: ignore[misc]


class FromSpark(Source):
    """The rows of a part of Catalyst's plan. `natives` are inputs of it that the engine computes."""

    def __init__(
        self,
        session: SparkSession,
        node: Java,
        label: str,
        reason: str | None,
        natives: Sequence[tuple[Java, Plan]] = (),
    ) -> None:
        self.session, self.node, self.label, self.reason, self.natives = session, node, label, reason, natives
        outputs = list(outputs_of(node))
        self.types = {f"c{place}": type for place, _, _, type in outputs}
        self.fields = {name: f"c{place}" for place, name, _, _ in outputs}

    @functools.cached_property
    def size_in_bytes(self) -> int:
        """Spark's guess, which is the greatest number for a source that it knows nothing of."""
        leaves = items(self.node.collectLeaves())
        return sum(int(str(leaf.stats().sizeInBytes())) for leaf in leaves)

    @property
    def is_random(self) -> bool:
        return bool(self.reason) and not self.node.deterministic()

    def size(self) -> int:
        return self.size_in_bytes // (_BYTES_FOR_A_VALUE * max(1, len(self.types)))

    def frame(self) -> DataFrame:
        streams = ((node, Execution().stream(plan, plan.types).ordered(plan.types)) for node, plan in self.natives)
        pairs = [
            (node, given) for node, stream in streams if stream.types and (given := self._in_place_of(node, stream))
        ]
        node = self.node.transformDown(mapping_of(self.session, pairs)) if pairs else self.node
        return current_frame(self.session, node)

    def _in_place_of(self, node: Java, stream: Stream) -> Java | None:
        """A plan of Catalyst's with the same columns, whose rows come from the engine."""
        if (table := stream.table(MOST_HANDED_BACK + 1)).length > MOST_HANDED_BACK:
            return None
        schema = schema_of(self.session, node)
        rows = pa.table([array_of(table.columns[name]) for name in stream.types], schema.names)
        local = self.session.createDataFrame(rows, schema)._jdf.queryExecution().optimizedPlan()
        return copy_of(self.session, local, 0, node.output()) if local.nodeName() == "LocalRelation" else None

    def batches(self, fields: Sequence[str], sieve: Sieve, count: int) -> list[Batch]:
        is_small = self.size_in_bytes < 32 << 20
        return fetched(
            numbered(self.frame()),
            {name: self.types[name] for name in fields},
            1 if is_small else 32 * settings.num_threads(),
        )


class Local(FromSpark):
    """Rows that are part of the plan, and so never change."""

    @functools.cached_property
    def _held(self) -> Held:
        (batch,) = fetched(numbered(self.frame()), self.types, 1)
        return Held(batch())

    def size(self) -> int:
        return self._held.size()

    def batches(self, fields: Sequence[str], sieve: Sieve, count: int) -> list[Batch]:
        return self._held.batches(fields, sieve, count)
