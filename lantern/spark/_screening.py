"""Tells whether a pickle is only data: Lantern's own layers and optimisers, with their arrays and settings.

It is unpickled once with an inert stand-in for all that it names. A list of harmless names would not be enough, since
a pickle can also call what it names and set its attributes. So a stand-in allows only what a pickler would ask of it.
"""

from __future__ import annotations

import importlib
import io
import pickle
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from lantern import nn
from lantern.model import Code
from lantern.nn.randomness import RandomStream
from lantern.optim import schedules
from lantern.optim.base import Optimizer
from lantern.unallocated import Unallocated

_OWN_MODULE = re.compile(r"lantern\.(nn|optim|zoo|onnx|keras)(\.[a-z]\w*)*")
_OWN_BASES = nn.Module, Optimizer, RandomStream, schedules._Named, Code
_GRAPH_PARTS = {("lantern.onnx.graph", name) for name in ("Input", "Literal", "Node")}
_VIEWING_METHODS = "index", "reshape", "transpose"


class HoldsCode(Exception):
    """Its argument says what was found."""


def require_only_data(pickled: bytes) -> None:
    try:
        _Rehearsal(io.BytesIO(pickled)).load()
    except (TypeError, AttributeError) as error:  # a stand-in was used as it does not allow
        raise HoldsCode("instructions that Lantern does not write") from error
    except (ImportError, MemoryError, OverflowError) as error:
        raise pickle.UnpicklingError(f"its pickle is damaged, or from a newer Lantern: {error!r}") from error


class _Rehearsal(pickle.Unpickler):
    def persistent_load(self, name: Any) -> object:
        return _Fixed()

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _NUMPY_MAKERS:
            return _Maker(_NUMPY_MAKERS[module, name])
        if module in ("numpy", "numpy._core._multiarray_umath"):
            found = vars(sys.modules[module]).get(name)
            if isinstance(found, np.ufunc) or found is np.ndarray or any(found is each for each in _NUMBER_TYPES):
                return _Fixed()
        elif (module, name) == (Unallocated.__module__, Unallocated.__name__):
            return _Instance
        elif _OWN_MODULE.fullmatch(module):
            found = vars(importlib.import_module(module)).get(name)
            if (module, name) in _GRAPH_PARTS or (isinstance(found, type) and issubclass(found, _OWN_BASES)):
                return _Instance
            if name in nn.__all__ and found is getattr(nn, name):
                return _Fixed()
        is_by_value = module.startswith(("pyspark.cloudpickle", "lantern.api"))
        raise HoldsCode("functions or classes from a script" if is_by_value else f"{module}.{name}")


class _Instance:
    """Of one of Lantern's classes. It is made without `__init__`, and then given its attributes."""

    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError

    def __new__(cls, *fields: Any) -> _Instance:
        return super().__new__(cls)

    def __setstate__(self, state: Any) -> None:
        for attributes in state if type(state) is tuple else [state]:
            for name, value in dict.items({} if attributes is None else attributes):
                if name == "__knots__":
                    _require_views(value)
                elif str.startswith(name, "__"):
                    raise TypeError


def _require_views(knots: Any) -> None:
    """A module ties its arrays again by calling the methods that its state names."""
    if any(method not in _VIEWING_METHODS for _, _, recipe in knots for method, _ in recipe):
        raise TypeError


class _EmptyArray:
    """It is filled once, since NumPy frees the old memory even if there are views of it."""

    __slots__ = ("is_filled",)

    def __init__(self, kind: Any, shape: Any, code: Any) -> None:
        if (shape, code) != ((0,), b"b"):
            raise TypeError
        self.is_filled = False

    def __setstate__(self, state: Any) -> None:
        if self.is_filled:
            raise TypeError
        self.is_filled = True


class _Dtype:
    """NumPy believes a dtype's state, so a forged one could pass off bytes as pointers."""

    __slots__ = ()

    def __init__(self, code: str, align: bool, copy: bool) -> None:
        if not re.fullmatch(r"[biufc]\d+", code) or copy is not True:
            raise HoldsCode(f"an array of the dtype {code}")

    def __setstate__(self, state: Any) -> None:
        if state not in [(3, order, None, None, None, -1, -1, 0) for order in "<>|"]:
            raise TypeError


class _Fixed:
    """A function, a type or an array, which can be referred to and no more."""

    __slots__ = ()

    def __setstate__(self, state: Any) -> None:
        raise TypeError


class _Maker(_Fixed):
    """A function that can also be called."""

    __slots__ = ("make",)

    def __init__(self, make: Callable[..., object]) -> None:
        self.make = make

    def __call__(self, *arguments: Any) -> object:
        return self.make(*arguments)


def _from_bytes(data: Any, dtype: Any, *layout: Any) -> _Fixed:
    if not (isinstance(data, bytes | bytearray | memoryview) and isinstance(dtype, _Dtype)):
        raise TypeError
    return _Fixed()


_NUMBER_TYPES = {np.dtype(code).type for code in "?" + np.typecodes["AllInteger"] + np.typecodes["AllFloat"]}
_NUMPY_MAKERS: dict[tuple[str, str], Callable[..., object]] = {
    ("numpy", "dtype"): _Dtype,
    ("numpy._core.multiarray", "_reconstruct"): _EmptyArray,
    ("numpy._core.multiarray", "scalar"): lambda dtype, data: _from_bytes(data, dtype),
    ("numpy._core.numeric", "_frombuffer"): _from_bytes,
}
