"""What NumPy's generators share with Python's. Like `twister.py`, it does not import `numpy.random`, which is slow."""

from __future__ import annotations

from typing import Any

from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import Composite, NDArray


@declare()
def state_of(generator: Composite) -> tuple[Any, ...]:
    """The arrays of a generator of any kind."""
    return tuple(part for part in generator.parts() if isinstance(part, NDArray))
