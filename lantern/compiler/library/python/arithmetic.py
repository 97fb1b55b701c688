"""The arithmetic of Python's own `bool`, `int` and `float`, with its exceptions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import FALSE, Value, constant, literal
from lantern.compiler.ir.types import FLOAT, INT
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.memory import read
from lantern.compiler.stage.branches import speculate
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.joins import merged
from lantern.compiler.stage.objects import has_user_class, special_method
from lantern.compiler.stage.outputs import refuse_unless, require_that, require_within_limits, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.protocols import binary, call_special, either_side, truth
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import (
    PYTHON_KINDS,
    Choice,
    Composite,
    NDArray,
    describe,
    is_complex,
    is_number,
    number,
    plain_number,
    python_type,
)


def as_float(x: Any) -> Value:
    """NumPy's complex numbers lose their imaginary part."""
    if python_type(x) is complex:
        throw(TypeError, "must be real number, not complex")
    return ew.cast(scalar(float(x) if type(x) is int else x), dtype=FLOAT)


def as_int(x: Any) -> Value:
    """Something that Python would take as an index."""
    if isinstance(x, NDArray) and x.value.rank == 0 and x.value.dtype.kind in "iu":
        x = number(read(x.value), x.value.dtype.type)
    if isinstance(x, Choice):
        return scalar(speculate(x, lambda case: number(as_int(case), int)))
    if (has_user_class(x) or isinstance(x, Composite)) and (convert := special_method(x, "__index__")) is not None:
        return as_int(call(convert))
    if not issubclass(python_type(x), int | np.integer):
        throw(TypeError, "{!r} object cannot be interpreted as an integer", python_type(x).__name__)
    value = ew.cast(scalar(x if is_number(x) else int(x)), dtype=INT)
    if python_type(x) is np.uint64:
        _require_fit(ew.less(value, 0))
    return value


def is_finite(x: Value) -> Value:
    return ew.less(ew.absolute(x), math.inf)


def _require_fit(overflows: Value) -> None:
    require_within_limits(ew.invert(overflows), "the integer does not fit in the 64 bits that compiled code has")


def whole(x: Value) -> Any:
    """The `int` that a float with no fraction equals."""
    require_that(ew.equal(x, x), ValueError, "cannot convert float NaN to integer")
    require_that(is_finite(x), OverflowError, "cannot convert float infinity to integer")
    _require_fit(ew.bitwise_or(ew.less(x, -(2.0**63)), ew.greater_equal(x, 2.0**63)))
    return number(ew.cast(x, dtype=INT), int)


def float_power(a: Value, b: Value) -> Value:
    """Small whole exponents need no call."""
    exponent = literal(b)
    if exponent in (3, 4):
        square = ew.multiply(a, a)
        return ew.multiply(square, a if exponent == 3 else square)
    return ew.divide(1, a) if exponent == -1 else ew.power(a, b)


def _require_divisor(b: Value) -> None:
    require_that(ew.not_equal(b, 0), ZeroDivisionError, "division by zero")


def _checked(operation: ew.Elementwise, overflows: ew.Elementwise) -> Callable[[Value, Value], Value]:
    def compute(a: Value, b: Value) -> Value:
        if a.dtype == INT:
            _require_fit(overflows(a, b))
        return operation(a, b)

    return compute


def _divide(a: Value, b: Value) -> Value:
    _require_divisor(b)
    return ew.divide(ew.cast(a, dtype=FLOAT), ew.cast(b, dtype=FLOAT))


def _floor_divide(a: Value, b: Value) -> Value:
    _require_divisor(b)
    if a.dtype == INT:
        _require_fit(ew.bitwise_and(ew.equal(b, -1), ew.equal(a, -(2**63))))
    return ew.floor_divide(a, b)


def _remainder(a: Value, b: Value) -> Value:
    _require_divisor(b)
    return ew.remainder(a, b)


def _power(a: Value, b: Value) -> Any:
    require_that(
        ew.bitwise_or(ew.not_equal(a, 0), ew.invert(ew.less(b, 0))),
        ZeroDivisionError,
        "0.0 cannot be raised to a negative power",
    )
    if a.dtype == INT:
        _require_fit(ew.power_overflows(a, b))
        fraction = ew.power(ew.cast(a, dtype=FLOAT), ew.cast(b, dtype=FLOAT))
        cases = {0: number(ew.power(a, b), int), 1: number(fraction, float)}
        tag = ew.select(ew.less(b, 0), 1, 0)
        return cases[literal(tag)] if literal(tag) is not None else merged(Choice(tag, cases))
    finite = ew.bitwise_and(is_finite(a), is_finite(b))
    is_complex = ew.bitwise_and(finite, ew.bitwise_and(ew.less(a, 0), ew.not_equal(ew.floor(b), b)))
    refuse_unless(
        ew.invert(is_complex),
        "a negative float to a fractional power would change its type to complex",
        "convert it with `complex` first, or use `np.power` to get NaN",
    )
    result = float_power(a, b)
    require_that(ew.bitwise_or(is_finite(result), ew.invert(finite)), OverflowError, "Numerical result out of range")
    return result


def _shift(operation: ew.Elementwise) -> Callable[[Value, Value], Value]:
    def compute(a: Value, b: Value) -> Value:
        require_that(ew.greater_equal(b, 0), ValueError, "negative shift count")
        if operation is ew.left_shift:
            _require_fit(ew.not_equal(ew.right_shift(operation(a, b), b), a))
        return operation(a, b)

    return compute


def _is_modest(x: Any) -> bool:
    """A constant within the range where floats hold every integer."""
    return isinstance(x, int | float) and abs(x) < 2**53


def _compare_as_integers(compare: Callable[[Value, Value], Value], a: Any, b: Any) -> Value:
    """For an `int` that rounds to the float it is compared with. That float may be just past the largest `int`."""
    past = [ew.greater_equal(scalar(x), 2.0**63) if python_type(x) is float else FALSE for x in (a, b)]
    exact = compare(*(ew.cast(scalar(x), dtype=INT) for x in (a, b)))
    return ew.select(ew.bitwise_or(*past), compare(*(ew.cast(flag, dtype=INT) for flag in past)), exact)


def _define(name: str, compute: Callable[[Value, Value], Any], kinds: tuple[type, ...] = PYTHON_KINDS) -> None:
    def forward(a: Any, b: Any) -> Any:
        types = {python_type(a), python_type(b)}
        if not types.issubset(kinds):
            return NotImplemented
        convert = as_float if float in types else scalar if types == {bool} and name in ("and", "or", "xor") else as_int
        result = compute(convert(a), convert(b))
        if types == {int, float} and getattr(compute, "predicate", False) and not any(map(_is_modest, (a, b))):
            result = ew.select(ew.equal(as_float(a), as_float(b)), _compare_as_integers(compute, a, b), result)
        return number(result, type(result.dtype.type().item())) if isinstance(result, Value) else result

    declare(method=(kinds, f"__{name}__"), split="none")(forward)
    if not getattr(compute, "predicate", False):
        declare(method=(kinds, f"__r{name}__"), split="none")(lambda b, a: forward(a, b))


_define("add", _checked(ew.add, ew.add_overflows))
_define("sub", _checked(ew.subtract, ew.subtract_overflows))
_define("mul", _checked(ew.multiply, ew.multiply_overflows))
_define("truediv", _divide)
_define("floordiv", _floor_divide)
_define("mod", _remainder)
_define("pow", _power)
for _name, _compute in {
    "eq": ew.equal,
    "ne": ew.not_equal,
    "lt": ew.less,
    "le": ew.less_equal,
    "gt": ew.greater,
    "ge": ew.greater_equal,
}.items():
    _define(_name, _compute)
for _name, _compute in {"and": ew.bitwise_and, "or": ew.bitwise_or, "xor": ew.bitwise_xor}.items():
    _define(_name, _compute, (bool, int))
_define("lshift", _shift(ew.left_shift), (bool, int))
_define("rshift", _shift(ew.right_shift), (bool, int))


def _signed(operation: ew.Elementwise) -> Callable[[Any], Any]:
    def compute(x: Any) -> Any:
        if python_type(x) is float:
            return number(operation(scalar(x)), float)
        _require_fit(ew.equal(as_int(x), -(2**63)))
        return number(operation(as_int(x)), int)

    return compute


declare(method=(PYTHON_KINDS, "__neg__"))(_signed(ew.negative))
declare(method=(PYTHON_KINDS, "__abs__"))(_signed(ew.absolute))
declare(method=(int, "__invert__"))(lambda x: number(ew.invert(as_int(x)), int))
declare(method=(float, "is_integer"))(
    lambda x: number(ew.bitwise_and(is_finite(scalar(x)), ew.equal(ew.floor(scalar(x)), scalar(x))), bool)
)


@declare(method=(PYTHON_KINDS, "__pos__", "conjugate"), attribute=(PYTHON_KINDS, "real"))
def _positive(x: Any) -> Any:
    return x if python_type(x) is float else number(as_int(x), int)


@declare(abs, split="speculate", folds=True)
def _abs(x: Any, /) -> Any:
    return call_special(x, "__abs__", "bad operand type for abs(): {!r}")


def only_element(x: Any) -> Any:
    """A number, from itself or from an array with no axes."""
    if isinstance(x, NDArray):
        if x.value.rank:
            throw(TypeError, "only 0-dimensional arrays can be converted to Python scalars")
        return number(read(x.value), x.value.dtype.type)
    return plain_number(x)


@declare(split="speculate")
def to_float(x: Any = 0.0, /) -> Any:
    x = only_element(x)
    return number(as_float(x), float) if is_number(x) else call_special(x, "__float__", "must be real number, not {}")


@declare(split="speculate")
def to_int(x: Any = 0, /) -> Any:
    x = only_element(x)
    if not is_number(x):
        return call_special(x, "__int__", "int() argument must be a string or a real number, not {!r}")
    value = scalar(x)
    return (
        whole(ew.trunc(as_float(x)))
        if value.dtype.kind in "fc"
        else number(ew.cast(value, dtype=INT) if value.dtype == bool else as_int(x), int)
    )


@declare(bool, split="none", folds=True)
def _bool(x: Any = False, /) -> Any:
    return truth(x)


@declare(operator.index, split="speculate", folds=True)
def _index(x: Any, /) -> Any:
    return number(as_int(x), int)


@declare(round, split="speculate", folds=True)
def _round(number_: Any, ndigits: Any = None) -> Any:
    if not is_number(number_) or is_complex(number_):
        return call_special(
            number_, "__round__", "type {} doesn't define __round__ method", *[ndigits] * (ndigits is not None)
        )
    if ndigits is None:
        return whole(ew.rint(as_float(number_))) if scalar(number_).dtype.kind == "f" else to_int(number_)
    if python_type(number_) is not float:
        return (
            call_special(number_, "round", "{}", ndigits)
            if python_type(number_) not in PYTHON_KINDS
            else _round_int(number_, ndigits)
        )
    if type(ndigits) is not int or not 0 <= ndigits <= 22:
        refuse("`round` of a float needs a constant number of digits from 0 to 22", "use `np.round`")
    return number(_round_float(scalar(number_), 10.0**ndigits), float)


def _round_int(x: Any, ndigits: Any) -> Any:
    if type(ndigits) is not int or ndigits < 0:
        refuse(f"`round` of {describe(x)} needs a constant number of digits that is not negative", "use `np.round`")
    return to_int(x)


def _round_float(x: Value, scale: float) -> Value:
    """Python rounds the exact product, so the error of the computed one has to break what look like ties."""

    def halves(value: Value) -> tuple[Value, Value]:
        spread = ew.multiply(value, 2.0**27 + 1)
        high = ew.subtract(spread, ew.subtract(spread, value))
        return high, ew.subtract(value, high)

    scaled = ew.multiply(x, scale)
    (a, b), (c, d) = halves(x), halves(constant(scale, FLOAT))
    error = ew.subtract(ew.multiply(a, c), scaled)
    for term in ew.multiply(a, d), ew.multiply(b, c), ew.multiply(b, d):
        error = ew.add(error, term)
    is_tie = ew.bitwise_and(ew.equal(ew.subtract(scaled, ew.floor(scaled)), 0.5), ew.not_equal(error, 0))
    nearest = ew.select(is_tie, ew.select(ew.greater(error, 0), ew.ceil(scaled), ew.floor(scaled)), ew.rint(scaled))
    return ew.stop_gradient(ew.select(ew.less(ew.absolute(scaled), 2.0**52), ew.divide(nearest, scale), x))


@declare(divmod, split="none", folds=True)
def _divmod(a: Any, b: Any, /) -> Any:
    if has_user_class(a) or has_user_class(b):
        return either_side("divmod()", "__divmod__", "__rdivmod__", a, b)
    return binary("//", a, b), binary("%", a, b)


@declare(pow, split="none", folds=True)
def _pow(base: Any, exp: Any) -> Any:
    return binary("**", base, exp)
