"""For what SciPy computes in too many steps to repeat."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lantern.compiler.boundary.actions import only_result
from lantern.compiler.library.numpy.creation import zeros
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.outputs import fill_from_python
from lantern.compiler.stage.rules import declare


@declare()
def from_scipy(function: Callable[..., Any], arrays: tuple[Any, ...], dtype: Any, *shapes: Any, **options: Any) -> Any:
    """The arrays of these shapes that a function returns at run time. They have no derivative."""
    configured = partial(function, **{name: static(value, f"`{name}`") for name, value in options.items()})
    outputs = tuple(zeros(shape, dtype) for shape in shapes)
    failures = (np.linalg.LinAlgError,)
    if len(outputs) == 1:
        fill_from_python(function.__name__, partial(only_result, configured), arrays, outputs, raises=failures)
        return outputs[0]
    fill_from_python(function.__name__, configured, arrays, outputs, raises=failures)
    return outputs
