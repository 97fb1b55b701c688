"""The staged value for a `random.Random`, where one comes from, and its bits."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary import python_random
from lantern.compiler.boundary.generators import TWISTER_WORDS
from lantern.compiler.library.numpy.creation import zeros
from lantern.compiler.library.numpy.random.state import state_of
from lantern.compiler.library.numpy.random.twister import next_word, start_from_key
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import Container, Slot, observed
from lantern.compiler.stage.decisions import current_decisions
from lantern.compiler.stage.examples import is_supported_number
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.outputs import fill_from_python, require_within_limits, send
from lantern.compiler.stage.protocols import set_item
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.compiler.stage.values import (
    Composite,
    NDArray,
    Number,
    Opaque,
    Poison,
    number,
    python_type,
    stands_for,
    usable,
)

F = TypeVar("F", bound=Callable[..., Any])
_MAKE_ONE_INSIDE = "pass a seed, and make a `random.Random(seed)` inside"


@dataclass(eq=False)
class Random(Composite):
    twister: NDArray  # for one from outside, a view of Python's own state, which therefore advances in place
    normal: NDArray  # the number that `gauss` has kept, or NaN. Python's is an attribute, so this is a copy
    register: int | None = None

    python_type = stands_for(random.Random)


def _import(fetched: Fetched) -> Any:
    inputs = current_inputs()
    inputs.expect(fetched, Layout(Kind.INSTANCE, random.Random))
    if current_decisions().free_inputs is not None:
        problem = "is a `random.Random` from outside, whose state an exported program cannot hold"
        return Poison(problem, _MAKE_ONE_INSIDE, born=0)
    own = inputs.attribute(fetched, "__dict__")
    inputs.expect(own, Layout(Kind.DICT, tuple(own.object)))
    if tuple(own.object) != ("gauss_next",) or not inputs.assume(python_random.layout_is_as_expected):
        return Poison("is a `random.Random` whose state Lantern does not know", _MAKE_ONE_INSIDE, born=0)
    parts = python_random.twister_in, python_random.normal_in
    twister, normal = (inputs.array(inputs.computed(fetched, part)) for part in parts)
    return Random(twister, normal, fetched.register)


@declare(instances=random.Random)
def _import_once(fetched: Fetched) -> Any:
    return current_inputs().once(fetched, _import)


def _import_global() -> Any:
    inputs = current_inputs()
    return _import_once(inputs.computed(inputs.constant(None, "random"), python_random.global_generator))


_global_generator, _kept_normals = AttemptLocal(_import_global), AttemptLocal(Container)


def method(name: str) -> Callable[[F], F]:
    """Declares compiled Python as a method of `Random`, and as the function of that name in `random`."""

    def define(implementation: F) -> F:
        @declare(getattr(random, name), split="none")
        def draw(*arguments: Any, **keywords: Any) -> Any:
            generator = observed(usable(_global_generator(), f"the generator of `random.{name}`"))
            return call(implementation, generator, *arguments, **keywords)

        return declare(getattr(random.Random, name), method=(random.Random, name), compiled=True)(implementation)

    return define


@declare()
def keep_normal(generator: Random, normal: Any) -> None:
    set_item(generator.normal, 0, normal)
    if (register := generator.register) is not None:
        current_inputs().steps[register].layout.written = True  # another name for it would have a copy of its own
        arguments, slot = (Opaque(object, register), normal), Slot(_kept_normals(), register)
        send("a change to a `random.Random`", python_random.keep_normal, arguments, slot)


@declare(random.Random)
def _random(x: Any = None) -> Random:
    call(_seed, made := Random(zeros(1 + TWISTER_WORDS, np.uint32), zeros(1)), x)
    return made


@method("seed")
def _seed(generator: Any, /, a: Any = None, version: Any = 2) -> None:
    _start(generator, a, version)
    keep_normal(generator, math.nan)


@declare()
def _start(generator: Random, seed: Any, version: Any) -> None:
    if python_type(seed) is int and (isinstance(seed, Number) or is_supported_number(seed)):
        call(_start_from_integer, generator.twister, seed)
        return
    made, label = zeros(1 + TWISTER_WORDS, np.uint32), "a seed that is not an integer"
    fill_from_python(label, python_random.seeded, [seed, version], [made], raises=(TypeError,))
    set_item(generator.twister, slice(None), made)


@declare(compiled=True)
def _start_from_integer(twister: Any, seed: Any) -> None:
    size = np.uint64(seed) if seed >= 0 else np.uint64(~seed) + 1
    start_from_key(twister[1:], twister, np.uint32(size & 0xFFFFFFFF), np.uint32(size >> 32))


@declare(compiled=True)
def _word(generator: Any) -> Any:
    twister = state_of(generator)[0]
    return next_word(twister[1:], twister)


@method("random")
def fraction(generator: Any, /) -> Any:
    return float(_word(generator) >> 5 << 26 | _word(generator) >> 6) * 2.0**-53


@declare()
def whole_number(x: Any) -> Any:
    return number(as_int(x), int)


@method("getrandbits")
def _get_bits(generator: Any, k: Any, /) -> Any:
    if (count := whole_number(k)) < 0:
        raise ValueError("number of bits must be non-negative")
    _require_fit(count)
    return _bits(generator, count)


@declare()
def _require_fit(count: Any) -> None:
    require_within_limits(ew.less(scalar(count), 64), "compiled code has no integers of more than 63 random bits")


@declare(compiled=True)
def _bits(generator: Any, count: Any) -> Any:
    """The low word comes first, and a word that is not needed whole gives its high bits."""
    found = np.uint64(0)
    for filled in range(0, count, 32):
        found |= _word(generator) >> np.uint64(max(32 + filled - count, 0)) << np.uint64(filled)
    return int(found)


@declare(compiled=True)
def below(generator: Any, count: Any) -> Any:
    """Uniform on [0, count), by rejecting numbers of as many bits as `count` has."""
    width = 1
    for step in 32, 16, 8, 4, 2, 1:
        width += step if count >> width - 1 >> step else 0
    while True:
        if (found := _bits(generator, width)) < count:
            return found
