"""The hash table of a join, and the filter that its keys give to a scan."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lantern.queries import _kernels, kinds, memory
from lantern.queries.columns import Column
from lantern.queries.intrinsics import float_word
from lantern.queries.values import with_upper_word

_WORD = 2**64
_GOLDEN = 0x9E3779B97F4A7C15
Bounds = tuple[int, int] | None


class Spread(NamedTuple):
    """A key's slot is `min((sum(weights * words) + offset) >> shift, last)`, in 64 bits without a sign.

    That one formula is a direct table where the keys are dense, and a multiplicative hash elsewhere. So the choice
    is made for each run, with no new code. Keys that share a slot are always compared.
    """

    weights: tuple[int, ...]
    offset: int
    shift: int
    last: int

    @staticmethod
    def of(bounds: Sequence[Bounds], most_direct: int, hashed: int) -> Spread:
        known = [x for x in bounds if x]
        spans = [high - low + 1 for low, high in known]
        if len(known) == len(bounds) and math.prod(spans) <= most_direct:
            weights = tuple(math.prod(spans[n + 1 :]) for n in range(len(spans)))
            offset = -sum(weight * low for weight, (low, _) in zip(weights, known, strict=True))
            return Spread(weights, offset % _WORD, 0, math.prod(spans))
        bits = max(hashed - 1, 1).bit_length()
        return Spread(tuple(pow(_GOLDEN, n + 1, _WORD) for n in range(len(bounds))), 0, 64 - bits, (1 << bits) - 1)

    @property
    def is_direct(self) -> bool:
        return self.shift == 0

    @property
    def numbers(self) -> tuple[int, int, int]:
        return self.offset, self.shift, self.last

    def signed(self, position: int) -> np.int64:
        """One of its numbers and then weights, for a loop."""
        return np.uint64((*self.numbers, *self.weights)[position]).astype(np.int64)


def words_of(column: Column) -> np.ndarray:
    """`values.word_of` for each row."""
    words = column.values
    if column.dictionary is not None:
        words = column.dictionary.hashes()[words]
    elif kinds.is_float(column.type):
        words = float_word(words.astype(np.float64))
    elif column.high is not None:
        words = with_upper_word(words, column.high)
    return words if column.nulls is None else np.where(column.nulls, 0, words)


def has_plain_words(column: Column) -> bool:
    return kinds.is_whole(column.type) and column.high is None


class Index:
    """Chains of the rows whose keys share a slot."""

    SLOTS_FOR_A_ROW, FREE_SLOTS = 16, 1 << 18  # that a direct table may have

    def __init__(self, keys: Sequence[Column], length: int) -> None:
        bounds = [x.bounds() if has_plain_words(x) and x.nulls is None else None for x in keys]
        most_direct = self.SLOTS_FOR_A_ROW * length + self.FREE_SLOTS
        self.spread = Spread.of(bounds, most_direct, 4 * length if length < 1 << 20 else 2 * length)
        self.heads, self.links = memory.empty(self.spread.last + 1, np.int32), memory.empty(length + 1, np.int32)
        words = [words_of(x.compacted()) for x in keys]
        chains, self.is_unique = _kernels.chain_rows(
            self.heads, self.links, length, words, self.spread.weights, self.spread.numbers
        )
        self.fan_out = 1 if self.is_unique else length / chains


class KeySet:
    """A bit for each key of a column. It is exact if they are dense, and otherwise also holds some others."""

    BITS_FOR_A_KEY, FREE_BITS = 32, 1 << 23

    def __init__(self, keys: Column) -> None:
        self.keys = keys

    @functools.cached_property
    def bounds(self) -> tuple[int, int]:
        return (int(self.keys.values.min()), int(self.keys.values.max())) if len(self.keys) else (1, 0)

    @functools.cached_property
    def _bits(self) -> tuple[Spread, np.ndarray]:
        room = self.BITS_FOR_A_KEY * len(self.keys)
        spread = Spread.of([self.bounds], room + self.FREE_BITS, room)
        bits = memory.full(spread.last // 8 + 1, 0, np.uint8)
        _kernels.mark((self.keys.values, spread.weights[0], spread.numbers, bits))
        return spread, bits

    def marks(self, values: np.ndarray) -> tuple[np.ndarray, int, tuple[int, int, int], np.ndarray]:
        spread, bits = self._bits
        return values, spread.weights[0], spread.numbers, bits
