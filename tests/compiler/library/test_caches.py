"""`functools.cache` and `lru_cache`."""

import functools
import math
import random

import numpy as np
import pytest

import lantern
from tests.oracle import check_gradients, check_values, raising

X = np.array([0.3, -1.2, 0.8, 2.0])


@functools.cache
def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


@functools.lru_cache(maxsize=None)  # noqa: UP033
def paths(rows, *, columns):
    return 1 if rows == 0 or columns == 0 else paths(rows - 1, columns=columns) + paths(rows, columns=columns - 1)


@functools.cache
def evens(n):
    return 1 if n < 2 else odds(n - 1) + evens(n - 2)


@functools.cache
def odds(n):
    return 2 if n < 2 else evens(n - 1) + odds(n - 2)


@functools.lru_cache
def chebyshev(x, n):
    return 1.0 if n == 0 else x if n == 1 else 2 * x * chebyshev(x, n - 1) - chebyshev(x, n - 2)


@functools.cache
def window(n):
    made = np.zeros(n)
    for i in range(n):
        made[i] = math.sin(i)
    return made, n


def test_recursion_takes_polynomial_time():
    check_values(lambda n: (fib(n), fib(n - 1), fib(90), paths(n // 3, columns=30), evens(n)), (80,), (3,))


def test_one_table_serves_a_whole_loop():
    @functools.cache
    def steps(n):
        return n if n < 2 else (steps(n - 1) + steps(n - 2)) % 1009

    check_values(lambda count: sum(steps(n) for n in range(count)), (300_000,))


@pytest.mark.parametrize(
    "transform",
    [
        lantern.grad,
        lambda f: lantern.grad(lantern.checkpoint(f)),
        lantern.jacobian,
        lambda f: lambda x: np.array([lantern.jvp(f, (x,), (row,))[1] for row in np.eye(4)]),
        lambda f: lambda x: np.diag(lantern.hessian(f)(x)) * x,
        lambda f: lambda x: lantern.vjp(f, x)[1](1.0)[0],
    ],
    ids=["grad", "checkpoint", "jacobian", "jvp", "hessian", "vjp"],
)
def test_under_transformations(transform):
    def f(x):
        return sum(fib(60 + i) * x[i] ** 2 for i in range(len(x)))

    inner = transform(f)
    got = lantern.diff(lambda x: inner(x) + 0 * fib(len(x)))(X)
    np.testing.assert_allclose(got, [2 * fib(60 + i) * X[i] for i in range(4)])


def test_in_a_parallel_loop():
    def f(x):
        for i in lantern.prange(len(x)):
            x[i] = fib(60 + i)

    check_values(f, (X,))


def test_a_float_that_is_passed_on_unchanged_has_derivatives():
    check_gradients(lambda x: chebyshev(x[0], 60) + 2 * chebyshev(x[1], 60), (np.array([0.3, 0.3]),))


def test_a_complex_argument():
    check_values(lambda z: chebyshev(z, 40), (0.3 + 0.1j,))


def test_arrays_and_constants_as_results():
    def f(x):
        weights, n = window(len(x))
        return np.sum(x.reshape(n, 1) * weights)

    check_gradients(f, (X,), (X[:3],))


def test_an_unhashable_argument_raises():
    check_values(lambda x: window(x), raising(TypeError, X), raising(TypeError, (1, [2])))
    check_values(lambda x: functools.cache(len)(x), raising(TypeError, X))
    uncached = functools.lru_cache(0)(lambda x: x.sum())
    check_values(lambda x: uncached(x) + functools.lru_cache(0)(len)(x), (X,))


def test_a_table_of_costs_made_inside():
    def warping(x, y):
        @functools.cache
        def cost(i, j):
            if i < 0 or j < 0:
                return 0.0 if i == j else math.inf
            return (x[i] - y[j]) ** 2 + min(cost(i - 1, j), cost(i, j - 1), cost(i - 1, j - 1))

        return cost(len(x) - 1, len(y) - 1)

    check_gradients(warping, (np.sin(np.arange(25.0)), np.cos(np.arange(30.0))))


@pytest.mark.parametrize("typed", [False, True])
def test_a_cache_made_inside_has_pythons_hits_and_misses(typed):
    def f(keys):
        misses = []

        @functools.lru_cache(3, typed)
        def box(a, b=0):
            misses.append(a)
            return [a]

        for key in keys:
            box(int(key)).append(7)
        found = box(2), box(2.0), box(2, 1), box(2.0, 1), box(2, b=1)
        box.cache_clear()
        return misses, found, box(2)

    check_values(f, (np.random.default_rng(0).integers(5, size=60),))


COUNT = 0


def counted(n):
    global COUNT
    COUNT += 1
    return n


def tree(price, n):
    return price if n == 0 else cached_tree(price * 2, n - 1) + cached_tree(price / 2, n - 1)


def through_plain(n):
    return n if n < 2 else cached_half(n - 1) + cached_half(n - 2)


cached_tree, cached_half = functools.cache(tree), functools.cache(lambda n: through_plain(n))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (counted, "has an effect"),
        (lambda n: print(n), "has an effect"),
        (lambda n: random.random(), "depends on more"),
        (lambda n: X[n], "depends on more"),
        (lambda n: X, "depends on more"),
        (lambda n: [n], "gives a list"),
    ],
)
def test_a_function_whose_cache_could_show_is_refused(function, message):
    cached = functools.cache(function)
    with pytest.raises(lantern.CompileError, match=message):
        lantern.diff(lambda n: cached(n))(1)


def test_a_global_that_changes_is_refused():
    scale = 1.0
    cached = functools.cache(lambda n: scale * n)
    f = lantern.diff(lambda n: cached(n))
    assert f(2) == 2.0
    scale = 3.0
    with pytest.raises(lantern.CompileError, match="depends on more"):
        f(2)


def test_a_variable_that_the_program_sets_is_refused_only_if_the_function_reads_it():
    scale = 1.0
    cached = functools.cache(lambda n: scale * n)

    def f(function):
        nonlocal scale
        first, scale = function(2), 3.0
        return first + function(2) + scale

    check_values(lambda: f(fib), ())
    with pytest.raises(lantern.CompileError, match="`scale` is changed by compiled code"):
        lantern.diff(lambda: f(cached))()


def test_shared_callers():
    def caller(x, n):
        for _ in (0, 1):
            x = np.sin(x) * chebyshev(x[0] / 2, 40) + np.cos(x) / fib(n + 50) + window(4)[0] / 9
        return np.tanh(x)

    check_gradients(lambda x: sum(caller(x * k, 3).sum() for k in (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)), (X,))


def test_a_recursion_that_starts_outside_the_cache_is_refused_and_not_exponential():
    with pytest.raises(lantern.CompileError, match="depends on more"):
        lantern.diff(through_plain)(10)


def test_floats_that_vary_have_values_but_no_derivatives():
    check_values(lambda price: cached_tree(price, 50), (1.5,))
    with pytest.raises(lantern.CompileError, match="equal arguments would share"):
        lantern.grad(lambda price: cached_tree(price, 50))(1.5)
