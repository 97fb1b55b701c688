"""Embedding tables of which each worker has one part, and those that Spark keeps in pieces."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from lantern import arrays, trees
from lantern.distributed.matrix import Matrix, Rows
from lantern.distributed.team import Team
from lantern.nn import Module
from lantern.nn.linear import Table
from lantern.spark._pieces import Piece, pieces_of
from lantern.unallocated import Unallocated

T = TypeVar("T")
Paths = list[tuple[Any, ...]]


def with_replaced(tree: T, replacements: Mapping[int, Any]) -> T:
    """A copy. They go by identity."""
    return copy.deepcopy(tree, dict(replacements))


def unallocated_in(tree: Any) -> list[Unallocated]:
    return list({id(x.value): x.value for x in trees.parts_in(tree) if isinstance(x.value, Unallocated)}.values())


def sparse_tables(model: Module) -> list[Any]:
    found = {id(x.weight): x.weight for x in model.modules() if isinstance(x, Table) and x.sparse}
    held = [x for x in model.state_dict().values() if arrays.is_array(x)]
    for table in (x for x in found.values() if arrays.is_array(x)):
        if any(x is not table and arrays.share_elements(x, table) for x in held):
            raise ValueError("a view of a sharded table cannot be a parameter too; take the view in `forward`")
    return list(found.values())


def paths_to(array: Any, tree: Any) -> Paths:
    return [part.path for part in trees.parts_in(tree) if part.value is array]


def placeholder(table: Any) -> np.ndarray:
    return np.zeros((0, *table.shape[1:]), table.dtype)


def even_counts(rows: int, workers: int) -> tuple[int, ...]:
    """The row `i` is worker `i * workers // rows`'s."""
    return tuple(np.diff([-(-rank * rows // workers) for rank in range(workers + 1)]).tolist())


class Parts:
    """One worker's parts of some arrays of a structure, which holds only placeholders for them except `in_place`."""

    def __init__(self, tree: Any, wholes: list[Any], team: Team) -> None:
        self.team, self.paths, self.wholes = team, [paths_to(x, tree) for x in wholes], wholes
        self.matrices: list[Matrix] = []
        self._put(tree, list(map(placeholder, wholes)))

    def _put(self, tree: Any, values: list[Any]) -> None:
        for paths, value in zip(self.paths, values, strict=True):
            for path in paths:
                trees.put(tree, path, value)

    def allocate(self, device: str, saved: Path | None = None) -> None:
        """With their first values, or with what `save` has written."""
        with open(saved, "rb") if saved else contextlib.nullcontext() as file:
            while self.wholes:
                counts = even_counts(len(whole := self.wholes.pop(0)), self.team.workers)
                start, stop = sum(counts[: self.team.rank]), sum(counts[: self.team.rank + 1])
                if file:
                    own = np.lib.format.read_array(file)
                else:
                    own = (
                        whole.rows(start, stop)
                        if isinstance(whole, Unallocated)
                        else np.array(whole[start:stop], order="C")
                    )
                self.matrices.append(Matrix(self.team, Rows(counts), arrays.on_gpu(own) if device == "cuda" else own))

    @property
    def bytes(self) -> int:
        return sum(matrix._own.nbytes for matrix in self.matrices)

    def save(self, path: Path) -> None:
        with open(path, "wb") as file:
            for matrix in self.matrices:
                np.lib.format.write_array(file, arrays.on_cpu(matrix._own))

    @contextlib.contextmanager
    def in_place(self, tree: Any) -> Iterator[None]:
        self._put(tree, self.matrices)
        try:
            yield
        finally:
            self._put(tree, list(map(placeholder, self.matrices)))

    def pieces(self, count: int) -> Iterator[Piece]:
        """Of the first so many."""
        for number, matrix in enumerate(self.matrices[:count]):
            own, row_bytes = arrays.on_cpu(matrix._own), matrix.size // len(matrix) * matrix.dtype.itemsize
            first = sum(matrix._rows.counts[: self.team.rank])
            yield from pieces_of(name_of_table(number), own.reshape(-1).view(np.uint8), first * row_bytes)


def name_of_table(number: int) -> str:
    return f"table{number}"


class InSpark:
    """The `Pieces` of a fitted table, as the driver has them: a DataFrame with the columns `offset` and `piece`."""

    def __init__(self, frame: DataFrame) -> None:
        self.frame = frame.select("offset", "piece")

    def read_into(self, memory: np.ndarray, offset: int) -> None:
        ends = sql.col("offset") + sql.length("piece")
        for at, piece in self.frame.where(
            (ends > offset) & (sql.col("offset") < offset + len(memory))
        ).toLocalIterator():
            part = np.frombuffer(piece, np.uint8)[max(offset - at, 0) : offset + len(memory) - at]
            memory[max(at - offset, 0) :][: len(part)] = part

    def __reduce__(self) -> Any:
        raise TypeError(
            'a table that is kept in parts cannot be pickled; `lantern.to_device(model, "cpu")` collects it'
        )


class InFile:
    """The same on a worker, which has been sent the pieces that it needs."""

    def __init__(self, name: str) -> None:
        self.name, self.folder = name, Path()

    def read_into(self, memory: np.ndarray, offset: int) -> None:
        if len(memory):
            with open(self.folder / self.name, "rb") as file:
                file.seek(offset)
                if file.readinto(memory.data) != len(memory):
                    raise ValueError("a table that is kept in parts lacks some of its rows")


def for_workers(tree: T, workers: int, are_sharded: bool) -> tuple[T, DataFrame | None]:
    """A structure that can be pickled, and the rows for `Inbox.sift` that must go with it."""
    replacements, frames = {}, []
    for number, table in enumerate(unallocated_in(tree)):
        if isinstance(table.pieces, InSpark):
            name, row_bytes = f"given{number}", table.nbytes // len(table)
            replacements[id(table)] = Unallocated(table.shape, table.dtype, pieces=InFile(name))
            ends = (
                f"int({at} div {row_bytes} * {workers} div {len(table)})"
                for at in ("offset", "(offset + length(piece) - 1)")
            )
            owners = sql.sequence(*map(sql.expr, ends if are_sharded else ("0", str(workers - 1))))
            frames.append(table.pieces.frame.withColumns({"name": sql.lit(name), "owner": sql.explode(owners)}))
    return (
        (with_replaced(tree, replacements), functools.reduce(DataFrame.unionByName, frames)) if frames else (tree, None)
    )


def find_pieces(tree: Any, folder: Path) -> None:
    for table in unallocated_in(tree):
        if isinstance(table.pieces, InFile):
            table.pieces.folder = folder
