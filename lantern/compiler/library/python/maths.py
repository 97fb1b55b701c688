"""The `math` module. Unlike NumPy, it raises where a result would be NaN or infinite."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from lantern.compiler.ir.nodes import FALSE, Value
from lantern.compiler.ir.types import FLOAT
from lantern.compiler.library.python.arithmetic import is_finite, to_float, to_int, whole
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.objects import has_user_class, special_method
from lantern.compiler.stage.outputs import require_that, throw
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import is_number, number, python_type

Test = Callable[..., Value]


def real(x: Any) -> Value:
    """Unlike `float`, `math` does not parse text."""
    if python_type(x) in (str, bytes):
        throw(TypeError, "must be real number, not {}", python_type(x).__name__)
    return scalar(call(to_float, x))


def _define(
    function: Any, compute: Callable[..., Value], outside: Test | None = None, may_overflow: bool = False
) -> None:
    """`outside` tests for arguments outside the domain; NaN never is."""

    @declare(function, split="none", folds=True)
    def apply(*arguments: Any) -> Any:
        counts = (1, 2) if function is math.log else (len(inspect.signature(function).parameters.keys() - {"steps"}),)
        if len(arguments) not in counts:
            throw(TypeError, "math.{}() does not take {} arguments", function.__name__, len(arguments))
        values = list(map(real, arguments))
        require_that(ew.invert(outside(*values) if outside else FALSE), ValueError, "math domain error")
        result = compute(*values)
        if may_overflow:
            excused = ew.invert(reduce(ew.bitwise_and, map(is_finite, values)))
            require_that(ew.bitwise_or(is_finite(result), excused), OverflowError, "math range error")
        return number(result, float if result.dtype == FLOAT else bool)


def _is_infinite(x: Value) -> Value:
    return ew.equal(ew.absolute(x), math.inf)


def _not_positive(*values: Value) -> Value:
    return reduce(ew.bitwise_or, (ew.less_equal(x, 0) for x in values))


def _is_pole(x: Value) -> Value:
    return ew.bitwise_and(ew.less_equal(x, 0), ew.equal(ew.floor(x), x))


def _log(x: Value, base: Value | None = None) -> Value:
    if base is None:
        return ew.log(x)
    require_that(ew.not_equal(base, 1), ZeroDivisionError, "float division by zero")
    return ew.divide(ew.log(x), ew.log(base))


def _outside_power(a: Value, b: Value) -> Value:
    no_real_root = ew.bitwise_and(ew.less(a, 0), ew.not_equal(ew.floor(b), b))
    pole = ew.bitwise_and(ew.equal(a, 0), ew.less(b, 0))
    return ew.bitwise_and(ew.bitwise_and(is_finite(a), is_finite(b)), ew.bitwise_or(no_real_root, pole))


def _outside_remainder(a: Value, b: Value) -> Value:
    neither_is_nan = ew.bitwise_and(ew.equal(a, a), ew.equal(b, b))
    return ew.bitwise_and(neither_is_nan, ew.bitwise_or(_is_infinite(a), ew.equal(b, 0)))


_function: Any
for _function, _compute in (math.sin, ew.sin), (math.cos, ew.cos), (math.tan, ew.tan):
    _define(_function, _compute, _is_infinite)
for _function, _compute in (
    (math.exp, ew.exp),
    (math.exp2, ew.exp2),
    (math.expm1, ew.expm1),
    (math.sinh, ew.sinh),
    (math.cosh, ew.cosh),
):
    _define(_function, _compute, may_overflow=True)
for _function, _compute in (math.asin, ew.arcsin), (math.acos, ew.arccos):
    _define(_function, _compute, lambda x: ew.greater(ew.absolute(x), 1))
for _function, _compute in (math.log2, ew.log2), (math.log10, ew.log10):
    _define(_function, _compute, _not_positive)
for _function, _compute in (
    (math.atan, ew.arctan),
    (math.atan2, ew.arctan2),
    (math.tanh, ew.tanh),
    (math.asinh, ew.arcsinh),
    (math.cbrt, ew.cbrt),
    (math.erf, ew.erf),
    (math.erfc, ew.erfc),
    (math.fabs, ew.absolute),
    (math.copysign, ew.copysign),
    (math.nextafter, ew.nextafter),
):
    _define(_function, _compute)
_define(math.log, _log, _not_positive)
_define(math.log1p, ew.log1p, lambda x: ew.less_equal(x, -1))
_define(math.sqrt, ew.sqrt, lambda x: ew.less(x, 0))
_define(math.acosh, ew.arccosh, lambda x: ew.less(x, 1))
_define(math.atanh, ew.arctanh, lambda x: ew.greater_equal(ew.absolute(x), 1))
_define(math.gamma, ew.gamma, _is_pole, may_overflow=True)
_define(math.lgamma, ew.lgamma, lambda x: ew.bitwise_and(_is_pole(x), is_finite(x)), may_overflow=True)
_define(math.pow, ew.power, _outside_power, may_overflow=True)
_define(math.fmod, ew.fmod, _outside_remainder)
_define(math.degrees, lambda x: ew.multiply(x, 180 / math.pi))
_define(math.radians, lambda x: ew.multiply(x, math.pi / 180))
_define(math.isnan, lambda x: ew.not_equal(x, x))
_define(math.isinf, _is_infinite)
_define(math.isfinite, is_finite)


def _define_rounding(function: Any, compute: ew.Elementwise) -> None:
    name = f"__{function.__name__}__"

    @declare(function, split="speculate", folds=True)
    def apply(x: Any, /) -> Any:
        if has_user_class(x) and (own := special_method(x, name)):
            return call(own)
        if function is math.trunc and not hasattr(python_type(x), name):
            throw(TypeError, "type {} doesn't define __trunc__ method", python_type(x).__name__)
        # What lacks the method goes through a float, even a NumPy integer.
        is_exact = is_number(x) and scalar(x).dtype.kind != "f" and hasattr(python_type(x), name)
        return to_int(x) if is_exact else whole(compute(real(x)))


for _function, _compute in (math.floor, ew.floor), (math.ceil, ew.ceil), (math.trunc, ew.trunc):
    _define_rounding(_function, _compute)
