"""Questions about dtypes. NumPy answers them at compile time."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from lantern.compiler.stage.constants import static
from lantern.compiler.stage.objects import has_user_class, special_method
from lantern.compiler.stage.outputs import natively
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, Number, is_number, real_type


def _example(x: Any) -> Any:
    """A constant that NumPy treats in the same way: since NEP 50, no answer depends on a value."""
    if isinstance(x, NDArray):
        return np.zeros((1,) * x.value.rank, x.value.dtype)
    return x.kind() if isinstance(x, Number) else static(x, "a dtype")


@declare(np.isscalar)
def _isscalar(element: Any) -> bool:
    return natively(issubclass, real_type(element), (*np.ScalarType, numbers.Number))


@declare(np.iterable)
def _iterable(y: Any) -> bool:
    if isinstance(y, NDArray):
        return y.value.rank > 0
    if has_user_class(y):
        return any(special_method(y, name) is not None for name in ("__iter__", "__getitem__"))
    return not is_number(y) and hasattr(real_type(y), "__iter__")


def _define(function: Any) -> None:
    declare(function, folds=True)(
        lambda *given, **named: natively(
            function, *map(_example, given), **{name: _example(x) for name, x in named.items()}
        )
    )


for _function in np.dtype, np.finfo, np.iinfo, np.issubdtype, np.promote_types, np.can_cast, np.result_type:
    _define(_function)
