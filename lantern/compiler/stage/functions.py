"""Functions as values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from types import CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary.libraries import is_foreign
from lantern.compiler.rewrite.definitions import Definition, rewrite
from lantern.compiler.rewrite.syntax import Unsupported
from lantern.compiler.stage.scopes import Captured, Environment, Library
from lantern.compiler.stage.state import call_chain, staging
from lantern.compiler.stage.values import Composite, stands_for
from lantern.errors import CompileError, Location

if TYPE_CHECKING:
    from lantern.compiler.stage.inputs import Place

_DEFAULTS = "__defaults__", "__kwdefaults__"
Pairs = tuple[tuple[str, Any], ...]

# By identity, since code objects from different files compare equal. They are kept, so no identity is used twice.
_definitions: dict[int, tuple[CodeType, Definition]] = {}


@dataclass(eq=False)
class Closure(Composite):
    """A function that was defined while staging, or one of the library's."""

    definition: Definition
    environment: Environment
    defaults: Pairs

    python_type = stands_for(FunctionType)


@dataclass(eq=False)
class Imported(Composite):
    """A function that Python made. Any other with the same code will do, so a new lambda compiles nothing."""

    environment: Captured

    python_type = stands_for(FunctionType)

    @property
    def register(self) -> int:
        return self.environment.place.register

    @cached_property
    def closure(self) -> Closure:
        place, inputs = self.environment.place, staging().inputs
        definition = definition_of(place.object)
        if any(each.default is not each.empty for each in definition.signature.parameters.values()):
            with staging().journal.unrecorded():
                positional, keyword = (inputs.bring(inputs.attribute(place, x)) for x in _DEFAULTS)
                defaults = _defaults(definition, positional, keyword and keyword.contents())
            return Closure(definition, self.environment, defaults)
        return Closure(definition, self.environment, ())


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


def import_function(place: Place) -> Any:
    inputs, function = staging().inputs, place.object
    if is_foreign(function) or (function.__module__ or "").startswith("lantern."):
        inputs.expect(place, Layout(Kind.CONSTANT, function))
        return function
    inputs.expect(place, Layout(Kind.INSTANCE, FunctionType))
    inputs.expect(inputs.attribute(place, "__code__"), Layout(Kind.CONSTANT, function.__code__))
    return Imported(Captured(place))


def library_closure(function: FunctionType) -> Closure:
    definition = definition_of(function)
    return Closure(definition, Library(function), _defaults(definition, function.__defaults__, function.__kwdefaults__))


def _defaults(definition: Definition, positional: tuple[Any, ...] | None, keyword: dict[str, Any] | None) -> Pairs:
    return (*zip(definition.positional_names[::-1], (positional or ())[::-1], strict=False), *(keyword or {}).items())


def definition_of(function: FunctionType, calls: tuple[Location, ...] | None = None) -> Definition:
    from lantern.compiler.stage import operators

    code = function.__code__
    if id(code) not in _definitions:
        try:
            _definitions[id(code)] = code, rewrite(code, function.__globals__, operators)
        except Unsupported as error:
            callers = (call_chain() if staging().calls else ()) if calls is None else calls
            where = Location(code.co_filename, error.line, code.co_name)
            raise CompileError(error.problem, error.remedy, [*callers, where]) from None
    return _definitions[id(code)][1]
