"""The discrete cosine and sine transforms.

Each sums `2 * x[n] * cos(pi * (k + a) * (n + b) / m)`, or the sine, and so is part of a Fourier transform of `2 * m`
points. A sample at which `n + b` is 0 or `m` lies on a mirror, and counts half.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.fft

from lantern.compiler.library.numpy import fft
from lantern.compiler.library.numpy.operands import axis_of, setting
from lantern.compiler.library.scipy.limits import in_any_order
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.outputs import throw
from lantern.compiler.stage.real_only import admit_complex
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import is_number

# By type: `a`, `b`, and `m` less the length.
_COSINES = (0, 0, -1), (0, 0.5, 0), (0.5, 0, 0), (0.5, 0.5, 0)
_SINES = (1, 1, 1), (1, 0.5, 0), (0.5, 1, 0), (0.5, 0.5, 0)


@declare()
def _offsets(kind: Any, is_sine: bool, is_inverse: bool) -> Any:
    if static(kind, "`type`") not in (1, 2, 3, 4):
        throw(ValueError, "the type of the transform must be 1, 2, 3 or 4")
    a, b, excess = (_SINES if is_sine else _COSINES)[int(kind) - 1]
    return (b, a, excess) if is_inverse else (a, b, excess)


@declare(compiled=True)
def _of_reals(x: Any, offsets: Any, is_sine: bool, is_orthogonal: Any) -> Any:
    """Along the last axis."""
    (a, b, excess), count = offsets, x.shape[-1]
    m, k = count + excess, np.arange(count)
    x = x * np.where((k + b == 0) | (k + b == m), np.sqrt(2.0) if is_orthogonal else 1.0, 2.0)
    if a == 0.5:
        terms = fft.fft(x * np.exp(-0.5j * np.pi / m * k), 2 * m)[..., :count]
    else:
        terms = fft.rfft(x, 2 * m)[..., a : a + count]
    terms = terms * np.exp(-1j * np.pi * b / m * (k + a))
    found = -terms.imag if is_sine else terms.real
    return found * np.where((k + a == 0) | (k + a == m), np.sqrt(0.5) if is_orthogonal else 1.0, 1.0)


@declare(compiled=True, split="arrays")
def along_an_axis(x: Any, kind: Any, n: Any, axis: Any, norm: Any, orthogonalize: Any, form: Any) -> Any:
    """`form` says whether it is of sines, whether it is the inverse, and which `norm` divides by the whole length."""
    x, (is_sine, is_inverse, dividing) = np.asarray(x), form
    if not -x.ndim <= axis < x.ndim:
        raise IndexError("the axis is out of range")
    if setting(norm, "`norm`") not in (None, "backward", "ortho", "forward"):
        raise ValueError("`norm` must be 'backward', 'ortho' or 'forward'")
    offsets, axis, dtype = _offsets(kind, is_sine, is_inverse), axis_of(axis, x.ndim), np.result_type(x.dtype, 1.0)
    count, x = x.shape[axis] if n is None else n, np.moveaxis(x, axis, -1)
    if count < 1:
        raise ValueError(f"a transform cannot have {count} points")
    if count + offsets[2] == 0:
        raise RuntimeError("a cosine transform of type 1 needs two points")
    if n is not None:
        x, given = np.zeros((*x.shape[:-1], count), dtype), x[..., :count]
        x[..., : given.shape[-1]] = given
    is_orthogonal = norm == "ortho" if orthogonalize is None else orthogonalize
    found = _of_reals(x.real, offsets, is_sine, is_orthogonal)
    if np.iscomplexobj(x):
        found = found + 1j * _of_reals(x.imag, offsets, is_sine, is_orthogonal)
    length = 2.0 * (count + offsets[2])
    divisor = np.sqrt(length) if norm == "ortho" else length if (norm or "backward") == dividing else 1.0
    return in_any_order(np.moveaxis(found / divisor, -1, axis).astype(dtype).copy())


@declare()
def along_axes(x: Any, kind: Any, s: Any, axes: Any, norm: Any, orthogonalize: Any, form: Any) -> Any:
    s, axes = ((each,) if is_number(each) else each for each in (s, axes))
    x = call(np.asarray, x)
    rank, sizes = call(np.ndim, x), None if s is None else static(tuple(items(s, "the shape")), "the shape")
    last = range(-(rank if sizes is None else len(sizes)), 0)
    axes = static(tuple(last if axes is None else items(axes, "`axes`")), "an axis")
    if not all(-rank <= axis < rank for axis in axes) or len({axis % rank for axis in axes}) < len(axes):
        throw(ValueError, "all axes must be unique, and within the dimensions of the input")
    if sizes is not None and len(sizes) != len(axes):
        throw(ValueError, "the shape must have one size for each axis")
    for n, axis in zip(sizes or [None] * len(axes), axes, strict=True):
        x = call(along_an_axis, x, kind, None if n == -1 else n, axis, norm, orthogonalize, form)
    return x


def _define(name: str) -> None:
    form = name.endswith("dst"), name.startswith("i"), "backward" if name.startswith("i") else "forward"
    single, several = getattr(scipy.fft, name), getattr(scipy.fft, f"{name}n")
    admit_complex(single, several)

    @declare(single)
    def transform(
        x: Any,
        type: Any = 2,
        n: Any = None,
        axis: Any = -1,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Any:
        return call(along_an_axis, x, type, n, axis, norm, orthogonalize, form)

    @declare(several)
    def transform_axes(
        x: Any,
        type: Any = 2,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        overwrite_x: Any = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Any:
        return along_axes(x, type, s, axes, norm, orthogonalize, form)


for _name in "dct", "idct", "dst", "idst":
    _define(_name)
