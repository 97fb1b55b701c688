"""What a worker does for a compiled program: its exchanges, and the making of its results."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from lantern import arrays
from lantern.compiler.boundary.actions import too_large_to_gather
from lantern.compiler.boundary.devices import NEW_DEALING, POINTERS, WHOLE
from lantern.distributed.matrix import Matrix, Rows

LEAST_SENT_ALONE = 1 << 17  # bytes, for which a round of the ring costs less than a copy


class Network(Protocol):
    rank: int
    size: int

    def reduce_in_place(self, vectors: Sequence[tuple[np.ndarray, np.ufunc]], topic: int) -> None: ...
    def gather(self, message: np.ndarray) -> list[np.ndarray]: ...


class Nobody:
    """The network of a process that has all the rows."""

    rank, size = 0, 1

    def reduce_in_place(self, vectors: Sequence[tuple[np.ndarray, np.ufunc]], topic: int) -> None:
        """Its own terms are all that there are."""

    def gather(self, message: np.ndarray) -> list[np.ndarray]:
        return [message]


class _Pointers(NamedTuple):
    """A worker's part of those of a sparse matrix. They count the entries of all the workers."""

    own: np.ndarray
    rows: Rows


class Team:
    """One worker's view of them all. Every worker must make the same calls in the same order."""

    choice = "Its rows are divided among workers."

    def __init__(self, network: Network, most_gathered: int) -> None:
        self.network, self.rank, self.workers, self.most_gathered = network, network.rank, network.size, most_gathered

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    def frame_with(self, matrix: Matrix, name: str) -> Any:
        raise RuntimeError("only the driver can make a DataFrame")

    def exchange(self, site: tuple[int, tuple[str, ...]], *terms: np.ndarray) -> list[np.ndarray]:
        """`site` has a number, and the name of the ufunc that combines each array. Those are the caller's to change."""
        alike: dict[tuple[Any, str], list[int]] = {}
        for position, (x, combine) in enumerate(zip(terms, site[1], strict=True)):
            alike.setdefault((x.dtype.char if x.nbytes < LEAST_SENT_ALONE else position, combine), []).append(position)
        vectors = {key: _end_to_end([terms[n] for n in positions]) for key, positions in alike.items()}
        topic = zlib.crc32(repr((site, [(x.dtype.char, x.shape) for x in terms])).encode())
        self.network.reduce_in_place([(vector, getattr(np, name)) for (_, name), vector in vectors.items()], topic)
        results = list(terms)
        for key, positions in alike.items():
            start = 0
            for n in positions:
                results[n] = vectors[key][start : (start := start + terms[n].size)].reshape(terms[n].shape)
        return results

    def reduced(self, x: np.ndarray, combine: np.ufunc) -> np.ndarray:
        return self.exchange((-1, (combine.__name__,)), np.array(x))[0]

    def counts(self, own: int) -> tuple[int, ...]:
        return tuple(np.concatenate(self.network.gather(np.array([own], np.int64))).tolist())

    def gathered(self, matrix: Matrix) -> Any:
        own, axis = matrix._own, matrix._axis
        if not matrix.isSparse:
            return np.moveaxis(self._joined(np.moveaxis(arrays.on_cpu(own), axis, 0)), 0, axis)
        lengths = self._joined(np.diff(own.indptr))
        pointers = np.concatenate([[0], np.cumsum(lengths)]).astype(own.indptr.dtype)
        return type(own)((self._joined(own.data), self._joined(own.indices), pointers), shape=matrix.shape)

    def _joined(self, rows: np.ndarray) -> np.ndarray:
        if self.network.size > 1 and (size := sum(self.counts(rows.nbytes))) > self.most_gathered:
            raise too_large_to_gather(size, self.most_gathered)
        count = sum(self.counts(len(rows)))
        return np.concatenate(self.network.gather(rows.reshape(-1))).reshape(count, *rows.shape[1:])

    # Compiled code ends with these.

    def result(self, own: np.ndarray, axis: int, like: int, *inputs: Matrix) -> Any:
        """A view of an input is copied, as it has to be where each matrix is a file."""
        if axis == WHOLE:
            return own
        count = len(own) - 1 if axis == POINTERS else own.shape[axis]
        rows = Rows(self.counts(count)) if like == NEW_DEALING else inputs[like]._rows
        if axis == POINTERS:
            return _Pointers(own, rows)
        held = (x for each in inputs for x in ([each._own.data, each._own.indices] if each.isSparse else [each._own]))
        if not arrays.is_on_gpu(own) and any(np.may_share_memory(own, x) for x in held):
            own = own.copy()
        return Matrix(self, rows, arrays.library_of(own).ascontiguousarray(own), axis)

    def sparse_result(self, x: Any) -> Any:
        """Its arrays are what `result` has made."""
        parts = vars(x)
        if not isinstance(pointers := parts.get("indptr"), _Pointers):
            parts.update({name: _whole(part) for name, part in parts.items()})
            return x
        first, last, axis = pointers.own[0], pointers.own[-1], int(x.format == "csc")
        counts, entries = pointers.rows.counts, self.counts(last - first)
        for name in "data", "indices":
            is_dealt_so = isinstance(parts[name], Matrix) and parts[name]._rows.counts == entries
            parts[name] = parts[name]._own if is_dealt_so else np.array(_whole(parts[name])[first:last])
        parts["indptr"] = pointers.own - first
        parts["_shape"] = tuple(counts[self.rank] if n == axis else size for n, size in enumerate(x.shape))
        return Matrix(self, pointers.rows, x, axis)

    def after_rebinding(self, result: Any, matrix: Matrix, now: Any) -> Any:
        if now.shape != matrix.shape:
            raise ValueError("a matrix on Spark cannot change its shape in place")
        if isinstance(now, Matrix) and now._rows.counts == matrix._rows.counts:
            matrix._own = now._own
        else:
            own = slice(*(sum(matrix._rows.counts[: self.rank + n]) for n in range(2)))
            matrix._own = _whole(now)[:, own] if matrix._axis else _whole(now)[own]
        return self.after_writes(result, matrix)

    def after_writes(self, result: Any, *written: Matrix) -> Any:
        for matrix in written:
            matrix._is_written = True
        return result


def _whole(part: Any) -> Any:
    if type(part) is tuple:
        return tuple(map(_whole, part))
    return part.collect() if isinstance(part, Matrix) else part


def _end_to_end(terms: list[np.ndarray]) -> np.ndarray:
    return terms[0].reshape(-1) if len(terms) == 1 else np.concatenate([x.reshape(-1) for x in terms])
