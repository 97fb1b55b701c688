"""The ufuncs of `scipy.special` that are formulas, on tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from lantern.compiler.ir.nodes import Value, constant
from lantern.compiler.ir.types import FLOAT
from lantern.compiler.library.numpy import ufuncs
from lantern.compiler.library.numpy.ufuncs import Compute
from lantern.compiler.library.slopes import derivative_order
from lantern.compiler.ops import elementwise as ew

_LOG_ROOT_TAU = math.log(math.tau) / 2
_FAR_TAIL = -30.0  # beyond it erfc nears underflow, and six terms of the asymptotic series are enough


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    total = constant(coefficients[-1], x.dtype)
    for coefficient in coefficients[-2::-1]:
        total = ew.add(ew.multiply(total, x), coefficient)
    return total


def _small_exponential(x: Value) -> Value:
    """`exp(-abs(x))`, but with the slope of one side at zero."""
    return ew.exp(ew.select(ew.less(x, 0), x, ew.negative(x)))


def _exprel(x: Value) -> Value:
    """Near zero the terms of the quotient's derivative cancel, so the series takes over."""
    series = _polynomial(x, [1 / math.factorial(n) for n in range(1, 12)])
    quotient = ew.select(ew.equal(x, math.inf), x, ew.divide(ew.expm1(x), x))
    return ew.select(ew.less(ew.absolute(x), 0.1), series, quotient)


def _expit(x: Value) -> Value:
    small = _small_exponential(x)
    return ew.divide(ew.select(ew.less(x, 0), small, 1), ew.add(small, 1))


def _log_expit(x: Value) -> Value:
    return ew.subtract(ew.select(ew.less(x, 0), x, -0.0), ew.log1p(_small_exponential(x)))


def _logit(p: Value) -> Value:
    offset = ew.subtract(ew.multiply(p, 2), 1)
    plain = ew.log(ew.divide(p, ew.subtract(1, p)))
    return ew.select(ew.less(ew.absolute(offset), 0.5), ew.multiply(ew.arctanh(offset), 2), plain)


def _times(logarithm: ew.Elementwise) -> Compute:
    def compute(x: Value, y: Value) -> Value:
        product = ew.multiply(x, logarithm(y))
        return ew.straight_through(ew.select(ew.bitwise_and(ew.equal(x, 0), ew.equal(y, y)), 0, product), product)

    return compute


def _ndtr(x: Value) -> Value:
    return ew.multiply(ew.erfc(ew.multiply(x, -math.sqrt(0.5))), 0.5)


def _log_density(x: Value) -> Value:
    return ew.subtract(ew.multiply(ew.multiply(x, x), -0.5), _LOG_ROOT_TAU)


def _log_ndtr(x: Value) -> Value:
    series = _polynomial(ew.divide(1, ew.multiply(x, x)), [1, -1, 3, -15, 105, -945, 10395])
    far = ew.add(_log_density(x), ew.log(ew.divide(series, ew.negative(x))))
    tail = _ndtr(ew.select(ew.less(x, 0), x, ew.negative(x)))
    near = ew.select(ew.less(x, 0), ew.log(tail), ew.log1p(ew.negative(tail)))
    return ew.select(ew.less(x, _FAR_TAIL), far, near)


def _lower_quantile(p: Value) -> Value:
    """For p up to one half: Abramowitz and Stegun's 26.2.23, which is within 5e-4, and then Halley's method."""
    t = ew.sqrt(ew.multiply(log_p := ew.log(p), -2))
    fit = ew.divide(_polynomial(t, [2.515517, 0.802853, 0.010328]), _polynomial(t, [1, 1.432788, 0.189269, 0.001308]))
    x = ew.subtract(fit, t)
    for _ in range(2):
        # The error in probability over the density. Each form keeps its relative accuracy where the other loses it.
        central = ew.subtract(ew.multiply(ew.erf(ew.multiply(x, math.sqrt(0.5))), 0.5), ew.subtract(p, 0.5))
        outer, is_central = ew.expm1(ew.subtract(_log_ndtr(x), log_p)), ew.greater(p, 0.25)
        scale = ew.exp(ew.subtract(ew.select(is_central, 0, log_p), _log_density(x)))
        step = ew.multiply(ew.select(is_central, central, outer), scale)
        x = ew.subtract(x, ew.divide(step, ew.add(ew.multiply(ew.multiply(x, step), 0.5), 1)))
    return ew.select(ew.equal(p, 0), -math.inf, ew.select(ew.equal(p, 0.5), 0, x))


def _ndtri(p: Value) -> Value:
    is_upper = ew.greater(p, 0.5)
    tail = ew.select(is_upper, ew.subtract(1, p), p)
    x = found = _lower_quantile(ew.stop_gradient(tail))
    for _ in range(derivative_order()):
        residual = ew.straight_through(0, ew.subtract(tail, _ndtr(x)))
        x = ew.straight_through(found, ew.add(x, ew.multiply(residual, ew.exp(ew.negative(_log_density(found))))))
    return ew.select(is_upper, ew.negative(x), x)


def _erfcinv(y: Value) -> Value:
    return ew.multiply(_ndtri(ew.multiply(y, 0.5)), -math.sqrt(0.5))


def _erfinv(y: Value) -> Value:
    """One of Newton's steps gives back the digits of a small `y` that `1 - y` loses."""
    side = ew.select(ew.less(y, 0), constant(-1, y.dtype), 1)
    x = ew.multiply(_erfcinv(ew.subtract(1, ew.multiply(y, side))), side)
    step = ew.multiply(ew.multiply(ew.subtract(y, ew.erf(x)), ew.exp(ew.multiply(x, x))), math.sqrt(math.pi) / 2)
    return ew.straight_through(ew.select(ew.less(ew.absolute(y), 0.5), ew.add(x, step), x), x)


def _entr(x: Value) -> Value:
    return ew.select(ew.less(x, 0), -math.inf, _times(ew.log)(ew.negative(x), x))


def _rel_entr(x: Value, y: Value) -> Value:
    product = ew.multiply(x, ew.log(ew.divide(x, y)))
    is_outside = ew.less(ew.minimum(x, y), 0)
    return ew.select(is_outside, math.inf, ew.select(ew.bitwise_and(ew.equal(x, 0), ew.equal(y, y)), 0, product))


def _in_double(compute: Compute) -> Compute:
    return lambda x: compute(ew.cast(x, dtype=FLOAT))


_UFUNCS: dict[str, Compute] = {
    "erf": ew.erf,
    "erfc": ew.erfc,
    "gamma": ew.gamma,
    "gammaln": lambda x: ew.select(ew.equal(x, -math.inf), -math.inf, ew.lgamma(x)),
    "digamma": lambda x: ew.polygamma(0, x),
    "expit": _expit,
    "log_expit": _log_expit,
    "logit": _logit,
    "xlogy": _times(ew.log),
    "xlog1py": _times(ew.log1p),
    "ndtr": _in_double(_ndtr),
    "log_ndtr": _in_double(_log_ndtr),
    "ndtri": _in_double(_ndtri),
    "erfinv": _in_double(_erfinv),
    "erfcinv": _in_double(_erfcinv),
    "log1p": ew.log1p,
    "expm1": ew.expm1,
    "exprel": _exprel,
    "entr": _entr,
    "rel_entr": _rel_entr,
}
for _name, _compute in _UFUNCS.items():
    # With SCIPY_ARRAY_API set, SciPy wraps its ufuncs in functions. Those stay unknown, and are refused.
    if isinstance(_ufunc := getattr(special, _name), np.ufunc):
        ufuncs.define(_ufunc, _compute)
