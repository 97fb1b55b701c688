"""Real and imaginary parts, of numbers that are all real."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.operands import ARRAYS, as_array, dtype_of, operand
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, python_type

# Unlike the ufunc, the methods do not copy.
declare(method=(ARRAYS, "conj", "conjugate"))(lambda a: a)
declare(np.real_if_close)(lambda a, tol=100: as_array(a))
declare(np.iscomplexobj)(lambda x: dtype_of(operand(x)).kind == "c")
declare(np.isrealobj)(lambda x: dtype_of(operand(x)).kind != "c")


@declare(np.imag, attribute=(ARRAYS, "imag"))
def _imag(val: Any) -> Any:
    if not isinstance(val := operand(val), NDArray):
        return 0 if python_type(val) is bool else python_type(val)(0)
    zeros = call(np.zeros_like, val)
    return NDArray(zeros.value, False, zeros.has_numpy_layout)


@declare(np.isreal, compiled=True, split="arrays")
def _isreal(x: Any) -> Any:
    return np.imag(x) == 0


@declare(np.iscomplex, compiled=True, split="arrays")
def _iscomplex(x: Any) -> Any:
    return np.not_equal(np.imag(x), 0)


@declare(np.angle, compiled=True, split="arrays")
def _angle(z: Any, deg: Any = False) -> Any:
    angle = np.arctan2(0, np.asarray(z))
    return angle * (180 / np.pi) if deg else angle
