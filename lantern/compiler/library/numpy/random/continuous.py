"""Continuous distributions beside the uniform and the normal.

Each number is computed alone, with the C library's functions and in NumPy's order of operations, so it agrees to the
bit. Its derivative is that of this computation, with the random bits held fixed.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.random.bits import fraction
from lantern.compiler.library.numpy.random.draws import GENERATORS, for_each_draw, is_negative, parameter, size_for
from lantern.compiler.library.numpy.random.random_state import is_legacy
from lantern.compiler.library.numpy.random.standard import exponential, gaussian
from lantern.compiler.stage.rules import declare

_LEAST_BETA_SHAPE = 3e-103  # with both shapes below this, `Generator` draws only zero or one


@declare(compiled=True)
def _drawn(draw: Any, generator: Any, size: Any, *parameters: Any) -> Any:
    size = size_for(size, *parameters)
    if size is None:
        return float(draw(generator, *[np.float64(x) for x in parameters]))
    made = np.empty(size)
    flat, columns = made.reshape(made.size), tuple([for_each_draw(x, made) for x in parameters])
    for index in range(len(flat)):
        flat[index] = draw(generator, *[column[index] for column in columns])
    return made


@declare(compiled=True)
def _not_negative(x: Any, name: str) -> Any:
    x = parameter(x)
    if is_negative(x):
        raise ValueError(f"{name} < 0")
    return x


@declare(compiled=True)
def _positive(x: Any, name: str) -> Any:
    x = parameter(x)
    if np.any(x <= 0):
        raise ValueError(f"{name} <= 0")
    return x


@declare(compiled=True)
def _open_fraction(generator: Any) -> Any:
    while True:
        if (found := fraction(generator)) > 0:
            return found


@declare(compiled=True)
def _root(x: Any, degree: Any) -> Any:
    """`x` is finite. It hides a constant exponent from compilers, which would multiply, and so round differently."""
    return x ** (1 / degree + 0 * x)


@declare(method=(GENERATORS, "standard_exponential"), compiled=True)
def _standard_exponential(generator: Any, /, size: Any = None) -> Any:
    return _drawn(exponential, generator, size)


@declare(method=(GENERATORS, "exponential"), compiled=True)
def _exponential(generator: Any, /, scale: Any = 1.0, size: Any = None) -> Any:
    return _drawn(lambda source, factor: factor * exponential(source), generator, size, _not_negative(scale, "scale"))


@declare(compiled=True)
def _one_laplace(generator: Any, loc: Any, scale: Any) -> Any:
    u = _open_fraction(generator)
    return loc + scale * np.log(u + u) if u < 0.5 else loc - scale * np.log(2 - u - u)


@declare(method=(GENERATORS, "laplace"), compiled=True)
def _laplace(generator: Any, /, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _drawn(_one_laplace, generator, size, parameter(loc), _not_negative(scale, "scale"))


@declare(compiled=True)
def _one_gumbel(generator: Any, loc: Any, scale: Any) -> Any:
    return loc - scale * np.log(-np.log(1 - _open_fraction(generator)))


@declare(method=(GENERATORS, "gumbel"), compiled=True)
def _gumbel(generator: Any, /, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _drawn(_one_gumbel, generator, size, parameter(loc), _not_negative(scale, "scale"))


@declare(compiled=True)
def _one_logistic(generator: Any, loc: Any, scale: Any) -> Any:
    u = _open_fraction(generator)
    return loc + scale * np.log(u / (1 - u))


@declare(method=(GENERATORS, "logistic"), compiled=True)
def _logistic(generator: Any, /, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return _drawn(_one_logistic, generator, size, parameter(loc), _not_negative(scale, "scale"))


@declare(compiled=True)
def _one_lognormal(generator: Any, mean: Any, sigma: Any) -> Any:
    return np.exp(mean + sigma * gaussian(generator))


@declare(method=(GENERATORS, "lognormal"), compiled=True)
def _lognormal(generator: Any, /, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return _drawn(_one_lognormal, generator, size, parameter(mean), _not_negative(sigma, "sigma"))


@declare(compiled=True)
def _one_rayleigh(generator: Any, scale: Any) -> Any:
    return scale * np.sqrt(2 * (-np.log1p(-fraction(generator)) if is_legacy(generator) else exponential(generator)))


@declare(method=(GENERATORS, "rayleigh"), compiled=True)
def _rayleigh(generator: Any, /, scale: Any = 1.0, size: Any = None) -> Any:
    return _drawn(_one_rayleigh, generator, size, _not_negative(scale, "scale"))


@declare(compiled=True)
def _one_pareto(generator: Any, a: Any) -> Any:
    power = exponential(generator) / a
    return np.exp(power) - 1 if is_legacy(generator) else np.expm1(power)


@declare(method=(GENERATORS, "pareto"), compiled=True)
def _pareto(generator: Any, /, a: Any, size: Any = None) -> Any:
    return _drawn(_one_pareto, generator, size, _positive(a, "a"))


@declare(compiled=True)
def _one_weibull(generator: Any, a: Any) -> Any:
    return np.float64(0) if a == 0 else _root(exponential(generator), a)


@declare(method=(GENERATORS, "weibull"), compiled=True)
def _weibull(generator: Any, /, a: Any, size: Any = None) -> Any:
    return _drawn(_one_weibull, generator, size, _not_negative(a, "a"))


@declare(method=(GENERATORS, "standard_cauchy"), compiled=True)
def _standard_cauchy(generator: Any, /, size: Any = None) -> Any:
    return _drawn(lambda source: gaussian(source) / gaussian(source), generator, size)


@declare(compiled=True)
def _gamma_below_one(generator: Any, shape: Any) -> Any:
    """By rejection, from a power law near zero and an exponential tail."""
    while True:
        base, room = fraction(generator), exponential(generator)
        if base > 1 - shape:
            excess = -np.log((1 - base) / shape)
            base, room = 1 - shape + shape * excess, room + excess
        if (candidate := _root(base, shape)) <= room:
            return candidate


@declare(compiled=True)
def _gamma_above_one(generator: Any, shape: Any) -> Any:
    """Marsaglia and Tsang's method: the cube of a normal number, by rejection."""
    centre = shape - 1 / 3
    spread = 1 / np.sqrt(9 * centre)
    while True:
        z = gaussian(generator)
        side = 1 + spread * z
        if not side <= 0:
            cube, u = side * side * side, fraction(generator)
            if u < 1 - 0.0331 * (z * z) * (z * z) or np.log(u) < 0.5 * z * z + centre * (1 - cube + np.log(cube)):
                return centre * cube


@declare(compiled=True)
def one_gamma(generator: Any, shape: Any) -> Any:
    if shape == 0:
        return np.float64(0)
    if shape == 1:
        return exponential(generator)
    return _gamma_below_one(generator, shape) if shape < 1 else _gamma_above_one(generator, shape)


@declare(method=(GENERATORS, "standard_gamma"), compiled=True)
def _standard_gamma(generator: Any, /, shape: Any, size: Any = None) -> Any:
    return _drawn(one_gamma, generator, size, _not_negative(shape, "shape"))


@declare(method=(GENERATORS, "gamma"), compiled=True)
def _gamma(generator: Any, /, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    shape, scale = _not_negative(shape, "shape"), _not_negative(scale, "scale")
    return _drawn(lambda source, k, factor: factor * one_gamma(source, k), generator, size, shape, scale)


@declare(method=(GENERATORS, "chisquare"), compiled=True)
def _chisquare(generator: Any, /, df: Any, size: Any = None) -> Any:
    return _drawn(lambda source, freedom: 2 * one_gamma(source, freedom / 2), generator, size, _positive(df, "df"))


@declare(compiled=True)
def _one_t(generator: Any, df: Any) -> Any:
    return np.sqrt(df / 2) * gaussian(generator) / np.sqrt(one_gamma(generator, df / 2))


@declare(method=(GENERATORS, "standard_t"), compiled=True)
def _standard_t(generator: Any, /, df: Any, size: Any = None) -> Any:
    return _drawn(_one_t, generator, size, _positive(df, "df"))


@declare(compiled=True)
def _share_from_logs(generator: Any, first: Any, second: Any) -> Any:
    """`x / (x + y)`, from the logarithms of numbers that have underflowed."""
    gap = -abs(first - second)
    own = np.float64(0) if first > second else gap
    return np.exp(own - (np.log(1 + np.exp(gap)) if is_legacy(generator) else np.log1p(np.exp(gap))))


@declare(compiled=True)
def one_beta(generator: Any, a: Any, b: Any) -> Any:
    """From two gamma numbers, or for small shapes by Jöhnk's method."""
    if not (a <= 1 and b <= 1):
        pair, shapes = np.empty(2), np.array([a, b])
        for side in range(2):
            pair[side] = one_gamma(generator, shapes[side])
        return pair[0] / (pair[0] + pair[1])
    if not is_legacy(generator) and max(a, b) < _LEAST_BETA_SHAPE:
        return np.float64((a + b) * fraction(generator) < a)
    while True:
        u, v = fraction(generator), fraction(generator)
        x, y = _root(u, a), _root(v, b)
        if x + y <= 1 and (is_legacy(generator) or u + v > 0):
            if x + y > 0 if is_legacy(generator) else min(x, y) > 0:
                return x / (x + y)
            return _share_from_logs(generator, np.log(u) / a, np.log(v) / b)


@declare(method=(GENERATORS, "beta"), compiled=True)
def _beta(generator: Any, /, a: Any, b: Any, size: Any = None) -> Any:
    return _drawn(one_beta, generator, size, _positive(a, "a"), _positive(b, "b"))
