"""Windows: those that taper a signal, and those that slide along an array."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lantern.compiler.ir.nodes import ONE, ZERO
from lantern.compiler.library.numpy.creation import checked_sizes
from lantern.compiler.library.numpy.operands import as_array, axis_of
from lantern.compiler.library.slopes import detached
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import Walk, Window
from lantern.compiler.stage.calls import is_numeric
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.outputs import require_that, throw
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray

_LARGEST_BESSEL_ARGUMENT = 720.0  # beyond this the function is infinite in float64


@declare(compiled=True)
def _offsets(length: Any) -> Any:
    """From -1 to 1. A single point is in the middle."""
    span = float(length) - 1
    return np.arange(-span, -span if span < 0 else span + 1, 2) / (span or 1.0)


@declare(np.hanning, compiled=True, split="arrays")
def _hanning(M: Any) -> Any:
    return 0.5 + 0.5 * np.cos(np.pi * _offsets(M))


@declare(np.hamming, compiled=True, split="arrays")
def _hamming(M: Any) -> Any:
    return 0.54 + 0.46 * np.cos(np.pi * _offsets(M))


@declare(np.blackman, compiled=True, split="arrays")
def _blackman(M: Any) -> Any:
    angles = np.pi * _offsets(M)
    return 0.42 + 0.5 * np.cos(angles) + 0.08 * np.cos(2 * angles)


@declare(np.bartlett, compiled=True, split="arrays")
def _bartlett(M: Any) -> Any:
    return 1 - np.abs(_offsets(M))


@declare(compiled=True)
def _bessel_of_root(square: Any, terms: int) -> Any:
    """I0, by its power series. No term is negative, so nothing cancels."""
    total = np.ones_like(square)[()]
    for k in range(terms, 0, -1):
        total = 1 + total * (square / (4.0 * k * k))
    return total


@declare(np.kaiser, compiled=True, split="arrays")
def _kaiser(M: Any, beta: Any) -> Any:
    beta = np.float64(beta)
    terms = 25 + int(0.75 * np.fmin(abs(detached(beta)), _LARGEST_BESSEL_ARGUMENT))
    middle = (float(M) - 1) / 2
    room = 1 - ((np.arange(M) - middle) / (middle or 1.0)) ** 2
    squares = beta * beta * np.where(room < 0, np.nan, room)  # which only a length that is not whole can give
    return _bessel_of_root(squares, terms) / _bessel_of_root(beta * beta, terms)


@declare(sliding_window_view)
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> NDArray:
    array, widths = as_array(x), checked_sizes(window_shape)
    rank, sizes = array.value.rank, shape_of(array.value)
    given = range(rank) if axis is None else [axis] if is_numeric(axis) else items(axis)
    axes = [axis_of(each, rank) for each in given]
    if len(axes) != len(widths):
        throw(ValueError, "`window_shape` has {} sizes for {} axes", len(widths), len(axes))
    for along, width in zip(axes, widths, strict=True):
        complaint = "window shape cannot be larger than input array shape"
        require_that(ew.less_equal(width, sizes[along]), ValueError, complaint)
        sizes[along] = ew.add(ew.subtract(sizes[along], width), 1)
    walks = [Walk(own, along, ONE) for own, along in enumerate([*range(rank), *axes])]
    return NDArray(Window([ZERO] * rank, sizes + widths, walks).of(array.value), False, array.has_numpy_layout)
