import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, datasets
from sklearn.exceptions import ConvergenceWarning

from lantern.algorithms.kmeans import KMeans, lloyd
from tests.algorithms.twins import DENSE_AND_SPARSE, DRAWS_ROWS, failed_checks, parameters, with_nan

X = datasets.load_digits().data
WEIGHTS = np.random.default_rng(0).integers(4, size=len(X)) / 2
SEEDS = X[:10] + np.random.default_rng(0).normal(size=(10, 64))  # no row is as near to one as to another


def test_parameters_are_scikit_learns():
    assert parameters(KMeans) == parameters(cluster.KMeans)


@DENSE_AND_SPARSE
@pytest.mark.parametrize("options", [{}, {"tol": 0}, {"tol": 0.5}, {"max_iter": 3}, {"algorithm": "elkan"}])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_takes_scikit_learns_steps(form, options, weights):
    ours = KMeans(10, init=SEEDS, **options).fit(form(X), sample_weight=weights)
    theirs = cluster.KMeans(10, init=SEEDS, **options).fit(X, sample_weight=weights)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-11)
    assert (ours.inertia_, ours.n_iter_) == (pytest.approx(theirs.inertia_, rel=1e-12), theirs.n_iter_)
    assert_array_equal(ours.predict(form(X)), ours.labels_)
    assert_allclose(ours.transform(form(X)), theirs.transform(X), rtol=1e-11)
    assert ours.score(form(X), sample_weight=weights) == pytest.approx(-ours.inertia_, rel=1e-12)


@pytest.mark.parametrize(
    "form, init",
    [
        (np.asarray, "k-means++"),
        pytest.param(scipy.sparse.csr_array, "k-means++", marks=pytest.mark.thorough),
        pytest.param(np.asarray, "random", marks=pytest.mark.thorough),
        (scipy.sparse.csr_array, "random"),
    ],
)
def test_several_starts_are_as_good_as_scikit_learns(form, init):
    best = cluster.KMeans(10, init=init, n_init=10, random_state=0).fit(X).inertia_
    assert KMeans(10, init=init, n_init=10, random_state=0).fit(form(X)).inertia_ == pytest.approx(best, rel=1e-3)


def test_seeds_find_small_far_clusters_and_skip_rows_without_weight():
    x, weights = X.copy(), np.ones(len(X))
    x[:12, :12] += 1e4 * np.eye(12)
    weights[9:12] = 0
    for seed in range(3):
        model = KMeans(10, max_iter=1, random_state=seed).fit(x, sample_weight=weights)
        assert_array_equal(np.sort(np.bincount(model.labels_)), [1] * 9 + [len(x) - 9])
        assert len(set(model.labels_[:9])) == 9


@DENSE_AND_SPARSE
def test_an_empty_cluster_takes_the_furthest_row(form):
    seeds = np.vstack([SEEDS[:9], np.full(64, 1e3)])
    ours, theirs = KMeans(10, init=seeds).fit(form(X)), cluster.KMeans(10, init=seeds).fit(X)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-11)


@DENSE_AND_SPARSE
def test_too_few_distinct_rows_give_a_warning(form):
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = KMeans(10, random_state=0).fit(form(X[np.arange(len(X)) % 3] / 7))
    assert model.inertia_ < 1e-9


def test_dense_rows_far_from_the_origin_keep_their_digits():
    near, far = KMeans(10, init=SEEDS).fit(X), KMeans(10, init=SEEDS + 1e9).fit(X + 1e9)
    assert_array_equal(far.labels_, near.labels_)
    assert far.inertia_ == pytest.approx(near.inertia_, rel=1e-12)


def test_other_settings_dtypes_and_layouts_compile_nothing():
    KMeans(10, init=SEEDS).fit(X)
    compiles = lloyd.cache_info().compiles
    model = KMeans(10, init=lambda x, count, random_state: x[:count], tol=1, max_iter=7)
    assert model.fit(np.asfortranarray(X, np.float32)).cluster_centers_.dtype == np.float32
    assert lloyd.cache_info().compiles == compiles


def test_given_seeds_run_once(capsys):
    with pytest.warns(RuntimeWarning, match="only one init"):
        KMeans(10, init=SEEDS, n_init=3, verbose=1).fit(X)
    assert capsys.readouterr().out.count("Inertia") == 1


@pytest.mark.parametrize(
    "options, x, message",
    [({}, with_nan(X), "contains NaN"), ({}, X[:5], "n_samples=5 should be"), ({"init": SEEDS}, X, "initial centers")],
)
def test_bad_input(options, x, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**options).fit(x)


@pytest.mark.thorough
def test_check_estimator():
    assert failed_checks(KMeans(2, n_init=2), excused=DRAWS_ROWS) == {}
