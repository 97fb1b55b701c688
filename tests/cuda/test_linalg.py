"""On a GPU, LAPACK runs on the host."""

import numpy as np
import pytest

import lantern
from tests.cuda.twins import assert_twins


def systems(a):
    definite = a @ a.T + np.eye(len(a))
    return np.sum(np.linalg.solve(definite, a[0]) + np.linalg.cholesky(definite)) + np.linalg.slogdet(a).logabsdet


def spectra(a):
    return np.sum(np.linalg.eigh(a).eigenvectors ** 3) + np.sum(np.linalg.svdvals(a) + np.abs(np.linalg.eigvals(a)))


@pytest.mark.thorough
@pytest.mark.parametrize("function", [systems, spectra])
def test_values_and_gradients(function):
    assert_twins(lantern.value_and_grad(function), np.random.default_rng(0).normal(size=(34, 34)))
