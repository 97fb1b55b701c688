"""Spark's own file systems, as the driver reaches them."""

from __future__ import annotations

from typing import Any

from pyspark.sql import DataFrame, SparkSession


class Files:
    """The Hadoop file system that a path is on."""

    def __init__(self, session: SparkSession, path: str) -> None:
        jvm: Any = session._jvm
        self.path = jvm.org.apache.hadoop.fs.Path
        self.system = self.path(path).getFileSystem(session._jsparkSession.sessionState().newHadoopConf())

    def exists(self, path: str) -> bool:
        return self.system.exists(self.path(path))

    def delete(self, path: str) -> None:
        self.system.delete(self.path(path), True)

    def move(self, source: str, target: str) -> None:
        """Hadoop would put it inside a folder that is in the way, and reports most failures by its result."""
        if self.exists(target) or not self.system.rename(self.path(source), self.path(target)):
            raise OSError(f"the file system refused to rename {source} to {target}")


def write_pieces(pieces: DataFrame, path: str) -> None:
    """Spark reads Parquet by batches of 4,096 rows, which for these would be gigabytes. A batch ends with its group."""
    sizes = {f"parquet.page.size.row.check.{end}": "1" for end in ("min", "max")} | {"parquet.block.size": str(1 << 25)}
    pieces.write.options(**sizes).parquet(path, compression="none")
