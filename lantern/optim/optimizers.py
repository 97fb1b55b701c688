"""The rules of the optimisers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lantern.nn.options import real
from lantern.optim.base import Optimizer, Slots, State
from lantern.optim.schedules import Schedule


class SGD(Optimizer):
    """Stochastic gradient descent, with plain or Nesterov momentum. `update(model, grads)` takes a step.

    `weight_decay` adds that multiple of each parameter to its gradient. `nesterov` needs a `momentum` and no
    `dampening`.
    """

    _settable = "momentum", "dampening", "weight_decay", "nesterov"

    def __init__(
        self,
        model: Any,
        lr: float | Schedule = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        options = {"momentum": momentum, "dampening": dampening, "weight_decay": weight_decay, "nesterov": nesterov}
        super().__init__(model, lr, **options)

    def _configure(self, momentum: float, dampening: float, weight_decay: float, nesterov: bool) -> Slots:
        self.momentum, self.dampening = real("momentum", momentum), real("dampening", dampening, most=1.0)
        self.weight_decay, self.nesterov = real("weight_decay", weight_decay), bool(nesterov)
        if nesterov and (dampening or not momentum):
            raise ValueError("nesterov needs a momentum and no dampening")
        return {"momentum_buffer": 0.0} if momentum else {}

    def _only_decays_without_gradient(self, state: State) -> bool:
        return "momentum_buffer" not in state

    def _step(self, parameter: np.ndarray, gradient: np.ndarray, state: State, lr: float) -> None:
        change = gradient + self.weight_decay * parameter
        if "momentum_buffer" in state:
            velocity, share = state["momentum_buffer"], 1 - self.dampening * (int(state["step"]) > 1)
            velocity[...] = self.momentum * velocity + share * change
            change = change + self.momentum * velocity if self.nesterov else velocity
        elif self.momentum != 0:
            raise ValueError("this SGD was made without momentum; make a new one with it")
        parameter -= lr * change


class Adagrad(Optimizer):
    """Divides each gradient by the root of the sum of its squares so far. `update(model, grads)` takes a step.

    After `n` steps, the rate is `lr / (1 + n * lr_decay)`. `weight_decay` adds that multiple of each parameter to its
    gradient.
    """

    _settable = "lr_decay", "weight_decay", "eps"

    def __init__(
        self,
        model: Any,
        lr: float | Schedule = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
    ) -> None:
        first = initial_accumulator_value
        super().__init__(
            model, lr, lr_decay=lr_decay, weight_decay=weight_decay, eps=eps, initial_accumulator_value=first
        )

    def _configure(
        self, lr_decay: float, weight_decay: float, eps: float, initial_accumulator_value: float = 0.0
    ) -> Slots:
        self.lr_decay, self.weight_decay = real("lr_decay", lr_decay), real("weight_decay", weight_decay)
        self.eps = real("eps", eps)
        return {"sum": real("initial_accumulator_value", initial_accumulator_value)}

    def _only_decays_without_gradient(self, state: State) -> bool:
        return True

    def _step(self, parameter: np.ndarray, gradient: np.ndarray, state: State, lr: float) -> None:
        rate = lr / (1 + (int(state["step"]) - 1) * self.lr_decay)
        change, squares = gradient + self.weight_decay * parameter, state["sum"]
        squares += change * change
        parameter -= rate * (change / (np.sqrt(squares) + self.eps))


class Adam(Optimizer):
    """Steps by a running mean of the gradient over the root of one of its square. `update(model, grads)` takes a step.

    `betas` are the decay rates of those two means. With `amsgrad`, it divides by the largest mean square so far.
    `weight_decay` adds that multiple of each parameter to its gradient.
    """

    _settable = "betas", "eps", "weight_decay"

    def __init__(
        self,
        model: Any,
        lr: float | Schedule = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(model, lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad)

    def _configure(self, betas: tuple[float, float], eps: float, weight_decay: float, amsgrad: bool = False) -> Slots:
        if len(betas) != 2 or not (0 <= betas[0] < 1 and 0 <= betas[1] < 1):
            raise ValueError(f"betas must be two numbers from 0 up to but not including 1, not {betas!r}")
        self.betas = float(betas[0]), float(betas[1])
        self.eps, self.weight_decay = real("eps", eps), real("weight_decay", weight_decay)
        slots = {"exp_avg": 0.0, "exp_avg_sq": 0.0}
        return {**slots, "max_exp_avg_sq": 0.0} if amsgrad else slots

    def _decayed(self, parameter: np.ndarray, gradient: np.ndarray, lr: float) -> tuple[np.ndarray, np.ndarray]:
        return parameter, gradient + self.weight_decay * parameter

    def _step(self, parameter: np.ndarray, gradient: np.ndarray, state: State, lr: float) -> None:
        (first, second), step = self.betas, float(state["step"])
        rate, spread = lr / (1 - first**step), math.sqrt(1 - second**step)
        start, change = self._decayed(parameter, gradient, lr)
        mean, square = state["exp_avg"], state["exp_avg_sq"]
        mean += (1 - first) * (change - mean)
        square[...] = second * square + (1 - second) * change * change
        if "max_exp_avg_sq" in state:
            square = np.maximum(state["max_exp_avg_sq"], square, out=state["max_exp_avg_sq"])
        parameter[...] = start - rate * (mean / (np.sqrt(square) / spread + self.eps))


class AdamW(Adam):
    """`Adam` with decoupled weight decay: each step first multiplies the parameters by `1 - lr * weight_decay`."""

    def __init__(
        self,
        model: Any,
        lr: float | Schedule = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(model, lr, betas, eps, weight_decay, amsgrad)

    def _decayed(self, parameter: np.ndarray, gradient: np.ndarray, lr: float) -> tuple[np.ndarray, np.ndarray]:
        return parameter * (1 - lr * self.weight_decay), gradient
