"""Products of one matrix with the vectors of many iterations."""

import numpy as np
import pytest

import lantern
from lantern.compiler.optimise.batch_products import BATCH, MOST_CHECKS
from tests.compiler.structure import find, lowered
from tests.oracle import assert_same, check_values

RANDOM = np.random.default_rng(0)
W, U = RANDOM.standard_normal((96, 100)) / 10, RANDOM.standard_normal((96, 96)) / 10
X = RANDOM.standard_normal((4 * BATCH + 5, 100))
COUNTS = [len(X), 0, 1, BATCH - 1, BATCH, BATCH + 1]


def recurrent(w, u, x):
    h = np.zeros(len(u))
    for row in x:
        h = np.tanh(w @ row + u @ h)
    return h.sum()


def from_the_left(w, u, x):
    return [np.abs(x[-1 - i]) @ w.T + u @ x[i, 2:98] for i in range(len(x))]


def nested(w, u, x):
    total = 0.0
    for i in range(len(x)):
        outer = w @ x[i]
        for j in range(i):
            total += np.sin(u @ (outer + j))[j % 96]
    return total


def layers(w, u, x):
    out = np.empty(len(x))
    for i, row in enumerate(x):
        assert row[0] < 50
        hidden = np.tanh(u @ np.maximum(w @ row, 0))
        out[i] = (u[:1] @ hidden)[0] + hidden[3]
    return out


def after_a_tiny_layer(w, u, x):
    return [u @ np.tanh(w[:, :2] @ np.array([row[0], row[5] * 2])) for row in x]


def mixes_in_its_state(w, u, x):
    total = 0.0
    for row in x:
        features = row.copy()
        tail = features[50:]
        tail[3] = np.sin(total)
        total += (w @ features).max()
    return total


def edits_a_copy(w, u, x):
    out = np.empty((len(x), 2, len(w)))
    for i, row in enumerate(x):
        features = row.copy()
        features[50:][3] = i
        out[i, 0] = w @ features
        features[:96] += out[i, 0]
        out[i, 1] = w @ features
    return out


def feeds_its_rows(w, u, x):
    for i in range(1, len(x)):
        x[i, :96] = np.tanh(w @ x[i - 1])


def trains_its_matrix(w, u, x):
    for row in x:
        w[:, 0] += np.tanh(w @ row)


def changes_its_matrix(w, u, x):
    return [(w * i) @ x[i] for i in range(len(x))]


def guarded_by_its_state(w, u, x):
    total = 0.0
    for i in range(len(x)):
        assert total == total
        total += (w @ x[i]).max()
    return total


@pytest.mark.parametrize(
    ("f", "batched"),
    [
        *[(recurrent, 1), (from_the_left, 2), (nested, 2), (layers, 2), (after_a_tiny_layer, 1), (edits_a_copy, 1)],
        *[(feeds_its_rows, 0), (trains_its_matrix, 0), (changes_its_matrix, 0), (guarded_by_its_state, 0)],
        (mixes_in_its_state, 0),
    ],
)
def test_only_what_is_known_ahead_is_batched(f, batched):
    assert len(find(lowered(f, W.copy(), U, X.copy()), "gemm")) == batched
    check_values(f, *[(W, U, X[:count]) for count in COUNTS])


@pytest.mark.parametrize("f", [recurrent, lambda *given: layers(*given).sum()])
def test_the_gradient_of_a_batched_loop(f):
    direction, slope = RANDOM.standard_normal(W.shape), lantern.grad(f)(W, U, X)
    high, low = (f(W + step * direction, U, X) for step in (1e-6, -1e-6))
    assert np.sum(slope * direction) == pytest.approx((high - low) / 2e-6, 1e-6)


@pytest.mark.parametrize("bad", [0, BATCH - 1, BATCH, BATCH + 7])
def test_an_error_ahead_waits_for_its_iteration(bad):
    def looks_up(w, x, chosen, out):
        for i in range(len(chosen)):
            out[i] = U @ np.tanh(w @ x[chosen[i]])

    chosen, (got, want) = np.arange(len(X)), np.zeros((2, len(X), len(W)))
    chosen[bad] = 2**40
    assert find(lowered(looks_up, W, X, chosen, got), "gemm")
    for function, out in (looks_up, want), (lantern.diff(looks_up), got):
        with pytest.raises(IndexError, match=str(2**40)):
            function(W, X, chosen, out)
    assert_same(got, want)


def test_a_result_that_overlaps_the_rows_is_seen():
    def shifts(w, x, out):
        for i in range(len(out)):
            out[i] = np.tanh(w @ x[i])

    got, want = X.copy(), X.copy()
    shifts(W, want, want[1:, :96])
    lantern.diff(shifts)(W, got, got[1:, :96])
    assert_same(got, want)


@pytest.mark.parametrize(("count", "batched"), [(MOST_CHECKS, 1), (MOST_CHECKS + 1, 0)])
def test_looking_ahead_nests_only_so_deep(count, batched):
    tests = tuple(lambda row, k=k: row[k] < 50 for k in range(count))

    def checks_each_row(w, x):
        total = 0.0
        for row in x:
            for test in tests:
                assert test(row)
            total += (w @ row).max()
        return total

    assert len(find(lowered(checks_each_row, W, X), "gemm")) == batched
    check_values(checks_each_row, (W, X))
