"""Uniform and normal numbers, integers and shuffles. A draw has derivatives with respect to its location and scale."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from lantern.compiler.library.numpy.flat import check_writeable
from lantern.compiler.library.numpy.operands import axis_of, dtype_of, operand, supported
from lantern.compiler.library.numpy.random.bits import fraction, position_up_to, up_to
from lantern.compiler.library.numpy.random.random_state import is_legacy
from lantern.compiler.library.numpy.random.standard import gaussian
from lantern.compiler.library.numpy.shapes import shape
from lantern.compiler.stage.outputs import throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import describe, is_number

GENERATORS = Generator, RandomState


@declare()
def _float_kind(dtype: Any) -> type:
    if (found := supported(dtype)).kind != "f":
        throw(TypeError, "Unsupported dtype {!r} for a draw of floats", found)
    return found.type


@declare(compiled=True)
def filled(draw: Callable[..., Any], generator: Any, size: Any, kind: Any = np.float64) -> Any:
    if size is None:
        return float(draw(generator, kind))
    made = np.empty(size, kind)
    flat = made.reshape(made.size)
    for index in range(len(flat)):
        flat[index] = draw(generator, kind)
    return made


@declare(method=(Generator, "random"), compiled=True)
def _random(generator: Any, /, size: Any = None, dtype: Any = np.float64) -> Any:
    return filled(fraction, generator, size, _float_kind(dtype))


@declare(method=(Generator, "standard_normal"), compiled=True)
def _standard_normal(generator: Any, /, size: Any = None, dtype: Any = np.float64) -> Any:
    return filled(gaussian, generator, size, _float_kind(dtype))


@declare(compiled=True)
def parameter(x: Any) -> Any:
    return np.asarray(x, np.float64) if np.ndim(x) else float(x)


@declare(compiled=True)
def size_for(size: Any, *parameters: Any) -> Any:
    """The shape of a draw with these parameters, or None for a single number."""
    common = np.broadcast_shapes(*[np.shape(x) for x in parameters])
    if not common:
        return size
    return common if size is None else np.broadcast_to(np.empty(common, bool), size).shape


@declare(compiled=True)
def _placed(draw: Callable[..., Any], generator: Any, location: Any, scale: Any, size: Any) -> Any:
    size = size_for(size, location, scale)
    drawn = location + scale * filled(draw, generator, size)
    return drawn if size is None else np.asarray(drawn)


@declare(compiled=True)
def is_negative(x: Any) -> Any:
    """NumPy counts -0.0 too."""
    return np.any(np.signbit(x) & ~np.isnan(x))


@declare(method=(GENERATORS, "uniform"), compiled=True)
def _uniform(generator: Any, /, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    low = parameter(low)
    width = parameter(high) - low
    if not np.all(np.isfinite(width)):
        raise OverflowError("high - low range exceeds valid bounds")
    if not is_legacy(generator) and is_negative(width):
        raise ValueError("high - low < 0")
    return _placed(fraction, generator, low, width, size)


@declare(method=(GENERATORS, "normal"), compiled=True)
def _normal(generator: Any, /, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    loc, scale = parameter(loc), parameter(scale)
    if is_negative(scale):
        raise ValueError("scale < 0")
    return _placed(gaussian, generator, loc, scale, size)


@declare()
def _integer_kind(dtype: Any, name: str) -> type:
    if (found := supported(dtype)).kind == "f":
        throw(TypeError, "Unsupported dtype {!r} for integers", found)
    if found.itemsize < 4:
        refuse(f"`{name}` with the dtype {found} is not supported", "use a dtype of 32 or 64 bits")
    return found.type


@declare()
def _check_bound(bound: Any, name: str) -> None:
    if not is_number(bound := operand(bound)) and bound.value.rank and not np.can_cast(dtype_of(bound), np.int64):
        refuse(f"a bound of `{name}` is {describe(bound)}", "convert it with `astype(np.int64)`")
    if type(bound) is int and bound > 2**63:
        refuse(f"the bound {bound} does not fit in the 64 bits that compiled code has", "use at most 2**63")


@declare(compiled=True)
def _bound(x: Any, name: str) -> Any:
    _check_bound(x, name)
    return np.asarray(x, np.int64) if np.ndim(x) else int(x)


@declare(compiled=True)
def _between(generator: Any, low: Any, high: Any) -> Any:
    """Both ends are included. Their difference may need all 64 bits."""
    start = np.int64(low).astype(np.uint64)
    return (start + up_to(generator, np.int64(high).astype(np.uint64) - start)).astype(np.int64)


@declare(method=(Generator, "integers"), compiled=True)
def _integers(
    generator: Any, /, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: Any = False
) -> Any:
    return whole_numbers(generator, low, high, size, dtype, endpoint)


@declare(compiled=True)
def whole_numbers(generator: Any, low: Any, high: Any, size: Any, dtype: Any, endpoint: Any) -> Any:
    name = "randint" if is_legacy(generator) else "integers"
    kind = _integer_kind(dtype, name)
    if size is not None and np.empty(size, bool).size == 0:
        return np.empty(size, kind)
    low, high = (0, _bound(low, name)) if high is None else (_bound(low, name), _bound(high, name))
    if np.any(low > high if endpoint else low >= high):
        raise ValueError("low > high" if endpoint else "low >= high")
    last = high - (not endpoint)
    if np.any(low < np.iinfo(kind).min) or (kind is not np.uint64 and np.any(last > np.iinfo(kind).max)):
        raise ValueError(f"a bound is out of bounds for {np.dtype(kind)}")
    size = size_for(size, low, last)
    if size is None:
        drawn = _between(generator, low, last)
        return int(drawn) if dtype is int else drawn.astype(kind)
    made = np.empty(size, kind)
    flat, lows, lasts = made.reshape(made.size), for_each_draw(low, made), for_each_draw(last, made)
    for index in range(len(flat)):
        flat[index] = _between(generator, lows[index], lasts[index]).astype(kind)
    return made


@declare(compiled=True)
def for_each_draw(bound: Any, made: Any) -> Any:
    return np.broadcast_to(bound, made.shape).flatten() if np.ndim(bound) else np.broadcast_to(bound, made.size)


@declare(compiled=True)
def _shuffle_items(generator: Any, items: Any) -> None:
    for last in range(len(items) - 1, 0, -1):
        other = position_up_to(generator, last)
        items[last], items[other] = items[other], items[last]


@declare(compiled=True)
def random_order(generator: Any, count: Any) -> Any:
    order = np.arange(count)
    _shuffle_items(generator, order)
    return order


@declare(method=(Generator, "permutation"), compiled=True)
def permutation(generator: Any, /, x: Any, axis: Any = 0) -> Any:
    if isinstance(x, (int, np.integer)):
        return random_order(generator, x)
    x = np.asarray(x)
    return x[(*_whole_axes_before(x, axis), random_order(generator, _length_along(x, axis)))]


@declare()
def _whole_axes_before(x: Any, axis: Any) -> tuple[slice, ...]:
    return (slice(None),) * axis_of(axis, x.value.rank)


@declare()
def _length_along(x: Any, axis: Any) -> Any:
    return shape(x)[axis_of(axis, x.value.rank)]


@declare()
def _refuse_to_shuffle(x: Any) -> None:
    refuse(f"`shuffle` of {describe(x)} is not supported", "shuffle a list or an array")


@declare(method=(Generator, "shuffle"), compiled=True)
def shuffle(generator: Any, /, x: Any, axis: Any = 0) -> None:
    len(x)  # NumPy raises TypeError for what has no length, before it looks at anything else
    if isinstance(x, np.ndarray):
        check_writeable(x)
        count = _length_along(x, axis)
        if x.size:
            x[...] = np.take(x, random_order(generator, count), axis)
    elif not isinstance(x, list):
        _refuse_to_shuffle(x)
    elif axis != 0:
        raise NotImplementedError("Axis argument is only supported on ndarray objects")
    else:
        _shuffle_items(generator, x)
