"""Under `np.errstate` set to raise, compiled code raises where NumPy does, and nowhere else."""

import contextvars
import math
import warnings

import numpy as np
import pytest
import scipy.special

import lantern
from lantern import nn
from tests.oracle import assert_same


def divide_in_place(x):
    x /= x
    return x


def narrowing_write(x):
    y = np.zeros(2, np.float32)
    y[0] = x[0]
    return y


def unused_result(x):
    np.log(x)
    return 1.0


def in_a_loop(x):
    total = np.float64(1)
    for _ in range(3):
        total = total * x[0]
    return total


def on_one_path(x):
    return 1 / x[0] if x[0] != 0 else x[1]


def in_a_list_that_changes(x):
    terms = [x[1]]
    terms.append(x[0])
    return np.prod(terms + terms)


def of_either_type(x):
    scale = x[0] if x[1] > x[0] else 2
    return 1 / scale


FUNCTIONS = [
    lambda x: 1 / x,
    lambda x: x[1] / x[0],
    lambda x: np.sqrt(x) + np.exp(x),
    lambda x: x - x,
    lambda x: np.where(x > 0, np.log(x), 0),
    lambda x: np.divide(1, x, out=np.zeros(2), where=x != 0),
    lambda x: (np.sinc(x), np.logaddexp(x, x), np.tanh(x)),
    lambda x: x.std(),
    lambda x: np.linalg.norm(x),
    lambda x: x @ x,
    lambda x: np.multiply.accumulate(np.tile(x, 2)),
    lambda x: x[x > 5].sum() / (x > 5).sum(),
    lambda x: x.astype(np.float32),
    lambda x: np.isfinite(x.astype(int)).all(),
    lambda x: 7 // (x > 0).astype(int),
    lambda x: (x > 0).astype(np.uint8)[0] - np.uint8(1),
    lambda x: (x > 0).astype(np.uint8) - np.uint8(1),
    lambda x: sum(each * each for each in x),
    lambda x: (scipy.special.expit(x), scipy.special.xlogy(x, x)),
    lambda x: (float(x[0]) * float(x[0]), math.hypot(x[0], x[0])),
    lambda x: x[1] + np.log(0.0) if x[0] == 0 else x[1],
    divide_in_place,
    narrowing_write,
    unused_result,
    in_a_loop,
    on_one_path,
    in_a_list_that_changes,
    of_either_type,
]
FIRST_ELEMENTS = [2.0, 0.0, -1.0, 1e200, 1e-200, np.inf, np.nan]


def outcome(function, first):
    with warnings.catch_warnings(action="ignore"):
        try:
            return function(np.array([first, 1.0]))
        except FloatingPointError as error:
            return str(error)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_errors_are_numpys(function):
    compiled = lantern.diff(function)
    with np.errstate(all="raise"):
        for first in FIRST_ELEMENTS:
            assert_same(outcome(compiled, first), outcome(function, first), f"the outcome for {first}")


def test_each_kind_of_error_is_set_apart_and_a_change_of_mode_takes_effect():
    def function(x):
        return np.sqrt(x) + 1 / x + x * x

    compiled = lantern.diff(function)
    for kind, failing in {"divide": 0.0, "invalid": -1.0, "over": 1e200, "under": 1e-200}.items():
        assert isinstance(outcome(compiled, failing), np.ndarray)
        with np.errstate(all="ignore", **{kind: "raise"}):
            raised = [first for first in FIRST_ELEMENTS if isinstance(outcome(compiled, first), str)]
        assert raised == [failing]


def test_modes_that_do_not_raise_need_no_other_version():
    compiled = lantern.diff(lambda x: 1 / x)
    compiled(np.zeros(1))
    with np.errstate(all="ignore"):
        assert compiled(np.zeros(1)) == np.inf
    assert compiled.cache_info().compiles == 1


def test_seterr_counts_in_its_own_context_only():
    compiled, strict = lantern.diff(lambda x: 1 / x), contextvars.Context()
    strict.run(np.seterr, divide="raise")
    with pytest.raises(FloatingPointError, match="divide by zero") as caught:
        strict.run(compiled, np.zeros(1))
    assert "1 / x" in caught.value.__notes__[0]
    assert compiled(np.zeros(1)) == np.inf


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
def test_the_function_is_checked_while_it_is_differentiated(backend):
    gradient = lantern.diff(lambda x: np.log(x).sum(), backend=backend).grad
    with np.errstate(all="raise"):
        assert_same(gradient(np.array([2.0, 4.0])), np.array([0.5, 0.25]))
        with pytest.raises(FloatingPointError, match="invalid value encountered in log"):
            gradient(np.array([2.0, -4.0]))


def test_parallel_loops_and_batches_are_checked():
    def parallel(x):
        y = np.empty_like(x)
        for i in lantern.prange(len(x)):
            y[i] = 1 / x[i]
        return y

    with np.errstate(all="raise"):
        for function in lantern.diff(parallel), lantern.vmap(lambda x: 1 / x):
            assert_same(function(np.array([2.0, 4.0])), np.array([0.5, 0.25]))
            with pytest.raises(FloatingPointError, match="divide by zero"):
                function(np.array([2.0, 0.0]))


def test_the_formula_of_a_layer_raises_nothing_but_a_function_that_it_calls_does():
    def layers(x):
        scores = nn.log_softmax(np.zeros((3, 1, 2), np.float32), -1)
        return nn.elu(x), nn.softmax(x, -1), nn.ctc_loss(scores, np.array([[1]]), np.array([3]), np.array([1]))

    x = np.array([100, -200], np.float32)
    want = lantern.diff(layers)(x)
    with np.errstate(all="raise"):
        assert_same(lantern.diff(layers)(x), want)
        with pytest.raises(FloatingPointError, match="invalid value encountered in log"):
            nn.Sequential(nn.Tanh(), lambda x: np.log(x))(x)


def test_seterr_reaches_the_process():
    def quiet_root(x, restores):
        before = np.seterr(invalid="ignore")
        if restores:
            np.seterr(**before)
        return np.sqrt(x), before, np.geterr()

    for restores in True, False:
        outcomes = []
        for f in quiet_root, lantern.diff(quiet_root):
            with np.errstate(all="warn"):
                outcomes.append((f(np.ones(2), restores), np.geterr()))
        assert_same(*outcomes)
