"""Maximum, average and adaptive pooling."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library import networks
from lantern.compiler.library.numpy.operands import setting
from lantern.nn.compiling import entry_point, require_floats
from lantern.nn.module import Module
from lantern.nn.options import Sizes, for_each_axis, whole
from lantern.nn.sliding import as_images, as_volumes, each_axis, pair, reach, shaped_like, window_count

Axes = tuple[int, ...]
MAXIMUM, AVERAGE, AVERAGE_WITH_PADDING = "maximum", "average", "average with padding"
_NO_WINDOW = 1, 1, 0, 0, 1  # taps, stride, padding before and after, and dilation


def pool(
    layer: str,
    x: np.ndarray,
    kind: str,
    taps: Axes,
    stride: Axes,
    before: Axes,
    after: Axes,
    dilation: Axes,
    ceil: bool,
) -> np.ndarray:
    """Along up to three axes, with so much padding `before` and `after` each."""
    require_floats(layer, x)
    if len(taps) == 3:
        return _pool_volumes(layer, x, kind, ceil, (taps, stride, before, after, dilation))
    images = as_images(layer, x, len(taps))
    counts, steps, starts, ends, gaps = (
        pair(taps, 1),
        pair(stride, 1),
        pair(before, 0),
        pair(after, 0),
        pair(dilation, 1),
    )
    if min(*counts, *steps, *gaps) < 1:
        raise ValueError(f"{layer} cannot have the kernel size {taps}, stride {stride} and dilation {dilation}")
    height = window_count(layer, images.shape[2], starts[0], ends[0], reach(counts[0], gaps[0]), steps[0], ceil)
    width = window_count(layer, images.shape[3], starts[1], ends[1], reach(counts[1], gaps[1]), steps[1], ceil)
    y = networks.pool(images, kind == MAXIMUM, (height, width), counts, steps, starts, gaps)
    if kind != MAXIMUM:
        counted, offsets = images.shape[2:], starts
        if kind == AVERAGE_WITH_PADDING:
            counted, offsets = (counted[0] + starts[0] + ends[0], counted[1] + starts[1] + ends[1]), (0, 0)
        y = y / networks.pool(np.ones((1, 1, *counted), x.dtype), False, (height, width), counts, steps, offsets, gaps)
    return shaped_like(y, x, len(taps))


def _pool_volumes(layer: str, x: np.ndarray, kind: str, ceil: bool, options: tuple[Axes, ...]) -> np.ndarray:
    """Within each slice, and then along the depth."""
    batch, channels, depth, height, width = (volumes := as_volumes(layer, x)).shape
    taps, stride, before, after, dilation = [option[1:] for option in options]
    slices = volumes.copy().reshape((batch, channels * depth, height, width))
    y = pool(layer, slices, kind, taps, stride, before, after, dilation, ceil)
    taps, stride, before, after, dilation = [
        (each[0], across) for each, across in zip(options, _NO_WINDOW, strict=True)
    ]
    columns = y.copy().reshape((batch, channels, depth, y.shape[2] * y.shape[3]))
    z = pool(layer, columns, kind, taps, stride, before, after, dilation, ceil)
    return z.copy().reshape((*x.shape[:-3], z.shape[2], *y.shape[2:]))


def _pool_to(layer: str, x: np.ndarray, kind: str, output_size: tuple[int | None, ...]) -> np.ndarray:
    require_floats(layer, x)
    images, (height, width) = as_images(layer, x, len(output_size)), pair(output_size, 1)
    if images.shape[2] == 0 or images.shape[3] == 0:
        raise ValueError(f"{layer} has nothing to pool in an input of the shape {x.shape}")
    sizes = images.shape[2] if height is None else height, images.shape[3] if width is None else width
    if min(sizes) < 1:
        raise ValueError(f"{layer} cannot have the output size {sizes}")
    y = networks.pool(images, kind == MAXIMUM, sizes, (0, 0), (1, 1), (0, 0), (1, 1))
    if kind == AVERAGE:
        y = y / networks.pool(np.ones((1, 1, *images.shape[2:]), x.dtype), False, sizes, (0, 0), (1, 1), (0, 0), (1, 1))
    return shaped_like(y, x, len(output_size))


def _pool_as_asked(name: str, axes: int, x: np.ndarray, kind: str, ceil: bool, *options: Any) -> np.ndarray:
    given = options[0], options[0] if options[1] is None else options[1], *options[2:]
    taps, stride, padding, dilation = [each_axis(name, option, axes) for option in given]
    _require_half_padding(taps, padding)
    return pool(name, x, kind, taps, stride, padding, padding, dilation, ceil)


def _require_half_padding(taps: Axes, padding: Axes) -> None:
    if not all([0 <= 2 * each <= count for each, count in zip(padding, taps, strict=True)]):
        raise ValueError(f"padding must be at most half the kernel size {taps}, not {padding}")


def _max_function(name: str, axes: int) -> Any:
    def function(
        input: np.ndarray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
    ) -> np.ndarray:
        return _pool_as_asked(name, axes, input, MAXIMUM, ceil_mode, kernel_size, stride, padding, dilation)

    return entry_point(function, name, f"`MaxPool{axes}d` as a function: the maximum of each window.")


def _average_function(name: str, axes: int) -> Any:
    def function(
        input: np.ndarray,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> np.ndarray:
        kind = AVERAGE_WITH_PADDING if setting(count_include_pad, "count_include_pad") else AVERAGE
        return _pool_as_asked(name, axes, input, kind, ceil_mode, kernel_size, stride, padding, 1)

    return entry_point(function, name, f"`AvgPool{axes}d` as a function: the mean of each window.")


def _adaptive_function(word: str, kind: str, axes: int) -> Any:
    name = f"adaptive_{word}_pool{axes}d"

    def function(input: np.ndarray, output_size: int | tuple[int | None, ...] | None) -> np.ndarray:
        return _pool_to(name, input, kind, each_axis(name, output_size, axes))

    return entry_point(function, name, f"`Adaptive{word.title()}Pool{axes}d` as a function: pools to `output_size`.")


max_pool1d, max_pool2d, max_pool3d = (_max_function(f"max_pool{axes}d", axes) for axes in (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = (_average_function(f"avg_pool{axes}d", axes) for axes in (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d = (_adaptive_function("avg", AVERAGE, axes) for axes in (1, 2))
adaptive_max_pool1d, adaptive_max_pool2d = (_adaptive_function("max", MAXIMUM, axes) for axes in (1, 2))


class _Pooling(Module):
    _axes: int

    def __init__(self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, ceil_mode: bool) -> None:
        super().__init__()
        self.kernel_size = for_each_axis("kernel_size", kernel_size, self._axes)
        self.stride = self.kernel_size if stride is None else for_each_axis("stride", stride, self._axes)
        self.padding = for_each_axis("padding", padding, self._axes, least=0)
        self.ceil_mode = bool(ceil_mode)
        _require_half_padding(self.kernel_size, self.padding)

    def _pool(self, x: np.ndarray, kind: str, dilation: Axes) -> np.ndarray:
        layer, padding = type(self).__name__, self.padding
        return pool(layer, x, kind, self.kernel_size, self.stride, padding, padding, dilation, self.ceil_mode)


class _MaxPool(_Pooling):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation = for_each_axis("dilation", dilation, self._axes)

    def forward(self, x: np.ndarray) -> np.ndarray:
        return self._pool(x, MAXIMUM, self.dilation)


class _AvgPool(_Pooling):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = bool(count_include_pad)

    def forward(self, x: np.ndarray) -> np.ndarray:
        return self._pool(x, AVERAGE_WITH_PADDING if self.count_include_pad else AVERAGE, (1,) * self._axes)


class _AdaptivePool(Module):
    _axes: int
    _kind: str

    def __init__(self, output_size: int | tuple[int | None, ...] | None) -> None:
        super().__init__()
        sizes = output_size if isinstance(output_size, tuple | list) else [output_size] * self._axes
        if len(sizes) != self._axes:
            raise ValueError(f"output_size must be one number or {self._axes} of them, not {output_size!r}")
        self.output_size = tuple(None if size is None else whole("output_size", size) for size in sizes)

    def forward(self, x: np.ndarray) -> np.ndarray:
        return _pool_to(type(self).__name__, x, self._kind, self.output_size)


class MaxPool1d(_MaxPool):
    """Like `MaxPool2d`, for inputs shaped (batch, channels, length) or (channels, length)."""

    _axes = 1


class MaxPool2d(_MaxPool):
    """The maximum of each window of inputs shaped (batch, channels, height, width). The batch may be left out.

    `stride` defaults to `kernel_size`, and `padding` may be at most half of it. With `ceil_mode`, a last window may
    reach past the edge. The first of equal maxima gets the whole gradient. There is no `return_indices`.
    """

    _axes = 2


class MaxPool3d(_MaxPool):
    """Like `MaxPool2d`, for inputs shaped (batch, channels, depth, height, width). The batch may be left out."""

    _axes = 3


class AvgPool1d(_AvgPool):
    """Like `AvgPool2d`, for inputs shaped (batch, channels, length) or (channels, length)."""

    _axes = 1


class AvgPool2d(_AvgPool):
    """The mean of each window of inputs shaped (batch, channels, height, width). The batch may be left out.

    `stride`, `padding` and `ceil_mode` are as in `MaxPool2d`. With `count_include_pad`, the zeros of the padding count
    in the mean. There is no `divisor_override`.
    """

    _axes = 2


class AvgPool3d(_AvgPool):
    """Like `AvgPool2d`, for inputs shaped (batch, channels, depth, height, width). The batch may be left out."""

    _axes = 3


class AdaptiveAvgPool1d(_AdaptivePool):
    """Averages inputs shaped (batch, channels, length) over windows that make the length `output_size`."""

    _axes, _kind = 1, AVERAGE


class AdaptiveAvgPool2d(_AdaptivePool):
    """Averages inputs shaped (batch, channels, height, width) over windows that make the last axes `output_size`.

    That is one number or a pair, in which `None` keeps an axis as it is.
    """

    _axes, _kind = 2, AVERAGE


class AdaptiveMaxPool1d(_AdaptivePool):
    """Like `AdaptiveAvgPool1d`, but takes the maximum of each window. There is no `return_indices`."""

    _axes, _kind = 1, MAXIMUM


class AdaptiveMaxPool2d(_AdaptivePool):
    """Like `AdaptiveAvgPool2d`, but takes the maximum of each window. There is no `return_indices`."""

    _axes, _kind = 2, MAXIMUM
