import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, decomposition
from sklearn.exceptions import ConvergenceWarning

from lantern.algorithms.nmf import NMF, coordinate_descent
from tests.algorithms.twins import DENSE_AND_SPARSE, failed_checks, parameters, with_nan

X = datasets.load_digits().data[:300]
W, H = np.random.default_rng(0).random((300, 6)), np.random.default_rng(1).random((6, 64))
POISSON = {"solver": "mu", "beta_loss": "kullback-leibler"}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def assert_same_fit(form, **options):
    ours, theirs = (kind(6, random_state=0, **options) for kind in (NMF, decomposition.NMF))
    assert_allclose(ours.fit_transform(form(X)), theirs.fit_transform(X), atol=1e-7)
    assert_allclose(ours.components_, theirs.components_, atol=1e-7)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.reconstruction_err_ == pytest.approx(theirs.reconstruction_err_, rel=1e-10)
    if options.get("l1_ratio") and options.get("beta_loss"):
        # scikit-learn's `transform` adds this penalty once more at each iteration, so the optimum is the oracle.
        w, h = ours.set_params(tol=0, max_iter=300).transform(form(X)), ours.components_
        penalty = X.shape[1] * ours.alpha_W * (ours.l1_ratio + (1 - ours.l1_ratio) * w)
        gradient = (1 - X / np.maximum(w @ h, 1e-9)) @ h.T + penalty
        assert_allclose(w * gradient, 0, atol=1e-2)
    else:
        assert_allclose(ours.transform(form(X[::-1])), theirs.transform(X[::-1]), atol=1e-7)


def test_parameters_are_scikit_learns():
    assert parameters(NMF) == parameters(decomposition.NMF)


@DENSE_AND_SPARSE
@pytest.mark.parametrize("solver", [{}, POISSON, {"solver": "mu"}], ids=["cd", "poisson", "mu"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha_W": 0.01, "l1_ratio": 0.3},
        {"alpha_W": 0.01, "alpha_H": 0.02, "tol": 0, "max_iter": 13, "init": "random"},
    ],
)
def test_takes_scikit_learns_steps(form, solver, options):
    assert_same_fit(form, **solver, **options)


@pytest.mark.parametrize("options", [{"init": "random"}, {"init": "nndsvd"}, {"init": "nndsvdar"}, {"shuffle": True}])
def test_starts_and_draws_as_scikit_learn_does(options):
    assert_same_fit(np.asarray, **options)


def test_a_given_start_is_used_and_left_alone():
    w, h = W.copy(), H.copy()
    ours = NMF(init="custom").fit(X, W=w, H=h)
    assert_array_equal(w, W)
    assert_array_equal(h, H)
    assert_allclose(ours.components_, decomposition.NMF(init="custom").fit(X, W=w, H=h).components_, atol=1e-8)


@pytest.mark.parametrize("options", [{}, POISSON])
@pytest.mark.parametrize("scale", [0, 1])
def test_a_rank_below_the_number_of_components(options, scale):
    x = scale * np.outer(W[:, 0], H[0])
    model = NMF(6, random_state=0, **options)
    assert_allclose(model.inverse_transform(model.fit_transform(x)), x, atol=1e-2)


def test_other_settings_compile_nothing():
    NMF(6).fit(X)
    compiles = coordinate_descent.cache_info().compiles
    NMF(6, shuffle=True, tol=0, max_iter=3, alpha_W=1, l1_ratio=1).fit(X.astype(np.float32)).transform(X.astype(int))
    assert coordinate_descent.cache_info().compiles == compiles


@pytest.mark.parametrize(
    "options, start, category, message",
    [
        ({"max_iter": 2}, {}, ConvergenceWarning, "Maximum number of iterations 2"),
        ({"solver": "mu", "init": "nndsvd"}, {}, UserWarning, "cannot update"),
        ({}, {"W": W}, RuntimeWarning, "are ignored"),
    ],
)
def test_warnings(options, start, category, message):
    with pytest.warns(category, match=message):
        NMF(6, **options).fit(X, **start)


@pytest.mark.parametrize(
    "options, x, start, message",
    [
        ({}, with_nan(X), {}, "contains NaN"),
        ({}, -X, {}, "Negative values"),
        ({"beta_loss": 1}, X, {}, "solver 'cd' does not handle"),
        ({"solver": "mu", "beta_loss": "itakura-saito"}, X, {}, "does not support beta_loss"),
        ({"n_components": 65, "init": "nndsvd"}, X, {}, "can only be used"),
        ({"init": "custom"}, X, {"W": W[1:], "H": H}, "wrong shape"),
        ({"init": "custom"}, X, {"W": W, "H": 0 * H}, "full of zeros"),
    ],
)
def test_bad_input(options, x, start, message):
    with pytest.raises(ValueError, match=message):
        NMF(**options).fit(x, **start)


@pytest.mark.thorough
def test_the_product_is_formed_only_at_the_entries():
    x = scipy.sparse.random_array((200_000, 100_000), density=1e-5, rng=0, format="csr")
    ours, theirs = (kind(2, init="random", max_iter=3, random_state=0, **POISSON) for kind in (NMF, decomposition.NMF))
    assert ours.fit(x).reconstruction_err_ == pytest.approx(theirs.fit(x).reconstruction_err_, rel=1e-10)


@pytest.mark.thorough
def test_check_estimator():
    assert failed_checks(NMF(max_iter=500)) == {}


@pytest.mark.thorough
def test_multiplicative_updates_fail_only_the_checks_that_scikit_learns_do():
    excused = failed_checks(decomposition.NMF(max_iter=500, **POISSON))
    assert failed_checks(NMF(max_iter=500, **POISSON), excused) == {}
