import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn import datasets, decomposition
from sklearn.exceptions import ConvergenceWarning

from lantern.algorithms import pca
from lantern.algorithms.pca import PCA
from tests.algorithms.twins import DENSE_AND_SPARSE, failed_checks, parameters, with_nan

X = datasets.load_digits().data
SOLVERS = pytest.mark.parametrize("solver", ["covariance_eigh", "randomized", "arpack"])


def assert_same(ours, theirs, rtol=1e-8):
    assert ours.n_components_ == theirs.n_components_
    for name in "explained_variance_", "explained_variance_ratio_", "singular_values_", "noise_variance_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=rtol)
    assert_allclose(ours.components_, theirs.components_, atol=rtol)


def test_parameters_are_scikit_learns():
    assert parameters(PCA) == parameters(decomposition.PCA)


@DENSE_AND_SPARSE
@SOLVERS
@pytest.mark.parametrize("whiten", [False, True])
def test_agrees_with_scikit_learn(form, solver, whiten):
    options = {"svd_solver": solver, "whiten": whiten, "random_state": 0}
    ours, theirs = PCA(8, **options).fit(form(X)), decomposition.PCA(8, **options).fit(X)
    assert_same(ours, theirs)
    scores = theirs.transform(X)
    assert_allclose(ours.transform(form(X)), scores, atol=1e-7)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-7)


@pytest.mark.parametrize("count", [0, 8, 0.9])
@pytest.mark.parametrize("solver", ["auto", "full"])
def test_the_probabilistic_model(count, solver):
    ours, theirs = PCA(count, svd_solver=solver).fit(X), decomposition.PCA(count, svd_solver=solver).fit(X)
    assert_same(ours, theirs)
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-10)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), rtol=1e-10)


@DENSE_AND_SPARSE
@SOLVERS
def test_a_large_mean_costs_no_digits(form, solver):
    far = form(X + 1e12 * (np.arange(64) % 2))
    ours, theirs = (PCA(8, svd_solver=solver, random_state=0).fit(x) for x in (far, X))
    assert_same(ours, theirs)
    assert_allclose(ours.transform(far), theirs.transform(X), atol=np.spacing(1e12) * 8)


@SOLVERS
def test_collinear_columns_leave_components_without_variance(solver):
    x = X[:, 20:23] @ np.random.default_rng(0).normal(size=(3, 64))
    model = PCA(8, svd_solver=solver, random_state=0).fit(x)
    assert_allclose(model.explained_variance_[:3], decomposition.PCA(3).fit(x).explained_variance_, rtol=1e-10)
    assert_allclose(model.explained_variance_ratio_[3:], 0, atol=1e-13)
    assert_allclose(model.components_ @ model.components_.T, np.eye(8), atol=1e-12)


def test_the_likelihood_of_sparse_rows_is_refused():
    with pytest.raises(TypeError, match="needs them dense"):
        PCA(8).fit(X).score(scipy.sparse.csr_array(X))


def test_no_convergence_gives_a_warning(monkeypatch):
    monkeypatch.setattr(pca, "MOST_ITERATIONS", 2)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        PCA(8, svd_solver="arpack").fit(X)


@pytest.mark.parametrize(
    "options, x, error, message",
    [
        ({}, with_nan(X), ValueError, "contains NaN"),
        ({"n_components": 65}, X, ValueError, "between 0 and"),
        ({"n_components": 0.5, "svd_solver": "arpack"}, X, ValueError, "between 1 and"),
        ({"n_components": "mle"}, X, ValueError, "does not support n_components='mle'"),
        ({"power_iteration_normalizer": "LU"}, X, ValueError, "does not support power_iteration_normalizer"),
        ({"svd_solver": "full"}, scipy.sparse.csr_array(X), TypeError, "sparse"),
    ],
)
def test_bad_input(options, x, error, message):
    with pytest.raises(error, match=message):
        PCA(**options).fit(x)


@pytest.mark.thorough
def test_a_sparse_matrix_too_large_to_be_dense():
    x = scipy.sparse.random_array((100_000, 50_000), density=2e-5, rng=0, format="csc") * (1 / np.arange(1, 50_001))
    assert_same(PCA(3, random_state=0).fit(x), decomposition.PCA(3, random_state=0).fit(x.tocsr()))


@pytest.mark.thorough
@pytest.mark.parametrize("x", [datasets.load_breast_cancer().data, X[:40]], ids=["unscaled", "wide"])
def test_the_full_solver_keeps_the_smallest_values(x):
    assert_same(PCA(29, svd_solver="full").fit(x), decomposition.PCA(29, svd_solver="full").fit(x))


@pytest.mark.thorough
@pytest.mark.parametrize("solver", ["auto", "randomized", "arpack"])
def test_check_estimator(solver):
    assert failed_checks(PCA(svd_solver=solver)) == {}
