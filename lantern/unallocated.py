"""What stands in a model for an array that may be too large for one process."""

from __future__ import annotations

import copy
import math
from typing import Any, Protocol, Self

import numpy as np

ELEMENTS_A_SEED = 1 << 16


class Pieces(Protocol):
    def read_into(self, memory: np.ndarray, offset: int) -> None:
        """Both count bytes."""


class Unallocated:
    """It has a shape and a dtype, and can make any run of its rows. It never changes.

    They are read from the `pieces`, or else drawn as standard normal numbers from the `seed`, or else all `fill`.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: Any,
        *,
        fill: float = 0.0,
        seed: int | None = None,
        zero_row: int | None = None,
        pieces: Pieces | None = None,
    ) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.fill, self.seed, self.zero_row, self.pieces = fill, seed, zero_row, pieces

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def rows(self, start: int, stop: int) -> np.ndarray:
        """They do not depend on which others are asked for."""
        rows, width = np.empty((stop - start, *self.shape[1:]), self.dtype), math.prod(self.shape[1:])
        flat, first = rows.reshape(-1), start * width
        if self.pieces is not None:
            self.pieces.read_into(flat.view(np.uint8), first * self.dtype.itemsize)
        elif self.seed is not None:
            for at in range(first - first % ELEMENTS_A_SEED, stop * width, ELEMENTS_A_SEED):
                rng = np.random.default_rng([self.seed, at // ELEMENTS_A_SEED])
                drawn = rng.standard_normal(ELEMENTS_A_SEED, self.dtype)[max(first - at, 0) : stop * width - at]
                flat[max(at - first, 0) :][: len(drawn)] = drawn
        else:
            rows[...] = self.fill
        if self.zero_row is not None and start <= self.zero_row < stop:
            rows[self.zero_row - start] = 0
        return rows

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.rows(0, len(self)), dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return copy.copy(self)

    def __repr__(self) -> str:
        return f"<{'kept in parts' if self.pieces else 'not allocated'}: {self.dtype} of shape {self.shape}>"
