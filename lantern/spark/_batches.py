"""Which rows make up each step's batch, and which worker has them.

The rows are numbered and dealt into as many lanes as a batch has rows: row `i` is in lane `i % size`. A batch takes one
row from each lane, and a worker holds a run of whole lanes. So the batches do not depend on the number of workers,
every worker has an even share of each, and shuffling within the lanes moves no data.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Batches:
    rows: int
    size: int  # at most `rows`
    workers: int
    shuffle: bool
    drop_last: bool
    seed: int

    @property
    def steps(self) -> int:
        """In an epoch."""
        return self.rows // self.size if self.drop_last else -(-self.rows // self.size)

    @property
    def largest_share(self) -> int:
        return -(-self.size // self.workers)

    def rows_in(self, step: int) -> int:
        return min(self.size, self.rows - step * self.size)

    def counts_in(self, step: int) -> tuple[int, ...]:
        """How many of that step's rows each worker has. A short batch has the first lanes."""
        ends = [min(-(-worker * self.size // self.workers), self.rows_in(step)) for worker in range(self.workers + 1)]
        return tuple(stop - start for start, stop in itertools.pairwise(ends))

    def lanes_of(self, worker: int) -> np.ndarray:
        """`_partitioning.partitioned` says the same in SQL."""
        return np.flatnonzero(np.arange(self.size) * self.workers // self.size == worker)

    def held_by(self, worker: int) -> np.ndarray:
        """The numbers of its rows, in order."""
        numbers = (np.arange(0, self.rows, self.size)[:, None] + self.lanes_of(worker)).ravel()
        return numbers[numbers < self.rows]

    def part_of(self, worker: int) -> float:
        """How many of the rows that an epoch trains on are its own, as a fraction."""
        return len(self.lanes_of(worker)) / self.size if self.drop_last else len(self.held_by(worker)) / self.rows

    def shares(self, worker: int, epoch: int, first_step: int = 0) -> Iterator[np.ndarray]:
        """For each step, the worker's rows of the batch, as positions in `held_by`."""
        lanes, (depth, longer) = self.lanes_of(worker), divmod(self.rows, self.size)
        is_long, shifts = lanes < longer, np.zeros(self.size, np.int64)
        short_order, long_order = np.arange(depth), np.arange(depth + 1)
        if self.shuffle:  # the lanes of a length share an order, and each starts at its own place in it
            rng = np.random.default_rng([self.seed, epoch])
            short_order, long_order = rng.permutation(depth), rng.permutation(depth + 1)
            shifts = rng.integers(2**62, size=self.size)
        for step in range(first_step, self.steps):
            turns = step + shifts[lanes]
            places = np.where(is_long, long_order[turns % (depth + 1)], short_order[turns % depth])
            positions = places * len(lanes) + np.arange(len(lanes))
            yield positions if step < depth else positions[is_long]
