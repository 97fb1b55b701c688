"""Summaries of columns agree with SciPy, and stepwise selection with statsmodels."""

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, load_digits
from sklearn.neighbors import KNeighborsRegressor

from lantern.algorithms import GLM, LinearRegression, LinearSVC, LogisticRegression, correlations, describe, stepwise

PIXELS = load_digits().data[:300] * np.resize([1, -1], 64)
VARIES = np.ptp(PIXELS, axis=0) > 0
PIXELS[:, 0] = 0.1
both_forms = pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_array])
X, Y = load_diabetes(return_X_y=True)


@both_forms
def test_describe(form):
    found, expected = describe(form(PIXELS)), scipy.stats.describe(PIXELS[:, VARIES])
    assert found.count == len(PIXELS)
    assert_array_equal([found.min, found.max, found.nonzero], [PIXELS.min(0), PIXELS.max(0), (PIXELS != 0).sum(0)])
    for field in "mean", "variance", "skewness", "kurtosis":
        assert_allclose(getattr(found, field)[VARIES], getattr(expected, field), rtol=1e-10)
    assert not found.std[~VARIES].any() and np.isnan(found.skewness[~VARIES]).all()


@both_forms
def test_correlations(form):
    found = correlations(form(PIXELS))
    assert_allclose(found[np.ix_(VARIES, VARIES)], np.corrcoef(PIXELS[:, VARIES].T), atol=1e-12)
    assert_array_equal(np.isnan(found), ~np.outer(VARIES, VARIES))


def test_columns_far_from_zero_keep_their_digits():
    x = PIXELS + 1e8
    assert_allclose(describe(x).std[VARIES], PIXELS.std(axis=0, ddof=1)[VARIES], rtol=1e-9)
    assert_allclose(correlations(x)[np.ix_(VARIES, VARIES)], np.corrcoef(PIXELS[:, VARIES].T), atol=1e-9)


@pytest.mark.parametrize("summary", [describe, correlations])
def test_nan_is_refused(summary):
    with pytest.raises(ValueError, match="Input x contains NaN"):
        summary([[1.0, np.nan], [2.0, 3.0]])


def forward_selection(model, x, y):
    def aic(columns):
        return model(y, np.column_stack([np.ones(len(x)), x[:, columns]])).fit().aic

    chosen, path = [], [aic([])]
    while rest := [column for column in range(x.shape[1]) if column not in chosen]:
        best, column = min((aic([*chosen, column]), column) for column in rest)
        if best >= path[-1]:
            break
        chosen, path = [*chosen, column], [*path, best]
    return chosen, np.array(path)


def glm_of(family):
    return lambda y, x: sm.GLM(y, x, family)


@pytest.mark.parametrize(
    "estimator, model, y",
    [
        (LinearRegression(), sm.OLS, Y),
        pytest.param(GLM(), sm.OLS, Y, marks=pytest.mark.thorough),
        pytest.param(GLM("poisson"), glm_of(sm.families.Poisson()), Y // 30, marks=pytest.mark.thorough),
        pytest.param(
            LogisticRegression(C=np.inf, tol=1e-10), glm_of(sm.families.Binomial()), Y > 150, marks=pytest.mark.thorough
        ),
    ],
    ids=["least squares", "gaussian", "poisson", "logistic"],
)
def test_stepwise(estimator, model, y):
    found, (columns, path) = stepwise(estimator, X, y), forward_selection(model, X, y)
    assert found.columns == columns and 1 < len(columns) < X.shape[1]
    constant = found.aic[0] - path[0] if getattr(estimator, "family", None) == "poisson" else 0
    assert_allclose(found.aic, path + constant, rtol=1e-9)
    assert found.estimator.n_features_in_ == len(columns) and not hasattr(estimator, "coef_")


def test_stepwise_stops():
    assert stepwise(LinearRegression(), X, Y, max_features=2).columns == [2, 8]
    assert sorted(stepwise(LinearRegression(), X, X[:, 1] - 2 * X[:, 5]).columns)[:2] == [1, 5]
    assert stepwise(LinearRegression(), X, 3 * X[:, 4] + 1).columns == [4]
    assert stepwise(LinearRegression(), X, np.full(len(X), 0.1))[::2] == ([], None)


def test_stepwise_needs_a_likelihood_and_coefficients():
    with pytest.raises(TypeError, match="no predict_proba"):
        stepwise(LinearSVC(), X, Y > 150)
    with pytest.raises(TypeError, match="no coef_"):
        stepwise(KNeighborsRegressor(), X, Y)
