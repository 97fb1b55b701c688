"""Names for the objects of Python, NumPy, Lantern and the like, which mean the same wherever their versions agree."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from lantern.wrapper import Wrapper

_FOREIGN_PACKAGES = frozenset(["numpy", "scipy", "torch", "jax", "pandas", "numba", "tqdm", *sys.stdlib_module_names])
_IMPORTED_ON_DEMAND = ("lantern", "numpy")
_NAME_THEIR_INSTANCES = (*_IMPORTED_ON_DEMAND, "scipy")  # such as `np.r_` and `scipy.stats.norm`
# The ways from what a name stands for to the function that was defined under it.
_UNDER_DECORATORS = ("", ".__wrapped__", ".fget", ".fset", ".__func__")


def is_foreign(x: Any) -> bool:
    """Whether a function, class or module belongs to a library whose code Lantern does not look into."""
    return _is_foreign_module(getattr(x, "__module__", None) or getattr(x, "__name__", ""))


def _is_foreign_module(name: str) -> bool:
    if _package_of(name) not in _FOREIGN_PACKAGES:
        return False
    if _package_of(name) in ("numpy", "scipy"):  # also outside site-packages, where `pip --target` puts them
        return True
    path = getattr(sys.modules.get(name), "__file__", None) or sys.base_prefix
    return path.startswith(sys.base_prefix) or "-packages" in path


def _package_of(module: str) -> str:
    return module.partition(".")[0]


def _is_library(module: object) -> bool:
    return isinstance(module, str) and (_package_of(module) == "lantern" or _is_foreign_module(module))


def version_of(module: str) -> str:
    return str(vars(sys.modules[_package_of(module)]).get("__version__", ""))


def look_up(module: str, path: str) -> Any:
    """Raises KeyError or AttributeError."""
    root = importlib.import_module(module) if _package_of(module) in _IMPORTED_ON_DEMAND else sys.modules[module]
    return functools.reduce(getattr, filter(None, path.split(".")), root)


def name_of(x: Any) -> tuple[str, str] | None:
    """What to give `look_up` for this very object, if it is a library's."""
    for module, path in _possible_names(x):
        try:
            if _is_library(module) and module in sys.modules and look_up(module, path) is x:
                return None if _wraps_other_code(x) else (module, path)
        except AttributeError:
            continue
    return None


def _possible_names(x: Any) -> Iterator[tuple[Any, str]]:
    home = str(type(x).__module__)
    if isinstance(x, ModuleType):
        yield x.__name__, ""
    elif isinstance(x, np.ufunc):
        yield from (("numpy", x.__name__), ("scipy.special", x.__name__))
    elif isinstance(x, type | Wrapper) or inspect.isroutine(x) or _is_library(home):
        if isinstance(path := getattr(x, "__qualname__", None), str):
            module = getattr(getattr(x, "__objclass__", x), "__module__", None)
            yield from ((module, path + suffix) for suffix in _UNDER_DECORATORS)
            if inspect.ismethod(x):  # such as `np.random.rand`
                yield module, x.__name__
            elif inspect.isbuiltin(x):  # such as `random.random`
                yield type(x.__self__).__module__, x.__name__
        if isinstance(x, type) and x.__module__ == "builtins":  # such as the types of None and of a dict's keys
            yield from _variables_that_hold(x, "types") + _variables_that_hold(x, "_collections_abc")
        elif _package_of(home) in _NAME_THEIR_INSTANCES and not isinstance(x, np.ndarray | Wrapper):
            yield from _variables_that_hold(x, home)


def _variables_that_hold(x: Any, module: str) -> list[tuple[str, str]]:
    return [(module, name) for name, value in list(vars(sys.modules[module]).items()) if value is x]


def _wraps_other_code(x: Any) -> bool:
    """With `functools.wraps`, a program can put a function of its own in the place of a library's."""
    if isinstance(x, Wrapper):
        return _wraps_other_code(vars(x).get("__wrapped__"))
    return isinstance(x, FunctionType) and not _is_library(x.__globals__.get("__name__"))
