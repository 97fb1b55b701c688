"""Numbers and booleans as text."""

from __future__ import annotations

import decimal
import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries import kinds
from lantern.queries.by_value import Troubled, by_value, either, marks_of
from lantern.queries.expressions import Expression
from lantern.queries.functions.casts import conversion
from lantern.queries.lookups import Kernel, Total
from lantern.queries.lowering import host_function

_MOST_PLAIN_PLACES = 6  # with more, Java and Arrow may write a decimal with an exponent
_PLAIN_FLOATS = 1e-3, 1e7  # Java writes those between without an exponent
# Between these powers of two, Java 17 may write more digits than are needed, where Java 21 does not.
_LONG_WINDED = {np.float64: (2.0**53, 2.0**140), np.float32: (2.0**24, 2.0**100)}
_MOST_PLACES = 100
_HALF_EVEN = decimal.Context(prec=2 * _MOST_PLACES, rounding=decimal.ROUND_HALF_EVEN)


@conversion(lambda type: kinds.is_integer(type) or type == kinds.BOOLEAN, kinds.STRING.equals, on_host=True)
def _of_integer(x: Expression) -> Kernel:
    return Total(lambda values: values.cast(x.type))


@conversion(kinds.is_decimal, kinds.STRING.equals, on_host=True)
def _of_decimal(x: Expression) -> Kernel:
    if x.arguments[0].type.scale <= _MOST_PLAIN_PLACES:
        return _of_integer(x)
    return Total(by_value(str if x.option("evalMode") == "LEGACY" else "{:f}".format, x.type))


def _shortest(value: np.floating) -> decimal.Decimal:
    """The fewest digits that give it back, if those are what every version of Java writes."""
    digits, size = decimal.Decimal(np.format_float_scientific(value)), abs(float(value))
    low, high = _LONG_WINDED[type(value)]
    is_doubtful = low <= size < high or size < float(np.finfo(value.dtype).tiny) or math.frexp(size)[0] == 0.5
    if is_doubtful and digits != decimal.Decimal.from_float(float(value)):
        raise Troubled
    return digits


def _unusual_text(value: np.floating) -> str:
    if not np.isfinite(value):
        return "NaN" if np.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    digits = _shortest(value)
    first, *rest = map(str, digits.as_tuple().digits)
    return f"{'-' if value < 0 else ''}{first}.{''.join(rest) or 0}E{digits.adjusted()}"


def _is_plain(values: pa.Array) -> pa.Array:
    sizes = pc.abs(values).cast(kinds.DOUBLE)
    is_between = pc.and_(pc.greater_equal(sizes, _PLAIN_FLOATS[0]), pc.less(sizes, _PLAIN_FLOATS[1]))
    return pc.or_(is_between, pc.equal(sizes, 0))


def _plain_texts(values: pa.Array) -> pa.Array:
    texts = values.cast(kinds.STRING)
    endings = pa.array(["", ".0"], kinds.STRING).take(marks_of(pc.equal(pc.trunc(values), values)).view(np.int8))
    return pc.binary_join_element_wise(texts, endings, pa.scalar("", kinds.STRING))


@conversion(kinds.is_float, kinds.STRING.equals, on_host=True)
def _of_float(x: Expression) -> Kernel:
    stored = x.arguments[0].type.to_pandas_dtype()
    return either(_is_plain, _plain_texts, by_value(lambda value: _unusual_text(stored(value)), x.type))


def _with_commas(value: int | float | decimal.Decimal, places: int) -> str | None:
    """Java writes a double's shortest digits and then zeros. If it must round them, the exact value settles a tie."""
    if places < 0:
        return None
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "∞" if value > 0 else "-∞"
    exact, unit = decimal.Decimal(value), decimal.Decimal(f"1e{-places}")
    if places > _MOST_PLACES or exact.adjusted() > _MOST_PLACES // 2:
        raise Troubled
    if isinstance(value, float):
        digits = _shortest(np.float64(value))
        if digits.copy_abs() == decimal.Decimal(f"5e{-places - 1}") and abs(value) < _PLAIN_FLOATS[0]:
            raise Troubled  # it takes this one for an exact tie, in some versions
        exact = digits if digits == digits.quantize(unit, context=_HALF_EVEN) else exact
    return f"{exact.quantize(unit, context=_HALF_EVEN):,f}"


@host_function("FormatNumber")
def _format_number(x: Expression) -> Kernel | None:
    return by_value(_with_commas, x.type) if kinds.is_integer(x.arguments[1].type) else None
