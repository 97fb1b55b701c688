"""Activations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lantern import nn
from lantern.compiler.library.slopes import detached
from lantern.keras.layers.base import Layer, Mask, Weight, axes_of, floats, one_of

_BY_NN = {
    **{name: name for name in "elu gelu log_softmax mish relu relu6 selu sigmoid silu softmax softplus tanh".split()},
    **{"swish": "silu", "hard_sigmoid": "hardsigmoid", "hard_silu": "hardswish", "hard_swish": "hardswish"},
    **{"hard_tanh": "hardtanh", "log_sigmoid": "logsigmoid"},
}
_OTHERS = "linear", "exponential", "softsign", "leaky_relu", "hard_sigmoid of Keras 2"


class Activation(Layer):
    keeps_mask = True

    def __init__(self, activation: Layer | str) -> None:
        super().__init__()
        self.function: Any = activation
        if not isinstance(activation, Layer):
            self.function = _BY_NN.get(one_of("activation", activation, *_BY_NN, *_OTHERS), activation)
            self.is_by_nn = activation in _BY_NN

    def forward(self, inputs: Any) -> np.ndarray:
        x, function = floats(inputs), self.function
        if not isinstance(function, str):
            return function(x)
        if self.is_by_nn:
            return getattr(nn, function)(x)
        if function == "exponential":
            return np.exp(x)
        if function == "softsign":
            return x / (1 + np.abs(x))
        if function == "leaky_relu":
            return nn.leaky_relu(x, 0.2)
        return x if function == "linear" else nn.hardtanh(0.2 * x + 0.5, 0.0, 1.0)


Function = Callable[[np.ndarray], np.ndarray]


class ReLU(Layer):
    keeps_mask = True

    def __init__(self, max_value: float | None = None, negative_slope: float = 0.0, threshold: float = 0.0) -> None:
        super().__init__()
        self.max_value = None if max_value is None else float(max_value)
        self.negative_slope, self.threshold = float(negative_slope), float(threshold)
        self.is_plain = not negative_slope and not threshold

    def forward(self, inputs: Any) -> np.ndarray:
        x = floats(inputs)
        y = (
            nn.relu(x)
            if self.is_plain
            else np.where(x <= self.threshold, self.negative_slope * (x - self.threshold), x)
        )
        return y if self.max_value is None else np.where(y >= self.max_value, self.max_value, y)


class LeakyReLU(Layer):
    keeps_mask = True

    def __init__(self, negative_slope: float = 0.3, alpha: float | None = None) -> None:
        super().__init__()
        self.negative_slope = float(negative_slope if alpha is None else alpha)

    def forward(self, inputs: Any) -> np.ndarray:
        return nn.leaky_relu(floats(inputs), self.negative_slope)


class ELU(Layer):
    keeps_mask = True

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = float(alpha)

    def forward(self, inputs: Any) -> np.ndarray:
        return nn.elu(floats(inputs), self.alpha)


class PReLU(Layer):
    keeps_mask = True
    alpha: np.ndarray

    def __init__(self, shared_axes: Any = None) -> None:
        """The weight's shape says which axes share it."""
        super().__init__()

    def expected_weights(self) -> list[Weight]:
        return [Weight("alpha", None)]

    def forward(self, inputs: Any) -> np.ndarray:
        x = floats(inputs, self.alpha)
        return np.where(x > 0, x, x * self.alpha)


def masked_softmax(x: np.ndarray, axes: tuple[int, ...], mask: Mask) -> np.ndarray:
    """Zeros where nothing counts."""
    scores = x if mask is None else np.where(mask, x, -1e9)
    terms = np.exp(scores - np.max(detached(scores), axes, keepdims=True))
    shares = terms / np.sum(terms, axes, keepdims=True)
    return shares if mask is None else np.where(mask, shares, 0)


class Softmax(Layer):
    keeps_mask = True

    def __init__(self, axis: Any = -1) -> None:
        super().__init__()
        self.axis = axes_of(axis)

    def forward(self, inputs: Any, mask: Mask = None) -> np.ndarray:
        return masked_softmax(floats(inputs), self.axis, None if mask is None else mask > 0.5)
