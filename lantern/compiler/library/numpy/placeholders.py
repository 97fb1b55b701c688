"""Arrays that hold only `None`, which mark a field as not yet set. They can be rearranged and kept, and no more."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lantern.compiler.stage.constants import static
from lantern.compiler.stage.containers import List
from lantern.compiler.stage.outputs import natively
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Composite, stands_for


@dataclass(eq=False)
class ObjectArray(Composite):
    shape: tuple[int, ...]

    real_type = stands_for(np.ndarray)

    def changed(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """What NumPy makes of such an array."""
        settings = static(arguments, "an index or a shape for an array of objects")
        found = natively(function, np.empty(self.shape, object), *settings)
        return ObjectArray(found.shape) if isinstance(found, np.ndarray) else found


def shape_of_nones(x: Any) -> tuple[int, ...] | None:
    """For `None`, or lists of one shape that hold nothing else."""
    members = x.items if isinstance(x, List) else x if type(x) is tuple else ()
    if not members:
        return () if x is None else None
    inner = shape_of_nones(members[0])
    is_regular = inner is not None and all(shape_of_nones(each) == inner for each in members[1:])
    return (len(members), *(inner or ())) if is_regular else None


def _define_attribute(name: str) -> None:
    declare(attribute=(ObjectArray, name))(lambda x: x.changed(operator.attrgetter(name)))


def _define_method(name: str) -> None:
    declare(method=(ObjectArray, name))(lambda x, *given: x.changed(getattr(np.ndarray, name), *given))


for _name in "T", "ndim", "shape", "size":
    _define_attribute(_name)
for _name in "__bool__", "__getitem__", "__len__", "copy", "reshape":
    _define_method(_name)
