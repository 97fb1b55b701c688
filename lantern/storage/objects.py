"""What kind of node a Python object is, and what a file holds of it."""

from __future__ import annotations

import enum
import types
from typing import Any, Self

import numpy as np

from lantern import arrays, patterns, trees
from lantern.nn.module import Module
from lantern.nn.randomness import RandomStream
from lantern.optim import schedules
from lantern.optim.base import Optimizer
from lantern.wrapper import Wrapper

_PLAIN_KINDS = {type(None): "none", complex: "float"} | {cls: cls.__name__ for cls in (bool, float, list, tuple, dict)}
_KINDS_BY_BASE: dict[Any, str] = {
    enum.Enum: "enum",
    str: "str",
    np.generic: "scalar",
    Module: "module",
    np.random.Generator: "generator",
    RandomStream: "stream",
    Wrapper | types.ModuleType | np.dtype: "code",
}


class Resumable:
    """Of such an object only a few numbers are saved. All else is taken from the one that it is loaded like."""

    _optional: tuple[str, ...] = ()  # the numbers that a file may lack

    def _position(self) -> dict[str, int]:
        raise NotImplementedError

    def _resumed(self, position: dict[str, int]) -> Self:
        """A copy that goes on from there. Raises ValueError if it cannot."""
        raise NotImplementedError


def kind_of(value: Any) -> str | None:
    cls = type(value)
    if cls in _PLAIN_KINDS:
        return _PLAIN_KINDS[cls]
    if cls is int:
        return "int" if -(2**63) <= value < 2**63 else "bigint"
    if isinstance(value, np.ndarray):
        return "array" if cls in (np.ndarray, np.memmap) else None
    for base, kind in _KINDS_BY_BASE.items():
        if isinstance(value, base):
            return kind
    if hasattr(cls, "__dlpack__"):
        return "array"
    # A user's object that can be called may well be a model, whose attributes must not be lost.
    if callable(value) and (not is_record_class(cls) or hasattr(value, "__wrapped__") or is_schedule(cls)):
        return "code"
    return "record" if is_record_class(cls) else None


def array_of(value: Any) -> np.ndarray:
    """On the device where it is."""
    if isinstance(value, np.ndarray | np.generic | int | float | complex):
        return np.asarray(value)
    return value if arrays.is_on_gpu(value) else arrays.from_dlpack(value)


def is_record_class(cls: type) -> bool:
    """A file holds a named tuple as a record too."""
    return hasattr(cls, "_fields") if issubclass(cls, tuple) else trees.is_record_class(cls)


def is_schedule(cls: type) -> bool:
    return cls.__module__ == schedules.__name__


def is_optimizer(cls: type) -> bool:
    return issubclass(cls, Optimizer)


def needs_example(cls: type) -> bool:
    """Whether an instance is partly code, so that the class is not enough to make one."""
    return issubclass(cls, Module | Resumable) or is_optimizer(cls)


def name_of_code(code: Any) -> str:
    name = getattr(code, "__name__", None)
    return name if isinstance(name, str) else type(code).__name__


def contents_of(container: Any) -> dict[Any, Any]:
    """Of a list, tuple, dict or record."""
    if type(container) is dict:
        return container
    if isinstance(container, list | tuple):
        return dict(zip(getattr(container, "_fields", range(len(container))), container, strict=True))
    if isinstance(container, Resumable):
        return container._position()
    return patterns.stored_attributes(container) if patterns.has_pattern(container) else trees.attributes_of(container)
