"""How much memory matrices may take, and so where they go."""

from __future__ import annotations

import functools
from typing import NamedTuple

from pyspark.sql import SparkSession

from lantern.inspection.wording import as_bytes
from lantern.spark._barrier import slots_of

LEAST_SHARE = 32 << 20  # bytes, below which one more worker costs more in exchanges than it saves


def size_setting(session: SparkSession, name: str, default: int, unit: str = "b") -> int:
    context = session.sparkContext
    text = str(session.conf.get(name, None) or context.getConf().get(name) or f"{default}b").strip()
    utils = context._jvm.org.apache.spark.util.Utils  # type: ignore[union-attr]
    return utils.byteStringAsBytes(text + unit if text.isdigit() else text)


def driver_budget(session: SparkSession) -> int:
    driver, collected = (size_setting(session, f"spark.driver.{x}", 1 << 30, "m") for x in ("memory", "maxResultSize"))
    return size_setting(session, "spark.lantern.driverMemory", min(driver, collected or driver) // 8)


class Budgets(NamedTuple):
    """In bytes."""

    driver: int
    worker: int
    gathered: int
    collected: int  # zero for no limit

    @staticmethod
    def of(session: SparkSession) -> Budgets:
        context = session.sparkContext
        size = functools.partial(size_setting, session)
        driver, collected = size("spark.driver.memory", 1 << 30, "m"), size("spark.driver.maxResultSize", 1 << 30, "m")
        heap = driver if context._jsc.sc().isLocal() else size("spark.executor.memory", 1 << 30, "m")
        executors = max(1, context._jsc.sc().getExecutorMemoryStatus().size() - 1)
        tasks = max(1, slots_of(context) // executors)
        worker = size("spark.lantern.workerMemory", size("spark.executor.pyspark.memory", heap, "m") // tasks)
        return Budgets(
            driver_budget(session),
            worker,
            size("spark.lantern.maxGatherSize", worker // 4),
            collected,
        )

    def workers_for(self, size: int, slots: int) -> int:
        return 0 if size <= self.driver else max(1, min(slots, -(-size // min(LEAST_SHARE, self.worker))))

    def explained(self, size: int, workers: int, was_asked: bool) -> str:
        than = "more than" if size > self.driver else "within"
        why = "`numWorkers` says so" if was_asked else f"that is {than} the driver's budget of {as_bytes(self.driver)}"
        text = f"The matrices take {as_bytes(size)}. Since {why}, "
        if not workers:
            return text + "the driver holds them, and runs the call with no Spark job."
        how = "streams from its disk, being over" if size > workers * self.worker else "stays in memory, being within"
        return text + (
            f"they lie on {workers} worker{'s' * (workers > 1)}, and the call is one barrier stage. Each share of"
            f" {as_bytes(size / workers)} {how} a worker's budget of {as_bytes(self.worker)}."
            f" At most {as_bytes(self.gathered)} are gathered in one place."
        )
