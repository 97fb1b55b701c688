"""What the gradient keeps of arrays that change: factorisations, stencils, and arrays that a recursion passes down."""

import math

import numpy as np
import pytest

import lantern
from lantern.compiler.ops.control import is_element_loop
from tests.compiler.structure import find, lowered, own_loops
from tests.oracle import check_gradients, raising

RNG = np.random.default_rng(0)


def matrix(n):
    return RNG.uniform(-1, 1, (n, n)) + n * np.eye(n)


def log_determinant(a):
    return sum(math.log(abs(a[k, k])) for k in range(len(a)))


def by_elements(a):
    n = len(a)
    for k in range(n):
        p = k
        for i in range(k + 1, n):
            p = i if abs(a[i, k]) > abs(a[p, k]) else p
        for j in range(n):
            a[k, j], a[p, j] = a[p, j], a[k, j]
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]
    return log_determinant(a)


def by_rows(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, k + 1 :] -= a[i, k] / a[k, k] * a[k, k + 1 :]
    return log_determinant(a)


def by_slices(a):
    for k in range(len(a)):
        a[k, k:] -= a[k, :k] @ a[:k, k:]
        a[k + 1 :, k] = (a[k + 1 :, k] - a[k + 1 :, :k] @ a[:k, k]) / a[k, k]
    return log_determinant(a)


def by_dot_products(a):
    for i in range(len(a)):
        for j in range(len(a)):
            total = a[i, j]
            for m in range(min(i, j)):
                total -= a[i, m] * a[m, j]
            a[i, j] = total / a[j, j] if j < i else total
    return log_determinant(a)


def saved_depths(block, depth=0):
    """For each thing that is saved, the loops around it and the axes that it has."""
    for op in block.ops:
        if op.primitive.name == "put":
            yield depth + len(getattr(op.operands[2].type, "shape", ()) and [n for n in op.operands[2].shape if n != 1])
        for inner in op.blocks:
            yield from saved_depths(inner, depth + (op.primitive.name == "loop" and not is_element_loop(op)))


@pytest.mark.parametrize("on_a_copy", [False, True])
@pytest.mark.parametrize("factorise", [by_elements, by_rows, by_slices, by_dot_products])
def test_a_factorisation_in_place_saves_a_square(factorise, on_a_copy):
    def f(a):
        return factorise(a.copy() if on_a_copy else a)

    assert max(saved_depths(lowered(lantern.grad(f), matrix(20)).body)) == 2
    check_gradients(
        f, (matrix(18)[::-1].copy() if factorise is by_elements else matrix(18),), (matrix(5),), (matrix(1),)
    )


@pytest.mark.parametrize("factorise", [by_elements, by_slices, by_dot_products])
def test_the_hessian_of_a_factorisation(factorise):
    compiled = lantern.diff(lambda a, v: lantern.grad(lambda b: np.sum(lantern.grad(factorise)(b) * v))(a))
    for n in 4, 5:
        a, v = matrix(n), matrix(n)
        inverse = np.linalg.inv(a)
        np.testing.assert_allclose(compiled(a, v), -(inverse @ v @ inverse).T, atol=1e-12)


def advect(u, rates, steps, stop):
    u, change = u.copy(), np.zeros(len(u))
    for _ in range(steps):
        for i in range(1, stop):
            change[i] = rates[i] * u[i - 1] ** 2 - u[i] * u[i + 1]
        u += 0.1 * change
    return np.sum(u**2)


def test_a_stencil_saves_each_element_once():
    u, rates = RNG.random((2, 30))
    inner = [op for op in own_loops(lowered(lantern.grad(advect), u, rates, 3, 29)) if not find(op, "loop")]
    assert not any(find(op, "put") for op in inner)
    check_gradients(advect, (u, rates, 3, 29), (u, rates, 3, 0), (u, rates, 2, 9), raising(IndexError, u, rates, 3, 30))


def expand(a):
    if len(a) == 1:
        return a[0, 0]
    minor, total = np.empty((len(a) - 1, len(a) - 1)), 0.0
    for j in range(len(a)):
        minor[:, :j], minor[:, j:] = a[1:, :j], a[1:, j + 1 :]
        total += (-1) ** j * a[0, j] * expand(minor)
    return total


def halve(x):
    if len(x) == 1:
        return x[0]
    x[::2] *= np.sin(x[0])
    return halve(x[: len(x) // 2]) * np.cos(halve(x[len(x) // 2 :]))


def from_two_arrays(x):
    return halve(x * x) + halve(x) + halve(np.ones(3))


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
@pytest.mark.parametrize(("f", "x"), [(expand, matrix(4)), (halve, RNG.random(7)), (from_two_arrays, RNG.random(5))])
def test_an_array_that_a_recursion_is_given_comes_with_its_shadow(f, x, backend, monkeypatch):
    monkeypatch.setenv("LANTERN_BACKEND", backend)
    assert not find(lowered(lantern.grad(f), x), "shadow")
    check_gradients(f, (x,))


def test_the_hessian_of_a_recursion_over_arrays():
    lantern.check_grads(expand, (matrix(3),), order=2)
