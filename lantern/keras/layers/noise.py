"""Layers that act only while training."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lantern.keras.layers.base import Layer, floats, is_channels_last
from lantern.nn.dropout import thinned
from lantern.nn.options import real
from lantern.nn.randomness import RandomStream


class _Noise(Layer):
    keeps_mask = True

    def __init__(self) -> None:
        super().__init__()
        self._stream = RandomStream()

    def _normal(self, x: np.ndarray) -> np.ndarray:
        """By Box and Muller's method."""
        radii, angles = np.sqrt(-2 * np.log(1 - self._stream.fractions(x.size))), self._stream.fractions(x.size)
        return (radii * np.cos(2 * math.pi * angles)).astype(x.dtype).reshape(x.shape)


class Dropout(_Noise):
    def __init__(self, rate: float, noise_shape: Any = None) -> None:
        super().__init__()
        self.rate, self.noise_shape = real("rate", rate, most=1.0), None if noise_shape is None else tuple(noise_shape)

    def forward(self, inputs: Any) -> np.ndarray:
        x = floats(inputs)
        if not self.training:
            return x
        wanted: Any = (None,) * x.ndim if self.noise_shape is None else self.noise_shape
        shape = tuple([x.shape[n - len(wanted)] if wanted[n] is None else wanted[n] for n in range(len(wanted))])
        return thinned(x, self.rate, self._stream, shape)


class SpatialDropout1D(Dropout):
    _axes = 1

    def __init__(self, rate: float, data_format: str | None = None, noise_shape: Any = None) -> None:
        ones = [1] * self._axes
        super().__init__(rate, [None, *ones, None] if is_channels_last(data_format) else [None, None, *ones])


class SpatialDropout2D(SpatialDropout1D):
    _axes = 2


class SpatialDropout3D(SpatialDropout1D):
    _axes = 3


class GaussianNoise(_Noise):
    def __init__(self, stddev: float) -> None:
        super().__init__()
        self.stddev = real("stddev", stddev)

    def forward(self, inputs: Any) -> np.ndarray:
        x = floats(inputs)
        return x + self.stddev * self._normal(x) if self.training else x


class GaussianDropout(_Noise):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.stddev = math.sqrt(real("rate", rate, most=math.nextafter(1, 0)) / (1 - rate))

    def forward(self, inputs: Any) -> np.ndarray:
        x = floats(inputs)
        return x * (1 + self.stddev * self._normal(x)) if self.training else x
