"""Proved checks, dead code, hoisting, and what a backward pass saves."""

import math

import numpy as np

import lantern
from tests.compiler.structure import checks, find, lowered, optimised, own_loops
from tests.oracle import check_gradients, check_values, raising

X = np.linspace(0.1, 0.9, 9)


def test_indices_within_the_limits_of_a_loop_are_not_checked():
    def slopes(x):
        total = 0.0
        for i in range(1, len(x) - 1):
            total += x[i + 1] * x[i - 1]
        return total

    program = optimised(slopes, X)
    assert not checks(program, IndexError) and not checks(program, OverflowError)
    check_gradients(slopes, (X,), (X[:2],), (X[:5],))


def test_an_index_that_may_be_outside_is_still_checked():
    def overrun(x, n):
        for i in range(n):
            x[i + 1] += x[i]

    assert checks(optimised(overrun, X, 3), IndexError)
    check_values(overrun, (X, 8), raising(IndexError, X, 9), (X[:3], 2), raising(IndexError, X[:3], 2**63 - 1))


def test_repeats_are_shared():
    def twice(x):
        return np.tanh(x).sum() + np.tanh(x).max()

    assert len(find(optimised(twice, X), "tanh")) == 1


def test_what_nothing_reads_is_removed_but_its_checks_stay():
    def wasteful(x, n):
        scratch, unused = np.zeros(9), 0.0
        for i in range(n):
            scratch[i] = np.sin(x[0])
            unused += np.cos(x[0])
        return x[0]

    program = lowered(wasteful, X, 3)
    assert not find(program, "sin") and not find(program, "cos") and not find(program, "alloc")
    check_values(wasteful, (X, 9), raising(IndexError, X, 10))


def test_an_overwritten_store_stays_if_another_index_may_have_read_it():
    def peek(x, i):
        x[1] = x[i] + 5.0  # so that no check of the index is left between the stores
        seen = x[i]
        x[1] = 7.0
        return seen

    check_values(peek, (np.zeros(30), 1), (np.zeros(30), 2))


def test_invariant_work_leaves_the_loop():
    def decay(x, n):
        y = np.ones(9)
        for _ in range(n):
            y = y * np.exp(-x) + 1.0
        return y.sum()

    program = optimised(lantern.grad(decay), X, 3)
    assert len(find(program, "exp")) == 1
    assert not any(find(op, "exp") for op in own_loops(program))
    check_gradients(decay, (X, 3), (X, 0))


def test_work_on_what_the_loop_writes_stays_in_it():
    def feedback(x, n):
        y = x.copy()
        for _ in range(n):
            y[0] = np.exp(-y).sum()
        return y[0]

    (loop,) = own_loops(optimised(feedback, X, 3))
    assert find(loop, "exp")
    check_gradients(feedback, (X, 3))


def test_a_hoisted_product_leaks_no_nan_from_a_loop_that_never_runs():
    def repeated(a, b, n):
        total = a.sum()
        for _ in range(n):
            total += (a @ b).sum()
        return total

    np.testing.assert_array_equal(lantern.grad(repeated)(np.ones((2, 2)), np.full((2, 2), np.inf), 0), np.ones((2, 2)))


def test_a_linear_loop_saves_nothing():
    def smooth(x, n):
        y = x[0]
        for _ in range(n):
            y = 0.5 * y + x[1]
        return y

    assert not find(lowered(lantern.grad(smooth), X, 3), "put")
    check_gradients(smooth, (X, 3))


def test_a_loop_saves_what_is_costly_and_recomputes_the_rest():
    def iterate(y, n):
        for _ in range(n):
            shifted = y + 1.0
            y = math.tanh(shifted * shifted * y)
        return y

    forward, backward = own_loops(lowered(lantern.grad(iterate), 0.5, 3))
    assert len(find(forward, "put")) == 2 and not find(backward, "tanh")
    check_gradients(iterate, (0.5, 3))


def test_an_open_loop_saves_chunks_in_its_frames_and_fuses_its_sums():
    def spring(x):
        v, t = 0.0, 0.0
        while t < 1.0:
            v -= 0.1 * x * x * x
            x += 0.1 * v
            t += 0.1
        return x

    program = lowered(lantern.grad(spring), 0.5)
    assert find(program, "table", for_chunk=True, in_frame=True) and find(program, "chain_add")
    check_gradients(spring, (0.5,))
