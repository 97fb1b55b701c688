"""Elementwise functions, and the operators of arrays and NumPy scalars. NumPy itself resolves the dtypes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lantern.ir.nodes import Value, constant, literal
from lantern.ir.types import BOOL, INT
from lantern.lib.numpy.operands import (
    ARRAYS,
    broadcast,
    broadcast_into,
    is_array_like,
    operand,
    promotion_type,
    require_writeable,
    result,
    result_dtype,
    supported,
    tensor,
)
from lantern.lib.python.arithmetic import float_power, is_finite
from lantern.ops import elementwise as ew
from lantern.ops.memory import new, write
from lantern.ops.reductions import reduce
from lantern.ops.views import shape_of
from lantern.stage.calls import call
from lantern.stage.outputs import natively, require_that, throw
from lantern.stage.rules import implements, method, pure, scalar_only
from lantern.stage.state import refuse
from lantern.stage.values import NDArray, describe, python_type

Compute = Callable[..., Value]

COMPUTE: dict[np.ufunc, Compute] = {}
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def define(ufunc: np.ufunc, compute: Compute) -> None:
    """`compute` takes tensors of one shape, or scalars, in the dtypes of the loop that NumPy would choose."""
    COMPUTE[ufunc] = compute
    pure(ufunc)

    @implements(ufunc)
    @scalar_only
    def apply_ufunc(*arguments: Any, out: Any = None, dtype: Any = None) -> Any:
        if not ufunc.nin <= len(arguments) <= ufunc.nin + 1:
            throw(TypeError, "{}() takes {} or {} positional arguments", ufunc.__name__, ufunc.nin, ufunc.nin + 1)
        operands = list(map(operand, arguments[: ufunc.nin]))
        out = arguments[-1] if len(arguments) > ufunc.nin else out
        return deliver(evaluate(ufunc, operands, dtype), out, *operands)


def evaluate(ufunc: np.ufunc, operands: list[Any], dtype: Any = None) -> Value:
    kinds = [promotion_type(x) for x in operands]
    if ufunc in _COMPARISONS and int in kinds and all(kind is int or np.dtype(kind).kind in "iu" for kind in kinds):
        kinds = [INT if kind is int else kind for kind in kinds]  # any integer can be compared with a narrow array
    signature = (None,) * ufunc.nin + (None if dtype is None else supported(dtype),)
    *inputs, output = map(supported, natively(ufunc.resolve_dtypes, (*kinds, None), signature=signature))
    values = broadcast(*map(tensor, operands, inputs))
    if ufunc in _COMPARISONS and inputs[0] != inputs[1]:
        return _compare_across_signs(COMPUTE[ufunc], *values)
    return ew.cast(COMPUTE[ufunc](*values), dtype=output)


def _compare_across_signs(compare: Compute, a: Value, b: Value) -> Value:
    is_negative = ew.less(a if a.dtype == INT else b, 0)
    if_negative = compare(*(constant(-(x.dtype == INT)) for x in (a, b)))
    return ew.select(is_negative, if_negative, compare(*(ew.cast(x, dtype=np.dtype(np.uint64)) for x in (a, b))))


def deliver(value: Value, out: Any, *operands: Any) -> Any:
    """Store a result in `out`, if there is one."""
    out = out[0] if isinstance(out, tuple) else out
    if out is None:
        return result(value, *operands)
    if not isinstance(out, NDArray):
        throw(TypeError, "return arrays must be of ArrayType")
    if not np.can_cast(value.dtype, out.value.dtype, "same_kind"):
        throw(
            TypeError,
            "Cannot cast ufunc output from {!r} to {!r} with casting rule 'same_kind'",
            value.dtype,
            out.value.dtype,
        )
    if value.rank > out.value.rank:
        throw(ValueError, "non-broadcastable output operand: it has fewer axes than the result")
    require_writeable(out)
    write(out.value, broadcast_into(ew.cast(value, dtype=out.value.dtype), shape_of(out.value)))
    return out


def every(x: Value) -> Value:
    return reduce(x, combine=ew.minimum, axes=tuple(range(x.rank)))


def _logical(operation: Compute) -> Compute:
    return lambda *values: operation(*(x if x.dtype == BOOL else ew.not_equal(x, 0) for x in values))


def _or_for_booleans(usual: Compute, on_booleans: Compute) -> Compute:
    return lambda *values: (on_booleans if values[0].dtype == BOOL else usual)(*values)


def _for_floats(usual: Compute, otherwise: Compute) -> Compute:
    return lambda *values: (usual if values[0].dtype.kind == "f" else otherwise)(*values)


def _power(a: Value, b: Value) -> Value:
    if a.dtype.kind != "f":
        require_that(every(ew.greater_equal(b, 0)), ValueError, "Integers to negative integer powers are not allowed.")
        return ew.power(a, b)
    return ew.sqrt(a) if literal(b) == 0.5 and a.rank else float_power(a, b)


def _is_nan(x: Value) -> Value:
    return ew.not_equal(x, x)


def _ignoring_nan(extreme: Compute) -> Compute:
    return lambda a, b: ew.select(_is_nan(a), b, ew.select(_is_nan(b), a, extreme(a, b)))


def _log_of_sum(exp: Compute, scale: float) -> Compute:
    def compute(a: Value, b: Value) -> Value:
        gap = ew.select(ew.equal(a, b), 0, ew.absolute(ew.subtract(a, b)))
        return ew.add(ew.maximum(a, b), ew.multiply(ew.log1p(exp(ew.negative(gap))), scale))

    return compute


_SAME_NAME = """subtract divide floor_divide remainder fmod negative sign copysign nextafter floor ceil trunc rint less
    less_equal greater greater_equal equal not_equal maximum minimum bitwise_and bitwise_or bitwise_xor invert
    left_shift right_shift sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh
    arcsinh arccosh arctanh arctan2 hypot"""
for _name in _SAME_NAME.split():
    define(getattr(np, _name), ew.ELEMENTWISE[_name])
define(np.add, _or_for_booleans(ew.add, ew.bitwise_or))
define(np.multiply, _or_for_booleans(ew.multiply, ew.bitwise_and))
define(np.absolute, _or_for_booleans(ew.absolute, lambda x: x))
define(np.fabs, ew.absolute)
define(np.positive, lambda x: x)
define(np.conjugate, lambda x: x)
define(np.power, _power)
define(np.float_power, ew.power)
define(np.square, lambda x: ew.multiply(x, x))
define(np.reciprocal, _for_floats(lambda x: ew.divide(1, x), lambda x: ew.select(ew.equal(ew.absolute(x), 1), x, 0)))
define(np.fmax, _ignoring_nan(ew.maximum))
define(np.fmin, _ignoring_nan(ew.minimum))
define(np.logaddexp, _log_of_sum(ew.exp, 1))
define(np.logaddexp2, _log_of_sum(ew.exp2, 1 / math.log(2)))
define(np.logical_and, _logical(ew.bitwise_and))
define(np.logical_or, _logical(ew.bitwise_or))
define(np.logical_xor, _logical(ew.bitwise_xor))
define(np.logical_not, _logical(ew.invert))
define(np.isnan, _is_nan)
define(np.isinf, _for_floats(lambda x: ew.equal(ew.absolute(x), math.inf), _is_nan))
define(np.isfinite, _for_floats(is_finite, lambda x: ew.equal(x, x)))
define(np.signbit, lambda x: ew.less(ew.copysign(1, x), 0))
define(np.heaviside, lambda x, middle: ew.select(ew.equal(x, 0), middle, ew.maximum(ew.sign(x), 0)))
for _to_radians, _to_degrees in (np.deg2rad, np.rad2deg), (np.radians, np.degrees):
    define(_to_radians, lambda x: ew.multiply(x, math.pi / 180))
    define(_to_degrees, lambda x: ew.multiply(x, 180 / math.pi))


def _takes(own: Any, other: Any, name: str) -> bool:
    """Whether NumPy's operator handles the other operand, instead of leaving it to that operand's own method."""
    if isinstance(own, NDArray):
        if is_array_like(other) or getattr(python_type(other), "__array_ufunc__", True) is None:
            return is_array_like(other)
        if other is None and name not in ("eq", "ne"):
            return False
        problem = f"NumPy would combine {describe(own)} with {describe(other)} as objects, element by element"
        refuse(problem, "use `is` to test for None; give a class of your own `__array_ufunc__ = None`")
    is_repetition = name == "mul" and issubclass(python_type(other), list | tuple)
    return is_array_like(other) and not is_repetition


def define_operator(name: str, function: Any) -> None:
    def forward(a: Any, b: Any) -> Any:
        return call(function, a, b) if _takes(a, b, name) else NotImplemented

    def reflected(b: Any, a: Any) -> Any:
        return call(function, a, b) if _takes(b, a, name) else NotImplemented

    def in_place(a: Any, b: Any) -> Any:
        if not _takes(a, b, name):
            throw(TypeError, "operand {!r} does not support ufuncs", python_type(b).__name__)
        return call(function, a, b, out=a)

    method(ARRAYS, f"__{name}__")(forward)
    if function not in _COMPARISONS:
        method(ARRAYS, f"__r{name}__")(reflected)
        method(np.ndarray, f"__i{name}__")(in_place)


_OPERATORS: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide},
    **{"mod": np.remainder, "pow": np.power, "lshift": np.left_shift, "rshift": np.right_shift},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    **dict(zip(["eq", "ne", "lt", "le", "gt", "ge"], _COMPARISONS, strict=True)),
}
for _name, _function in _OPERATORS.items():
    define_operator(_name, _function)
for _name, _function in {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}.items():
    method(ARRAYS, f"__{_name}__")(lambda x, function=_function: call(function, x))


@implements(np.where)
def _where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    if x is None and y is None:
        return call(np.nonzero, condition)
    operands = list(map(operand, (condition, x, y)))
    dtype = result_dtype(*operands[1:])
    # Unlike a ufunc, it wraps a Python integer that does not fit.
    choices = (ew.cast(tensor(each), dtype=dtype) for each in operands[1:])
    test, first, second = broadcast(tensor(operands[0], BOOL), *choices)
    chosen = ew.select(test, first, second)
    return result(chosen, *operands) if chosen.rank else NDArray(new(chosen))
