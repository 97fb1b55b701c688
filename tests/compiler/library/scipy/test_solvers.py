import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq, fsolve, newton

import lantern
from tests.compiler.library.scipy.checks import check, check_errors, in_depth, natively
from tests.oracle import assert_same, check_gradients, check_values


def kepler(angle, eccentricity, mean):
    return angle - eccentricity * np.sin(angle) - mean


def roots(eccentricity, mean):
    bracketed = brentq(kepler, 0, 4 + mean, (eccentricity, mean))
    secant = newton(lambda x: kepler(x, eccentricity, mean), mean, tol=1e-12)
    # A slope that is only roughly right changes the search, and not the root.
    return bracketed, secant, newton(kepler, 1, lambda x, e, m: 1.1 - e * np.cos(x), (eccentricity, mean), 1e-14)


@in_depth
def test_roots(deep):
    check(roots, (0.4, 1.2), (0.1, 2.5), deep)


def test_third_derivative_of_a_root():
    third = lantern.grad(lantern.grad(lantern.grad(lambda a: brentq(lambda x: x**3 - a, 0, 3))))
    assert third(2.0) == pytest.approx(10 / 27 * 2 ** (-8 / 3))


def test_searches_visit_scipys_points():
    def visits(power, height):
        seen = []

        def f(x):
            seen.append(float(x))
            return x**power - height

        def slope(x):
            return power * x ** (power - 1)

        halley = newton(f, 2, slope, fprime2=lambda x: (power - 1) * slope(x) / x)
        found = brentq(f, 0, 4, xtol=1e-6), brentq(f, 0, 4, maxiter=3, disp=False), newton(f, 1.5, x1=1.4), halley
        return found, seen

    check_values(visits, (2.0, 3.0), (9.0, 5.0), (0.5, 1.1), (1.0, 4.0))


def test_a_derivative_repeats_no_effect(capsys):
    def root(a, tally, counts):
        def f(x):
            tally[0] += 1
            counts["calls"] += 1
            print("called")
            return x * x - a

        return brentq(f, 0, 3)

    want, got = ((2.0, np.zeros(1), {"calls": 0}) for _ in range(2))
    root(*want)
    printed = capsys.readouterr().out
    assert lantern.grad(root)(*got) == pytest.approx(8**-0.5)
    assert_same(got, want)
    assert capsys.readouterr().out == printed


def test_a_search_that_gave_up_has_no_derivative():
    assert np.isnan(lantern.grad(lambda a: newton(lambda x: x * x + a, 1.0, disp=False))(2.0))


def crossing(x, a):
    return [x[0] * np.cos(x[1]) - a[0], x[1] * x[0] - x[1] - a[1]]


@in_depth
def test_roots_of_systems(deep):
    check(lambda a: (fsolve(crossing, [1, 1], a, xtol=1e-13),), (np.array([4.0, 5.0]),), (np.array([3.0, 2.0]),), deep)


def test_fsolve_finds_scipys_root_among_many():
    def waves(x):
        return np.sin(3 * x[::-1]) + x / 4 - [0.3, 0.1]

    compiled = lantern.diff(lambda start: fsolve(waves, start))
    for start in [np.zeros(2), *np.random.default_rng(0).uniform(-3, 3, (40, 2))]:
        want = natively(fsolve, waves, start)
        if np.allclose(waves(want), 0):
            np.testing.assert_allclose(compiled(start), want, atol=1e-7)


@pytest.mark.thorough
def test_fsolve_with_a_jacobian_and_without_a_root():
    slope = lantern.grad(lambda a: fsolve(lambda x: x * x - a, 1.0, fprime=lambda x: [2 * x])[0])
    assert slope(4.0) == pytest.approx(0.25)
    assert np.isnan(slope(-4.0))


def predators(t, y, a, b):
    return [a * y[0] - b * y[0] * y[1], (y[0] - 3) * y[1] + np.sin(t)]


@in_depth
def test_solutions_at_given_times(deep):
    def solve(y0, a, end, shares):
        solution = solve_ivp(predators, (0, end), y0, t_eval=shares * end, args=(a, 1.0), rtol=1e-10, atol=1e-12)
        return solution.t, solution["y"], solution.nfev, solution.success

    check(solve, *((np.array([2.0, 1.0]), 1.5, 3.0, np.linspace(0.1, 0.9, n)) for n in (5, 7)), deep)


def test_solutions_at_the_steps():
    def loss(parameters):
        rate, start = parameters
        solution = solve_ivp(lambda t, y: -rate * y * t, [start, -1], [1.0, rate], "RK23", rtol=1e-9, atol=1e-12)
        return solution.y[0, -1] * solution.t[0] + solution.y[1, -1]

    check_gradients(loss, ((0.7, 1.0),))


def test_the_default_tolerance_gives_the_slope_of_the_exact_solution():
    def end(mu, rtol=1e-3, atol=1e-6):
        def van_der_pol(t, y):
            return [y[1], mu * (1 - y[0] ** 2) * y[1] - y[0]]

        return solve_ivp(van_der_pol, (0, 30), [2.0, 0.0], rtol=rtol, atol=atol).y[0, -1]

    exact = (end(5.001, 1e-10, 1e-12) - end(4.999, 1e-10, 1e-12)) / 0.002
    assert lantern.grad(end)(5.0) == pytest.approx(exact, rel=1e-3)


def test_a_failed_search_can_be_caught():
    def root(square):
        try:
            return brentq(lambda x: x * x - square, 0, 2)
        except ValueError:
            return square

    check_gradients(root, (2.0,), (9.0,))


def test_the_whole_result_is_scipys():
    def solve(y0, span, longest, first):
        def rate(t, y):
            return y * y

        times = np.linspace(span[0], span[1], 4)
        at_steps = solve_ivp(rate, span, y0, max_step=longest, atol=1e-5 * np.abs(y0))
        return at_steps, solve_ivp(rate, span, y0, t_eval=times, first_step=first, rtol=1e-8)

    y0 = np.array([0.5, -1.0])
    check_values(solve, (y0, (0.0, 1.0), 9.0, 0.1), (y0, (0.0, -0.5), 0.03, 0.5))
    stuck = lantern.diff(lambda y0: solve_ivp(lambda t, y: y * y, (0, 3), y0, t_eval=[0, 1, 3]))
    assert_same(stuck(y0), stuck.__wrapped__(y0))


def test_errors():
    check_errors(
        (
            lambda x: brentq(np.exp, 0, x),
            lambda x: brentq(np.log, -x, 2),
            lambda x: brentq(np.cos, 0, 2 * x, maxiter=1),
            lambda x: newton(lambda y: y * y + x, 0, lambda y: 2 * y),
            lambda x: newton(np.cos, x, x1=x),
            lambda x: fsolve(lambda y: y[0], [x, x]),
            lambda x: solve_ivp(lambda t, y: y, (0, 1), x),
            lambda x: solve_ivp(lambda t, y: y, (0, 1), [x], t_eval=[x, 0]),
        ),
        1.0,
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: solve_ivp(lambda t, y: y, (0, 1), x, "BDF"), "`method='BDF'`"),
        (lambda x: solve_ivp(lambda t, y: y, (0, 1), x, events=lambda t, y: t), "`events`"),
        (lambda x: newton(np.cos, x), "an array as `x0`"),
        (lambda x: brentq(np.cos, 0, 2, full_output=True), "`full_output`"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(lantern.CompileError, match=message):
        lantern.diff(function)(np.ones(2))
