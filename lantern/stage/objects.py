"""Python's object model: attributes, special methods, and making instances of the user's classes."""

from __future__ import annotations

import dataclasses
import enum
import inspect
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from lantern._runtime import MISSING
from lantern.stage import examples, heap, rules
from lantern.stage.branches import dispatch
from lantern.stage.calls import call
from lantern.stage.functions import Method, Partial, is_foreign
from lantern.stage.holders import Object
from lantern.stage.outputs import natively, throw
from lantern.stage.scopes import bound, namespace
from lantern.stage.state import refuse, staging
from lantern.stage.values import UNBOUND, Choice, Deferred, Opaque, Reference, Staged, describe, is_static, python_type
from lantern.wrapper import Wrapper


def is_record(x: Any) -> bool:
    return isinstance(x, Object) or (isinstance(x, Reference) and x.python_type is not list)


def has_user_class(x: Any) -> bool:
    return is_record(x) or (isinstance(x, tuple) and type(x) is not tuple)


def class_member(cls: type, name: str) -> Any:
    """What a class of the user's defines under a name, as it is: `MISSING` if that comes from a built-in base."""
    found = staging().inputs.class_attribute(cls, name).object
    owner = next((base for base in cls.__mro__ if name in vars(base)), object)
    return MISSING if owner in (object, tuple, SimpleNamespace) else found


def _bind(cls: type, name: str, receiver: Any) -> Any:
    """A member of a class, as seen from an instance or, with `UNBOUND`, from the class."""
    inputs = staging().inputs
    place = inputs.class_attribute(cls, name)
    member = place.object
    if isinstance(member, property | staticmethod | classmethod):
        function = inputs.bring(inputs.attribute(place, "fget" if isinstance(member, property) else "__func__"))
        if isinstance(member, property):
            return call(function, receiver)
        return function if isinstance(member, staticmethod) else Method(function, cls)
    is_method = isinstance(member, FunctionType | Wrapper)
    if hasattr(type(member), "__get__") and not is_method:
        refuse(
            f"`{cls.__name__}.{name}` is a {type(member).__name__}, which is not supported",
            "use a method or a property",
        )
    if (cls, name) not in inputs.members:
        inputs.members[cls, name] = inputs.bring(place)
    value = inputs.members[cls, name]
    return Method(value, receiver) if is_method and receiver is not UNBOUND else value


def special_method(x: Any, name: str) -> Any:
    """A method that Python looks up on the type, bound; or None."""
    cls = python_type(x)
    if has_user_class(x) and (member := class_member(cls, name)) is not MISSING:
        generated = isinstance(member, FunctionType) and member.__code__.co_filename == "<string>"
        if generated and (implementation := rules.method_of(dataclasses.Field, name)):
            return Method(implementation, x)
        return _bind(cls, name, x)
    if isinstance(x, Opaque):
        return None
    implementation = rules.method_of(cls, name)
    return implementation and Method(implementation, x)


def get_attribute(x: Any, name: str, default: Any = UNBOUND) -> Any:
    if isinstance(x, Choice):
        return dispatch(x, lambda case: get_attribute(case, name, default))
    found = _find_attribute(x, name)
    if default is not UNBOUND:
        return dispatch(found, lambda case: default if case is UNBOUND else case)
    if isinstance(x, ModuleType | type):
        return bound(found, AttributeError, "{!r} has no attribute {!r}", x.__name__, name)
    return bound(found, AttributeError, "{!r} object has no attribute {!r}", python_type(x).__name__, name)


def _find_attribute(x: Any, name: str) -> Any:
    cls, inputs = python_type(x), staging().inputs
    if name == "__class__":
        return cls
    if isinstance(x, Super):
        return _super_attribute(x, name)
    if isinstance(x, ModuleType):
        if is_foreign(x) or x.__name__.partition(".")[0] == "lantern":
            return _constant(getattr(x, name, UNBOUND))
        return namespace(inputs.constant(vars(x))).load(name)
    if isinstance(x, type) and can_construct(x) and class_member(x, name) is not MISSING and name != "_fields":
        return _bind(x, name, UNBOUND)
    if has_user_class(x) and not (isinstance(x, tuple) and rules.method_of(tuple, name)):
        return _record_attribute(x, name)
    if not isinstance(x, Opaque):
        if (getter := rules.attribute_of(cls, name)) is not None:
            return call(getter, x)
        if (implementation := rules.method_of(cls, name)) is not None:
            return Method(implementation, x)
    if is_static(x):
        return _static_attribute(x, name)
    if hasattr(cls, name) or isinstance(x, Opaque) or cls is FunctionType:
        refuse(
            f"`.{name}` of {describe(x)} is not supported in compiled code",
            "compute it outside and pass it in, or see docs/numpy.md for what is supported",
        )
    return UNBOUND


def _constant(x: Any) -> Any:
    """Something that belongs to a library, or to an immutable object, and so needs no guard."""
    inputs = staging().inputs
    plain = (
        x is UNBOUND
        or callable(x)
        or examples.is_constant(x)
        or examples.is_supported_number(x)
        or isinstance(x, str | np.dtype)
    )
    return x if plain or rules.is_known(x) else inputs.bring(inputs.constant(x, "constant", id(x)))


def _static_attribute(x: Any, name: str) -> Any:
    found = getattr(x, name, UNBOUND)
    if isinstance(found, BuiltinFunctionType) and isinstance(
        descriptor := getattr(type(x), name, None), MethodDescriptorType
    ):
        if isinstance(x, np.ufunc):
            refuse(f"`{x.__name__}.{name}` is not supported in compiled code", "write it as a loop")
        rules.pure(descriptor)  # the methods of immutable objects
        return Method(descriptor, x)
    if isinstance(x, enum.Enum) and not (found is UNBOUND or name in ("name", "value")):
        refuse(f"`.{name}` of an enum is not supported in compiled code", "use its `.value`")
    return _constant(found)


def _record_attribute(x: Any, name: str) -> Any:
    cls = python_type(x)
    if class_member(cls, "__getattribute__") is not MISSING:
        refuse(f"`{cls.__name__}` defines `__getattribute__`, which is not supported", "use properties")
    fields = heap.declared_fields(cls)
    if isinstance(x, tuple) and name in fields:
        return x[fields.index(name)]
    if name in ("_fields", "__match_args__"):
        return getattr(cls, name, UNBOUND)
    member = class_member(cls, name)
    if isinstance(member, property):
        return _bind(cls, name, x)
    if isinstance(x, Object):
        own = x.load(name)
    elif isinstance(x, Reference) and (name in x.heap_class.forms or not callable(member)):
        own = heap.load_attribute(x, name)
    else:
        own = UNBOUND

    def otherwise() -> Any:
        if member is not MISSING and name not in examples.slot_names(cls):
            return _bind(cls, name, x)
        if hasattr(cls, name) and member is MISSING or name == "__dict__":
            refuse(f"`.{name}` of {describe(x)} is not supported in compiled code", "use its attributes by name")
        fallback = special_method(x, "__getattr__")
        return UNBOUND if fallback is None else call(fallback, name)

    if own is UNBOUND or (isinstance(own, Choice) and any(case is UNBOUND for case in own.alternatives.values())):
        return dispatch(own, lambda case: otherwise() if case is UNBOUND else case)
    return own


def set_attribute(x: Any, name: str, value: Any) -> None:
    if isinstance(x, Choice):
        return dispatch(x, lambda case: set_attribute(case, name, value))
    cls = python_type(x)
    if isinstance(x, ModuleType) and not is_foreign(x):
        return namespace(staging().inputs.constant(vars(x))).store(name, value)
    if x is None or issubclass(cls, tuple):
        throw(AttributeError, "cannot set the attribute {!r} of {}", name, describe(x))
    if not is_record(x):
        refuse(
            f"setting `.{name}` of {describe(x)} is not supported in compiled code",
            "keep the value in an instance of your own class",
        )
    if getattr(getattr(cls, "__dataclass_params__", None), "frozen", False):
        throw(dataclasses.FrozenInstanceError, "cannot assign to field {!r}", name)
    if (custom := special_method(x, "__setattr__")) is not None:
        call(custom, name, value)
    else:
        set_plain_attribute(x, name, value)


@rules.implements(object.__setattr__)
@rules.takes_choices
def set_plain_attribute(x: Any, name: str, value: Any) -> None:
    cls, inputs = python_type(x), staging().inputs
    if isinstance(member := class_member(cls, name), property):
        if member.fset is None:
            throw(AttributeError, "property {!r} of {!r} object has no setter", name, cls.__name__)
        call(inputs.bring(inputs.attribute(inputs.class_attribute(cls, name), "fset")), x, value)
    elif not cls.__dictoffset__ and name not in examples.slot_names(cls):
        throw(AttributeError, "{!r} object has no attribute {!r}", cls.__name__, name)
    elif isinstance(x, Object):
        x.store(name, value)
    else:
        heap.store_attribute(x, name, value)


def can_construct(cls: type) -> bool:
    own = not is_foreign(cls) or cls is SimpleNamespace
    return issubclass(cls, BaseException) or (
        own and (examples.is_record_class(cls) or examples.is_named_tuple_class(cls))
    )


def construct(cls: type, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if issubclass(cls, BaseException):
        names, count = tuple(keywords), len(arguments)

        def make(*values: Any) -> BaseException:
            return cls(*values[:count], **dict(zip(names, values[count:], strict=True)))

        return Deferred(cls, make, (*arguments, *keywords.values()))
    if issubclass(cls, tuple):
        made = natively(cls, *arguments, **keywords)
        return new_instance(cls, dict(zip(heap.declared_fields(cls), made, strict=True)))
    initialiser = class_member(cls, "__init__")
    if cls is SimpleNamespace:
        return new_instance(cls, keywords)
    if (
        dataclasses.is_dataclass(cls)
        and getattr(initialiser, "__code__", None)
        and initialiser.__code__.co_filename == "<string>"
    ):
        return _construct_dataclass(cls, arguments, keywords)
    instance = new_instance(cls, {})
    if initialiser is not MISSING:
        call(_bind(cls, "__init__", instance), *arguments, **keywords)
    elif arguments or keywords:
        throw(TypeError, "{}() takes no arguments", cls.__name__)
    return instance


def new_instance(cls: type, attributes: dict[str, Any]) -> Any:
    if cls in staging().decisions.on_heap:
        return heap.new_record(cls, attributes)
    return (
        tuple.__new__(cls, attributes.values())
        if issubclass(cls, tuple)
        else Object(attributes, cls=cls, sites=frozenset([cls]))
    )


def _construct_dataclass(cls: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Its `__init__` has no source, so this does what that would."""
    inputs, signature = staging().inputs, inspect.signature(cls)
    given = dict(natively(signature.bind, *arguments, **keywords).arguments)
    attributes = {}
    for field in dataclasses.fields(cls):
        if field.name in given:
            attributes[field.name] = given.pop(field.name)
        elif field.default is not dataclasses.MISSING:
            attributes[field.name] = inputs.bring(inputs.constant(field.default, cls, field.name))
        elif field.default_factory is not dataclasses.MISSING:
            attributes[field.name] = call(inputs.bring(inputs.constant(field.default_factory, cls, field.name)))
    if class_member(cls, "__setattr__") is not MISSING and not cls.__dataclass_params__.frozen:
        refuse(f"the dataclass `{cls.__name__}` defines `__setattr__`", "write its `__init__` yourself")
    instance = new_instance(cls, attributes)
    if (finish := special_method(instance, "__post_init__")) is not None:
        extra = [name for name in signature.parameters if name not in attributes]
        call(
            finish, *(given[name] if name in given else _constant(signature.parameters[name].default) for name in extra)
        )
    return instance


@dataclasses.dataclass(eq=False)
class Super(Staged):
    cls: type
    receiver: Any


def _super_attribute(x: Super, name: str) -> Any:
    bases = python_type(x.receiver).__mro__
    owner = next((base for base in bases[bases.index(x.cls) + 1 :] if name in vars(base)), None)
    if owner is object and name in ("__init__", "__setattr__"):
        return Partial(_do_nothing, (), ()) if name == "__init__" else Method(set_plain_attribute, x.receiver)
    return UNBOUND if owner is None else _bind(owner, name, x.receiver)


@rules.rule
def _do_nothing() -> None:
    return None
