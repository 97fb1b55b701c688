"""Exact GELU of 2,048 by 512 float32 numbers, and its adjoint."""

from __future__ import annotations

from typing import Any

import numpy as np

import lantern
from benchmarks.networks.rivals import Run, in_lantern, in_torch
from lantern import nn

INPUT, ADJOINT = np.random.default_rng(0).standard_normal((2, 2048, 512), np.float32)


def weighted(x: np.ndarray, adjoint: np.ndarray) -> tuple[Any, np.ndarray]:
    y = nn.gelu(x)
    return np.sum(y * adjoint), y


def ours() -> Run:
    both_ways = lantern.grad(weighted, has_aux=True)
    return lambda: both_ways(INPUT, ADJOINT)


def theirs(torch: Any, compiled: Any) -> Run:
    x, adjoint, gelu = torch.from_numpy(INPUT).requires_grad_(), torch.from_numpy(ADJOINT), compiled(torch.nn.GELU())

    def run() -> tuple[np.ndarray, np.ndarray]:
        y = gelu(x)
        return torch.autograd.grad(y, x, adjoint)[0].numpy(), y.detach().numpy()

    return run


RIVALS = in_lantern(ours) | in_torch(theirs)
