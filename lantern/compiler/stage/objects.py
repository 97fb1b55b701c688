"""Python's object model: attributes and special methods."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, ModuleType, NoneType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from lantern import trees
from lantern._runtime import MISSING
from lantern.compiler.boundary import paths
from lantern.compiler.boundary.libraries import is_foreign
from lantern.compiler.boundary.symbols import is_generated
from lantern.compiler.stage import examples, heap, rules
from lantern.compiler.stage.branches import dispatch
from lantern.compiler.stage.calls import CALL_ANOTHER_WAY, call, call_by_type
from lantern.compiler.stage.captures import namespace
from lantern.compiler.stage.catching import catching
from lantern.compiler.stage.constants import try_to_make_static
from lantern.compiler.stage.containers import Dict, Object, observed
from lantern.compiler.stage.functions import Method, Partial
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.nesting import nesting
from lantern.compiler.stage.outputs import throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.representations import fields_at
from lantern.compiler.stage.scopes import bound
from lantern.compiler.stage.values import (
    UNBOUND,
    Choice,
    Composite,
    Deferred,
    Opaque,
    Reference,
    Staged,
    describe,
    is_static,
    python_type,
    real_type,
    stands_for,
)
from lantern.hints import Hinted, hint_for
from lantern.wrapper import Wrapper


def is_record(x: Any) -> bool:
    return isinstance(x, Object) or (isinstance(x, Reference) and x.python_type is not list)


def has_user_class(x: Any) -> bool:
    return is_record(x) or (isinstance(x, tuple) and type(x) is not tuple)


def class_member(cls: type, name: str) -> Any:
    """What a class of the user's defines under a name, as it is: `MISSING` if that comes from a built-in base."""
    found = current_inputs().class_attribute(cls, name).object
    owner = next((base for base in cls.__mro__ if name in vars(base)), object)
    return MISSING if owner in (object, tuple, SimpleNamespace, Hinted) else found


def bind_member(cls: type, name: str, receiver: Any, subclass: type | None = None) -> Any:
    """A member of a class, as seen from an instance or, with `UNBOUND`, from the class or a subclass."""
    inputs = current_inputs()
    place = inputs.class_attribute(cls, name)
    member = place.object
    if is_generated(member) and (implementation := rules.method_of(dataclasses.Field, name)):
        function: Any = Partial(implementation, (cls,), ()) if name == "__init__" else implementation
        return function if receiver is UNBOUND else Method(function, receiver)
    if isinstance(member, property | staticmethod | classmethod):
        function = observed(
            inputs.bring(inputs.attribute(place, "fget" if isinstance(member, property) else "__func__"))
        )
        if isinstance(member, property):
            return call(function, receiver)
        return function if isinstance(member, staticmethod) else Method(function, subclass or cls)
    if type(member) is functools.cached_property and isinstance(receiver, Object | Reference):
        if nesting().levels and (isinstance(receiver, Reference) or not receiver.is_plain):
            problem = f"`{cls.__name__}.{name}` would keep its value, which the next derivative takes for a constant"
            refuse(problem, "make it a `property`, or read it once before the call if it is a constant")
        value = call(observed(inputs.bring(inputs.attribute(place, "func"))), receiver)
        set_plain_attribute(receiver, name, value)
        return value
    is_method = isinstance(member, FunctionType | Wrapper)
    if hasattr(type(member), "__get__") and not is_method:
        _refuse_descriptor(cls, name, member)
    if (cls, name) not in inputs.members:
        inputs.members[cls, name] = inputs.bring(place)
    value = observed(inputs.members[cls, name])
    return Method(value, receiver) if is_method and receiver is not UNBOUND else value


def _refuse_descriptor(cls: type, name: str, member: Any) -> NoReturn:
    refuse(
        f"`{cls.__name__}.{name}` is a {type(member).__name__}, which is not supported", "use a method or a property"
    )


def _member_that_may_intercept(cls: type, name: str) -> Any:
    """A descriptor with `__set__` comes before the instance's own attributes."""
    member = class_member(cls, name)
    if hasattr(type(member), "__set__") and not (isinstance(member, property) or inspect.ismemberdescriptor(member)):
        _refuse_descriptor(cls, name, member)
    return member


def _may_have_rule(x: Any, name: str) -> bool:
    """The rules for a class are not for its opaque instances. A subclass of `Opaque` has rules of its own."""
    return not isinstance(x, Opaque) or (type(x) is not Opaque and hasattr(x.object_type, name))


def _declared_class(x: Any) -> type:
    return type(x) if isinstance(x, Opaque) else python_type(x)


def special_method(x: Any, name: str) -> Any:
    """A method that Python looks up on the type, bound; or None."""
    cls = python_type(x)
    if has_user_class(x) and class_member(cls, name) is not MISSING:
        return bind_member(cls, name, x)
    implementation = rules.method_of(_declared_class(x), name) if _may_have_rule(x, name) else None
    return implementation and Method(implementation, x)


def get_attribute(x: Any, name: str, default: Any = UNBOUND) -> Any:
    if isinstance(x, Choice):
        return dispatch(x, lambda case: get_attribute(case, name, default))
    if default is not UNBOUND:
        found = catching(lambda: _find_attribute(x, name), [((AttributeError,), lambda _: UNBOUND)], is_probe=True)
        return dispatch(found, lambda case: default if case is UNBOUND else case)
    found = _find_attribute(x, name)
    hint = hint_for(x.__name__ if isinstance(x, ModuleType) else python_type(x), name) if found is UNBOUND else ""
    if isinstance(x, ModuleType | type):
        return bound(found, AttributeError, "{!r} has no attribute {!r}{}", x.__name__, name, hint)
    return bound(found, AttributeError, "{!r} object has no attribute {!r}{}", python_type(x).__name__, name, hint)


def _find_attribute(x: Any, name: str) -> Any:
    cls, inputs = python_type(x), current_inputs()
    if name == "__class__":
        return real_type(x)
    if isinstance(x, Super):
        return _super_attribute(x, name)
    if isinstance(x, ModuleType):
        if is_foreign(x) or x.__name__.partition(".")[0] == "lantern":
            return _library_constant(_fixed_attribute(x, name), name)
        return namespace(inputs.bring, inputs.constant(vars(x))).load(name)
    if isinstance(x, type) and can_construct(x) and class_member(x, name) is not MISSING and name != "_fields":
        return bind_member(x, name, UNBOUND)
    if isinstance(x, type) and (function := rules.class_attribute_of(x, name)):
        return function
    if has_user_class(x) and not (isinstance(x, tuple) and _is_tuple_method(cls, name)):
        return _record_attribute(x, name)
    if _may_have_rule(x, name) and not _is_folded_method(x, name):
        if (getter := rules.attribute_of(_declared_class(x), name)) is not None:
            return call(getter, x)
        if (implementation := rules.method_of(_declared_class(x), name)) is not None:
            return Method(implementation, x)
    if is_static(x):
        return _static_attribute(x, name)
    if isinstance(x, Deferred):
        try_to_make_static(x, specialise=False)
    if isinstance(x, Opaque) and has_own_new(cls):
        problem = f"`.{name}` of {describe(x)} cannot be read, since its class has a `__new__` of its own"
        refuse(problem, "do that work in `__init__`, or pass in the attribute's value")
    if hasattr(real_type(x), name) or isinstance(x, Opaque) or issubclass(cls, FunctionType | BaseException):
        refuse(
            f"`.{name}` of {describe(x)} is not supported in compiled code",
            "compute it outside and pass it in, or see docs/numpy.md for what is supported",
        )
    return UNBOUND


def _is_folded_method(x: Any, name: str) -> bool:
    """Of a constant string, whose class may be an enum that gives the name another meaning."""
    return isinstance(x, str) and (declared := rules.find(getattr(str, name, None))) is not None and declared.folds


def _is_tuple_method(cls: type, name: str) -> bool:
    """Unless a field or a method of the user's has taken its name."""
    inherited = getattr(cls, name, None)
    is_own = name in trees.declared_fields(cls) or (isinstance(inherited, FunctionType) and not is_foreign(inherited))
    return rules.method_of(tuple, name) is not None and not is_own


def _fixed_attribute(owner: Any, name: str) -> Any:
    """Of a library's module or of a constant. It is taken not to change within a process, and so has no guard."""
    inputs = current_inputs()
    may_differ = isinstance(owner, ModuleType | enum.Enum) or callable(owner)
    found = inputs.assume(getattr, owner, name, MISSING) if may_differ else getattr(owner, name, MISSING)
    return UNBOUND if found is MISSING else found


def _library_constant(x: Any, name: str) -> Any:
    inputs = current_inputs()
    plain = (
        x is UNBOUND
        or callable(x)
        or examples.is_constant(x)
        or examples.is_supported_number(x)
        or isinstance(x, str | np.dtype)
    )
    return x if rules.find(x) or plain else observed(inputs.bring(inputs.constant(x, "constant", name)))


def _static_attribute(x: Any, name: str) -> Any:
    found = _fixed_attribute(x, name)
    if isinstance(found, BuiltinFunctionType) and isinstance(
        descriptor := getattr(type(x), name, None), MethodDescriptorType
    ):
        if isinstance(x, np.ufunc):
            refuse(f"`{x.__name__}.{name}` is not supported in compiled code", "write it as a loop")
        if not rules.find(descriptor):
            rules.declare(descriptor, folds=True)  # the methods of immutable objects
        return Method(descriptor, x)
    if isinstance(x, enum.Enum) and not (found is UNBOUND or name in ("name", "value")):
        refuse(f"`.{name}` of an enum is not supported in compiled code", "use its `.value`")
    return _library_constant(found, name)


@dataclasses.dataclass(eq=False)
class Attributes(Composite):
    """An object's `__dict__`."""

    owner: Any

    real_type = stands_for(dict)

    def as_dict(self) -> Dict:
        """What it holds now."""
        if not isinstance(self.owner, Object):
            refuse(
                f"the `__dict__` of {describe(self.owner)} that lives at run time cannot be read",
                "use its attributes by name",
            )
        return Dict.of(self.owner.contents())

    def store(self, name: str, value: Any) -> None:
        """No property or `__setattr__` sees this."""
        _store_attribute(self.owner, name, value)


def _record_attribute(x: Any, name: str) -> Any:
    cls = python_type(x)
    if class_member(cls, "__getattribute__") is not MISSING:
        refuse(f"`{cls.__name__}` defines `__getattribute__`, which is not supported", "use properties")
    if name == "__dict__" and cls.__dictoffset__ and is_record(x) and not trees.slots_of(cls):
        return Attributes(x)
    fields = trees.declared_fields(cls)
    if isinstance(x, tuple) and name in fields:
        return x[fields.index(name)]
    if name in ("_fields", "__match_args__"):
        return getattr(cls, name, UNBOUND)
    member = class_member(cls, name) if issubclass(cls, tuple) else _member_that_may_intercept(cls, name)
    if isinstance(member, property):
        if (fallback := special_method(x, "__getattr__")) is None:
            return bind_member(cls, name, x)
        return catching(
            lambda: bind_member(cls, name, x), [((AttributeError,), lambda _: call(fallback, name))], is_probe=True
        )
    if isinstance(x, Object):
        own = x.load(name)
    elif isinstance(x, Reference) and (name in fields_at(x.heap_class.site) or not callable(member)):
        own = heap.load_attribute(x, name)
    else:
        own = UNBOUND

    def otherwise() -> Any:
        if member is not MISSING and name not in trees.slots_of(cls):
            return bind_member(cls, name, x)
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
        return namespace(current_inputs().bring, current_inputs().constant(vars(x))).store(name, value)
    if x is None or issubclass(cls, tuple):
        throw(AttributeError, "cannot set the attribute {!r} of {}", name, describe(x))
    if not isinstance(x, Opaque) and (setter := rules.method_of(cls, f"__set_{name}__")) is not None:
        return call(setter, x, value)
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


@rules.declare(object.__setattr__, split="none")
def set_plain_attribute(x: Any, name: str, value: Any) -> None:
    cls, inputs = python_type(x), current_inputs()
    if isinstance(member := _member_that_may_intercept(cls, name), property):
        if member.fset is None:
            throw(AttributeError, "property {!r} of {!r} object has no setter", name, cls.__name__)
        call(inputs.bring(inputs.attribute(inputs.class_attribute(cls, name), "fset")), x, value)
    elif not cls.__dictoffset__ and name not in trees.slots_of(cls):
        throw(AttributeError, "{!r} object has no attribute {!r}", cls.__name__, name)
    else:
        _store_attribute(x, name, value)


def _store_attribute(x: Any, name: str, value: Any) -> None:
    if isinstance(x, Object):
        x.store(name, value)
    else:
        heap.store_attribute(x, name, value)


def has_own_new(cls: type) -> bool:
    return isinstance(cls.__new__, FunctionType) and not is_foreign(cls.__new__) and not is_generated(cls.__new__)


def can_construct(cls: type) -> bool:
    own = not is_foreign(cls) or cls is SimpleNamespace
    return issubclass(cls, BaseException) or (own and (trees.is_record_class(cls) or trees.is_named_tuple_class(cls)))


@dataclasses.dataclass(eq=False)
class Super(Staged):
    cls: type
    receiver: Any


def _super_attribute(x: Super, name: str) -> Any:
    is_class = isinstance(x.receiver, type)  # in a class method
    cls = x.receiver if is_class else python_type(x.receiver)
    bases = [base for base in cls.__mro__ if base is not Hinted]
    owner = next((base for base in bases[bases.index(x.cls) + 1 :] if name in vars(base)), None)
    if owner is object and name in ("__init__", "__setattr__"):
        return Partial(_do_nothing, (), ()) if name == "__init__" else Method(set_plain_attribute, x.receiver)
    return UNBOUND if owner is None else bind_member(owner, name, UNBOUND if is_class else x.receiver, cls)


@rules.declare()
def _do_nothing() -> None:
    return None


@call_by_type.register(MethodDescriptorType)
def _call_through_class(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Such as `str.lower(name)`. A subclass might have a method of its own under that name."""
    if arguments and not is_static(arguments[0]) and python_type(arguments[0]) is function.__objclass__:
        return call(get_attribute(arguments[0], function.__name__), *arguments[1:], **keywords)
    if function.__objclass__ is str and not rules.find(function):
        rules.declare(function, folds=True)
        return call(function, *arguments, **keywords)
    return call_by_type.dispatch(object)(function, arguments, keywords)


@call_by_type.register(Wrapper)
def _call_wrapper(function: Wrapper, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """A compiled function that is a global of Lantern's own."""
    inputs = current_inputs()
    return call(inputs.wrapper(inputs.constant(function, function)), *arguments, **keywords)


@call_by_type.register(Staged | NoneType | int | float | str | tuple)
def _call_instance(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if (special := special_method(function, "__call__")) is not None:
        return call(special, *arguments, **keywords)
    if isinstance(function, Opaque):
        if inspect.isroutine(example := current_inputs().steps[function.register].example) and is_foreign(example):
            call_by_type(example, arguments, keywords)  # which refuses it by its own name
        name = paths.name_of(current_inputs().steps[function.register].path, current_inputs().parameters)
        refuse(f"{name}, which is {describe(function)}, cannot be called in compiled code", CALL_ANOTHER_WAY)
    throw(TypeError, "{!r} object is not callable", python_type(function).__name__)
