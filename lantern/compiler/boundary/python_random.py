"""The state of a `random.Random`, as the arrays that compiled code works on."""

from __future__ import annotations

import ctypes
import math
import random
from functools import cache
from typing import Any

import numpy as np

from lantern.compiler.boundary.generators import TWISTER_WORDS

_Twister = ctypes.c_uint32 * (1 + TWISTER_WORDS)


def twister_in(generator: random.Random) -> np.ndarray:
    """A view of how many words are used up, and then of the words."""
    contents = _Twister.from_address(id(generator) + object.__basicsize__)
    return np.frombuffer(contents, np.uint32)  # type: ignore[call-overload]


def _published_twister(generator: random.Random) -> np.ndarray:
    return np.roll(np.array(generator.getstate()[1], np.uint32), 1)


@cache
def layout_is_as_expected() -> bool:
    generator = random.Random(1)
    generator.random()
    has_room = random.Random.__basicsize__ >= object.__basicsize__ + ctypes.sizeof(_Twister)
    return has_room and np.array_equal(twister_in(generator), _published_twister(generator))


def normal_in(generator: Any) -> np.ndarray:
    """A copy of the number that `gauss` has kept for its next call, or of NaN."""
    return np.array([math.nan if generator.gauss_next is None else generator.gauss_next])


def keep_normal(generator: Any, normal: float) -> None:
    generator.gauss_next = None if math.isnan(normal) else normal


def global_generator(_: None) -> random.Random:
    return random._inst


def seeded(seed: Any, version: int) -> list[np.ndarray]:
    generator = random.Random(0)
    generator.seed(seed, version)
    return [_published_twister(generator)]
