"""Matrices that are put together from parts."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.stage.rules import declare


@declare(linalg.block_diag, compiled=True, split="arrays")
def _block_diag(*arrs: Any) -> Any:
    if not arrs:
        return np.zeros((1, 0))
    blocks = [np.atleast_2d(x) for x in arrs]
    stack = np.broadcast_shapes(*[x.shape[:-2] for x in blocks])
    height, width = sum([x.shape[-2] for x in blocks]), sum([x.shape[-1] for x in blocks])
    whole, top, left = np.zeros((*stack, height, width), np.result_type(*blocks)), 0, 0
    for block in blocks:
        bottom, right = top + block.shape[-2], left + block.shape[-1]
        whole[..., top:bottom, left:right] = block
        top, left = bottom, right
    return whole


@declare(linalg.toeplitz, compiled=True, split="arrays")
def _toeplitz(c: Any, r: Any = None) -> Any:
    c = np.atleast_1d(c)
    r = c if r is None else np.atleast_1d(r)
    if c.ndim > 1 or r.ndim > 1:
        refuse_use("linalg.toeplitz", "a stack of vectors", "flatten them, or loop over them")
    diagonals = np.concatenate((c[::-1], r[1:]))
    return diagonals[np.arange(len(r)) + np.arange(len(c) - 1, -1, -1)[:, None]]
