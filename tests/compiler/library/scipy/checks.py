"""Holds a function of many SciPy calls to SciPy and to finite differences, in one compile."""

import warnings

import numpy as np
import pytest

import lantern
from tests.oracle import assert_same, float_leaves, nudged

STEP = 1e-6

# Whether to go on to run-time sizes and a second derivative.
in_depth = pytest.mark.parametrize("deep", [False, pytest.param(True, marks=pytest.mark.thorough)])


def natively(function, *arguments):
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return function(*arguments)


def weights_for(result):
    r = np.random.default_rng(0)
    return tuple(r.uniform(0.5, 1.5, np.shape(part)) if float_leaves(part) else None for part in result)


def projected(arguments, function, weights):
    result, total = function(*arguments), 0.0
    for part, weight in zip(result, weights, strict=True):
        if weight is not None:
            total += np.sum(part * weight)
    return total, result


def only_projected(arguments, function, weights):
    return projected(arguments, function, weights)[0]


def check_gradient(function, *calls):
    """The function returns a flat tuple. Calls after the first meet run-time sizes."""
    compiled = lantern.grad(projected, has_aux=True)
    for call in calls:
        want = natively(function, *call)
        rest = function, weights_for(want)
        gradient, got = compiled(call, *rest)
        assert_same(got, want)
        for path, slopes in float_leaves(gradient):
            expected = np.zeros(np.shape(slopes))
            for index in np.ndindex(expected.shape):
                high, low = (natively(only_projected, nudged(call, path, index, h), *rest) for h in (STEP, -STEP))
                expected[index] = (high - low) / (2 * STEP)
            np.testing.assert_allclose(slopes, expected, 1e-5, 1e-6, False, f"the gradient at {path}")


def curvature(arguments, direction, function, weights):
    """The second derivative along a line, in forward over reverse mode."""

    def along(t):
        return only_projected([x + t * d for x, d in zip(arguments, direction, strict=True)], function, weights)

    return lantern.jvp(lantern.grad(along), (0.0,), (1.0,))[1]


def check_curvature(function, call):
    r, step, weights = np.random.default_rng(1), 1e-3, weights_for(natively(function, *call))
    direction = tuple(r.uniform(-0.5, 0.5, np.shape(x)) if np.ndim(x) else r.uniform(0.2, 0.5) for x in call)
    totals = [
        natively(only_projected, [x + n * step * d for x, d in zip(call, direction, strict=True)], function, weights)
        for n in range(-2, 3)
    ]
    expected = np.dot(totals, [-1, 16, -30, 16, -1]) / (12 * step**2)
    assert lantern.diff(curvature)(call, direction, function, weights) == pytest.approx(expected, 1e-5, 1e-6)


def check(function, first, second, deep):
    if deep:
        check_gradient(function, first, second)
        check_curvature(function, first)
    else:
        check_gradient(function, first)


def call_one(chosen, functions, arguments):
    for position, function in enumerate(functions):
        if position == chosen:
            function(*arguments)


def check_errors(functions, *arguments):
    """Each raises the type that it does uncompiled."""
    compiled = lantern.diff(call_one)
    compiled(len(functions), functions, arguments)
    for position, function in enumerate(functions):
        with pytest.raises(Exception) as want:
            natively(function, *arguments)
        with pytest.raises(Exception) as got:
            compiled(position, functions, arguments)
        assert got.type is want.type, f"line {function.__code__.co_firstlineno}: {got.value!r}, not {want.value!r}"
