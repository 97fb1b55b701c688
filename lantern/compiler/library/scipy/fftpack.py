"""`scipy.fftpack`, which is `scipy.fft` under older conventions. Its shifts and `fftfreq` are NumPy's own."""

from __future__ import annotations

import inspect
from typing import Any

import scipy.fft
from scipy import fftpack

from lantern.compiler.library.scipy.fft.cosines import along_an_axis, along_axes
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.real_only import admit_complex
from lantern.compiler.stage.rules import declare


def _define_along_an_axis(function: Any, twin: Any) -> None:
    admit_complex(function)

    @declare(function)
    def transform(x: Any, n: Any = None, axis: Any = -1, overwrite_x: Any = False) -> Any:
        return call(twin, x, n, axis)


def _define_along_axes(function: Any, twin: Any) -> None:
    usual = inspect.signature(function).parameters["axes"].default
    admit_complex(function)

    @declare(function)
    def transform(x: Any, shape: Any = None, axes: Any = usual, overwrite_x: Any = False) -> Any:
        return call(twin, x, shape, axes)


def _define_trigonometric(name: str) -> None:
    form = name.endswith("dst"), name.startswith("i"), "forward"  # these inverses do not divide by the length
    single, several = getattr(fftpack, name), getattr(fftpack, f"{name}n")
    admit_complex(single, several)

    @declare(single)
    def transform(
        x: Any, type: Any = 2, n: Any = None, axis: Any = -1, norm: Any = None, overwrite_x: Any = False
    ) -> Any:
        return call(along_an_axis, x, type, n, axis, norm, None, form)

    @declare(several)
    def transform_axes(
        x: Any, type: Any = 2, shape: Any = None, axes: Any = None, norm: Any = None, overwrite_x: Any = False
    ) -> Any:
        return along_axes(x, type, shape, axes, norm, None, form)


for _name in "fft", "ifft":
    _define_along_an_axis(getattr(fftpack, _name), getattr(scipy.fft, _name))
for _name in "fft2", "ifft2", "fftn", "ifftn":
    _define_along_axes(getattr(fftpack, _name), getattr(scipy.fft, _name))
for _name in "dct", "idct", "dst", "idst":
    _define_trigonometric(_name)
