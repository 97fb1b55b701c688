"""The methods and operators of sparse matrices, against SciPy and finite differences."""

import numpy as np
import pytest
from scipy import sparse

from tests.compiler.library.scipy.checks import check_errors
from tests.compiler.library.scipy.sparse.checks import (
    check_curvature,
    check_gradients,
    check_values,
    each_class,
    matrix,
    thorough,
)

DENSE = np.random.default_rng(5).uniform(0.5, 1.5, (5, 4))


def operands(cls, awkward=False, seed=0, **options):
    a, b = (matrix(cls, seed=seed + n, awkward=awkward, **options) for n in range(2))
    return a, b, DENSE.astype(a.dtype)


PRODUCTS = [
    lambda a, b, d: a @ d[0],
    lambda a, b, d: a @ d.T,
    lambda a, b, d: a.T @ d[:, 0],
    lambda a, b, d: d.T @ a,
    lambda a, b, d: d[:, 1] @ a,
    lambda a, b, d: a.dot(d[:1].T),
    lambda a, b, d: a @ b.T,
    lambda a, b, d: a.T @ b,
    lambda a, b, d: a.T @ b @ d[0],
]
SMOOTH = [
    lambda a, b, d: a + b,
    lambda a, b, d: a - b.tocsc(),
    lambda a, b, d: a.multiply(b),
    lambda a, b, d: a.multiply(d),
    lambda a, b, d: a.multiply(d[0]),
    lambda a, b, d: a.multiply(d[:, :1]),
    lambda a, b, d: a / d,
    lambda a, b, d: a + d,
    lambda a, b, d: d - a,
    lambda a, b, d: -(d[0, 0] * a / 3),
    lambda a, b, d: a.power(2),
    lambda a, b, d: np.sin(a),
    lambda a, b, d: a.sum(),
    lambda a, b, d: a.sum(axis=0),
    lambda a, b, d: np.mean(a, axis=1),
    lambda a, b, d: a.diagonal(-1),
    lambda a, b, d: a.tocsc(),
    lambda a, b, d: a.tocoo().tocsr(),
    lambda a, b, d: a.reshape(2, -1),
    lambda a, b, d: a.todense(),
]
KINKED = [
    lambda a, b, d: abs(a),
    lambda a, b, d: a.maximum(b),
    lambda a, b, d: a.minimum(0),
    lambda a, b, d: a.maximum(0.5),
    lambda a, b, d: a.minimum(d - 1),
    lambda a, b, d: a.max(),
    lambda a, b, d: a.max(axis=1),
    lambda a, b, d: a.min(axis=0),
    lambda a, b, d: a.max(axis=0, explicit=True),
]
DISCRETE = [
    lambda a, b, d: a != 0,
    lambda a, b, d: a > 0.3,
    lambda a, b, d: a == 0,
    lambda a, b, d: a < b,
    lambda a, b, d: a >= b,
    lambda a, b, d: a > d - 1,
    lambda a, b, d: (a.argmax(), a.argmin(axis=0), a.argmax(axis=1)),
    lambda a, b, d: (a.nnz, a.shape, a.ndim, a.dtype, a.format),
    lambda a, b, d: (a.count_nonzero(), a.nnz, a.data),
    lambda a, b, d: a.nonzero(),
    lambda a, b, d: a.astype(np.float32),
    lambda a, b, d: a.sign(),
    lambda a, b, d: a * b if isinstance(a, sparse.sparray) else a * b.T,
    lambda a, b, d: a * d[0],
    lambda a, b, d: (a.T @ a) ** 3,
]


@each_class
@pytest.mark.parametrize(
    "functions", [PRODUCTS, SMOOTH, KINKED, DISCRETE], ids=["products", "smooth", "kinked", "rest"]
)
def test_results_are_scipys(cls, functions):
    check_values(functions, operands(cls), operands(cls, awkward=True), operands(cls, count=2, seed=3))


@pytest.mark.parametrize("dtype", [np.int8, *(pytest.param(x, marks=thorough) for x in (np.float32, bool, np.uint64))])
def test_other_dtypes_and_wide_indices(dtype):
    functions = [
        *PRODUCTS[1:3],
        PRODUCTS[6],
        SMOOTH[0],
        *SMOOTH[2:4],
        SMOOTH[7],
        *SMOOTH[12:16],
        KINKED[6],
        DISCRETE[0],
    ]
    check_values(functions, operands(sparse.csr_array, awkward=True, dtype=dtype, index=np.int64))


@each_class
def test_gradients(cls):
    check_gradients([*PRODUCTS, *SMOOTH], operands(cls, awkward=True))


@pytest.mark.parametrize("cls", [sparse.csc_array, pytest.param(sparse.coo_matrix, marks=thorough)])
def test_gradients_of_extremes(cls):
    check_gradients(KINKED, operands(cls))


def test_second_derivatives():
    functions = [lambda a, b, d: (a @ b.T + a @ d.T @ b @ a.T) @ d, lambda a, b, d: (a.multiply(d) - b).power(3)]
    check_curvature(functions, operands(sparse.csr_array, awkward=True))


PARTS = [
    lambda a, i: a[1:4],
    lambda a, i: a[i],
    lambda a, i: a[-1, 1:],
    lambda a, i: a[:, i],
    lambda a, i: a[i:, 1:3],
    lambda a, i: a[::-2],
    lambda a, i: a[[3, 0, 0, -1]],
    lambda a, i: a[np.arange(5) != i],
    lambda a, i: a[:, [2, 0, 2]],
    lambda a, i: a[np.ix_([0, 2], [3, 1])],
    lambda a, i: a[[0, 2, 4, 0], [1, 3, 3, 0]],
    lambda a, i: a[0, i],
    lambda a, i: a[4:2],
    lambda a, i: sum([row.sum() * n for n, row in enumerate(a)]),
]


@pytest.mark.parametrize(
    "cls", [sparse.csr_array, *(pytest.param(x, marks=thorough) for x in (sparse.csc_array, sparse.csr_matrix))]
)
def test_indexing(cls):
    check_values(PARTS, (matrix(cls), 2), (matrix(cls, awkward=True), 1), is_stored_alike=False)


def test_gradients_of_parts():
    check_gradients([lambda a, part=part: part(a, 2) for part in PARTS[:12]], (matrix(sparse.csr_array, awkward=True),))


def test_arrays_with_one_axis():
    functions = [
        lambda v, a: (v @ a, a.T @ v, v @ v, v @ np.arange(5.0), np.ones((2, 5)) @ v),
        lambda v, a: (v + v, v * v, v * np.arange(5), v.sum(), v.max(), v.toarray(), v[2], v[1:], v.tocsr()),
    ]
    check_values(functions, (sparse.coo_array([1.0, 0, 2, 0, -3]), matrix(sparse.csr_array)), is_stored_alike=False)


def changed(a, d):
    b = a.copy()
    b.data **= 2
    b.data[b.data < 0.2] = 0
    b.eliminate_zeros()
    b *= 3
    b.setdiag(d[0])
    c = a.tocsr(copy=True)
    c.data = c.data * d[1, 1]
    c.sort_indices()
    d += a
    a /= 2
    a.sum_duplicates()
    return b, c, d, a, a.nnz


@each_class
def test_changes_in_place(cls):
    check_values([changed], (matrix(cls), DENSE), (matrix(cls, awkward=True), DENSE), is_stored_alike=False)


def normalised(a):
    degrees = np.array(abs(a).sum(1)).flatten()
    sums = a.sum(axis=0)
    inverse = np.power(sums, 2) / 3
    inverse[inverse > 0.1] = 0
    return degrees, sums.A1, inverse, sums * sums.T, sums[0, 1], sums.T[1:], (a.todense() - sums).max(1), a @ sums.T


def test_the_dense_results_of_matrices_are_matrices():
    check_values([normalised], (matrix(sparse.csr_matrix),))


def test_errors_are_scipys():
    functions = [
        lambda a, d: a @ d,
        lambda a, d: a @ a,
        lambda a, d: a @ 2,
        lambda a, d: a + 1,
        lambda a, d: a + a.T,
        lambda a, d: a + d.T,
        lambda a, d: a.multiply(d.T),
        lambda a, d: a.power(0),
        lambda a, d: a.sum(axis=2),
        lambda a, d: a[5],
        lambda a, d: a[[0, 7]],
        lambda a, d: len(a),
        lambda a, d: bool(a),
        lambda a, d: a.reshape(3, 3),
        lambda a, d: a.asformat("odd"),
        lambda a, d: a[:0].max(),
    ]
    check_errors(functions, matrix(sparse.csr_array), DENSE)
