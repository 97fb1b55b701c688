"""Transposed convolutions, which spread each input over a window of the output."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library import networks
from lantern.nn.compiling import entry_point
from lantern.nn.convolution import Axes, require_weights, with_bias
from lantern.nn.module import Module
from lantern.nn.options import Sizes, for_each_axis, whole
from lantern.nn.randomness import uniform
from lantern.nn.sliding import as_images, each_axis, pair, reach, shaped_like


def spread(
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
    """So much is cut off `before` and `after` each axis. A negative amount after it adds zeros."""
    require_weights(layer, x, weight, bias, len(stride), weight.shape[1] * groups)
    axes = weight.ndim - 2
    images, filters = as_images(layer, x, axes), weight[:, :, None] if axes == 1 else weight
    if images.shape[1] != len(weight):
        raise ValueError(f"{layer} needs {len(weight)} channels, but its input has the shape {x.shape}")
    steps, starts, ends, gaps = pair(stride, 1), pair(before, 0), pair(after, 0), pair(dilation, 1)
    if min(*steps, *gaps, groups) < 1 or min(starts) < 0 or len(weight) % groups:
        raise ValueError(
            f"{layer} cannot have the stride {stride}, padding {before}, dilation {dilation} and {groups} groups"
        )
    height, width = [
        (images.shape[2 + n] - 1) * steps[n] + reach(filters.shape[2 + n], gaps[n]) - starts[n] - ends[n]
        for n in (0, 1)
    ]
    if min(height, width, *images.shape[2:]) < 1:
        raise ValueError(f"{layer} has no output for an input of the shape {x.shape}, with the padding {before}")
    y = networks.convolve_back(images, filters, (height, width), steps, starts, gaps, groups)
    return shaped_like(with_bias(y, bias), x, axes)


def _transposed(
    layer: str, axes: int, x: np.ndarray, weight: np.ndarray, bias: Any, groups: int, *options: Sizes
) -> np.ndarray:
    stride, padding, added, dilation = [each_axis(layer, option, axes) for option in options]
    if not all([0 <= more < max(step, gap) for more, step, gap in zip(added, stride, dilation, strict=True)]):
        raise ValueError(f"{layer} needs an output_padding below its stride or dilation, not {added}")
    after = tuple([cut - more for cut, more in zip(padding, added, strict=True)])
    return spread(layer, x, weight, bias, stride, padding, after, dilation, groups)


def _function(name: str, axes: int) -> Any:
    def function(
        input: np.ndarray,
        weight: np.ndarray,
        bias: np.ndarray | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> np.ndarray:
        return _transposed(name, axes, input, weight, bias, groups, stride, padding, output_padding, dilation)

    shape = "(in_channels, out_channels // groups, *kernel_size)"
    return entry_point(function, name, f"`ConvTranspose{axes}d` as a function, with a `weight` of `{shape}`.")


conv_transpose1d, conv_transpose2d = _function("conv_transpose1d", 1), _function("conv_transpose2d", 2)


class _ConvTranspose(Module):
    _axes: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        *,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels = whole("in_channels", in_channels), whole("out_channels", out_channels)
        self.kernel_size = for_each_axis("kernel_size", kernel_size, self._axes)
        self.stride = for_each_axis("stride", stride, self._axes)
        self.padding = for_each_axis("padding", padding, self._axes, least=0)
        self.output_padding = for_each_axis("output_padding", output_padding, self._axes, least=0)
        self.groups, self.dilation = whole("groups", groups), for_each_axis("dilation", dilation, self._axes)
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"{groups} groups do not divide {in_channels} input and {out_channels} output channels")
        shape = self.in_channels, self.out_channels // self.groups, *self.kernel_size
        bound = float(np.prod(shape[1:])) ** -0.5
        self.weight, self.bias = uniform(shape, bound, dtype), uniform((out_channels,), bound, dtype) if bias else None

    def forward(self, x: np.ndarray, output_size: Sizes | None = None) -> np.ndarray:
        """Return the result, optionally at `output_size`, which then takes the place of `output_padding`.

        It must be one of the sizes that a convolution with this stride would take to that of `x`.
        """
        layer, axes, added = type(self).__name__, self._axes, self.output_padding
        if output_size is not None:
            wanted = each_axis(layer, output_size if isinstance(output_size, int) else output_size[-axes:], axes)
            spans = [reach(self.weight.shape[2 + n], self.dilation[n]) - 2 * self.padding[n] for n in range(axes)]
            added = tuple([wanted[n] - (x.shape[n - axes] - 1) * self.stride[n] - spans[n] for n in range(axes)])
            if not all([0 <= added[n] < self.stride[n] for n in range(axes)]):
                raise ValueError(f"{layer} cannot make the size {wanted} from an input of the shape {x.shape}")
        options = self.stride, self.padding, added, self.dilation
        return _transposed(layer, axes, x, self.weight, self.bias, self.groups, *options)


class ConvTranspose1d(_ConvTranspose):
    """Like `ConvTranspose2d`, for inputs shaped (batch, channels, length) or (channels, length)."""

    _axes = 1


class ConvTranspose2d(_ConvTranspose):
    """The transpose of a `Conv2d`, which enlarges inputs shaped (batch, channels, height, width) by the stride.

    `weight` is shaped `(in_channels, out_channels // groups, *kernel_size)`. An axis of size `n` becomes
    `(n - 1) * stride - 2 * padding + dilation * (kernel_size - 1) + output_padding + 1`. The batch may be left out.
    """

    _axes = 2
