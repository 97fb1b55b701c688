"""Derivatives of solutions and roots, where the function jumps or gives the steps nothing to follow."""

import numpy as np
import pytest
from scipy import linalg
from scipy.integrate import odeint, quad, solve_ivp
from scipy.optimize import brentq

import lantern
from tests.oracle import central_differences

LEVELS, EDGES = np.array([1.0, -2.0, 0.5, 3.0]), np.array([0.5, 1.0, 2.0])


def by_odeint(rate, p):
    return odeint(rate, [p[2], 0.0], [0, 1, 2, 3], (p,), tfirst=True)[-1].sum()


def by_solve_ivp(rate, p):
    return solve_ivp(rate, (0, 3), [p[2], 0.0], args=(p,)).y[:, -1].sum()


def closely(rate, p):
    return solve_ivp(rate, (0, 3), [p[2], 0.0], args=(p,), rtol=1e-12, atol=1e-13, max_step=0.05).y[:, -1].sum()


def at_a_time(t, y, p):
    push = p[1] if t < p[0] else -1.0 if t < 2 else 0.5
    return [push - y[0], y[0] * (t < p[0]) + 2 * (t >= p[0])]


def at_a_state(t, y, p):
    return np.where(y > p[0], 0.3, 1.0) * p[1] + np.where(y > 0, 0.1 * y, 0)


def in_doses(t, y, p):
    return [(t % p[0] < 0.3) * p[1] - y[0], y[0] + np.floor(t / 1.3 + 0.1 * p[1]) - t // p[0]]


def from_a_table(t, y, p):
    return [LEVELS[np.searchsorted(EDGES * p[0], t)] * y[0], LEVELS[int(t * p[1] / 2)]]


def until_empty(t, y, p):
    flow = p[1] if y[0] > 0 else 0.0
    return [-flow, p[0] * flow * t]


def by_the_largest(t, y, p):
    both = np.array([p[0], t])
    return [np.max(LEVELS[:2] * (both == both.max())), np.sign(t - p[1])]


@pytest.mark.parametrize(
    "solve, rate",
    [
        (by_odeint, at_a_time),
        (by_solve_ivp, at_a_state),
        *(
            pytest.param(by_odeint, rate, marks=pytest.mark.thorough)
            for rate in (in_doses, from_a_table, until_empty, by_the_largest)
        ),
    ],
)
def test_the_move_of_a_jump_is_followed(solve, rate):
    p = np.array([0.8, 1.4, 0.4])
    want = central_differences(lambda i, h: closely(rate, p + h * np.eye(3)[i]), p, 1e-4)
    np.testing.assert_allclose(lantern.grad(solve, 1)(rate, p), want, 1e-4, 1e-5)


def test_jumps_that_come_at_once_each_have_their_own_derivatives():
    def rate(t, y, p):
        return np.where(t > p[:2], np.array([p[2], 2.0]), 0)

    slope = lantern.grad(by_odeint, 1)
    np.testing.assert_allclose(slope(rate, np.array([1.0, 1.5, 3.0])), [-3, -2, 3], 1e-6)
    np.testing.assert_allclose(slope(rate, np.array([1.5, 1.5, 3.0])), [-3, -2, 2.5], 1e-6)


@pytest.mark.thorough
def test_second_derivatives_cross_only_a_jump_that_stands_still():
    def rate(t, y, p):
        return [p[1] ** 2 * (t > p[0]), 0.0]

    def bends(p):
        return lantern.jvp(lambda p: lantern.grad(by_odeint, 1)(rate, p), (p,), (np.array([0.0, 1.0, 0.0]),))[1]

    np.testing.assert_allclose(lantern.diff(bends)(np.array([0.5, 2.0, 0.0])), [np.nan, 5, 0], 1e-6)


@pytest.mark.thorough
def test_switches_in_shared_calls_and_in_searches():
    def push(t, edge, size):
        total = 0.0
        for k in range(1, 30):
            total += np.sin(k * size) / k**2
        return total if t > edge else 0.0

    def rate(t, y, p):
        level = brentq(lambda x: x**3 + x - y[0], -9, 9, xtol=1e-14)
        return [push(t, p[0], p[1]) - level, push(t, 2 * p[0], p[1]) + push(t, p[1], 1.0)]

    test_the_move_of_a_jump_is_followed(by_solve_ivp, rate)


def test_a_jump_whose_place_is_hidden_is_refused():
    with pytest.raises(lantern.CompileError, match="jumps by a choice"):
        lantern.grad(by_odeint, 1)(lambda t, y, p: LEVELS[np.argsort(np.array([p[0], t]))], np.full(3, 0.7))


def test_a_jump_by_the_largest_of_many_is_seen():
    def rate(t, y, p):
        return [LEVELS[np.argmax(np.concatenate((np.array([p[0], t]), np.zeros(30))))], 0.0]

    with pytest.raises(lantern.CompileError, match="jumps by a choice"):
        lantern.grad(by_odeint, 1)(rate, np.full(3, 0.7))


def test_a_solution_of_solve_ivp_at_rest_has_the_exact_derivatives():
    slope = lantern.grad(lambda y0, A, rtol: solve_ivp(lambda t, y: A @ y, (0, 10), y0, rtol=rtol).y[0, -1])
    A = np.array([[0, 1], [-9, -0.1]])
    for rtol in 1e-3, 1e-8:
        np.testing.assert_allclose(slope(np.zeros(2), A, rtol), linalg.expm(10 * A)[0], 1e-4)


def test_a_jump_on_the_border_of_two_panels_of_quad_moves():
    def area(p, edge):
        def f(x):
            return p[1] * x if x < p[0] else 0.0

        return quad(f, 0, 1, points=[edge])[0]

    slope = lantern.grad(area)
    for place, edge in (0.5, 2.0), (0.125, 2.0), (0.3, 0.3):
        np.testing.assert_allclose(slope(np.array([place, 3.0]), edge), [3 * place, place**2 / 2], 1e-7)


def test_a_change_of_sign_at_a_jump_has_no_derivative():
    def root(edge, slope):
        return brentq(lambda x: slope * x + (x > edge) - 1.5, 0, 5)

    assert lantern.diff(root)(1.0, 1.0) == pytest.approx(1)
    gradient = lantern.grad(root, (0, 1))
    assert gradient(2.0, 1.0) == pytest.approx((0, -1.5))
    with pytest.raises(lantern.CompileError, match="has found a jump"):
        gradient(1.0, 1.0)
