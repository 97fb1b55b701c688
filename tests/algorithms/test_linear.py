"""Least squares and ridge agree with scikit-learn."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import LinAlgWarning
from sklearn import linear_model
from sklearn.datasets import load_diabetes, load_digits, load_linnerud
from sklearn.exceptions import ConvergenceWarning

from lantern.algorithms import LinearRegression, Ridge, least_squares
from lantern.algorithms.fitting import MOST_ELEMENTS_COPIED

pytestmark = pytest.mark.filterwarnings("error")
X, Y = load_diabetes(return_X_y=True, scaled=False)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(Y))


def assert_same_model(ours, theirs, rtol):
    assert ours.coef_.shape == theirs.coef_.shape and np.shape(ours.intercept_) == np.shape(theirs.intercept_)
    assert_allclose(ours.coef_, theirs.coef_, rtol=0, atol=rtol * np.abs(theirs.coef_).max())
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=rtol)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_matrix])
class TestAgreement:
    def test_least_squares(self, form, fit_intercept, weights):
        ours = LinearRegression(fit_intercept=fit_intercept).fit(form(X), Y, weights)
        theirs = linear_model.LinearRegression(fit_intercept=fit_intercept).fit(X, Y, weights)
        assert_same_model(ours, theirs, 1e-10)
        assert ours.rank_ == theirs.rank_
        assert_allclose(ours.singular_, theirs.singular_, rtol=1e-9)
        assert_allclose(ours.predict(form(X)), theirs.predict(X), rtol=1e-10)

    @pytest.mark.parametrize("solver", ["cholesky", "cg"])
    def test_ridge(self, form, fit_intercept, weights, solver):
        ours = Ridge(30, fit_intercept=fit_intercept, solver=solver, tol=1e-12).fit(form(X), Y, weights)
        assert_same_model(ours, linear_model.Ridge(30, fit_intercept=fit_intercept).fit(X, Y, weights), 1e-9)
        assert ours.solver_ == solver


def test_parameters_and_elements_do_not_recompile():
    Ridge().fit(X, Y)
    compiles = least_squares.by_cholesky.cache_info().compiles
    read_only = X + 1
    read_only.flags.writeable = False
    for x in read_only, np.asfortranarray(X), X.astype(np.float32), X.astype(int):
        Ridge(3, fit_intercept=False).fit(x, Y.astype(int), WEIGHTS)
    assert least_squares.by_cholesky.cache_info().compiles == compiles


def test_collinear_columns_give_the_least_solution():
    x = np.column_stack([X[:, :7], X[:, 0] + 2 * X[:, 2], X[:, 3], np.full(len(X), 0.1)])
    theirs = linear_model.LinearRegression().fit(x, Y)
    for form in np.asarray, scipy.sparse.csr_array:
        assert_same_model(ours := LinearRegression().fit(form(x), Y), theirs, 1e-9)
        assert ours.rank_ == theirs.rank_ == 7
        assert_same_model(Ridge(0, solver="cg", tol=1e-12).fit(form(x), Y), theirs, 1e-8)
    with pytest.warns(LinAlgWarning, match="collinear"):
        assert_same_model(Ridge(0).fit(x, Y), theirs, 1e-9)


def test_columns_far_from_zero_keep_their_digits():
    shifted = X + 1e9
    expected = linear_model.Ridge().fit(shifted - 1e9, Y).coef_
    assert_allclose(Ridge().fit(shifted, Y).coef_, expected, rtol=1e-4)


def test_too_few_iterations_warn():
    with pytest.warns(ConvergenceWarning, match="after 2 iteration"):
        assert Ridge(solver="cg", max_iter=2).fit(X, Y).n_iter_.tolist() == [2]


@pytest.mark.parametrize(
    "model, message",
    [
        (LinearRegression(positive=True), "does not support positive=True"),
        (LinearRegression(n_jobs=2), "does not support n_jobs=2"),
        (Ridge(solver="sag"), "does not support solver='sag'"),
        (Ridge(positive=True), "does not support positive=True"),
        (Ridge(-1), "'alpha' parameter"),
        (Ridge([-1.0]), "not negative"),
        (Ridge([1, 2]), "Number of targets and number of penalties"),
    ],
)
def test_refused_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)


def test_nan_is_refused():
    with pytest.raises(ValueError, match="Input X contains NaN"):
        Ridge().fit(np.where(X > 100, np.nan, X), Y)


def test_several_targets():
    x, y = load_linnerud(return_X_y=True)
    assert_same_model(LinearRegression().fit(x, y), linear_model.LinearRegression().fit(x, y), 1e-10)
    for solver in "cholesky", "cg":
        ours = Ridge([1, 1, 5000], solver=solver, tol=1e-12).fit(x, y)
        assert_same_model(ours, linear_model.Ridge(np.array([1, 1, 5000])).fit(x, y), 1e-9)
    assert_same_model(Ridge().fit(x, y[:, :1]), linear_model.Ridge().fit(x, y[:, :1]), 1e-10)


def test_longley_has_its_certified_values():
    """NIST's hard case, whose normal equations lose most of their digits."""
    data = sm.datasets.longley.load()
    model = LinearRegression(tol=0).fit(data.exog, data.endog)
    assert_allclose(
        [model.intercept_, *model.coef_[[0, 5]]], [-3482258.63459582, 15.0618722713733, 1829.15146461355], 1e-9
    )


@pytest.mark.thorough
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_wide_matrices_are_solved_without_their_square(form):
    pixels, y = load_digits(return_X_y=True)
    x = (pixels[:60, :, None] * pixels[:60, None, :32]).reshape(60, -1) / 256
    ours = Ridge(tol=1e-10).fit(form(x), y[:60])
    assert ours.solver_ == "cg"
    assert_same_model(ours, linear_model.Ridge().fit(x, y[:60]), 1e-7)
    assert_same_model(
        LinearRegression(tol=1e-10).fit(form(x), y[:60]), linear_model.LinearRegression().fit(x, y[:60]), 1e-7
    )


@pytest.mark.thorough
@pytest.mark.parametrize("dtype, order", [(np.float32, "C"), (np.float64, "F")])
@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), Ridge(solver="cg", tol=1e-6)], ids=repr)
def test_a_large_matrix_is_neither_copied_nor_changed(model, dtype, order):
    rng = np.random.default_rng(0)
    x = np.asarray(rng.normal(3, size=(MOST_ELEMENTS_COPIED // 50, 64)), dtype, order=order)
    y, before = x @ rng.normal(size=64) + rng.normal(size=len(x)), x.copy()
    model.fit(x, y)
    tracemalloc.start()
    model.fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2 and model.coef_.dtype == dtype
    assert_array_equal(x, before)
    expected = linear_model.Ridge(getattr(model, "alpha", 0)).fit(x.astype(np.float64), y)
    assert_allclose(model.coef_, expected.coef_, atol=1e-4)


@pytest.mark.parametrize("model", [Ridge(), Ridge(solver="cg", tol=1e-10), LinearRegression()], ids=repr)
def test_a_sparse_column_far_from_zero_keeps_its_digits(model):
    x = np.column_stack([X, 1.7e9 + 10.0 * np.arange(len(X))])  # times in seconds, over an hour
    expected = linear_model.Ridge(getattr(model, "alpha", 0), solver="svd").fit(x, Y).predict(x)
    assert_allclose(model.fit(scipy.sparse.csr_array(x), Y).predict(x), expected, 1e-4)
