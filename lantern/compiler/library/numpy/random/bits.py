"""PCG64 (XSL RR 128/64), and the uniform numbers that NumPy makes of its bits or of MT19937's, as `np.uint64`."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.boundary.generators import TWISTER_WORDS
from lantern.compiler.library.numpy.random.random_state import is_legacy
from lantern.compiler.library.numpy.random.state import state_of
from lantern.compiler.library.numpy.random.twister import next_word
from lantern.compiler.stage.rules import declare

MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_MULTIPLIER_HIGH, _MULTIPLIER_LOW = map(np.uint64, divmod(MULTIPLIER, 2**64))
LOW_HALF = np.uint64(2**32 - 1)
ALL_BITS = np.uint64(2**64 - 1)


@declare(compiled=True)
def _high_product(a: Any, b: Any) -> Any:
    """The upper 64 bits of the product."""
    a_low, a_high, b_low, b_high = a & LOW_HALF, a >> 32, b & LOW_HALF, b >> 32
    middle = a_high * b_low + (a_low * b_low >> 32)
    return a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & LOW_HALF) >> 32)


@declare(compiled=True)
def next_64(generator: Any) -> Any:
    if is_legacy(generator):
        return next_32(generator) << 32 | next_32(generator)
    words = state_of(generator)[0]
    low = words[0] * _MULTIPLIER_LOW + words[2]
    high = _high_product(words[0], _MULTIPLIER_LOW) + words[0] * _MULTIPLIER_HIGH + words[1] * _MULTIPLIER_LOW
    high = high + words[3] + np.uint64(low < words[2])
    words[0], words[1] = low, high
    folded, turn = high ^ low, high >> 58
    return folded >> turn | folded << (-turn & 63)


@declare(compiled=True)
def next_32(generator: Any) -> Any:
    if is_legacy(generator):
        twister = state_of(generator)[0]
        return next_word(twister, twister[TWISTER_WORDS:])
    spare = state_of(generator)[1]
    if spare[0]:
        spare[0] = 0
        return np.uint64(spare[1])
    bits = next_64(generator)
    spare[0], spare[1] = 1, np.uint32(bits >> 32)
    return bits & LOW_HALF


@declare(compiled=True)
def fraction(generator: Any, kind: Any = np.float64) -> Any:
    """Uniform on [0, 1)."""
    if is_legacy(generator):
        return np.float64(next_32(generator) >> 5 << 26 | next_32(generator) >> 6) * 2.0**-53
    if kind is np.float32:
        return np.float32(next_32(generator) >> 8) * 2.0**-24
    return np.float64(next_64(generator) >> 11) * 2.0**-53


@declare(compiled=True)
def up_to(generator: Any, largest: Any) -> Any:
    """Uniform on [0, largest], by Lemire's method of scaling the bits and rejecting the few that would bias it."""
    if largest == 0:
        return largest
    if is_legacy(generator):
        return _masked_up_to(generator, largest)
    if largest == ALL_BITS:
        return next_64(generator)
    count = largest + 1
    while True:
        if largest <= LOW_HALF:
            scaled = next_32(generator) * count
            whole, rest, excess = scaled >> 32, scaled & LOW_HALF, LOW_HALF - largest
        else:
            bits = next_64(generator)
            whole, rest, excess = _high_product(bits, count), bits * count, ALL_BITS - largest
        if rest >= count or rest >= excess % count:
            return whole


@declare(compiled=True)
def _masked_up_to(generator: Any, largest: Any) -> Any:
    """Uniform on [0, largest], by rejecting masked bits that are too large."""
    mask = largest
    for step in range(6):
        mask |= mask >> np.uint64(1 << step)
    while True:
        found = (next_32(generator) if mask <= LOW_HALF else next_64(generator)) & mask
        if found <= largest:
            return found


@declare(compiled=True)
def position_up_to(generator: Any, largest: int) -> int:
    """For shuffling, where NumPy always masks the bits."""
    return int(_masked_up_to(generator, np.uint64(largest)))
