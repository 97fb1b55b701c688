"""The primitives of neural networks, as `lantern.nn` calls them. It has checked their shapes and dtypes.

Images have their channels first here, as users have them. `optimise.channels_last` cancels the transposes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import ZERO, Value, constant
from lantern.compiler.ir.types import FLOAT
from lantern.compiler.library.numpy.operands import array_rule, result, sizes_of, tensor
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.ops import attention, gates, memory, normalization, windows
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.tuned import absent
from lantern.compiler.ops.views import part_at, transpose
from lantern.compiler.stage.nesting import nesting
from lantern.compiler.stage.target import current_target
from lantern.compiler.stage.values import NDArray, is_static

Pair = tuple[Any, Any]


def _channels_last(x: NDArray) -> Value:
    return transpose(tensor(x), (0, 2, 3, 1))


def _channels_first(x: Value) -> NDArray:
    return result(transpose(x, (0, 3, 1, 2)))


def _by_axis(*pairs: Pair) -> Sequence[Value]:
    return [as_int(pair[axis]) for axis in range(2) for pair in pairs]


@array_rule
def convolve(x: NDArray, weight: NDArray, sizes: Pair, stride: Pair, padding: Pair, dilation: Pair, groups: Any) -> Any:
    """`padding` is what comes before each axis. What comes after it follows from the `sizes` of the output."""
    images, filters = _channels_last(x), tensor(weight)
    shape = shape_of(images)[0], *sizes_of(sizes), shape_of(filters)[0]
    geometry = *_by_axis(stride, padding, dilation), as_int(groups)
    return _channels_first(windows.convolve.of(images, filters, shape, geometry))


@array_rule
def convolve_back(
    y: NDArray, weight: NDArray, sizes: Pair, stride: Pair, padding: Pair, dilation: Pair, groups: Any
) -> Any:
    """The adjoint of `convolve` for an input of these `sizes`."""
    images, filters = _channels_last(y), tensor(weight)
    shape = shape_of(images)[0], *sizes_of(sizes), ew.multiply(shape_of(filters)[1], as_int(groups))
    geometry = *_by_axis(stride, padding, dilation), as_int(groups)
    return _channels_first(windows.CONVOLUTIONS[windows.INPUT].of(filters, images, shape, geometry))


@array_rule
def repeat_pixels(x: NDArray, sizes: Pair) -> Any:
    """Each of the `sizes` is a multiple of the image's own."""
    images = _channels_last(x)
    batch, *given, channels = shape_of(images)
    taps = [ew.floor_divide(size, own) for size, own in zip(sizes_of(sizes), given, strict=True)]
    settings = *(each for count in taps for each in (count, ZERO, constant(1))), *taps
    return _channels_first(
        windows.unpool(images, absent(images.dtype, 4), batch, *sizes_of(sizes), channels, *settings)
    )


@array_rule
def pool(x: NDArray, takes_maximum: bool, sizes: Pair, taps: Pair, stride: Pair, padding: Pair, dilation: Pair) -> Any:
    """The maximum or the sum of each window. With no taps, the windows share the input out evenly."""
    images = _channels_last(x)
    batch, _, _, channels = shape_of(images)
    keys = images if takes_maximum else absent(images.dtype, 4)
    settings = *_by_axis(stride, padding, dilation), *sizes_of(taps)
    return _channels_first(windows.pool(images, keys, batch, *sizes_of(sizes), channels, *settings))


def _is_at_most_a_gradient() -> bool:
    return nesting().levels <= 1 and not nesting().forward_levels


@array_rule
def may_attend_by_kernel() -> bool:
    return _is_at_most_a_gradient() and current_target().has_attention


@array_rule
def attend(
    query: NDArray, key: NDArray, value: NDArray, mask: Any, scale: Any, is_causal: bool, dropout: Any, position: Any
) -> Any:
    """`mask` and `position` may be None."""
    q, k, v = map(tensor, (query, key, value))
    if nesting().levels and not is_static(scale):  # the kernel has no derivative for it
        q, scale = ew.multiply(q, tensor(scale, q.dtype)), 1.0
    batch, heads, length, _ = shape_of(q)
    start = constant(0, np.dtype(np.uint64)) if position is None else tensor(position)
    settings = tensor(scale, FLOAT), constant(int(bool(is_causal))), ew.stop_gradient(tensor(dropout, FLOAT)), start
    added = absent(q.dtype, 4) if mask is None else tensor(mask)
    mixed = attention.attend(q, k, v, added, batch, length, heads, shape_of(v)[3], *settings)
    return result(transpose(mixed, attention.HEADS_AND_LENGTH_SWAPPED))


@array_rule
def may_normalize_by_kernel() -> bool:
    """The kernel would see only one worker's images."""
    return _is_at_most_a_gradient() and not current_target().is_distributed


@array_rule
def normalize(x: NDArray, weight: NDArray, bias: NDArray, epsilon: Any) -> tuple[Any, Any, Any]:
    """The result, and the batch's mean and biased variance, which have no derivative."""
    images = _channels_last(x)
    sizes = shape_of(images)
    moments = normalization.moments(images, constant(2), sizes[3])
    given = images, moments, tensor(weight), tensor(bias), absent(images.dtype, 4)
    y = normalization.normalize(*given, *sizes, ew.stop_gradient(tensor(epsilon, FLOAT)), ZERO)
    mean, variance = (result(ew.stop_gradient(part_at(moments, [constant(row)]))) for row in range(2))
    return _channels_first(y), mean, variance


@array_rule
def rectify(x: Any) -> Any:
    """Like `np.maximum(x, 0)`, but the slope at zero is zero, and the backward pass needs only the result."""
    return result(ew.rectify(tensor(x)), x)


@array_rule
def gelu(x: Any) -> Any:
    return result(gates.gelu(tensor(x)), x)


@array_rule
def silu(x: Any) -> Any:
    return result(gates.silu(tensor(x)), x)


@array_rule
def touched_rows(x: NDArray) -> Any:
    """Indices of rows, each once, outside which `x` is zero. They are few where the compiler can see to that."""
    return NDArray(memory.touched_rows(x.value))
