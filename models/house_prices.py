"""House prices in SQL: trains a network on a join of three Parquet tables that is never stored, and scores with it."""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from pyspark.sql import SparkSession

import lantern
from lantern import nn, optim
from lantern.spark import flare, udf
from models.spark_digits import local_cluster

KINDS, TOWNS, FIRST_DAY = ("flat", "terrace", "detached"), 12, date(2015, 1, 1)
PRICED = """
    CREATE OR REPLACE TEMPORARY VIEW priced AS
    SELECT name, sold, log(price / 1e5) - appraise(area, kind, distance, sold) AS miss, pmod(sale, 5) = 0 AS is_held_out
    FROM sales JOIN houses USING (house) JOIN towns USING (town)
"""
LOSS = "SELECT avg(miss * miss) FROM priced WHERE NOT is_held_out"
REPORT = """
    SELECT name AS town, count(*) AS sales, round(100 * avg(abs(exp(miss) - 1)), 1) AS error_in_percent
    FROM priced WHERE is_held_out GROUP BY ROLLUP(name) ORDER BY sales DESC, town LIMIT 6
"""


def write_tables(folder: Path, sales: int) -> None:
    """Prices grow with area and time, fall with the distance from the city, and have 5% of noise."""
    rng, houses = np.random.default_rng(0), max(1, sales // 4)
    distance, town = rng.uniform(0, 80, TOWNS), rng.integers(TOWNS, size=houses)
    kind, house, day = rng.integers(3, size=houses), rng.integers(houses, size=sales), rng.integers(3650, size=sales)
    area = rng.uniform(40, 110, houses) + 35 * kind
    worth = 4000 * area**0.9 * (1 + 0.15 * kind) * (0.6 + np.exp(-distance[town] / 25))
    price = worth[house] * np.exp(day / 9000 + 0.05 * rng.normal(size=sales))
    tables = {
        "towns": {"town": np.arange(TOWNS), "name": [f"Town {n}" for n in range(TOWNS)], "distance": distance},
        "houses": {"house": np.arange(houses), "town": town, "kind": np.array(KINDS)[kind], "area": area},
        "sales": {"sale": np.arange(sales), "house": house, "sold": np.datetime64(FIRST_DAY) + day, "price": price},
    }
    for name, columns in tables.items():
        parquet.write_table(pa.table(columns), folder / f"{name}.parquet")


def train_and_score(spark: SparkSession, folder: Path, steps: int) -> None:
    lantern.manual_seed(0)
    network = nn.Sequential(nn.Linear(5, 16), nn.Tanh(), nn.Linear(16, 1))

    def appraise(area: float, kind: str, distance: float, sold: date) -> float:
        features = (
            area / 50 - 2,
            kind == "flat",
            kind == "detached",
            distance / 25 - 1.5,
            (sold - FIRST_DAY).days / 1800 - 1,
        )
        return network(np.array(features, np.float32))[0]

    for name in "towns", "houses", "sales":
        spark.read.parquet(str(folder / f"{name}.parquet")).createOrReplaceTempView(name)
    spark.udf.register("appraise", udf(appraise, "double"))
    spark.sql(PRICED)
    loss, optimizer = flare(spark.sql(LOSS), strict=True), optim.Adam(network, lr=0.05)
    for step in range(steps):
        value, gradient = loss.value_and_grad(network)
        optimizer.update(network, gradient)
        if step % 50 == 0:
            print(f"step {step}: loss {value:.4f}")
    flare(spark.sql(REPORT), strict=True).show()


def parse(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m models.house_prices", description=__doc__)
    parser.add_argument("--sales", type=int, default=200_000, help="to generate (default: %(default)s)")
    parser.add_argument("--steps", type=int, default=200, help="each over all the sales (default: %(default)s)")
    options = parser.parse_args(arguments)
    if options.steps < 1 or options.sales < 10:
        parser.error("--steps must be at least 1, and --sales at least 10")
    return options


def main(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder, local_cluster({"spark.master": "local[*]"}) as spark:
        write_tables(Path(folder), options.sales)
        train_and_score(spark, Path(folder), options.steps)


if __name__ == "__main__":
    main(parse())
