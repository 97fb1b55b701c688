"""The staged value for a generator, and where one comes from: outside the program, or `default_rng`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary.generators import layout_is_as_expected, seeded, spare_in, words_in
from lantern.compiler.library.numpy.creation import zeros
from lantern.compiler.library.numpy.operands import as_array
from lantern.compiler.ops.host import Meaning
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.outputs import fill_from_python, natively
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.compiler.stage.values import (
    Composite,
    NDArray,
    Poison,
    describe,
    is_number,
    is_static,
    python_type,
    stands_for,
)

UNKNOWN_LAYOUT = (
    "is a generator, whose state this build of NumPy keeps in a way that Lantern does not know",
    "pass a seed, and call `np.random.default_rng` inside",
)


@dataclass(eq=False)
class Generator(Composite):
    """For one from outside, both arrays are views of NumPy's own state, which therefore advances in place."""

    words: NDArray  # uint64: the low and high halves of the state, then of the increment
    spare: NDArray  # uint32: whether half of the last 64 bits is still unused, and that half
    register: int | None = None

    python_type = stands_for(np.random.Generator)


def require_seed(seed: Any) -> None:
    if not (is_number(seed) or python_type(seed) in (np.ndarray, list, tuple)):
        refuse(f"{describe(seed)} cannot seed a generator in compiled code", "pass an integer, or the generator")


def _import_generator(fetched: Fetched) -> Any:
    inputs = current_inputs()
    inputs.expect(fetched, Layout(Kind.INSTANCE, np.random.Generator))
    bits = inputs.attribute(fetched, "bit_generator")
    inputs.expect(bits, Layout(Kind.INSTANCE, type(bits.object)))
    if type(bits.object) is not np.random.PCG64:
        problem = f"is a generator over {type(bits.object).__name__}, and only PCG64 is supported"
        return Poison(problem, "make it with `np.random.default_rng`", born=0)
    if not inputs.assume(layout_is_as_expected):
        return Poison(*UNKNOWN_LAYOUT, born=0)
    words, spare = (inputs.array(inputs.computed(bits, part)) for part in (words_in, spare_in))
    return Generator(words, spare, fetched.register)


declare(instances=np.random.Generator)(lambda fetched: current_inputs().once(fetched, _import_generator))


@declare(np.random.default_rng)
def _default_rng(seed: Any = None) -> Generator:
    """NumPy itself turns the seed into a state, at run time."""
    if isinstance(seed, Generator):
        return seed
    made = Generator(zeros(4, np.uint64), zeros(2, np.uint32))
    if is_static(seed):
        state = natively(seeded, seed)
        meaning = Meaning("seed") if seed is None else Meaning("provide", state)
        fill_from_python("default_rng", partial(seeded, seed), [], [made.words, made.spare], meaning)
        return made
    require_seed(seed)
    entropy = as_array(seed)
    if entropy.value.dtype.kind == "f" and python_type(seed) in (list, tuple):
        refuse("this seed does not convert to an array of integers", "make each of its items an `int`")
    fill_from_python("default_rng", seeded, [entropy], [made.words, made.spare], Meaning("seed"))
    return made
