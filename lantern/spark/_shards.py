"""A worker's rows, in memory or on disk."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from lantern.spark._columns import blocks_of, ragged, sparse_table_of, table_of
from lantern.spark._tasks import scratch_file


class Table:
    """Rows of one shape. They are written to a file as they arrive, since their number of bytes is not yet known."""

    def __init__(self, name: str, float_dtype: np.dtype) -> None:
        self.name, self.float_dtype, self.file = name, float_dtype, scratch_file()
        self.example: np.ndarray | None = None  # no rows, but their shape and dtype
        self.loaded: np.ndarray | None = None

    def extend(self, column: pa.Array) -> None:
        for block in blocks_of(column):
            rows = table_of(block, self.name, self.float_dtype)
            if not rows.size:
                raise ValueError(f"{self.name} holds empty arrays")
            self.require_rows_of(rows.shape[1:], rows.dtype)
            self.file.write(rows.data)
        self.file.flush()

    def require_rows_of(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        if self.example is None:
            self.example = np.zeros((0, *shape), dtype)
        if shape != self.example.shape[1:]:
            raise ragged(self.name, self.example.shape[1:], shape)

    def load(self) -> None:
        if self.example is not None:
            self.file.seek(0)
            self.loaded = np.fromfile(self.file, self.example.dtype).reshape(-1, *self.example.shape[1:])
            self.file.close()

    def new_buffer(self, count: int) -> np.ndarray:
        assert self.example is not None
        return np.zeros((count, *self.example.shape[1:]), self.example.dtype)

    def read(self, places: np.ndarray, into: np.ndarray) -> Any:
        if self.loaded is not None:
            self.loaded.take(places, 0, into[: len(places)], "clip")  # "raise" would copy twice
            return into
        # A mapping of the file would count as the process's memory, for which cluster managers kill.
        for place, row in zip(places.tolist(), into.reshape(len(into), -1), strict=False):
            os.preadv(self.file.fileno(), [row.data], place * row.nbytes)
        return into


class SparseTable(Table):
    """Its file holds an index and a value for each entry."""

    def __init__(self, name: str, float_dtype: np.dtype) -> None:
        super().__init__(name, float_dtype)
        self.entry, self.lengths = np.dtype([("index", np.int32), ("value", float_dtype)]), [np.zeros(1, np.int32)]

    def extend(self, column: pa.Array) -> None:
        rows = sparse_table_of(column, self.name, self.float_dtype, self.entry["index"])
        self.require_rows_of(rows.shape[1:], rows.dtype)
        self.lengths.append(np.diff(rows.indptr))
        self.file.write(np.rec.fromarrays([rows.indices, rows.data], self.entry).tobytes())
        self.file.flush()

    def load(self) -> None:
        self.file.seek(0)
        self.loaded = np.fromfile(self.file, self.entry)

    def new_buffer(self, count: int) -> np.ndarray:
        """Of the pointers. The rows past those that are read are empty."""
        self.starts = np.cumsum(np.concatenate(self.lengths), dtype=np.int64)
        return np.zeros(count + 1, np.int32)

    def read(self, places: np.ndarray, into: np.ndarray) -> Any:
        assert self.example is not None
        starts, lengths = self.starts[places], self.starts[places + 1] - self.starts[places]
        into[1 : len(places) + 1], into[len(places) + 1 :] = np.cumsum(lengths), lengths.sum()
        if self.loaded is not None:
            entries = self.loaded[np.arange(into[-1]) + np.repeat(starts - into[: len(places)], lengths)]
        else:
            spans = zip((lengths * self.entry.itemsize).tolist(), (starts * self.entry.itemsize).tolist(), strict=True)
            entries = np.frombuffer(b"".join(os.pread(self.file.fileno(), *span) for span in spans), self.entry)
        parts = entries["value"].copy(), entries["index"].copy(), into
        return scipy.sparse.csr_array(parts, shape=(len(into) - 1, self.example.shape[1]))


class Shard:
    """Features and labels, looked up by their position in the order of the rows' numbers."""

    def __init__(self, names: tuple[str, str], float_dtype: np.dtype, has_sparse_features: bool = False) -> None:
        self.tables = [
            (SparseTable if has_sparse_features else Table)(names[0], float_dtype),
            Table(names[1], float_dtype),
        ]
        self.checksum, self.arrivals = 0, np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self.arrivals)

    def fill(self, batches: Iterable[pa.RecordBatch], expected: np.ndarray, most_bytes: int) -> None:
        parts = [np.zeros(0, np.int64)]
        for batch in batches:
            for table, column in zip(self.tables, ("features", "labels"), strict=True):
                table.extend(batch[column])
            parts.append(np.array(batch["number"].fill_null(-1)))
            self.checksum ^= int(np.bitwise_xor.reduce(batch["checksum"].to_numpy().view(np.uint64)))
        numbers = np.concatenate(parts)
        self.arrivals = np.argsort(numbers)
        if not np.array_equal(numbers[self.arrivals], expected):
            raise RuntimeError(
                "the DataFrame gave other rows when Spark computed it again; write it to a table, and train on that"
            )
        if sum(table.file.tell() for table in self.tables) <= most_bytes:
            for table in self.tables:
                table.load()

    def agree_on_shapes(self, gather: Callable[[Any], list[Any]]) -> None:
        """With the other workers, of which this one may have learnt them."""
        for table in self.tables:
            own = None if table.example is None else (table.example.shape[1:], table.example.dtype.name)
            found, table.example = gather(own), None
            for shape, dtype in filter(None, found):
                table.require_rows_of(tuple(shape), np.dtype(dtype))

    @property
    def example(self) -> np.ndarray:
        assert self.tables[0].example is not None
        return self.tables[0].example

    def new_buffers(self, count: int) -> list[np.ndarray]:
        return [table.new_buffer(count) for table in self.tables]

    def read(self, positions: np.ndarray, buffers: list[np.ndarray]) -> list[Any]:
        """The features and the labels, which may be the buffers themselves."""
        return [table.read(self.arrivals[positions], x) for table, x in zip(self.tables, buffers, strict=True)]

    def close(self) -> None:
        for table in self.tables:
            table.file.close()
