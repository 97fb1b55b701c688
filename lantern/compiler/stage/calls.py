"""Calls: of rules, and of functions, which are staged in place unless they are recursive or shared."""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
from typing import Any

import numpy as np

from lantern.compiler.boundary.libraries import is_foreign
from lantern.compiler.stage import float_errors, real_only, rules
from lantern.compiler.stage.activations import Activation
from lantern.compiler.stage.ambiguous_lists import with_lists_settled
from lantern.compiler.stage.branches import dispatch, over_choices, speculate
from lantern.compiler.stage.captures import Imported
from lantern.compiler.stage.constants import try_to_make_static
from lantern.compiler.stage.containers import Dict, LibraryObject, Unshareable, observed
from lantern.compiler.stage.decisions import current_decisions
from lantern.compiler.stage.error_modes import is_inside_library
from lantern.compiler.stage.functions import Closure, Method, Partial, library_closure
from lantern.compiler.stage.heap import new_list
from lantern.compiler.stage.nesting import Unreachable
from lantern.compiler.stage.outputs import natively, throw
from lantern.compiler.stage.positions import call_stack, current_site, here, refuse
from lantern.compiler.stage.recursion import Recursion, recursion_of
from lantern.compiler.stage.reentry import recurses_through_transformation, reentered
from lantern.compiler.stage.sharing import current_sharing
from lantern.compiler.stage.values import (
    Choice,
    Staged,
    is_number,
    is_static,
)

DEEPEST_INLINING = 120
CALL_ANOTHER_WAY = (
    "write it with the functions in docs/numpy.md and docs/scipy.md, or call it through `lantern.pure_callback`,"
    " under a `custom_jvp` if a derivative passes through it"
)
_CONVERT_FROM_PANDAS = "call `.to_numpy()` on the Series or DataFrame outside compiled code, and use that array"


def call(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    match function:
        case Choice():
            return dispatch(function, lambda case: call(case, *arguments, **keywords))
        case Imported():
            return _call_closure(observed(function.closure), arguments, keywords)
        case Closure():
            return _call_closure(function, arguments, keywords)
        case Method():
            return call(function.function, function.receiver, *arguments, **keywords)
        case Partial():
            return call(function.function, *function.arguments, *arguments, **(dict(function.keywords) | keywords))
        case Staged() | None | int() | float() | str() | tuple():
            return call_by_type(function, arguments, keywords)
    if (declared := rules.find(function)) is not None:
        is_original = function is not declared.implementation
        if declared.folds and is_original and is_static((arguments, tuple(keywords.values()))):
            result = natively(function, *arguments, **keywords)
            if type(result) is list and not any(map(_is_mutable, result)):
                return new_list(result)
            if not _is_mutable(result):
                return result
        if declared.implementation or declared.compiled:
            is_users = declared.is_numerical and not is_inside_library()
            if is_users and (override := _override(declared, (*arguments, *keywords.values()))):
                return call(override, function, *arguments, **keywords)
            return (_call_numerical if is_users else _call_implementation)(declared, function, arguments, keywords)
        if declared.folds:
            try_to_make_static((arguments, tuple(keywords.values())), specialise=False)
    return call_by_type(function, arguments, keywords)


def _override(declared: rules.Declaration, given: tuple[Any, ...]) -> Any:
    """What a library's class makes of a function of NumPy's, as by NumPy's protocol of that name."""
    if not (declared.functions and declared.home.startswith("numpy.")):
        return None
    cases = (case for x in given for case in (x.alternatives.values() if isinstance(x, Choice) else [x]))
    methods = (rules.method_of(x.cls, "__array_function__") for x in cases if isinstance(x, LibraryObject))
    return next(filter(None, methods), None)


@functools.singledispatch
def call_by_type(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """What is no function is called as its type says. The object model, which itself makes calls, adds those cases."""
    if isinstance(function, type) and issubclass(function, np.ndarray):
        problem = f"`{_name(function)}` is a subclass of `np.ndarray`, which is not supported"
        refuse(problem, "use plain arrays, or a class of your own that holds one")
    name = _name(function)
    remedy = _CONVERT_FROM_PANDAS if name.startswith("pandas.") else CALL_ANOTHER_WAY
    refuse(f"`{name}` is not supported in compiled code", remedy)


def _is_mutable(x: Any) -> bool:
    return isinstance(x, np.ndarray | list | dict | set) or (isinstance(x, tuple) and any(map(_is_mutable, x)))


def _name(function: Any) -> str:
    """A library's function is named from the outermost package that offers it."""
    name = getattr(function, "__name__", type(function).__name__)
    module = getattr(function, "__module__", None) or ""
    if not is_foreign(function) or module in ("", "builtins"):
        return name
    path = getattr(function, "__qualname__", name)
    packages = list(itertools.accumulate(module.partition("._")[0].split("."), "{}.{}".format))
    owner = vars(sys.modules[module]).get(top := path.partition(".")[0], function) if module in sys.modules else None
    offering = (each for each in packages if each in sys.modules and vars(sys.modules[each]).get(top) is owner)
    return f"{next(offering, packages[-1])}.{name if '<' in path else path}"


@functools.cache
def _binding_error(implementation: Any, count: int, names: tuple[str, ...]) -> str | None:
    try:
        inspect.signature(implementation).bind(*[None] * count, **dict.fromkeys(names))
    except TypeError as error:
        return str(error)
    return None


def _call_numerical(
    declared: rules.Declaration, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    def stage(*given: Any) -> Any:
        use = declared, function, given[: len(arguments)], dict(zip(keywords, given[len(arguments) :], strict=True))
        return float_errors.watched(*use, functools.partial(_call_implementation, *use))

    return with_lists_settled(stage, [*arguments, *keywords.values()], call)


def _call_implementation(
    declared: rules.Declaration, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    implementation: Any = declared.implementation or function
    if error := _binding_error(implementation, len(arguments), tuple(keywords)):
        name, supported = _name(function).strip("_"), ", ".join(inspect.signature(implementation).parameters)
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
        with real_only.within(declared, lambda: declared.method_name or _name(function)):
            for x in values:
                real_only.check_real(x)
            if declared.compiled:
                return _call_closure(library_closure(implementation), positional, named)
            return implementation(*positional, **named)

    needs_no_branch = declared.split == "speculate" and all(map(is_numeric, given))
    return over_choices(apply, [given[position] for position in to_split], speculate if needs_no_branch else dispatch)


def is_numeric(x: Any) -> bool:
    """Whether it is a number on every path."""
    return all(map(is_numeric, x.alternatives.values())) if isinstance(x, Choice) else is_number(x)


def _call_closure(closure: Closure, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    arguments, site, caller = _bind(closure, positional, keywords), (current_site(), closure.definition), here()

    def run(given: tuple[Any, ...]) -> Any:
        activation = Activation.of(given[0], dict(zip(arguments, given[1:], strict=True)), site, caller)
        if site not in current_decisions().recursive:
            return activation.run(activation.arguments)
        return Recursion(activation).define_and_call()

    activation = Activation.of(closure, arguments, site, caller)
    if not activation.is_library and (earlier := reentered(activation)):
        if (recursion := recursion_of(earlier)) is None:
            current_decisions().recursive.add(earlier.site)
            current_decisions().have_changed = True
            raise Unreachable  # as in the first pass over a recursive body, which knows no result yet
        if earlier.recording is not activation.recording:
            raise Unshareable
        return recursion.call(activation)
    if not activation.is_library and recurses_through_transformation(activation):
        problem = f"`{closure.definition.name}` calls itself through a checkpoint or another transformation"
        refuse(problem, "transform the whole recursion instead, or fix its depth with a constant")
    if len(call_stack()) > DEEPEST_INLINING:
        problem = f"calls nest more than {DEEPEST_INLINING} deep, with arguments of a different structure each time"
        refuse(problem, "recurse over numbers, arrays or dataclasses, and not through a transformation")
    return current_sharing().stage(
        closure.definition, closure.definition.name, site, (closure, *arguments.values()), run
    )


def _bind(closure: Closure, positional: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    signature = closure.definition.signature
    if not keywords and len(positional) == len(signature.parameters) == len(closure.definition.positional_names):
        return dict(zip(signature.parameters, positional, strict=True))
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
