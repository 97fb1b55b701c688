"""The workers of one attempt at training."""

from __future__ import annotations

import functools
import json
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lantern.spark._connecting import Security, join_ring
from lantern.spark._ring import Addresses

_FAILED = -1  # a roll call gives this, the length of a message, or a lower number for a topic
MOST_SENT_TO_ALL = 1 << 16  # bytes of all the workers together, below which one round of the ring beats two


class PeerFailed(Exception):
    """Another worker has an error to report."""


class Group:
    """Every exchange starts with a roll call, so a worker with an error can stop the others at whichever is next."""

    def __init__(
        self,
        rank: int,
        size: int,
        host: str,
        security: Security,
        all_gather: Callable[[str], list[str]],
        addresses: Addresses = (),
    ) -> None:
        self.rank, self.size = rank, size
        self.start_counting()
        self.ring = join_ring(rank, host, security, all_gather, addresses) if size > 1 else None
        self._numbers = np.zeros(size, np.int64)
        self._number_of_each = np.split(self._numbers, size)

    def start_counting(self) -> None:
        self.exchanges = self.bytes = 0
        self.seconds_exchanging = self.seconds_waited = 0.0  # the first includes the second

    def _roll_call(self, number: int) -> list[int]:
        self._numbers[self.rank], start = number, time.perf_counter()
        if self.ring:
            self.ring.all_gather(self._number_of_each)
        self.seconds_waited += time.perf_counter() - start
        numbers = self._numbers.tolist()
        if number != _FAILED and _FAILED in numbers:
            raise PeerFailed
        if number != _FAILED and min(numbers) < _FAILED and len(set(numbers)) > 1:
            raise RuntimeError(
                "the workers have come to different exchanges, or to arrays of different sizes; they must all have the"
                " same code, settings and kind of processor"
            )
        return numbers

    def wait_for_all(self) -> None:
        self.reduce_in_place([], 0)

    def give_up(self) -> None:
        self._roll_call(_FAILED)

    def reduce_in_place(self, vectors: Sequence[tuple[np.ndarray, np.ufunc]], topic: int) -> None:
        """The vectors must be contiguous. The topic is not negative, and stands for their sizes and their purpose."""
        start = time.perf_counter()
        self._roll_call(_FAILED - 1 - topic)
        for vector, combine in vectors:
            self._reduce(vector, combine)
        self.exchanges, self.bytes = self.exchanges + 1, self.bytes + sum(vector.nbytes for vector, _ in vectors)
        self.seconds_exchanging += time.perf_counter() - start

    def _reduce(self, vector: np.ndarray, combine: np.ufunc) -> None:
        if self.ring and vector.nbytes * self.size > MOST_SENT_TO_ALL:
            self.ring.all_reduce(vector, combine)
        elif self.ring:
            terms = np.empty((self.size, len(vector)), vector.dtype)
            terms[self.rank] = vector
            self.ring.all_gather(list(terms))
            with np.errstate(all="ignore"):
                vector[...] = functools.reduce(combine, terms)

    def sum_in_place(self, vector: np.ndarray) -> None:
        if len(sizes := set(self._roll_call(vector.nbytes))) > 1:
            raise ValueError(f"the workers cannot add up arrays of different sizes: {sorted(sizes)} bytes")
        self._reduce(vector, np.add)
        self.exchanges, self.bytes = self.exchanges + 1, self.bytes + vector.nbytes

    def sum(self, array: np.ndarray) -> np.ndarray:
        total = np.array(array, order="C")
        self.sum_in_place(total.reshape(-1))
        return total

    def gather(self, message: np.ndarray) -> list[np.ndarray]:
        """Each worker's vector. They may differ in length."""
        parts = [np.empty(length, message.dtype) for length in self._roll_call(len(message))]
        parts[self.rank][...] = message
        if self.ring:
            self.ring.all_gather(parts)
        return parts

    def gather_json(self, value: Any) -> list[Any]:
        return [json.loads(part.tobytes()) for part in self.gather(np.frombuffer(json.dumps(value).encode(), np.uint8))]

    def close(self) -> None:
        if self.ring:
            self.ring.close()
