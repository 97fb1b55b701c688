"""`copy.copy` and `copy.deepcopy`."""

from __future__ import annotations

import copy
from collections import deque
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from lantern.compiler.library.python.dicts import empty_like
from lantern.compiler.stage.branches import dispatch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import Dict, LibraryObject, List, Object
from lantern.compiler.stage.objects import get_attribute, has_user_class, special_method
from lantern.compiler.stage.operators import list_
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.protocols import set_item
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import (
    Choice,
    Collection,
    NDArray,
    Number,
    Packed,
    Reference,
    describe,
    is_static,
    python_type,
)
from lantern.model import Model

_CUSTOMS = "__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs_ex__"


def _is_immutable(x: Any) -> bool:
    if isinstance(x, tuple):
        return all(map(_is_immutable, x))
    return is_static(x) or isinstance(x, Number | Packed) or python_type(x) is FunctionType


def _refuse(x: Any) -> NoReturn:
    refuse(f"{describe(x)} cannot be copied by `copy` in compiled code", "make a new one from copies of its parts")


def _instance_like(x: Any) -> Object:
    if not isinstance(x, Object) or issubclass(x.cls, Model) or any(special_method(x, name) for name in _CUSTOMS):
        _refuse(x)
    return Object(cls=x.cls, sites=x.sites)


@declare(copy.copy)
def _copy(x: Any) -> Any:
    if has_user_class(x) and (own := special_method(x, "__copy__")):
        return call(own)
    if _is_immutable(x) or isinstance(x, tuple):
        return x
    if isinstance(x, NDArray):
        return call(np.copy, x)
    if issubclass(python_type(x), list | dict | set | deque):
        return call(get_attribute(x, "copy"))
    if isinstance(x, LibraryObject):
        return x.like(x.contents())
    made = _instance_like(x)
    for name, part in x.contents().items():
        made.store(name, part)
    return made


@declare(copy.deepcopy)
def _deep_copy(x: Any) -> Any:
    return _copied(x, {})


def _copied(x: Any, copies: dict[Any, Any]) -> Any:
    """What is reached twice is copied once."""
    if isinstance(x, Choice):
        if x not in copies:
            copies[x] = dispatch(x, lambda case: _copied(case, dict(copies)))
        return copies[x]
    if _is_immutable(x):
        return x
    if isinstance(x, tuple):
        return tuple.__new__(type(x), [_copied(item, copies) for item in x])
    if x in copies:
        return copies[x]
    if isinstance(x, NDArray):
        copies[x] = call(np.copy, x)
    elif isinstance(x, LibraryObject):
        copies[x] = call(get_attribute(x, "copy"))
    elif isinstance(x, Reference | Collection) and issubclass(python_type(x), list | dict | set | deque):
        copies[x] = call(_flat_copy, x)
    elif isinstance(x, List):
        copies[x] = made = list_()
        for item in x.items:
            call(get_attribute(made, "append"), _copied(item, copies))
    elif isinstance(x, Dict):
        copies[x] = made = empty_like(x)
        for key, value in x.contents().items():
            set_item(made, key, _copied(value, copies))
    else:
        copies[x] = made = _instance_like(x)
        for name, part in x.contents().items():
            made.store(name, _copied(part, copies))
    return copies[x]


@declare(compiled=True)
def _flat_copy(x: Any) -> Any:
    for item in x.values() if isinstance(x, dict) else () if isinstance(x, set) else x:
        _require_immutable(item)
    return x.copy()


@declare()
def _require_immutable(item: Any) -> None:
    """Which of the items of a run-time list are one object is not known."""
    for part in item if isinstance(item, tuple) else ():
        call(_require_immutable, part)
    if not (isinstance(item, tuple) or _is_immutable(item)):
        refuse(f"`deepcopy` cannot copy {describe(item)} in a container that lives at run time", "copy each in a loop")
