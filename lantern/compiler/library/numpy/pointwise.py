"""Elementwise functions that are not ufuncs with one result."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.ir.nodes import Value
from lantern.compiler.ir.types import BOOL, FLOAT
from lantern.compiler.library.numpy.operands import (
    ARRAYS,
    as_array,
    broadcast,
    dtype_of,
    is_array_like,
    operand,
    result,
    result_dtype,
    tensor,
)
from lantern.compiler.library.numpy.reductions import stored
from lantern.compiler.library.numpy.ufuncs import deliver, sole_output
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.pairs import compose, parts
from lantern.compiler.stage.branches import over_choices
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.outputs import natively, throw
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import NDArray, is_number, number, python_type

_ABSENT: Any = object()


def _bound(bound: Any, own: np.dtype, common: np.dtype, is_upper: bool) -> Value:
    """A Python `int` beyond the range of the array's `own` dtype is no bound at all, and no overflow."""
    if python_type(bound) is not int or own.kind not in "iu" or common.kind == "f":
        return tensor(bound, common)
    edge, widest = (min(np.iinfo(each).max, 2**63 - 1) if is_upper else np.iinfo(each).min for each in (own, common))
    is_beyond = (ew.greater_equal if is_upper else ew.less_equal)(tensor(bound), edge)
    return tensor(number(ew.select(is_beyond, widest, tensor(bound)), int), common)


@declare(method=(ARRAYS, "clip"), split="speculate")
def _clip_method(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    """On a bound, the element and the bound share the derivative equally."""
    a = operand(a)
    a = result(tensor(a)) if is_number(a) else a
    bounds = {is_upper: operand(bound) for is_upper, bound in ((False, min), (True, max)) if bound is not None}
    if not bounds:
        return call(np.positive, a, out=out)
    common = result_dtype(a, *bounds.values())
    found, *limits = broadcast(
        tensor(a, common), *(_bound(bound, dtype_of(a), common, is_upper) for is_upper, bound in bounds.items())
    )
    # A tie gives the second operand. Between two single bounds NumPy keeps the element, and so the sign of its zero.
    are_single = len(bounds) == 2 and all(is_number(bound) or not bound.value.rank for bound in bounds.values())
    keeps_ties = are_single and common.kind == "f"
    for is_upper, limit in zip(bounds, limits, strict=True):
        found = (ew.minimum if is_upper else ew.maximum)(*((limit, found) if keeps_ties else (found, limit)))
    return deliver(found, sole_output(out), a, *bounds.values(), ufunc=np.maximum)


@declare(np.clip, split="speculate")
def _clip(
    a: Any, a_min: Any = _ABSENT, a_max: Any = _ABSENT, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    if a_min is _ABSENT and a_max is _ABSENT:
        return _clip_method(a, min, max, out)
    if a_min is _ABSENT or a_max is _ABSENT:
        throw(TypeError, "clip() needs both `a_min` and `a_max`, or neither")
    if min is not None or max is not None:
        throw(ValueError, "Passing `min` or `max` keyword argument when `a_min` and `a_max` are provided is forbidden.")
    return _clip_method(a, a_min, a_max, out)


@declare(np.round, np.around, method=(ARRAYS, "round"))
def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    if out is not None:
        return stored(_round(a, decimals), out)
    x = tensor(a := operand(a))
    sample = np.zeros(1, x.dtype)
    rounded = natively(np.round, sample, static(decimals, "the number of decimals"))
    if x.dtype == BOOL:
        refuse("rounding booleans is not supported", "convert them with `astype` first")
    if x.dtype.kind == "c":
        return result(compose(*(tensor(_round(result(part), decimals)) for part in parts(x))), a)
    if x.dtype.kind != "f" and decimals >= 0:
        return a if rounded is sample and isinstance(a, NDArray) else result(x, a)  # older NumPy does not copy
    scale = 1.0
    for _ in range(min(abs(decimals), 400)):  # NumPy's power of ten has the rounding errors of this loop
        scale *= 10
    there, back = (ew.multiply, ew.divide) if decimals >= 0 else (ew.divide, ew.multiply)
    real = x if x.dtype.kind == "f" else ew.cast(x, dtype=FLOAT)
    return result(ew.cast(back(ew.rint(there(real, scale)), scale), dtype=x.dtype), a)


declare(np.fix)(lambda x, out=None: call(np.trunc, x, out=out))


@declare(np.divmod)
def _divmod(x1: Any, x2: Any, /) -> Any:
    return call(np.floor_divide, x1, x2), call(np.remainder, x1, x2)


declare(method=(ARRAYS, "__divmod__"))(lambda a, b: _divmod(a, b) if is_array_like(b) else NotImplemented)
declare(method=(ARRAYS, "__rdivmod__"))(lambda b, a: _divmod(a, b) if is_array_like(a) else NotImplemented)


@declare(np.sinc, compiled=True, split="arrays")
def _sinc(x: Any) -> Any:
    angle = np.pi * np.asarray(x)
    # Near zero the terms of the quotient's derivative cancel, so the series takes over.
    square, is_small = angle * angle, np.abs(angle) < 0.1
    series = 1 - square / 6 * (1 - square / 20 * (1 - square / 42 * (1 - square / 72)))
    return np.where(is_small, series, np.sin(angle) / np.where(is_small, 1, angle))[()]


@declare(np.nan_to_num, compiled=True, split="arrays")
def _nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = np.asarray(x)
    found = np.array(x) if copy else x
    if x.dtype.kind == "f":
        largest = np.finfo(x.dtype).max
        found[...] = np.where(x == np.inf, largest if posinf is None else np.asarray(posinf, x.dtype), found)
        found[...] = np.where(x == -np.inf, -largest if neginf is None else np.asarray(neginf, x.dtype), found)
        found[...] = np.where(np.isnan(x), np.asarray(nan, x.dtype), found)
    return found if found.ndim else found[()]


@declare(np.isclose, compiled=True, split="arrays", folds=True)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    a, rtol, atol = _plain(a), _plain(rtol), _plain(atol)
    b = _plain(b) * 1.0
    is_close = np.less_equal(abs(a - b), atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return is_close | (np.isnan(a) & np.isnan(b)) if equal_nan else is_close


@declare(compiled=True)
def _plain(x: Any) -> Any:
    """Python's numbers stay as they are, so that they adapt to the other operand's dtype."""
    return x if isinstance(x, (int, float, complex)) else np.asarray(x)


@declare(np.allclose, compiled=True, split="arrays", folds=True)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@declare(np.array_equal, compiled=True, split="arrays", folds=True)
def _array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    a1, a2 = np.asarray(a1), np.asarray(a2)
    if a1.shape != a2.shape:
        return False
    return bool(np.all((a1 == a2) | (np.isnan(a1) & np.isnan(a2)) if equal_nan else a1 == a2))


@declare(np.array_equiv, compiled=True, split="arrays")
def _array_equiv(a1: Any, a2: Any) -> Any:
    for first, second in zip(np.shape(a1)[::-1], np.shape(a2)[::-1], strict=False):
        if first != second and first != 1 and second != 1:
            return False
    return bool(np.all(np.equal(a1, a2)))


@declare(np.modf, compiled=True, split="arrays")
def _modf(x: Any, /) -> Any:
    x = np.multiply(x, 1.0)
    return np.copysign(np.where(np.isinf(x), 0, x - np.trunc(x)), x), np.trunc(x)


@declare(np.gcd, compiled=True, split="arrays", folds=True)
def _gcd(x1: Any, x2: Any, /) -> Any:
    a, b = np.abs(x1 + np.bitwise_and(x2, 0)), np.abs(x2 + np.bitwise_and(x1, 0))
    found, others = np.asarray(a).flatten(), np.asarray(b).flatten()
    for index in range(len(found)):
        larger, smaller = found[index], others[index]
        while smaller:
            larger, smaller = smaller, np.fmod(larger, smaller)
        found[index] = np.abs(larger)
    return found.reshape(np.shape(a))[()]


@declare(np.lcm, compiled=True, split="arrays", folds=True)
def _lcm(x1: Any, x2: Any, /) -> Any:
    return np.abs(x1 // np.maximum(_gcd(x1, x2), 1) * x2)


@declare(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions, choices = items(condlist, "`np.select`"), items(choicelist, "`np.select`")
    if len(conditions) != len(choices) or not conditions:
        throw(ValueError, "select needs as many cases as conditions, and at least one")

    def choose(*given: Any) -> Any:
        operands = list(map(operand, given))
        tests, cases = operands[: len(conditions)], operands[len(conditions) :]
        if any(dtype_of(test) != BOOL for test in tests):
            throw(TypeError, "invalid entry in condlist: should be boolean ndarray")
        dtype = result_dtype(*cases)
        *values, found = broadcast(*map(tensor, tests), *(ew.cast(tensor(case), dtype=dtype) for case in cases))
        for test, case in reversed(list(zip(values[: len(tests)], values[len(tests) :], strict=True))):
            found = ew.select(test, case, found)
        return as_array(result(found))

    return over_choices(choose, [*conditions, *choices, default])


@declare(np.isposinf, compiled=True, split="arrays")
def _isposinf(x: Any) -> Any:
    return np.equal(x, np.inf)


@declare(np.isneginf, compiled=True, split="arrays")
def _isneginf(x: Any) -> Any:
    return np.equal(x, -np.inf)


@declare(np.asarray_chkfinite, compiled=True, split="arrays")
def _asarray_chkfinite(a: Any, dtype: Any = None) -> Any:
    a = np.asarray(a, dtype)
    if not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a
