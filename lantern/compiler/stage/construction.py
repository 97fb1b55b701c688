"""Makes instances of the user's classes."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from lantern import trees
from lantern._runtime import MISSING
from lantern.compiler.boundary import actions
from lantern.compiler.boundary.symbols import is_generated
from lantern.compiler.stage import heap, rules
from lantern.compiler.stage.calls import call, call_by_type
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.containers import Object, observed
from lantern.compiler.stage.decisions import current_decisions
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.objects import (
    bind_member,
    can_construct,
    class_member,
    has_own_new,
    set_attribute,
    set_plain_attribute,
    special_method,
)
from lantern.compiler.stage.outputs import natively, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.values import Choice, Deferred, python_type


@call_by_type.register(type)
def construct(cls: type, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if not can_construct(cls):
        if has_own_new(cls) and not issubclass(cls, enum.Enum | np.ndarray):
            _refuse_own_making(cls)
        return call_by_type.dispatch(object)(cls, arguments, keywords)
    if cls is OSError and 2 <= len(arguments) <= 5 and issubclass(python_type(arguments[0]), int | Choice):
        cls = type(OSError(static(arguments[0], "the number that chooses the class of an `OSError`"), ""))
    if issubclass(cls, BaseException):
        make = functools.partial(actions.with_keywords, cls, tuple(keywords))
        return Deferred(cls, make, (*arguments, *keywords.values()))
    if cls is SimpleNamespace:
        return new_instance(cls, keywords)
    if type(cls).__call__ is not type.__call__ or not (cls.__new__ is object.__new__ or is_generated(cls.__new__)):
        _refuse_own_making(cls)
    if issubclass(cls, tuple):
        made = natively(cls.__new__, cls, *arguments, **keywords)
        return new_instance(cls, dict(zip(trees.declared_fields(cls), made, strict=True)))
    initialiser = class_member(cls, "__init__")
    if is_generated(initialiser) and _stores_plainly(cls):
        attributes, extra = _dataclass_arguments(_owner_of_init(cls), arguments, keywords)
        return _finish_dataclass(_owner_of_init(cls), new_instance(cls, attributes), extra)
    instance = new_instance(cls, {})
    if initialiser is not MISSING:
        call(bind_member(cls, "__init__", instance), *arguments, **keywords)
    elif arguments or keywords:
        throw(TypeError, "{}() takes no arguments", cls.__name__)
    return instance


def _refuse_own_making(cls: type) -> NoReturn:
    problem = f"`{cls.__name__}` is made by its own `__new__` or by a metaclass, which is not supported"
    refuse(problem, "do that work in `__init__`, or in a function that makes the instance")


def new_instance(cls: type, attributes: dict[str, Any]) -> Any:
    if cls in current_decisions().on_heap:
        return heap.new_record(cls, attributes)
    if issubclass(cls, tuple):
        return tuple.__new__(cls, attributes.values())
    return Object(attributes, cls=cls, sites=frozenset([cls]))


def _owner_of_init(cls: type) -> Any:
    return next(base for base in cls.__mro__ if "__init__" in vars(base))


def _stores_plainly(cls: type) -> bool:
    """Then an instance can be made whole, and one that lives at run time never has a field unset."""
    members = (class_member(cls, field.name) for field in dataclasses.fields(cls))
    intercepted = any(hasattr(member, "__set__") and not inspect.ismemberdescriptor(member) for member in members)
    return not intercepted and (class_member(cls, "__setattr__") is MISSING or _is_frozen(cls))


def _is_frozen(cls: Any) -> bool:
    return cls.__dataclass_params__.frozen


@rules.declare(method=(dataclasses.Field, "__init__"), split="none")
def _initialise_dataclass(cls: type, instance: Any, /, *arguments: Any, **keywords: Any) -> None:
    """The `__init__` that `dataclass` generates has no source, so this does what that would."""
    owner = _owner_of_init(cls)
    attributes, extra = _dataclass_arguments(owner, arguments, keywords)
    for name, value in attributes.items():
        (set_plain_attribute if _is_frozen(owner) else set_attribute)(instance, name, value)
    _finish_dataclass(owner, instance, extra)


def _dataclass_arguments(
    cls: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[dict[str, Any], list[Any]]:
    """The fields, and what goes to `__post_init__`."""
    inputs, signature = current_inputs(), inspect.signature(cls)
    given = dict(natively(signature.bind, *arguments, **keywords).arguments)
    attributes = {}

    def default(x: Any, name: str) -> Any:
        return observed(inputs.bring(inputs.constant(x, cls, name)))

    for field in dataclasses.fields(cls):
        if field.name in given:
            attributes[field.name] = given.pop(field.name)
        elif field.default is not dataclasses.MISSING:
            attributes[field.name] = default(field.default, field.name)
        elif field.default_factory is not dataclasses.MISSING:
            attributes[field.name] = call(default(field.default_factory, field.name))
    extra = [each for each in signature.parameters.values() if each.name not in attributes]
    return attributes, [given[each.name] if each.name in given else default(each.default, each.name) for each in extra]


def _finish_dataclass(cls: type, instance: Any, extra: list[Any]) -> Any:
    if hasattr(cls, "__post_init__"):
        call(special_method(instance, "__post_init__"), *extra)
    return instance
