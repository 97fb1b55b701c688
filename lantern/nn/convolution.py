"""Convolutions along one, two and three axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library import networks
from lantern.nn.compiling import entry_point, require_dtype
from lantern.nn.module import Module
from lantern.nn.options import Sizes, for_each_axis, whole
from lantern.nn.randomness import weight_and_bias
from lantern.nn.sliding import as_images, as_volumes, each_axis, pair, reach, shaped_like, window_count

Axes = tuple[int, ...]


def require_weights(layer: str, x: np.ndarray, weight: np.ndarray, bias: Any, axes: int, outputs: int) -> None:
    require_dtype(layer, x, weight.dtype)
    if weight.ndim != axes + 2:
        raise ValueError(f"{layer} needs a weight with {axes + 2} axes, not of the shape {weight.shape}")
    if bias is not None:
        require_dtype(f"{layer}'s bias", x, bias.dtype)
        if bias.shape != (outputs,):
            raise ValueError(f"{layer} needs a bias for each of {outputs} channels, not of the shape {bias.shape}")


def with_bias(images: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
    return images if bias is None else images + bias[:, None, None]


def convolve(
    layer: str,
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray | None,
    stride: Axes,
    before: Axes,
    after: Axes,
    dilation: Axes,
    groups: int,
) -> np.ndarray:
    """Along up to three axes, with so much padding `before` and `after` each."""
    require_weights(layer, x, weight, bias, len(stride), len(weight))
    if weight.ndim == 5:
        return _convolve_volumes(layer, x, weight, bias, stride, before, after, dilation, groups)
    axes = weight.ndim - 2
    images, filters = as_images(layer, x, axes), weight[:, :, None] if axes == 1 else weight
    if images.shape[1] != weight.shape[1] * groups:
        raise ValueError(f"{layer} needs {weight.shape[1] * groups} channels, but its input has the shape {x.shape}")
    steps, starts, ends, gaps = pair(stride, 1), pair(before, 0), pair(after, 0), pair(dilation, 1)
    if min(*steps, *gaps, groups) < 1 or min(starts) < 0 or len(weight) % groups:
        raise ValueError(
            f"{layer} cannot have the stride {stride}, padding {before}, dilation {dilation} and {groups} groups"
        )
    height = window_count(layer, images.shape[2], starts[0], ends[0], reach(filters.shape[2], gaps[0]), steps[0])
    width = window_count(layer, images.shape[3], starts[1], ends[1], reach(filters.shape[3], gaps[1]), steps[1])
    y = networks.convolve(images, filters, (height, width), steps, starts, gaps, groups)
    return shaped_like(with_bias(y, bias), x, axes)


def _convolve_volumes(layer: str, x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None, *options: Any) -> Any:
    """Each slice of the output is an image, whose channels are the input's at each tap along the depth."""
    volumes, (step, before, after, gap) = as_volumes(layer, x), [option[0] for option in options[:4]]
    (batch, channels, depth, height, width), taps = volumes.shape, weight.shape[2]
    if channels != weight.shape[1] * options[4]:
        raise ValueError(
            f"{layer} needs {weight.shape[1] * options[4]} channels, but its input has the shape {x.shape}"
        )
    if min(step, gap) < 1 or before < 0:
        raise ValueError(f"{layer} cannot have the stride {options[0]}, padding {options[1]} and dilation {options[3]}")
    slices = window_count(layer, depth, before, after, reach(taps, gap), step)
    padded = np.zeros((batch, before + depth + after, height, width, channels), x.dtype)
    padded[:, before : before + depth] = volumes.transpose((0, 2, 3, 4, 1))
    stacked = np.empty((batch, slices, height, width, channels, taps), x.dtype)
    for tap in range(taps):
        stacked[..., tap] = padded[:, tap * gap :: step][:, :slices]
    images = stacked.reshape((batch * slices, height, width, channels * taps)).transpose((0, 3, 1, 2))
    filters = weight.copy().reshape((len(weight), weight.shape[1] * taps, *weight.shape[3:]))
    y = convolve(layer, images, filters, bias, *[option[1:] for option in options[:4]], options[4])  # type: ignore[call-arg]
    found = y.copy().reshape((batch, slices, *y.shape[1:])).swapaxes(1, 2).copy()
    return found[0] if x.ndim == 4 else found


def _padded(
    layer: str, x: np.ndarray, weight: np.ndarray, bias: Any, stride: Axes, padding: Any, dilation: Axes, groups: int
) -> np.ndarray:
    if not isinstance(padding, str):
        return convolve(layer, x, weight, bias, stride, padding, padding, dilation, groups)
    _require_named_padding(padding, stride)
    spans = [reach(taps, gap) for taps, gap in zip(weight.shape[2:], dilation, strict=False)]
    totals = [span - 1 if padding == "same" else 0 for span in spans]
    before, after = tuple([total // 2 for total in totals]), tuple([total - total // 2 for total in totals])
    return convolve(layer, x, weight, bias, stride, before, after, dilation, groups)


def _require_named_padding(padding: str, stride: Axes) -> None:
    if not (padding == "valid" or (padding == "same" and max(stride) == 1)):
        raise ValueError(f"padding must be numbers, 'valid', or with a stride of 1 'same', not {padding!r}")


def _function(name: str, axes: int) -> Any:
    def function(
        input: np.ndarray,
        weight: np.ndarray,
        bias: np.ndarray | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> np.ndarray:
        steps, gaps = each_axis(name, stride, axes), each_axis(name, dilation, axes)
        margins = padding if isinstance(padding, str) else each_axis(name, padding, axes)
        return _padded(name, input, weight, bias, steps, margins, gaps, groups)

    summary = f"`Conv{axes}d` as a function, with a `weight` of `(out_channels, in_channels // groups, *kernel_size)`."
    return entry_point(function, name, summary)


conv1d, conv2d, conv3d = (_function(f"conv{axes}d", axes) for axes in (1, 2, 3))


class _Convolution(Module):
    _axes: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels = whole("in_channels", in_channels), whole("out_channels", out_channels)
        self.kernel_size = for_each_axis("kernel_size", kernel_size, self._axes)
        self.stride = for_each_axis("stride", stride, self._axes)
        self.padding = padding if isinstance(padding, str) else for_each_axis("padding", padding, self._axes, least=0)
        self.dilation = for_each_axis("dilation", dilation, self._axes)
        self.groups = whole("groups", groups)
        if isinstance(padding, str):
            _require_named_padding(padding, self.stride)
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"{groups} groups do not divide {in_channels} input and {out_channels} output channels")
        shape = self.out_channels, self.in_channels // self.groups, *self.kernel_size
        self.weight, self.bias = weight_and_bias(shape, bias, dtype)

    def forward(self, x: np.ndarray) -> np.ndarray:
        layer = type(self).__name__
        return _padded(layer, x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)


class Conv1d(_Convolution):
    """Like `Conv2d`, for inputs shaped (batch, channels, length) or (channels, length)."""

    _axes = 1


class Conv2d(_Convolution):
    """A convolution of inputs shaped (batch, channels, height, width). The batch may be left out.

    As in PyTorch, the kernel is not flipped, and `weight` is shaped
    `(out_channels, in_channels // groups, *kernel_size)`. A size is one number, or one for each axis. `padding` may
    also be `"valid"`, or with a stride of 1 `"same"`. It pads only with zeros: there is no `padding_mode`.
    """

    _axes = 2


class Conv3d(_Convolution):
    """Like `Conv2d`, for inputs shaped (batch, channels, depth, height, width). The batch may be left out."""

    _axes = 3
