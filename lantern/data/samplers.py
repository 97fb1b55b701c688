"""The order in which a loader takes the items of its dataset."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Sized
from contextvars import ContextVar
from typing import Any

import numpy as np

from lantern.nn import randomness
from lantern.nn.options import whole

# For the samplers that one of the user's own iterates over.
_loaders_generator = ContextVar[np.random.Generator | None]("lantern.sampling", default=None)


class Sampler:
    """The base class of samplers, which give a loader the indices for each epoch.

    A subclass defines `__len__`, and either `__iter__` or `draw`. Prefer `draw` for a random order, so that a run can
    resume exactly.
    """

    def draw(self, rng: np.random.Generator) -> Any:
        """Return the indices for one epoch. In a loader, `rng` depends only on its seed and the number of the loop."""
        raise NotImplementedError(f"{type(self).__name__} must define `__iter__` or `draw`")

    def __iter__(self) -> Iterator[Any]:
        rng = _loaders_generator.get() or randomness.generator().spawn(1)[0]
        return (np.asarray(each).tolist() for each in self.draw(rng))


def drawn(sampler: Iterable[Any], rng: np.random.Generator) -> Any:
    if isinstance(sampler, Sampler) and type(sampler).__iter__ is Sampler.__iter__:
        return sampler.draw(rng)
    token = _loaders_generator.set(rng)
    try:
        return list(iter(sampler))
    finally:
        _loaders_generator.reset(token)


class SequentialSampler(Sampler):
    """A sampler that gives each item once, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return np.arange(len(self))


class RandomSampler(Sampler):
    """A sampler that gives `num_samples` random items, by default as many as there are.

    Without `replacement`, none repeats until all have come. There is no `generator`: the loader's seed decides.
    """

    def __init__(self, data_source: Sized, replacement: bool = False, num_samples: int | None = None) -> None:
        self.data_source, self.replacement = data_source, bool(replacement)
        self.num_samples = None if num_samples is None else whole("num_samples", num_samples)

    def __len__(self) -> int:
        return self.num_samples or len(self.data_source)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        if not (count := len(self.data_source)):
            raise ValueError("a RandomSampler cannot draw from no items")
        if self.replacement:
            return rng.integers(count, size=len(self))
        return np.concatenate([rng.permutation(count) for _ in range(0, len(self), count)])[: len(self)]


class SubsetRandomSampler(Sampler):
    """A sampler that gives each of the indices once, in a random order that the loader's seed decides."""

    def __init__(self, indices: Sequence[int] | np.ndarray) -> None:
        self.indices = indices

    def __len__(self) -> int:
        return len(self.indices)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(np.asarray(self.indices))


class WeightedRandomSampler(Sampler):
    """A sampler that gives `num_samples` items, each with a chance in proportion to its weight.

    `weights` has a number for each item of the dataset, and need not add up to 1.
    """

    def __init__(self, weights: Sequence[float] | np.ndarray, num_samples: int, replacement: bool = True) -> None:
        self.weights, self.num_samples = np.asarray(weights, np.float64), whole("num_samples", num_samples)
        self.replacement = bool(replacement)
        if self.weights.ndim != 1 or not (np.all(self.weights >= 0) and 0 < np.sum(self.weights) < np.inf):
            raise ValueError("weights must be one finite number for each item, none negative and not all zero")
        if not replacement and num_samples > (count := np.count_nonzero(self.weights)):
            raise ValueError(f"without replacement, {num_samples} samples cannot come from {count} items with a weight")

    def __len__(self) -> int:
        return self.num_samples

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(len(self.weights), self.num_samples, self.replacement, self.weights / self.weights.sum())


class BatchSampler(Sampler):
    """Lists of `batch_size` indices from another sampler, for a loader's `batch_sampler`."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        self.sampler, self.batch_size, self.drop_last = sampler, whole("batch_size", batch_size), bool(drop_last)

    def __len__(self) -> int:
        return batch_count(len(self.sampler), self.batch_size, self.drop_last)

    def draw(self, rng: np.random.Generator) -> list[Any]:
        order = drawn(self.sampler, rng)
        return cut(order, self.batch_size)[: batch_count(len(order), self.batch_size, self.drop_last)]


def batch_count(items: int, size: int, drop_last: bool) -> int:
    full, rest = divmod(items, size)
    return full + bool(rest and not drop_last)


def cut(order: Any, size: int) -> list[Any]:
    return [order[start : start + size] for start in range(0, len(order), size)]
