"""`np.fft`."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import ONE, ZERO, constant
from lantern.compiler.ir.types import FLOAT
from lantern.compiler.library.numpy.axes import along
from lantern.compiler.library.numpy.operands import array_rule, axis_of, laid_out_like, setting, tensor
from lantern.compiler.library.python.arithmetic import as_int
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.fourier import fourier, fourier_of_reals, fourier_to_reals
from lantern.compiler.ops.memory import new
from lantern.compiler.ops.pairs import TWO, as_complex, as_pairs
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.views import product, reshape
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.outputs import throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.real_only import admit_complex
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.target import current_target
from lantern.compiler.stage.values import NDArray, is_complex


@array_rule
def _transformed(a: NDArray, n: Any, axis: int, is_inverse: bool, gives_reals: bool, norm: Any) -> Any:
    """`a` has just the terms that a transform of `n` points needs."""
    if not current_target().transforms_signals:
        refuse(
            "Fourier transforms are not supported on a GPU", "run this function on the CPU, or use `cupy.fft` outside"
        )
    if static(norm, "`norm`") not in (None, "backward", "ortho", "forward"):
        throw(ValueError, 'Invalid norm value {}; should be "backward", "ortho" or "forward".', norm)
    x, count = tensor(a), as_int(n)
    shape, scale = shape_of(x), constant(1, FLOAT)
    if norm == "ortho" or is_inverse != (norm == "forward"):
        scale = ew.divide(1, ew.cast(count, dtype=FLOAT))
        scale = ew.sqrt(scale) if norm == "ortho" else scale
    kernel = fourier_to_reals if gives_reals else fourier if is_complex(a) else fourier_of_reals
    length = ew.add(ew.floor_divide(count, 2), 1) if kernel is fourier_of_reals else count
    before, after = product(shape[:axis]), product(shape[axis + 1 :])
    given = reshape(as_pairs(x) if is_complex(a) else x, before, shape[axis], after, TWO if is_complex(a) else ONE)
    found = kernel(given, before, length, after, ONE if gives_reals else TWO, ONE if is_inverse else ZERO, scale)
    shape[axis] = length
    made = reshape(new(found), *shape) if gives_reals else as_complex(reshape(new(found), *shape, TWO))
    return laid_out_like(NDArray(made), a)


@declare(compiled=True)
def _length(a: Any, n: Any, axis: Any, is_half: bool) -> Any:
    if not -a.ndim <= axis < a.ndim:
        raise IndexError("the axis is out of range")
    n = n if n is not None else 2 * (a.shape[axis] - 1) if is_half else a.shape[axis]
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    return n


@declare(compiled=True)
def _fitted(a: Any, count: Any, axis: int, least: Any) -> Any:
    """Cut or padded with zeros, and in a dtype that holds `least` too."""
    dtype = np.result_type(a.dtype, least)
    if count <= a.shape[axis]:
        return np.asarray(a[along(axis, slice(count))], dtype)
    padded = np.zeros((*a.shape[:axis], count, *a.shape[axis + 1 :]), dtype)
    padded[along(axis, slice(a.shape[axis]))] = a
    return padded


@declare(compiled=True)
def _of_complex(a: Any, n: Any, axis: Any, norm: Any, is_inverse: bool) -> Any:
    a = np.asarray(a)
    count, axis = _length(a, n, axis, False), axis_of(axis, a.ndim)
    given = np.asarray(a, np.result_type(a.dtype, 1j)) if n is None else _fitted(a, count, axis, 1j)
    return _transformed(given, count, axis, is_inverse, False, norm)


@declare(np.fft.fft, compiled=True, split="arrays")
def fft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return _of_complex(a, n, axis, norm, False)


@declare(np.fft.ifft, compiled=True, split="arrays")
def ifft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return _of_complex(a, n, axis, norm, True)


@declare(np.fft.rfft, compiled=True, split="arrays")
def rfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    a = np.asarray(a)
    count, axis = _length(a, n, axis, False), axis_of(axis, a.ndim)
    if np.iscomplexobj(a):
        raise TypeError("rfft needs real numbers")
    given = np.asarray(a, np.result_type(a.dtype, 1.0)) if n is None else _fitted(a, count, axis, 1.0)
    return _transformed(given, count, axis, False, False, norm)


@declare(np.fft.irfft, compiled=True, split="arrays")
def irfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    a = np.asarray(a)
    count, axis = _length(a, n, axis, True), axis_of(axis, a.ndim)
    given = np.asarray(a, np.result_type(a.dtype, 1j)) if n is None else _fitted(a, count // 2 + 1, axis, 1j)
    return _transformed(given, count, axis, True, True, norm)


@declare()
def _opposite(norm: Any) -> Any:
    return {None: "forward", "backward": "forward", "forward": "backward"}.get(static(norm, "`norm`"), norm)


@declare(np.fft.hfft, compiled=True, split="arrays")
def hfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return irfft(np.asarray(a).conj(), n, axis, _opposite(norm))


@declare(np.fft.ihfft, compiled=True, split="arrays")
def ihfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return rfft(a, n, axis, _opposite(norm)).conj()


@declare()
def _steps(a: NDArray, s: Any, axes: Any) -> tuple[tuple[Any, int], ...]:
    """The number of points and the axis of each transform."""
    sizes = None if s is None else tuple(items(s, "`s`"))
    last = range(-(a.value.rank if sizes is None else len(sizes)), 0)
    axes = static(tuple(last if axes is None else items(axes, "`axes`")), "an axis")
    if sizes is not None and len(sizes) != len(axes):
        throw(ValueError, "Shape and axes have different lengths.")
    return tuple(zip(sizes or [None] * len(axes), axes, strict=True))


@declare(compiled=True)
def _in_turn(transform: Any, a: Any, steps: Any, norm: Any) -> Any:
    """The last step first. -1 points are all that there are."""
    if not steps:
        return a
    n, axis = steps[-1]
    n = a.shape[axis] if n is not None and n == -1 else n
    return _in_turn(transform, transform(a, n, axis, norm), steps[:-1], norm)


@declare(np.fft.fftn, compiled=True, split="arrays")
def fftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    a = np.asarray(a)
    return _in_turn(fft, a, _steps(a, s, axes), norm)


@declare(np.fft.ifftn, compiled=True, split="arrays")
def ifftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    a = np.asarray(a)
    return _in_turn(ifft, a, _steps(a, s, axes), norm)


@declare(np.fft.rfftn, compiled=True, split="arrays")
def rfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    a = np.asarray(a)
    steps = _steps(a, s, axes)
    return _in_turn(fft, _in_turn(rfft, a, (steps[-1],), norm), steps[:-1], norm)


@declare(np.fft.irfftn, compiled=True, split="arrays")
def irfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    a = np.asarray(a)
    steps = _steps(a, s, axes)
    return _in_turn(irfft, _in_turn(ifft, a, steps[:-1][::-1], norm), (steps[-1],), norm)


def _define_planar(function: Any, general: Any) -> None:
    @declare(function)
    def planar(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
        return call(general, a, s, axes, norm)


for _each in fftn, ifftn, rfftn, irfftn:
    _define_planar(getattr(np.fft, f"{_each.__name__[:-1]}2"), _each)


@declare(compiled=True)
def _frequency_step(n: Any, d: Any) -> Any:
    if not isinstance(n, (int, np.integer)):
        raise ValueError("n should be an integer")
    return 1.0 / (n * d)


@declare(np.fft.fftfreq, compiled=True, split="arrays")
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    step, terms = _frequency_step(n, d), np.zeros(n, int) + np.arange(n)
    return np.where(2 * terms < n, terms, terms - n) * step


@declare(np.fft.rfftfreq, compiled=True, split="arrays")
def rfftfreq(n: Any, d: Any = 1.0) -> Any:
    step = _frequency_step(n, d)
    return np.arange(n // 2 + 1) * step


@declare(compiled=True)
def _shifted(x: Any, axes: Any, sign: int) -> Any:
    x, axes = np.asarray(x), setting(tuple(axes) if isinstance(axes, list) else axes, "`axes`")
    axes = tuple(range(x.ndim)) if axes is None else axes if isinstance(axes, tuple) else (axes,)
    return np.roll(x, tuple([sign * (x.shape[axis] // 2) for axis in axes]), axes)


@declare(np.fft.fftshift, compiled=True, split="arrays")
def fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, 1)


@declare(np.fft.ifftshift, compiled=True, split="arrays")
def ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, -1)


admit_complex(*(getattr(np.fft, name) for name in np.fft.__all__))
