"""What ufuncs compute when NumPy chooses their loop for complex numbers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from lantern.compiler.ir.nodes import Value
from lantern.compiler.ops import complex_arithmetic as cx
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.pairs import Parts, compose, parts


def by_parts(formula: Callable[..., Value | Parts], *operands: Value) -> Value:
    found = formula(*map(parts, operands))
    return compose(*found) if isinstance(found, Parts) else found


def _in_order(strictly: ew.Elementwise, compare: ew.Elementwise, a: Parts, b: Parts) -> Value:
    """By the real parts and then the imaginary ones. Nothing is in order with a NaN."""
    is_decided = ew.bitwise_and(strictly(a.real, b.real), ew.invert(ew.bitwise_or(cx.is_nan(a), cx.is_nan(b))))
    return ew.bitwise_or(is_decided, ew.bitwise_and(ew.equal(a.real, b.real), compare(a.imag, b.imag)))


_FORMULAS: dict[str, Callable[..., Value | Parts]] = {
    **cx.FUNCTIONS,
    **dict.fromkeys(("power", "float_power"), cx.power),
    **{"absolute": cx.magnitude, "isnan": cx.is_nan, "isinf": cx.is_infinite, "isfinite": cx.is_finite},
    **{each.name: partial(_in_order, ew.less, each) for each in (ew.less, ew.less_equal)},
    **{each.name: partial(_in_order, ew.greater, each) for each in (ew.greater, ew.greater_equal)},
}
COMPLEX_COMPUTE = {getattr(np, name): partial(by_parts, formula) for name, formula in _FORMULAS.items()}

# The primitives that these use for real numbers take complex ones too.
AS_FOR_REALS = frozenset(
    [np.add, np.subtract, np.multiply, np.divide, np.negative, np.positive, np.square, np.rint, np.equal, np.not_equal]
    + [np.logical_and, np.logical_or, np.logical_xor, np.logical_not]
)
