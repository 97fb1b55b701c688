"""Frequent scalar code is differentiated in halves and saves on the tape, and writes are undone where that pays."""

import numpy as np
import pytest

import lantern
from lantern.compiler.ir.types import has_count
from tests.compiler.structure import find, lowered, own_loops
from tests.oracle import check_gradients

X = np.linspace(0.3, 0.9, 6)
MATRIX = np.random.default_rng(0).uniform(-1, 1, (7, 7)) + 3 * np.eye(7)[::-1]


def worth(x, level):
    if level == 0:
        return x[0]
    return np.sin(x[level] * worth(x, level - 1)) + x[1] * worth(x, level - 1) ** 2


def routes(x, left):
    if len(left) == 0:
        return x[0]
    return sum(x[left[j]] * np.cos(routes(x, np.delete(left, j))) for j in range(len(left)))


def by_routes(x, count):
    return routes(x, np.arange(count))


def halvings(x, count):
    total = 0.0
    for i in range(count):
        y = 40 * x[i]
        while y > x[0]:
            y = y * x[1] + 0.01 * np.sin(y)
        total += y * y
    return total


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
@pytest.mark.parametrize("f", [worth, by_routes, halvings])
def test_frequent_scalar_code_takes_no_continuation(f, backend, monkeypatch):
    monkeypatch.setenv("LANTERN_BACKEND", backend)
    program = lowered(lantern.grad(f), X, 4)
    assert {op.attrs.in_halves for op in find(program, "function")} == {True}
    assert sum(has_count(op.result.type) for op in find(program, "table")) <= 1
    check_gradients(f, (X, 4), (X, 0))


@pytest.mark.parametrize("f", [worth, halvings])
def test_a_second_derivative_sees_no_tape(f):
    lantern.check_grads(lambda x: f(x, 3), (X,), order=2)


def test_a_gradient_in_a_loop_gives_its_tape_back_each_time():
    def descend(x, steps):
        for _ in range(steps):
            x = x - 0.01 * lantern.grad(worth)(x, 5)
        return x

    (loop,) = own_loops(lowered(descend, X, 3))
    assert find(loop, "rewind_tape")
    wanted = X
    for _ in range(3):
        wanted = wanted - 0.01 * lantern.grad(worth)(wanted, 5)
    np.testing.assert_allclose(lantern.diff(descend)(X, 3), wanted)


def test_a_tape_of_many_sections():
    def total(x, level):
        return x[0] * x[1] if level == 0 else (total(x, level - 1) + total(x, level - 1)) * x[2]

    np.testing.assert_allclose(lantern.grad(total)(np.array([2.0, 3.0, 0.5]), 18), [3, 2, 6 * 18 * 2])


def pivoted(matrix):
    a = matrix.copy()
    for k in range(len(a)):
        a[k:, k] -= a[k:, :k] @ a[:k, k]
        best = k + np.argmax(np.abs(a[k:, k]))
        if best != k:
            row = a[k].copy()
            a[k] = a[best]
            a[best] = row
        a[k + 1 :, k] /= a[k, k]
        a[k, k + 1 :] -= a[k, :k] @ a[:k, k + 1 :]
    return np.sum(np.log(np.abs(np.diag(a))))


def test_a_factorisation_in_place_saves_no_matrix():
    program = lowered(lantern.grad(pivoted), MATRIX)
    assert all(op.operands[2].rank < 2 for op in find(program, "put"))
    np.testing.assert_allclose(lantern.grad(pivoted)(MATRIX), np.linalg.inv(MATRIX).T)
    check_gradients(pivoted, (MATRIX,), (MATRIX[1:, :-1],))
    lantern.check_grads(pivoted, (MATRIX[3:, :4],), order=2)


def test_an_array_that_is_made_for_a_recursive_call_is_not_copied():
    (function,) = find(lowered(by_routes, X, 4), "function")
    assert len(find(function, "alloc")) == 1
