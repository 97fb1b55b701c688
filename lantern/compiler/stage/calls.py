"""Calls. A function of the user's is inlined, unless it turns out to be recursive."""

from __future__ import annotations

import functools
import inspect
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lantern.compiler.boundary.libraries import is_foreign
from lantern.compiler.rewrite.definitions import Definition
from lantern.compiler.stage import rules
from lantern.compiler.stage.branches import dispatch, over_choices, speculate
from lantern.compiler.stage.functions import Closure, Imported, Method, Partial, library_closure
from lantern.compiler.stage.heap import new_list
from lantern.compiler.stage.holders import Dict, Holder
from lantern.compiler.stage.outputs import natively, throw
from lantern.compiler.stage.scopes import Environment, Library, Scope
from lantern.compiler.stage.state import Site, current_site, decide, here, refuse, staging
from lantern.compiler.stage.values import (
    Choice,
    NDArray,
    Opaque,
    Reference,
    Staged,
    describe,
    is_number,
    is_static,
    python_type,
    same,
)
from lantern.errors import Location

if TYPE_CHECKING:
    from lantern.compiler.stage.recursion import Recursion

DEEPEST_INLINING = 120
MOST_UNLIKE_REENTRIES = 6  # under staged control flow, before the calls are taken for recursion all the same
MOST_REPEATS_THROUGH_TRANSFORMATIONS = 3


@dataclass(eq=False)
class Activation:
    closure: Closure
    arguments: dict[str, Any]
    site: Site
    caller: Location
    regions: int
    boundaries: int
    recursion: Recursion | None = None

    @property
    def definition(self) -> Definition:
        return self.closure.definition

    @functools.cached_property
    def library(self) -> Library | None:
        environment: Environment = self.closure.environment
        while isinstance(environment, Scope):
            environment = environment.parent
        return environment if isinstance(environment, Library) else None

    @property
    def is_library(self) -> bool:
        return self.library is not None

    @property
    def is_layer_or_optimiser(self) -> bool:
        """Lantern's own code, but not its version of something in Python or NumPy."""
        return self.library is not None and not self.library.module.startswith("lantern.compiler.library.")

    def run(self, arguments: dict[str, Any]) -> Any:
        staging().calls.append(self)
        try:
            return self.definition.body(Scope(self.definition, self.closure.environment, dict(arguments)))
        finally:
            staging().calls.pop()


def call(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    from lantern.compiler.stage import construction, float_errors, objects

    match function:
        case Choice():
            return dispatch(function, lambda case: call(case, *arguments, **keywords))
        case Imported():
            return _call_closure(function.closure, arguments, keywords)
        case Closure():
            return _call_closure(function, arguments, keywords)
        case Method():
            return call(function.function, function.receiver, *arguments, **keywords)
        case Partial():
            return call(function.function, *function.arguments, *arguments, **(dict(function.keywords) | keywords))
        case Staged() | None | int() | float() | str() | tuple():
            if (special := objects.special_method(function, "__call__")) is not None:
                return call(special, *arguments, **keywords)
            if isinstance(function, Opaque):
                refuse(
                    f"{describe(function)} cannot be called in compiled code", "call it outside, and pass the result in"
                )
            throw(TypeError, "{!r} object is not callable", python_type(function).__name__)
    if (declared := rules.find(function)) is not None:
        is_original = function is not declared.implementation
        if declared.folds and is_original and is_static((arguments, tuple(keywords.values()))):
            result = natively(function, *arguments, **keywords)
            if type(result) is list and not any(map(_is_mutable, result)):
                return new_list(result)
            if not _is_mutable(result):
                return result
        if declared.implementation or declared.compiled:
            stage = functools.partial(_call_implementation, declared, function, arguments, keywords)
            return float_errors.watched(declared, function, arguments, keywords, stage)
    if isinstance(function, type) and objects.can_construct(function):
        return construction.construct(function, arguments, keywords)
    refuse(
        f"`{_name(function)}` is not supported in compiled code",
        "call it outside and pass the result in, or write it with the functions in docs/numpy.md",
    )


def _is_mutable(x: Any) -> bool:
    return isinstance(x, np.ndarray | list | dict | set) or (isinstance(x, tuple) and any(map(_is_mutable, x)))


def _name(function: Any) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    module = getattr(function, "__module__", None) or ""
    return f"{module.partition('._')[0]}.{name}" if is_foreign(function) and module not in ("", "builtins") else name


_signature = functools.cache(inspect.signature)


def _call_implementation(
    declared: rules.Declaration, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    implementation: Any = declared.implementation or function
    try:
        _signature(implementation).bind(*arguments, **keywords)
    except TypeError as error:
        name, supported = _name(function).strip("_"), ", ".join(_signature(implementation).parameters)
        refuse(f"this use of `{name}` is not supported: {error}", f"use the parameters that Lantern knows: {supported}")
    given, count = [*arguments, *keywords.values()], len(arguments)
    to_split = [
        position
        for position, x in enumerate(given)
        if isinstance(x, Choice) and declared.split != "none" and not (declared.split == "arrays" and is_numeric(x))
    ]

    def apply(*cases: Any) -> Any:
        chosen = dict(zip(to_split, cases, strict=True))
        values = tuple(chosen.get(position, x) for position, x in enumerate(given))
        positional, named = values[:count], dict(zip(keywords, values[count:], strict=True))
        if declared.compiled:
            return _call_closure(library_closure(implementation), positional, named)
        return implementation(*positional, **named)

    needs_no_branch = declared.split == "speculate" and all(map(is_numeric, given))
    return over_choices(apply, [given[position] for position in to_split], speculate if needs_no_branch else dispatch)


def is_numeric(x: Any) -> bool:
    """Whether it is a number on every path."""
    return all(map(is_numeric, x.alternatives.values())) if isinstance(x, Choice) else is_number(x)


def _call_closure(closure: Closure, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    from lantern.compiler.stage.recursion import Recursion

    state = staging()
    activation = Activation(
        closure, _bind(closure, positional, keywords), current_site(), here(), state.regions, state.boundaries
    )
    activation.site = (activation.site, closure.definition)
    if not activation.is_library and (earlier := _reentered(activation)):
        if earlier.recursion is None:
            decide(state.decisions.recursive, earlier.site)
        assert earlier.recursion is not None
        return earlier.recursion.call(activation.arguments)
    if not activation.is_library and _recurses_through_transformation(activation):
        problem = f"`{closure.definition.name}` calls itself through a checkpoint or another transformation"
        refuse(problem, "transform the whole recursion instead, or fix its depth with a constant")
    if len(state.calls) > DEEPEST_INLINING:
        problem = f"calls nest more than {DEEPEST_INLINING} deep, with arguments of a different structure each time"
        refuse(problem, "recurse over numbers, arrays or dataclasses, and not through a transformation")
    if activation.site in state.decisions.recursive:
        activation.recursion = Recursion(activation)
        return activation.recursion.define_and_call()
    return activation.run(activation.arguments)


def _bind(closure: Closure, positional: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    signature = closure.definition.signature
    try:
        given = signature.bind(*positional, **keywords).arguments
    except TypeError as error:
        given, problem = {}, str(error)
    else:
        problem = ""
    if problem:
        throw(TypeError, "{}(): {}", closure.definition.name, problem)
    given = dict(closure.defaults) | given
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            given[name] = Dict.of(given.get(name, {}))
    return {name: given.get(name, ()) for name in signature.parameters}


def _reentered(new: Activation) -> Activation | None:
    """The active call that this one repeats. Calls with unlike arguments, as on the parts of a model, do not count."""
    earlier = [
        old
        for old in staging().calls
        if old.definition is new.definition
        and old.closure.environment is new.closure.environment
        and old.boundaries == new.boundaries
    ]
    for old in reversed(earlier):
        if old.recursion is not None and old.recursion.takes_anything:
            return old
        if all(map(_are_alike, old.arguments.values(), new.arguments.values())):
            return old
    under_control_flow = [old for old in earlier if old.regions < new.regions]
    if len(under_control_flow) >= MOST_UNLIKE_REENTRIES:
        first = under_control_flow[0]
        if first.recursion is not None:
            first.recursion.takes_anything = True
        return first
    return None


def _recurses_through_transformation(new: Activation) -> bool:
    """Each such call is inlined, which can end only if some constant differs from one to the next."""
    repeats = {
        old.boundaries
        for old in staging().calls
        if old.definition is new.definition
        and old.closure.environment is new.closure.environment
        and old.boundaries < new.boundaries
        and old.regions < new.regions
        and all(
            same(a, b) if is_static(a) or is_static(b) else _are_alike(a, b)
            for a, b in zip(old.arguments.values(), new.arguments.values(), strict=True)
        )
    }
    return len(repeats) >= MOST_REPEATS_THROUGH_TRANSFORMATIONS


def _are_alike(a: Any, b: Any) -> bool:
    if same(a, b):
        return True
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_are_alike, a, b))
    if isinstance(a, NDArray) and isinstance(b, NDArray):
        return a.value.rank == b.value.rank
    if isinstance(a, Dict) and isinstance(b, Dict) and not a.keys and not b.keys:
        return True
    if isinstance(a, Holder) and isinstance(b, Holder) and a.sites & b.sites and not (a.outside and b.outside):
        return a.python_type is not list
    return all(x is None or is_number(x) or isinstance(x, Reference | Choice) for x in (a, b))
