"""`pinv` and `lstsq` with a cutoff that drops singular values which are not zero."""

import numpy as np
import pytest
from scipy import linalg

from tests.compiler.library.scipy.checks import check, in_depth
from tests.oracle import check_gradients


def with_values(values, rows, columns):
    r = np.random.default_rng(0)
    u, v = (np.linalg.qr(r.normal(size=(n, len(values))))[0] for n in (rows, columns))
    return u * values @ v.T


@in_depth
def test_dropped_values_count_in_the_derivatives(deep):
    def solve(a, b):
        return np.linalg.pinv(a, 0.5), np.linalg.lstsq(a, b, 0.5)[0], linalg.pinv(a.T, atol=1.0)

    check(solve, (with_values([2, 2, 0.7], 4, 3), np.arange(4.0)), (with_values([2, 0.6], 2, 5), np.ones(2)), deep)


@pytest.mark.thorough
def test_stacks_of_complex_matrices():
    a = np.stack([with_values([2, 0.5], 2, 3) * (1 + 2j), with_values([2, 1.5], 2, 3) + 0.1j])
    check_gradients(lambda a: (np.linalg.pinv(a, 0.5) ** 2).sum().imag, (a,))
