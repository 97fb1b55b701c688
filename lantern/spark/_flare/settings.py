"""The settings of a session that bear on a query."""

from __future__ import annotations

from typing import NamedTuple

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from lantern.queries.problems import NotNative
from lantern.spark._budgets import size_setting
from lantern.spark._flare.java import jvm_of

_MEMORY = "spark.lantern.queryMemory"
_UNHONOURED = "spark.sql.legacy.", "spark.sql.icu.caseMappings.enabled"


def _is_changed(session: SparkSession, name: str) -> bool:
    defaults = getattr(jvm_of(session), "org.apache.spark.sql.internal.SQLConf")()
    try:
        return str(session.conf.get(name)).lower() != defaults.getConfString(name).lower()
    except PySparkException:  # it has no default, or is no setting of this version's
        return True


class Settings(NamedTuple):
    unhonoured: tuple[str, ...]
    memory: int | None  # bytes
    binary_as_bytes: bool

    @staticmethod
    def of(session: SparkSession) -> Settings:
        given = session._jsparkSession.conf().getAll().keySet().mkString("\n").splitlines()
        changed = [name for name in given if name.startswith(_UNHONOURED) and _is_changed(session, name)]
        memory = size_setting(session, _MEMORY, 0) if _MEMORY in given else None
        return Settings(tuple(changed), memory, session.conf.get("spark.sql.execution.pyspark.binaryAsBytes") == "true")

    def require_honoured(self) -> None:
        if self.unhonoured:
            raise NotNative(f"the engine does not honour {self.unhonoured[0]}")
