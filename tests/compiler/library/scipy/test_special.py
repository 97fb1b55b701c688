import numpy as np
import pytest
from scipy import special

import lantern
from tests.compiler.library.scipy.checks import check, in_depth, natively
from tests.oracle import check_values, raising

EDGES = np.array([-1, 0, 0.5, 1, 2, np.inf, np.nan])
SHAPES = np.array([1e-3, 0.1, 0.5, 1, 2, 3.7, 11, 13, 80, 1e3, 1e5])
CHANCES = np.array([1e-100, 1e-20, 1e-5, 0.02, 0.3, 0.499, 0.5, 0.6, 0.97, 1 - 1e-5])


def operands(n):
    """Whole shapes end a continued fraction early, so they are among these."""
    a, x = np.array([1, 2, 0.4, 5, 14, 30.5, 3])[:n], np.array([3, 0.5, 2, 9, 12, 33, 4])[:n]
    return a, x, np.array([0.2, 0.9, 0.5, 0.03, 0.6, 0.45, 0.8])[:n]


def formulas(a, x, p):
    inverses = special.erfinv(2 * p - 1), special.erfcinv(p), special.log1p(p), special.expm1(p)
    return *inverses, special.entr(x), special.rel_entr(x, a), special.polygamma(1, x), special.factorial(p + 2)


def products(a, x, p):
    return special.beta(a, p - 1.25), special.binom(a, x)


def tails(a, x, p):
    return special.gammainc(a, x), special.betaincc(a, x, p)


def quantiles(a, x, p):
    return special.gammainccinv(a, p), special.betaincinv(a, x, p)


def student(a, x, p):
    return special.stdtr(a + 1, x - 3), special.stdtrit(a + 1, p)


@in_depth
@pytest.mark.parametrize("function", [formulas, products, tails, quantiles, student])
def test_values_and_derivatives(function, deep):
    check(function, operands(6), operands(7), deep)


def test_accuracy_and_edges():
    def evaluate(a, b, x, p):
        gammas = special.gammainc(a, x), special.gammaincc(a, x), special.gammaincinv(a, p), special.gammainccinv(a, p)
        betas = special.betainc(a, b, p), special.betaincc(a, b, p), special.betaincinv(a, b, p)
        others = special.betainccinv(a, b, p), special.stdtr(a, x - b), special.stdtrit(a + 1, p)
        return (
            *gammas,
            *betas,
            *others,
            special.betaln(a, b),
            special.erfinv(p),
            special.rel_entr(a, x),
            special.entr(p),
        )

    a, b, p = (x.ravel() for x in np.meshgrid(SHAPES, SHAPES, CHANCES))
    x = np.where(p < 0.4, b, a + np.sqrt(a) * np.log10(b) ** 2)
    edges = [x.ravel() for x in np.meshgrid(EDGES, EDGES, EDGES)]
    a, b, x, p = map(np.append, (a, b, x, p), (*edges, edges[-1]))
    got, want = np.array(lantern.diff(evaluate)(a, b, x, p)), np.array(natively(evaluate, a, b, x, p))
    wrong = np.argwhere(~np.isclose(got, want, 1e-10, 1e-300, True))
    assert not len(wrong), "\n".join(
        f"{n}: {a[i]}, {b[i]}, {x[i]}, {p[i]}: {got[n, i]}, not {want[n, i]}" for n, i in wrong
    )


def test_counting():
    def count(n, k, x):
        exact = special.comb(n, k, exact=True), special.perm(n, k, True), special.factorial(k, exact=True)
        scalars = special.comb(n, k), special.perm(n, k), special.factorial(k), special.comb(n, k, repetition=True)
        return *exact, *scalars, special.comb(x[:, None], x), special.beta(x[:, None], x), special.factorial(x)

    x = np.array([-3, -2.5, -1, 0, 0.5, 1, 2, 7, 25, 60])
    check_values(count, *((n, k, x) for n, k in [(5, 2), (20, 10), (3, 5), (0, 0), (4, -1), (-2, 1)]))


def test_small_counts_are_exact():
    def count(n):
        return special.comb(n[:, None], n), special.factorial(n[:19])

    np.testing.assert_equal(lantern.diff(count)(np.arange(25)), count(np.arange(25)))


def test_dtypes_and_errors():
    def calls(x, n):
        whole = special.comb(x[0], n, exact=True)
        return special.gammainc(x, 2), special.betaln(x[0], n), special.factorial(x[1]), special.erfinv(x / 4), whole

    check_values(calls, (np.float32([2, 3]), 1), raising(ValueError, np.float32([2.5, 3]), 1))


def test_a_series_that_would_not_end_is_an_error():
    with pytest.raises(lantern.CompileError, match="too large"):
        lantern.diff(lambda a: special.gammainc(a, a))(1e20)
