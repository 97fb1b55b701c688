"""The settings of a session that bear on a query."""

from __future__ import annotations

from typing import NamedTuple

from pyspark.sql import SparkSession

from lantern.queries.problems import NotNative
from lantern.spark._budgets import size_setting
from lantern.spark._flare.java import jvm_of

_MEMORY = "spark.lantern.queryMemory"
_ICU_CASES = "spark.sql.icu.caseMappings.enabled"


class Settings(NamedTuple):
    unhonoured: tuple[str, ...]
    memory: int | None  # bytes
    binary_as_bytes: bool

    @staticmethod
    def of(session: SparkSession) -> Settings:
        given = session._jsparkSession.conf().getAll().keySet().mkString("\n").splitlines()
        legacy = [name for name in given if name.startswith("spark.sql.legacy.")]
        defaults = getattr(jvm_of(session), "org.apache.spark.sql.internal.SQLConf")() if legacy else None
        changed = [
            x for x in legacy if defaults and str(session.conf.get(x)).lower() != defaults.getConfString(x, "").lower()
        ]
        changed += [_ICU_CASES] if _ICU_CASES in given and str(session.conf.get(_ICU_CASES)).lower() != "true" else []
        memory = size_setting(session, _MEMORY, 0) if _MEMORY in given else None
        return Settings(tuple(changed), memory, session.conf.get("spark.sql.execution.pyspark.binaryAsBytes") == "true")

    def require_honoured(self) -> None:
        if self.unhonoured:
            raise NotNative(f"the engine does not honour {self.unhonoured[0]}")
