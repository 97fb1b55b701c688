"""Matrices outside compiled code, and what the plan of a program promises."""

import copy
import pickle
import time

import numpy as np
import pytest
import scipy.sparse

import lantern
from lantern.distributed.matrix import Matrix
from tests.distributed import sweep
from tests.distributed.programs import LOCAL, SPARSE
from tests.distributed.test_programs import data
from tests.distributed.workers import Dealt, check, on_workers

W, X, Y = data("dense")


def test_numpy_takes_a_matrix_outside_compiled_code():
    def eager(w, x, y):
        x -= x.mean(axis=0)
        x[3] = 7
        scores = np.exp(-abs(x)) @ w
        return (
            scores,
            x.T @ y,
            (2 * x + w).sum(0),
            np.max(y),
            (y > 9).any(),
            x[2:9, 1],
            np.shape(x),
            x.astype(np.float32),
        )

    check(eager, eager, W, X, Y, shares=(2, 3), most_gathered=64)
    sparse = Dealt(scipy.sparse.csr_array(X.whole * (X.whole > 0)))
    check(lambda x: (2 * x @ W, x.sum(axis=0)), lambda x: (2 * x @ W, x.sum(axis=0)), sparse, most_gathered=64)


def new_values(x):
    x.data = np.log1p(np.abs(x.data))


def fewer_entries(x):
    x.data[x.data > 1] = 0
    x.eliminate_zeros()
    x.data *= 2


def a_new_entry(x):
    x[3, 1], x[200, 0] = 7.0, 8.0


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("change", [new_values, fewer_entries, a_new_entry])
def test_a_sparse_matrix_keeps_the_arrays_that_a_call_gives_it(change):
    check(lantern.diff(change), change, data("sparse_products")[1])


def test_a_result_with_a_row_for_each_row_stays_split():
    for *_, (total, residual, moments) in on_workers(lantern.diff(LOCAL["least_squares"]), W, X, Y):
        assert (type(total), type(residual), type(moments)) == (np.float64, Matrix, np.ndarray)
        assert (residual.shape, residual.numWorkers) == ((257,), 3)


def test_a_value_and_its_gradients_take_one_exchange():
    both = lantern.value_and_grad(lambda w, b, x, y: np.mean((x @ w + b - y) ** 2) + w @ w, (0, 1))
    assert check(both, both, W, 0.5, X, Y) == 1


@pytest.mark.parametrize(
    ("name", "takes_turns"),
    [("loop_over_rows", False), ("grouped_sums", False), ("sparse_rows", False), ("stochastic_descent", True)],
)
def test_workers_take_turns_only_where_they_must(name, takes_turns):
    found = on_workers(
        lambda *given: {"": len(lantern.explain((LOCAL | SPARSE)[name], *given).split("take turns"))}, *data(name)
    )
    assert (found[0][0][""] > 1) == takes_turns


def test_a_loop_over_blocks_of_rows_exchanges_once():
    @lantern.diff
    def gram(x):
        total = np.zeros((4, 4))
        for start in range(0, len(x), 10):
            total += x[start : start + 10].T @ x[start : start + 10]
        return total

    assert check(gram, gram, X) == 1


def test_a_refusal_has_the_line_and_the_size():
    def median(y):
        doubled = 2 * y
        return np.median(doubled)

    with pytest.raises(lantern.CompileError, match=r"\(2,056 bytes\), and at most 2,055 bytes") as caught:
        on_workers(lantern.diff(median), Y, most_gathered=2055)
    assert caught.value.lineno == median.__code__.co_firstlineno + 2


def test_an_error_in_one_workers_rows_stops_all():
    @lantern.diff
    def inverses(y):
        total = 0.0
        for i in range(len(y) + 1):
            total += y[i]
        return total

    with pytest.raises(IndexError, match="index 257 is out of bounds for axis 0 with size 257"):
        on_workers(inverses, Y)


def test_a_python_integer_overflows_in_the_sum_of_the_workers_too():
    @lantern.diff
    def total(y):
        found = 0
        for each in y:
            found += int(each)
        return found

    with pytest.raises(OverflowError, match="64 bits"):
        on_workers(total, Dealt(np.full(2, 6 * 10**18)), shares=(1, 1))


def test_a_copy_stays_split_and_a_pickle_is_whole():
    def copies(x):
        own = copy.deepcopy(x)
        own += 1
        return own, pickle.loads(pickle.dumps(x))

    assert [type(x) for x in on_workers(copies, X)[0][3]] == [Matrix, np.ndarray]
    check(copies, copies, X)


def test_workers_agree_on_fresh_seeds_and_the_time():
    noisy = lantern.diff(lambda y: np.random.default_rng().random() + time.perf_counter() + y.sum())
    assert len({result for result, *_ in on_workers(noisy, Y)}) == 1


def test_a_rule_that_is_not_linear_sees_the_whole_adjoint():
    @lantern.custom_vjp
    def clipped(w):
        return w * 1.0

    clipped.defvjp(lambda w: (w * 1.0, None), lambda _, adjoint: (np.clip(adjoint, -20, 20),))
    gradient = lantern.grad(lambda w, x, y: np.sum((x @ clipped(w) - y) ** 2))
    assert 0 < np.sum(np.abs(gradient(W / 30, X.whole, Y.whole)) == 20) < 4
    check(gradient, gradient, W / 30, X, Y)


@pytest.mark.parametrize("name", ["masks", "running_sums", "sparse_products"])
def test_the_llvm_back_end_runs_them_too(name, monkeypatch):
    monkeypatch.setenv("LANTERN_BACKEND", "llvm")
    gradient = lantern.grad(lambda *given: (LOCAL | SPARSE)[name](*given)[0])
    check(gradient, gradient, *data(name))


@pytest.mark.parametrize(("suite", "seeds"), [("table", range(0, 1200, 60)), ("random", range(4)), ("nests", range(3))])
def test_other_suites_agree_on_split_arrays(suite, seeds):
    compared = [sweep.compare(*case) for case in sweep.SUITES[suite](seeds)]
    assert sum(compared) > 0.6 * len(seeds)
