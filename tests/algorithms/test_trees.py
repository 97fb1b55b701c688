import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, ensemble, tree

from lantern.algorithms import growing
from lantern.algorithms.binning import binned
from lantern.algorithms.forests import RandomForestClassifier
from lantern.algorithms.trees import DecisionTreeClassifier
from tests.algorithms.twins import DENSE_AND_SPARSE, DRAWS_ROWS, failed_checks, parameters, with_nan

X, Y = datasets.load_digits(return_X_y=True)
X = X * np.where(np.arange(64) % 3, 0.1, -1)
# They leave no two splits of a large node equally good. Their sums are exact, or scikit-learn would split pure nodes.
WEIGHTS = np.random.default_rng(0).integers(1, 2**20, len(X)) / 2**20
TRAIN = np.arange(len(X)) % 3 > 0


def splits_of(model):
    """Each split's rows, feature and threshold, and where it sends NaN."""
    found = model.tree_
    if isinstance(found, growing.Tree):
        columns, inner = (found.tallies[:, -1], found.feature, found.threshold, found.missing_go_left), found.left >= 0
    else:
        columns, inner = (
            (found.n_node_samples, found.feature, found.threshold, found.missing_go_to_left),
            found.feature >= 0,
        )
    return sorted(np.column_stack(columns)[inner].tolist())


def assert_same_tree(x, y=Y, weights=WEIGHTS, form=np.asarray, max_bins=256, **options):
    ours = DecisionTreeClassifier(max_bins=max_bins, random_state=0, **options).fit(form(x), y, weights)
    theirs = tree.DecisionTreeClassifier(random_state=0, **options).fit(x, y, weights)
    assert splits_of(ours) == splits_of(theirs)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    assert_allclose(ours.predict_proba(form(x)), theirs.predict_proba(x), atol=1e-12)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)


@pytest.mark.parametrize(
    "ours, theirs",
    [(DecisionTreeClassifier, tree.DecisionTreeClassifier), (RandomForestClassifier, ensemble.RandomForestClassifier)],
)
def test_parameters_are_scikit_learns_and_max_bins(ours, theirs):
    assert parameters(ours)[:-1] == parameters(theirs)


@DENSE_AND_SPARSE
@pytest.mark.parametrize(
    "options",
    [
        {"max_depth": 3},
        {"min_samples_leaf": 30},
        {"min_samples_leaf": 0.02, "criterion": "entropy"},
        {"min_samples_split": 0.1, "min_samples_leaf": 10},
        {"min_weight_fraction_leaf": 0.03},
        {"min_impurity_decrease": 0.01},
        {"max_leaf_nodes": 17},
        {"ccp_alpha": 0.008},
        {"max_depth": 3, "class_weight": {0: 3, 8: 0.5}},
        {"max_depth": 3, "class_weight": "balanced"},
    ],
    ids=str,
)
def test_grows_scikit_learns_tree(form, options):
    assert_same_tree(X, form=form, **options)


def test_nan_goes_to_the_better_side_or_is_set_apart():
    x = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
    x[Y == 8, 20] = np.nan
    x[Y != 8, 20] = X[Y != 8, 20]
    assert_same_tree(x, min_samples_leaf=30)
    assert np.inf in DecisionTreeClassifier(min_samples_leaf=30).fit(x, Y).tree_.threshold


def test_rows_without_weight_set_no_threshold():
    assert_same_tree(X, weights=WEIGHTS * TRAIN, min_samples_leaf=30)


@DENSE_AND_SPARSE
def test_a_node_looks_past_constant_features(form):
    assert DecisionTreeClassifier(max_features=1, random_state=0).fit(form(X), Y).score(form(X), Y) == 1


@pytest.mark.parametrize("x, y", [(X, np.ones(len(X))), (np.ones_like(X), Y)], ids=["one class", "constant"])
def test_nothing_to_split_leaves_one_leaf(x, y):
    model = DecisionTreeClassifier().fit(x, y)
    assert (model.get_n_leaves(), model.get_depth(), model.feature_importances_.any()) == (1, 0, False)
    assert_allclose(model.predict_proba(X)[0], np.unique(y, return_counts=True)[1] / len(y))


def test_bins_are_ordered_and_about_equally_full():
    x = (np.random.default_rng(0).lognormal(sigma=3, size=X.shape) * np.sign(X)).astype(np.float32)
    codes, bins = binned(x, 32)
    assert (bins.low[codes] <= x).all() and (x <= bins.high[codes]).all()
    assert_array_equal(bins.feature[codes], np.indices(x.shape)[1])
    assert np.diff(bins.first).max() == 32 + 2
    assert np.bincount(codes[x != 0]).max() < 4 * len(x) / 32
    for feature, column in enumerate(x.T):
        assert (np.diff(codes[np.argsort(column), feature]) >= 0).all()
    assert_array_equal(binned(scipy.sparse.csr_array(x), 32)[0].data, codes[x != 0])


@DENSE_AND_SPARSE
def test_a_forest_is_as_accurate_as_scikit_learns(form):
    ours = RandomForestClassifier(40, oob_score=True, random_state=0).fit(form(X), Y)
    theirs = ensemble.RandomForestClassifier(40, oob_score=True, random_state=0).fit(X, Y)
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.015)
    assert np.corrcoef(ours.feature_importances_, theirs.feature_importances_)[0, 1] > 0.95
    sizes = [np.mean([each.get_n_leaves() for each in forest.estimators_]) for forest in (ours, theirs)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.05)


def test_threads_and_warm_starts_grow_the_same_forest():
    whole = RandomForestClassifier(5, random_state=0).fit(X, Y)
    parts = RandomForestClassifier(2, random_state=0, warm_start=True, n_jobs=2).fit(X, Y)
    assert_array_equal(parts.set_params(n_estimators=5).fit(X, Y).apply(X), whole.apply(X))
    with pytest.raises(ValueError, match="must be larger or equal"):
        parts.set_params(n_estimators=3).fit(X, Y)


@pytest.mark.parametrize(
    "options, weights, expected",
    [
        ({"max_samples": 1000}, None, [900, 100]),
        ({"max_samples": 0.5}, np.where(Y == 0, 9, 1), [810, 800]),
        ({"class_weight": "balanced"}, None, [900, 900]),
        ({"class_weight": "balanced_subsample"}, None, [900, 900]),
        ({"class_weight": {True: 2}, "bootstrap": False}, None, [1619, 356]),
    ],
)
def test_the_weight_of_each_class_at_the_roots(options, weights, expected):
    forest = RandomForestClassifier(30, max_depth=1, random_state=0, **options).fit(X, Y == 0, weights)
    assert_allclose(np.mean([each.tree_.tallies[0, :2] for each in forest.estimators_], axis=0), expected, rtol=0.05)


@pytest.mark.parametrize(
    "model, x, y, message",
    [
        (DecisionTreeClassifier(), scipy.sparse.csr_array(with_nan(X)), Y, "contains NaN"),
        (DecisionTreeClassifier(), X + np.inf, Y, "contains infinity"),
        (DecisionTreeClassifier(), X, np.c_[Y, Y], "should be a 1d array"),
        (DecisionTreeClassifier(splitter="random"), X, Y, "does not support splitter"),
        (DecisionTreeClassifier(class_weight={0: -1}), X, Y, "class_weight must"),
        (RandomForestClassifier(monotonic_cst=[1] * 64), X, Y, "does not support monotonic_cst"),
        (RandomForestClassifier(bootstrap=False, oob_score=True), X, Y, "Out of bag"),
        (RandomForestClassifier(bootstrap=False, max_samples=5), X, Y, "max_samples"),
    ],
)
def test_bad_input(model, x, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(x, y)


@pytest.mark.thorough
def test_continuous_features_with_enough_bins_and_with_few():
    x, y = datasets.load_breast_cancer(return_X_y=True)
    assert_same_tree(x, y, WEIGHTS[: len(y)], max_bins=len(y), max_depth=2)
    train = TRAIN[: len(y)]
    forests = RandomForestClassifier(max_bins=16, random_state=0), ensemble.RandomForestClassifier(random_state=0)
    ours, theirs = (forest.fit(x[train], y[train]).score(x[~train], y[~train]) for forest in forests)
    assert ours == pytest.approx(theirs, abs=0.02)


@pytest.mark.thorough
def test_a_level_that_takes_several_passes():
    wide = scipy.sparse.hstack([X, scipy.sparse.csr_array((len(X), growing.TABLE_ELEMENTS // 64))], format="csr")
    ours = DecisionTreeClassifier(min_samples_leaf=30).fit(wide, Y, WEIGHTS)
    assert splits_of(ours) == splits_of(tree.DecisionTreeClassifier(min_samples_leaf=30).fit(X, Y, WEIGHTS))


@pytest.mark.thorough
def test_check_estimator():
    assert failed_checks(DecisionTreeClassifier()) == {}
    assert failed_checks(RandomForestClassifier(5), excused=DRAWS_ROWS) == {}
