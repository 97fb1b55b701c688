"""Generalised linear models agree with statsmodels, and with scikit-learn under a penalty."""

import warnings

import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import PoissonRegressor

from lantern.algorithms import GLM
from lantern.algorithms.families import FAMILIES

pytestmark = pytest.mark.filterwarnings("error")
SCHOOLS = sm.datasets.star98.load()
X = SCHOOLS.exog.to_numpy()[:, :10]
PASSED, PUPILS = SCHOOLS.endog.to_numpy()[:, 0], SCHOOLS.endog.to_numpy().sum(axis=1)
SHARES, PERCENT = PASSED / PUPILS, np.round(100 * PASSED / PUPILS)
THEIR_LINKS = {"inverse": "InversePower", "cloglog": "CLogLog"}
ALWAYS = {("gaussian", "identity"), ("binomial", "logit"), ("poisson", "log"), ("gamma", "inverse")}
MODELS = [
    pytest.param(name, link, marks=() if (name, link) in ALWAYS else pytest.mark.thorough)
    for name, family in FAMILIES.items()
    for link in family.links
]


def reference(family, link, x, y, **options):
    link = getattr(sm.families.links, THEIR_LINKS.get(link, link.title().replace("_", "")))()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of links that do not keep the mean in range
        model = sm.GLM(y, x, getattr(sm.families, family.title().replace("_", ""))(link), **options)
        return model.fit(tol=1e-13, maxiter=500, tol_criterion="params")


def data_for(family):
    if family in ("gamma", "inverse_gaussian"):
        votes = sm.datasets.scotland.load()
        return votes.exog.to_numpy(), votes.endog.to_numpy()
    return X, SHARES if family == "binomial" else PERCENT


@pytest.mark.parametrize("family, link", MODELS)
def test_every_family_and_link(family, link):
    x, y = data_for(family)
    if (family, link) == ("binomial", "log"):  # statsmodels does not converge if a mean comes near 1
        y = y / 2
    ours, theirs = GLM(family, link).fit(x, y), reference(family, link, sm.add_constant(x), y)
    assert_allclose((np.r_[ours.intercept_, ours.coef_] - theirs.params) / theirs.bse, 0, atol=1e-6)
    assert_allclose(ours.deviance_, theirs.deviance, rtol=1e-10)
    assert_allclose(ours.predict(x), theirs.fittedvalues, rtol=1e-6)


@pytest.mark.thorough
def test_a_mean_near_the_end_of_its_range():
    ours = GLM("binomial", "log").fit(X, SHARES)
    likelihood = reference("binomial", "log", sm.add_constant(X), SHARES).model
    assert 0.95 < ours.predict(X).max() < 1
    assert_allclose(likelihood.score(np.r_[ours.intercept_, ours.coef_]), 0, atol=1e-6)


def test_a_constant_column_stands_for_the_intercept():
    """The canonical link of the gamma family has no mean at coefficients of zero."""
    x, y = data_for("gamma")
    x = sm.add_constant(x)
    ours = GLM("gamma", fit_intercept=False).fit(x, y)
    assert (ours.link_, ours.intercept_) == ("inverse", 0)
    assert_allclose(ours.coef_, reference("gamma", "inverse", x, y).params, rtol=1e-7)
    with pytest.raises(ValueError, match="no coefficients to start from"):
        GLM("gamma", fit_intercept=False).fit(x - x.mean(axis=0), y)


def test_weights_are_numbers_of_trials():
    ours = GLM("binomial").fit(X, SHARES, PUPILS)
    theirs = reference("binomial", "logit", sm.add_constant(X), SCHOOLS.endog.to_numpy())
    assert_allclose(ours.predict(X), theirs.fittedvalues, rtol=1e-6)
    assert_allclose(ours.deviance_, theirs.deviance, rtol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, pytest.param(scipy.sparse.csr_array, marks=pytest.mark.thorough)])
def test_the_penalty_and_score_are_scikit_learns(form):
    ours = GLM("poisson", alpha=30).fit(form(X), PERCENT, PUPILS)
    theirs = PoissonRegressor(alpha=30, solver="newton-cholesky", tol=1e-10).fit(X, PERCENT, PUPILS)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert_allclose(ours.score(form(X), PERCENT, PUPILS), theirs.score(X, PERCENT, PUPILS), rtol=1e-7)


@pytest.mark.parametrize("offset", [0, 1e3, 1e6])
def test_collinear_columns_leave_the_fit_as_it_is(offset):
    expected = reference("poisson", "log", sm.add_constant(X[:, :7]), PERCENT).fittedvalues
    for mixture in np.random.default_rng(0).normal(size=(20, 7, 2)):
        x = offset + np.column_stack([X[:, :7], X[:, :7] @ mixture, np.full(len(X), 0.3)])
        assert_allclose(GLM("poisson", tol=0).fit(x, PERCENT).predict(x), expected, rtol=1e-6)


def test_the_scale_of_the_response_does_not_matter():
    expected = GLM().fit(X, PERCENT).coef_
    for unit in 1e-12, 1e12:
        assert_allclose(GLM().fit(X, unit * PERCENT).coef_, unit * expected, rtol=1e-6)


def test_separation_warns():
    is_poor = X[:, 0] > 50
    with pytest.warns(ConvergenceWarning, match="no finite optimum"):
        GLM("binomial").fit(X, is_poor)
    with pytest.warns(ConvergenceWarning, match="no finite optimum"):
        GLM("poisson").fit(np.column_stack([is_poor, X[:, 1:]]), PERCENT * is_poor)
    assert GLM("binomial", alpha=0.1).fit(X, is_poor).score(X, is_poor) > 0.9


def test_too_few_iterations_warn():
    with pytest.warns(ConvergenceWarning, match="after 1 iteration"):
        GLM("poisson", max_iter=1).fit(X, PERCENT)


@pytest.mark.parametrize(
    "model, y, message",
    [
        (GLM("poisson"), -PERCENT, "out of the valid range"),
        (GLM("gamma"), PERCENT - PERCENT.min(), "out of the valid range"),
        (GLM("binomial"), PERCENT, "out of the valid range"),
        (GLM("binomial"), np.ones(len(X)), "The mean of y is 1"),
        (GLM("poisson", "logit"), PERCENT, "takes the links log, identity, sqrt"),
        (GLM("cauchy"), PERCENT, "'family' parameter"),
        (GLM(), PERCENT * np.nan, "contains NaN"),
    ],
)
def test_bad_input(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
