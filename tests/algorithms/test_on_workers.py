"""Estimators on rows that are divided among workers give what they give on whole ones, and gather no matrix."""

import functools

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from lantern import algorithms
from lantern.algorithms import parts
from lantern.distributed.matrix import Matrix
from tests.distributed.workers import Dealt, assert_alike, on_workers, whole_arguments

ROWS = 600
LESS_THAN_A_COLUMN = 1000  # bytes

rng = np.random.default_rng(0)
DENSE = rng.gamma(2.0, size=(ROWS, 5)) * (rng.random((ROWS, 5)) < 0.6)
FORMS = {"dense": DENSE, "sparse": scipy.sparse.csr_array(DENSE)}
REAL = DENSE @ [1.0, -2.0, 0.5, 0.0, 1.0] + 2 * rng.normal(size=ROWS)
BINARY, THREE = 1.0 * (REAL > 0), 2 * np.digitize(REAL, [-1, 2]) + 1
WEIGHTS = rng.integers(0, 4, ROWS) / 2
DURATIONS, EVENTS = np.ceil(np.minimum(rng.exponential(5 * np.exp(-REAL / 5)), 20)), rng.random(ROWS) < 0.7

PER_ROW = (
    """predict predict_proba predict_log_proba decision_function transform apply predict_survival_function""".split()
)


def case(estimator, forms, *targets, marks=()):
    name = "".join(repr(estimator).split())
    return [pytest.param(estimator, FORMS[form], targets, id=f"{name}-{form}", marks=marks) for form in forms.split()]


CASES = [
    *case(algorithms.LinearRegression(), "dense sparse", np.column_stack([REAL, BINARY]), WEIGHTS),
    *case(algorithms.Ridge(), "dense", REAL),
    *case(algorithms.Ridge(solver="cg", tol=1e-10), "dense sparse", REAL, WEIGHTS),
    *case(algorithms.LogisticRegression(class_weight="balanced"), "dense", BINARY, WEIGHTS),
    *case(algorithms.LogisticRegression(l1_ratio=0.5, tol=1e-10), "sparse", THREE),
    *case(algorithms.LinearSVC(loss="hinge", class_weight={1: 2, 3: 1, 5: 3}), "dense", THREE),
    *case(algorithms.GLM("binomial"), "dense", BINARY, WEIGHTS),
    *case(algorithms.CoxRegression(), "dense", DURATIONS, EVENTS),
    *case(algorithms.MultinomialNB(), "dense sparse", THREE, WEIGHTS),
    *case(
        algorithms.DecisionTreeClassifier(max_bins=16, class_weight="balanced", max_depth=3, random_state=0),
        "dense",
        THREE,
    ),
    *case(
        algorithms.RandomForestClassifier(25, oob_score=True, n_jobs=2, max_depth=4, random_state=0),
        "sparse",
        THREE,
        WEIGHTS,
    ),
    *case(algorithms.KMeans(4, random_state=0), "dense sparse", None, WEIGHTS),
    *case(algorithms.PCA(3), "dense sparse"),
    *case(algorithms.PCA(3, svd_solver="full"), "dense"),
    *case(algorithms.PCA(2, svd_solver="randomized", random_state=0), "dense"),
    *case(algorithms.PCA(2, svd_solver="arpack", random_state=0), "sparse"),
    *case(algorithms.NMF(2, init="nndsvdar", random_state=0), "dense sparse"),
    *case(algorithms.NMF(2, init="random", solver="mu", beta_loss=1, tol=1e-3, random_state=0), "dense sparse"),
    *case(algorithms.ALS(2, tol=1e-2, random_state=0), "dense sparse"),
]
thorough = functools.partial(case, marks=pytest.mark.thorough)
CASES += [
    *thorough(algorithms.Ridge(fit_intercept=False), "sparse", REAL),
    *thorough(algorithms.LogisticRegression(), "dense", THREE),
    *thorough(algorithms.LinearSVC("l1", tol=1e-10), "dense sparse", BINARY, WEIGHTS),
    *thorough(algorithms.GLM("poisson", fit_intercept=False), "dense sparse", DURATIONS),
    *thorough(algorithms.CoxRegression(alpha=0.1), "sparse", DURATIONS, EVENTS),
    *thorough(algorithms.DecisionTreeClassifier(ccp_alpha=0.01, random_state=0), "sparse", THREE, WEIGHTS),
    *thorough(
        algorithms.RandomForestClassifier(3, max_depth=3, class_weight="balanced_subsample", random_state=0),
        "dense sparse",
        THREE,
    ),
    *thorough(algorithms.KMeans(3, init="random", random_state=0), "dense sparse"),
    *thorough(algorithms.NMF(2, solver="mu", tol=1e-2, alpha_W=0.01, random_state=0), "dense sparse"),
    *thorough(algorithms.NMF(2, shuffle=True, random_state=0), "dense"),
]


def on_both(function, *arguments, rtol=1e-9, shares=(3, 0, 4)):
    """Gives what the first worker got, before it was collected."""
    expected = function(*whole_arguments(arguments))
    outcomes = on_workers(function, *arguments, shares=shares, most_gathered=LESS_THAN_A_COLUMN)
    for found, *_ in outcomes:
        assert_alike(found, expected, rtol)
    return outcomes[0][3]


def dealt(*arrays):
    return [None if x is None else Dealt(x) for x in arrays]


def fitted_attributes(estimator):
    found = {name: x for name, x in vars(estimator).items() if name.endswith("_") and not isinstance(x, str)}
    return found | {"estimators_": [each.tree_ for each in found.get("estimators_", [])]}


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")
@pytest.mark.parametrize(("estimator", "x", "targets"), CASES)
def test_a_fit_and_its_results_are_the_local_ones(estimator, x, targets):
    can_score = hasattr(estimator, "score") and not (isinstance(estimator, algorithms.PCA) and x is not DENSE)

    def use(x, *targets):
        fitted = clone(estimator).fit(x, *targets)
        rows = {name: getattr(fitted, name)(x) for name in PER_ROW if hasattr(fitted, name)}
        if hasattr(fitted, "inverse_transform"):
            rows["restored"] = fitted.inverse_transform(clone(estimator).fit_transform(x))
        return rows, fitted_attributes(fitted), fitted.score(x, *targets) if can_score else None

    rows, *_ = on_both(np.errstate(divide="ignore")(use), *dealt(x, *targets), rtol=1e-7)
    assert all(isinstance(each, Matrix) for each in rows.values())


@pytest.mark.parametrize("form", FORMS)
def test_summaries(form):
    on_both(lambda x: (algorithms.describe(x), algorithms.correlations(x)), Dealt(FORMS[form]))


def test_kaplan_meier():
    on_both(algorithms.kaplan_meier, Dealt(DURATIONS), EVENTS)


@pytest.mark.parametrize(
    ("estimator", "y"),
    [(algorithms.Ridge(), REAL), pytest.param(algorithms.LogisticRegression(), BINARY, marks=pytest.mark.thorough)],
)
def test_stepwise(estimator, y):
    def choose(x, y):
        chosen = algorithms.stepwise(estimator, x, y, max_features=1)
        return chosen.columns, chosen.aic, chosen.estimator.coef_

    on_both(choose, *dealt(DENSE, y))


@pytest.mark.parametrize(
    "arguments",
    [(Dealt(DENSE), list(REAL), WEIGHTS), (DENSE, Dealt(REAL), 2.0), (Dealt(DENSE), REAL, Dealt(WEIGHTS))],
    ids=["only x", "only y", "all but y"],
)
def test_whole_and_split_arguments_mix(arguments):
    def use(x, y, weights):
        fitted = algorithms.Ridge().fit(x, y, sample_weight=weights)
        return fitted.coef_, fitted.score(DENSE if np.ndim(weights) == 0 else x, REAL)

    on_both(use, *arguments)


def test_a_worker_may_lack_classes_and_weights():
    order = np.argsort(THREE)

    def use(x, y, weights):
        fitted = algorithms.MultinomialNB().partial_fit(x, y, [1, 3, 5, 7], weights).partial_fit(x, y)
        return fitted.feature_log_prob_, fitted.class_count_, fitted.score(x, y, weights)

    on_both(use, *dealt(DENSE[order], THREE[order], 1.0 * (np.arange(ROWS) > 400)))


def test_float32_stays_float32():
    def use(x):
        fitted = algorithms.KMeans(4, random_state=0).fit(x)
        return fitted.cluster_centers_, fitted.transform(x), fitted.labels_

    on_both(use, Dealt(DENSE.astype(np.float32)), rtol=1e-6)


def test_an_empty_cluster_is_filled():
    seeds = np.vstack([DENSE[:3], np.full(5, 1e3)])
    on_both(lambda x: algorithms.KMeans(4, init=seeds).fit_predict(x), Dealt(DENSE))


def test_a_given_start_may_be_split():
    def factor(x, w):
        return algorithms.NMF(2, init="custom").fit_transform(x, W=w, H=DENSE[:2] + 1)

    on_both(factor, *dealt(DENSE, DENSE[:, :2] + 1), rtol=1e-7)


def test_percentiles_are_found_without_sorting():
    on_both(lambda x: parts.percentiles(x, [0, 10, 33.3, 90, 100]), Dealt(REAL))


def test_separated_outcomes_are_noticed():
    with pytest.warns(ConvergenceWarning, match="separate some outcomes"):
        on_workers(fit_by(algorithms.GLM, "binomial"), *dealt(DENSE, 1.0 * (DENSE[:, 0] > 0)), most_gathered=100)


def ending_with(array, value):
    changed = array.astype(float)
    changed.flat[-1] = value
    return changed


def fit_by(kind, *settings):
    return lambda *arguments: kind(*settings).fit(*arguments)


def with_fitted(method):
    return lambda *arguments: getattr(algorithms.Ridge().fit(DENSE, REAL), method)(*arguments)


MISTAKES = {
    "NaN": (fit_by(algorithms.Ridge), ending_with(DENSE, np.nan), REAL),
    "sparse infinity": (fit_by(algorithms.KMeans), scipy.sparse.csr_array(ending_with(DENSE, np.inf))),
    "NaN in y": (fit_by(algorithms.LogisticRegression), DENSE, ending_with(BINARY, np.nan)),
    "no y": (fit_by(algorithms.Ridge), DENSE, None),
    "no rows": (fit_by(algorithms.Ridge), DENSE[:0], REAL[:0]),
    "one row": (algorithms.correlations, DENSE[:1]),
    "one class": (fit_by(algorithms.LinearSVC), DENSE, np.ones(ROWS)),
    "continuous classes": (fit_by(algorithms.DecisionTreeClassifier), DENSE, REAL),
    "short y": (fit_by(algorithms.Ridge), DENSE, REAL[1:]),
    "short weights": (fit_by(algorithms.Ridge), DENSE, REAL, WEIGHTS[1:]),
    "negative weight": (fit_by(algorithms.Ridge), DENSE, REAL, ending_with(WEIGHTS, -1)),
    "no weight": (fit_by(algorithms.Ridge), DENSE, REAL, 0 * WEIGHTS),
    "negative count": (fit_by(algorithms.MultinomialNB), ending_with(DENSE, -1), THREE),
    "y out of range": (fit_by(algorithms.GLM, "binomial"), DENSE, ending_with(BINARY, 2)),
    "bad event": (fit_by(algorithms.CoxRegression), DENSE, DURATIONS, ending_with(EVENTS, 2)),
    "short durations": (fit_by(algorithms.CoxRegression), DENSE, DURATIONS[1:], EVENTS[1:]),
    "wrong width": (with_fitted("predict"), DENSE[:, 1:]),
    "two targets": (with_fitted("score"), DENSE, DENSE[:, :2]),
    "not fitted": (algorithms.PCA().transform, DENSE),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_mistakes_give_the_local_errors(name):
    function, *arguments = MISTAKES[name]
    with pytest.raises(ValueError) as local:
        function(*arguments)
    with pytest.raises(local.type) as split:
        on_workers(function, *dealt(*arguments), most_gathered=LESS_THAN_A_COLUMN)
    assert str(split.value) == str(local.value)


def test_labels_must_be_numbers():
    names = np.array(["no", "yes"])[BINARY.astype(int)]
    with pytest.raises(TypeError, match="holds only numbers"):
        on_workers(fit_by(algorithms.MultinomialNB), Dealt(DENSE), names)
    with pytest.raises(TypeError, match="holds only numbers"):
        on_workers(algorithms.MultinomialNB().fit(DENSE, names).predict, Dealt(DENSE))
