import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, naive_bayes

from lantern.algorithms.bayes import MultinomialNB
from tests.algorithms.twins import DENSE_AND_SPARSE, failed_checks, parameters, with_nan

X, Y = datasets.load_digits(return_X_y=True)


def test_conventions():
    assert parameters(MultinomialNB) == parameters(naive_bayes.MultinomialNB)
    assert failed_checks(MultinomialNB()) == {}


@DENSE_AND_SPARSE
@pytest.mark.parametrize(
    "options",
    [{}, {"alpha": np.linspace(0.1, 2, 64)}, {"fit_prior": False}, {"class_prior": np.arange(1, 11) / 55}],
)
def test_agrees_with_scikit_learn(form, options):
    names, weights = np.array(list("jihgfedcba"))[Y], np.arange(len(Y)) % 4
    ours = MultinomialNB(**options).fit(form(X), names, weights)
    theirs = naive_bayes.MultinomialNB(**options).fit(X, names, weights)
    for name in "feature_count_", "class_count_", "feature_log_prob_", "class_log_prior_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-12)
    assert_allclose(ours.predict_log_proba(form(X)), theirs.predict_log_proba(X), atol=1e-10)
    assert_array_equal(ours.predict(form(X)), theirs.predict(X))


def test_batches_add_up_to_the_whole():
    model = MultinomialNB().partial_fit(X[Y < 5], Y[Y < 5], classes=range(10))
    assert model.predict(X).max() == 4
    model.partial_fit(X[Y >= 5], Y[Y >= 5])
    assert_allclose(model.predict_proba(X), MultinomialNB().fit(X, Y).predict_proba(X), atol=1e-12)
    with pytest.raises(ValueError, match=r"not in classes: \[10\]"):
        model.partial_fit(X, Y + 1)


def test_one_class_is_certain():
    assert_array_equal(MultinomialNB().fit(X, np.zeros(len(X))).predict_proba(X), np.ones((len(X), 1)))


def test_a_tiny_alpha_is_raised_unless_forced():
    with pytest.warns(UserWarning, match="alpha too small"):
        model = MultinomialNB(alpha=0, force_alpha=False).fit(X, Y)
    assert np.isfinite(model.feature_log_prob_).all()


@pytest.mark.parametrize(
    "options, x, message",
    [
        ({}, with_nan(X), "contains NaN"),
        ({}, -X, "Negative values"),
        ({"alpha": [1, 2]}, X, "64 elements"),
        ({"alpha": -np.ones(64)}, X, "greater than 0"),
        ({"class_prior": [0.5, 0.5]}, X, "Number of priors"),
    ],
)
def test_bad_input(options, x, message):
    with pytest.raises(ValueError, match=message):
        MultinomialNB(**options).fit(x, Y)
