"""`interpolate` and `Upsample`. Each mode but one works along one axis after another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lantern.compiler.library import networks
from lantern.nn.compiling import entry_point, is_certain, require_floats
from lantern.nn.module import Module
from lantern.nn.options import Sizes, real, whole
from lantern.nn.sliding import as_images, each_axis, pair, shaped_like

Factors = float | Sequence[float]
_NEAREST, _LINEAR = ("nearest", "nearest-exact"), ("linear", "bilinear", "trilinear")
_MODES = (*_NEAREST, *_LINEAR, "bicubic", "area")
_CUBIC = -0.75  # Keys's parameter


def _check_options(size: Any, scale_factor: Any, mode: str, align_corners: bool | None) -> None:
    if mode not in _MODES:
        raise ValueError(f"mode must be one of {_MODES}, not {mode!r}")
    if (size is None) == (scale_factor is None):
        raise ValueError("give either a size or a scale_factor")
    if align_corners is not None and mode in (*_NEAREST, "area"):
        raise ValueError(f"align_corners has no meaning in the mode {mode!r}")


@entry_point
def interpolate(
    input: np.ndarray,
    size: Sizes | None = None,
    scale_factor: Factors | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> np.ndarray:
    """Resize the one to three axes that follow the batch and the channels, to a `size` or by a `scale_factor`.

    `mode` is `"nearest"`, `"nearest-exact"` or `"area"`; `"linear"`, `"bilinear"` or `"trilinear"`, by the number of
    axes; or `"bicubic"`, for two. With `align_corners`, the first and last samples keep their places. There is no
    `antialias`.
    """
    require_floats("interpolate", input)
    _check_options(size, scale_factor, mode, align_corners)
    axes, given = input.ndim - 2, input.shape[2:]
    if not 1 <= axes <= 3 or (mode in _LINEAR and mode != _LINEAR[axes - 1]) or (mode == "bicubic" and axes != 2):
        raise ValueError(f"the mode {mode!r} does not fit an input of the shape {input.shape}")
    factors: Any = None if scale_factor is None else each_axis("interpolate", scale_factor, axes)
    wanted = size if factors is None else [math.floor(given[n] * factors[n]) for n in range(axes)]
    sizes = each_axis("interpolate", wanted, axes)
    if min(*sizes, *given) < 1:
        raise ValueError(f"interpolate cannot take the sizes {given} to {sizes}")
    is_whole = all([is_certain(sizes[n] % given[n] == 0) for n in range(axes)])
    if mode in _NEAREST and axes < 3 and is_whole and (factors is None or isinstance(sum(factors), int)):
        images = as_images("interpolate", input, axes)
        return shaped_like(networks.repeat_pixels(images, pair(sizes, 1)), input, axes)
    y = input
    for n in range(axes):
        step = given[n] / sizes[n] if factors is None or recompute_scale_factor else 1 / factors[n]
        # These are the cases in which PyTorch's CPU kernels drop a factor's fraction that adds no sample.
        is_small_image = mode == "nearest" and axes == 2 and sum(sizes) <= 128
        if (sizes[n] == given[n] and mode in _LINEAR) or (is_small_image and sizes[n] in (given[n], 2 * given[n])):
            step = given[n] / sizes[n]
        y = _resized(y, 2 + n, sizes[n], step, mode, bool(align_corners))
    return y


def _resized(x: np.ndarray, axis: int, size: int, step: float, mode: str, align_corners: bool) -> np.ndarray:
    """Positions are rounded as PyTorch rounds them, since that decides which sample is the nearest."""
    count, index = x.shape[axis], np.arange(size)
    if mode == "area":
        starts, stops = index * count // size, ((index + 1) * count + size - 1) // size
        total = np.zeros((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype)
        for offset in range(np.max(stops - starts)):
            total += np.where(_along(x, axis, starts + offset < stops), _samples(x, axis, starts + offset), 0)
        return total / _along(x, axis, (stops - starts).astype(x.dtype))
    if mode in _NEAREST:
        centres = index.astype(np.float32) + (0.5 if mode == "nearest-exact" else 0.0)
        return _samples(x, axis, (centres * np.float32(step)).astype(np.int64))
    if align_corners:
        places = index.astype(x.dtype) * ((count - 1) / max(size - 1, 1))
    else:
        places = (index.astype(x.dtype) + 0.5) * float(step) - 0.5
    places = places if mode == "bicubic" else np.maximum(places, 0)
    below, past = np.floor(places).astype(np.int64), _along(x, axis, places - np.floor(places))
    if mode != "bicubic":
        return _samples(x, axis, below) * (1 - past) + _samples(x, axis, below + 1) * past
    near = _samples(x, axis, below) * _near(past) + _samples(x, axis, below + 1) * _near(1 - past)
    return near + _samples(x, axis, below - 1) * _far(1 + past) + _samples(x, axis, below + 2) * _far(2 - past)


def _samples(x: np.ndarray, axis: int, index: np.ndarray) -> np.ndarray:
    return np.take(x, np.clip(index, 0, x.shape[axis] - 1), axis)


def _along(x: np.ndarray, axis: int, vector: np.ndarray) -> np.ndarray:
    return vector[(slice(None), *(None,) * (x.ndim - axis - 1))]


def _near(distance: np.ndarray) -> np.ndarray:
    return ((_CUBIC + 2) * distance - (_CUBIC + 3)) * distance * distance + 1


def _far(distance: np.ndarray) -> np.ndarray:
    return (((distance - 5) * distance + 8) * distance - 4) * _CUBIC


def _factor(value: Any) -> float:
    """A whole one is kept as an integer, which compiled code takes for a constant."""
    factor = real("scale_factor", value)
    return int(factor) if factor.is_integer() else factor


class Upsample(Module):
    """`interpolate` as a layer, for inputs shaped (batch, channels, ...). Give either `size` or `scale_factor`."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: Factors | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        _check_options(size, scale_factor, mode, align_corners)
        self.size: Any = None if size is None else _each(lambda x: whole("size", x), size)
        self.scale_factor: Any = None if scale_factor is None else _each(_factor, scale_factor)
        self.mode, self.align_corners, self.recompute_scale_factor = mode, align_corners, recompute_scale_factor

    def forward(self, x: np.ndarray) -> np.ndarray:
        return interpolate(x, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor)


def _each(convert: Any, value: Any) -> Any:
    return tuple(map(convert, value)) if isinstance(value, tuple | list) else convert(value)
