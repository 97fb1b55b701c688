"""Each worker's state, in a folder that outlives it."""

from __future__ import annotations

import os
import re
from pathlib import Path

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from lantern.spark._files import Files
from lantern.spark._group import Group
from lantern.spark._strategies import Replica
from lantern.spark._tables import Parts
from lantern.storage import load, save

FILES = "worker*"


def is_url(folder: str) -> bool:
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]*:/", folder))


def checked_folder(name: str) -> str:
    """An absolute path, or a URL that Spark can write to. To Python, `dbfs:/x` would be a folder `dbfs:`."""
    path = re.sub(r"^file:(//)?(?=/(?!/))", "", name)
    if not is_url(path):
        return os.path.abspath(path)
    cause, session = "no Spark session has been started", SparkSession.getActiveSession()
    try:
        if session:
            files = Files(session, path)
            return files.system.makeQualified(files.path(path)).toString()
    except (Py4JError, PySparkException) as error:
        cause = " ".join(str(error).splitlines()[:2])
    raise ValueError(
        f"checkpointDir must be a folder that every executor has mounted, not the URL {name!r}, which is on no file"
        f" system that Spark has: {cause}"
    )


class Checkpoints:
    """A checkpoint is a file from every worker, and one more with its parts. The last stays until the next is whole.

    Its files are named after the worker's rows, so a run never goes on from one that was made with other data.
    """

    def __init__(self, folder: str | Path, group: Group, checksum: int) -> None:
        self.folder, self.group, self.prefix = Path(folder), group, f"worker{group.rank}-{checksum:016x}-step"
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def _path(self, step: int, suffix: str = "safetensors") -> Path:
        return self.folder / f"{self.prefix}{step}.{suffix}"

    def _steps(self) -> list[int]:
        return [int(path.stem.removeprefix(self.prefix)) for path in self.folder.glob(f"{self.prefix}*.safetensors")]

    def latest(self, first: Replica, parts: Parts) -> tuple[Replica, Path | None]:
        """With the file of the parts, if it has any."""
        if not (whole := set.intersection(*map(set, self.group.gather_json(self._steps())))):
            return first, None
        return load(self._path(max(whole)), like=first), self._path(max(whole), "parts") if parts.paths else None

    def save(self, replica: Replica, parts: Parts) -> None:
        if parts.paths:  # first, so that the other file vouches for it
            parts.save(self._path(replica.step, "parts"))
        save(self._path(replica.step), replica)
        self.group.wait_for_all()
        for step in self._steps():
            for suffix in ("safetensors", "parts") if step != replica.step else ():
                self._path(step, suffix).unlink(missing_ok=True)
