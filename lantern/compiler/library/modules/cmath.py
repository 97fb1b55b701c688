"""The `cmath` module. Unlike NumPy, it raises where the result for a finite number is not finite."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from typing import Any

from lantern.compiler.ir.nodes import Value
from lantern.compiler.library.python.complexes import as_parts, from_parts, magnitude
from lantern.compiler.library.python.maths import real
from lantern.compiler.ops import complex_arithmetic as cx
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.pairs import Parts
from lantern.compiler.stage.outputs import refuse_unless, require_that
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import number

_HAVE_POLES = ("log", "log10", "arctan", "arctanh")


def _refuse_infinite(is_infinite: Value) -> None:
    refuse_unless(ew.invert(is_infinite), "`cmath` is given an infinite number", "test for it with `cmath.isinf` first")


def _computed(name: str, x: Any) -> Parts:
    z = as_parts(x)
    _refuse_infinite(cx.is_infinite(z))
    found = cx.FUNCTIONS[name](z)
    kind, complaint = (ValueError, "math domain error") if name in _HAVE_POLES else (OverflowError, "math range error")
    require_that(ew.invert(cx.is_infinite(found)), kind, complaint)
    return found


def _define(function: Any, name: str) -> None:
    declare(function, folds=True)(lambda z, /: from_parts(_computed(name, z)))


def _define_test(function: Any, test: Callable[[Parts], Value]) -> None:
    declare(function, folds=True)(lambda z, /: number(test(as_parts(z)), bool))


for _name in "exp", "log10", "sqrt":
    _define(getattr(cmath, _name), _name)
for _name in "sin", "cos", "tan", "sinh", "cosh", "tanh":
    _define(getattr(cmath, _name), _name)
    _define(getattr(cmath, f"a{_name}"), f"arc{_name}")
_define_test(cmath.isnan, cx.is_nan)
_define_test(cmath.isinf, cx.is_infinite)
_define_test(cmath.isfinite, cx.is_finite)
declare(cmath.phase, folds=True)(lambda z, /: number(cx.phase(as_parts(z)), float))
declare(cmath.polar, folds=True)(lambda z, /: (magnitude(as_parts(z)), number(cx.phase(as_parts(z)), float)))


@declare(cmath.log, folds=True)
def _log(z: Any, base: Any = None, /) -> Any:
    if base is None:
        return from_parts(_computed("log", z))
    found, divisor = _computed("log", z), _computed("log", base)
    require_that(ew.invert(cx.is_zero(divisor)), ValueError, "math domain error")
    return from_parts(cx.divide(found, divisor))


@declare(cmath.rect, folds=True)
def _rect(r: Any, phi: Any, /) -> Any:
    size, angle = real(r), real(phi)
    _refuse_infinite(ew.equal(ew.absolute(angle), math.inf))
    return from_parts(cx.from_polar(size, angle))


@declare(cmath.isclose, compiled=True, folds=True)
def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    a, b = complex(a), complex(b)
    if cmath.isinf(a) or cmath.isinf(b):
        return a == b
    return abs(a - b) <= max(float(rel_tol) * max(abs(a), abs(b)), float(abs_tol))
