"""How the workers keep their copies of the model together."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lantern.api.compiled import Compiled
from lantern.api.trees import tree_map
from lantern.arrays import is_on_gpu, on_cpu, on_gpu
from lantern.compiler.library.transforms.parameters import untrained
from lantern.distributed.matrix import Matrix, Rows
from lantern.distributed.team import Team
from lantern.nn import Module
from lantern.nn.contents import everything_in
from lantern.spark._group import Group
from lantern.spark._steps import Loss, descend, gradient
from lantern.spark._tables import Parts

STRATEGIES = ("allreduce", "average", "threshold", "sharded")
SHARED_FRACTION = 0.01
FEWEST_SHARED = 1000  # a shorter message would take no less time
SAMPLED = 10_000  # updates from which a threshold is estimated


@dataclass
class Replica:
    """All that a worker must save in order to go on."""

    model: Module
    optimizer: Any
    losses: np.ndarray  # its part of each epoch's total
    agreed: dict[str, np.ndarray]  # under "threshold", the parameters with every update that has been shared
    step: int = 0


def trained_parameters(model: Module) -> dict[str, np.ndarray]:
    frozen = untrained(everything_in(model))
    return {name: array for name, array in model.named_parameters() if id(array) not in frozen}


class Share(NamedTuple):
    """A worker's rows of a batch, at the start of buffers that may be longer."""

    features: Any
    labels: Any
    counts: tuple[int, ...]  # of each worker
    rank: int

    @property
    def own_count(self) -> int:
        return self.counts[self.rank]

    def matrices(self, team: Team) -> list[Matrix]:
        own = (x if x.shape[0] == self.own_count else x[: self.own_count] for x in (self.features, self.labels))
        return [Matrix(team, Rows(self.counts), x) for x in own]


class Packed:
    """A copy of the trained parameters, end to end in one vector for each dtype, so that they travel together."""

    def __init__(self, model: Module) -> None:
        arrays = trained_parameters(model)
        self.vectors: dict[str, np.ndarray] = {}
        views: dict[str, np.ndarray] = {}
        for dtype in sorted({array.dtype.name for array in arrays.values()}):
            own = {name: array for name, array in arrays.items() if array.dtype == dtype}
            self.vectors[dtype] = np.concatenate([on_cpu(array).ravel() for array in own.values()])
            parts = np.split(self.vectors[dtype], np.cumsum([array.size for array in own.values()])[:-1])
            views |= {name: part.reshape(own[name].shape) for name, part in zip(own, parts, strict=True)}
        self.by_identity = {id(array): views[name] for name, array in arrays.items() if not is_on_gpu(array)}
        self._on_gpu = [(array, views[name]) for name, array in arrays.items() if is_on_gpu(array)]

    @contextlib.contextmanager
    def in_step(self) -> Iterator[None]:
        """A model on the CPU is made of views of the vectors. One on a GPU is copied to them, and back."""
        for array, view in self._on_gpu:
            view[...] = on_cpu(array)
        yield
        for array, view in self._on_gpu:
            array[...] = on_gpu(view)


class Alone:
    """Steps on its own rows, as if they were the batch."""

    def __init__(self, replica: Replica, loss: Loss) -> None:
        self.replica, self.loss, self.descend = replica, loss, Compiled(descend)

    def step(self, share: Share) -> float:
        """Gives its part of the batch's loss."""
        optimizer, count = self.replica.optimizer, share.own_count
        if not count:
            optimizer.count_step()  # so that its schedule keeps pace
            return 0.0
        loss = self.descend(optimizer, self.replica.model, self.loss, share.features, share.labels, count)
        return loss * count / sum(share.counts)

    def synchronise(self) -> None:
        """Called after each step has been counted."""

    def finish(self) -> None:
        """Leaves every worker with the same parameters."""


class AllReduce(Alone):
    """The loss is compiled for the whole batch, with its rows split. So every worker gets the whole gradient."""

    def __init__(self, replica: Replica, loss: Loss, team: Team) -> None:
        super().__init__(replica, loss)
        self.team, self.gradient = team, Compiled(gradient)

    def step(self, share: Share) -> float:
        loss, grads = self.gradient(self.replica.model, self.loss, *share.matrices(self.team))
        self.replica.optimizer.update(self.replica.model, grads)
        return 0.0 if share.rank else float(loss)


class Sharded(Alone):
    """The tables are split too. Their gradients cost only the rows that were touched, within one compiled step."""

    def __init__(self, replica: Replica, loss: Loss, team: Team, parts: Parts) -> None:
        super().__init__(replica, loss)
        self.team, self.parts = team, parts

    def step(self, share: Share) -> float:
        with self.parts.in_place(self.replica):
            loss = self.descend(self.replica.optimizer, self.replica.model, self.loss, *share.matrices(self.team))
        return 0.0 if share.rank else loss


class Averaging(Alone):
    """Workers step alone, and average their parameters now and then. `weight` is this one's part of all the rows."""

    def __init__(self, replica: Replica, loss: Loss, group: Group, weight: float, interval: int) -> None:
        super().__init__(replica, loss)
        self.packed = packed = Packed(replica.model)
        replica.model = tree_map(lambda array: packed.by_identity.get(id(array), array), replica.model)
        self.group, self.weight, self.interval, self.vectors = group, weight, interval, packed.vectors

    def synchronise(self) -> None:
        if self.replica.step % self.interval == 0:
            self.finish()

    def finish(self) -> None:
        with self.packed.in_step():
            for vector in self.vectors.values():
                vector *= self.weight
                self.group.sum_in_place(vector)


class Thresholding(Averaging):
    """Averages after every step, but only the updates that have grown large.

    The remainder is the difference between a worker's parameters and the agreed ones, so the worker already steps from
    where its own small updates have led, and the last average loses none of them.
    """

    def __init__(self, replica: Replica, loss: Loss, group: Group, weight: float, threshold: float | None) -> None:
        super().__init__(replica, loss, group, weight, 1)
        self.threshold = threshold
        replica.agreed = replica.agreed or {dtype: vector.copy() for dtype, vector in self.vectors.items()}

    def synchronise(self) -> None:
        with self.packed.in_step():
            self._share_large_updates()

    def _share_large_updates(self) -> None:
        for dtype, own in self.vectors.items():
            agreed, entry = self.replica.agreed[dtype], np.dtype([("place", np.uint32), ("update", dtype)])
            sizes = np.subtract(own, agreed)
            np.abs(sizes, out=sizes)
            large = np.flatnonzero(sizes > (self._estimated(sizes) if self.threshold is None else self.threshold))
            message = np.empty(len(large), entry)
            message["place"], message["update"] = large, self.weight * (own[large] - agreed[large])
            own[large] = agreed[large]
            for part in self.group.gather(message.view(np.uint32)):
                entries = part.view(entry)
                places = entries["place"].astype(np.intp)
                agreed[places] += entries["update"]
                own[places] += entries["update"]

    def _estimated(self, sizes: np.ndarray) -> float:
        """A threshold that about the wanted number of updates pass."""
        if len(sizes) <= FEWEST_SHARED:
            return 0.0
        sample = sizes[np.random.default_rng(self.replica.step).integers(len(sizes), size=SAMPLED)]
        below = SAMPLED - math.ceil(SAMPLED * max(SHARED_FRACTION, FEWEST_SHARED / len(sizes)))
        return np.partition(sample, below)[below]
