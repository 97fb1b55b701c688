"""The compiled parts of training and scoring.

Those with a `count` take that many first rows of buffers that never change size, so one version serves for any number.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lantern.api.decorators import value_and_grad
from lantern.compiler.stage.rules import declare
from lantern.nn import Module

Loss = Callable[[Any, Any, Any], Any]


@declare(compiled=True)
def _first_rows(rows: Any, count: int | None) -> Any:
    return rows if count is None else rows[:count]


@declare(compiled=True)
def forward(model: Module, features: Any, count: int | None = None) -> Any:
    return model(_first_rows(features, count))


@declare(compiled=True)
def gradient(model: Module, loss: Loss, features: Any, labels: Any) -> tuple[Any, Any]:
    return value_and_grad(lambda model: loss(model, features, labels))(model)


@declare(compiled=True)
def descend(optimizer: Any, model: Module, loss: Loss, features: Any, labels: Any, count: int | None = None) -> float:
    value, grads = gradient(model, loss, _first_rows(features, count), _first_rows(labels, count))
    optimizer.update(model, grads)
    return float(value)
