"""The arithmetic of Python's own `complex`, with its exceptions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lantern.compiler.ir.nodes import Value
from lantern.compiler.ir.types import COMPLEX
from lantern.compiler.library.python.arithmetic import as_float, is_finite, only_element, to_float
from lantern.compiler.ops import complex_arithmetic as cx
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.pairs import Parts, compose, parts
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.objects import has_user_class, special_method
from lantern.compiler.stage.outputs import require_that
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.representations import scalar
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import is_complex, is_number, number, python_type


def as_parts(x: Any) -> Parts:
    """Of something that Python would convert to a `complex`."""
    if has_user_class(x) and (convert := special_method(x, "__complex__")) is not None:
        x = call(convert)
    x = only_element(x)
    return parts(ew.cast(scalar(x), dtype=COMPLEX)) if is_complex(x) else cx.of_real(as_float(call(to_float, x)))


def from_parts(z: Parts) -> Any:
    return number(compose(*z), complex)


@declare(complex, split="speculate", folds=True)
def _complex(real: Any = 0.0, imag: Any = None) -> Any:
    if python_type(real) is str:
        refuse("`complex` of a str is not supported in compiled code", "read each part with `float`")
    x, y = as_parts(real)
    if imag is None:
        return from_parts(Parts(x, y))
    u, v = as_parts(imag)
    x = ew.subtract(x, v) if issubclass(python_type(imag), complex) else x
    return from_parts(Parts(x, ew.add(y, u) if is_complex(real) else u))


def divide(a: Parts, b: Parts) -> Parts:
    require_that(ew.invert(cx.is_zero(b)), ZeroDivisionError, "complex division by zero")
    return cx.divide(a, b)


def _power(a: Parts, b: Parts) -> Parts:
    is_unusable = ew.bitwise_or(ew.less(b.real, 0), ew.not_equal(b.imag, 0))
    complaint = "0.0 to a negative or complex power"
    require_that(ew.invert(ew.bitwise_and(is_unusable, cx.is_zero(a))), ZeroDivisionError, complaint)
    found = cx.power(a, b)
    is_excused = ew.invert(ew.bitwise_and(cx.is_finite(a), cx.is_finite(b)))
    require_that(ew.bitwise_or(cx.is_finite(found), is_excused), OverflowError, "complex exponentiation")
    return found


def magnitude(z: Parts) -> Any:
    size = cx.magnitude(z)
    require_that(ew.bitwise_or(is_finite(size), ew.invert(cx.is_finite(z))), OverflowError, "absolute value too large")
    return number(size, float)


def _define(name: str, compute: Callable[[Parts, Parts], Parts | Value]) -> None:
    def forward(a: Any, b: Any) -> Any:
        # NumPy's float64 is a `float`, and so is taken. Its complex128 is a subclass, and so goes first.
        if not all(
            is_number(x) and (python_type(x) is complex or issubclass(python_type(x), int | float)) for x in (a, b)
        ):
            return NotImplemented
        found = compute(as_parts(a), as_parts(b))
        return from_parts(found) if isinstance(found, Parts) else number(found, bool)

    declare(method=(complex, f"__{name}__"), split="none")(forward)
    if name not in ("eq", "ne"):
        declare(method=(complex, f"__r{name}__"), split="none")(lambda b, a: forward(a, b))


_define("add", cx.add)
_define("sub", cx.subtract)
_define("mul", cx.multiply)
_define("truediv", divide)
_define("pow", _power)
_define("eq", cx.equal)
_define("ne", lambda a, b: ew.invert(cx.equal(a, b)))

declare(method=(complex, "__lt__", "__le__", "__gt__", "__ge__"))(lambda a, b: NotImplemented)
declare(method=(complex, "__pos__"))(lambda z: z)
declare(method=(complex, "__neg__"))(lambda z: number(ew.negative(scalar(z)), complex))
declare(method=(complex, "__abs__"))(lambda z: magnitude(as_parts(z)))
declare(method=(complex, "conjugate"))(lambda z: from_parts(cx.conjugate(as_parts(z))))
