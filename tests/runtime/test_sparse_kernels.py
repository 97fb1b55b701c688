"""The kernels for sparse matrices and symmetric products, on every width of vector and several numbers of threads."""

import numpy as np
import pytest
from scipy import sparse

import lantern
from lantern import _runtime, settings


@lantern.diff
def products(a, right, left):
    listed = sparse.coo_array((a.data[::-1], (a.tocoo().row[::-1], a.indices[::-1])), a.shape)
    return a @ right, a.T @ left, listed @ right, a.multiply(left @ right.T).data, (a @ a[:40].T + a[:, :40]).toarray()


@lantern.diff
def gram(x):
    return x.T @ x, x[:90] @ x[:90].T


@pytest.fixture
def everywhere():
    """Calls a function in each setting, and gives its results at each width, having compared those on other threads."""

    def results(function, *arguments):
        for width in 16, 32, 64:
            _runtime.limit_vector_bytes(width)
            found = []
            for threads in 1, 2, 5:
                lantern.set_num_threads(threads)
                found.append(function(*arguments))
            for other in found[1:]:
                assert all(np.array_equal(a, b) for a, b in zip(found[0], other, strict=True))
            yield found[0]

    threads = settings.num_threads()
    yield results
    lantern.set_num_threads(threads)
    _runtime.limit_vector_bytes(64)


@pytest.mark.parametrize(("dtype", "index"), [(np.float32, np.int32), (np.float64, np.int64)])
def test_products(everywhere, dtype, index):
    r = np.random.default_rng(0)
    for shape, entries, width in (
        ((3000, 50), 90_000, 1),
        ((2000, 1500), 70_000, 7),
        ((1100, 1200), 9000, 93),
        ((50, 41), 0, 2),
    ):
        rows = (shape[0] * r.random(entries) ** 3).astype(index)  # some are long, and some empty
        a = sparse.csr_array(
            (r.normal(size=entries).astype(dtype), (rows, r.integers(0, shape[1], entries, index))), shape
        )
        left, right = (r.normal(size=(size, width)).astype(dtype) for size in shape)
        wide = products.__wrapped__(a.astype(float), right.astype(float), left.astype(float))
        for found in everywhere(products, a, right, left):
            for got, want in zip(found, wide, strict=True):
                assert got.dtype == dtype
                np.testing.assert_allclose(got, want, 0, 30 * np.finfo(dtype).eps * np.abs(want).max(initial=0))


def test_zero_wins_in_a_derivative():
    a = sparse.csr_array(np.array([[1.0, np.inf], [2.0, 0.0]]))
    slopes, slope = lantern.grad(lambda a, x: (a @ x)[1], (0, 1))(a, np.array([3.0, np.inf]))
    assert slopes.data.tolist() == [0, 0, 3] and slope.tolist() == [2, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_matrix_times_its_transpose(everywhere, dtype):
    for shape in (9000, 25), (700, 301), (100, 3):
        x = np.random.default_rng(0).normal(size=shape).astype(dtype)
        for found in everywhere(gram, x):
            for got, want in zip(found, gram.__wrapped__(x.astype(float)), strict=True):
                np.testing.assert_allclose(got, want, 0, 30 * np.finfo(dtype).eps * want.max())
                assert np.array_equal(got, got.T)
