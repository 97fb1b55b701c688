"""`flare` against Spark and DuckDB on the 22 queries derived from TPC-H, and against PyTorch in a pandas UDF.

LANTERN_DATA must name a folder that holds the texts, as tpch/q1.sql to tpch/q22.sql.
"""

from __future__ import annotations

import argparse
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas
import pyarrow as pa
from pyarrow import parquet
from pyspark.sql import SparkSession, functions

from benchmarks.resident import peak_bytes
from lantern import nn, settings
from lantern.spark import flare, udf
from models.spark_digits import local_cluster

CAP = 2 << 30  # bytes, as by `ulimit -d`
ROWS, LAYERS = 400_000, (32, 128, 128, 1)


def seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def best(run: Callable[[], object], repeats: int = 3) -> float:
    return min(seconds(run) for _ in range(repeats))


def queries(numbers: list[int], run_view: Callable[[str], object]) -> Iterator[tuple[int, str]]:
    for number in numbers:
        text = re.sub(r"--.*", "", Path(os.environ["LANTERN_DATA"], "tpch", f"q{number}.sql").read_text())
        for statement in filter(None, map(str.strip, text.split(";"))):
            if statement.startswith("create"):
                run_view(statement.replace("create view", "create or replace temporary view"))
            elif not statement.startswith("drop"):
                yield number, statement


def race(spark: SparkSession, folder: Path, numbers: list[int], is_cached: bool) -> None:
    duck, ratios = duckdb.connect(), []
    for file in folder.glob("*.parquet"):
        spark.read.parquet(str(file)).createOrReplaceTempView(file.stem)
        duck.execute(f"create {'table' if is_cached else 'view'} {file.stem} as from read_parquet('{file}')")
        if is_cached:
            spark.catalog.cacheTable(file.stem)
            spark.table(file.stem).count()
            print(f"loading {file.stem}: {seconds(flare(spark.table(file.stem)).count):.1f} s")
    for number, text in queries(numbers, lambda view: (spark.sql(view), duck.execute(view))):
        frames = [spark.sql(text) for _ in range(4)]  # one that has run keeps its shuffle files
        theirs = min(seconds(frame.collect) for frame in frames[1:])
        ducks = best(lambda text=text: duck.execute(text).fetchall())  # type: ignore[misc]
        start, query = time.perf_counter(), flare(frames[0], strict=True)
        rows, first, ours = query.collect(), time.perf_counter() - start, best(query.collect)
        assert sorted(rows) == sorted(frames[1].collect()), f"query {number} is wrong"
        ratios.append((theirs / ours, ducks / ours, first / theirs))
        print(
            f"q{number:<3} Spark {theirs * 1e3:6.0f} ms  DuckDB {ducks * 1e3:6.1f} ms  Lantern {ours * 1e3:6.1f} ms"
            f"  first {first:4.1f} s"
        )
    over_spark, over_duckdb, firsts = zip(*ratios, strict=True)
    print(
        f"From {'memory' if is_cached else 'Parquet'}: {statistics.geometric_mean(over_spark):.1f}x Spark,"
        f" {statistics.geometric_mean(over_duckdb):.2f}x DuckDB."
        f" The median first run takes {statistics.median(firsts):.2f} of Spark's best time."
    )


def stream(spark: SparkSession, folder: Path) -> None:
    spark.read.parquet(str(folder / "lineitem.parquet")).createOrReplaceTempView("lineitem")
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))  # of this process alone, since Spark's has started
    for number, text in queries([1, 6], spark.sql):
        query = flare(spark.sql(text), strict=True)
        peak = peak_bytes(query.collect, above=0)
        print(f"q{number}: {best(query.collect):.2f} s, with at most {peak / 2**20:.0f} MiB resident in this process")


def score(spark: SparkSession, folder: Path) -> None:
    x = np.random.default_rng(0).normal(size=(ROWS, LAYERS[0])).astype(np.float32)
    features = pa.ListArray.from_arrays(np.arange(0, x.size + 1, LAYERS[0], dtype=np.int32), x.ravel())
    for part in range(4):
        parquet.write_table(pa.table({"x": features[part * ROWS // 4 :][: ROWS // 4]}), folder / f"{part}.parquet")
    linears = [nn.Linear(*sizes) for sizes in zip(LAYERS, LAYERS[1:], strict=False)]
    network = nn.Sequential(*[layer for linear in linears for layer in (nn.ReLU(), linear)][1:])
    weights = [(linear.weight, linear.bias) for linear in linears]

    def with_torch(column: Any) -> Any:
        import torch

        torch.set_num_threads(1)  # each core has a task
        with torch.inference_mode():
            y = torch.from_numpy(np.stack(column.to_numpy()))
            for depth, (weight, bias) in enumerate(weights):
                y = torch.nn.functional.linear(
                    y.relu_() if depth else y, torch.from_numpy(weight), torch.from_numpy(bias)
                )
        return pandas.Series(y[:, 0].numpy())

    def scored(function: Any) -> Any:
        return spark.read.parquet(str(folder)).select(functions.avg(function("x")))

    with_torch.__annotations__ = dict.fromkeys(["column", "return"], pandas.Series)
    rival = functions.pandas_udf(with_torch, "float")  # type: ignore[call-overload]
    query = flare(scored(udf(lambda row: network(row)[0], "float")), strict=True)
    np.testing.assert_allclose(query.collect()[0][0], scored(rival).collect()[0][0], rtol=1e-4)
    theirs, ours = min(seconds(scored(rival).collect) for _ in range(5)), best(query.collect, 5)
    print(f"An MLP of {LAYERS} on {ROWS:,} rows: {ours:.3f} s, {theirs / ours:.1f}x a pandas UDF that calls PyTorch")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.queries", description=__doc__)
    parser.add_argument("race", choices=["memory", "parquet", "stream", "model"])
    parser.add_argument("numbers", type=int, nargs="*", default=range(1, 23), help="of the queries (default: all)")
    parser.add_argument("--scale", default="1", help="the scale factor of the tables (default: %(default)s)")
    options = parser.parse_args()
    if options.race != "model" and "LANTERN_DATA" not in os.environ:
        parser.error("set LANTERN_DATA")
    cores = settings.num_threads()
    own = {"spark.master": f"local[{cores}]", "spark.driver.memory": "8g", "spark.sql.shuffle.partitions": str(cores)}
    with tempfile.TemporaryDirectory() as name, local_cluster(own) as spark:
        os.environ["LANTERN_CACHE_DIR"] = os.path.join(name, "cache")  # so that each first run compiles
        (folder := Path(name, "tables")).mkdir()
        if options.race == "model":
            return score(spark, folder)
        only = ["--tables=lineitem"] * (options.race == "stream")
        generator = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run([generator, "parquet", "-s", options.scale, f"--output-dir={folder}", *only], check=True)
        if options.race == "stream":
            return stream(spark, folder)
        race(spark, folder, options.numbers, is_cached=options.race == "memory")


if __name__ == "__main__":
    main()
