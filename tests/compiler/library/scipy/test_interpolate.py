import numpy as np
import pytest
from scipy.interpolate import CubicSpline, PchipInterpolator, interp1d

import lantern
from tests.compiler.library.scipy.checks import check, check_errors, in_depth
from tests.oracle import check_values


def operands(n):
    r = np.random.default_rng(n)
    return np.cumsum(r.uniform(0.5, 1.5, n)), r.normal(size=(n, 2)), np.array([0.1, 1.7, 2.6, 9.0])


@in_depth
def test_values_and_derivatives(deep):
    def f(x, y, points):
        line = interp1d(x[::-1], y[:, 0], bounds_error=False, fill_value=(y[0, 1], 2))
        return line(points), CubicSpline(x, y, bc_type=("not-a-knot", (2, y[0])))(points)

    check(f, operands(5), operands(6), deep)


def test_interpolants_from_outside():
    x, y, points = operands(5)
    line, spline = interp1d(x, y.T, fill_value="extrapolate"), PchipInterpolator(x, y[:, 0])
    check_values(lambda points: (line(points), spline(points[1]), spline(points, 1)), (points,))


@pytest.mark.thorough
def test_options_of_splines():
    def f(x, y, points):
        usual, natural = CubicSpline(x, y.T, 1), CubicSpline(x, y[:, 0], bc_type="natural", extrapolate=False)
        mixed = CubicSpline(x, y[:, 1], bc_type=("clamped", "not-a-knot"))
        return usual(points.reshape(2, 2)), usual(1, 2), natural(points), mixed(points, 3), mixed(points, 0, "periodic")

    check_values(f, *map(operands, (2, 3, 4, 7)))


@pytest.mark.thorough
def test_options_of_interp1d():
    x, y, _ = operands(6)
    outside = interp1d(x, y, "cubic", 0, bounds_error=False, fill_value=[1, 2])

    def f(x, y, points):
        single = interp1d(x.astype(np.float32), y.astype(np.float32), axis=0, bounds_error=False)
        cubic = interp1d(x, y.T, "cubic", fill_value="extrapolate")
        return (
            single(points.astype(np.float32)),
            cubic(points),
            interp1d([0, 1, 1, 2], [1, 2, 4, 8])(1),
            outside(points),
        )

    check_values(f, operands(4), operands(7))


def test_errors():
    check_errors(
        (
            lambda x: interp1d(x, x)(99),
            lambda x: interp1d(x, x[1:]),
            lambda x: interp1d(x, x, bounds_error=True, fill_value="extrapolate"),
            lambda x: CubicSpline(-x, x),
        ),
        operands(4)[0],
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: interp1d(x, x, "nearest")(2), "`kind='nearest'`"),
        (lambda x: CubicSpline(x, x, bc_type="periodic")(2), "`bc_type='periodic'`"),
        (lambda x: CubicSpline(x, x).derivative()(2), "`.derivative`"),
        (lambda x: interp1d(x, x).y, "its attributes"),
        (lambda x: CubicSpline(x, x), "CubicSpline"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(lantern.CompileError, match=message):
        lantern.diff(function)(operands(4)[0])
