"""An object's attributes as data: `vars`, `__dict__` and `dataclasses.fields`."""

from __future__ import annotations

import dataclasses
from typing import Any

from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.objects import Attributes, get_attribute
from lantern.compiler.stage.outputs import natively
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Composite, python_type, stands_for

_READING = "__contains__", "__getitem__", "__iter__", "__len__", "copy", "get", "items", "keys", "values"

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
    name: str
    init: bool

    real_type = stands_for(dataclasses.Field)


def _class_of(x: Any) -> type:
    return x if isinstance(x, type) else python_type(x)


@declare(dataclasses.fields)
def _fields(class_or_instance: Any) -> tuple[FieldOf, ...]:
    return tuple(FieldOf(each.name, each.init) for each in natively(dataclasses.fields, _class_of(class_or_instance)))


declare(attribute=(FieldOf, "name"))(lambda field: field.name)
declare(attribute=(FieldOf, "init"))(lambda field: field.init)
