"""The compiled parts of training and scoring.

Each takes the first `count` rows of buffers that never change size, so one version serves for any number of rows.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lantern.api.decorators import value_and_grad
from lantern.compiler.stage.rules import declare
from lantern.nn import Module
from lantern.nn.gradients import trained_arrays

Loss = Callable[[Any, np.ndarray, np.ndarray], Any]


@declare(compiled=True)
def forward(model: Module, features: np.ndarray, count: int) -> Any:
    return model(features[:count])


@declare(compiled=True)
def weighted_loss(
    model: Module, loss: Loss, features: np.ndarray, labels: np.ndarray, count: int, weight: float
) -> Any:
    return weight * loss(model, features[:count], labels[:count])


@declare(compiled=True)
def descend(optimizer: Any, model: Module, *arguments: Any) -> float:
    value, grads = value_and_grad(weighted_loss)(model, *arguments)
    optimizer.update(model, grads)
    return float(value)


@declare(compiled=True)
def write_gradients(by_name: dict[str, np.ndarray], model: Module, *arguments: Any) -> float:
    value, grads = value_and_grad(weighted_loss)(model, *arguments)
    for name, _, gradient, _ in trained_arrays(model, grads):
        by_name[name][...] = gradient
    return float(value)
