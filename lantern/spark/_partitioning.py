"""Numbers the rows of a DataFrame and deals them to the workers, all in Spark SQL."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as sql

from lantern.spark._batches import Batches

HASH_BUCKETS = 4096


@contextmanager
def numbered(frame: DataFrame, features: Column, labels: Column, shuffle: bool) -> Iterator[tuple[DataFrame, int]]:
    """The columns `features`, `labels` and `number`, which counts from 0, and how many rows there are.

    To shuffle, rows are put in the order of their hashes. That order survives any change of partitions, and the
    recomputation of a lost one. The driver sees only the size of each bucket of rows.
    """
    rows = frame.select(features.alias("features"), labels.alias("labels"))
    key = sql.xxhash64("features", "labels") if shuffle else sql.monotonically_increasing_id()
    bucket = sql.pmod("key", sql.lit(HASH_BUCKETS)) if shuffle else sql.spark_partition_id()
    # It is read twice, and a frame with `limit` or `sample` in it need not give the same rows again.
    rows = rows.withColumn("key", key).withColumn("bucket", bucket).persist(StorageLevel.DISK_ONLY)
    try:
        sizes = dict(map(tuple, rows.groupBy("bucket").count().collect()))
        starts = [0, *itertools.accumulate(sizes.get(each, 0) for each in range(max(sizes, default=0) + 1))]
        # One literal parses far faster than an expression for each number.
        start = sql.get(sql.from_json(sql.lit(str(starts)), "array<bigint>"), "bucket")
        place = sql.row_number().over(Window.partitionBy("bucket").orderBy("key")) - 1
        yield rows.select("features", "labels", (start + place).alias("number")), starts[-1]
    finally:
        rows.unpersist()


def partitioned(rows: DataFrame, batches: Batches, pieces: Iterable[DataFrame] = ()) -> DataFrame:
    """A partition for each worker, with the pieces that it owns. `checksum` ties each row's contents to its number."""
    owner = sql.expr(f"int(number % {batches.size} * {batches.workers} div {batches.size})")
    rows = rows.withColumns({"checksum": sql.xxhash64(*rows.columns), "owner": owner})
    for each in pieces:
        rows = rows.unionByName(each, allowMissingColumns=True)
    return rows.repartitionById(batches.workers, sql.col("owner"))
