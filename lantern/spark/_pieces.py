"""Files and tables that pass between workers and Spark as rows of bytes, and so never through the driver."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lantern import settings

SCHEMA = "owner int, name string, offset long, piece binary"
PIECE_BYTES = 1 << 22


class Piece(NamedTuple):
    name: str
    offset: int
    piece: bytes

    def as_batch(self, owner: int) -> pa.RecordBatch:
        return pa.record_batch({"owner": pa.array([owner], pa.int32()), **{k: [v] for k, v in self._asdict().items()}})


class Parcel(NamedTuple):
    """A worker's report, with more than should be collected."""

    report: Any
    pieces: Iterable[Piece]


def pieces_of(name: str, memory: Any, offset: int = 0) -> Iterator[Piece]:
    data = memoryview(memory)
    return (Piece(name, offset + at, bytes(data[at : at + PIECE_BYTES])) for at in range(0, len(data), PIECE_BYTES))


class Inbox:
    """A folder on the executor's disks, which goes when this does."""

    def __init__(self) -> None:
        self._keeper = tempfile.TemporaryDirectory(prefix="lantern-", dir=settings.scratch_dir())
        self.folder = Path(self._keeper.name)

    def sift(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Writes the pieces among some rows to their files, and gives the other rows."""
        for batch in batches:
            if "piece" in batch.schema.names and batch["piece"].null_count < len(batch):
                for row in np.flatnonzero(batch["piece"].is_valid().to_numpy(zero_copy_only=False)):
                    self._write(Piece(*(batch[field][row].as_py() for field in Piece._fields)))
                batch = batch.filter(batch["piece"].is_null())
            if len(batch):
                yield batch

    def _write(self, piece: Piece) -> None:
        (path := self.folder / os.path.basename(piece.name)).touch()
        with open(path, "r+b") as file:
            file.seek(piece.offset)
            file.write(piece.piece)

    def sent(self, pattern: str) -> Iterator[Piece]:
        for path in sorted(self.folder.glob(pattern)):
            with open(path, "rb") as file:
                while piece := file.read(PIECE_BYTES):
                    yield Piece(path.name, file.tell() - len(piece), piece)
