"""The builtins that concern objects, functions and text, and their kin in the standard library."""

from __future__ import annotations

import dataclasses
import functools
import operator
from typing import Any

from lantern.compiler.boundary.actions import concatenate, filled, print_values
from lantern.compiler.ops.host import Meaning
from lantern.compiler.stage import objects, operators, protocols
from lantern.compiler.stage.activations import activations
from lantern.compiler.stage.branches import dispatch, speculate
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.containers import Container
from lantern.compiler.stage.functions import Partial
from lantern.compiler.stage.iteration import Pushing, source_of
from lantern.compiler.stage.outputs import natively, send, throw
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.scopes import Scope
from lantern.compiler.stage.values import Composite, python_type, real_type

_JOINED = "the number of items that `str.join` is given"

declare(chr, ord, bin, hex, issubclass, frozenset, folds=True)
declare(len, folds=True)(lambda x, /: protocols.length(x))
declare(isinstance, split="none")(lambda x, classes, /: operators.is_instance(x, classes))
declare(type, split="none")(lambda x, /: speculate(x, real_type))
declare(setattr, split="none")(
    lambda x, name, value, /: objects.set_attribute(x, static(name, "an attribute's name"), value)
)
declare(functools.partial, split="none")(lambda f, /, *given, **named: Partial(f, given, tuple(named.items())))


@declare(getattr, split="none")
def _getattr(x: Any, name: Any, /, *default: Any) -> Any:
    return dispatch(name, lambda known: objects.get_attribute(x, static(known, "an attribute's name"), *default))


@declare(hasattr)
def _hasattr(x: Any, name: Any, /) -> Any:
    return protocols.compare(
        "is not", objects.get_attribute(x, static(name, "an attribute's name"), Ellipsis), Ellipsis
    )


@declare(callable, folds=True)
def _callable(x: Any, /) -> bool:
    return (isinstance(x, Composite) and hasattr(x, "function")) or any(
        "__call__" in vars(base) for base in python_type(x).__mro__
    )


@declare(super)
def _super(*given: Any) -> objects.Super:
    if given:
        return objects.Super(*given)
    activation = activations()[-1]
    scope = Scope(activation.definition, activation.environment, {})
    return objects.Super(scope["__class__"], next(iter(activation.arguments.values())))


@declare(print, split="none")
def _print(*values: Any, sep: Any = " ", end: Any = "\n", file: Any = None, flush: Any = False) -> None:
    send("print", print_values, (sep, end, file, flush, *values), meaning=Meaning("print"))


def _as_text(function: Any) -> Any:
    return lambda *arguments: operators.text(function, *arguments)


for _function in str, repr, format:
    declare(_function, split="none", folds=True)(_as_text(_function))
declare(method=(str, "__mod__"), split="none")(_as_text(operator.mod))
declare(method=(str, "__add__"))(
    lambda a, b: operators.text(operator.add, a, b) if python_type(b) is str else NotImplemented
)


@declare(method=(str, "format"), split="none")
def _format(template: Any, /, *given: Any, **named: Any) -> Any:
    return operators.text(filled, template, tuple(named), *given, *named.values())


@declare(str.join, method=(str, "join"))
def _join(separator: Any, iterable: Any, /) -> Any:
    source = source_of(iterable)
    if isinstance(source, Pushing):
        found = _generated(source)
    else:
        found = [source.item(index) for index in range(static(source.length(), _JOINED))]
    for index, item in enumerate(found):
        dispatch(item, functools.partial(_require_string, index))
    return operators.text(concatenate, *[part for item in found for part in (separator, item)][1:])


def _generated(source: Pushing) -> list[Any]:
    """Text cannot be kept in a list that grows at run time. Needing the count as a constant unrolls the loops."""
    found = Container({"count": 0})

    def count() -> int:
        return static(found.load("count"), _JOINED)

    def keep(item: Any) -> None:
        found.store(index := count(), item)
        found.store("count", index + 1)

    source.run(keep)
    return [found.load(index) for index in range(count())]


def _require_string(index: int, item: Any) -> None:
    if not issubclass(cls := python_type(item), str):
        throw(TypeError, "sequence item {}: expected str instance, {} found", index, cls.__name__)


def _define_operator(function: Any, apply: Any, symbol: str) -> None:
    declare(function, split="none")(lambda *operands: apply(symbol, *operands))


for _table, _apply in (
    (protocols.BINARY, protocols.binary),
    (protocols.COMPARISONS, protocols.compare),
    (protocols.UNARY, protocols.unary),
):
    for _symbol, _name in _table.items():
        _define_operator(getattr(operator, f"__{_name}__"), _apply, _symbol)
_define_operator(operator.not_, protocols.unary, "not")
declare(operator.getitem)(lambda x, key, /: protocols.get_item(x, key))


def _field_values(x: Any) -> tuple[Any, ...]:
    return tuple(objects.get_attribute(x, each.name) for each in dataclasses.fields(python_type(x)) if each.compare)


def _define_comparison(symbol: str, name: str) -> None:
    """What `dataclass` generates has no source. `objects.special_method` looks for it under `Field`."""

    @declare(method=(dataclasses.Field, f"__{name}__"))
    def compare_fields(a: Any, b: Any) -> Any:
        return (
            protocols.compare(symbol, _field_values(a), _field_values(b))
            if python_type(a) is python_type(b)
            else NotImplemented
        )


for _symbol, _name in protocols.COMPARISONS.items():
    _define_comparison(_symbol, _name)


@declare(dataclasses.replace, split="none")
def _replace(record: Any, /, **changes: Any) -> Any:
    def on(x: Any) -> Any:
        names = [
            each.name for each in natively(dataclasses.fields, python_type(x)) if each.init and each.name not in changes
        ]
        return call(python_type(x), **{name: objects.get_attribute(x, name) for name in names}, **changes)

    return dispatch(record, on)
