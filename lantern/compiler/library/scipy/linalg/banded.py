"""Banded systems, by Gaussian elimination with partial pivoting."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from scipy import linalg

from lantern.compiler.library.scipy.linalg.operands import delivered, inexact, lapack_dtype, matrix, right_side
from lantern.compiler.stage.rules import declare


@declare(compiled=True)
def _eliminate(bands: Any, middle: int, x: Any) -> None:
    """Turns right-hand sides into solutions. `bands[middle + i - j, j]` is the element at `[i, j]`."""
    n, count = x.shape
    for j in range(n):
        depth, end, best = min(len(bands) - middle, n - j), min(j + middle + 1, n), 0
        for down in range(1, depth):
            if abs(bands[middle + down, j]) > abs(bands[middle + best, j]):
                best = down
        if bands[middle + best, j] == 0 and n > 1:
            raise LinAlgError("singular matrix")
        for k in range(j, end):
            row = middle + j - k
            bands[row, k], bands[row + best, k] = bands[row + best, k], bands[row, k]
        for k in range(count):
            x[j, k], x[j + best, k] = x[j + best, k], x[j, k]
        for down in range(1, depth):
            factor = bands[middle + down, j] / bands[middle, j]
            for k in range(j + 1, end):
                bands[middle + j - k + down, k] -= factor * bands[middle + j - k, k]
            for k in range(count):
                x[j + down, k] -= factor * x[j, k]
    for j in range(n - 1, -1, -1):
        for k in range(count):
            x[j, k] /= bands[middle, j]
            for i in range(max(j - middle, 0), j):
                x[i, k] -= bands[middle + i - j, j] * x[j, k]


@declare(linalg.solve_banded, compiled=True, split="arrays")
def _solve_banded(
    l_and_u: Any, ab: Any, b: Any, overwrite_ab: Any = False, overwrite_b: Any = False, check_finite: Any = True
) -> Any:
    below, above = l_and_u
    ab = inexact(matrix("solve_banded", ab, check_finite))
    b = inexact(right_side("solve_banded", b, ab.shape[1], check_finite))
    if below + above + 1 != len(ab) or below < 0 or above < 0:
        raise ValueError(f"{below} lower and {above} upper diagonals do not fit {len(ab)} rows")
    bands, x = np.zeros((below + len(ab), len(b))), np.array(b, np.float64)
    bands[below:] = ab  # the rows above take what the exchanges push out of the band
    _eliminate(bands, below + above, x[:, None] if x.ndim == 1 else x)
    return delivered(x, lapack_dtype(ab, b))
