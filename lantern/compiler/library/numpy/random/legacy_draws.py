"""The methods of `RandomState` that `Generator` lacks, or has with other parameters."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import RandomState

from lantern.compiler.library.numpy.random.bits import fraction
from lantern.compiler.library.numpy.random.draws import filled, permutation, shuffle, whole_numbers
from lantern.compiler.library.numpy.random.standard import gaussian
from lantern.compiler.stage.rules import declare


@declare(method=(RandomState, "random_sample", "random"), compiled=True)
def _random_sample(generator: Any, /, size: Any = None) -> Any:
    return filled(fraction, generator, size)


@declare(method=(RandomState, "rand"), compiled=True)
def _rand(generator: Any, /, *args: Any) -> Any:
    return filled(fraction, generator, args if args else None)


@declare(method=(RandomState, "standard_normal"), compiled=True)
def _standard_normal(generator: Any, /, size: Any = None) -> Any:
    return filled(gaussian, generator, size)


@declare(method=(RandomState, "randn"), compiled=True)
def _randn(generator: Any, /, *args: Any) -> Any:
    return filled(gaussian, generator, args if args else None)


@declare(method=(RandomState, "randint"), compiled=True)
def _randint(generator: Any, /, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    return whole_numbers(generator, low, high, size, dtype, False)


@declare(method=(RandomState, "permutation"), compiled=True)
def _permutation(generator: Any, /, x: Any) -> Any:
    if not isinstance(x, (int, np.integer)) and np.ndim(x) == 0:
        raise IndexError("x must be an integer or at least 1-dimensional")
    return permutation(generator, x)


@declare(method=(RandomState, "shuffle"), compiled=True)
def _shuffle(generator: Any, /, x: Any) -> None:
    shuffle(generator, x)
