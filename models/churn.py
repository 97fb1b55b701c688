"""Who will leave: makes features in a compiled query, trains on two executors, and scores in SQL and without Python."""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from pyspark.sql import DataFrame, SparkSession

import lantern
from lantern import nn, optim
from lantern.spark import LanternEstimator, flare, udf
from models.spark_digits import local_cluster

TODAY, ORDERS_EACH = np.datetime64("2025-01-01"), 12
EXAMPLES = f"""
    CREATE OR REPLACE TEMPORARY VIEW examples AS
    WITH waits AS (
        SELECT *, datediff(placed, lag(placed) OVER (PARTITION BY customer ORDER BY placed)) AS wait FROM orders
    ), habits AS (
        SELECT customer, avg(wait) AS wait, datediff(DATE'{TODAY}', max(placed)) AS silence, avg(int(was_late)) AS late
        FROM waits GROUP BY customer
    )
    SELECT array(log1p(wait) - 3, log1p(silence) - 3, 4 * late - 1, log(fee / 20)) AS features,
        int(has_left) AS label, customer % 5 = 0 AS is_held_out
    FROM customers JOIN plans USING (plan) JOIN habits USING (customer)
"""
TRAINING = "SELECT features, label FROM examples WHERE NOT is_held_out"
SCORES = "SELECT features, label, risk(features) AS risk FROM examples WHERE is_held_out"


def write_tables(folder: Path, customers: int) -> None:
    """Customers tend to leave if they have been silent for longer than usual, or pay much for late deliveries."""
    rng, fees, ids = np.random.default_rng(0), np.array([10.0, 20.0, 40.0]), np.arange(customers)
    plan, usual_wait = rng.integers(3, size=customers), rng.uniform(5, 60, customers)
    silence, lateness = rng.exponential(usual_wait), rng.uniform(0, 0.5, customers)
    has_left = 2 * silence / usual_wait + lateness * fees[plan] / 3 - 5 > rng.logistic(size=customers)
    waits = rng.gamma(4, usual_wait / 4, (ORDERS_EACH - 1, customers))
    days_ago = np.vstack([silence, waits]).cumsum(axis=0).astype(int)
    tables = {
        "plans": {"plan": np.arange(3), "fee": fees},
        "customers": {"customer": ids, "plan": plan, "has_left": has_left},
        "orders": {
            "customer": np.tile(ids, ORDERS_EACH),
            "placed": TODAY - days_ago.ravel(),
            "was_late": (rng.random(days_ago.shape) < lateness).ravel(),
        },
    }
    for name, columns in tables.items():
        parquet.write_table(pa.table(columns), folder / f"{name}.parquet")


def objective(model: nn.Module, features: np.ndarray, labels: np.ndarray) -> float:
    return nn.cross_entropy(model(features), labels)


def train(examples: DataFrame, epochs: int) -> nn.Module:
    lantern.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 2))
    estimator = LanternEstimator(
        model=model, loss=objective, optimizer=optim.Adam(model, lr=0.02), epochs=epochs, batchSize=256, numWorkers=2
    )
    return estimator.fit(examples).model


def run_without_python(risk: Callable[[np.ndarray], np.ndarray], features: np.ndarray, folder: Path) -> np.ndarray:
    program = lantern.export(risk, features, path=folder)
    inputs, outputs = folder / "inputs.safetensors", folder / "outputs.safetensors"
    lantern.save(inputs, {"features": features})
    subprocess.run([program, inputs, outputs], check=True)
    return lantern.load(outputs)["result"]


def train_and_score(spark: SparkSession, folder: Path, options: argparse.Namespace) -> None:
    for name in "plans", "customers", "orders":
        spark.read.parquet(str(folder / f"{name}.parquet")).createOrReplaceTempView(name)
    spark.sql(EXAMPLES)
    network = train(flare(spark.sql(TRAINING), strict=True).toDF(), options.epochs)

    def risk(features: np.ndarray) -> np.ndarray:
        """The chance of leaving, for one customer in SQL, or for a row of each in the exported program."""
        return nn.softmax(network(features.astype(np.float32)), -1)[..., 1]

    spark.udf.register("risk", udf(risk, "double"))
    scored = flare(spark.sql(SCORES), strict=True).toPandas()
    accuracy, baseline = np.mean((scored.risk > 0.5) == scored.label), np.mean(scored.label == 0)
    print(f"{len(scored):,} customers held out: accuracy {accuracy:.1%}, against {baseline:.1%} for 'nobody leaves'")

    exported = run_without_python(risk, np.stack(scored.features), options.export or folder / "exported")
    print(
        f"the exported program's scores differ from those in SQL by at most {np.max(abs(exported - scored.risk)):.1e}"
    )


def parse(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m models.churn", description=__doc__)
    parser.add_argument("--customers", type=int, default=20_000, help="to generate (default: %(default)s)")
    parser.add_argument("--epochs", type=int, default=10, help="passes over the data (default: %(default)s)")
    parser.add_argument("--export", type=Path, metavar="DIR", help="where to keep the program (default: nowhere)")
    options = parser.parse_args(arguments)
    if options.epochs < 1 or options.customers < 10:
        parser.error("--epochs must be at least 1, and --customers at least 10")
    if options.export and options.export.exists() and not options.export.is_dir():
        parser.error(f"--export {options.export} is not a folder")
    return options


def main(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder, local_cluster() as spark:
        write_tables(Path(folder), options.customers)
        train_and_score(spark, Path(folder), options)


if __name__ == "__main__":
    main(parse())
