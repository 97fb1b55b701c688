"""Recognises in another process the objects that a plan knows by identity: classes, code, modules and the like.

A *description* holds all that staging may read from an object with no guard. The process that stores a plan and the
one that loads it describe what they find at the same places, in the same order. If the descriptions agree, the objects
that each has met on the way correspond one to one, and the rest of the plan refers to them by number, as *symbols*.
"""

from __future__ import annotations

import dataclasses
import enum
import re
from hashlib import sha256
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from lantern._runtime import MISSING
from lantern.compiler.boundary import libraries, literals
from lantern.compiler.boundary.literals import Data, NotStorable
from lantern.compiler.boundary.positions import line_breaks
from lantern.compiler.rewrite.meaning import meaning_of
from lantern.model import Code
from lantern.wrapper import Wrapper

_MADE_ON_DEMAND = ("__annotations__", "__slotnames__")  # they appear in a class when it is inspected or copied
_MAKE_MEMBERS = ("__new__", "__new_member__", "__init__")  # of an enum


class Symbols:
    def __init__(self) -> None:
        self.objects: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._known_by_type: set[int] = set()
        self._names: dict[int, tuple[Any, Data]] = {}  # the object is kept, so that no other takes its identity

    def refer_to(self, x: Any) -> Data | None:
        """If it is a symbol already, or a library's."""
        if id(x) in self._numbers:
            return ["symbol", self._numbers[id(x)]]
        if id(x) not in self._names:
            name = libraries.name_of(x)
            self._names[id(x)] = x, name and ["name", *name, libraries.version_of(name[0])]
        return self._names[id(x)][1]

    def describe(self, x: Any, is_guarded: bool = False) -> Data:
        """If it `is_guarded`, staging reads nothing but its type except through steps, so any object will do."""
        if (literal := literals.write(x, lambda part: self.describe(part, is_guarded))) is not NotImplemented:
            return literal
        if (reference := self.refer_to(x)) is None:
            self._numbers[id(x)] = len(self.objects)
            self.objects.append(x)
            if (reference := self._contents(x)) is None:
                self._known_by_type.add(id(x))
                reference = ["instance", self.describe(type(x))]
        if id(x) in self._known_by_type and not is_guarded:
            raise NotStorable(f"a {type(x).__name__} that is compiled in")
        return reference

    def _contents(self, x: Any) -> Data | None:
        cls = type(x)
        if cls is CodeType:
            return ["code", digest(meaning_of(x), line_breaks(x))]
        if issubclass(cls, type):
            return self._class(x)
        if issubclass(cls, ModuleType):
            return ["module", self.describe((x.__name__, libraries.is_foreign(x))), self.describe(vars(x), True)]
        if issubclass(cls, Wrapper):
            return ["wrapper", self.describe(cls), self.describe(x.fixed_parts(), True)]
        if cls is FunctionType:
            return ["function", self.describe(_kind_of(x))]
        if issubclass(cls, Code):
            return ["program", self.describe(cls), digest(self.describe(x.contents()))]
        if issubclass(cls, property):
            return ["property", self.describe((cls, x.fset is None))]
        if cls is BuiltinFunctionType and isinstance(x.__self__, ModuleType | NoneType | type | np.ufunc):
            return ["builtin", self.describe((x.__self__, x.__qualname__))]
        if cls is re.Pattern:
            return ["pattern", self.describe((x.pattern, x.flags))]
        if cls is np.finfo or cls is np.iinfo:
            return ["limits", self.describe((cls, x.dtype))]
        if issubclass(cls, str | np.ufunc | np.dtype):  # staging takes these as they are
            raise NotStorable(f"a {cls.__name__} that has no name")
        return None

    def _class(self, cls: Any) -> Data:
        """The values of its members are left out, since steps fetch and guard those that the program uses."""
        own = {name: member for name, member in vars(cls).items() if name not in _MADE_ON_DEMAND}
        if libraries.name_of(type(cls)) is None or "__class_getitem__" in own:
            raise NotStorable(f"{cls.__name__} has operators of its own, which staging may have run")
        names = cls.__module__, cls.__name__, cls.__qualname__, libraries.is_foreign(cls)
        members = tuple((name, _kind_of(member), _is_inherited(cls, name, member)) for name, member in own.items())
        fixed = type(cls), cls.__mro__[1:], cls.__dictoffset__, own.get("_fields"), own.get("__match_args__")
        described = [self.describe((names, fixed, members))]
        if "__dataclass_fields__" in own:
            described.append(self.describe(_fields_of(cls), True))
        # Staging never runs the constructors that `dataclass` and `namedtuple` write, and binds their arguments itself.
        for name in "__init__", "__new__":
            if name in own and is_generated(made := getattr(cls, name)):
                defaults = made.__defaults__, tuple((made.__kwdefaults__ or {}).items())
                described += [digest(meaning_of(made.__code__)), self.describe(defaults, name == "__init__")]
        if issubclass(cls, enum.Enum):
            described += self._enum(cls)
        return ["class", digest(described)]

    def _enum(self, cls: type[enum.Enum]) -> list[Data]:
        """Its members are constants, so staging runs their operators as Python. Only a library's will do."""
        operators = [
            self.refer_to(member) if libraries.name_of(member) else None
            for base in cls.__mro__
            if libraries.name_of(base) is None
            for name, member in vars(base).items()
            if name.startswith("__") and callable(member) and name not in _MAKE_MEMBERS
        ]
        if None in operators:
            raise NotStorable(f"{cls.__name__} has operators of its own, which staging may have run")
        return [*operators, self.describe(tuple((name, x._name_, x._value_) for name, x in cls.__members__.items()))]


def digest(*parts: Any) -> str:
    """Of strings, numbers and lists."""
    return sha256(ascii(parts).encode()).hexdigest()[:32]


def is_generated(member: Any) -> bool:
    """Whether `dataclass` or `namedtuple` wrote this method."""
    return isinstance(member, FunctionType) and member.__code__.co_filename == "<string>"


def _kind_of(member: Any) -> tuple[Any, ...]:
    if type(member) is not FunctionType:
        return type(member).__name__, callable(member)
    if str(member.__module__).startswith("lantern."):
        return libraries.name_of(member) or _refuse_library_function(member)
    return is_generated(member), libraries.is_foreign(member)


def _refuse_library_function(function: FunctionType) -> Any:
    """Staging compiles those with no guard on their code or variables."""
    raise NotStorable(f"{function.__qualname__} passes for a function of Lantern's")


def _is_inherited(cls: type, name: str, member: Any) -> bool:
    return any(vars(base).get(name, MISSING) is member for base in cls.__mro__[1:])


def _fields_of(cls: Any) -> tuple[Any, ...]:
    def given(default: Any) -> Any:
        return MISSING if default is dataclasses.MISSING else default

    fields = dataclasses.fields(cls)
    return cls.__dataclass_params__.frozen, *(
        (each.name, each.init, each.compare, given(each.default), given(each.default_factory)) for each in fields
    )
