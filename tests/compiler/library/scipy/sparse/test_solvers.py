"""`scipy.sparse.linalg`."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import linalg

import lantern
from lantern.compiler.boundary import superlu
from tests.compiler.library.scipy.checks import check_errors
from tests.compiler.library.scipy.sparse.checks import check_curvature, check_gradients, check_values, matrix, thorough

SIDES = np.random.default_rng(2).normal(size=(5, 2))
IDENTITY = sparse.eye_array(5)


def system(cls=sparse.csr_array, **options):
    return matrix(cls, (5, 5), count=14, **options), SIDES


def regular(a):
    return a + 2 * IDENTITY


def definite(a):
    return a.T @ a + IDENTITY


DIRECT = [
    lambda a, b: linalg.spsolve(regular(a), b[:, 0]),
    lambda a, b: linalg.spsolve(regular(a).tocsc(), b, permc_spec="NATURAL"),
    lambda a, b: linalg.splu(regular(a).tocsc(), options={"SymmetricMode": True}).solve(b, "T"),
    lambda a, b: linalg.factorized(regular(a).tocsc())(b[:, 1]),
]
ITERATIVE = [
    lambda a, b: linalg.cg(definite(a), b[:, 0], rtol=1e-13)[0],
    lambda a, b: linalg.cg(definite(a), b[:, 1], b[:, 0], rtol=1e-13, M=sparse.diags_array(b[:, 0] ** 2 + 1))[0],
    lambda a, b: linalg.cg(linalg.LinearOperator((5, 5), lambda v: a.T @ (a @ v) + v), b[:, 0], rtol=1e-13)[0],
]


@pytest.mark.parametrize("functions", [DIRECT, ITERATIVE], ids=["direct", "iterative"])
def test_solutions_and_gradients(functions):
    check_gradients(functions, system(awkward=True))


@pytest.mark.parametrize("function", [DIRECT[0], ITERATIVE[0], pytest.param(ITERATIVE[2], marks=thorough)])
def test_second_derivatives(function):
    check_curvature([function], system())


def test_values():
    outside = linalg.splu(regular(system()[0]).tocsc())
    jacobi = linalg.LinearOperator((5, 5), matvec=lambda v: v / 2)
    functions = [
        *DIRECT[:2],
        lambda a, b: linalg.spsolve(a, b[:, :1]),  # singular
        lambda a, b: linalg.spsolve(regular(a).astype(np.float32), b[:, 0].astype(np.float32)),
        lambda a, b: (outside.solve(b), outside.shape, outside.perm_c),
        lambda a, b: linalg.splu(regular(a).tocsc()).U.diagonal(),
        lambda a, b: linalg.cg(definite(a), b[:, 0], maxiter=2, M=jacobi),
        lambda a, b: linalg.cg(definite(a).toarray(), 0 * b[:, 0]),
        lambda a, b: linalg.aslinearoperator(a).matvec(b[:, 0]),
        lambda a, b: (linalg.norm(a), linalg.norm(a, 1), linalg.norm(a, axis=1), linalg.norm(a, np.inf, 0)),
        lambda a, b: linalg.matrix_power(a, 2),
    ]
    check_values(functions, system())


def test_the_derivative_of_cg_is_that_of_the_exact_solution():
    a, b = definite(system()[0]), SIDES[:, 0]
    gradient = lantern.grad(lambda b: linalg.cg(a, b, maxiter=1)[0][0] * 1e-200)
    for sides in b, 0 * b:
        np.testing.assert_allclose(gradient(sides), np.linalg.inv(a.toarray())[0] * 1e-200, 1e-8, 1e-210)


def test_one_factorisation_serves_a_loop_and_its_gradient(monkeypatch):
    def heat(a, b):
        factors, u = linalg.splu(regular(a).tocsc()), b[:, 0]
        for _ in range(20):
            u = factors.solve(u) + b[:, 1]
        return u

    check_gradients([heat], system())
    gradient, calls, real = lantern.grad(lambda a: heat(a, SIDES).sum()), [], superlu.arrays_of
    gradient(system()[0])
    monkeypatch.setattr(superlu, "arrays_of", lambda factors: calls.append(factors) or real(factors))
    gradient(system()[0])
    assert len(calls) == 1


def test_errors_are_scipys():
    functions = [
        lambda a, b: linalg.splu(a.tocsc()),
        lambda a, b: linalg.spsolve(a[:4], b[:4]),
        lambda a, b: linalg.spsolve(regular(a), b[:4]),
        lambda a, b: linalg.cg(a, b),
        lambda a, b: linalg.cg(a, b[:, 0], atol=-1),
    ]
    check_errors(functions, *system())


def test_the_derivative_of_cg_is_nan_where_the_adjoint_system_has_no_solution():
    laplacian = sparse.diags_array([-np.ones(4), [1.0, 2, 2, 2, 1], -np.ones(4)], offsets=[-1, 0, 1], format="csr")

    def first(p):
        return sparse.linalg.cg(laplacian, p - p.mean(), rtol=1e-12)[0][0]

    value, gradient = lantern.value_and_grad(first)(np.arange(5.0))
    assert value == pytest.approx(first(np.arange(5.0))) and np.isnan(gradient).all()
