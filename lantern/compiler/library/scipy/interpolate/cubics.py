"""Cubic splines and other piecewise polynomials. The knots run along the first axis, and the highest power is first."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.scipy.limits import in_any_order
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def as_column(x: Any, rank: int) -> Any:
    """A view that broadcasts along the other axes of an array of that rank."""
    return x if rank == 1 else as_column(x[..., None], rank - 1)


@declare(compiled=True)
def _end_equation(condition: Any, widths: Any, chords: Any, sign: int) -> Any:
    """The factors of the slopes at an end and beside it, and their sum. The intervals count from that end."""
    if condition is not None:
        order, given = condition[0], np.asarray(condition[1], np.float64)
        if order not in (1, 2) or (given.ndim > 0 and given.shape != chords.shape[1:]):
            raise ValueError("a boundary condition is the order 1 or 2, and a derivative with the shape of one value")
        if order == 1:
            return 1.0, 0.0, given + np.zeros(chords.shape[1:])
        return 2.0, 1.0, 3 * chords[0] - sign * given * widths[0] / 2
    if len(widths) == 1:
        return 1.0, 0.0, chords[0] * 1.0
    near, far = widths[0], widths[1]
    return far, near + far, ((3 * near + 2 * far) * far * chords[0] + near * near * chords[1]) / (near + far)


@declare(compiled=True)
def spline_through(x: Any, y: Any, first: Any, last: Any) -> Any:
    """The coefficients. A condition of None makes the third derivative continuous at the knot next to that end."""
    n, widths = len(x), np.diff(x)
    h = as_column(widths, y.ndim)
    chords, (below, middle, above), slopes = np.diff(y, axis=0) / h, np.zeros((3, n)), np.empty(y.shape)
    below[1:-1], middle[1:-1], above[1:-1] = widths[1:], 2 * (widths[:-1] + widths[1:]), widths[:-1]
    slopes[1:-1] = 3 * (h[1:] * chords[:-1] + h[:-1] * chords[1:])
    middle[0], above[0], slopes[0] = _end_equation(first, widths, chords, 1)
    middle[-1], below[-1], slopes[-1] = _end_equation(last, widths[::-1], chords[::-1], -1)
    if n == 3 and first is None and last is None:  # the two conditions are one, and SciPy takes the parabola
        middle[-1], below[-1], slopes[-1] = 1, 1, 2 * chords[-1]
    for i in range(1, n):
        share = below[i] / middle[i - 1]
        middle[i] -= share * above[i - 1]
        slopes[i] -= share * slopes[i - 1]
    slopes[-1] /= middle[-1]
    for i in range(n - 2, -1, -1):
        slopes[i] = (slopes[i] - above[i] * slopes[i + 1]) / middle[i]
    bend = (slopes[:-1] + slopes[1:] - 2 * chords) / h
    return np.stack((bend / h, (chords - slopes[:-1]) / h - bend, slopes[:-1], y[:-1]))


@declare(compiled=True)
def evaluate(coefficients: Any, knots: Any, points: Any, order: Any) -> Any:
    """A derivative of the polynomials, at a vector of points. The outer pieces go on for ever."""
    pieces = np.clip(np.searchsorted(knots, points, "right") - 1, 0, len(knots) - 2)
    offsets = as_column(points - knots[pieces], coefficients.ndim - 1)
    found = np.zeros((len(points), *coefficients.shape[2:]))
    for row in range(len(coefficients) - order):
        factor = 1.0
        for taken in range(order):
            factor *= len(coefficients) - 1 - row - taken
        found = factor * coefficients[row][pieces] + (found * offsets if row else found)
    return np.where(np.isnan(offsets), np.nan, found)


@declare(compiled=True)
def in_place_of_axis(found: Any, shape: Any, axis: int) -> Any:
    """Gives the first axis the shape of the points, and puts it where the knots were."""
    moved = np.moveaxis(found, 0, axis).copy()
    return in_any_order(moved.reshape((*moved.shape[:axis], *shape, *moved.shape[axis + 1 :])))
