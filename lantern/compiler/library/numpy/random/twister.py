"""Matsumoto and Nishimura's MT19937. Its state is 624 words of `np.uint32`, and a count of those that are used up.

NumPy keeps the count after the words and Python before them, so it comes as an array of its own.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.boundary.generators import TWISTER_WORDS as WORDS
from lantern.compiler.stage.rules import declare

_MIDDLE = 397


@declare(compiled=True)
def start(state: Any, count: Any, seed: Any) -> None:
    word = np.uint32(seed)
    for index in range(WORDS):
        state[index] = word
        word = (word ^ word >> 30) * 1812433253 + np.uint32(index + 1)
    count[0] = WORDS


@declare(compiled=True)
def start_from_key(state: Any, count: Any, low: Any, high: Any) -> None:
    """For a key of two words, of which `high` is left out if it is zero."""
    start(state, count, 19650218)
    for step in range(2 * WORDS - 1):
        index = 1 + step % (WORDS - 1)
        before = state[index - 1] ^ state[index - 1] >> 30
        if step < WORDS:
            state[index] = (state[index] ^ before * 1664525) + (high + 1 if high and step % 2 else low)
        else:
            state[index] = (state[index] ^ before * 1566083941) - np.uint32(index)
        if index == WORDS - 1:
            state[0] = state[index]
    state[0] = 0x80000000


@declare(compiled=True)
def next_word(state: Any, count: Any) -> Any:
    used = int(count[0])
    if used >= WORDS:
        words = np.empty(2 * WORDS, np.uint32)  # the new ones follow the old, so no position wraps around
        words[:WORDS] = state[:WORDS]
        for index in range(WORDS):
            joined = words[index] & 0x80000000 | words[index + 1] & 0x7FFFFFFF
            words[index + WORDS] = words[index + _MIDDLE] ^ joined >> 1 ^ (joined & 1) * 0x9908B0DF
        state[:WORDS] = words[WORDS:]
        used = 0
    word, count[0] = state[used], used + 1
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return np.uint64(word ^ word >> 18)
