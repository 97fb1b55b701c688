"""Stages a differentiated call. The derivative itself is built later, by `lantern.ad`."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from lantern.ir.builder import append, named
from lantern.ir.nodes import Op, Value
from lantern.ir.types import FLOAT, reachable_tables
from lantern.ops import elementwise as ew
from lantern.ops import host, shadows
from lantern.ops.memory import new, read
from lantern.ops.views import declare_size, shape_of
from lantern.stage import rules
from lantern.stage.branches import dispatch
from lantern.stage.calls import call
from lantern.stage.constants import try_to_make_static
from lantern.stage.forms import scalar
from lantern.stage.functions import Closure, Imported, Method, Partial
from lantern.stage.holders import Dict, Holder, List, Object
from lantern.stage.outputs import Exporter, throw
from lantern.stage.state import call_chain, refusal, refuse, staging
from lantern.stage.values import (
    UNBOUND,
    Choice,
    Composite,
    HeapGradient,
    Lost,
    NDArray,
    Number,
    Reference,
    describe,
    is_number,
    python_type,
)

MOST_LEVELS = 8000  # what a block's header can count


@dataclass(eq=False)
class Gradient(Composite):
    """What `grad` and `value_and_grad` give."""

    function: Any
    argnums: int | tuple[int, ...]
    has_aux: bool
    with_value: bool


@rules.method(Gradient, "__call__")
@rules.takes_choices
def differentiate(gradient: Gradient, /, *arguments: Any, **keywords: Any) -> Any:
    state, leaves = staging(), _Leaves()
    positional, gradients = list(arguments), {}
    numbers = gradient.argnums if isinstance(gradient.argnums, tuple) else (gradient.argnums,)
    places = [_place_of(number, gradient.function, len(arguments), keywords) for number in numbers]
    for place in dict.fromkeys(places):
        container: Any = keywords if isinstance(place, str) else positional
        leaves.holders = {}
        container[place], gradients[place] = leaves.split(container[place])
    leaves.start()
    state.levels += 1
    try:
        result = call(gradient.function, *positional, **keywords)
    finally:
        state.levels -= 1
        for original, twin in leaves.twins:
            original.mirrors.remove(twin)
    value = dispatch(result, _first_of_pair) if gradient.has_aux else result
    leaves.end.operands = [scalar(dispatch(value, _objective))]
    append(leaves.end)
    found = tuple(gradients[place] for place in places) if isinstance(gradient.argnums, tuple) else gradients[places[0]]
    if gradient.with_value:
        return result, found
    return (found, dispatch(result, lambda pair: pair[1])) if gradient.has_aux else found


def parameter_names(function: Any) -> list[str]:
    """Those that can be given by position."""
    if isinstance(function, Method):
        return parameter_names(function.function)[1:]
    if isinstance(function, Gradient) or (isinstance(function, Partial) and not function.arguments):
        return parameter_names(function.function)
    if isinstance(function, Imported | Closure):
        return (function.closure if isinstance(function, Imported) else function).definition.positional_names
    return []


def _place_of(number: int, function: Any, count: int, keywords: dict[str, Any]) -> int | str:
    if -count <= number < count:
        return number % count
    if 0 <= number < len(names := parameter_names(function)) and names[number] in keywords:
        return names[number]
    throw(TypeError, "cannot differentiate with respect to argument {}: the call does not pass it", number)


def _first_of_pair(result: Any) -> Any:
    if not isinstance(result, tuple) or len(result) != 2:
        throw(TypeError, "with has_aux=True the function must return a pair, not {}", describe(result))
    return result[0]


def _objective(value: Any) -> Number:
    if isinstance(value, NDArray) and value.value.rank == 0:
        value = Number(read(value.value), value.value.dtype.type)
    if not is_number(value):
        throw(TypeError, "a gradient needs a function that returns a scalar, not {}", describe(value))
    return Number(ew.cast(scalar(value), dtype=FLOAT), float)


class _Leaves:
    """Gives each float in the differentiated arguments a value of its own, and a place for its derivative."""

    def __init__(self) -> None:
        state = staging()
        state.differentiations += 1
        if state.differentiations > MOST_LEVELS:
            refuse(f"the program takes more than {MOST_LEVELS} gradients in different places", "take them in a loop")
        self.level = shadows.Level(state.differentiations, refuse_overlap=_overlap_check())
        self.epoch = named(shadows.epoch(), "epoch")
        self.begin = Op(shadows.begin_gradient, [self.epoch], {"level": self.level})
        self.end = Op(shadows.end_gradient, [], {"level": self.level})
        self.holders: dict[Holder, tuple[Holder, Holder] | None] = {}
        self.twins: list[tuple[Holder, Holder]] = []

    def start(self) -> None:
        """A leaf's sizes are those of its array, with all that is known of them."""
        for outer, inner in zip(self.begin.operands[1:], self.begin.results, strict=True):
            for axis, size in enumerate(shape_of(outer)):
                declare_size(inner, axis, size)
        append(self.begin)

    def leaf(self, value: Value) -> tuple[Value, Value]:
        self.begin.operands.append(value)
        derivative = self.end.add_result(shadows.gradient_type(value), f"d_{value.name}" if value.name else "")
        return self.begin.add_result(value.type, value.name), derivative

    def split(self, x: Any) -> tuple[Any, Any]:
        """What the function gets in place of a value, and the value's gradient."""
        if is_number(x) and np.dtype(kind := python_type(x)).kind == "f":
            inner, derivative = self.leaf(scalar(x))
            return Number(inner, kind), Number(derivative, kind)
        if isinstance(x, NDArray) and x.value.dtype.kind == "f":
            may_repeat_elements = not (x.writeable or x.value.layout.contiguous)
            inner, derivative = self.leaf(new(read(x.value)) if may_repeat_elements else x.value)
            return NDArray(inner, x.writeable, x.has_numpy_layout and not may_repeat_elements), NDArray(derivative)
        if isinstance(x, tuple):
            pairs = list(map(self.split, x))
            return tuple.__new__(type(x), [a for a, _ in pairs]), tuple.__new__(type(x), [b for _, b in pairs])
        if isinstance(x, Choice):
            cases = {tag: self.split(case) for tag, case in x.alternatives.items()}
            return Choice(x.tag, {tag: a for tag, (a, _) in cases.items()}), Choice(
                x.tag, {tag: b for tag, (_, b) in cases.items()}
            )
        if isinstance(x, List | Dict | Object):
            return self.split_holder(x)
        if isinstance(x, Reference):
            if staging().calls or staging().levels:
                try_to_make_static(x)
                problem = f"compiled code cannot take a gradient with respect to {describe(x)} that lives at run time"
                refuse(problem, "take this gradient from Python, or keep the values in arrays, tuples or dicts")
            self.level.tables += reachable_tables([x.value.type])
            return x, HeapGradient(Reference(shadows.snapshot(x.value), x.heap_class), self.epoch, self.level)
        if isinstance(x, Lost):
            x.refuse("a part of the differentiated argument")
        return x, UNBOUND if x is UNBOUND else None

    def split_holder(self, x: Holder) -> tuple[Holder, Holder]:
        if x not in self.holders:
            self.holders[x] = None
            pairs = {key: self.split(item) for key, item in x.contents().items()}
            twin = x.like({key: inner for key, (inner, _) in pairs.items()})
            twin.frozen, twin.mirrors = x.frozen, [x]
            x.mirrors.append(twin)
            self.twins.append((x, twin))
            self.holders[x] = twin, x.like({key: derivative for key, (_, derivative) in pairs.items()})
        return self.holders[x] or x.move_to_heap("holds itself")


def _overlap_check() -> Any:
    problem = "a differentiated array shares memory with another input, and one of them is written"
    error = refusal(problem, "pass a copy of it")
    message = host.Message("CompileError", Exporter().layout(()), lambda _: copy.copy(error), call_chain())
    return lambda overlapping: host.check(ew.invert(overlapping), message=message)
