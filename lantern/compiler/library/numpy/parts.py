"""Real and imaginary parts."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.ir.types import part_dtype
from lantern.compiler.library.numpy.operands import ARRAYS, dtype_of, operand, tensor, view_of
from lantern.compiler.ops.pairs import parts
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, is_complex, number, python_type

# Unlike the ufunc, the methods do not copy real numbers.
declare(method=(ARRAYS, "conj", "conjugate"))(lambda a: call(np.conjugate, a) if is_complex(a) else a)
declare(np.iscomplexobj)(lambda x: dtype_of(operand(x)).kind == "c")
declare(np.isrealobj)(lambda x: dtype_of(operand(x)).kind != "c")


def _part(z: Any, side: int) -> Any:
    if isinstance(z, NDArray):
        return view_of(z, parts(z.value)[side])
    return number(parts(tensor(z))[side], float if python_type(z) is complex else part_dtype(dtype_of(z)).type)


@declare(np.real, attribute=((*ARRAYS, complex), "real"))
def _real(val: Any) -> Any:
    if is_complex(val := operand(val)):
        return _part(val, 0)
    return call(int, val) if python_type(val) is bool else val


@declare(np.imag, attribute=((*ARRAYS, int, float, complex), "imag"))
def _imag(val: Any) -> Any:
    if is_complex(val := operand(val)):
        return _part(val, 1)
    if not isinstance(val, NDArray):
        return 0 if python_type(val) is bool else python_type(val)(0)
    zeros = call(np.zeros_like, val)
    return NDArray(zeros.value, False, zeros.has_numpy_layout)


@declare(compiled=True)
def set_part(z: Any, name: str, value: Any) -> None:
    if name == "imag" and not np.iscomplexobj(z):
        raise TypeError("array does not have imaginary part to set")
    getattr(z, name)[...] = value


declare(method=(np.ndarray, "__set_real__"))(lambda z, value: call(set_part, z, "real", value))
declare(method=(np.ndarray, "__set_imag__"))(lambda z, value: call(set_part, z, "imag", value))


@declare(compiled=True)
def squared_magnitude(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if np.iscomplexobj(x) else x * x


@declare(np.real_if_close, compiled=True, split="arrays")
def _real_if_close(a: Any, tol: Any = 100) -> Any:
    a = np.asarray(a)
    if np.iscomplexobj(a) and np.all(np.abs(a.imag) < (np.finfo(a.dtype).eps * tol if tol > 1 else tol)):
        return a.real
    return a


@declare(np.isreal, compiled=True, split="arrays")
def _isreal(x: Any) -> Any:
    return np.imag(x) == 0


@declare(np.iscomplex, compiled=True, split="arrays")
def _iscomplex(x: Any) -> Any:
    return np.not_equal(np.imag(x), 0)


@declare(np.angle, compiled=True, split="arrays")
def _angle(z: Any, deg: Any = False) -> Any:
    z = np.asarray(z)
    angle = np.arctan2(z.imag if np.iscomplexobj(z) else 0, z.real)
    return angle * (180 / np.pi) if deg else angle
