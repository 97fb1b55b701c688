"""Survival analysis agrees with lifelines."""

import lifelines
import numpy as np
import pytest
import scipy.sparse
from lifelines.datasets import load_rossi, load_waltons
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from lantern.algorithms import CoxRegression, kaplan_meier

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
ROSSI = load_rossi()  # 114 arrests in 49 distinct weeks
X, WEEKS, ARRESTS = ROSSI.drop(columns=["week", "arrest"]).to_numpy(float), ROSSI["week"], ROSSI["arrest"]
EXACT = {"precision": 1e-12, "r_precision": 1e-16}


@pytest.fixture(scope="module")
def theirs():
    return lifelines.CoxPHFitter().fit(ROSSI, "week", "arrest", fit_options=EXACT)


@pytest.mark.parametrize("form", [np.asarray, pytest.param(scipy.sparse.coo_array, marks=pytest.mark.thorough)])
def test_cox_with_ties(theirs, form):
    ours = clone(CoxRegression()).fit(form(X), WEEKS, ARRESTS)
    assert_allclose(ours.coef_, theirs.params_, atol=1e-7)
    assert_allclose(ours.log_likelihood_, theirs.log_likelihood_, rtol=1e-12)
    assert_allclose(ours.predict(form(X)), theirs.predict_log_partial_hazard(ROSSI), atol=1e-6)
    assert_allclose(ours.predict_survival_function(form(X)), theirs.predict_survival_function(ROSSI).T, atol=1e-6)
    assert_allclose(ours.score(form(X[:99]), WEEKS[:99], ARRESTS[:99]), theirs.score(ROSSI[:99]), rtol=1e-7)


def test_the_penalty_is_that_of_lifelines_on_standardised_columns():
    theirs = lifelines.CoxPHFitter(penalizer=0.1).fit(ROSSI, "week", "arrest", fit_options=EXACT)
    deviations = X.std(axis=0, ddof=1)
    ours = CoxRegression(alpha=0.1).fit(X / deviations, WEEKS, ARRESTS)
    assert_allclose(ours.coef_ / deviations, theirs.params_, atol=1e-7)


def test_the_origin_of_a_column_does_not_matter(theirs):
    assert_allclose(CoxRegression().fit(X + 1e5, WEEKS, ARRESTS).coef_, theirs.params_, atol=1e-6)


def test_collinear_columns_share_their_effect():
    x = np.column_stack([X[:, :5], X[:, 1], np.ones(len(X))])
    expected = lifelines.CoxPHFitter().fit(ROSSI.iloc[:, :7], "week", "arrest", fit_options=EXACT).params_.to_numpy()
    expected[1] /= 2
    assert_allclose(CoxRegression().fit(x, WEEKS, ARRESTS).coef_, [*expected, expected[1], 0], atol=1e-6)


def test_cox_warns():
    with pytest.warns(ConvergenceWarning, match="after 1 iteration"):
        CoxRegression(max_iter=1).fit(X, WEEKS, ARRESTS)
    with pytest.warns(ConvergenceWarning, match="no finite optimum"):
        CoxRegression().fit(np.column_stack([ARRESTS, X[:, 1:]]), WEEKS, ARRESTS)


@pytest.mark.parametrize(
    "x, durations, events, message",
    [
        (X * np.nan, WEEKS, ARRESTS, "Input X contains NaN"),
        (X, WEEKS * np.nan, ARRESTS, "Input durations contains NaN"),
        (X, WEEKS, 2 * ARRESTS, "events must be"),
        (X, WEEKS, 0 * ARRESTS, "at least one event"),
        (X[1:], WEEKS, ARRESTS, "inconsistent numbers"),
        (X, WEEKS, ARRESTS[1:], "inconsistent numbers"),
    ],
)
def test_bad_input(x, durations, events, message):
    with pytest.raises(ValueError, match=message):
        CoxRegression().fit(x, durations, events)


@pytest.mark.parametrize("durations, events", [load_waltons()[["T", "E"]].to_numpy().T, ([1, 2, 2, 3], [0, 1, 0, 1])])
def test_kaplan_meier(durations, events):
    curve = kaplan_meier(durations, events, confidence=0.9)
    theirs = lifelines.KaplanMeierFitter(alpha=0.1).fit(durations, events)
    table = theirs.event_table.iloc[1:]  # lifelines adds a row for time zero
    assert_array_equal([curve.times, curve.at_risk, curve.events], [table.index, table["at_risk"], table["observed"]])
    assert_allclose(curve.survival, theirs.survival_function_.to_numpy()[1:, 0], rtol=1e-12)
    assert_allclose([curve.lower, curve.upper], theirs.confidence_interval_.to_numpy()[1:].T, rtol=1e-9)
    with pytest.raises(ValueError, match="confidence"):
        kaplan_meier(durations, events, confidence=95)


def test_a_row_with_a_far_higher_hazard_leaves_the_other_risk_sets_alone():
    x, first = X.copy(), WEEKS.to_numpy().argmin()
    x[first, -1] = 99_999
    others = np.arange(len(x)) != first
    expected = CoxRegression().fit(x[others], WEEKS[others], ARRESTS[others]).coef_
    assert_allclose(CoxRegression().fit(x, WEEKS, ARRESTS).coef_, expected, atol=1e-5)


def test_cox_warns_of_the_duration_among_the_columns():
    with pytest.warns(ConvergenceWarning):
        CoxRegression().fit(np.column_stack([WEEKS, X[:, 1:]]), WEEKS, ARRESTS)
