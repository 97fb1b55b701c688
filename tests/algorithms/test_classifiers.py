"""Logistic regression and the linear support vector classifier agree with scikit-learn."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, svm
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from lantern.algorithms import LinearSVC, LogisticRegression, newton
from lantern.algorithms.fitting import MOST_ELEMENTS_COPIED

pytestmark = pytest.mark.filterwarnings("error")
RAW, KINDS = load_wine(return_X_y=True)
X, IS_SECOND = scale(RAW), KINDS == 1
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(X))
EXACT = {"solver": "newton-cholesky", "tol": 1e-12}
both_problems = pytest.mark.parametrize("y", [IS_SECOND, KINDS], ids=["two", "three"])


def assert_same_model(ours, theirs, atol):
    assert ours.coef_.shape == theirs.coef_.shape
    assert_allclose(ours.coef_, theirs.coef_, rtol=0, atol=atol)
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=0, atol=atol)


@both_problems
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "options",
    [{}, {"C": 0.01}, {"fit_intercept": False}, {"class_weight": "balanced"}, {"class_weight": {0: 3}}],
    ids=str,
)
def test_logistic_regression_on_unscaled_columns(y, weights, options):
    ours = LogisticRegression(tol=1e-11, **options).fit(RAW, y, weights)
    theirs = linear_model.LogisticRegression(**EXACT, **options).fit(RAW, y, weights)
    assert_same_model(ours, theirs, 1e-6)
    assert_allclose(ours.predict_proba(RAW), theirs.predict_proba(RAW), atol=1e-8)
    assert_array_equal(ours.predict(RAW), theirs.predict(RAW))


@both_problems
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_l1_gives_the_same_zeros(y, l1_ratio):
    ours = LogisticRegression(C=0.2, l1_ratio=l1_ratio, tol=1e-10).fit(X, y)
    theirs = linear_model.LogisticRegression(C=0.2, l1_ratio=l1_ratio, solver="saga", tol=1e-11, max_iter=10**5)
    assert_same_model(ours, theirs.set_params(random_state=0).fit(X, y), 1e-6)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert (ours.coef_ == 0).any()


@pytest.mark.parametrize("y", [IS_SECOND, pytest.param(KINDS, marks=pytest.mark.thorough)], ids=["two", "three"])
def test_sparse_rows_with_duplicates_and_names_for_labels(y):
    x, names = np.maximum(X, 0), np.array(["a", "b", "c"])[y.astype(int)]
    stored = scipy.sparse.csr_array(x)
    halves = scipy.sparse.csr_matrix((np.repeat(stored.data / 2, 2), np.repeat(stored.indices, 2), 2 * stored.indptr))
    ours = LogisticRegression(tol=1e-10).fit(halves, names)
    theirs = linear_model.LogisticRegression(**EXACT).fit(x, names)
    assert_same_model(ours, theirs, 1e-7)
    assert_array_equal(ours.predict(halves), theirs.predict(x))
    assert halves.nnz == 2 * stored.nnz


def test_collinear_and_constant_columns_without_a_penalty():
    x = np.column_stack([X[:, [1, 4, 7]], X[:, 1] - X[:, 4], np.full((len(X), 9), 0.1)])
    ours = LogisticRegression(C=np.inf, tol=0).fit(x, IS_SECOND)
    theirs = linear_model.LogisticRegression(C=np.inf, **EXACT).fit(x[:, :3], IS_SECOND)
    assert_allclose(ours.predict_proba(x), theirs.predict_proba(x[:, :3]), atol=1e-9)
    assert np.abs(ours.coef_).max() < 2 and not ours.coef_[0, 4:].any()


def test_a_warm_start_goes_on_without_recompiling():
    with pytest.warns(ConvergenceWarning, match="after 2 iteration"):
        model = LogisticRegression(max_iter=2, warm_start=True).fit(X, KINDS)
    compiles = newton.minimise.cache_info().compiles
    cold = LogisticRegression().fit(X, KINDS)
    assert model.set_params(max_iter=50).fit(X, KINDS).n_iter_ < cold.n_iter_
    assert model.fit(X, KINDS).n_iter_ == 0
    assert newton.minimise.cache_info().compiles == compiles
    with pytest.raises(ValueError, match="warm_start needs"):
        model.fit(X, IS_SECOND)


@pytest.mark.parametrize("penalty, same", [("l1", {"l1_ratio": 1}), ("l2", {}), (None, {"C": np.inf})])
def test_the_deprecated_penalty_is_honoured(penalty, same):
    with pytest.warns(FutureWarning, match="deprecated"):
        ours = LogisticRegression(penalty).fit(X, IS_SECOND)
    assert_same_model(ours, LogisticRegression(**same).fit(X, IS_SECOND), 0)


@both_problems
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": 0.05, "intercept_scaling": 4, "class_weight": {0: 3}},
        {"fit_intercept": False, "class_weight": "balanced"},
        {"penalty": "l1", "C": 0.1, "intercept_scaling": 2},
        {"loss": "hinge", "C": 0.3},
    ],
    ids=str,
)
def test_support_vectors(y, options):
    ours = LinearSVC(tol=1e-9, **options).fit(X, y, WEIGHTS + 1)
    theirs = svm.LinearSVC(tol=1e-10, max_iter=10**6, random_state=0, **options).fit(X, y, WEIGHTS + 1)
    assert_same_model(ours, theirs, 1e-6)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_too_few_iterations_warn(loss):
    with pytest.warns(ConvergenceWarning, match="after 1 iteration"):
        LinearSVC(loss=loss, max_iter=1).fit(X, KINDS)


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()], ids=repr)
def test_bad_input(model):
    with pytest.raises(ValueError, match="only one class"):
        model.fit(X, np.ones(len(X)))
    with pytest.raises(ValueError, match="Input X contains NaN"):
        model.fit(np.where(X > 2, np.nan, X), KINDS)
    with pytest.raises(ValueError, match="Negative values"):
        model.fit(X, KINDS, -WEIGHTS)


@pytest.mark.parametrize(
    "model, message",
    [
        (LogisticRegression(solver="liblinear"), "does not support solver='liblinear'"),
        (LogisticRegression(dual=True), "does not support dual"),
        (LogisticRegression(verbose=1), "does not support verbose"),
        (LogisticRegression(intercept_scaling=2), "does not support intercept_scaling"),
        (LogisticRegression(n_jobs=2), "does not support n_jobs"),
        (LogisticRegression(class_weight={0: -1}), "not negative"),
        (LinearSVC(dual=True), "does not support dual"),
        (LinearSVC(multi_class="crammer_singer"), "does not support multi_class"),
        (LinearSVC("l1", "hinge"), "is not supported"),
    ],
)
def test_refused_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, KINDS)


@pytest.mark.thorough
@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_defaults_converge_on_hard_data(load, l1_ratio):
    """The conditions for a minimum are checked directly, since scikit-learn's solvers for L1 do not reach it here."""
    x, y = load(return_X_y=True)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(x, y)
    errors = (model.predict_proba(x) - (y[:, None] == model.classes_))[:, -len(model.coef_) :]
    gradient = errors.T @ x + (1 - l1_ratio) * model.coef_
    excess = np.where(model.coef_ == 0, abs(gradient) - l1_ratio, abs(gradient + l1_ratio * np.sign(model.coef_)))
    assert max(excess.max(), abs(errors.sum(axis=0)).max()) / len(x) <= model.tol


@pytest.mark.thorough
def test_a_large_float32_matrix():
    rng = np.random.default_rng(0)
    x = rng.normal(1, size=(MOST_ELEMENTS_COPIED // 50, 64)).astype(np.float32)
    y = (x - 1) @ rng.normal(size=64) > 4 * rng.logistic(size=len(x))
    ours = LogisticRegression(tol=1e-12).fit(x, y)
    assert ours.coef_.dtype == np.float32
    assert_same_model(ours, linear_model.LogisticRegression(**EXACT).fit(x.astype(np.float64), y), 1e-4)
