"""Functions as values."""

from __future__ import annotations

from dataclasses import dataclass
from types import CodeType, FunctionType, MethodType
from typing import Any

from lantern.compiler.rewrite.definitions import Definition, rewrite
from lantern.compiler.rewrite.syntax import Unsupported
from lantern.compiler.stage.local import AttemptLocal
from lantern.compiler.stage.positions import call_chain, call_stack
from lantern.compiler.stage.scopes import Environment, Library
from lantern.compiler.stage.values import Composite, stands_for
from lantern.errors import CompileError, Location

Pairs = tuple[tuple[str, Any], ...]

# By identity, since code objects from different files compare equal. They are kept, so no identity is used twice.
_definitions: dict[int, tuple[CodeType, Definition]] = {}
# What rewritten code calls. That in turn stages calls, so it lies above this module and is handed down.
rewritten_operators = AttemptLocal[object]()


@dataclass(eq=False)
class Closure(Composite):
    """A function that was defined while staging, or one of the library's."""

    definition: Definition
    environment: Environment
    defaults: Pairs

    python_type = stands_for(FunctionType)


@dataclass(eq=False)
class Method(Composite):
    function: Any
    receiver: Any

    python_type = stands_for(MethodType)


@dataclass(eq=False)
class Partial(Composite):
    function: Any
    arguments: tuple[Any, ...]
    keywords: Pairs


def library_closure(function: FunctionType) -> Closure:
    definition = definition_of(function)
    return Closure(
        definition, Library(function), defaults_of(definition, function.__defaults__, function.__kwdefaults__)
    )


def defaults_of(definition: Definition, positional: tuple[Any, ...] | None, keyword: dict[str, Any] | None) -> Pairs:
    return (*zip(definition.positional_names[::-1], (positional or ())[::-1], strict=False), *(keyword or {}).items())


def definition_of(function: FunctionType, operators: object = None) -> Definition:
    """Outside staging, it has to be given the operators."""
    code = function.__code__
    if id(code) not in _definitions:
        try:
            _definitions[id(code)] = code, rewrite(code, function.__globals__, operators or rewritten_operators())
        except Unsupported as error:
            callers = call_chain() if operators is None and call_stack() else ()
            where = Location(code.co_filename, error.line, code.co_name)
            raise CompileError(error.problem, error.remedy, [*callers, where]) from None
    return _definitions[id(code)][1]
