"""What the tables cannot see of `eig`, `roots`, `poly` and complex factorisations."""

import numpy as np
import pytest

import lantern
from tests.compiler.library.numpy_table.linalg import unsigned_eig
from tests.oracle import assert_same, check_gradients, check_values

R = np.random.default_rng(0)
REAL_SPECTRUM, ROTATING = np.array([[2, 1], [0.5, 3]]), np.array([[0, 1], [-2, 0.3]])


def normal(*shape):
    return R.normal(size=shape) + 1j * R.normal(size=shape)


def mixed(parts):
    total = 0.0
    for part in parts:
        total += np.sum(np.sin(np.real(part * (1 + 0.5j)) + 0.3))
    return total


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
def test_the_data_choose_the_dtype(backend):
    compiled = lantern.diff(lambda a: (unsigned_eig(a), np.linalg.eigvals(a)), backend=backend)
    for a in REAL_SPECTRUM, ROTATING, np.zeros((0, 0)), R.normal(size=(40, 40)), np.stack([REAL_SPECTRUM, ROTATING]):
        assert_same(compiled(a), (unsigned_eig(a), np.linalg.eigvals(a)))


def test_the_gradient_follows_the_choice():
    check_gradients(lambda a: mixed(np.linalg.eig(a)), (REAL_SPECTRUM,), (ROTATING,))


def test_zeros_among_the_coefficients():
    cases = [0, 0, 1, -3, 2, 0], [1, 0, 1, 0, 0], [0, 0], [], [3], [0, 2, 0, 0], [2, 1]
    check_values(lambda p: np.roots(p), *((np.array(p, dtype),) for dtype in (float, np.float32) for p in cases))


def test_a_root_at_zero_moves_with_the_last_coefficient():
    check_gradients(lambda p: mixed([np.roots(p)]), (np.array([1.0, -3, 2, 0]),))


def test_the_characteristic_polynomial_is_smooth_at_repeated_eigenvalues():
    check_gradients(lambda a: mixed([np.poly(a)]), (np.eye(3, k=1),), (np.eye(3),), (np.eye(3) + np.eye(3, k=1),))


def test_a_result_without_phases_has_a_gradient_where_vectors_start_with_zero():
    weights = normal(3, 3)

    def projected(a):
        v = np.linalg.eigh(a).eigenvectors[:, 1]
        return np.sum(np.outer(v, v.conj()) * weights).real

    check_gradients(projected, (np.array([[5, 0, 0], [0, 1, 0], [0, 1j, -2]]),))


def test_det_has_a_gradient_at_a_singular_complex_matrix():
    check_gradients(lambda a: mixed([np.linalg.det(a)]), (normal(3, 2) @ normal(2, 3),))


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
def test_large_and_empty_complex_matrices(dtype):
    def factors(a):
        root = np.linalg.cholesky(a + 99 * np.eye(len(a), dtype=dtype))
        systems = np.linalg.solve(a, a.real), np.linalg.slogdet(a), np.linalg.lstsq(a, a[:, :1])
        return root, systems, np.linalg.eigh(a), np.linalg.eig(a), np.linalg.svd(a), np.linalg.qr(a)

    check_values(factors, *((normal(n, n).astype(dtype),) for n in (40, 0, 1)))


def _thorough(function, a, id):
    return pytest.param(function, a, id=id, marks=pytest.mark.thorough)


@pytest.mark.parametrize(
    ("function", "a"),
    [
        pytest.param(unsigned_eig, R.normal(size=(5, 5)), id="eig"),
        pytest.param(lambda a: (np.linalg.solve(a, a[:, :2] ** 2),), normal(40, 40) + 9 * np.eye(40), id="solve"),
        pytest.param(lambda a: np.linalg.eigh(a), normal(3, 3), id="eigh"),
        _thorough(lambda a: (np.roots(a[0]), np.poly(a)), R.normal(size=(4, 4)), "polynomials"),
        _thorough(lambda a: (np.poly(a),), np.eye(3), "tied"),
        _thorough(lambda a: (np.linalg.cholesky(a),), normal(20, 20) + 30 * np.eye(20), "cholesky"),
        _thorough(lambda a: (*np.linalg.slogdet(a), np.linalg.det(a)), normal(3, 3), "det"),
        _thorough(lambda a: np.linalg.qr(a), normal(6, 5), "qr"),
        _thorough(lambda a: np.linalg.svd(a, False), normal(2, 7), "wide svd"),
        _thorough(lambda a: np.linalg.svd(a, False), normal(7, 2), "tall svd"),
        _thorough(lambda a: (np.linalg.pinv(a), np.linalg.norm(a, "nuc")), normal(3, 2), "pinv"),
    ],
)
def test_second_derivative(function, a):
    turns = np.arange(a.size).reshape(a.shape) ** 2
    direction = (np.exp(1j * turns) if np.iscomplexobj(a) else np.cos(turns)) / len(a)

    def along(t):
        return mixed(function(a + t * direction))

    slope, curvature = lantern.jvp(lantern.grad(along), (0.0,), (1.0,))
    values = [along(step * 1e-3) for step in range(-2, 3)]
    assert slope == pytest.approx(np.dot(values, [1, -8, 0, 8, -1]) / 12e-3, rel=1e-6)
    assert curvature == pytest.approx(np.dot(values, [-1, 16, -30, 16, -1]) / 12e-6, rel=1e-5)


def test_what_refuses_complex_numbers_does_so_only_when_they_come():
    def f(a):
        values = np.linalg.eigvals(a)
        return np.max(values) + np.maximum(values[0], 0.5) + np.median(values) + np.sum(np.clip(values, 0, 2.5))

    check_gradients(f, (REAL_SPECTRUM,))
    with pytest.raises(lantern.CompileError, match="`max` of complex numbers"):
        lantern.diff(f)(ROTATING)
