"""What convolution and pooling share. The kernels take batches of images, so other inputs get axes of length one."""

from __future__ import annotations

from typing import Any

import numpy as np


def as_images(layer: str, x: np.ndarray, axes: int) -> np.ndarray:
    if x.ndim != axes + 1 and x.ndim != axes + 2:
        wanted = "channels, length" if axes == 1 else "channels, height, width"
        raise ValueError(f"{layer} needs the shape (batch, {wanted}) or ({wanted}), but its input has {x.shape}")
    batch = x[None] if x.ndim == axes + 1 else x
    return batch[:, :, None] if axes == 1 else batch


def shaped_like(images: np.ndarray, x: np.ndarray, axes: int) -> np.ndarray:
    """Undoes `as_images`."""
    batch = images[:, :, 0] if axes == 1 else images
    return batch[0] if x.ndim == axes + 1 else batch


def pair(sizes: tuple[Any, ...], height: int) -> tuple[Any, Any]:
    return (height, sizes[0]) if len(sizes) == 1 else (sizes[0], sizes[1])


def reach(taps: int, dilation: int) -> int:
    return (taps - 1) * dilation + 1


def window_count(layer: str, size: int, before: int, after: int, span: int, stride: int, ceil: bool = False) -> int:
    """With `ceil`, a last window may stick out, unless it would start in the padding."""
    count = (size + before + after - span + (stride - 1 if ceil else 0)) // stride + 1
    if count < 1:
        raise ValueError(f"{layer} has a window of {span}, but its padded input is only {size + before + after} long")
    return count - 1 if ceil and (count - 1) * stride >= size + before else count


def each_axis(layer: str, option: Any, axes: int) -> tuple[Any, ...]:
    """An option of a function, which is one number or has one for each axis."""
    if not isinstance(option, tuple | list):
        return (option,) * axes
    if len(option) != axes:
        raise ValueError(f"{layer} needs one number or {axes} of them, not {len(option)}")
    return tuple([option[n] for n in range(axes)])


def as_volumes(layer: str, x: np.ndarray) -> np.ndarray:
    if x.ndim not in (4, 5):
        raise ValueError(f"{layer} needs the shape ([batch], channels, depth, height, width), but has {x.shape}")
    return x[None] if x.ndim == 4 else x
