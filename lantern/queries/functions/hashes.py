"""Spark's `hash` and `xxhash64`. Each hashes the bytes of one argument after another, seeded by the hash so far."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from lantern.queries import kinds
from lantern.queries.arrow import column_of
from lantern.queries.by_value import marks_of, spread
from lantern.queries.columns import offsets_and_bytes
from lantern.queries.expressions import Expression
from lantern.queries.kinds import Type
from lantern.queries.lookups import Kernel
from lantern.queries.lowering import host_function

_P1, _P2, _P3, _P4, _P5 = (
    0x9E3779B185EBCA87,
    0xC2B2AE3D27D4EB4F,
    0x165667B19E3779F9,
    0x85EBCA77C2B2AE63,
    0x27D4EB2F165667C5,
)
_DIGITS_IN_A_WORD = 18


class _Bytes:
    """Some bytes for each row, which are read from the front."""

    def __init__(self, values: pa.Array) -> None:
        if kinds.is_text(values.type):
            offsets, self._data = offsets_and_bytes(values)
        else:
            words = _words_of(values)
            offsets, self._data = np.arange(len(words) + 1) * words.itemsize, words.view(np.uint8)
        self.lengths, self._places, self._ends = np.diff(offsets), offsets[:-1].copy(), offsets[1:]

    def pieces(self, dtype: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows that have one more number of this type left, and those numbers, until none has."""
        size = np.dtype(dtype).itemsize
        rows = np.flatnonzero(self._ends - self._places >= size)
        while len(rows):
            yield rows, np.lib.stride_tricks.sliding_window_view(self._data, size)[self._places[rows]].view(dtype)[:, 0]
            self._places[rows] += size
            rows = rows[self._ends[rows] - self._places[rows] >= size]


def _words_of(values: pa.Array) -> np.ndarray:
    numbers = column_of(values, values.type).values
    if not kinds.is_float(values.type):
        return numbers.astype("<i8" if values.type.bit_width > 32 else "<i4")
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(numbers), np.nan, numbers + 0.0)


def _rotated(x: np.ndarray, bits: int) -> np.ndarray:
    return x << bits | x >> 8 * x.itemsize - bits


def _murmur3(given: _Bytes, seeds: np.ndarray) -> np.ndarray:
    """Unlike the published one, it takes each byte of the tail as a signed word."""
    h = seeds.copy()
    for dtype in ("<u4", "i1"):
        for rows, words in given.pieces(dtype):
            mixed = _rotated(words.astype(np.uint32) * 0xCC9E2D51, 15) * 0x1B873593
            h[rows] = _rotated(h[rows] ^ mixed, 13) * 5 + 0xE6546B64
    h ^= given.lengths.astype(np.uint32)
    h = (h ^ h >> 16) * 0x85EBCA6B
    h = (h ^ h >> 13) * 0xC2B2AE35
    return h ^ h >> 16


def _round(state: np.ndarray | int, words: np.ndarray) -> np.ndarray:
    return _rotated(words * _P2 + state, 31) * _P1


def _xxhash64(given: _Bytes, seeds: np.ndarray) -> np.ndarray:
    h, long = seeds + _P5, np.flatnonzero(given.lengths >= 32)
    if len(long):
        lanes = seeds[:, None] + np.array([(_P1 + _P2) % 2**64, _P2, 0, -_P1 % 2**64], np.uint64)
        for rows, stripes in given.pieces("V32"):
            lanes[rows] = _round(lanes[rows], stripes.view("<u8").reshape(-1, 4))
        merged = np.sum([_rotated(lanes[long, n], bits) for n, bits in enumerate([1, 7, 12, 18])], axis=0)
        for lane in lanes[long].T:
            merged = (merged ^ _round(0, lane)) * _P1 + _P4
        h[long] = merged
    h += given.lengths.astype(np.uint64)
    for rows, words in given.pieces("<u8"):
        h[rows] = _rotated(h[rows] ^ _round(0, words), 27) * _P1 + _P4
    for rows, words in given.pieces("<u4"):
        h[rows] = _rotated(h[rows] ^ words.astype(np.uint64) * _P1, 23) * _P2 + _P3
    for rows, words in given.pieces("u1"):
        h[rows] = _rotated(h[rows] ^ words.astype(np.uint64) * _P5, 11) * _P1
    h = (h ^ h >> 33) * _P2
    h = (h ^ h >> 29) * _P3
    return h ^ h >> 32


_HASHES: dict[str, Callable[[_Bytes, np.ndarray], np.ndarray]] = {"Murmur3Hash": _murmur3, "XxHash64": _xxhash64}


def _is_hashed(type: Type) -> bool:
    if kinds.is_decimal(type):
        return type.precision <= _DIGITS_IN_A_WORD
    return (kinds.is_text(type) or not kinds.is_coded(type)) and type != kinds.INTERVAL


@host_function(*_HASHES, options=("seed",), strict=False)
def _hash(x: Expression) -> Kernel | None:
    def kernel(*arguments: Any) -> pa.Array:
        arrays = spread(*arguments)
        found = np.full(len(arrays[0]), int(x.option("seed")), x.type.to_pandas_dtype())
        hashes = found.view(f"u{found.itemsize}")
        for values in (each for each in arrays if each.null_count < len(each)):
            np.copyto(hashes, _HASHES[x.kind](_Bytes(values), hashes), where=marks_of(values.is_valid()))
        return pa.array(found)

    return kernel if all(_is_hashed(each.type) for each in x.arguments) else None
