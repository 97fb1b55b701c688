"""`DataLoader`."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import reprlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from lantern import patterns
from lantern.data import sparse_rows
from lantern.data.batching import collate, length_of, whole_batch
from lantern.data.position import Loop, Position
from lantern.data.prefetching import results_in_order
from lantern.data.samplers import batch_count, cut, drawn
from lantern.nn import randomness
from lantern.nn.options import whole
from lantern.storage.objects import Resumable

# A saved position means the same batches only while these, and the way that `_batches` draws, stay as they are.
_POOL_BATCHES = 50
_ORDER, _AUGMENTATION = 0, 1


class DataLoader(Resumable):
    """Batches of anything that has `__len__` and `__getitem__`. Each `for` loop over it is an epoch.

    Arrays and numbers are stacked, also inside tuples and dicts, unless `collate_fn` makes the batch from a list of
    items. A `sampler` gives the indices of each epoch, and a `batch_sampler` lists of them. The order depends only on
    `seed`, which by default follows `lantern.manual_seed`, and on the number of loops before.

    `transform(batch)` is applied to each batch. If it has a parameter named `rng`, that gets a generator that depends
    only on the seed and the numbers of the loop and the batch. `bucket_by` puts items of like length together: it is
    the lengths, or a function from an item to its length. Unlike PyTorch's, the `num_workers` workers are threads, and
    each is `prefetch` batches ahead.

    `lantern.save` keeps its position, and the first loop over a loaded one finishes the epoch that was under way. A
    loop that is dropped after one batch, such as `next(iter(loader))`, does not count as an epoch.
    """

    _optional = ("order", "next_order", "sampled_batches")  # a file without the first two counted each loop as an epoch

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool = False,
        sampler: Any = None,
        batch_sampler: Any = None,
        *,
        drop_last: bool = False,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        transform: Callable[..., Any] | None = None,
        bucket_by: Callable[[Any], float] | Sequence[float] | np.ndarray | None = None,
        prefetch: int = 2,
        num_workers: int = 1,
        seed: int | None = None,
    ) -> None:
        if patterns.is_sparse(dataset):
            dataset = sparse_rows.as_csr(dataset)
        if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
            raise TypeError(
                f"a dataset needs `__len__` and `__getitem__`; make a list of this {type(dataset).__name__}"
            )
        if sampler is not None and shuffle:
            raise ValueError("a sampler decides the order, so `shuffle` must be False")
        is_arranged = batch_size != 1 or shuffle or drop_last or sampler is not None or bucket_by is not None
        if batch_sampler is not None and is_arranged:
            raise ValueError("a batch_sampler excludes batch_size, shuffle, sampler, drop_last and bucket_by")
        self.sampler, self.batch_sampler = sampler, batch_sampler
        self.dataset, self.batch_size = dataset, whole("batch_size", batch_size)
        self.shuffle, self.drop_last = bool(shuffle), bool(drop_last)
        self.collate_fn, self.transform, self.bucket_by = collate_fn, transform, bucket_by
        self.prefetch, self.num_workers = whole("prefetch", prefetch, 0), whole("num_workers", num_workers, 0)
        # Spawning draws nothing, so making a loader does not change the weights of the layers made after it.
        self.seed = int(randomness.generator().spawn(1)[0].integers(2**63)) if seed is None else whole("seed", seed, 0)
        self._place = Position(Loop(epoch=0, order=0), next_order=1)
        self._known_lengths: np.ndarray | None = None
        _takes_rng(transform)
        if bucket_by is not None and not callable(bucket_by):
            self._lengths()

    @property
    def epoch(self) -> int:
        """The epoch that is under way or, once that has run to its end, the next. The first is 0."""
        return self._place.loop.epoch

    @property
    def batches_done(self) -> int:
        """How many batches of the current epoch have been handed out."""
        return self._place.loop.first + self._place.loop.handed_out

    def __len__(self) -> int:
        if self.batch_sampler is not None:
            return len(self.batch_sampler)
        count = length_of(self.dataset) if self.sampler is None else len(self.sampler)
        return batch_count(count, self.batch_size, self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        loop, overtaken = self._place.begin()
        batches = self._batches(loop.order)
        work = functools.partial(self._batch, batches, loop, _takes_rng(self.transform))
        numbers, ahead = range(loop.first, len(batches)), self.prefetch * self.num_workers
        try:
            with contextlib.closing(results_in_order(work, numbers, self.num_workers, ahead)) as results:
                for batch in results:
                    self._place.advance(loop)
                    yield batch
        except GeneratorExit:
            self._place.drop(loop, overtaken)
            raise
        self._place.finish(loop)

    def _generator(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=purpose))

    def _batches(self, draw: int) -> list[np.ndarray]:
        rng, count, size = self._generator(_ORDER, draw), length_of(self.dataset), self.batch_size
        if self.batch_sampler is not None:
            return [_indices(batch) for batch in drawn(self.batch_sampler, rng)]
        if self.sampler is not None:
            order = _indices(drawn(self.sampler, rng))
        else:
            order = rng.permutation(count) if self.shuffle else np.arange(count)
        order = order[: batch_count(len(order), size, self.drop_last) * size]
        is_mixed = self.shuffle or self.sampler is not None
        if self.bucket_by is not None and len(order):
            # Sorting all of them would put the same items together in every epoch.
            lengths, pools = self._lengths(), cut(order, size * _POOL_BATCHES) if is_mixed else [order]
            order = np.concatenate([pool[np.argsort(lengths[pool], kind="stable")] for pool in pools])
        batches = cut(order, size)
        if self.bucket_by is not None and is_mixed:
            return [batches[i] for i in rng.permutation(len(batches))]
        return batches

    def _lengths(self) -> np.ndarray:
        count, given = length_of(self.dataset), self.bucket_by
        if self._known_lengths is None or len(self._known_lengths) != count:
            lengths = np.asarray([given(self._item(i)) for i in range(count)] if callable(given) else given)
            if lengths.shape != (count,) or lengths.dtype.kind not in "iuf":
                raise ValueError(
                    f"bucket_by must give a number for each of the {count} items, not {lengths.dtype} of shape"
                    f" {lengths.shape}"
                )
            self._known_lengths = lengths
        return self._known_lengths

    def _item(self, index: int) -> Any:
        try:
            return self.dataset[index]
        except Exception as error:
            error.add_note(f"while reading item {index} of the {type(self.dataset).__name__}")
            raise

    def _batch(
        self, batches: list[np.ndarray], loop: Loop, takes_rng: bool, number: int, stopped: threading.Event
    ) -> Any:
        indices = batches[number]
        batch = None if self.collate_fn else whole_batch(self.dataset, indices)
        items = [self._item(index) for index in indices.tolist() if not stopped.is_set()] if batch is None else []
        if stopped.is_set():
            return None
        try:
            batch = (self.collate_fn or collate)(items) if batch is None else batch
            keywords = {"rng": self._generator(_AUGMENTATION, loop.order, number)} if takes_rng else {}
            return batch if self.transform is None else self.transform(batch, **keywords)
        except Exception as error:
            error.add_note(
                f"while making batch {number} of epoch {loop.epoch}, from the items {reprlib.repr(indices.tolist())}"
            )
            raise

    def _arrangement(self) -> dict[str, int]:
        return {
            "length": length_of(self.dataset),
            "batch_size": self.batch_size,
            "shuffle": self.shuffle,
            "drop_last": self.drop_last,
            "bucketed": self.bucket_by is not None,
            "sampled_batches": 0 if self.sampler is None and self.batch_sampler is None else len(self),
        }

    def _position(self) -> dict[str, int]:
        loop = self._place.loop
        loop.was_saved = loop.has_begun
        counts = {"seed": self.seed, "epoch": self.epoch, "batches_done": self.batches_done}
        return counts | {"order": loop.order, "next_order": self._place.next_order} | self._arrangement()

    def _resumed(self, position: dict[str, int]) -> Self:
        seed, epoch, done = (whole(name, position[name], 0) for name in ("seed", "epoch", "batches_done"))
        order = whole("order", position.get("order", epoch), 0)
        next_order = whole("next_order", position.get("next_order", order + 1), order + 1)
        made = copy.copy(self)
        made.seed, made._place = seed, Position(Loop(epoch, order, done), next_order)
        for name, own in self._arrangement().items():
            if done and (saved := position.get(name, 0)) != own:
                raise ValueError(f"it was saved inside an epoch with {name}={saved}, but now has {name}={own}")
        return made


def _indices(given: Any) -> np.ndarray:
    indices = np.asarray(given)
    if indices.ndim != 1 or (len(indices) and indices.dtype.kind not in "iu"):
        raise TypeError(f"a sampler must give integers, and a batch_sampler lists of them, not {reprlib.repr(given)}")
    return indices.astype(np.int64)


def _takes_rng(transform: Callable[..., Any] | None) -> bool:
    if transform is None:
        return False
    try:
        signature = inspect.signature(transform)
    except ValueError:  # many built-in functions do not tell
        return False
    keywords = dict.fromkeys({"rng"} & signature.parameters.keys())
    try:
        signature.bind(None, **keywords)
    except TypeError:
        raise TypeError(f"transform must take `(batch)` or `(batch, rng)`, not `{signature}`") from None
    return bool(keywords)
