"""Assignment to elements, and the formats that are made for it."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve

import lantern
from tests.compiler.library.scipy.checks import check_errors
from tests.compiler.library.scipy.sparse.checks import (
    check_curvature,
    check_gradients,
    check_values,
    matrix,
    thorough,
)

V = np.array([0.5, 0.0, -2.0, 1.5])
PICKS = np.array([3, 0, 3])
each_keyed = pytest.mark.parametrize(
    "cls",
    [
        sparse.lil_matrix,
        *(pytest.param(cls, marks=thorough) for cls in (sparse.lil_array, sparse.dok_matrix, sparse.dok_array)),
    ],
)


def elements(a, v):
    for n in range(4):
        a[n, -n] += v[n]
    a[0, 3] = 0
    return a


def lines(a, v):
    a[2, :] = 0
    a[1:, 1] = v
    a[PICKS, PICKS] = v[:3]
    return a


def blocks(a, v):
    a[np.ix_([0, 4], [1, 2])] += v.reshape(2, 2)
    a[1:3, :2] = a[3:, 2:]
    return a


@pytest.mark.parametrize("cls", [sparse.csr_array, pytest.param(sparse.csc_matrix, marks=thorough)])
def test_compressed_matrices_take_assignments(cls):
    check_values([elements, lines, blocks], (matrix(cls), V), is_stored_alike=False)
    check_gradients([elements, lines], (matrix(cls, awkward=True), V))


def test_an_assignment_keeps_the_derivatives_of_entries_that_cancelled():
    def f(a, b):
        found = a - b
        found[0, 0] = 7 * a[2, 2]
        return found

    check_gradients([f], (matrix(sparse.csr_array), matrix(sparse.csr_array)))


def test_an_assignment_reaches_the_caller():
    ours, theirs = matrix(sparse.csr_array), matrix(sparse.csr_array)
    assert lantern.diff(elements)(ours, V) is ours
    with pytest.warns(sparse.SparseEfficiencyWarning):
        elements(theirs, V)
    assert ours.nnz == theirs.nnz and np.array_equal(ours.toarray(), theirs.toarray())


@each_keyed
def test_keyed_matrices_take_assignments(cls):
    functions = [
        lambda a, v: elements(cls(a), v),
        lambda a, v: lines(cls(a.shape), v).tocsr(),
        lambda a, v: blocks(cls(a.toarray()), v).tocsc(),
    ]
    converted = [lambda a, v, f=f: f(a, v).tocsr() for f in functions]
    check_values(converted, (matrix(sparse.csr_array), V), is_stored_alike=cls._format == "lil")
    check_gradients(functions, (matrix(sparse.csr_array), V))


def scaled_in_place(k):
    alias = k
    k *= 3.0
    k /= 2.0
    k.setdiag([1.0, 0.0], 1)
    return alias


USES = [
    lambda k: (k, k.T, k.copy(), k.astype(np.float32), 2 * k, k / 4, -k, abs(k)),
    lambda k: (k.nnz, k.shape, k.format, k.dtype, k.sum(), k.sum(axis=0), k.diagonal(), sparse.issparse(k)),
    lambda k: (k @ V, k.T @ k, k + k, k - k.tocsr() * 2, k + np.ones((5, 4)), k != 0, k.toarray()),
    lambda k: (k[2, 1], k[1:4], k[PICKS][:, PICKS], k[np.ix_(PICKS, PICKS)], k[2, :].toarray(), k[:, 2].toarray()),
    lambda k: (k[PICKS, PICKS].toarray(), sparse.vstack([k, k]).tocsr(), k.reshape(2, 10)),
    scaled_in_place,
]


@each_keyed
@thorough
def test_keyed_matrices_are_used_like_the_others(cls):
    check_values([lambda a, use=use: use(cls(a)) for use in USES], (matrix(sparse.csr_array),), is_stored_alike=False)


def bar(stiffness):
    count = len(stiffness)
    k = sparse.lil_matrix((count + 1, count + 1))
    for n in range(count):
        ends = [n, n + 1]
        k[np.ix_(ends, ends)] += stiffness[n] * np.array([[1.0, -1.0], [-1.0, 1.0]])
    free = np.arange(1, count + 1)
    return spsolve(k[free, :][:, free].tocsr(), np.eye(1, count, count - 1)[0])[-1]


def test_finite_elements_are_assembled_in_time_that_grows_with_their_number():
    stiffness = np.linspace(1, 2, 50_000)
    value, gradient = lantern.value_and_grad(bar)(stiffness)
    assert value == pytest.approx(np.sum(1 / stiffness), 1e-6)
    np.testing.assert_allclose(gradient, -(stiffness**-2), 1e-5)


@thorough
def test_curvature_passes_through_assignments():
    check_curvature(
        [lambda a, v: elements(a.tolil(), v * v), lambda a, v: lines(a, v * v)], (matrix(sparse.csr_array), V)
    )


def put(format, key, value):
    sparse.eye_array(4, format=format)[key] = value


@pytest.mark.parametrize("format", ["csr", pytest.param("lil", marks=thorough)])
def test_bad_assignments_raise_scipys_errors(format):
    functions = [
        lambda v: put(format, (4, 0), 1.0),
        lambda v: put(format, (0, 0), v),
        lambda v: put(format, (slice(3), 0), v),
        lambda v: put(format, (PICKS + 1, PICKS), 1.0),
    ]
    check_errors(functions, V)


def test_a_keyed_matrix_has_no_tangent_and_no_gradient():
    for transformed in (
        lambda v: lantern.jvp(lambda v: sparse.diags_array(v).tolil(), (v,), (v,)),
        lambda v: lantern.jacobian(lambda v: sparse.diags_array(v).todok())(v),
        lantern.diff(lambda v: lantern.jvp(lambda v: sparse.diags_array(v).tolil(), (v,), (v,))[1].sum()),
        lantern.diff(lambda v: lantern.grad(lambda k: k.sum())(sparse.diags_array(v).tolil()).sum()),
        lantern.vmap(lambda v: sparse.diags_array(v * V).tolil()),
    ):
        with pytest.raises(lantern.CompileError, match="a transformation cannot look into a (lil|dok)_array"):
            transformed(V)


def with_diagonals(v):
    w = sparse.spdiags(v, 0, 4, 5)
    for k in range(-1, 2):
        w.setdiag(v * k, k)
    w.setdiag(3.0, 2)
    return w


def test_diagonals_are_set_in_their_own_format():
    check_values([with_diagonals], (V,))
    check_gradients([with_diagonals], (V,))


def test_every_keyed_class_can_be_made():
    def empty():
        return sparse.lil_array((2, 3)), sparse.dok_array((2, 3), dtype=int), sparse.dok_matrix((1, 1))

    def kinds():
        return sparse.isspmatrix_lil(sparse.lil_matrix((1, 1))), sparse.isspmatrix_dok(sparse.dok_array((1, 1)))

    check_values([empty, kinds], (), is_stored_alike=False)


def test_laplacians():
    functions = [
        lambda a: csgraph.laplacian(a),
        lambda a: csgraph.laplacian(a, normed=True, use_out_degree=True),
        lambda a: csgraph.laplacian(a.toarray(), True, symmetrized=True),
        lambda a: csgraph.laplacian(a.toarray(), return_diag=True)[1],
    ]
    links = abs(matrix(sparse.csr_array, (5, 5)))
    check_values(functions, (links,), is_stored_alike=False)
    check_gradients(functions, (links,))
