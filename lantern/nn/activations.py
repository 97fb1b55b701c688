"""Activations, each as a function and as a module.

Pieces are joined by `np.where`, never by `abs` or `maximum`. Derivatives of every order at a joint are then those of
one piece, which is right where the function is smooth, and is PyTorch's choice at a kink. Options go through `float`,
since a NumPy float64 would promote the result.
"""

from __future__ import annotations

import math
import operator

import numpy as np

from lantern.compiler.library import networks
from lantern.compiler.library.slopes import detached
from lantern.nn.compiling import entry_point, require_floats
from lantern.nn.module import Module
from lantern.nn.options import real

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_ROOT_TWO_OVER_PI = math.sqrt(2 / math.pi)


def _small_exponential(x: np.ndarray) -> np.ndarray:
    """`exp(-abs(x))`, which cannot overflow."""
    return np.exp(np.where(x < 0, x, -x))


def _excess(x: np.ndarray) -> np.ndarray:
    """How far softplus lies above the rectifier. `log1p` is not vectorised, so this adds back what `1 +` rounds off."""
    small = _small_exponential(x)
    total = 1 + small
    return np.log(total) + detached(small - (total - 1))


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.where(x < 0, 0, x) + _excess(x)


def _require_approximation(approximate: str) -> None:
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")


@entry_point
def relu(x: np.ndarray) -> np.ndarray:
    """The rectifier, `max(x, 0)`, for each element. Its slope at 0 is 0."""
    return networks.rectify(x)


@entry_point
def relu6(x: np.ndarray) -> np.ndarray:
    """The rectifier capped at 6, `min(max(x, 0), 6)`, for each element."""
    require_floats("relu6", x)
    return hardtanh(x, 0.0, 6.0)


@entry_point
def leaky_relu(x: np.ndarray, negative_slope: float = 0.01) -> np.ndarray:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    require_floats("leaky_relu", x)
    return np.where(x > 0, x, x * float(negative_slope))


@entry_point
def elu(x: np.ndarray, alpha: float = 1.0) -> np.ndarray:
    """The exponential linear unit: `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    require_floats("elu", x)
    return np.where(x > 0, x, np.expm1(x) * float(alpha))


@entry_point
def selu(x: np.ndarray) -> np.ndarray:
    """The scaled exponential linear unit, about `1.0507 * elu(x, alpha=1.6733)`."""
    require_floats("selu", x)
    return _SELU_SCALE * elu(x, _SELU_ALPHA)


@entry_point
def gelu(x: np.ndarray, approximate: str = "none") -> np.ndarray:
    """`x` times the normal distribution function. `approximate="tanh"` is within 5e-4 of it."""
    require_floats("gelu", x)
    _require_approximation(approximate)
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(_ROOT_TWO_OVER_PI * (x + 0.044715 * x * x * x)))
    return networks.gelu(x)


@entry_point
def silu(x: np.ndarray) -> np.ndarray:
    """`x * sigmoid(x)`, also known as swish."""
    require_floats("silu", x)
    return networks.silu(x)


@entry_point
def mish(x: np.ndarray) -> np.ndarray:
    """`x * tanh(softplus(x))`, for each element."""
    require_floats("mish", x)
    return x * np.tanh(_softplus(x))


@entry_point
def sigmoid(x: np.ndarray) -> np.ndarray:
    """The logistic function, `1 / (1 + exp(-x))`, computed without overflow."""
    require_floats("sigmoid", x)
    small = _small_exponential(x)
    return np.where(x < 0, small, 1) / (1 + small)


@entry_point
def logsigmoid(x: np.ndarray) -> np.ndarray:
    """`log(sigmoid(x))`, which stays accurate where the sigmoid would round to 0 or 1."""
    require_floats("logsigmoid", x)
    return np.where(x < 0, x, 0) - _excess(x)


@entry_point
def tanh(x: np.ndarray) -> np.ndarray:
    """The hyperbolic tangent of each element."""
    require_floats("tanh", x)
    return np.tanh(x)


@entry_point
def softplus(x: np.ndarray, beta: float = 1.0, threshold: float = 20.0) -> np.ndarray:
    """`log(1 + exp(beta * x)) / beta`, or just `x` where `beta * x` is past the threshold."""
    require_floats("softplus", x)
    scaled = x * float(beta)
    return np.where(scaled > threshold, x, _softplus(scaled) / float(beta))


@entry_point
def hardtanh(x: np.ndarray, min_val: float = -1.0, max_val: float = 1.0) -> np.ndarray:
    """`x` clipped to the range from `min_val` to `max_val`. Its slope at either bound is 0."""
    require_floats("hardtanh", x)
    low, high = float(min_val), float(max_val)
    if not low <= high:
        raise ValueError(f"hardtanh's min_val {low} must not be above its max_val {high}")
    return np.where(x <= low, low, np.where(x >= high, high, x))


@entry_point
def hardsigmoid(x: np.ndarray) -> np.ndarray:
    """`x / 6 + 0.5`, clipped to the range from 0 to 1."""
    require_floats("hardsigmoid", x)
    return (hardtanh(x, -3.0, 3.0) + 3) / 6


@entry_point
def hardswish(x: np.ndarray) -> np.ndarray:
    """`x * hardsigmoid(x)`, for each element."""
    require_floats("hardswish", x)
    return x * hardsigmoid(x)


def _below_maximum(name: str, x: np.ndarray, dim: int) -> np.ndarray:
    require_floats(name, x)
    return x - np.max(detached(x), dim, keepdims=True, initial=-np.inf)


@entry_point
def softmax(x: np.ndarray, dim: int = -1) -> np.ndarray:
    """`exp(x)` over its sum along `dim`, without overflow. Unlike in PyTorch, the default is always the last axis."""
    terms = np.exp(_below_maximum("softmax", x, dim))
    return terms / np.sum(terms, dim, keepdims=True)


@entry_point
def log_softmax(x: np.ndarray, dim: int = -1) -> np.ndarray:
    """`log(softmax(x, dim))`, which stays accurate where the softmax would round to 0."""
    shifted = _below_maximum("log_softmax", x, dim)
    return shifted - np.log(np.sum(np.exp(shifted), dim, keepdims=True))


class ReLU(Module):
    """`relu` as a layer: `max(x, 0)`."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return relu(x)


class ReLU6(Module):
    """`relu6` as a layer: `min(max(x, 0), 6)`."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return relu6(x)


class LeakyReLU(Module):
    """`leaky_relu` as a layer: `x` where it is positive, and `negative_slope * x` elsewhere."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        super().__init__()
        self.negative_slope = real("negative_slope", negative_slope, least=-np.inf)

    def forward(self, x: np.ndarray) -> np.ndarray:
        return leaky_relu(x, self.negative_slope)


class ELU(Module):
    """`elu` as a layer: `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = real("alpha", alpha, least=-np.inf)

    def forward(self, x: np.ndarray) -> np.ndarray:
        return elu(x, self.alpha)


class SELU(Module):
    """`selu` as a layer: about `1.0507 * elu(x, alpha=1.6733)`."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return selu(x)


class GELU(Module):
    """`gelu` as a layer: `x` times the normal distribution function. `approximate` is `"none"` or `"tanh"`."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        _require_approximation(approximate)
        self.approximate = approximate

    def forward(self, x: np.ndarray) -> np.ndarray:
        return gelu(x, self.approximate)


class SiLU(Module):
    """`silu` as a layer: `x * sigmoid(x)`."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return silu(x)


class Mish(Module):
    """`mish` as a layer: `x * tanh(softplus(x))`."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return mish(x)


class Sigmoid(Module):
    """`sigmoid` as a layer: `1 / (1 + exp(-x))`."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return sigmoid(x)


class LogSigmoid(Module):
    """`logsigmoid` as a layer: `log(sigmoid(x))`."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return logsigmoid(x)


class Tanh(Module):
    """`tanh` as a layer: the hyperbolic tangent of each element."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return tanh(x)


class Softplus(Module):
    """`softplus` as a layer: `log(1 + exp(beta * x)) / beta`, or just `x` where `beta * x` is past the threshold."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = real("beta", beta, least=-np.inf), real("threshold", threshold, least=-np.inf)

    def forward(self, x: np.ndarray) -> np.ndarray:
        return softplus(x, self.beta, self.threshold)


class Hardtanh(Module):
    """`hardtanh` as a layer: `x` clipped to the range from `min_val` to `max_val`."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0) -> None:
        super().__init__()
        self.min_val = real("min_val", min_val, least=-np.inf)
        self.max_val = real("max_val", max_val, least=self.min_val)

    def forward(self, x: np.ndarray) -> np.ndarray:
        return hardtanh(x, self.min_val, self.max_val)


class Hardsigmoid(Module):
    """`hardsigmoid` as a layer: `x / 6 + 0.5`, clipped to the range from 0 to 1."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return hardsigmoid(x)


class Hardswish(Module):
    """`hardswish` as a layer: `x * hardsigmoid(x)`."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return hardswish(x)


class _AlongAxis(Module):
    def __init__(self, dim: int = -1) -> None:
        super().__init__()
        self.dim = operator.index(dim)


class Softmax(_AlongAxis):
    """`softmax` as a layer: `exp(x)` over its sum along `dim`."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return softmax(x, self.dim)


class LogSoftmax(_AlongAxis):
    """`log_softmax` as a layer: the logarithm of the softmax along `dim`."""

    def forward(self, x: np.ndarray) -> np.ndarray:
        return log_softmax(x, self.dim)
