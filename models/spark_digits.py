"""Digits on Spark: reads Parquet, prepares it in SQL, trains a pipeline on two executors, and scores it in SQL."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import SQLTransformer
from pyspark.sql import SparkSession

import lantern
from lantern import nn, optim
from lantern.spark import LanternEstimator, udf
from models.files import DataError
from models.images import CLASSES, Split, generate_digits, read_mnist

GENERATED = 2_000
SCALE = "SELECT transform(pixels, pixel -> float(pixel / 255)) AS features, label FROM __THIS__"
REPORT = """
    SELECT avg(int(digit = label)) AS accuracy, avg(surprise(prediction, label)) AS loss, count(*) AS images FROM scored
"""


def network() -> nn.Module:
    return nn.Sequential(nn.Linear(28 * 28, 128), nn.ReLU(), nn.Linear(128, CLASSES))


def objective(model: nn.Module, images: np.ndarray, labels: np.ndarray) -> float:
    return nn.cross_entropy(model(images), labels)


def surprise(logits: np.ndarray, label: int) -> float:
    top = logits.max()
    return top + np.log(np.exp(logits - top).sum()) - logits[label]


@contextmanager
def local_cluster(settings: dict[str, str] | None = None) -> Iterator[SparkSession]:
    """Two executors of one core each, in processes of their own on this machine."""
    if not shutil.which("java") and "JAVA_HOME" not in os.environ:
        sys.exit("Spark needs Java 17 or later")
    root = str(Path(__file__).parents[1])
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    own = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.executorEnv.PYTHONPATH": root,
    }
    session = SparkSession.builder.config(map={**own, **(settings or {})}).getOrCreate()
    try:
        yield session
    finally:
        session.stop()


def write_parquet(split: Split, folder: Path) -> None:
    for name, part in zip(("train", "test"), split, strict=True):
        images, labels = part.tensors
        pixels = pa.array(list(images.reshape(len(images), -1).astype(np.int16)))
        parquet.write_table(pa.table({"pixels": pixels, "label": labels}), folder / f"{name}.parquet")


def train_and_score(spark: SparkSession, folder: Path, options: argparse.Namespace) -> None:
    lantern.manual_seed(0)
    model = network()
    estimator = LanternEstimator(
        model=model,
        loss=objective,
        optimizer=optim.Adam(model, lr=2e-3),
        classCol="digit",
        epochs=options.epochs,
        numWorkers=2,
        strategy=options.strategy,
    )
    pipeline = Pipeline(stages=[SQLTransformer(statement=SCALE), estimator])
    fitted = pipeline.fit(spark.read.parquet(str(folder / "train.parquet")))
    if options.out:
        fitted.save(options.out)
        fitted = PipelineModel.load(options.out)
    fitted.transform(spark.read.parquet(str(folder / "test.parquet"))).createOrReplaceTempView("scored")
    spark.udf.register("surprise", udf(surprise, "double"))
    (report,) = spark.sql(REPORT).collect()
    print(f"{report.images:,} images held out: loss {report.loss:.3f}, accuracy {report.accuracy:.1%}")


def parse(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m models.spark_digits", description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of MNIST's IDX files (default: generated digits)")
    parser.add_argument("--strategy", choices=["allreduce", "average", "threshold"], default="allreduce")
    parser.add_argument("--epochs", type=int, default=10, help="passes over the data (default: %(default)s)")
    parser.add_argument("--out", help="a new folder for the fitted pipeline")
    options = parser.parse_args(arguments)
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    if options.out and os.path.lexists(options.out):
        parser.error(f"--out {options.out} already exists")
    return options


def main(options: argparse.Namespace) -> None:
    try:
        split = read_mnist(options.data) if options.data else generate_digits(GENERATED)
    except DataError as error:
        sys.exit(str(error))
    with tempfile.TemporaryDirectory() as folder, local_cluster() as spark:
        write_parquet(split, Path(folder))
        train_and_score(spark, Path(folder), options)


if __name__ == "__main__":
    main(parse())
