"""Powers of arrays: by running products where the exponents count up or down, and otherwise in vector lanes."""

import numpy as np
import pytest

import lantern
from tests.compiler.structure import find, lowered
from tests.oracle import check_gradients, check_values
from tests.runtime.test_kernels import assert_within_ulps, edge_values

pytestmark = pytest.mark.optimised


def exponents(n, dtype):
    k = np.arange(n).astype(dtype)
    return k, k + 1, k - 3, -k, -(k + 2)


def tables(x, n):
    return [x[:, None] ** k for k in exponents(n, x.dtype)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_successive_powers_are_rounded_as_single_ones_are(dtype):
    rng, compiled = np.random.default_rng(0), lantern.diff(tables)
    spread = [rng.uniform(-2, 2, 50), rng.uniform(0.99, 1.01, 20), 10 ** rng.uniform(-12, 12, 50), np.arange(-12, 13)]
    x = np.concatenate([edge_values(dtype), *spread], dtype=dtype)
    assert compiled(x, 0)[0].shape == (len(x), 0)
    for n in 5, 16, 61, 1100:
        with np.errstate(all="ignore"):
            for found, exact in zip(compiled(x, n), tables(x.astype(np.longdouble), n), strict=True):
                assert_within_ulps(found, exact, 0.9)
                is_representable = exact.astype(dtype) == exact
                assert np.array_equal(found[is_representable], exact[is_representable])


def test_other_layouts_of_bases_and_exponents():
    def f(x, A):
        k = np.arange(20)
        return x[0] ** k, A[..., None] ** k, x ** k[:, None], x**k, x[:, None] ** k[::-1], x[:, None] ** k[2:], 2.0**k

    rng = np.random.default_rng(0)
    check_values(f, *((rng.normal(size=20), rng.normal(size=(n, 3))) for n in (2, 5)))


def polynomial(x, c):
    return np.sum(x[:, None] ** np.arange(len(c)) @ c)


def test_derivatives_share_the_table():
    def f(x, c):
        return polynomial(x, c) ** 2

    x, c = np.array([0.0, 0.5, -0.9, 1e-200]), np.linspace(1, 2, 20)
    check_gradients(f, (x, c))
    assert len(find(lowered(lantern.grad(f), x, c), "power")) == 1  # for the rows that are out of range


def test_second_derivatives_hold_at_zero_and_where_the_powers_underflow():
    x, c = np.array([0.0, 0.5, -0.9, 1e-200]), np.linspace(1, 2, 20)
    found = lantern.grad(lambda x: np.sum(lantern.grad(polynomial)(x, c)))(x)
    np.testing.assert_allclose(found, np.polyval(np.polyder(c[::-1], 2), x), rtol=1e-13)


def test_a_base_that_is_the_same_along_a_row_is_read_ahead_of_it():
    def f(x, k):
        return (1 + x[:, None]) ** k

    x = np.linspace(0, 1, 9)
    check_values(f, *((x, np.linspace(-3, 3, n)) for n in (40, 0, 7)))
    inner_loop = lantern.source(f, x, np.ones(40)).rpartition("#pragma omp simd")[2]
    assert inner_loop.partition("lt::lanes::power(")[2].partition(";")[0].count(".data[") <= 1
