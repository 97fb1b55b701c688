"""Convolution and pooling."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.keras.layers.activations import Function
from lantern.keras.layers.base import Layer, Mask, Weight, floats, is_channels_last, one_of
from lantern.keras.layers.shapes import Spatial
from lantern.nn.convolution import Axes, convolve
from lantern.nn.options import for_each_axis, whole
from lantern.nn.pooling import AVERAGE, MAXIMUM, pool
from lantern.nn.sliding import reach
from lantern.nn.transposed import spread


def _padding(kind: str, x: np.ndarray, taps: Axes, strides: Axes, dilation: Axes) -> tuple[Axes, Axes]:
    """What comes before each axis, and what comes after."""
    totals = []
    for size, count, stride, gap in zip(x.shape[2:], taps, strides, dilation, strict=True):
        covered = (size - 1) // stride * stride + 1 if kind == "same" else size
        totals.append(0 if kind == "valid" else max(covered - size + reach(count, gap) - 1, 0))
    before = tuple([total if kind == "causal" else total // 2 for total in totals])
    return before, tuple([total - first for total, first in zip(totals, before, strict=True)])


def _as_filters(kernel: np.ndarray) -> np.ndarray:
    return np.moveaxis(kernel, (-1, -2), (0, 1))


class Conv1D(Spatial):
    _axes = 1
    kernel: np.ndarray
    bias: np.ndarray | None = None

    def __init__(
        self,
        kernel_size: Any,
        activation: Function,
        filters: int | None = None,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        groups: int = 1,
        use_bias: bool = True,
        depth_multiplier: int = 1,
        output_padding: Any = None,
    ) -> None:
        """It has the options of its subclasses too."""
        super().__init__(data_format)
        self.filters, self.groups = None if filters is None else whole("filters", filters), whole("groups", groups)
        self.kernel_size = for_each_axis("kernel_size", kernel_size, self._axes)
        self.strides = for_each_axis("strides", strides, self._axes)
        self.dilation_rate = for_each_axis("dilation_rate", dilation_rate, self._axes)
        self.padding, self.use_bias = one_of("padding", padding, "valid", "same", "causal"), bool(use_bias)
        self.depth_multiplier, self.activation = whole("depth_multiplier", depth_multiplier), activation
        given = output_padding is not None
        self.output_padding = for_each_axis("output_padding", output_padding, self._axes, least=0) if given else None

    def expected_weights(self) -> list[Weight]:
        return [*self._kernels(), *[Weight("bias", (self.filters,))] * self.use_bias]

    def _kernels(self) -> list[Weight]:
        return [Weight("kernel", (*self.kernel_size, None, self.filters))]

    def _apply(self, x: np.ndarray) -> np.ndarray:
        return self._convolve(x, _as_filters(self.kernel), self.bias, self.groups)

    def _convolve(self, x: np.ndarray, filters: np.ndarray, bias: Any, groups: int) -> np.ndarray:
        before, after = _padding(self.padding, x, filters.shape[2:], self.strides, self.dilation_rate)
        layer, x = type(self).__name__, floats(x, filters)
        return convolve(layer, x, filters, bias, self.strides, before, after, self.dilation_rate, groups)

    def _convolve_each_channel(self, x: np.ndarray, kernel: np.ndarray, bias: Any) -> np.ndarray:
        *taps, channels, multiplier = kernel.shape
        return self._convolve(x, _as_filters(kernel.copy().reshape((*taps, 1, channels * multiplier))), bias, channels)

    def _activated(self, y: np.ndarray) -> np.ndarray:
        return self.activation(y)


class Conv2D(Conv1D):
    _axes = 2


class Conv3D(Conv1D):
    _axes = 3


class DepthwiseConv1D(Conv1D):
    def _kernels(self) -> list[Weight]:
        return [Weight("kernel", (*self.kernel_size, None, self.depth_multiplier))]

    def _apply(self, x: np.ndarray) -> np.ndarray:
        return self._convolve_each_channel(x, self.kernel, self.bias)


class DepthwiseConv2D(DepthwiseConv1D):
    _axes = 2


class SeparableConv1D(Conv1D):
    depthwise_kernel: np.ndarray
    pointwise_kernel: np.ndarray

    def _kernels(self) -> list[Weight]:
        depthwise = Weight("depthwise_kernel", (*self.kernel_size, None, self.depth_multiplier))
        return [depthwise, Weight("pointwise_kernel", (*(1,) * self._axes, None, self.filters))]

    def _apply(self, x: np.ndarray) -> np.ndarray:
        y, zeros, ones = (
            self._convolve_each_channel(x, self.depthwise_kernel, None),
            (0,) * self._axes,
            (1,) * self._axes,
        )
        return convolve(
            type(self).__name__, y, _as_filters(self.pointwise_kernel), self.bias, ones, zeros, zeros, ones, 1
        )


class SeparableConv2D(SeparableConv1D):
    _axes = 2


class Conv1DTranspose(Conv1D):
    def _kernels(self) -> list[Weight]:
        return [Weight("kernel", (*self.kernel_size, self.filters, None))]

    def _apply(self, x: np.ndarray) -> np.ndarray:
        before, after = zip(*[self._cuts(axis) for axis in range(self._axes)], strict=True)
        layer, x, filters = type(self).__name__, floats(x, self.kernel), _as_filters(self.kernel)
        return spread(layer, x, filters, self.bias, self.strides, before, after, self.dilation_rate, 1)

    def _cuts(self, axis: int) -> tuple[int, int]:
        """What is cut off before the axis and after it."""
        span, stride = reach(self.kernel.shape[axis], self.dilation_rate[axis]), self.strides[axis]
        added = None if self.output_padding is None else self.output_padding[axis]
        if self.padding == "valid":
            return 0, min(span - stride, 0) if added is None else -added
        total = span - stride if added is None else span // 2 * 2 - added
        return max(total // 2, 0), total - max(total // 2, 0)


class Conv2DTranspose(Conv1DTranspose):
    _axes = 2


class MaxPooling1D(Spatial):
    _axes, _kind = 1, MAXIMUM

    def __init__(
        self, pool_size: Any, strides: Any = None, padding: str = "valid", data_format: str | None = None
    ) -> None:
        super().__init__(data_format)
        self.pool_size = for_each_axis("pool_size", pool_size, self._axes)
        self.strides = self.pool_size if strides is None else for_each_axis("strides", strides, self._axes)
        self.padding = one_of("padding", padding, "valid", "same")

    def _apply(self, x: np.ndarray) -> np.ndarray:
        ones = (1,) * self._axes
        before, after = _padding(self.padding, x, self.pool_size, self.strides, ones)
        return pool(type(self).__name__, x, self._kind, self.pool_size, self.strides, before, after, ones, False)


class MaxPooling2D(MaxPooling1D):
    _axes = 2


class MaxPooling3D(MaxPooling1D):
    _axes = 3


class AveragePooling1D(MaxPooling1D):
    _kind = AVERAGE


class AveragePooling2D(AveragePooling1D):
    _axes = 2


class AveragePooling3D(AveragePooling1D):
    _axes = 3


class _GlobalPooling(Layer):
    def __init__(self, data_format: str | None = None, keepdims: bool = False) -> None:
        super().__init__()
        self.is_channels_last, self.keepdims = is_channels_last(data_format), bool(keepdims)

    def _space(self, x: np.ndarray) -> tuple[int, ...]:
        return tuple(range(1, x.ndim - 1) if self.is_channels_last else range(2, x.ndim))


class GlobalMaxPooling1D(_GlobalPooling):
    def forward(self, inputs: np.ndarray) -> np.ndarray:
        return np.max(floats(inputs), self._space(inputs), keepdims=self.keepdims)


class GlobalMaxPooling2D(GlobalMaxPooling1D):
    pass


class GlobalMaxPooling3D(GlobalMaxPooling1D):
    pass


class GlobalAveragePooling2D(_GlobalPooling):
    def forward(self, inputs: np.ndarray) -> np.ndarray:
        return np.mean(floats(inputs), self._space(inputs), keepdims=self.keepdims)


class GlobalAveragePooling3D(GlobalAveragePooling2D):
    pass


class GlobalAveragePooling1D(_GlobalPooling):
    def forward(self, inputs: np.ndarray, mask: Mask = None) -> np.ndarray:
        x, axes = floats(inputs), self._space(inputs)
        if mask is None:
            return np.mean(x, axes, keepdims=self.keepdims)
        counts = np.expand_dims(mask, 2 if self.is_channels_last else 1) != 0
        totals = np.sum(np.where(counts, x, 0), axes, keepdims=self.keepdims)
        return totals / np.sum(counts.astype(x.dtype), axes, keepdims=self.keepdims)
