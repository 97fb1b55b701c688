"""Functions that make a table from a few settings, such as the nodes of a quadrature or the taps of a filter.

The library itself runs them at compile time, so they have no derivative, and their arguments must be constants.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.containers import List
from lantern.compiler.stage.outputs import natively
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare

LARGEST_TABLE = 4096  # each element is a statement of the program


def declare_tables(*functions: Any) -> None:
    for function in functions:
        _declare_table(function)


def _declare_table(function: Any) -> None:
    def setting(x: Any) -> Any:
        return static(x.items if isinstance(x, List) else x, f"each argument of `{function.__name__}`")

    @declare(function)
    def make(*arguments: Any, **keywords: Any) -> Any:
        return _staged(
            natively(function, *map(setting, arguments), **{name: setting(x) for name, x in keywords.items()})
        )


def _staged(x: Any) -> Any:
    if isinstance(x, tuple):
        return tuple(map(_staged, x))
    if not isinstance(x, np.ndarray):
        return x
    if x.size > LARGEST_TABLE:
        refuse(f"this table would have more than {LARGEST_TABLE} elements", "make it outside, and pass it in")
    return call(np.reshape, call(np.array, tuple(x.flat), x.dtype), x.shape)
