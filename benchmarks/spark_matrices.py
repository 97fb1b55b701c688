"""Matrices on two one-core executors against Spark MLlib, two workers against one, and training with sharded tables."""

from __future__ import annotations

import argparse
import logging
import logging.handlers
import re
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from pyspark.ml import classification, clustering, regression
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import col

import lantern
from lantern import algorithms, nn, optim
from lantern.spark import LanternEstimator, matrices
from models.spark_digits import local_cluster

WIDTH, CLUSTERS, ITERATIONS, PENALTY = 100, 10, 20, 1e-4
MORE_WORKERS = 8, 32, 128
SECONDS_A_HOP, BYTES_A_SECOND = 100e-6, 1e9  # of the network that the estimates assume
TABLE_WIDTH, IDS_A_ROW, BATCH, STEPS = 32, 8, 1024, 300
CLUSTER = {"spark.master": "local-cluster[2,1,5120]", "spark.executor.memory": "5g"}


class Data(NamedTuple):
    x: np.ndarray
    value: np.ndarray
    label: np.ndarray


def generated(rows: int) -> Data:
    """Correlated columns of unlike scales, around a few centres."""
    rng = np.random.default_rng(0)
    mixing = (np.eye(WIDTH) + rng.normal(size=(WIDTH, WIDTH)) / 12) * rng.uniform(0.5, 2, WIDTH)
    x = rng.normal(size=(rows, WIDTH)) @ mixing
    x += rng.normal(size=(CLUSTERS, WIDTH))[rng.integers(CLUSTERS, size=rows)] / 4
    scores = x @ rng.normal(size=WIDTH) / 10
    return Data(x, scores + rng.normal(size=rows), (scores + rng.logistic(size=rows) > 0).astype(float))


def cached(spark: SparkSession, data: Data, folder: Path) -> DataFrame:
    for number, rows in enumerate(np.array_split(np.arange(len(data.x)), 16)):
        features = pa.FixedSizeListArray.from_arrays(data.x[rows].ravel(), WIDTH)
        table = pa.table({"features": features, "value": data.value[rows], "label": data.label[rows]})
        parquet.write_table(table, folder / f"{number:02}.parquet", compression="none", use_dictionary=False)
    frame = spark.read.parquet(str(folder)).withColumn("features", array_to_vector(col("features"))).coalesce(2).cache()
    frame.count()
    return frame


def squared_error(data: Data, w: Any, b: float) -> float:
    return float(np.mean((data.x @ np.asarray(w) + b - data.value) ** 2) / 2)


def log_loss(data: Data, w: Any, b: float) -> float:
    w = np.ravel(w)
    return float(np.mean(np.logaddexp(0, (1 - 2 * data.label) * (data.x @ w + b))) + PENALTY * w @ w / 2)


def inertia(data: Data, centres: Any) -> float:
    centres = np.asarray(centres)
    least = np.min(np.sum(centres**2, axis=1) - 2 * data.x @ centres.T, axis=1)
    return float(least.mean() + np.vdot(data.x, data.x) / len(data.x))


class Race(NamedTuple):
    ours: Any
    target: int | None  # its position among the matrices
    our_objective: Callable[[Any], float]
    theirs: dict[str, Any]  # the faster counts
    their_objective: Callable[[Any], float]


def races(data: Data) -> dict[str, Race]:
    def least_squares(ours: str, theirs: str) -> Race:
        return Race(
            algorithms.Ridge(alpha=0.0, solver=ours, tol=2e-5),
            1,
            lambda fit: squared_error(data, fit.coef_, fit.intercept_),
            {theirs: regression.LinearRegression(labelCol="value", solver=theirs)},
            lambda fit: squared_error(data, fit.coefficients.toArray(), fit.intercept),
        )

    k_means: dict[str, Any] = {"k": CLUSTERS, "maxIter": ITERATIONS, "tol": 0.0, "initMode": "random", "seed": 0}
    return {
        "linear regression, iterative": least_squares("cg", "l-bfgs"),
        "linear regression, direct": least_squares("cholesky", "normal"),
        "logistic regression": Race(
            algorithms.LogisticRegression(C=1 / (PENALTY * len(data.x)), tol=1e-6),
            2,
            lambda fit: log_loss(data, fit.coef_, fit.intercept_),
            {"l-bfgs": classification.LogisticRegression(regParam=PENALTY, standardization=False)},
            lambda fit: log_loss(data, fit.coefficients.toArray(), fit.intercept),
        ),
        "k-means": Race(
            algorithms.KMeans(CLUSTERS, init="random", n_init=1, max_iter=ITERATIONS, tol=0.0, random_state=0),
            None,
            lambda fit: inertia(data, fit.cluster_centers_),
            {how: clustering.KMeans(solver=how, **k_means) for how in ("row", "block")},
            lambda fit: inertia(data, fit.clusterCenters()),
        ),
    }


def timed(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call(*arguments, **keywords)
    return time.perf_counter() - start, result


class Effort(NamedTuple):
    """The first worker's."""

    computing: float
    exchanges: int
    bytes: int

    def estimated_seconds(self, workers: int) -> float:
        """From that of two. An exchange goes round the ring twice, and a short message goes to every worker."""
        traffic = (workers - 1) * (2 * self.exchanges * SECONDS_A_HOP + self.bytes / BYTES_A_SECOND)
        return self.computing * 2 / workers + traffic


def effort_of(estimator: Any, x: Any, *y: Any) -> Effort:
    """Runs on the workers."""
    (group := x._holders.network).start_counting()
    seconds, _ = timed(estimator.fit, x, *y)
    return Effort(seconds - group.seconds_exchanging, group.exchanges, group.bytes)


def reading_speed(x: Any) -> float:
    """Runs on the workers: the bytes a second at which they all multiply their shares by a vector in NumPy."""
    vector = np.ones(WIDTH)
    seconds = statistics.median(timed(lambda: x._holders.counts(len(x._own @ vector)))[0] for _ in range(9))
    return x.size * x.dtype.itemsize / seconds


def against_mllib(spark: SparkSession, options: argparse.Namespace) -> None:
    data, dealt = generated(options.rows), {}
    with tempfile.TemporaryDirectory() as folder:
        frame = cached(spark, data, Path(folder))
        for workers in 2, 1:
            seconds, dealt[workers] = timed(matrices, frame, "features", "value", "label", numWorkers=workers)
            run, x = dealt[workers][0]._holders.run, dealt[workers][0]
            idle = statistics.median(timed(run, len, x)[0] for _ in range(3))
            print(f"{workers} workers: dealing takes {seconds:.1f} s, and a call that does nothing {idle:.2f} s")
            print(f"  NumPy reads the shares at {run(reading_speed, x) / 1e9:.0f} GB/s")
        for name, race in races(data).items():
            print(name)
            for how, peer in race.theirs.items():
                peer.fit(frame.limit(20_000))  # for the JVM's compiler
                seconds, fit = timed(peer.fit, frame)
                print(f"  MLlib, {how:7}{seconds:7.2f} s, objective {race.their_objective(fit):.9f}", flush=True)
            for workers, made in dealt.items():
                given = made[0], *([made[race.target]] if race.target else [])
                first, *later = (timed(race.ours.fit, *given)[0] for _ in range(1 + options.rounds))
                effort = made[0]._holders.run(effort_of, race.ours, *given)
                print(
                    f"  {workers} workers    {statistics.median(later):7.2f} s, objective"
                    f" {race.our_objective(race.ours):.9f}; the first {first:.1f} s;"
                    f" computing {effort.computing:.2f} s, {effort.exchanges} exchanges, {effort.bytes:,} bytes",
                    flush=True,
                )
                if workers == 2:
                    print("  estimates:", *(f"{n}: {effort.estimated_seconds(n):.2f} s" for n in MORE_WORKERS))
        frame.unpersist()


class Clicks(nn.Module):
    def __init__(self, rows: int) -> None:
        super().__init__()
        self.table = nn.Embedding(rows, TABLE_WIDTH, sparse=True, device="meta")
        self.head = nn.Sequential(nn.Linear(IDS_A_ROW * TABLE_WIDTH, 64), nn.ReLU(), nn.Linear(64, 2))

    def forward(self, ids: np.ndarray) -> np.ndarray:
        return self.head(self.table(ids).reshape(len(ids), -1))


def objective(model: nn.Module, ids: np.ndarray, labels: np.ndarray) -> float:
    return nn.cross_entropy(model(ids), labels)


def peak_of_own_process(_: Any) -> list[int]:
    """In bytes. It then starts again from what is resident."""
    found = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    Path("/proc/self/clear_refs").write_text("5")
    return [1024 * int(found[0])]


def sharded(spark: SparkSession, options: argparse.Namespace) -> None:
    """It runs first, while each executor has one Python process, which is then the one that is asked for its peak."""
    log, handler = logging.getLogger("lantern.spark"), logging.handlers.BufferingHandler(100)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    for rows in [10**5, 10**7] * options.rounds:
        ids = ", ".join(f"pmod(xxhash64(id, {n}), {rows})" for n in range(IDS_A_ROW))
        frame = spark.sql(f"SELECT array({ids}) AS features, id % 2 AS label FROM range({BATCH * STEPS})")
        lantern.manual_seed(0)
        model = Clicks(rows)
        estimator = LanternEstimator(model=model, loss=objective, optimizer=optim.Adagrad(model), batchSize=BATCH)
        seconds, _ = timed(estimator.setParams(numWorkers=2, strategy="sharded").fit, frame)
        pace: Any = handler.buffer[-1].args
        step = sum(pace[name] for name in ("computing", "sharing", "waiting")) / pace["steps"]
        report = spark.range(2, numPartitions=2).mapInArrow(
            lambda rows: iter([pa.record_batch({"peak": peak_of_own_process(list(rows))})]), "peak long", barrier=True
        )
        peak, whole = max(row.peak for row in report.collect()), 2 * model.table.weight.nbytes
        print(
            f"a table of {rows:,} rows: a step {1e3 * step:.2f} ms, of which computing"
            f" {1e3 * pace['computing'] / pace['steps']:.2f}, with {pace['exchanges'] / pace['steps']:.0f} exchanges of"
            f" {pace['bytes'] // pace['steps']:,} bytes; a worker's peak {peak / 1e6:,.0f} MB,"
            f" the whole table and state {whole / 1e6:,.0f} MB; all of the fit {seconds:.0f} s",
            flush=True,
        )


PARTS = {"sharded": sharded, "mllib": against_mllib}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.spark_matrices", description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with local_cluster(CLUSTER) as spark:
        for part in [PARTS[options.only]] if options.only else PARTS.values():
            part(spark, options)


if __name__ == "__main__":
    main()
