"""Norms over the channels of one sample: `GroupNorm`, and `InstanceNorm`, in which each channel is a group."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.slopes import detached
from lantern.nn.compiling import entry_point, require_floats
from lantern.nn.module import Module
from lantern.nn.normalization import ChannelNorm, normalize_by, require_per_channel, track
from lantern.nn.options import float_dtype, real, whole


def _normalize_groups(x: np.ndarray, groups: int, weight: Any, bias: Any, eps: float) -> tuple[np.ndarray, Any, Any]:
    """Also gives each channel its group's mean and biased variance.

    Only the statistics are regrouped, so images keep the layout that the kernels gave them.
    """
    (batch, channels), space = x.shape[:2], tuple(range(2, x.ndim))
    spread = (..., *(None,) * len(space))

    def of_group(each: np.ndarray) -> np.ndarray:
        means = np.mean(each.copy().reshape((batch, groups, channels // groups)), 2, keepdims=True)
        return np.broadcast_to(means, (batch, groups, channels // groups)).copy().reshape((batch, channels))

    mean = of_group(np.mean(x, space))
    # The squares' derivative with respect to the mean sums to zero, and the last term restores the higher ones.
    centred, drift = x - detached(mean)[spread], mean - detached(mean)
    variance = of_group(np.mean(centred * centred, space)) - drift * drift
    scale = 1 / np.sqrt(variance + float(eps))
    scale = scale if weight is None else scale * weight
    shift = -drift * scale if bias is None else bias - drift * scale
    return centred * scale[spread] + shift[spread], mean, variance


def _group_norm(layer: str, x: np.ndarray, groups: int, weight: Any, bias: Any, eps: float) -> np.ndarray:
    require_floats(layer, x)
    if x.ndim < 2 or groups < 1 or x.shape[1] % groups:
        raise ValueError(f"{layer} needs channels second that {groups} groups divide, but its input has {x.shape}")
    require_per_channel(layer, x, weight, bias)
    return _normalize_groups(x, groups, weight, bias, eps)[0]


@entry_point
def group_norm(
    input: np.ndarray, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> np.ndarray:
    """`GroupNorm` as a function, for inputs shaped (batch, channels, ...). `weight` and `bias` go by channel."""
    return _group_norm("group_norm", input, num_groups, weight, bias, eps)


class GroupNorm(Module):
    """Normalises each group of channels of each sample, in inputs shaped (batch, channels, ...).

    `num_groups` must divide `num_channels`. With `affine`, each channel then has a learnt `weight` and `bias`.
    """

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True, *, dtype: Any = np.float32
    ) -> None:
        super().__init__()
        self.num_groups, self.num_channels = whole("num_groups", num_groups), whole("num_channels", num_channels)
        if num_channels % num_groups:
            raise ValueError(f"{num_groups} groups do not divide {num_channels} channels")
        self.eps = real("eps", eps)
        self.weight = np.ones(num_channels, float_dtype(dtype)) if affine else None
        self.bias = np.zeros(num_channels, dtype) if affine else None

    def forward(self, x: np.ndarray) -> np.ndarray:
        return _group_norm("GroupNorm", x, self.num_groups, self.weight, self.bias, self.eps)


def _instance_norm(
    layer: str, x: np.ndarray, running: tuple[Any, Any], weight: Any, bias: Any, own: bool, momentum: float, eps: float
) -> np.ndarray:
    require_floats(layer, x)
    count = math.prod(x.shape[2:])
    if x.ndim < 3 or (own and count < 2):
        raise ValueError(f"{layer} needs more than one value in each channel, but its input has the shape {x.shape}")
    require_per_channel(layer, x, weight, bias, *running)
    if not own:
        return normalize_by(x, *running, weight, bias, eps)
    y, mean, variance = _normalize_groups(x, x.shape[1], weight, bias, eps)
    if running[0] is not None:
        track(*running, np.mean(detached(mean), 0), np.mean(detached(variance), 0), count, momentum)
    return y


@entry_point
def instance_norm(
    input: np.ndarray,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> np.ndarray:
    """The instance norms as a function, for inputs shaped (batch, channels, ...).

    With `use_input_stats`, it updates any running statistics in place. Otherwise it normalises by them.
    """
    own = setting(use_input_stats, "use_input_stats")
    if not own and (running_mean is None or running_var is None):
        raise ValueError("instance_norm needs running_mean and running_var unless it is to use_input_stats")
    return _instance_norm("instance_norm", input, (running_mean, running_var), weight, bias, own, momentum, eps)


class _InstanceNorm(ChannelNorm):
    _axes: int

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        *,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, dtype=dtype)

    def forward(self, x: np.ndarray) -> np.ndarray:
        layer, is_single = type(self).__name__, x.ndim == self._axes + 1
        if not is_single and x.ndim != self._axes + 2:
            raise ValueError(f"{layer} needs {self._axes + 1} or {self._axes + 2} axes, but its input has {x.shape}")
        running, own = (self.running_mean, self.running_var), self.training or self.running_mean is None
        momentum = 0.0 if self.momentum is None else self.momentum
        y = _instance_norm(layer, x[None] if is_single else x, running, self.weight, self.bias, own, momentum, self.eps)
        return y[0] if is_single else y


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each sample, in inputs shaped (batch, channels, length)."""

    _axes = 1


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of each sample, in inputs shaped (batch, channels, height, width)."""

    _axes = 2


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of each sample, in inputs shaped (batch, channels, depth, height, width)."""

    _axes = 3
