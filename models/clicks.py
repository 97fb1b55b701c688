"""Click prediction on Spark: a factorisation machine over hashed features, whose tables are sharded among workers."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import FeatureHasher
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

import lantern
from lantern import nn, optim
from lantern.spark import LanternEstimator
from models.spark_digits import local_cluster

RANK, FIRST_SCALE = 8, 0.02
# Some sites and adverts draw more clicks than others, and each site's visitors have a taste in adverts.
GENERATED = """
    SELECT site, advert, device, hour, int(draw < 1 / (1 + exp(1 - appeal))) AS label
    FROM (
        SELECT *, sin(hash(site) * 1d) + sin(hash(advert) * 1d)
            + 3 * cos(hash(site) + 1d) * cos(hash(advert) + 2d) AS appeal
        FROM (
            SELECT concat('site', pmod(hash(id, 1), 60)) AS site, concat('advert', pmod(hash(id, 2), 90)) AS advert,
                concat('device', pmod(hash(id, 3), 5)) AS device, concat('hour', id % 24) AS hour,
                pmod(hash(id, 4), 10000) / 10000 AS draw
            FROM range({rows})
        )
    )
"""


class FactorisationMachine(nn.Module):
    """A weight for each feature, and for each pair of features the product of their factors."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.weights = nn.Embedding(features, 1, sparse=True, device="meta")
        self.factors = nn.Embedding(features, RANK, sparse=True, device="meta")
        self.bias = np.zeros(1, np.float32)

    def forward(self, x: Any) -> np.ndarray:
        """`x` is a `csr_array`. Declared tables start as standard normal numbers, which would be far too large."""
        sums = FIRST_SCALE * (x @ self.factors.weight)
        with_itself = FIRST_SCALE**2 * (x.data**2 * np.sum(self.factors(x.indices) ** 2, axis=1))
        squares = np.zeros(x.shape[0], np.float32)
        for row in range(x.shape[0]):
            squares[row] = np.sum(with_itself[x.indptr[row] : x.indptr[row + 1]])
        return self.bias + FIRST_SCALE * (x @ self.weights.weight)[:, 0] + (np.sum(sums**2, axis=1) - squares) / 2


def objective(model: nn.Module, features: Any, clicks: np.ndarray) -> float:
    return nn.binary_cross_entropy_with_logits(model(features), clicks.astype(np.float32))


def read_clicks(spark: SparkSession, options: argparse.Namespace) -> DataFrame:
    if not options.data:
        return spark.sql(GENERATED, rows=options.rows)
    frame = spark.read.csv(options.data, header=True)
    if options.label not in frame.columns:
        sys.exit(f"{options.data} has no column {options.label!r}; it has {', '.join(frame.columns)}")
    # The file's own names may hold dots, or be those of the columns that the pipeline adds.
    frame = frame.toDF(*("label" if name == options.label else f"field{n}" for n, name in enumerate(frame.columns)))
    frame = frame.withColumn("label", sql.col("label").try_cast("int"))
    if not frame.where("label IS NULL OR label NOT IN (0, 1)").isEmpty():
        sys.exit(f"the column {options.label!r} of {options.data} must hold only 0 and 1")
    return frame


def train_and_score(spark: SparkSession, options: argparse.Namespace) -> None:
    clicks = read_clicks(spark, options)
    training, held_out = clicks.randomSplit([0.8, 0.2], seed=0)
    lantern.manual_seed(0)
    model, fields = FactorisationMachine(2**options.bits), [name for name in clicks.columns if name != "label"]
    optimizer = optim.Adagrad([{"params": [model.weights, model.factors], "lr": 5.0}, {"params": model.bias}], lr=0.1)
    estimator = LanternEstimator(model=model, loss=objective, optimizer=optimizer, epochs=options.epochs, batchSize=256)
    estimator.setParams(numWorkers=2, strategy="sharded", sparseFeatures=True)
    hasher = FeatureHasher(inputCols=fields, outputCol="features", numFeatures=2**options.bits)
    fitted = Pipeline(stages=[hasher, estimator]).fit(training)
    if options.out:
        fitted.save(options.out)
        fitted = PipelineModel.load(options.out)
    area = BinaryClassificationEvaluator(rawPredictionCol="prediction").evaluate(fitted.transform(held_out))
    print(f"{2**options.bits:,} hashed features: area under the ROC curve {area:.3f} on the fifth that was held out")


def parse(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m models.clicks", description=__doc__)
    parser.add_argument(
        "--data", help="a CSV file with a header, whose other columns are categories (default: generated)"
    )
    parser.add_argument("--label", default="click", help="its column of 0 and 1 (default: %(default)s)")
    parser.add_argument("--rows", type=int, default=100_000, help="to generate (default: %(default)s)")
    parser.add_argument("--bits", type=int, default=22, help="of a feature's hash (default: %(default)s)")
    parser.add_argument("--epochs", type=int, default=3, help="passes over the data (default: %(default)s)")
    parser.add_argument("--out", help="a new folder for the fitted pipeline")
    options = parser.parse_args(arguments)
    if options.epochs < 1 or options.rows < 100 or not 1 <= options.bits <= 30:
        parser.error("--epochs must be at least 1, --rows at least 100, and --bits from 1 to 30")
    if options.data and not os.path.exists(options.data):
        parser.error(f"--data {options.data} does not exist")
    if options.out and os.path.lexists(options.out):
        parser.error(f"--out {options.out} already exists")
    return options


def main(options: argparse.Namespace) -> None:
    with local_cluster() as spark:
        train_and_score(spark, options)


if __name__ == "__main__":
    main(parse())
