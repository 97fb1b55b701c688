import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning

from lantern.algorithms.als import ALS
from tests.algorithms.twins import failed_checks, with_nan

X = datasets.load_digits().data[:200]
SEEN = np.random.default_rng(0).random(X.shape) < 0.6
SEEN[0], SEEN[:, 5] = False, False
RATINGS = scipy.sparse.coo_array((X[SEEN], SEEN.nonzero()), X.shape)  # many of them are stored zeros
ALPHA = 20.0


def ridge_for_each_row(x, seen, other):
    penalty, zeros = np.sqrt(ALPHA) * np.eye(other.shape[1]), np.zeros(other.shape[1])
    problems = ((np.vstack([other[mask], penalty]), np.r_[row[mask], zeros]) for row, mask in zip(x, seen, strict=True))
    return np.array([np.linalg.lstsq(*problem)[0] for problem in problems])


def test_each_iteration_solves_for_both_factors_and_balances_them():
    before, after = (ALS(5, alpha=ALPHA, max_iter=count, tol=0, random_state=0).fit(RATINGS) for count in (3, 4))
    users = ridge_for_each_row(X, SEEN, before.components_.T)
    assert_allclose(before.transform(RATINGS), users, atol=1e-11)
    _, values, axes = np.linalg.svd(users @ ridge_for_each_row(X.T, SEEN.T, users).T)
    assert_allclose(np.abs(after.components_), np.sqrt(values[:5, None]) * np.abs(axes[:5]), atol=1e-11)
    assert not users[0].any() and not after.components_[:, 5].any()


def test_a_dense_matrix_gives_its_shrunken_singular_values():
    model = ALS(5, alpha=ALPHA, max_iter=1000, tol=1e-15, random_state=0)
    left, values, right = np.linalg.svd(X, full_matrices=False)
    assert_allclose(
        model.inverse_transform(model.fit_transform(X)), left[:, :5] * (values[:5] - ALPHA) @ right[:5], atol=1e-4
    )


def test_it_predicts_ratings_that_it_has_not_seen():
    model = ALS(5, alpha=ALPHA, random_state=0)
    errors = model.inverse_transform(model.fit_transform(RATINGS)) - X
    unseen = ~SEEN & SEEN.any(axis=0) & SEEN.any(axis=1, keepdims=True)
    assert np.mean(errors[unseen] ** 2) < 0.7 * np.mean((X - X.mean(axis=0))[unseen] ** 2)
    assert 2 < model.n_iter_ < model.max_iter


def test_no_convergence_gives_a_warning():
    with pytest.warns(ConvergenceWarning, match="after 2 iteration"):
        ALS(5, max_iter=2).fit(RATINGS)


@pytest.mark.parametrize("options, x, message", [({}, with_nan(X), "contains NaN"), ({"alpha": 0}, X, "'alpha'")])
def test_bad_input(options, x, message):
    with pytest.raises(ValueError, match=message):
        ALS(**options).fit(x)


@pytest.mark.thorough
def test_check_estimator():
    assert failed_checks(ALS()) == {}
