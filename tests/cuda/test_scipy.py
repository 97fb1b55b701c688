"""SciPy's functions on the GPU, against the CPU."""

import numpy as np
import pytest
from scipy import integrate, linalg, optimize, signal, stats
from scipy.spatial.distance import cdist

import lantern
from tests.cuda.twins import assert_twins


def algebra(a):
    solved = linalg.cho_solve(linalg.cho_factor(a), a[0] ** 2) + linalg.solve_banded((1, 1), a, a[1])
    return np.sum(solved) + np.sum(linalg.sqrtm(a) + linalg.expm(a / 4))


def data(a):
    return np.sum(stats.gamma.cdf(a, 2.0) + stats.norm.ppf(a / 9) + cdist(a, a) + signal.lfilter(a[0], a[1], a))


def solvers(a):
    root = optimize.brentq(lambda x: x**3 - a[0, 0], 0, 3)
    return np.sum(integrate.solve_ivp(lambda t, y: -root * y, (0, 1), a[1], t_eval=a[2, :2]).y)


@pytest.mark.thorough
@pytest.mark.parametrize("function", [algebra, data, solvers])
def test_values_and_gradients(function):
    assert_twins(lantern.value_and_grad(function), np.array([[4, 1, 0.25], [1, 3, 0.5], [0.25, 0.5, 2]]))
