"""A worker's parts of matrices, as files on its executor's local disks, which it maps into memory."""

from __future__ import annotations

import contextlib
import mmap
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
import scipy.sparse

from lantern import _runtime, settings

SECONDS_BETWEEN_RELEASES = 0.005


def _arrays_of(part: Any) -> list[np.ndarray]:
    return [part.data, part.indices, part.indptr] if scipy.sparse.issparse(part) else [part]


def bytes_of(part: Any) -> int:
    return sum(x.nbytes for x in _arrays_of(part))


def _assembled(example: Any, count: int, axis: int, arrays: list[np.ndarray]) -> Any:
    """SciPy's constructors would read all of it, and might copy it."""
    shape = tuple(count if n == axis else size for n, size in enumerate(example.shape))
    if not scipy.sparse.issparse(example):
        return arrays[0].reshape(shape)
    made = type(example)((0, 0))
    made.data, made.indices, made.indptr = arrays
    made._shape = shape
    return made


def example_of(part: Any, axis: int) -> Any:
    """With its dtypes and its other sizes, but no rows."""
    return _assembled(part, 0, axis, [np.zeros(n // 2, x.dtype) for n, x in enumerate(_arrays_of(part))])


def fingerprint(part: Any) -> float:
    """Rounding barely changes it."""
    flat = _arrays_of(part)[0].reshape(-1)
    blocks = (np.abs(flat[start : start + 2**16].astype(complex)) for start in range(0, len(flat), 2**16))
    return float(sum(np.nansum(np.minimum(block, 1e100)) for block in blocks))


class Writer:
    """Takes a part some rows at a time."""

    def __init__(self, files: list[BinaryIO]) -> None:
        self.files, self.entries = files, 0

    def extend(self, rows: Any) -> None:
        arrays = _arrays_of(rows)
        if scipy.sparse.issparse(rows):
            arrays[2], self.entries = rows.indptr[bool(self.files[2].tell()) :] + self.entries, self.entries + rows.nnz
        for file, array in zip(self.files, arrays, strict=True):
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


class Store:
    def __init__(self, rank: int) -> None:
        self.folder, self.rank = settings.scratch_dir() / "lantern-matrices", rank
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self._streamed: list[mmap.mmap] = []
        self._is_done, self._releaser = threading.Event(), threading.Thread(target=self._release_pages, daemon=True)

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}-{self.rank}"

    def __contains__(self, name: str) -> bool:
        return self._path(name).exists()

    def delete(self, name: str) -> None:
        """Also the parts that this executor has held as another worker."""
        for path in self.folder.glob(f"{name}-*"):
            shutil.rmtree(path, ignore_errors=True)

    @contextlib.contextmanager
    def writing(self, name: str, example: Any) -> Iterator[Writer]:
        """The part appears only once it is whole."""
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            (draft := Path(scratch, "part")).mkdir()
            with contextlib.ExitStack() as stack:
                writer = Writer(
                    [stack.enter_context(open(draft / str(n), "wb")) for n in range(len(_arrays_of(example)))]
                )
                writer.extend(example)
                yield writer
            shutil.rmtree(self._path(name), ignore_errors=True)
            draft.rename(self._path(name))

    def save(self, name: str, part: Any, axis: int) -> None:
        with self.writing(name, example_of(part, axis)) as writer:
            writer.extend(part)

    def load(self, name: str, example: Any, count: int, axis: int, streams: bool, writes: bool = False) -> Any:
        """A write never reaches the file. A part that `streams` takes next to no memory, but is copied for `writes`."""
        paths = (self._path(name) / str(n) for n in range(3))
        arrays = [
            self._mapped(path, x.dtype, streams, writes) for path, x in zip(paths, _arrays_of(example), strict=False)
        ]
        return _assembled(example, count, axis, arrays)

    def _mapped(self, path: Path, dtype: np.dtype, streams: bool, writes: bool) -> np.ndarray:
        if not path.stat().st_size:
            return np.frombuffer(b"" if streams and not writes else bytearray(), dtype)
        access = mmap.ACCESS_COPY if not streams else mmap.ACCESS_WRITE if writes else mmap.ACCESS_READ
        with open(path, "rb") as original, tempfile.TemporaryFile(dir=self.folder) as copy:
            if access == mmap.ACCESS_WRITE:
                shutil.copyfileobj(original, copy)
                copy.flush()
            try:
                mapping = mmap.mmap((copy if access == mmap.ACCESS_WRITE else original).fileno(), 0, access=access)
            except OSError as error:
                error.add_note(
                    "A worker needs address space for its share, which spark.executor.pyspark.memory limits."
                )
                raise
        if streams:
            self._streamed.append(mapping)
        return np.frombuffer(mapping, dtype)

    def spill(self, least_bytes: int) -> None:
        """Until it is closed, arrays of that size that compiled code makes lie on the disk too."""
        _runtime.spill_blocks(os.fsencode(self.folder), least_bytes)
        if not self._releaser.is_alive():
            self._releaser.start()

    def _release_pages(self) -> None:
        """Pages that have been read count as the process's memory, for which cluster managers kill."""
        while not self._is_done.wait(SECONDS_BETWEEN_RELEASES):
            _runtime.release_spilled_pages()
            for mapping in self._streamed:
                mapping.madvise(mmap.MADV_DONTNEED)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_done.set()
        if self._releaser.is_alive():
            _runtime.spill_blocks(b"", 0)
