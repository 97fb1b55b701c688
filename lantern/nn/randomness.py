"""The random numbers of first weights and of dropout."""

from __future__ import annotations

import itertools
import math
import sys
import weakref
from typing import Any

import numpy as np

from lantern import trees
from lantern._runtime import Fetch, Kind, Layout
from lantern.compiler.library.transforms import counters
from lantern.compiler.stage.containers import observed
from lantern.compiler.stage.decisions import Restage
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.model import Sealed, live_models
from lantern.nn.options import float_dtype, whole

_SHARED_NUMBER = 2**63  # no count of layers reaches it
FRACTION_BITS = 53


class _Source:
    seed = np.random.SeedSequence().entropy
    generator = np.random.default_rng(seed)
    stream_numbers = itertools.count()
    streams: weakref.WeakKeyDictionary[RandomStream, str | None] = weakref.WeakKeyDictionary()  # with their names
    new_copies: weakref.WeakSet[RandomStream] = weakref.WeakSet()  # those that no call has met yet


def manual_seed(seed: int) -> None:
    """Fix the first weights of the layers made from now on, and restart the dropout of all layers.

    Data loaders that are made later without a `seed` follow it too. It does not seed `np.random`, and the numbers are
    not those of PyTorch for the same seed.
    """
    _Source.seed = whole("the seed", seed, least=0)
    _Source.generator = np.random.default_rng(_Source.seed)
    _Source.stream_numbers = itertools.count()
    for stream in _Source.streams:
        stream.restart()


def generator() -> np.random.Generator:
    return _Source.generator


def uniform(shape: tuple[int, ...], bound: float, dtype: Any) -> np.ndarray:
    drawn = generator().random(shape, float_dtype(dtype))
    drawn *= 2 * bound
    drawn -= bound
    return drawn


def normal(shape: tuple[int, ...], deviation: float, dtype: Any) -> np.ndarray:
    drawn = generator().standard_normal(shape, float_dtype(dtype))
    drawn *= deviation
    return drawn


def weight_and_bias(shape: tuple[int, ...], has_bias: bool, dtype: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """As PyTorch starts a linear or convolutional layer."""
    bound = 1 / math.sqrt(math.prod(shape[1:]))
    return uniform(shape, bound, dtype), uniform(shape[:1], bound, dtype) if has_bias else None


def set_apart(model: Any) -> bool:
    """Copies of a layer have one stream's state, and in one model they must not draw the same masks.

    Returns whether any did. The outcome depends only on the model, so it is the same whenever this is done.
    """
    streams = _streams_in(model)
    before, taken = list(map(name_of, streams)), set()
    for stream in streams:
        while name_of(stream) in taken:
            stream.branch_off()
        taken.add(name_of(stream))
    return len(set(before)) < len(before)


def _streams_in(model: Any) -> dict[RandomStream, None]:
    return {part.value: None for part in trees.parts_in(model) if isinstance(part.value, RandomStream)}


def settle_copies(layer: Any) -> None:
    """Before a copy first draws, sets apart each outermost module that holds it, though that is not what is called."""
    if not (new := [stream for stream in _streams_in(layer) if stream in _Source.new_copies]):
        return
    holders, inner = [], set[int]()
    for model in [each() for each in reversed(live_models.valuerefs())]:
        if model is not None and id(model) not in inner:
            held = {id(part.value) for part in trees.parts_in(model)}
            inner |= held - {id(model)}
            if not held.isdisjoint(map(id, new)):
                holders.append(model)
    for model in holders:
        if id(model) not in inner:
            set_apart(model)
            new += _streams_in(model)
    _Source.new_copies.difference_update(new)


def _settled_name(stream: RandomStream) -> str:
    if stream in _Source.new_copies:
        settle_copies(stream)
    return name_of(stream)


def name_of(stream: RandomStream) -> str:
    """One object for all streams of one number, so that a compiled call can tell copies by identity alone."""
    if (name := _Source.streams[stream]) is None:
        name = _Source.streams[stream] = sys.intern(f"stream {int(stream.state[0])}")
    return name


def _mixed(*numbers: Any) -> np.uint64:
    return np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0]


class RandomStream(Sealed):
    """A layer's own SplitMix64. Each number depends only on its position, so a whole mask is drawn in vector lanes.

    It is part of the model, so a run that resumes from a checkpoint draws what it would have drawn.
    """

    def __init__(self, number: int | None = None) -> None:
        self.state = np.zeros(2, np.uint64)  # which stream this is, and its position
        self.state[0] = next(_Source.stream_numbers) if number is None else number
        self.restart()
        _Source.streams[self] = None

    def restart(self) -> None:
        self.state[1] = _mixed(_Source.seed, int(self.state[0]))

    def branch_off(self) -> None:
        number = _mixed(int(self.state[0]))
        self.state[0], self.state[1] = number, _mixed(int(self.state[1]), int(number))
        _Source.streams[self] = None

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        _Source.new_copies.add(self)
        _Source.streams[self] = None

    def reserve(self, count: int) -> np.uint64:
        """The position of the first of so many numbers."""
        return counters.reserve(self.state, 1, count)

    def chances(self, shape: tuple[int, ...], probability: float) -> np.ndarray:
        """Booleans, each true with this probability."""
        count = math.prod(shape)
        return chances_at(self.reserve(count), np.arange(count), probability).reshape(shape)

    def fractions(self, count: int) -> np.ndarray:
        """Uniform, from 0 up to 1."""
        return _whole_fractions(self.reserve(count), np.arange(count)) * 2.0**-FRACTION_BITS


def _whole_fractions(start: np.uint64, offsets: np.ndarray) -> np.ndarray:
    return counters.scrambled(offsets.astype(np.uint64) + start) >> (64 - FRACTION_BITS)


def chances_at(start: np.uint64, offsets: np.ndarray, probability: float) -> np.ndarray:
    return _whole_fractions(start, offsets) < np.uint64(probability * 2.0**FRACTION_BITS)


_shared = RandomStream(_SHARED_NUMBER)


def _the_shared_stream(unused: None) -> RandomStream:
    return _shared


def _import_shared() -> Any:
    inputs = current_inputs()
    return inputs.bring(inputs.computed(inputs.constant(None, "the stream of `nn.dropout`"), _the_shared_stream))


_staged_shared = AttemptLocal(_import_shared)


@declare()
def shared_stream() -> RandomStream:
    """For the functions, which have no layer to keep one in."""
    return observed(_staged_shared())


def _whole_structure(fetched: Fetched) -> Any:
    """The argument, global or captured variable that holds it. A model need not be a module."""
    steps = current_inputs().steps
    step = steps[fetched.register]
    while (holder := steps[step.source]).fetch not in (Fetch.GIVEN, Fetch.CONSTANT):
        holds_variables = steps[holder.source].fetch == Fetch.GIVEN or holder.key == "__globals__"
        if holds_variables or trees.parts_of(holder.example) is None:
            break
        step = holder
    return step.example


@declare(instances=RandomStream)
def _import_stream(fetched: Fetched) -> Any:
    """A copy can be put in a list of a module without the module's knowing, so each call checks the names."""
    inputs = current_inputs()

    def first_of_its_name(name: Fetched) -> None:
        layout = Layout(Kind.ANY)
        layout.is_unique = True
        inputs.expect(name, layout)

    def make(fetched: Fetched) -> Any:
        stream = inputs.instance(fetched)
        name = inputs.computed(fetched, _settled_name)
        if id(name.object) in inputs.imported and set_apart(_whole_structure(fetched)):
            raise Restage
        inputs.once(name, first_of_its_name)
        return stream

    return inputs.once(fetched, make)
