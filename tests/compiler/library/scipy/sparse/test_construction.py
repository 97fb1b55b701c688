"""Sparse matrices that compiled code builds."""

import numpy as np
import pytest
from scipy import sparse

from tests.compiler.library.scipy.checks import check_errors
from tests.compiler.library.scipy.sparse.checks import check_gradients, check_values, matrix, thorough

VALUES = np.array([1.0, -2.0, 0.0, 4.0, 0.5])
ROWS, COLUMNS = np.array([2, 0, 1, 2, 0]), np.array([1, 3, 1, 1, 0])

CONSTRUCTORS = [
    lambda v: sparse.coo_array((v, (ROWS, COLUMNS)), shape=(3, 5)),
    lambda v: sparse.csr_array((v, (ROWS, COLUMNS))),
    lambda v: sparse.csc_matrix((v, (ROWS, COLUMNS)), shape=(4, 4), dtype=np.float64),
    lambda v: sparse.csr_matrix((v, COLUMNS, [0, 2, 2, 5])),
    lambda v: sparse.csc_array((v, ROWS, np.array([0, 1, 4])), shape=(3, 2)),
    lambda v: sparse.csr_array(np.outer(v, v[:3])),
    lambda v: sparse.coo_matrix(v),
    lambda v: sparse.csc_array(sparse.coo_matrix((v, (ROWS, COLUMNS)))),
    lambda v: sparse.csr_array((2, 3)),
]
DIAGONALS = [
    lambda v: sparse.dia_array((np.stack([v, 2 * v]), [1, -2]), shape=(4, 5)),
    lambda v: sparse.dia_matrix(np.diag(v[:2], 1)),
    lambda v: sparse.diags_array(v),
    lambda v: sparse.diags_array([v[1:], v, v[2:]], offsets=[-1, 0, 2], format="csr"),
    lambda v: sparse.diags([v[0], -2.0, 1.0], [-1, 0, 1], shape=(4, 5)).T,
    lambda v: sparse.spdiags([v, 2 * v], [0, -1], 4, 4).tocsc(),
    lambda v: v[1] * sparse.eye_array(3, 4, k=1),
    lambda v: sparse.eye(3, format="coo") * v[0] + sparse.identity(3),
    lambda v: sparse.diags_array(v) @ matrix_at_hand @ sparse.diags_array(v[1:]),
    lambda v: sparse.diags_array([v[1:], v], offsets=[1, 0]) @ v,
    lambda v: v @ sparse.diags_array([v[1:], v], offsets=[1, 0]),
    lambda v: sparse.eye_array(5) - sparse.diags_array(v[1:], offsets=-1),
    lambda v: sparse.diags_array(v).power(2).sum(axis=0),
]
BLOCKS = [
    lambda a, b: sparse.vstack([a, b]),
    lambda a, b: sparse.hstack((a, a)),
    lambda a, b: sparse.hstack([b, a, np.ones((5, 1))], format="csr"),
    lambda a, b: sparse.block_array([[a, None], [b, a]]),
    lambda a, b: sparse.bmat([[b, b]], format="csc"),
    lambda a, b: sparse.block_diag([a, b.T]),
    lambda a, b: sparse.kron(a[:2], sparse.eye(3)),
    lambda a, b: sparse.kronsum(a[:2, :2], a[2:, 1:]),
    lambda a, b: sparse.tril(a),
    lambda a, b: sparse.triu(b, 1, format="csr"),
    lambda a, b: sparse.find(a)[2],
]
matrix_at_hand = matrix(sparse.csr_array)


def test_constructors():
    check_values(CONSTRUCTORS, (VALUES,))
    check_gradients(CONSTRUCTORS, (VALUES,))


def test_diagonals():
    check_values(DIAGONALS, (VALUES,), is_stored_alike=False)


@thorough
def test_gradients_of_diagonals():
    check_gradients(DIAGONALS, (VALUES,))


def test_blocks():
    check_values(BLOCKS, (matrix(sparse.csr_array, awkward=True), matrix(sparse.csc_matrix)), is_stored_alike=False)


@pytest.mark.parametrize("functions", [BLOCKS[2:4], pytest.param(BLOCKS, marks=thorough)])
def test_gradients_of_blocks(functions):
    check_gradients(functions, (matrix(sparse.csr_array), matrix(sparse.csc_matrix, awkward=True)))


def test_the_tests_of_class():
    def classes(a):
        by_format = (
            sparse.isspmatrix_csr(a),
            sparse.isspmatrix_csc(a),
            sparse.isspmatrix_coo(a),
            sparse.isspmatrix_dia(a),
        )
        return sparse.issparse(a), sparse.isspmatrix(a), by_format, isinstance(a, sparse.csr_matrix), np.shape(a)

    check_values([classes], (matrix(sparse.csr_matrix),), (matrix(sparse.csr_array),), (VALUES,))


def test_errors_are_scipys():
    functions = [
        lambda v: sparse.coo_array((v, (ROWS, COLUMNS)), shape=(2, 5)),
        lambda v: sparse.coo_array((v, (ROWS - 1, COLUMNS))),
        lambda v: sparse.csr_array((v[1:], (ROWS, COLUMNS))),
        lambda v: sparse.csr_array((v, COLUMNS, [1, 2, 5])),
        lambda v: sparse.csr_array((v, COLUMNS, [0, 2, 9])),
        lambda v: sparse.csr_array((v, COLUMNS, [0, 5]), shape=(3, 4)),
        lambda v: sparse.csc_array(v),
        lambda v: sparse.diags_array([v, v], offsets=[0, 0]),
        lambda v: sparse.diags_array([v, v[:2]], offsets=[0, 1]),
        lambda v: sparse.vstack([matrix_at_hand, matrix_at_hand.T]),
    ]
    check_errors(functions, VALUES)


def test_what_programs_do_with_the_dense_results_of_matrices():
    functions = [
        lambda a: sparse.spdiags(a.sum(axis=1).T, 0, 5, 5),
        lambda a: (np.squeeze(a.sum(1)), np.clip(a.sum(1), 0.1, None), np.nan_to_num(a.sum(0)), a.sum(1).getA1()),
        lambda a: (np.linalg.norm(a.todense()), np.diag(a.todense()), np.allclose(a.todense(), 0)),
        lambda a: (np.matrix(a.data) * np.asmatrix(a.data).T, (np.matrix([[2.0, 1], [0, 1]]) ** 2).I),
        lambda a: sparse.kron(a, sparse.eye(2)).toarray(),
        lambda a: a.real,
    ]
    check_values(functions, (matrix(sparse.csr_matrix),))
