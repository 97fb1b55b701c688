"""Awkward sparse matrices, and the comparison of many expressions with SciPy in one compile."""

import copy

import numpy as np
import pytest
from scipy import sparse

import lantern
from tests.compiler.library.scipy.checks import natively
from tests.oracle import assert_same

thorough = pytest.mark.thorough
CLASSES = [
    sparse.csr_array,
    sparse.coo_matrix,
    *(pytest.param(cls, marks=thorough) for cls in (sparse.csc_array, sparse.coo_array)),
    *(pytest.param(cls, marks=thorough) for cls in (sparse.csr_matrix, sparse.csc_matrix)),
]
each_class = pytest.mark.parametrize("cls", CLASSES)


def matrix(cls, shape=(5, 4), seed=0, count=11, awkward=False, dtype=float, index=np.int32, zero=0):
    """An awkward one has duplicates, a stored zero and unsorted indices. Its second row is empty."""
    r = np.random.default_rng(seed)
    rows, columns = r.integers(0, shape[0], count), r.integers(0, shape[1], count)
    rows[rows == 1] = 0
    values = r.uniform(0.2, 0.9, count) * r.choice([-1, 1], count)
    values = (values if np.dtype(dtype).kind == "f" else 9 * values).astype(dtype)
    if not awkward:
        made = cls(sparse.coo_array((values, (rows.astype(index), columns.astype(index))), shape).tocsr())
    else:
        rows[-1], columns[-1], values[1] = rows[0], columns[0], zero
        if cls._format == "coo":
            return cls((values, (rows.astype(index), columns.astype(index))), shape)
        major, minor, lines = (rows, columns, shape[0]) if cls._format == "csr" else (columns, rows, shape[1])
        order = np.argsort(major, kind="stable")
        pointers = np.searchsorted(major[order], np.arange(lines + 1))
        made = cls((values[order], minor[order].astype(index), pointers.astype(index)), shape)
    return made


def assert_alike(got, want, where, is_stored_alike=True):
    if isinstance(want, tuple | list):
        assert type(got) is type(want) and len(got) == len(want), where
        for ours, theirs in zip(got, want, strict=True):
            assert_alike(ours, theirs, where, is_stored_alike)
    elif not sparse.issparse(want):
        assert_same(got, want, where)
    else:
        assert (type(got), got.shape) == (type(want), want.shape), f"{where} is {got!r}, not {want!r}"
        assert_same(got.toarray(), want.toarray(), where)
        assert got.nnz == want.nnz, f"{where} has {got.nnz} entries, not {want.nnz}"
        if want.format in ("csr", "csc"):
            got.check_format()
        if is_stored_alike and want.format != "dia":
            names = ("data", "coords") if want.format == "coo" else ("data", "indices", "indptr")
            assert_same([getattr(got, name) for name in names], [getattr(want, name) for name in names], where)


def check_values(functions, *calls, is_stored_alike=True):
    """SciPy sorts its operands in place, so each function gets its own."""
    compiled = lantern.diff(lambda given: [f(*arguments) for f, arguments in zip(functions, given, strict=True)])
    for call in calls:
        for function, got in zip(functions, compiled(tuple(copy.deepcopy(call) for _ in functions)), strict=True):
            want = natively(function, *copy.deepcopy(call))
            assert_alike(got, want, f"line {function.__code__.co_firstlineno}", is_stored_alike)


def weighted(result):
    dense = np.asarray(result.toarray() if sparse.issparse(result) else result)
    return np.sum(dense * np.cos(1.0 + np.arange(dense.size)).reshape(dense.shape))


def values_of(x):
    return x.data if sparse.issparse(x) else x


def slopes_by_differences(loss, arguments, step=1e-6):
    found = [np.zeros(values_of(x).shape) for x in arguments]
    for position, slopes in enumerate(found):
        for index in np.ndindex(slopes.shape):
            for sign in 1, -1:
                moved = copy.deepcopy(arguments)
                values_of(moved[position])[index] += sign * step
                slopes[index] += sign * natively(loss, moved) / (2 * step)
    return found


def check_gradients(functions, *calls):
    """With respect to the stored values and the dense arguments, each of which is a sparse matrix or an array."""

    def loss(arguments, chosen=functions):
        return sum([weighted(function(*[x.copy() for x in arguments])) for function in chosen])

    compiled = lantern.value_and_grad(loss)
    for call in calls:
        value, gradients = compiled(copy.deepcopy(call))
        assert value == pytest.approx(natively(loss, copy.deepcopy(call)), 1e-10)
        for x, gradient, expected in zip(call, gradients, slopes_by_differences(loss, call), strict=True):
            assert type(gradient) is type(x)
            lantern.trees.require_same_pattern(x, gradient)
            np.testing.assert_allclose(values_of(gradient), expected, 1e-5, 1e-6)


def check_curvature(functions, call):
    """The second derivative along a line, in forward over reverse mode and in reverse mode twice."""
    directions = [np.random.default_rng(1).uniform(-0.5, 0.5, values_of(x).shape) for x in call]

    def along(t):
        moved = [x.copy() for x in call]
        for x, direction in zip(moved, directions, strict=True):
            values_of(x)[...] += t * direction
        return sum([weighted(function(*moved)) for function in functions])

    step = 1e-3
    expected = np.dot([natively(along, n * step) for n in range(-2, 3)], [-1, 16, -30, 16, -1]) / (12 * step**2)
    assert lantern.jvp(lantern.grad(along), (0.0,), (1.0,))[1] == pytest.approx(expected, 1e-5, 1e-6)
    assert lantern.grad(lantern.grad(along))(0.0) == pytest.approx(expected, 1e-5, 1e-6)
