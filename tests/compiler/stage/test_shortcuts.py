"""Programs that are just large enough to keep a function or a loop give what smaller ones do."""

import math

import numpy as np
import pytest

import lantern
from tests.compiler.structure import find, optimised
from tests.oracle import check_gradients, check_values

X = np.linspace(0.1, 1, 6)
COEFFICIENTS = tuple(1 / (k + 1) for k in range(25))


def bend(x):
    y = np.tanh(x) * 0.5 + np.sin(x) * np.cos(x)
    return y / (1 + y * y) * np.exp(-x * x)


def ten_times(f, x):
    return f(f(f(f(f(f(f(f(f(f(x))))))))))


def test_the_product_of_two_equal_norms_has_its_curvature_at_zero():
    def distance(x):
        return np.linalg.norm(bend(x))

    def f(x):
        a, b, c, d = x * 1, x * 2, x * 3, x * 4
        first = distance(a) * distance(a) + distance(b) * distance(b)
        return first + distance(c) * distance(c) + distance(d) * distance(d)

    assert lantern.hessian(f)(np.zeros(1)) == pytest.approx(2 * 1.5**2 * (1 + 4 + 9 + 16))


def test_a_strided_argument_that_may_be_none():
    def masked(x, mask):
        return bend(x) if mask is None else bend(x) * mask

    def f(x, masks, c):
        mask = masks[:, 0] if c > 0 else None
        return ten_times(lambda x: masked(x, mask), x).sum()

    x, masks = np.ones(2000), np.ones((2000, 1000))
    check_values(f, (x, masks, 1.0), (x, masks, -1.0))


def test_a_custom_rule_that_is_used_many_times():
    doubled = lantern.custom_vjp(lambda x: bend(x))
    doubled.defvjp(lambda x: (bend(x), None), lambda _, g: (2 * g,))
    assert (lantern.grad(lambda x: ten_times(doubled, x).sum())(X) == 2**10).all()


def test_calls_on_plain_data_are_not_differentiated():
    def f(w, data, count):
        for _ in range(count):
            data = ten_times(bend, ten_times(bend, ten_times(bend, data)))
        return (ten_times(bend, w) * data).sum()

    np.testing.assert_allclose(lantern.grad(f)(X, X + 1, 2), lantern.grad(lambda w: f(w, X + 1, 2))(X))
    program = optimised(lambda w, data, count: lantern.grad(f)(w, data, count), X, X + 1, 2)
    (over_data,) = find(program, "loop")  # and none that goes back over it
    assert {len(op.results) for op in find(over_data, "call")} == {1}
    assert len(find(program, "tanh")) == 2


def test_one_array_as_the_leaf_and_as_data_of_a_function_that_writes():
    def mix(out, v):
        out += bend(v)

    def f(x, target):
        a, b = np.zeros(6), np.zeros(6)
        for out, v in (a, x), (b, target), (b, a), (a, b), (b, a), (a, b), (b, a), (a, b), (b, a):
            mix(out, v)
        return b.sum()

    np.testing.assert_allclose(lantern.grad(f)(X, X), lantern.grad(f)(X, X.copy()))
    check_gradients(f, (X, X.copy()))


def taylor(x):
    total = x * 0
    for n, c in enumerate(COEFFICIENTS):
        total = total + c * np.cos(x) * x**n / math.factorial(n)
    return total.sum()


def listed(x):
    out = []
    for k in range(8):
        out.append(bend(x + k) + np.cos(x) / 1000**k)
    return sum(out).sum()


@pytest.mark.parametrize("f", [taylor, listed])
def test_a_loop_whose_integers_outgrow_64_bits_is_unrolled(f):
    check_values(f, (X,))


def test_a_loop_may_shorten_the_list_that_it_walks_backwards():
    def f(x):
        stack, total = [x * 2, x * 3, x * 4], 0.0
        for y in reversed(stack):
            total = total + y.sum()
            stack.pop()
        return total

    check_values(f, (X,))
