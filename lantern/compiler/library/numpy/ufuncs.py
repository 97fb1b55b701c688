"""Elementwise functions, and the operators of arrays and NumPy scalars. NumPy itself resolves the dtypes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import Value, constant, literal
from lantern.compiler.ir.types import BOOL, FLOAT, INT
from lantern.compiler.library.numpy.complex_ufuncs import AS_FOR_REALS, COMPLEX_COMPUTE
from lantern.compiler.library.numpy.operands import (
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
from lantern.compiler.library.python.arithmetic import float_power, is_finite
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import new, read, write
from lantern.compiler.ops.reductions import reduce
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.stage.branches import branch
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import LibraryObject
from lantern.compiler.stage.objects import get_attribute
from lantern.compiler.stage.outputs import natively, require_that, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.real_only import admit_complex, refuse_complex
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, describe, is_complex, python_type

Compute = Callable[..., Value]

COMPUTE: dict[np.ufunc, Compute] = {}
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def define(ufunc: np.ufunc, compute: Compute) -> None:
    """`compute` takes tensors of one shape, or scalars, in the dtypes of the loop that NumPy would choose."""
    COMPUTE[ufunc] = compute
    admit_complex(ufunc)  # `evaluate` decides

    @declare(ufunc, split="speculate", folds=True)
    def apply_ufunc(*arguments: Any, out: Any = None, where: Any = True, dtype: Any = None) -> Any:
        if not ufunc.nin <= len(arguments) <= ufunc.nin + 1:
            throw(TypeError, "{}() takes {} or {} positional arguments", ufunc.__name__, ufunc.nin, ufunc.nin + 1)
        if len(arguments) > ufunc.nin and out is not None:
            throw(TypeError, "cannot specify 'out' as both a positional and keyword argument")
        operands = list(map(operand, arguments[: ufunc.nin]))
        out = arguments[-1] if len(arguments) > ufunc.nin else sole_output(out)
        mask = None if where is True else _mask(where, ufunc, operands, out)
        return deliver(evaluate(ufunc, operands, dtype), out, *operands, ufunc=ufunc, mask=mask)


def evaluate(ufunc: np.ufunc, operands: list[Any], dtype: Any = None) -> Value:
    kinds = [promotion_type(x) for x in operands]
    if ufunc in _COMPARISONS and int in kinds and all(kind is int or np.dtype(kind).kind in "iu" for kind in kinds):
        # Any integer can be compared with a narrow array.
        kinds = [_wide_enough(x) if kind is int else kind for x, kind in zip(operands, kinds, strict=True)]
    signature = (None,) * ufunc.nin + (None if dtype is None else supported(dtype),)
    *inputs, output = map(supported, natively(ufunc.resolve_dtypes, (*kinds, None), signature=signature))
    values = broadcast(*map(tensor, operands, inputs))
    if inputs[0].kind == "c" and ufunc not in AS_FOR_REALS:
        return COMPLEX_COMPUTE[ufunc](*values) if ufunc in COMPLEX_COMPUTE else refuse_complex(ufunc.__name__)
    if ufunc in _COMPARISONS and inputs[0] != inputs[1]:
        return _compare_across_signs(COMPUTE[ufunc], *values)
    return ew.cast(COMPUTE[ufunc](*values), dtype=output)


def _wide_enough(integer: Any) -> np.dtype:
    return np.dtype(np.uint64) if type(integer) is int and 2**63 <= integer < 2**64 else INT


def _compare_across_signs(compare: Compute, a: Value, b: Value) -> Value:
    is_negative = ew.less(a if a.dtype == INT else b, 0)
    if_negative = compare(*(constant(-(x.dtype == INT)) for x in (a, b)))
    return ew.select(is_negative, if_negative, compare(*(ew.cast(x, dtype=np.dtype(np.uint64)) for x in (a, b))))


def sole_output(out: Any) -> Any:
    """The keyword `out` of a ufunc may be a tuple."""
    if isinstance(out, tuple) and len(out) != 1:
        throw(ValueError, "The 'out' tuple must have exactly one entry per ufunc output")
    return out[0] if isinstance(out, tuple) else out


def _mask(where: Any, ufunc: np.ufunc, operands: list[Any], out: Any) -> Value:
    if out is None:
        refuse("`where` without `out` leaves part of the result undefined", "pass `out`, or use `np.where`")
    if ufunc is np.power and result_dtype(*operands).kind not in "fc":  # the elements left out could raise
        refuse("`where` is not supported for powers of integers", "select the operands with a mask first")
    if isinstance(where, NDArray) and where.value.dtype != BOOL:
        throw(TypeError, "`where` must be an array of booleans")
    return tensor(where, BOOL)


def deliver(value: Value, out: Any, *operands: Any, ufunc: np.ufunc = np.add, mask: Value | None = None) -> Any:
    """Store the result of a `ufunc` in `out`, if there is one."""
    if out is None:
        return result(value, *operands)
    if not isinstance(out, NDArray):
        throw(TypeError, "return arrays must be of ArrayType")
    if not np.can_cast(value.dtype, out.value.dtype, "same_kind"):
        # NumPy raises a private subclass of TypeError, so it is made to do that itself.
        natively(ufunc.resolve_dtypes, (*[value.dtype] * ufunc.nin, out.value.dtype))
        throw(TypeError, "Cannot cast ufunc output from {!r} to {!r}", value.dtype, out.value.dtype)
    if max(value.rank, 0 if mask is None else mask.rank) > out.value.rank:
        throw(ValueError, "non-broadcastable output operand: it has fewer axes than the result")
    require_writeable(out)
    shape = shape_of(out.value)
    value = broadcast_into(ew.cast(value, dtype=out.value.dtype), shape)
    write(out.value, value if mask is None else ew.select(broadcast_into(mask, shape), value, read(out.value)))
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
        # One side is chosen whole, also at a tie: each side's formula is the smooth function itself.
        is_first = ew.greater(a, b)
        larger, smaller = ew.select(is_first, a, b), ew.select(is_first, b, a)
        is_infinite_tie = ew.bitwise_and(ew.equal(a, b), ew.invert(is_finite(a)))
        gap = ew.select(is_infinite_tie, 0, ew.subtract(smaller, larger))
        return ew.add(larger, ew.multiply(ew.log1p(exp(gap)), scale))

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
define(np.reciprocal, _for_floats(lambda x: ew.divide(1, x), lambda x: ew.divide(1, ew.cast(x, dtype=FLOAT))))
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
    if isinstance(other, LibraryObject):  # each has a higher `__array_priority__`
        return False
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
        if isinstance(b, LibraryObject):
            return in_place(a, get_attribute(b, "A")) if issubclass(b.real_type, np.ndarray) else NotImplemented
        if not _takes(a, b, name):
            throw(TypeError, "operand {!r} does not support ufuncs", python_type(b).__name__)
        return call(function, a, b, out=a)

    declare(method=(ARRAYS, f"__{name}__"))(forward)
    if function not in _COMPARISONS:
        declare(method=(ARRAYS, f"__r{name}__"))(reflected)
        declare(method=(np.ndarray, f"__i{name}__"))(in_place)


_OPERATORS: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide},
    **{"mod": np.remainder, "pow": np.power, "lshift": np.left_shift, "rshift": np.right_shift},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    **dict(zip(["eq", "ne", "lt", "le", "gt", "ge"], _COMPARISONS, strict=True)),
}
for _name, _function in _OPERATORS.items():
    define_operator(_name, _function)


@declare(method=(np.ndarray, "__pow__"))
def _raised(a: NDArray, b: Any) -> Any:
    """NumPy turns `** 2` into `square`, which gives booleans another dtype than `power` does."""
    if a.value.dtype == BOOL and python_type(b) is int:
        return branch(ew.equal(tensor(b), 2), lambda: call(np.square, a), lambda: call(np.power, a, b))
    if is_complex(a) and type(b) is float and b == 0.5:  # and `** 0.5` into `sqrt`, which keeps a zero part exact
        return call(np.sqrt, a)
    return call(np.power, a, b) if _takes(a, b, "pow") else NotImplemented


for _name, _function in {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}.items():
    declare(method=(ARRAYS, f"__{_name}__"))(lambda x, function=_function: call(function, x))


@declare(np.where)
def _where(condition: Any, /, *cases: Any) -> Any:
    if not cases:
        return call(np.nonzero, condition)
    if len(cases) != 2:
        throw(ValueError if len(cases) == 1 else TypeError, "either both or neither of x and y should be given")
    operands = list(map(operand, (condition, *cases)))
    dtype = result_dtype(*operands[1:])
    # Unlike a ufunc, it wraps a Python integer that does not fit.
    choices = (ew.cast(tensor(each), dtype=dtype) for each in operands[1:])
    test, first, second = broadcast(tensor(operands[0], BOOL), *choices)
    chosen = ew.select(test, first, second)
    return result(chosen, *operands) if chosen.rank else NDArray(new(chosen))
