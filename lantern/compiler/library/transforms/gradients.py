"""Reverse and forward mode on one call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from lantern.compiler.ir.nodes import constant
from lantern.compiler.ir.types import FLOAT
from lantern.compiler.library.numpy.operands import tensor
from lantern.compiler.library.transforms.leaves import Leaves
from lantern.compiler.library.transforms.structures import (
    derivative_for,
    like,
    map_floats,
    map_without_branching,
    with_dropped_entries,
    with_sums_as_floats,
)
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops import regions
from lantern.compiler.ops.pairs import as_pairs
from lantern.compiler.ops.reductions import total
from lantern.compiler.stage.branches import dispatch
from lantern.compiler.stage.calls import call, is_numeric
from lantern.compiler.stage.captures import Imported
from lantern.compiler.stage.containers import Container
from lantern.compiler.stage.functions import Closure, Method, Partial
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.outputs import require, throw
from lantern.compiler.stage.positions import tells_operations_apart
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Composite, NDArray, Number, describe, is_complex, python_type

ArgumentKey = int | str  # a position, or a keyword


@dataclass(eq=False)
class Gradient(Composite):
    """What `grad` and `value_and_grad` give."""

    function: Any
    argnums: int | tuple[int, ...]
    has_aux: bool
    with_value: bool


@dataclass(frozen=True)
class Application:
    """A function with its arguments."""

    function: Any
    arguments: dict[ArgumentKey, Any]

    @staticmethod
    def of(function: Any, positional: Sequence[Any], keywords: dict[str, Any] | None = None) -> Application:
        return Application(function, {**dict(enumerate(positional)), **(keywords or {})})  # type: ignore[dict-item]

    def run(self, replaced: dict[ArgumentKey, Any]) -> Any:
        arguments = self.arguments | replaced
        keywords = {key: x for key, x in arguments.items() if isinstance(key, str)}
        return call(self.function, *(x for key, x in arguments.items() if isinstance(key, int)), **keywords)

    def keys_of(self, argnums: int | tuple[int, ...]) -> list[ArgumentKey]:
        count, names = sum(isinstance(key, int) for key in self.arguments), _parameter_names(self.function)
        found: list[ArgumentKey] = []
        for number in argnums if isinstance(argnums, tuple) else (argnums,):
            if not (-count <= number < count or (0 <= number < len(names) and names[number] in self.arguments)):
                throw(TypeError, "cannot differentiate with respect to argument {}: the call does not pass it", number)
            found.append(number % count if number < count else names[number])
        return found

    def reverse(self, keys: Sequence[ArgumentKey], objective: Callable[[Any], Any]) -> tuple[Any, tuple[Any, ...]]:
        """The result, and the gradients of what `objective` makes of it."""
        leaves = Leaves(regions.gradient)
        pairs = leaves.split({key: self.arguments[key] for key in keys}, {})
        with leaves.region():
            result = self.run({key: inner for key, (inner, _) in pairs.items()})
            leaves.end.operands = [scalar(objective(result))]
        return result, tuple(pairs[key][1] for key in keys)

    def forward(self, tangents: dict[ArgumentKey, Any], keeps_patterns: bool = False) -> tuple[Any, Any]:
        """The result and its tangent. Unless it `keeps_patterns`, a sparse one may have more entries than its value."""
        leaves = Leaves(regions.tangent)
        pairs = leaves.split({key: self.arguments[key] for key in tangents}, tangents)

        with leaves.region():
            result = self.run({key: inner for key, (inner, _) in pairs.items()})
            floats = with_sums_as_floats(result if keeps_patterns else with_dropped_entries(result))
            map_without_branching(lambda x: leaves.end.operands.append(tensor(x)), floats)
            for output in leaves.end.operands:
                leaves.end.add_result(output.type)
        values = iter(leaves.end.results)
        return result, map_without_branching(lambda x: like(x, next(values)), floats)


def _parameter_names(function: Any) -> list[str]:
    """Those that can be given by position."""
    if isinstance(function, Method):
        return _parameter_names(function.function)[1:]
    if isinstance(function, Gradient) or (isinstance(function, Partial) and not function.arguments):
        return _parameter_names(function.function)
    if isinstance(function, Imported | Closure):
        return (function.closure if isinstance(function, Imported) else function).definition.positional_names
    return []


@declare(method=(Gradient, "__call__"), split="none")
def differentiate(gradient: Gradient, /, *arguments: Any, **keywords: Any) -> Any:
    def objective(result: Any) -> Any:
        return dispatch(dispatch(result, _first_of_pair) if gradient.has_aux else result, _as_objective)

    application = Application.of(gradient.function, arguments, keywords)
    result, gradients = application.reverse(application.keys_of(gradient.argnums), objective)
    found = gradients if isinstance(gradient.argnums, tuple) else gradients[0]
    if gradient.with_value:
        return result, found
    return (found, dispatch(result, lambda pair: pair[1])) if gradient.has_aux else found


def _first_of_pair(result: Any) -> Any:
    if not isinstance(result, tuple) or len(result) != 2:
        throw(TypeError, "with has_aux=True the function must return a pair, not {}", describe(result))
    return result[0]


def _as_objective(value: Any) -> Number:
    if is_complex(value):
        throw(TypeError, "a gradient needs a function that returns a real number, not a complex one")
    if not (is_numeric(value) or (isinstance(value, NDArray) and value.value.rank == 0)):
        throw(TypeError, "a gradient needs a function that returns a scalar, not {}", describe(value))
    objective = tensor(value, FLOAT)
    if tells_operations_apart():  # a check that cannot fail, so that `debug_nans` sees a value that nothing else uses
        require(ew.bitwise_or(ew.equal(objective, objective), ew.not_equal(objective, objective)), AssertionError, "")
    return Number(objective, float)


def weighted_sum(result: Any, cotangent: Any) -> Any:
    """The objective whose gradient is the pullback of a cotangent."""
    running = Container({"sum": Number(constant(0, FLOAT), float)})

    def add(x: Any, weight: Any) -> None:
        value = tensor(x)
        factors = value, derivative_for(value, weight, "cotangent")
        term = ew.cast(total(ew.multiply(*(map(as_pairs, factors) if is_complex(x) else factors))), dtype=FLOAT)
        running.store("sum", Number(ew.add(scalar(running.load("sum")), term), float))

    map_floats(add, result, cotangent)
    return running.load("sum")


def as_tuple(x: Any, what: str) -> tuple[Any, ...]:
    if not issubclass(python_type(x), tuple | list):
        throw(TypeError, "the {} must be a tuple with an item for each argument, not {}", what, describe(x))
    return tuple(items(x))


def jvp(f: Any, primals: Any, tangents: Any) -> tuple[Any, Any]:
    primals, tangents = as_tuple(primals, "primals"), as_tuple(tangents, "tangents")
    if len(primals) != len(tangents):
        throw(TypeError, "jvp got {} primals but {} tangents", len(primals), len(tangents))
    return Application.of(f, primals).forward(dict(enumerate(tangents)))


@declare(split="none")
def hvp(f: Any, x: Any, v: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return Application.of(Gradient(f, 0, False, False), (x, *arguments), keywords).forward({0: v})[1]


def stop_gradient(x: Any) -> Any:
    return map_without_branching(
        lambda leaf: like(leaf, ew.stop_gradient(tensor(leaf))), x, otherwise=lambda leaf: leaf
    )
