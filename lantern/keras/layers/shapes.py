"""Layers that only move elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lantern import nn
from lantern.keras.layers.base import Layer, axes_of, floats, is_channels_last, one_of
from lantern.nn.options import for_each_axis, whole


class Flatten(Layer):
    def __init__(self, data_format: str | None = None) -> None:
        super().__init__()
        self.is_channels_last = is_channels_last(data_format)

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        x = inputs if self.is_channels_last or inputs.ndim < 2 else np.moveaxis(inputs, 1, -1)
        return x.copy().reshape((len(x), math.prod(x.shape[1:])))


class Reshape(Layer):
    def __init__(self, target_shape: Any) -> None:
        super().__init__()
        self.target_shape = axes_of(target_shape)

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        return inputs.copy().reshape((len(inputs), *self.target_shape))


class Permute(Layer):
    def __init__(self, dims: Any) -> None:
        super().__init__()
        self.dims = axes_of(dims)

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        return inputs.transpose((0, *self.dims)).copy()


class RepeatVector(Layer):
    def __init__(self, n: int) -> None:
        super().__init__()
        self.n = whole("n", n)

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        return np.repeat(inputs[:, None], self.n, 1)


class Spatial(Layer):
    """It works on the channels first, as `lantern.nn` does."""

    _axes: int

    def __init__(self, data_format: str | None) -> None:
        super().__init__()
        self.is_channels_last = is_channels_last(data_format)

    def forward(self, inputs: Any) -> np.ndarray:
        x = floats(inputs)
        if x.ndim != self._axes + 2:
            raise ValueError(f"{type(self).__name__} needs {self._axes + 2} axes, but its input has {x.shape}")
        if not self.is_channels_last:
            return self._activated(self._apply(x))
        return self._activated(np.moveaxis(self._apply(np.moveaxis(x, -1, 1)), 1, -1).copy())

    def _apply(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _activated(self, y: np.ndarray) -> np.ndarray:
        return y

    def _margins(self, name: str, given: Any) -> tuple[tuple[int, ...], ...]:
        listed = [given] if self._axes == 1 else given if isinstance(given, list) else [given] * self._axes
        if len(listed) != self._axes:
            raise ValueError(f"its {name} is {given!r}")
        return tuple(for_each_axis(name, each, 2, least=0) for each in listed)


class ZeroPadding1D(Spatial):
    _axes = 1

    def __init__(self, padding: Any, data_format: str | None = None) -> None:
        super().__init__(data_format)
        self.padding = self._margins("padding", padding)

    def _apply(self, x: np.ndarray) -> np.ndarray:
        sizes = [before + size + after for size, (before, after) in zip(x.shape[2:], self.padding, strict=True)]
        padded = np.zeros((*x.shape[:2], *sizes), x.dtype)
        _cropped(padded, self.padding)[...] = x
        return padded


def _cropped(x: np.ndarray, margins: tuple[tuple[int, ...], ...]) -> np.ndarray:
    kept = [slice(before, size - after) for size, (before, after) in zip(x.shape[2:], margins, strict=True)]
    return x[(slice(None), slice(None), *kept)]


class ZeroPadding2D(ZeroPadding1D):
    _axes = 2


class ZeroPadding3D(ZeroPadding1D):
    _axes = 3


class Cropping1D(Spatial):
    _axes = 1

    def __init__(self, cropping: Any, data_format: str | None = None) -> None:
        super().__init__(data_format)
        self.cropping = self._margins("cropping", cropping)

    def _apply(self, x: np.ndarray) -> np.ndarray:
        if any([sum(margins) >= size for size, margins in zip(x.shape[2:], self.cropping, strict=True)]):
            raise ValueError(f"cropping by {self.cropping} leaves nothing of the sizes {x.shape[2:]}")
        return _cropped(x, self.cropping).copy()


class Cropping2D(Cropping1D):
    _axes = 2


class Cropping3D(Cropping1D):
    _axes = 3


class UpSampling1D(Spatial):
    _axes = 1

    def __init__(self, size: Any, data_format: str | None = None, interpolation: str = "nearest") -> None:
        super().__init__(data_format)
        self.size = for_each_axis("size", size, self._axes)
        self.interpolation = one_of("interpolation", interpolation, "nearest", "bilinear")

    def _apply(self, x: np.ndarray) -> np.ndarray:
        return nn.interpolate(x, scale_factor=self.size, mode=self.interpolation)


class UpSampling2D(UpSampling1D):
    _axes = 2


class UpSampling3D(UpSampling1D):
    _axes = 3
