"""The staged value for a `RandomState`, where one comes from, and how its state is set."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary import generators
from lantern.compiler.boundary.generators import TWISTER_WORDS
from lantern.compiler.library.numpy.creation import zeros
from lantern.compiler.library.numpy.operands import as_array, unsupported
from lantern.compiler.library.numpy.random.generator import UNKNOWN_LAYOUT, require_seed
from lantern.compiler.library.numpy.random.state import state_of
from lantern.compiler.library.numpy.random.twister import start
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.decisions import current_decisions
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.outputs import fill_from_python
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.compiler.stage.values import Composite, NDArray, Poison, is_static, python_type, stands_for


@dataclass(eq=False)
class RandomState(Composite):
    """For one from outside, the arrays are views of NumPy's own state, which therefore advances in place."""

    twister: NDArray
    has_normal: NDArray  # uint32: normal numbers come in pairs, and this says whether the second is still unused
    normal: NDArray
    register: int | None = None

    python_type = stands_for(np.random.RandomState)


@declare()
def is_legacy(generator: Any) -> bool:
    return isinstance(generator, RandomState)


def _import(fetched: Fetched) -> Any:
    inputs = current_inputs()
    inputs.expect(fetched, Layout(Kind.INSTANCE, np.random.RandomState))
    if current_decisions().free_inputs is not None:
        problem = "is a `RandomState` from outside, whose state an exported program cannot hold"
        return Poison(problem, "pass a `np.random.Generator`, or make a `np.random.RandomState(seed)` inside", born=0)
    bits = inputs.attribute(fetched, "_bit_generator")
    inputs.expect(bits, Layout(Kind.INSTANCE, type(bits.object)))
    if type(bits.object) is not np.random.MT19937:
        problem = f"is a `RandomState` over {type(bits.object).__name__}, and only MT19937 is supported"
        return Poison(problem, "make it with `np.random.RandomState(seed)`", born=0)
    if not inputs.assume(generators.layout_is_as_expected, True):
        return Poison(*UNKNOWN_LAYOUT, born=0)
    twister, has_normal, normal = (inputs.array(inputs.computed(fetched, part)) for part in generators.LEGACY_PARTS)
    return RandomState(twister, has_normal, normal, fetched.register)


@declare(instances=np.random.RandomState)
def import_random_state(fetched: Fetched) -> Any:
    return current_inputs().once(fetched, _import)


@declare(np.random.RandomState)
def _random_state(seed: Any = None) -> RandomState:
    made = RandomState(zeros(TWISTER_WORDS + 1, np.uint32), zeros(1, np.uint32), zeros(1))
    call(_seed, made, seed)
    return made


@declare()
def _seeded_by_numpy(seed: Any) -> NDArray:
    made, label = zeros(TWISTER_WORDS + 1, np.uint32), "a seed that is not an integer"
    if is_static(seed):
        fill_from_python(label, partial(generators.seeded_twister, False, seed), [], [made])
    else:
        require_seed(seed)
        is_list = python_type(seed) in (list, tuple)
        fill_from_python(label, partial(generators.seeded_twister, is_list), [as_array(seed)], [made])
    return made


@declare(method=(np.random.RandomState, "seed"), compiled=True, split="all")
def _seed(generator: Any, /, seed: Any = None) -> None:
    twister, has_normal, normal = state_of(generator)
    if not isinstance(seed, (int, np.integer)):
        twister[:] = _seeded_by_numpy(seed)
    elif 0 <= seed < 2**32:
        start(twister, twister[TWISTER_WORDS:], seed)
    else:
        raise ValueError("Seed must be between 0 and 2**32 - 1")
    has_normal[0], normal[0] = 0, 0.0


@declare(method=(np.random.RandomState, "get_state"), compiled=True)
def _get_state(generator: Any, /) -> Any:
    twister, has_normal, normal = state_of(generator)
    return "MT19937", twister[:-1].copy(), int(twister[-1]), int(has_normal[0]), float(normal[0])


@declare(method=(np.random.RandomState, "set_state"), compiled=True, split="all")
def _set_state(generator: Any, /, state: Any) -> None:
    if not isinstance(state, tuple) or len(state) != 5:
        unsupported("`set_state` is supported only for a tuple of five items", "pass what `get_state()` returns")
    name, words, used, has_normal, normal = state
    if name != "MT19937":
        raise ValueError("set_state can only be used with legacy MT19937 state instances.")
    if len(words) < TWISTER_WORDS:
        raise IndexError("the state has too few words")
    own = state_of(generator)
    own[0][:-1], own[0][-1], own[1][0], own[2][0] = words[:TWISTER_WORDS], used, has_normal, normal
