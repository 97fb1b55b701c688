"""Saves and loads stages, on any file system that Spark can use. docs/spark.md describes the folder."""

from __future__ import annotations

import functools
import io
import pickle
import posixpath
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReadable, MLReader, MLWritable, MLWriter

from lantern.spark._files import Files, write_pieces
from lantern.spark._params import OBJECTS
from lantern.spark._pickling import Pickler
from lantern.spark._screening import HoldsCode, require_only_data
from lantern.spark._sources import fixed
from lantern.spark._tables import InSpark, placeholder, unallocated_in, with_replaced
from lantern.storage import load, save
from lantern.unallocated import Unallocated

FORMAT = 1
TRUST_SETTING = "spark.lantern.trustSavedCode"
FORMAT_KEY, WEIGHTS_FILE, OBJECTS_FILE = "lanternFormat", "model.safetensors", "objects.pickle"
TABLES_FOLDER = "tables"
# Stages name `export`, and the functions behind `vmap` and its like, by where they were when the stage was saved.
MOVED_PACKAGES = {"lantern.lib": "lantern.compiler.library", "lantern.shipping": "lantern.exporting"}


class Saved(MLReadable[Any], MLWritable):
    def _objects(self) -> dict[str, Any]:
        """What it holds besides the parameters that JSON can."""
        raise NotImplementedError

    @classmethod
    def _from_objects(cls, objects: dict[str, Any]) -> Self:
        raise NotImplementedError

    def write(self) -> MLWriter:
        """A writer, as in `write().overwrite().save(path)`. The old stage is kept until the new one is in place."""
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Self]:
        """The reader that `load(path)` uses. It refuses a stage that holds code, unless the session trusts it.

        Set `spark.lantern.trustSavedCode` to `true` only if you trust everyone who can write to the stage.
        """
        return _Reader(cls)


def write_objects(objects: dict[str, Any], folder: Path) -> list[InSpark]:
    """The pickle refers to the model's arrays by name, so they can be read without running any code.

    It refers by number to the pieces of the tables that are kept in parts. Those are returned, for Spark to write.
    """
    model, file, tables = objects.get("model", {}), io.BytesIO(), list[InSpark]()
    state, absent = (model.state_dict(), unallocated_in(model)) if "model" in objects else ({}, [])
    names = {id(array): name for name, array in state.items() if not isinstance(array, Unallocated)}

    class WithoutWeights(Pickler):
        def persistent_id(self, obj: Any) -> str | int | None:
            if not isinstance(obj, InSpark):
                return names.get(id(obj))
            tables.append(obj)
            return len(tables) - 1

    WithoutWeights(file).dump(objects)
    save(folder / WEIGHTS_FILE, with_replaced(model, {id(x): placeholder(x) for x in absent}) if absent else model)
    (folder / OBJECTS_FILE).write_bytes(file.getvalue())
    return tables


def read_objects(
    folder: Path, is_trusted: bool = False, tables: Callable[[int], InSpark] | None = None
) -> dict[str, Any]:
    weights, pickled = load(folder / WEIGHTS_FILE), (folder / OBJECTS_FILE).read_bytes()
    if not is_trusted:
        require_only_data(pickled)

    class WithWeights(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return super().find_class(_present_name(module), name)

        def persistent_load(self, name: Any) -> Any:
            if type(name) is int and tables:
                return tables(name)
            if name not in weights:
                raise ValueError(f"its {WEIGHTS_FILE} has no {name!r}")
            return weights[name]

    return WithWeights(io.BytesIO(pickled)).load()


def _present_name(module: str) -> str:
    for old, new in MOVED_PACKAGES.items():
        if f"{module}.".startswith(f"{old}."):
            return new + module.removeprefix(old)
    return module


class _Writer(MLWriter):
    def __init__(self, stage: Any) -> None:
        super().__init__()
        self.stage = stage

    def save(self, path: str) -> None:
        """Spark's own would delete the old stage first. Here that is kept until the new one is in its place."""
        path = str(path).rstrip("/")
        files, beside = Files(self.sparkSession, path), f"{path}.{uuid.uuid4().hex}"
        draft, old, is_replacing = f"{beside}.tmp", f"{beside}.old", files.exists(path)
        if is_replacing and not self.shouldOverwrite:
            raise FileExistsError(f"{path} already exists; to replace it, use `write().overwrite().save(path)`")
        try:
            self._write(files, draft)
            if is_replacing:
                files.move(path, old)
            files.move(draft, path)
        except BaseException as error:
            if files.exists(old):
                try:
                    files.move(old, path)
                except Exception:
                    error.add_note(f"The old stage is in {old}.")
            files.delete(draft)
            raise
        files.delete(old)

    def _write(self, files: Files, draft: str) -> None:
        with tempfile.TemporaryDirectory(prefix="lantern-") as folder:
            tables = write_objects(self.stage._objects(), Path(folder))
            files.system.copyFromLocalFile(files.path(f"file:{folder}"), files.path(draft))
        for number, table in enumerate(tables):
            write_pieces(table.frame, posixpath.join(draft, TABLES_FOLDER, str(number)))
        plain = {param.name: value for param, value in self.stage._paramMap.items() if param.name not in OBJECTS}
        DefaultParamsWriter.saveMetadata(self.stage, draft, self.sparkSession, {FORMAT_KEY: FORMAT}, plain)


class _Reader(MLReader[Any]):
    def __init__(self, kind: type[Saved]) -> None:
        super().__init__()
        self.kind = kind

    def load(self, path: str) -> Any:
        path = str(path)
        metadata = DefaultParamsReader.loadMetadata(path, self.sparkSession)
        if metadata["class"] != f"{self.kind.__module__}.{self.kind.__name__}":
            raise ValueError(f"cannot load {path} as a {self.kind.__name__}: it holds a {metadata['class']}")
        if metadata[FORMAT_KEY] > FORMAT:
            raise ValueError(
                f"cannot load {path}: it has format {metadata[FORMAT_KEY]}, but this Lantern reads only up to {FORMAT};"
                " upgrade Lantern"
            )
        stage: Any = self.kind._from_objects(self._objects(path))
        DefaultParamsReader.getAndSetParams(stage._resetUid(metadata["uid"]), metadata)
        return stage

    def _objects(self, path: str) -> dict[str, Any]:
        files = Files(self.sparkSession, path)
        with tempfile.TemporaryDirectory(prefix="lantern-") as folder:
            for name in WEIGHTS_FILE, OBJECTS_FILE:
                if not files.exists(source := posixpath.join(path, name)):
                    raise ValueError(f"cannot load {path}: it has no {name}")
                files.system.copyToLocalFile(files.path(source), files.path(f"file:{folder}/{name}"))
            try:
                return read_objects(Path(folder), self._is_trusted(), functools.partial(self._table, files, path))
            except HoldsCode as found:
                raise ValueError(
                    f"cannot load {path}: it holds more than Lantern's own layers ({found}), so loading it would run"
                    f" code. If you trust all who can write there, set {TRUST_SETTING} to true in Spark's configuration"
                ) from None
            except (ValueError, EOFError, pickle.UnpicklingError) as error:
                raise ValueError(f"cannot load {path}: {error}") from error

    def _table(self, files: Files, path: str, number: int) -> InSpark:
        """The executors take a copy, so the stage outlives its folder, and can be saved over it."""
        if not files.exists(folder := posixpath.join(path, TABLES_FOLDER, str(number))):
            raise ValueError(f"it has no {TABLES_FOLDER}/{number}")
        return InSpark(fixed(self.sparkSession.read.parquet(folder)))

    def _is_trusted(self) -> bool:
        return str(self.sparkSession.conf.get(TRUST_SETTING, "false")).strip().lower() == "true"
