import numpy as np
import pytest

from lantern.queries import kinds
from lantern.queries.folds import FOLDS
from lantern.queries.plans import Fold
from lantern.queries.sorting import order_of
from lantern.queries.terms import term
from lantern.queries.values import Value


@pytest.mark.parametrize("length", [0, 1, 2, 1000])
def test_keys_of_any_width_sort_stably(length):
    rng = np.random.default_rng(length)
    extremes = np.array([-(2**63), 2**63 - 1, -1, 0, 2**53, 2**53 + 1])
    words = [rng.random(length) < 0.5, rng.choice(extremes, length), np.full(length, 7, np.int8)]
    words += [rng.choice(extremes, length), rng.integers(-2, 2, length, np.int32)]
    assert order_of(words, length).tolist() == np.lexsort(words[::-1]).tolist()


def test_the_weights_of_moments_have_the_derivatives_of_a_merge():
    def moments(x):
        return np.array([len(x), x.mean(), *(((x - x.mean()) ** n).sum() for n in (2, 3, 4))])

    def values(numbers):
        return [Value(kinds.DOUBLE, term(x)) for x in numbers]

    def merged(new):
        return np.array([x.data.operands[0] for x in rules.merge(Fold("moments", (), ()), values(old), values(new))])

    def weight(new):
        return rules.weigh(values(new), list(map(term, moments(rows))), list(map(term, adjoint))).operands[0]

    rng, rules = np.random.default_rng(0), FOLDS["moments"]
    rows, adjoint = rng.normal(size=9), rng.normal(size=5)
    old, new = moments(rows[:5]), moments(rows[5:])
    np.testing.assert_allclose(merged(new), moments(rows))
    for step in 1e-5 * np.eye(5)[1:]:
        expected = adjoint @ (merged(new + step) - merged(new - step))
        assert weight(new + step) - weight(new - step) == pytest.approx(expected, rel=1e-5)
