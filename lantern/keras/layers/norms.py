"""Normalisation and scaling."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern import nn
from lantern.compiler.library.slopes import detached
from lantern.keras.layers.base import Layer, Mask, Weight, along, axes_of, floats
from lantern.nn.normalization import normalize_batch, normalize_by, require_per_channel
from lantern.nn.options import real, whole

EPSILON = 1e-7  # Keras's own


class _Affine(Layer):
    keeps_mask = True
    gamma: Any = None
    beta: Any = None

    def __init__(self, axis: Any, epsilon: float, center: bool, scale: bool) -> None:
        super().__init__()
        self.axis, self.epsilon = axes_of(axis), real("epsilon", epsilon)
        self.center, self.scale = bool(center), bool(scale)

    def expected_weights(self) -> list[Weight]:
        shape = (None,) * len(self.axis)
        return [*[Weight("gamma", shape)] * self.scale, *[Weight("beta", shape)] * self.center]


class BatchNormalization(_Affine):
    moving_mean: np.ndarray
    moving_variance: np.ndarray

    def __init__(
        self, axis: Any = -1, momentum: float = 0.99, epsilon: float = 1e-3, center: bool = True, scale: bool = True
    ) -> None:
        super().__init__(axis, epsilon, center, scale)
        if len(self.axis) != 1:
            raise ValueError(f"it has the axes {axis}, and only one is supported")
        self.momentum = real("momentum", momentum, most=1.0)

    def expected_weights(self) -> list[Weight]:
        return [
            *super().expected_weights(),
            *(Weight(name, (None,), True) for name in ("moving_mean", "moving_variance")),
        ]

    def forward(self, inputs: Any, mask: Mask = None) -> np.ndarray:
        """As in Keras, a frozen one always uses its moving statistics, and the moving variance is the biased one."""
        x = np.moveaxis(floats(inputs, self.moving_mean), self.axis[0], 1)
        mean, variance = self.moving_mean, self.moving_variance
        require_per_channel("BatchNormalization", x, self.gamma, self.beta, mean, variance)
        if not self.training or self._frozen:
            y = normalize_by(x, mean, variance, self.gamma, self.beta, self.epsilon)
        else:
            y, own_mean, own_variance = self._by_batch(x, mask)
            mean[...] = self.momentum * mean + (1 - self.momentum) * own_mean
            variance[...] = self.momentum * variance + (1 - self.momentum) * own_variance
        return np.moveaxis(y, 1, self.axis[0]).copy()

    def _by_batch(self, x: np.ndarray, mask: Mask) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if mask is None and x.ndim <= 4:
            gamma = np.ones(x.shape[1], x.dtype) if self.gamma is None else self.gamma
            return normalize_batch(x, gamma, np.zeros_like(gamma) if self.beta is None else self.beta, self.epsilon)
        others, counts = (0, *range(2, x.ndim)), np.ones_like(x[:, :1], bool) if mask is None else mask[:, None] != 0
        shares = counts / (np.sum(counts).astype(x.dtype) + EPSILON)
        mean = np.sum(x * shares, others)
        variance = np.sum(np.square(x - along(mean, (1,), x.ndim)) * shares, others)
        return normalize_by(x, mean, variance, self.gamma, self.beta, self.epsilon), detached(mean), detached(variance)


class LayerNormalization(_Affine):
    def __init__(self, axis: Any = -1, epsilon: float = 1e-3, center: bool = True, scale: bool = True) -> None:
        super().__init__(axis, epsilon, center, scale)

    def forward(self, inputs: Any) -> np.ndarray:
        x = floats(inputs, self.gamma)
        axes, last = tuple(sorted([axis % x.ndim for axis in self.axis])), tuple(range(-len(self.axis), 0))
        y = nn.layer_norm(np.moveaxis(x, axes, last), [x.shape[n] for n in axes], self.gamma, self.beta, self.epsilon)
        return np.moveaxis(y, last, axes).copy()


class GroupNormalization(_Affine):
    def __init__(
        self, groups: int = 32, axis: int = -1, epsilon: float = 1e-3, center: bool = True, scale: bool = True
    ) -> None:
        """With -1 for `groups`, each channel is one."""
        super().__init__(axis, epsilon, center, scale)
        self.groups = whole("groups", groups, least=-1)

    def forward(self, inputs: Any) -> np.ndarray:
        x = np.moveaxis(floats(inputs, self.gamma), self.axis[0], 1)
        y = nn.group_norm(x, x.shape[1] if self.groups == -1 else self.groups, self.gamma, self.beta, self.epsilon)
        return np.moveaxis(y, 1, self.axis[0]).copy()


class RMSNormalization(Layer):
    scale: np.ndarray

    def __init__(self, axis: Any = -1, epsilon: float = 1e-6) -> None:
        super().__init__()
        self.axis, self.epsilon = axes_of(axis), real("epsilon", epsilon)
        if sorted(self.axis) != list(range(-len(self.axis), 0)):
            raise ValueError(f"it has the axes {axis}, and only the last ones are supported, counted from the end")

    def expected_weights(self) -> list[Weight]:
        return [Weight("scale", (None,) * len(self.axis))]

    def forward(self, inputs: Any) -> np.ndarray:
        return nn.rms_norm(floats(inputs, self.scale), self.scale.shape, self.scale, self.epsilon)


def unit_vectors(x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    return x / np.sqrt(np.maximum(np.sum(x * x, axes, keepdims=True), EPSILON**2))


class UnitNormalization(Layer):
    keeps_mask = True

    def __init__(self, axis: Any = -1) -> None:
        super().__init__()
        self.axis = axes_of(axis)

    def forward(self, inputs: Any) -> np.ndarray:
        return unit_vectors(floats(inputs), self.axis)


class Rescaling(Layer):
    keeps_mask = True
    scale: np.ndarray
    offset: np.ndarray

    def __init__(self, scale: Any, offset: Any = 0.0) -> None:
        super().__init__()
        self.register_buffer("scale", np.array(scale, np.float64))
        self.register_buffer("offset", np.array(offset, np.float64))

    def forward(self, inputs: Any) -> np.ndarray:
        x = floats(inputs)
        return x * self.scale.astype(x.dtype) + self.offset.astype(x.dtype)


class Normalization(Layer):
    keeps_mask = True
    mean: np.ndarray
    variance: np.ndarray

    def __init__(self, axis: Any = -1, mean: Any = None, variance: Any = None, invert: bool = False) -> None:
        super().__init__()
        self.axis, self.invert, self.was_adapted = () if axis is None else axes_of(axis), bool(invert), mean is None
        if mean is not None:
            self.register_buffer("mean", np.array(mean, np.float64))
            self.register_buffer("variance", np.array(variance, np.float64))

    def expected_weights(self) -> list[Weight]:
        return [Weight(name, None, True) for name in ("mean", "variance", "count")] * self.was_adapted

    def forward(self, inputs: Any) -> np.ndarray:
        x = floats(inputs)
        axes = tuple(sorted([axis % x.ndim for axis in self.axis]))
        mean, variance = [
            along(each.astype(x.dtype), axes[len(axes) - each.ndim :], x.ndim)
            if 0 < each.ndim <= len(axes)
            else each.astype(x.dtype)
            for each in (self.mean, self.variance)
        ]
        deviation = np.maximum(np.sqrt(variance), EPSILON)
        return mean + x * deviation if self.invert else (x - mean) / deviation
