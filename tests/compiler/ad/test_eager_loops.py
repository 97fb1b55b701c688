"""A loop whose sums have known adjoints runs its backward pass iteration by iteration, and no other loop does."""

import math

import numpy as np
import pytest

import lantern
from tests.compiler.structure import find, optimised, own_loops
from tests.oracle import assert_same, check_gradients, raising

X = np.linspace(0.2, 1.1, 6)
ROWS = np.random.default_rng(0).normal(size=(7, 6))


def term(x, row):
    return np.sum(np.tanh(x * row) * x)


def summed(x, rows):
    total = 0.0
    for row in rows:
        total += term(x, row)
    return total


def mean_and_prior(x, rows):
    return np.sum(x**2) - summed(x, rows) / len(rows)


def scaled_by_a_parameter(x, rows):
    return summed(x, rows) / (2 * math.exp(x[0])) + x[0]


def starts_from_a_parameter(x, rows):
    total, unused = x[1] ** 2, 0.0
    for row in rows:
        if row[0] > 0:
            total -= term(x, row)
        unused += term(x, -row)
    return 3 * total


def stored_then_summed(x, rows):
    terms = np.full(len(rows) + 1, x[0] * x[1])
    for i in range(len(rows)):
        terms[i] = terms[i] * term(x, rows[i])
    return np.mean(terms)


def until_large(x, rows):
    total, i = 0.0, 0
    while i < len(rows) and rows[i, 0] < 1.3:
        total, i = total + term(x, rows[i]), i + 1
    return total


def depth(x, row, level):
    return x * row if level == 0 else np.tanh(depth(x, row, level - 1) * x)


def over_recursions(x, rows):
    return sum(depth(x, rows[i], i).sum() for i in range(len(rows)))


def with_scratch(x, rows):
    total, scratch = 0.0, np.empty(len(x))
    for row in rows:
        for j in range(len(x)):
            scratch[j] = x[j] * row[j]
        total += term(scratch, row)
    return total


def of_the_total(x, rows):
    return math.sin(summed(x, rows))


def feeds_back(x, rows):
    total = 0.0
    for row in rows:
        total += term(x, row) * math.cos(total)
    return total


def decays(x, rows):
    total = 0.0
    for row in rows:
        total = 0.5 * total + term(x, row)
    return total


def overwritten_later(x, rows):
    y = x * x
    total = summed(y, rows)
    y[0] = x[1]
    return total + y.sum()


def keeps_arrays(x, rows):
    total, kept = 0.0, []
    for row in rows:
        kept.append(x * row)
        total += term(kept[-1], row)
    return total + np.sum(kept[len(rows) // 2] ** 2)


def stored_then_squared(x, rows):
    terms = np.zeros(len(rows))
    for i in range(len(rows)):
        terms[i] = term(x, rows[i])
    return terms.sum() + terms[0] ** 2


def stale_scratch(x, rows):
    total, scratch = 0.0, np.zeros(len(x))
    for row in rows:
        for j in range(1, len(x)):
            scratch[j] = x[j] * row[j] + scratch[j - 1]
        scratch[0] = scratch[2]
        total += term(scratch, row)
    return total


def read_by_a_function(x, rows):
    terms = np.zeros(len(rows))

    def product(count):
        return 1.0 if count == 0 else terms[count - 1] * product(count - 1)

    first = product(len(rows) // 2)
    for i in range(len(rows)):
        terms[i] = term(x, rows[i])
    return first + terms.sum() + product(len(rows) // 2)


EAGER = [summed, mean_and_prior, scaled_by_a_parameter, starts_from_a_parameter, stored_then_summed, until_large]
EAGER += [over_recursions, with_scratch]
OTHERS = [of_the_total, feeds_back, decays, overwritten_later, keeps_arrays, stored_then_squared, stale_scratch]
OTHERS += [read_by_a_function]
MANY_ROWS = np.tile(ROWS, (6, 1))


@pytest.mark.parametrize("f", EAGER)
def test_one_loop_runs_forward_and_backward(f):
    program = optimised(lantern.value_and_grad(f), X, MANY_ROWS)
    (only,) = [op for op in own_loops(program) if op in program.body.ops]
    assert find(only, "write", add=True) and not [op for op in find(program, "table") if op in program.body.ops]


@pytest.mark.parametrize("f", EAGER + OTHERS)
def test_gradients(f):
    check_gradients(f, (X, ROWS), (X, ROWS[:5]), (X, ROWS[:1]))


@pytest.mark.parametrize("f", [mean_and_prior, stored_then_summed, over_recursions])
def test_second_derivatives(f):
    lantern.check_grads(lambda x: f(x, ROWS), (X,), order=2)


def test_a_seed_is_computed_ahead_of_the_check_that_guards_it():
    check_gradients(mean_and_prior, (X, ROWS), raising(ZeroDivisionError, X, ROWS[:0]))


@pytest.mark.parametrize("loop", [range, lantern.prange])
def test_a_sum_that_starts_as_a_python_float_and_becomes_a_float32(loop):
    def f(x, rows):
        total = 0.0
        for i in loop(len(rows)):
            total += term(x, rows[i])
        return total / 2

    x, rows = X.astype(np.float32), MANY_ROWS.astype(np.float32)
    assert len(find(optimised(lantern.value_and_grad(f), x, rows), "tanh")) == 1
    assert not find(optimised(lantern.value_and_grad(f), x, rows), "table") or loop is lantern.prange
    compiled = lantern.value_and_grad(f)
    for part in rows, rows[:3], rows[:0]:
        value, gradient = compiled(x, part)
        assert_same(value, f(x, part))
        assert_same(gradient, (lantern.grad(summed)(X, part.astype(float)) / 2).astype(np.float32))


def test_the_sum_of_a_vmap_is_not_replayed():
    def f(x, rows):
        return np.mean(lantern.vmap(lambda row: depth(x, row, int(row[0] > 0) + 1).sum())(rows))

    assert len(find(optimised(lantern.value_and_grad(f), X, ROWS), "parallel")) == 1
    check_gradients(f, (X, ROWS), (X, ROWS[:1]))


def test_an_array_with_a_row_for_each_iteration_is_not_made_again_for_each():
    def f(x):
        squares, total = np.zeros(x.shape), 0.0
        for i in range(len(x)):
            for j in range(x.shape[1]):
                squares[i, j] = x[i, j] ** 2
            for j in range(x.shape[1]):
                total += math.sin(squares[i, j])
        return total

    x = np.tile(ROWS, (6, 4))
    loops = own_loops(optimised(lantern.grad(f), x))
    assert not [op for each in loops for op in find(each, "alloc") if op.result.shape == x.shape]
    assert_same(lantern.grad(f)(x), 2 * x * np.cos(x**2))


def test_the_second_derivative_of_a_sum_over_a_list_of_views():
    def f(x):
        total, own, kept = 0.5, np.zeros(len(x)), []
        for i in range(len(x)):
            own[-i] += x[i] ** 2
            kept.append(own[i:])
        for item in kept:
            total += np.sum(item * item)
        return total

    lantern.check_grads(f, (np.linspace(0.1, 1, 9),), order=2)
