"""Counters that hand out ranges of a 64-bit ring, such as the positions of a random stream.

The items of a `vmap` run in any order, so they cannot take their ranges one after another. Each takes them from a place
that is a hash of the counter and its own index, and the counter moves on when the batch is done.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import ZERO, Value, constant
from lantern.compiler.library.numpy.operands import array_rule, result, tensor
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import new, read, write
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, number, tick

_WORD = np.dtype(np.uint64)
_GOLDEN, _MIXERS = 0x9E3779B97F4A7C15, ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


@dataclass
class _Batch:
    started: int = field(default_factory=tick)
    counters: dict[tuple[NDArray, int], None] = field(default_factory=dict)  # from outside, which its items have used
    place: Value | None = None  # the array that holds the next place of the item that is being staged


_batch = AttemptLocal[_Batch | None](lambda: None)


def _scrambled(bits: Value) -> Value:
    bits = ew.multiply(bits, _GOLDEN)
    for shift, mixer in _MIXERS:
        bits = ew.multiply(ew.bitwise_xor(bits, ew.right_shift(bits, shift)), mixer)
    return bits


@array_rule
def scrambled(positions: Any) -> Any:
    """SplitMix64's numbers at these positions, less its last shift. csrc/runtime/attention_rows.h has the same."""
    return result(_scrambled(tensor(positions, _WORD)))


def _take(array: Value, count: Value, *index: Value) -> Value:
    start = read(array, *index)
    write(array, ew.add(start, ew.cast(count, dtype=_WORD)), *index)
    return start


@array_rule
def reserve(counters: NDArray, which: int, count: Any) -> Any:
    """The start of the next range of `counters[which]`."""
    batch = _batch()
    if batch is None or batch.place is None or counters.born > batch.started:
        return number(_take(counters.value, as_int(count), constant(which)), np.uint64)
    batch.counters[counters, which] = None
    shared = _scrambled(read(counters.value, constant(which)))
    return number(ew.add(shared, _take(batch.place, as_int(count))), np.uint64)


@declare(split="none")
def call_as_batch(loop: Any, /, *arguments: Any) -> None:
    """`loop` runs its items through `call_as_item`."""
    outer = _batch()
    with _batch.replaced(batch := _Batch(place=None if outer is None else outer.place)):
        call(loop, *arguments)
    for counters, which in batch.counters:
        reserve(counters, which, 1)


@declare(split="none")
def call_as_item(index: Any, f: Any, /, *arguments: Any) -> Any:
    batch = _batch()
    assert batch is not None
    around = ew.cast(ZERO, dtype=_WORD) if batch.place is None else read(batch.place)
    place = new(_scrambled(ew.add(around, ew.cast(as_int(index), dtype=_WORD))))
    with _batch.replaced(_Batch(batch.started, batch.counters, place)):
        return call(f, *arguments)
