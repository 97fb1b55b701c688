"""How the workers keep their copies of the model together."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lantern.api.compiled import Compiled
from lantern.api.trees import tree_map
from lantern.compiler.library.transforms.parameters import untrained
from lantern.nn import Module
from lantern.nn.contents import everything_in
from lantern.spark._group import Group
from lantern.spark._steps import Loss, descend, write_gradients

STRATEGIES = ("allreduce", "average", "threshold")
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


class Packed:
    """A copy of the trained parameters, end to end in one vector for each dtype, so that they travel together."""

    def __init__(self, model: Module) -> None:
        arrays = trained_parameters(model)
        self.vectors: dict[str, np.ndarray] = {}
        self.views: dict[str, np.ndarray] = {}
        for dtype in sorted({array.dtype.name for array in arrays.values()}):
            own = {name: array for name, array in arrays.items() if array.dtype == dtype}
            self.vectors[dtype] = np.concatenate([array.ravel() for array in own.values()])
            parts = np.split(self.vectors[dtype], np.cumsum([array.size for array in own.values()])[:-1])
            self.views |= {name: part.reshape(own[name].shape) for name, part in zip(own, parts, strict=True)}
        self.by_identity = {id(array): self.views[name] for name, array in arrays.items()}


class Alone:
    """Steps on its own rows. `share` is the buffers and the count of its rows, or None if it has none."""

    def __init__(self, replica: Replica, loss: Loss) -> None:
        self.replica, self.loss, self.descend = replica, loss, Compiled(descend)

    def step(self, share: tuple[Any, ...] | None, scale: float, fraction: float) -> float:
        """Gives its part of the batch's loss.

        `scale` times the loss of its rows estimates that of the batch, and `fraction` of the batch's rows are its own.
        """
        if share is None:
            self.replica.optimizer.count_step()  # so that its schedule keeps pace
            return 0.0
        return fraction * self.descend(self.replica.optimizer, self.replica.model, self.loss, *share, scale)

    def synchronise(self) -> None:
        """Called after each step has been counted."""

    def finish(self) -> None:
        """Leaves every worker with the same parameters."""


class AllReduce(Alone):
    """Every worker applies the gradient of the whole batch."""

    def __init__(self, replica: Replica, loss: Loss, group: Group) -> None:
        super().__init__(replica, loss)
        self.group, self.packed, self.write_gradients = group, Packed(replica.model), Compiled(write_gradients)
        self.grads = tree_map(lambda array: self.packed.by_identity.get(id(array)), replica.model)

    def step(self, share: tuple[Any, ...] | None, scale: float, fraction: float) -> float:
        if share is not None:
            return self.write_gradients(self.packed.views, self.replica.model, self.loss, *share, scale * fraction)
        for vector in self.packed.vectors.values():
            vector.fill(0)
        return 0.0

    def synchronise(self) -> None:
        for vector in self.packed.vectors.values():
            self.group.sum_in_place(vector)
        self.replica.optimizer.update(self.replica.model, self.grads)


class Averaging(Alone):
    """Workers step alone, and average their parameters now and then. `weight` is this one's part of all the rows."""

    def __init__(self, replica: Replica, loss: Loss, group: Group, weight: float, interval: int) -> None:
        super().__init__(replica, loss)
        packed = Packed(replica.model)
        replica.model = tree_map(lambda array: packed.by_identity.get(id(array), array), replica.model)
        self.group, self.weight, self.interval, self.vectors = group, weight, interval, packed.vectors

    def synchronise(self) -> None:
        if self.replica.step % self.interval == 0:
            self.finish()

    def finish(self) -> None:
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
