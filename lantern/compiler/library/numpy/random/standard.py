"""One standard normal or exponential number. `RandomState` keeps the methods that NumPy had before `Generator`."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.random.bits import fraction
from lantern.compiler.library.numpy.random.random_state import is_legacy
from lantern.compiler.library.numpy.random.state import state_of
from lantern.compiler.library.numpy.random.ziggurat import exponential_by_layers, gaussian_by_layers
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _polar(generator: Any) -> Any:
    """Marsaglia's method makes two numbers from a point in the unit disc."""
    _, has_normal, normal = state_of(generator)
    if has_normal[0]:
        kept, has_normal[0], normal[0] = normal[0], 0, 0.0
        return kept
    while True:
        x, y = 2 * fraction(generator) - 1, 2 * fraction(generator) - 1
        square = x * x + y * y
        if 0 < square < 1:
            stretch = np.sqrt(-2 * np.log(square) / square)
            has_normal[0], normal[0] = 1, stretch * x
            return stretch * y


@declare(compiled=True)
def gaussian(generator: Any, kind: Any = np.float64) -> Any:
    return _polar(generator) if is_legacy(generator) else gaussian_by_layers(generator, kind)


@declare(compiled=True)
def exponential(generator: Any) -> Any:
    return -np.log(1 - fraction(generator)) if is_legacy(generator) else exponential_by_layers(generator)
