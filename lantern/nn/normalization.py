"""Batch normalisation, and the norms over the last axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lantern.compiler.library import networks
from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.slopes import detached
from lantern.nn.compiling import entry_point, require_dtype, require_floats
from lantern.nn.module import Module
from lantern.nn.options import Sizes, float_dtype, real, whole


def normalize_by(x: np.ndarray, mean: Any, variance: Any, weight: Any, bias: Any, eps: float) -> np.ndarray:
    """With given statistics for each channel, which is the second axis."""
    along_channels = (slice(None), *(None,) * (x.ndim - 2))
    scale = (1 if weight is None else weight) / np.sqrt(variance + eps)
    y = (x - mean[along_channels]) * scale[along_channels]
    return y if bias is None else y + bias[along_channels]


def normalize_batch(x: np.ndarray, weight: Any, bias: Any, eps: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With the batch's own mean and biased variance, which are also returned, without derivatives."""
    added = (slice(None), slice(None), *(None,) * (4 - x.ndim))
    images = x[added]
    if networks.may_normalize_by_kernel():
        y, mean, variance = networks.normalize(images, weight, bias, eps)
        return y[(slice(None), slice(None), *(0,) * (4 - x.ndim))], mean, variance
    mean = np.mean(images, (0, 2, 3))
    variance = np.mean(np.square(images - mean[:, None, None]), (0, 2, 3))
    return normalize_by(x, mean, variance, weight, bias, eps), detached(mean), detached(variance)


def _by_own_statistics(layer: str, x: np.ndarray, weight: Any, bias: Any, eps: float) -> tuple[Any, Any, Any]:
    if x.size < 2 * x.shape[1]:
        raise ValueError(
            f"{layer} needs more than one value for each channel while it trains, but its input has"
            f" the shape {x.shape}; call `.eval()`, or drop the last batch"
        )
    weight = np.ones(x.shape[1], x.dtype) if weight is None else weight
    bias = np.zeros(x.shape[1], x.dtype) if bias is None else bias
    if x.ndim <= 4:
        return normalize_batch(x, weight, bias, eps)
    y, mean, variance = normalize_batch(x.copy().reshape((*x.shape[:2], math.prod(x.shape[2:]))), weight, bias, eps)
    return y.copy().reshape(x.shape), mean, variance


def require_per_channel(layer: str, x: np.ndarray, *arrays: Any) -> None:
    for array in arrays:
        if array is not None:
            require_dtype(layer, x, array.dtype)
            if array.shape != (x.shape[1],):
                raise ValueError(f"{layer} is given {x.shape[1]} channels, but has an array of the shape {array.shape}")


def track(running_mean: Any, running_var: Any, mean: Any, variance: Any, count: int, rate: float) -> None:
    """`variance` is the biased one of so many values."""
    running_mean[...] = (1 - rate) * running_mean + rate * mean
    running_var[...] = (1 - rate) * running_var + rate * count / (count - 1) * variance


@entry_point
def batch_norm(
    input: np.ndarray,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> np.ndarray:
    """The batch norms as a function, for inputs shaped (batch, channels, ...).

    While `training`, it normalises by the batch's statistics, and updates the running ones in place unless they are
    `None`. Otherwise it normalises by the running ones.
    """
    require_floats("batch_norm", input)
    if input.ndim < 2:
        raise ValueError(f"batch_norm needs the channels second, but its input has the shape {input.shape}")
    require_per_channel("batch_norm", input, weight, bias, running_mean, running_var)
    if not setting(training, "training"):
        if running_mean is None or running_var is None:
            raise ValueError("batch_norm needs running_mean and running_var unless it is training")
        return normalize_by(input, running_mean, running_var, weight, bias, float(eps))
    y, mean, variance = _by_own_statistics("batch_norm", input, weight, bias, float(eps))
    if running_mean is not None:
        track(running_mean, running_var, mean, variance, input.size // input.shape[1], momentum)
    return y


class ChannelNorm(Module):
    """Has a weight, a bias and running statistics for each channel."""

    _optional = ("num_batches_tracked",)  # files from before PyTorch 0.4.1 have none
    weight: Any
    bias: Any
    running_mean: Any
    running_var: Any
    num_batches_tracked: Any

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        self.num_features, self.eps = whole("num_features", num_features), real("eps", eps)
        self.momentum = None if momentum is None else real("momentum", momentum, most=1.0)
        ones, zeros = np.ones(num_features, float_dtype(dtype)), np.zeros(num_features, dtype)
        self.weight, self.bias = (ones.copy(), zeros.copy()) if affine else (None, None)
        self.register_buffer("running_mean", zeros if track_running_stats else None)
        self.register_buffer("running_var", ones if track_running_stats else None)
        self.register_buffer("num_batches_tracked", np.zeros((), np.int64) if track_running_stats else None)


class _BatchNorm(ChannelNorm):
    _ranks: tuple[int, ...]

    def forward(self, x: np.ndarray) -> np.ndarray:
        layer, running = type(self).__name__, (self.running_mean, self.running_var)
        require_floats(layer, x)
        if x.ndim not in self._ranks or x.shape[1] != self.num_features:
            axes = " or ".join([str(rank) for rank in self._ranks])
            wanted = f"{axes} axes, with {self.num_features} channels second"
            raise ValueError(f"{layer} needs {wanted}, but its input has the shape {x.shape}")
        require_per_channel(layer, x, self.weight, self.bias, *running)
        if not self.training and self.running_mean is not None:
            return normalize_by(x, *running, self.weight, self.bias, self.eps)
        y, mean, variance = _by_own_statistics(layer, x, self.weight, self.bias, self.eps)
        if self.training and self.running_mean is not None:
            self.num_batches_tracked[...] += 1
            rate = 1 / int(self.num_batches_tracked) if self.momentum is None else self.momentum
            track(*running, mean, variance, x.size // x.shape[1], rate)
        return y


class BatchNorm1d(_BatchNorm):
    """Like `BatchNorm2d`, for inputs shaped (batch, channels) or (batch, channels, length)."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalises each channel over the whole batch, in inputs shaped (batch, channels, height, width).

    While training, it uses the batch's mean and variance, and moves `running_mean` and `running_var` towards them by
    the share `momentum`, or with `None` keeps their plain average. In eval mode it uses the running ones, if it tracks
    them. With `affine`, each channel then has a learnt `weight` and `bias`.
    """

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Like `BatchNorm2d`, for inputs shaped (batch, channels, depth, height, width)."""

    _ranks = (5,)


def _last_axes(layer: str, x: np.ndarray, normalized_shape: Sizes, *parameters: Any) -> tuple[int, ...]:
    require_floats(layer, x)
    shape = tuple(normalized_shape) if isinstance(normalized_shape, tuple | list) else (normalized_shape,)
    if x.shape[-len(shape) :] != shape:
        raise ValueError(f"{layer} needs a shape that ends in {shape}, but its input has {x.shape}")
    for array in parameters:
        if array is not None:
            require_dtype(layer, x, array.dtype)
            if array.shape != shape:
                raise ValueError(f"{layer} normalises over the shape {shape}, but has an array of {array.shape}")
    return tuple(range(-len(shape), 0))


def _scaled_to_one(x: np.ndarray, axes: tuple[int, ...], weight: Any, eps: float) -> np.ndarray:
    """Both factors of the result are cheap to compute again, so its gradient keeps neither."""
    scale = 1 / np.sqrt(np.mean(x * x, axes, keepdims=True) + float(eps))
    return x * (scale if weight is None else scale * weight)


@entry_point
def layer_norm(
    input: np.ndarray, normalized_shape: Sizes, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> np.ndarray:
    """`LayerNorm` as a function. `weight`, `bias` and the last axes of the input have the `normalized_shape`."""
    axes = _last_axes("LayerNorm", input, normalized_shape, weight, bias)
    y = _scaled_to_one(input - np.mean(input, axes, keepdims=True), axes, weight, eps)
    return y if bias is None else y + bias


@entry_point
def rms_norm(input: np.ndarray, normalized_shape: Sizes, weight: Any = None, eps: float | None = None) -> np.ndarray:
    """`RMSNorm` as a function. `weight` and the last axes of the input have the `normalized_shape`."""
    axes = _last_axes("RMSNorm", input, normalized_shape, weight)
    return _scaled_to_one(input, axes, weight, float(np.finfo(input.dtype).eps) if eps is None else eps)


@entry_point
def normalize(input: np.ndarray, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> np.ndarray:
    """Divides each vector along `dim` by its `p`-norm, or by `eps` if that is larger."""
    require_floats("normalize", input)
    return input / np.maximum(np.linalg.norm(input, setting(p, "p"), dim, keepdims=True), float(eps))


def _shape(normalized_shape: Sizes) -> tuple[int, ...]:
    sizes = normalized_shape if isinstance(normalized_shape, tuple | list) else [normalized_shape]
    return tuple(whole("normalized_shape", size) for size in sizes)


class LayerNorm(Module):
    """Normalises to a mean of 0 and a variance of 1 over the last axes, which must have the `normalized_shape`.

    With `elementwise_affine`, it then applies a learnt `weight` and `bias` of that shape.
    """

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.eps = _shape(normalized_shape), real("eps", eps)
        self.weight = np.ones(self.normalized_shape, float_dtype(dtype)) if elementwise_affine else None
        self.bias = np.zeros(self.normalized_shape, dtype) if elementwise_affine and bias else None

    def forward(self, x: np.ndarray) -> np.ndarray:
        return layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """Divides by the root of the mean square over the last axes, which must have the `normalized_shape`.

    With `elementwise_affine`, it then multiplies by a learnt `weight`. By default `eps` is the machine epsilon of the
    input's dtype.
    """

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        *,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        self.normalized_shape, self.eps = _shape(normalized_shape), None if eps is None else real("eps", eps)
        self.weight = np.ones(self.normalized_shape, float_dtype(dtype)) if elementwise_affine else None

    def forward(self, x: np.ndarray) -> np.ndarray:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)
