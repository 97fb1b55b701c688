"""As much of `np.matrix` as programs need to use the dense results of SciPy's sparse matrices."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lantern.compiler.library.numpy import operands
from lantern.compiler.stage.calls import call, is_numeric
from lantern.compiler.stage.containers import LibraryObject
from lantern.compiler.stage.objects import get_attribute
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, stands_for


class matrix:
    """Has the declarations, since `np.matrix` itself would inherit those of arrays."""


class _Matrix(LibraryObject):
    real_type = stands_for(np.matrix)

    def maker(self) -> Callable[..., Any]:
        return np.asmatrix


@declare()
def as_matrix(array: Any) -> LibraryObject:
    return _Matrix({"array": call(np.atleast_2d, array)}, cls=matrix, names=("array",))


@declare()
def plain_array(x: Any) -> Any:
    """Anything but a matrix stays as it is."""
    return x.load("array") if isinstance(x, _Matrix) else x


@declare(np.asmatrix, compiled=True, split="arrays")
def _viewed_as_matrix(data: Any, dtype: Any = None) -> Any:
    array = np.asarray(plain_array(data), dtype)
    if array.ndim > 2:
        operands.unsupported("an `np.matrix` is given more than two axes", "leave it an array")
    return as_matrix(array)


@declare(np.matrix, compiled=True, split="arrays")
def _new_matrix(data: Any, dtype: Any = None, copy: Any = True) -> Any:
    return _viewed_as_matrix(np.array(plain_array(data), dtype) if copy else data, dtype)


@declare(split="arrays")
def is_scalar(x: Any) -> bool:
    return is_numeric(x) or (isinstance(x, NDArray) and x.value.rank == 0)


@declare()
def is_array_like(x: Any) -> bool:
    return isinstance(x, _Matrix) or operands.is_array_like(x)


declare(attribute=(matrix, "A"), method=(matrix, "getA"))(lambda x: plain_array(x))
declare(attribute=(matrix, "A1"), method=(matrix, "getA1"), compiled=True)(lambda x: x.A.ravel())
declare(attribute=(matrix, "T"), method=(matrix, "transpose"), compiled=True)(lambda x: as_matrix(x.A.T))
declare(method=(matrix, "__len__"), compiled=True)(lambda x: len(x.A))
declare(method=(matrix, "__neg__"), compiled=True)(lambda x: as_matrix(-x.A))
declare(method=(matrix, "__abs__"), compiled=True)(lambda x: as_matrix(abs(x.A)))


declare(method=(matrix, "__pow__"), compiled=True)(lambda x, power: as_matrix(np.linalg.matrix_power(x.A, power)))
declare(method=(matrix, "dot"), compiled=True)(lambda x, other: x * other)


@declare(attribute=(matrix, "I"), compiled=True)
def _inverse(x: Any) -> Any:
    return as_matrix(np.linalg.inv(x.A) if x.shape[0] == x.shape[1] else np.linalg.pinv(x.A))


@declare(method=(matrix, "__setitem__"), compiled=True)
def _set_item(x: Any, key: Any, value: Any) -> None:
    x.A[plain_array(key)] = plain_array(value)


@declare(method=(matrix, "__getitem__"), compiled=True, split="arrays")
def _get_item(x: Any, key: Any) -> Any:
    found = x.A[plain_array(key)]
    if found.ndim > 2:
        operands.unsupported("an `np.matrix` is given a new axis", "convert it with `np.asarray` first")
    takes_column = found.ndim == 1 and isinstance(key, tuple) and len(key) > 1 and is_scalar(key[1])
    return found if found.ndim == 0 else as_matrix(found[:, None] if takes_column else found)


def _define_attribute(name: str) -> None:
    declare(attribute=(matrix, name))(lambda x: get_attribute(plain_array(x), name))


def _define_method(name: str) -> None:
    """One that gives a matrix wherever that of an array gives an array."""

    @declare(method=(matrix, name))
    def method(x: Any, /, *arguments: Any, **keywords: Any) -> Any:
        found = call(get_attribute(plain_array(x), name), *arguments, **keywords)
        if isinstance(found, NDArray) and found.value.rank > 2:
            refuse("an `np.matrix` is given more than two axes", "convert it with `np.asarray` first")
        return as_matrix(found) if isinstance(found, NDArray) else found


def _define_reduction(name: str) -> None:
    @declare(method=(matrix, name), compiled=True)
    def reduction(x: Any, axis: Any = None) -> Any:
        return getattr(x.A, name)() if axis is None else as_matrix(getattr(x.A, name)(axis, keepdims=True))


def _define_operator(name: str, function: Any, reflects: bool = True) -> None:
    @declare(method=(matrix, f"__{name}__"), compiled=True, split="arrays")
    def forward(x: Any, other: Any) -> Any:
        return as_matrix(function(x.A, plain_array(other))) if is_array_like(other) else NotImplemented

    @declare(compiled=True, split="arrays", method=(matrix, f"__r{name}__") if reflects else None)
    def reflected(x: Any, other: Any) -> Any:
        return as_matrix(function(plain_array(other), x.A)) if is_array_like(other) else NotImplemented


def _define_update(name: str) -> None:
    function = getattr(operator, name)

    @declare(method=(matrix, f"__{name}__"), compiled=True, split="arrays")
    def update(x: Any, other: Any) -> Any:
        if not is_array_like(other):
            return NotImplemented
        function(x.A, plain_array(other))
        return x


@declare(compiled=True)
def _times(a: Any, b: Any) -> Any:
    return a * b if is_scalar(a) or is_scalar(b) else np.asarray(a) @ np.atleast_2d(b)


@declare(method=(matrix, "__imul__"), compiled=True, split="arrays")
def _multiply_in_place(x: Any, other: Any) -> Any:
    x.A[:] = (x * other).A
    return x


_REDUCTIONS = {np.sum: "sum", np.mean: "mean", np.max: "max", np.min: "min", np.any: "any", np.all: "all"}
_GIVE_ARRAYS = (
    *(np.asarray, np.array, np.ascontiguousarray, np.ravel, np.shape, np.ndim, np.size, np.where, np.nonzero),
    *(np.diag, np.allclose, np.array_equal, np.count_nonzero, np.linalg.norm, np.linalg.det, np.outer),
)
_GIVE_MATRICES = (np.clip, np.nan_to_num, np.squeeze, np.transpose, np.linalg.inv)

for _name in "shape", "ndim", "size", "dtype":
    _define_attribute(_name)
for _name in "astype", "copy", "flatten", "item", "ravel", "reshape", "squeeze", "tolist":
    _define_method(_name)
for _name in _REDUCTIONS.values():
    _define_reduction(_name)
for _name in "add", "sub", "truediv", "matmul":
    _define_operator(_name, getattr(operator, _name))
for _name in "eq", "ne", "lt", "le", "gt", "ge":
    _define_operator(_name, getattr(operator, _name), reflects=False)
for _name in "iadd", "isub", "itruediv":
    _define_update(_name)
_define_operator("mul", _times)


@declare(method=(matrix, "__array_function__"))
def _numpy_function(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if function in _REDUCTIONS and arguments and isinstance(arguments[0], _Matrix):
        return call(get_attribute(arguments[0], _REDUCTIONS[function]), *arguments[1:], **keywords)
    is_elementwise = isinstance(function, np.ufunc) and function.nout == 1 and len(arguments) == function.nin
    gives_matrix = is_elementwise or (function in _GIVE_MATRICES and isinstance(arguments[0], _Matrix))
    if not (gives_matrix and "out" not in keywords) and (function not in _GIVE_ARRAYS or "subok" in keywords):
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        refuse(f"`np.{name}` of an `np.matrix` is not supported", "convert it with `np.asarray` first")
    found = call(function, *map(plain_array, arguments), **{name: plain_array(x) for name, x in keywords.items()})
    return as_matrix(found) if gives_matrix else found
