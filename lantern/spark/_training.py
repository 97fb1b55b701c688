"""One worker's training loop. It knows nothing of Spark."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lantern import trees
from lantern.api.devices import to_device
from lantern.distributed.team import Team
from lantern.nn import Module
from lantern.nn.randomness import RandomStream
from lantern.spark._batches import Batches
from lantern.spark._checkpoints import FILES, Checkpoints, is_url
from lantern.spark._group import Group
from lantern.spark._pieces import Inbox, Piece
from lantern.spark._shards import Shard
from lantern.spark._steps import Loss
from lantern.spark._strategies import AllReduce, Alone, Averaging, Replica, Sharded, Share, Thresholding
from lantern.spark._tables import Parts, find_pieces, sparse_tables
from lantern.storage.modules import state_of

DRAWS_A_WORKER = 2**52  # how far apart the workers start in a dropout layer's stream
TRAINING_TO_SAVING = 10  # the least ratio of their times
LEAST_SECONDS_A_STAGE, BYTES_SAVED_A_SECOND = 3.0, 2e8  # for the estimate of what a checkpoint costs


@dataclass(frozen=True)
class Job:
    model: Module
    loss: Loss
    optimizer: Any
    names: tuple[str, str]  # of the features and the labels, for errors
    has_sparse_features: bool
    batches: Batches
    epochs: int
    strategy: str
    averaging_interval: int
    threshold: float | None
    most_bytes: int
    most_gathered: int
    checkpoint_folder: str | None
    checkpoint_interval: int
    is_interval_exact: bool

    @property
    def stops_at_checkpoints(self) -> bool:
        """Only Spark can write to a URL, and only what a stage has given it. So each checkpoint ends a stage."""
        return is_url(self.checkpoint_folder or "")

    @property
    def steps_alone(self) -> bool:
        return self.strategy in ("average", "threshold") and self.batches.workers > 1


@dataclass
class Pace:
    """Where a worker's seconds went. Its first step compiles, and is left out."""

    steps: int = 0
    computing: float = 0.0
    sharing: float = 0.0
    waiting: float = 0.0
    exchanges: int = 0
    bytes: int = 0


class Trained(NamedTuple):
    model: Module  # with placeholders for sharded tables
    example: np.ndarray  # of the features
    losses: list[float]
    first_step: int
    pace: Pace
    is_finished: bool
    pieces: Iterable[Piece]  # of those tables, or of the checkpoint if it has not finished


def float_dtype_of(model: Module) -> np.dtype:
    return model.parameters()[0].dtype


def train(job: Job, group: Group, rows: Iterable[pa.RecordBatch], device: str = "cpu") -> Trained:
    """Changes the job's model and optimiser."""
    start, inbox, team = time.perf_counter(), Inbox(), Team(group, job.most_gathered)
    with contextlib.closing(Shard(job.names, float_dtype_of(job.model), job.has_sparse_features)) as shard:
        shard.fill(inbox.sift(rows), job.batches.held_by(group.rank), job.most_bytes)
        shard.agree_on_shapes(group.gather_json)
        find_pieces(job.model, inbox.folder)
        tables = sparse_tables(job.model) if job.strategy == "sharded" else []
        replica = Replica(job.model, job.optimizer, np.zeros(job.epochs), {})
        parts = Parts(replica, [*tables, *_state_for(tables, job.optimizer)], team)
        table_count, first_buffers = len(tables), [np.array(x) for _, x in job.model.named_buffers()]
        del tables
        if job.steps_alone:
            _draw_apart(job.model, group.rank)
        replica.model, replica.optimizer = to_device((job.model, job.optimizer), device)
        folder = inbox.folder if job.stops_at_checkpoints else job.checkpoint_folder
        checkpoints = Checkpoints(folder, group, shard.checksum) if folder else None
        replica, saved_parts = checkpoints.latest(replica, parts) if checkpoints else (replica, None)
        parts.allocate(device, saved_parts)
        first_step, strategy = replica.step, _strategy(job, replica, team, group, parts)
        run = _Run(job, strategy, shard, group, device, start)
        is_finished = run.train(checkpoints, parts)
    if is_finished:
        strategy.finish()
        replica.model = to_device(replica.model, "cpu")
        if job.steps_alone:
            _average_buffers(replica.model, first_buffers, group, job.batches.part_of(group.rank))
    pieces, losses = parts.pieces(table_count) if is_finished else inbox.sent(FILES), group.sum(replica.losses).tolist()
    return Trained(replica.model, shard.example, losses, first_step, run.pace, is_finished, pieces)


def _state_for(tables: list[Any], optimizer: Any) -> list[Any]:
    """Groups of parameters have no names, so it goes by shape. To divide any other array too does no harm."""
    shapes = {table.shape for table in tables}
    return [part.value for part in trees.parts_in(optimizer) if part.is_array and part.value.shape in shapes]


def _strategy(job: Job, replica: Replica, team: Team, group: Group, parts: Parts) -> Alone:
    weight = job.batches.part_of(group.rank)
    if parts.paths:
        return Sharded(replica, job.loss, team, parts)
    if group.size == 1:
        return Alone(replica, job.loss)
    if job.strategy == "average":
        return Averaging(replica, job.loss, group, weight, job.averaging_interval)
    if job.strategy == "threshold":
        return Thresholding(replica, job.loss, group, weight, job.threshold)
    return AllReduce(replica, job.loss, team)


class _Run:
    def __init__(self, job: Job, strategy: Alone, shard: Shard, group: Group, device: str, start: float) -> None:
        self.job, self.strategy, self.shard, self.group, self.device = job, strategy, shard, group, device
        self.start, self.saved_at, self.starting, self.pace = start, start, 0.0, Pace()

    def train(self, checkpoints: Checkpoints | None, parts: Parts) -> bool:
        """Returns whether it has come to the end, or only to a checkpoint."""
        job, batches, replica, group = self.job, self.job.batches, self.strategy.replica, self.group
        buffers, last = self.shard.new_buffers(batches.largest_share), time.perf_counter()
        for epoch in range(replica.step // batches.steps, job.epochs):
            for positions in batches.shares(group.rank, epoch, replica.step % batches.steps):
                group.start_counting()
                self.step(epoch, to_device(self.shard.read(positions, buffers), self.device))
                computing = time.perf_counter() - last - group.seconds_exchanging
                self.strategy.synchronise()
                if checkpoints and self.is_checkpoint_due(parts):
                    checkpoints.save(replica, parts)
                    self.saved_at = time.perf_counter()
                    if job.stops_at_checkpoints:
                        return False
                self.count(computing, (now := time.perf_counter()) - last)
                last = now
        return True

    def step(self, epoch: int, rows: list[Any]) -> None:
        batches, replica = self.job.batches, self.strategy.replica
        counts = batches.counts_in(replica.step % batches.steps)
        loss = self.strategy.step(Share(rows[0], rows[1], counts, self.group.rank))
        if not math.isfinite(loss):
            raise FloatingPointError(
                f"the loss is {loss} at step {replica.step}; look for NaN in the data, or lower the learning rate"
            )
        replica.losses[epoch] += loss * sum(counts) / min(batches.rows, batches.steps * batches.size)
        replica.step += 1

    def is_checkpoint_due(self, parts: Parts) -> bool:
        """Unless the user has set the interval, a costly one waits until there is enough work to lose."""
        job, step = self.job, self.strategy.replica.step
        if step % job.checkpoint_interval or (job.stops_at_checkpoints and step == job.epochs * job.batches.steps):
            return False
        if job.is_interval_exact or not (job.stops_at_checkpoints or parts.paths):
            return True
        cost = max(self.starting, LEAST_SECONDS_A_STAGE) if job.stops_at_checkpoints else 0.0
        cost += parts.bytes / BYTES_SAVED_A_SECOND
        return self.group.gather_json(time.perf_counter() - self.saved_at > TRAINING_TO_SAVING * cost)[0]

    def count(self, computing: float, seconds: float) -> None:
        if not self.starting:
            self.starting = time.perf_counter() - self.start
            return
        pace, group = self.pace, self.group
        pace.steps, pace.exchanges = pace.steps + 1, pace.exchanges + group.exchanges
        pace.computing, pace.waiting = pace.computing + computing, pace.waiting + group.seconds_waited
        pace.sharing, pace.bytes = pace.sharing + seconds - computing - group.seconds_waited, pace.bytes + group.bytes


def _draw_apart(model: Module, rank: int) -> None:
    """Workers that step alone must not all drop the same units. The first draws what one process would."""
    for source in state_of(model).values() if rank else ():
        if isinstance(source, RandomStream):
            source.state[1:] += np.uint64(rank * DRAWS_A_WORKER % 2**64)
        elif isinstance(source, np.random.Generator):
            seed = [rank, int(source.integers(2**63))]
            source.bit_generator.state = type(source.bit_generator)(seed).state


def _average_buffers(model: Module, first_values: list[np.ndarray], group: Group, weight: float) -> None:
    """Such as running statistics. Constants stay as they are, to the bit."""
    for (_, array), first in zip(model.named_buffers(), first_values, strict=True):
        if array.dtype.kind == "f" and array.shape == first.shape:
            change = np.subtract(array, first, out=np.zeros(array.shape), where=array != first, dtype=np.float64)
            array[...] = first + group.sum(np.asarray(weight * change))
