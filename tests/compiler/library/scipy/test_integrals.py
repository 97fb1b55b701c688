import math

import numpy as np
import pytest
from scipy import linalg
from scipy.integrate import cumulative_trapezoid, odeint, quad, simpson, solve_ivp, trapezoid

import lantern
from tests.compiler.library.scipy.checks import check, check_errors, in_depth
from tests.oracle import check_values


def predators(y, t, a):
    return a * y[0] - y[0] * y[1], (y[0] - 3) * y[1] + np.sin(t)


@in_depth
def test_odeint(deep):
    def solve(y0, a, times):
        return (odeint(predators, y0, times, (a,), rtol=1e-13, atol=1e-13, mxstep=5000),)

    check(solve, *((np.array([2.0, 1.0]), 1.5, np.linspace(0.2, end, n)) for end, n in [(2, 4), (-1, 3)]), deep)


def test_odeint_meets_its_tolerance_or_says_why_not():
    @lantern.diff
    def solve(rate, power, push, times):
        return odeint(lambda t, y: rate * y[0] ** power + push * (t > 1e5), 1, times, tfirst=True)[:, 0]

    times = np.array([0, 0, 1, 1, 3.0])
    for rate in -1e4, -1.0, 2.0:
        np.testing.assert_allclose(solve(rate, 1, 0.0, times), np.exp(rate * times), 1.5e-8, 1.5e-8)
    np.testing.assert_allclose(solve(0.0, 1, 9.0, times + 99998), [1, 1, 1, 1, 10], 1.5e-8)
    assert solve(1.0, 1, 0.0, times[:1]) == [1]
    with pytest.raises(lantern.CompileError, match="too stiff"):
        solve(-1e9, 1, 0.0, times)
    for rate in 1.0, np.nan:
        with pytest.raises(lantern.CompileError, match="does not stay finite"):
            solve(rate, 2, 0.0, times)


def test_a_solution_at_rest_has_the_exact_derivatives():
    slope = lantern.grad(lambda y0, A: odeint(lambda y, t: A @ y, y0, [0, 10])[-1, 0])
    for A in np.array([[[0, 1], [-900, -0.1]], [[-0.1, 1], [0, -2e4]], [[0, 1], [0, 0]]]):
        np.testing.assert_allclose(slope(np.zeros(2), A), linalg.expm(10 * A)[0], 1e-4)


def test_complex_and_vectorized_solutions():
    def solve(y0, w):
        return solve_ivp(lambda t, y: 1j * w * y[::-1, :], (0, 1), y0 + 1j, t_eval=[0.5, 1], vectorized=True)

    check_values(solve, (np.array([1.0, 2.0]), 1.5))


@pytest.mark.thorough
def test_derivatives_of_complex_solutions():
    def solve(y0, w):
        y = solve_ivp(lambda t, y: 1j * w * y[::-1], (0, 1), y0 + 1j, t_eval=[0.5, 1], rtol=1e-10, atol=1e-12).y
        return y.real, y.imag

    check(solve, (np.array([1.0, 2.0]), 1.5), None, False)


@in_depth
def test_quad(deep):
    def integral(a, b, width):
        return (quad(lambda x, w: np.exp(-x * x / w) * (2 + x), a, b, width, epsabs=1e-12, epsrel=1e-12)[0],)

    check(integral, (0.3, 2.0, 1.5), (1.0, -1.0, 0.5), deep)


def test_quad_meets_its_tolerance_or_says_why_not():
    def integrand(x, kind):
        if kind < 3:
            return math.exp(-x * x) if kind == 0 else 1 / math.sqrt(x * (1 - x)) if kind == 1 else math.log(1 - x)
        return x**-1.5 if kind == 3 else float(x > 0.3) if kind == 4 else x**-0.9 if kind == 5 else math.sin(x)

    integral, inf, root = lantern.diff(lambda kind, a, b: quad(integrand, a, b, (kind,))), np.inf, np.sqrt(np.pi)
    cases = [(0, -inf, inf, root), (0, inf, 0, -root / 2), (0, -inf, 0, root / 2), (1, 0, 1, np.pi), (2, 0, 1, -1)]
    cases += [(3, 1, inf, 2), (4, 0, 1, 0.7), (5, 0, 1, 10), (6, 0, 500, 1 - np.cos(500)), (3, 0, 0, 0)]
    for kind, a, b, exact in cases:
        assert integral(kind, float(a), float(b)) == pytest.approx((exact, 0), 1.49e-8, 1.49e-8)
    for kind, a, b in (6, 0.0, inf), (5, 1.0, inf), (0, 0.0, np.nan):
        with pytest.raises(lantern.CompileError, match="does not converge"):
            integral(kind, a, b)


def test_a_jump_has_a_derivative_only_among_the_points():
    slopes = lantern.grad(lambda p: quad(lambda x: x * (x > p[0]), 0, p[1], points=[p[0] + p[2]])[0])
    np.testing.assert_allclose(slopes(np.array([0.3, 2, 0]))[:2], [-0.3, 2])
    with pytest.raises(lantern.CompileError, match="has a jump"):
        slopes(np.array([0.3, 2, 0.5]))


@pytest.mark.thorough
def test_derivatives_at_unusual_limits():
    slope = lantern.grad(lambda a, b: quad(lambda x: np.exp(-x * x), a, b)[0])
    assert [slope(1.0, b) for b in (1.0, np.inf, -np.inf)] == pytest.approx([-np.exp(-1)] * 3)
    assert lantern.grad(lambda b: quad(lambda x: (b - x) ** -0.5, 0, b)[0])(4.0) == pytest.approx(0.5)
    assert lantern.grad(lambda w: quad(lambda x: np.exp(-w * x), 0, np.inf)[0])(2.0) == pytest.approx(-0.25)
    nested = lantern.grad(lambda b: quad(lambda x: quad(lambda y: x * y, 0, x)[0], 0, b)[0])
    assert nested(2.0) == pytest.approx(4)


def samples(n):
    r = np.random.default_rng(n)
    return r.normal(size=(n, 3)), np.cumsum(r.uniform(0.5, 1, n))


@in_depth
def test_sampled_functions(deep):
    def integrals(y, x):
        return trapezoid(y, x, axis=0), cumulative_trapezoid(y, x, axis=0, initial=0), simpson(y[:, 0], x)

    check(integrals, samples(4), samples(5), deep)


@pytest.mark.thorough
def test_options_and_dtypes_of_sampled_functions():
    def integrals(y, x):
        single, whole, grid = y.astype(np.float32), (9 * y).astype(np.int32), x[:, None] + y
        return (
            [trapezoid(single.T, x), trapezoid(whole, dx=2), trapezoid(y * 1j, grid, axis=0), trapezoid([1, 2])],
            [cumulative_trapezoid(single), cumulative_trapezoid(whole, grid), cumulative_trapezoid(y * 1j, axis=0)],
            [simpson(single, axis=0), simpson(whole.T, dx=0.5), simpson(y * 1j, grid, axis=0), simpson(x, x // 2)],
        )

    check_values(integrals, *map(samples, (1, 2, 5, 6)))


def test_errors():
    check_errors(
        (
            lambda x: odeint(lambda y, t: y, [x], [0, x, 0.5]),
            lambda x: odeint(lambda y, t: y, [[x]], [0, x]),
            lambda x: odeint(lambda y, t: [x, x], [x], [0, x]),
            lambda x: odeint(lambda y, t, a: y, [x], [0, x], args=x),
            lambda x: quad(np.cos, 0, x, epsabs=0, epsrel=0),
            lambda x: trapezoid([x, x], axis=1),
            lambda x: cumulative_trapezoid([x, x], initial=1),
            lambda x: simpson([x, x], [0, 1, 2]),
        ),
        1.0,
    )
