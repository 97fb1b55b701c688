"""Functions that run at compile time."""

import numpy as np
import pytest
from numpy import polynomial
from scipy import signal, special, stats

import lantern
from tests.oracle import check_gradients, check_values, raising

X = np.array([0.3, -1.2, 0.8, 2.0])


def test_tables_are_the_librarys():
    def f(n):
        rules = special.roots_hermite(n), special.roots_hermitenorm(n), special.roots_laguerre(n)
        twins = polynomial.hermite.hermgauss(n), polynomial.hermite_e.hermegauss(n), polynomial.laguerre.laggauss(n)
        others = special.roots_legendre(n), polynomial.chebyshev.chebgauss(n), special.bernoulli(n)
        filters = signal.butter(n, [0.1, 0.3], "band", output="zpk"), signal.cheby1(n, 1, 0.2), signal.firwin(n, 0.3)
        return rules, twins, others, filters, signal.iirnotch(0.2, 5), signal.savgol_coeffs(5, 2)

    check_values(f, (2,), (3,), raising(ValueError, 0))


def test_a_table_is_new_at_each_call():
    def f(x):
        nodes, weights = polynomial.legendre.leggauss(len(x))
        weights *= signal.get_window("hann", len(x))
        return weights @ signal.lfilter(*signal.butter(2, 0.3), x * nodes)

    check_gradients(f, (X,), (X,), (X[:3],))


def test_a_derivative_through_a_table_is_refused():
    with pytest.raises(lantern.CompileError, match="each argument of `butter` must be known"):
        lantern.grad(lambda cutoff: signal.butter(2, cutoff)[0][0])(0.3)


def test_exprel_and_the_normal_distributions_own_formulas():
    def f(x):
        own = stats.norm._cdf(x) + stats.norm._pdf(x) + stats.norm._sf(x[0]) + stats.norm._ppf(special.expit(x))
        return np.sum(special.exprel(x) * own) + special.exprel(x[0] * 0) + special.exprel(x[1] * 1e-3)

    check_gradients(f, (X,), (X * 0,))
    check_values(lambda x: special.exprel(x), (np.array([np.inf, -np.inf, np.nan, 800, -800, 0.0999]),))
