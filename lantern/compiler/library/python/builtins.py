"""The builtins that concern objects, functions and text, and their kin in the standard library."""

from __future__ import annotations

import dataclasses
import functools
import operator
from typing import Any

from lantern.compiler.boundary.actions import filled, print_values
from lantern.compiler.ops.host import Meaning
from lantern.compiler.stage import objects, operators, protocols
from lantern.compiler.stage.activations import activations
from lantern.compiler.stage.branches import dispatch, speculate
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.functions import Partial
from lantern.compiler.stage.outputs import natively, send
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.scopes import Scope
from lantern.compiler.stage.values import Composite, python_type, real_type

declare(bin, hex, issubclass, frozenset, folds=True)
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


@declare(method=(str, "format"), split="none")
def _format(template: Any, /, *given: Any, **named: Any) -> Any:
    return operators.text(filled, template, tuple(named), *given, *named.values())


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
