"""Layers that take a list of tensors."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from lantern.keras.layers.base import Layer, Mask, axes_of, floats
from lantern.keras.layers.norms import unit_vectors


def _aligned(inputs: Any) -> list[np.ndarray]:
    """One with fewer axes gets new ones after the batch."""
    rank = max([x.ndim for x in inputs])
    return [floats(x)[(slice(None), *(None,) * (rank - x.ndim))] for x in inputs]


class _Elementwise(Layer):
    def mask_after(self, x: Any, mask: Any) -> Mask:
        return None if any([each is None for each in mask]) else functools.reduce(np.logical_or, mask)


class Add(_Elementwise):
    def forward(self, inputs: Any) -> np.ndarray:
        return functools.reduce(np.add, _aligned(inputs))


class Subtract(_Elementwise):
    def forward(self, inputs: Any) -> np.ndarray:
        first, second = _aligned(inputs)
        return first - second


class Average(_Elementwise):
    def forward(self, inputs: Any) -> np.ndarray:
        return functools.reduce(np.add, _aligned(inputs)) / len(inputs)


class Multiply(_Elementwise):
    def forward(self, inputs: Any, mask: Any = None) -> np.ndarray:
        """A masked factor is left out, and the product of none is zero."""
        masks = (None,) * len(inputs) if mask is None else mask
        pairs = zip(_aligned(inputs), masks, strict=True)
        product = functools.reduce(
            np.multiply, [x if own is None else np.where(own[..., None], x, 1) for x, own in pairs]
        )
        counts = self.mask_after(inputs, masks)
        return product if counts is None else np.where(counts[..., None], product, 0)


class Maximum(_Elementwise):
    def _combined(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.maximum(a, b)

    def forward(self, inputs: Any, mask: Any = None) -> np.ndarray:
        """A masked operand is left out."""
        operands, masks = _aligned(inputs), (None,) * len(inputs) if mask is None else mask
        y, counts = operands[0], masks[0]
        for given, own in zip(operands[1:], masks[1:], strict=True):
            x = given if own is None else np.where(own[..., None], given, y)
            y = self._combined(y if counts is None else np.where(counts[..., None], y, x), x)
            counts = self.mask_after(None, (counts, own))
        return y


class Minimum(Maximum):
    def _combined(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.minimum(a, b)


class Concatenate(Layer):
    def __init__(self, axis: int = -1) -> None:
        super().__init__()
        self.axis = int(axis)

    def mask_after(self, x: Any, mask: Any) -> Mask:
        if all([each is None for each in mask]):
            return None
        pairs = zip(x, mask, strict=True)
        whole = [np.broadcast_to(True if own is None else own[..., None], part.shape) for part, own in pairs]
        return np.any(np.concatenate(whole, self.axis), -1)

    def forward(self, inputs: Any) -> np.ndarray:
        return np.concatenate([floats(x) for x in inputs], self.axis)


class Dot(Layer):
    def __init__(self, axes: Any, normalize: bool = False) -> None:
        super().__init__()
        self.axes, self.normalize = (axes_of(axes) * 2)[:2], bool(normalize)

    def forward(self, inputs: Any) -> np.ndarray:
        first, second = [np.moveaxis(floats(x), axis, -1) for x, axis in zip(inputs, self.axes, strict=True)]
        if self.normalize:
            first, second = unit_vectors(first, (-1,)), unit_vectors(second, (-1,))
        rows, columns = [x.copy().reshape((len(x), -1, x.shape[-1])) for x in (first, second)]
        shape = (*first.shape[:-1], *second.shape[1:-1])
        return (rows @ columns.swapaxes(1, 2)).reshape(shape if len(shape) > 1 else (*shape, 1))
