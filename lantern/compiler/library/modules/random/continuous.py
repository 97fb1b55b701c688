"""The distributions of floats. Each operation comes in CPython's order, so that it rounds in the same way."""

from __future__ import annotations

import math
from typing import Any

from lantern.compiler.library.modules.random.generator import fraction, keep_normal, method
from lantern.compiler.library.numpy.random.state import state_of
from lantern.compiler.stage.rules import declare

_RATIO_WIDTH = 4 * math.exp(-0.5) / math.sqrt(2.0)


@method("uniform")
def _uniform(generator: Any, /, a: Any, b: Any) -> Any:
    return a + (b - a) * fraction(generator)


@method("triangular")
def _triangular(generator: Any, /, low: Any = 0.0, high: Any = 1.0, mode: Any = None) -> Any:
    share = fraction(generator)
    try:
        peak = 0.5 if mode is None else (mode - low) / (high - low)
    except ZeroDivisionError:
        return low
    if share > peak:
        return high + (low - high) * math.sqrt((1.0 - share) * (1.0 - peak))
    return low + (high - low) * math.sqrt(share * peak)


@method("gauss")
def _gauss(generator: Any, /, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    """Box and Muller's method, which makes two numbers."""
    standard, kept = float(state_of(generator)[1][0]), math.nan
    if math.isnan(standard):
        angle = fraction(generator) * math.tau
        radius = math.sqrt(2.0 * _exponential(generator))
        standard, kept = math.cos(angle) * radius, math.sin(angle) * radius
    keep_normal(generator, kept)
    return mu + standard * sigma


@method("normalvariate")
def _normal(generator: Any, /, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    """Kinderman and Monahan's ratio of uniform numbers."""
    while True:
        across, up = fraction(generator) - 0.5, 1.0 - fraction(generator)
        ratio = _RATIO_WIDTH * across / up
        if ratio * ratio / 4.0 <= -math.log(up):
            return mu + ratio * sigma


@method("lognormvariate")
def _log_normal(generator: Any, /, mu: Any, sigma: Any) -> Any:
    return math.exp(_normal(generator, mu, sigma))


@declare(compiled=True)
def _exponential(generator: Any) -> Any:
    return -math.log(1.0 - fraction(generator))


@method("expovariate")
def _waiting_time(generator: Any, /, lambd: Any = 1.0) -> Any:
    return _exponential(generator) / lambd


@method("paretovariate")
def _pareto(generator: Any, /, alpha: Any) -> Any:
    return (1.0 - fraction(generator)) ** (-1.0 / alpha)


@method("weibullvariate")
def _weibull(generator: Any, /, alpha: Any, beta: Any) -> Any:
    return alpha * _exponential(generator) ** (1.0 / beta)


@method("vonmisesvariate")
def _von_mises(generator: Any, /, mu: Any, kappa: Any) -> Any:
    """Best and Fisher's rejection from a wrapped Cauchy distribution."""
    if kappa <= 1e-6:
        return math.tau * fraction(generator)
    spread = 0.5 / kappa
    envelope = spread + math.sqrt(1.0 + spread * spread)
    while True:
        cosine = math.cos(math.pi * fraction(generator))
        excess, test = cosine / (envelope + cosine), fraction(generator)
        if test < 1.0 - excess * excess or test <= (1.0 - excess) * math.exp(excess):
            turn = math.acos((1.0 / envelope + cosine) / (1.0 + 1.0 / envelope * cosine))
            return (mu + turn if fraction(generator) > 0.5 else mu - turn) % math.tau


@method("gammavariate")
def _gamma(generator: Any, /, alpha: Any, beta: Any) -> Any:
    if alpha <= 0.0 or beta <= 0.0:
        raise ValueError("gammavariate: alpha and beta must be > 0.0")
    if alpha == 1.0:
        return _exponential(generator) * beta
    return (_peaked_gamma(generator, alpha) if alpha > 1.0 else _falling_gamma(generator, alpha)) * beta


@declare(compiled=True)
def _peaked_gamma(generator: Any, shape: Any) -> Any:
    """Cheng's rejection from a log-logistic distribution."""
    root = math.sqrt(2.0 * shape - 1.0)
    while True:
        if 1e-7 < (share := fraction(generator)) < 0.9999999:
            test, power = share * share * (1.0 - fraction(generator)), math.log(share / (1.0 - share)) / root
            found = shape * math.exp(power)
            bound = shape - math.log(4.0) + (shape + root) * power - found
            if bound + (1.0 + math.log(4.5)) - 4.5 * test >= 0.0 or bound >= math.log(test):
                return found


@declare(compiled=True)
def _falling_gamma(generator: Any, shape: Any) -> Any:
    """Ahrens and Dieter's rejection from a power below 1 and an exponential above it."""
    area = (math.e + shape) / math.e
    while True:
        place, test = area * fraction(generator), fraction(generator)
        found = place ** (1.0 / shape) if place <= 1.0 else -math.log((area - place) / shape)
        if test <= (found ** (shape - 1.0) if place > 1.0 else math.exp(-found)):
            return found


@method("betavariate")
def _beta(generator: Any, /, alpha: Any, beta: Any) -> Any:
    first = _gamma(generator, alpha, 1.0)
    return first / (first + _gamma(generator, beta, 1.0)) if first else 0.0
