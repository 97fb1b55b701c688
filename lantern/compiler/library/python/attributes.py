"""An object's attributes as data: `vars`, `__dict__` and `dataclasses.fields`."""

from __future__ import annotations

import dataclasses
from types import FunctionType, MethodType
from typing import Any

from lantern.compiler.stage.activations import activations
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.captures import Imported
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.containers import Dict, observed
from lantern.compiler.stage.functions import Method
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.objects import Attributes, get_attribute
from lantern.compiler.stage.outputs import natively
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import UNBOUND, Choice, Composite, describe, python_type, stands_for

_READING = "__contains__", "__getitem__", "__iter__", "__len__", "copy", "get", "items", "keys", "values"
_HAS_BEEN_LISTED = ".locals"  # in the scope of a call

declare(vars)(lambda x, /: get_attribute(x, "__dict__"))


@declare(method=(Attributes, "__setitem__"), split="none")
def _set(attributes: Attributes, name: Any, value: Any) -> None:
    attributes.store(static(name, "an attribute's name"), value)


@declare(method=(Attributes, "update"), compiled=True)
def _update(attributes: Any, other: Any = (), /, **more: Any) -> None:
    for name, value in dict(other, **more).items():
        attributes[name] = value


def _define_on_a_copy(name: str) -> None:
    declare(method=(Attributes, name), split="none")(lambda x, *given: call(get_attribute(x.as_dict(), name), *given))


for _name in _READING:
    _define_on_a_copy(_name)


@dataclasses.dataclass(eq=False)
class FieldOf(Composite):
    owner: type
    name: str
    init: bool

    real_type = stands_for(dataclasses.Field)


def _class_of(x: Any) -> type:
    return x if isinstance(x, type) else python_type(x)


@declare(dataclasses.fields)
def _fields(class_or_instance: Any) -> tuple[FieldOf, ...]:
    cls = _class_of(class_or_instance)
    return tuple(FieldOf(cls, each.name, each.init) for each in natively(dataclasses.fields, cls))


declare(attribute=(FieldOf, "name"))(lambda field: field.name)
declare(attribute=(FieldOf, "init"))(lambda field: field.init)


@declare(attribute=(FieldOf, "metadata"))
def _metadata(field: FieldOf) -> Any:
    inputs = current_inputs()
    fields = inputs.attribute(inputs.constant(field.owner, field.owner), "__dataclass_fields__")
    return inputs.bring(inputs.attribute(inputs.entry(fields, field.name), "metadata"))


def _define_function_attribute(name: str) -> None:
    @declare(attribute=((FunctionType, MethodType), name))
    def read(function: Any) -> Any:
        inputs, plain = current_inputs(), function.function if isinstance(function, Method) else function
        if isinstance(function, FunctionType):
            return observed(inputs.bring(inputs.attribute(inputs.constant(function, function), name)))
        if not isinstance(plain, Imported):
            refuse(f"`.{name}` of {describe(function)} is not supported in compiled code", "define it outside")
        return observed(inputs.bring(inputs.attribute(plain.environment.fetched, name)))


for _name in "__name__", "__qualname__", "__module__", "__annotations__":
    _define_function_attribute(_name)


@declare(locals)
def _locals() -> Dict:
    """A second call would change the dict that the first has returned, before Python 3.13."""
    activation = activations()[-1]
    scope, variables = activation.scope, activation.definition.variables
    if variables is None or scope.peek(_HAS_BEEN_LISTED) is not UNBOUND:
        problem = "`locals` is supported only once in a call, by that name, in a function that Python made"
        refuse(problem, "write out a dict of the variables")
    scope.store(_HAS_BEEN_LISTED, True)
    return Dict.of({name: scope[name] for name in variables if _is_bound(scope.slot(name).peek(), name)})


def _is_bound(x: Any, name: str) -> bool:
    if isinstance(x, Choice) and any(case is UNBOUND for case in x.alternatives.values()):
        refuse(f"`locals` would hold `{name}` on only some paths", "give it a value on every path")
    return x is not UNBOUND
