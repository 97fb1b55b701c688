"""The Fourier transforms of `scipy.fft`, which are NumPy's with more options."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
import scipy.fft

from lantern.compiler.library.numpy import fft
from lantern.compiler.library.numpy.axes import along
from lantern.compiler.library.numpy.operands import axis_of
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.outputs import natively, throw
from lantern.compiler.stage.real_only import admit_complex
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import is_number


@declare(compiled=True, split="arrays")
def _fft(x: Any, n: Any, axis: Any, norm: Any) -> Any:
    """SciPy mirrors the half spectrum of real numbers, even its own ends, which shows in their angles."""
    x = np.asarray(x)
    if np.iscomplexobj(x):
        return fft.fft(x, n, axis, norm)
    half, axis = fft.rfft(x, n, axis, norm), axis_of(axis, x.ndim)
    count = x.shape[axis] if n is None else n
    first, inner = half[along(axis, slice(1))], half[along(axis, slice(1, (count + 1) // 2))]
    return np.concatenate((first.conj(), inner, half[along(axis, slice(None, 0, -1))].conj()), axis)


def _define_along_an_axis(function: Any, twin: Any) -> None:
    @declare(function)
    def transform(
        x: Any, n: Any = None, axis: Any = -1, norm: Any = None, overwrite_x: Any = False, workers: Any = None
    ) -> Any:
        return call(twin, x, n, axis, norm)


def _define_along_axes(function: Any, twin: Any) -> None:
    usual = inspect.signature(function).parameters["axes"].default

    @declare(function)
    def transform(
        x: Any, s: Any = None, axes: Any = usual, norm: Any = None, overwrite_x: Any = False, workers: Any = None
    ) -> Any:
        s, axes = ((each,) if is_number(each) else each for each in (s, axes))
        rank = call(np.ndim, x)
        chosen = static(tuple(items(axes, "`axes`")), "an axis") if axes is not None else ()
        if not all(-rank <= axis < rank for axis in chosen) or len({axis % rank for axis in chosen}) < len(chosen):
            throw(ValueError, "all axes must be unique, and within the dimensions of the input")
        return call(twin, x, s, axes, norm)


_define_along_an_axis(scipy.fft.fft, _fft)
for _name in "ifft", "rfft", "irfft", "hfft", "ihfft":
    _define_along_an_axis(getattr(scipy.fft, _name), getattr(fft, _name))
for _name in "fft", "ifft", "rfft", "irfft":
    for _end in "2n":
        _define_along_axes(getattr(scipy.fft, _name + _end), getattr(fft, f"{_name}n"))

declare(scipy.fft.fftfreq)(lambda n, d=1.0: call(fft.fftfreq, n, d))
declare(scipy.fft.rfftfreq)(lambda n, d=1.0: call(fft.rfftfreq, n, d))
declare(scipy.fft.fftshift)(lambda x, axes=None: call(fft.fftshift, x, axes))
declare(scipy.fft.ifftshift)(lambda x, axes=None: call(fft.ifftshift, x, axes))


@declare(scipy.fft.next_fast_len)
def _next_fast_len(target: Any, real: Any = False) -> Any:
    return natively(scipy.fft.next_fast_len, *static((target, real), "the length that `next_fast_len` is given"))


admit_complex(*(getattr(scipy.fft, name) for name in np.fft.__all__))
