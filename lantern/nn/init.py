"""Fills arrays with first weights, in place and outside compiled code. Each function that fills one also returns it.

Random weights come from `generator`, an `np.random.Generator`, or else follow `lantern.manual_seed`. `fan_in` is the
size of a weight's second axis, and `fan_out` that of its first, each times the sizes of any further axes.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from lantern import arrays
from lantern.nn import randomness

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

Generator = np.random.Generator | None
_LINEAR = ("linear", "sigmoid", *(f"conv{kind}{axes}d" for kind in ("", "_transpose") for axes in (1, 2, 3)))
_GAINS = dict.fromkeys(_LINEAR, 1.0) | {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}
_LEAST_SHARE_TO_REDRAW = 0.3  # of a normal distribution. A narrower interval is drawn through the inverse function


def __dir__() -> list[str]:
    return __all__


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's standard deviation that makes up for an activation, such as `sqrt(2)` for `"relu"`.

    `param` is the slope of `"leaky_relu"`, by default 0.01.
    """
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"no gain is known for {nonlinearity!r}; use one of {', '.join([*_GAINS, 'leaky_relu'])}")
    return _GAINS[nonlinearity]


def _shape_of(tensor: Any, least_rank: int = 0) -> tuple[int, ...]:
    if not arrays.is_array(tensor):
        raise TypeError(f"first weights go into an array, such as `layer.weight`, not a {type(tensor).__name__}")
    if tensor.ndim < least_rank:
        raise ValueError(f"these first weights need at least {least_rank} axes, but the array has {tensor.shape}")
    return tensor.shape


def _filled(tensor: np.ndarray, values: Any) -> np.ndarray:
    tensor[...] = arrays.library_of(tensor).asarray(values)
    return tensor


def _source(tensor: np.ndarray, generator: Generator) -> np.random.Generator:
    _shape_of(tensor)  # which refuses what is no array
    if tensor.dtype.kind != "f":
        raise TypeError(f"random first weights need an array of floats, not {tensor.dtype}")
    return generator or randomness.generator()


def _fans(tensor: np.ndarray) -> dict[str, int]:
    outputs, inputs, *taps = _shape_of(tensor, 2)
    return {"fan_in": max(inputs * math.prod(taps), 1), "fan_out": max(outputs * math.prod(taps), 1)}


def constant_(tensor: np.ndarray, val: float) -> np.ndarray:
    """Fill the array with `val`."""
    return _filled(tensor, np.broadcast_to(val, _shape_of(tensor)))


def zeros_(tensor: np.ndarray) -> np.ndarray:
    """Fill the array with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: np.ndarray) -> np.ndarray:
    """Fill the array with ones."""
    return constant_(tensor, 1)


def eye_(tensor: np.ndarray) -> np.ndarray:
    """Fill a matrix with ones on its diagonal and zeros elsewhere. It need not be square."""
    if len(shape := _shape_of(tensor)) != 2:
        raise ValueError(f"eye_ needs 2 axes, but the array has the shape {shape}")
    return _filled(tensor, np.eye(shape[0], shape[1]))


def dirac_(tensor: np.ndarray, groups: int = 1) -> np.ndarray:
    """Fill a convolution's weight with filters that pass on as many channels as they can, unchanged."""
    outputs, inputs, *taps = _shape_of(tensor, 3)
    if outputs % groups:
        raise ValueError(f"{groups} groups do not divide {outputs} output channels")
    filters = np.zeros(tensor.shape)
    centres: Any = ..., *(size // 2 for size in taps)
    filters[centres] = np.tile(np.eye(outputs // groups, inputs), (groups, 1))
    return _filled(tensor, filters)


def uniform_(tensor: np.ndarray, a: float = 0.0, b: float = 1.0, generator: Generator = None) -> np.ndarray:
    """Fill the array from the uniform distribution between `a` and `b`."""
    return _filled(tensor, _source(tensor, generator).uniform(a, b, tensor.shape))


def normal_(tensor: np.ndarray, mean: float = 0.0, std: float = 1.0, generator: Generator = None) -> np.ndarray:
    """Fill the array from the normal distribution with this mean and standard deviation."""
    return _filled(tensor, _source(tensor, generator).normal(mean, std, tensor.shape))


def trunc_normal_(
    tensor: np.ndarray,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator = None,
) -> np.ndarray:
    """Fill the array from a normal distribution that is cut off at `a` and `b`.

    The bounds are values, and not numbers of standard deviations.
    """
    source, curve = _source(tensor, generator), NormalDist(mean, std)
    if not (low := curve.cdf(a)) < (high := curve.cdf(b)):
        raise ValueError(f"a normal distribution of {mean} ± {std} has no weight to speak of between {a} and {b}")
    if high - low < _LEAST_SHARE_TO_REDRAW:
        shares = np.clip(source.uniform(low, high, tensor.shape), math.ulp(0), math.nextafter(1, 0))
        return _filled(tensor, np.clip(np.vectorize(curve.inv_cdf, [float])(shares), a, b))
    drawn = source.normal(mean, std, tensor.shape)
    while count := np.count_nonzero(outside := (drawn < a) | (drawn > b)):
        drawn[outside] = source.normal(mean, std, count)
    return _filled(tensor, drawn)


def _xavier_deviation(tensor: np.ndarray, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def xavier_uniform_(tensor: np.ndarray, gain: float = 1.0, generator: Generator = None) -> np.ndarray:
    """Fill a weight from a uniform distribution with the standard deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    bound = math.sqrt(3) * _xavier_deviation(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: np.ndarray, gain: float = 1.0, generator: Generator = None) -> np.ndarray:
    """Fill a weight from a normal distribution with the standard deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    return normal_(tensor, 0.0, _xavier_deviation(tensor, gain), generator)


def _kaiming_deviation(tensor: np.ndarray, a: float, mode: str, nonlinearity: str) -> float:
    if mode not in (fans := _fans(tensor)):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return calculate_gain(nonlinearity, a) / math.sqrt(fans[mode])


def kaiming_uniform_(
    tensor: np.ndarray,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator = None,
) -> np.ndarray:
    """Fill a weight from a uniform distribution with the standard deviation `gain / sqrt(fan)`.

    The gain is `calculate_gain(nonlinearity, a)`, and `mode` chooses `"fan_in"` or `"fan_out"`.
    """
    bound = math.sqrt(3) * _kaiming_deviation(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: np.ndarray,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator = None,
) -> np.ndarray:
    """Fill a weight from a normal distribution with the standard deviation `gain / sqrt(fan)`.

    The gain is `calculate_gain(nonlinearity, a)`, and `mode` chooses `"fan_in"` or `"fan_out"`.
    """
    return normal_(tensor, 0.0, _kaiming_deviation(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: np.ndarray, gain: float = 1.0, generator: Generator = None) -> np.ndarray:
    """Fill a weight with `gain` times a random matrix whose rows or columns are orthonormal.

    All axes but the first count as one.
    """
    rows, *others = _shape_of(tensor, 2)
    columns = math.prod(others)
    q, r = np.linalg.qr(_source(tensor, generator).standard_normal((max(rows, columns), min(rows, columns))))
    q = q * np.sign(np.diag(r))  # which makes it uniform
    return _filled(tensor, gain * (q.T if rows < columns else q).reshape(tensor.shape))
