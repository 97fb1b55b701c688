"""Immutable values as JSON. Two are written alike only if no program could tell them apart."""

from __future__ import annotations

import enum
import functools
import operator
import struct
from collections.abc import Callable
from types import UnionType
from typing import Any

import numpy as np

from lantern._runtime import MISSING

Data = Any  # None, an int, a string, or a list that starts with a tag

_SINGLETONS = {"true": True, "false": False, "missing": MISSING, "...": ..., "not implemented": NotImplemented}
_TAGS = {id(value): tag for tag, value in _SINGLETONS.items()}


class NotStorable(Exception):
    """Something in a plan could not be recognised, or made again, in another process. Its argument says what."""


def write(x: Any, write_part: Callable[[Any], Data]) -> Data:
    """Gives `NotImplemented` for what is no such value. Python takes 1 for True, so a bool has a tag."""
    cls = type(x)
    if x is None or (cls is str and x.isascii()) or (cls is int and x.bit_length() < 64):
        return x
    if id(x) in _TAGS:
        return [_TAGS[id(x)]]
    if cls is tuple:
        return ["tuple", *map(write_part, x)]
    if cls is str:
        return ["str", x.encode("utf-8", "surrogatepass").hex()]
    if cls is int:
        return ["int", hex(x)]
    if cls is float:
        return ["float", struct.pack("d", x).hex()]
    if cls is bytes:
        return ["bytes", x.hex()]
    if cls is complex:
        return ["complex", write_part(x.real), write_part(x.imag)]
    if cls is range or cls is slice:
        return [cls.__name__, *map(write_part, (x.start, x.stop, x.step))]
    if cls is frozenset:
        return ["frozenset", *sorted(map(write_part, x), key=repr)]
    if cls is UnionType:
        return ["union", *map(write_part, x.__args__)]
    if issubclass(cls, np.dtype) and x.metadata is None and x.kind in "biufcO":
        return ["dtype", x.byteorder + x.char]
    if issubclass(cls, np.generic) and x.dtype.type is cls and x.dtype.char in "?bBhHiIlLqQefdFD":
        return ["scalar", x.dtype.char, x.tobytes().hex()]
    if issubclass(cls, enum.Enum):
        if x._name_ not in cls.__members__:
            raise NotStorable(f"a combination of the flags of {cls.__name__}")
        return ["member", write_part(cls), write_part(x._name_)]
    if issubclass(cls, tuple) and hasattr(cls, "_fields") and not getattr(x, "__dict__", None):
        return ["named tuple", write_part(cls), *map(write_part, x)]
    return NotImplemented


READERS: dict[str, Callable[..., Any]] = {  # by tag. They take the parts that follow it, which have been read already
    **{tag: functools.partial(_SINGLETONS.get, tag) for tag in _SINGLETONS},
    "tuple": lambda *items: items,
    "str": lambda digits: bytes.fromhex(digits).decode("utf-8", "surrogatepass"),
    "int": lambda digits: int(digits, 16),
    "float": lambda digits: struct.unpack("d", bytes.fromhex(digits))[0],
    "bytes": bytes.fromhex,
    "complex": complex,
    "range": range,
    "slice": slice,
    "frozenset": lambda *members: frozenset(members),
    "union": lambda *classes: functools.reduce(operator.or_, classes),
    "dtype": np.dtype,
    "scalar": lambda code, digits: np.frombuffer(bytes.fromhex(digits), code)[0],
    "member": lambda cls, name: cls.__members__[name],
    "named tuple": lambda cls, *items: tuple.__new__(cls, items),
}
