"""Matsumoto and Nishimura's MT19937. Its state is 624 words of `np.uint32`, and then how many of them are used up."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.boundary.generators import TWISTER_WORDS as WORDS
from lantern.compiler.stage.rules import declare

_MIDDLE = 397


@declare(compiled=True)
def start(state: Any, seed: Any) -> None:
    word = np.uint32(seed)
    for index in range(WORDS):
        state[index] = word
        word = (word ^ word >> 30) * 1812433253 + np.uint32(index + 1)
    state[WORDS] = WORDS


@declare(compiled=True)
def next_word(state: Any) -> Any:
    used = int(state[WORDS])
    if used >= WORDS:
        for index in range(WORDS):
            joined = state[index] & 0x80000000 | state[(index + 1) % WORDS] & 0x7FFFFFFF
            state[index] = state[(index + _MIDDLE) % WORDS] ^ joined >> 1 ^ (joined & 1) * 0x9908B0DF
        used = 0
    word, state[WORDS] = state[used], used + 1
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return np.uint64(word ^ word >> 18)
