"""The calls of LAPACK: large, odd and stacked matrices, threads, both back ends, and derivatives by the factors."""

import numpy as np
import pytest
from numpy.linalg import LinAlgError

import lantern
from tests.oracle import assert_same, check_values, raising

R = np.random.default_rng(0)


def definite(*shape):
    a = R.normal(size=(*shape, shape[-1]))
    return a @ a.mT / shape[-1] + np.eye(shape[-1])


def of_square(a):
    systems = np.linalg.solve(a, a.mT * a), np.linalg.inv(a), np.linalg.slogdet(-a), np.linalg.cholesky(a)
    return systems, np.linalg.eigh(a), np.linalg.eigvalsh(a, "U")


def of_any(a):
    factors = np.linalg.svd(a), np.linalg.svd(a, False), np.linalg.qr(a), np.linalg.qr(a, "complete")
    return factors, np.linalg.svdvals(a), np.linalg.qr(a, "r"), np.linalg.pinv(a)


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
def test_stacks_of_all_sizes(backend):
    compiled = lantern.diff(lambda a, b: (of_square(a), of_any(b)), backend=backend)
    for count, m, n in (2, 40, 35), (9, 34, 70), (0, 40, 3), (2, 0, 3), (2, 3, 0), (1, 1, 1), (300, 3, 2):
        a, b = definite(count, m), R.normal(size=(count, n, m)).mT
        assert_same(compiled(a, b), (of_square(a), of_any(b)))


def test_least_squares_of_all_sizes():
    shapes = (50, 35, 2), (35, 50, 3), (4, 2, 0), (0, 2, 1), (3, 0, 2)
    calls = [(R.normal(size=(m, n)), R.normal(size=(m, count))) for m, n, count in shapes]
    misfits = (np.ones((3, 2)), np.ones((2, 1))), (np.full((3, 2), np.nan), np.ones((3, 1)))
    check_values(lambda a, b: np.linalg.lstsq(a, b), *calls, *(raising(LinAlgError, *each) for each in misfits))


def test_nothing_goes_through_python():
    def everything(a):
        return np.linalg.det(a) + np.sum(np.linalg.lstsq(a, a)[0]), of_square(a), of_any(a)

    text = lantern.source(lantern.grad(lambda a: everything(a)[0]), definite(40), stage="ir")
    assert "gesv(" in text and "send(" not in text


def test_threads_and_handlers():
    def spectra(stack):
        found = np.zeros(stack.shape[:2])
        for i in lantern.prange(len(stack)):
            try:
                found[i] = np.linalg.eigvalsh(np.linalg.cholesky(stack[i])) + np.linalg.solve(
                    stack[i], stack[i, 0] ** 2
                )
            except LinAlgError:
                found[i] = np.linalg.svdvals(stack[i])
        return found, lantern.vmap(np.linalg.qr)(stack).R

    stack = definite(12, 40) * np.resize([1, -1, 1, 0], 12)[:, None, None]
    found, triangles = lantern.diff(spectra)(stack)
    for a, values, r in zip(stack, found, triangles, strict=True):
        if a[0, 0] > 0:
            assert_same(values, np.linalg.eigvalsh(np.linalg.cholesky(a)) + np.linalg.solve(a, a[0] ** 2))
        else:
            assert_same(values, np.linalg.svdvals(a))
        assert_same(r, np.linalg.qr(a).R)


def test_an_infinity_ends_the_iterations():
    """NumPy may never return from these."""
    a = definite(4)
    a[0, 0] = np.inf
    assert all(np.isnan(part).all() for part in lantern.diff(lambda a: np.linalg.svd(a))(a))
    with pytest.raises(LinAlgError):
        lantern.diff(lambda a: np.linalg.lstsq(a, a[1]))(a)


def test_lapack_has_room_at_the_end_of_the_stack(monkeypatch):
    def descend(a, depth):
        return np.linalg.svd(a + depth).S[0] + descend(a, depth + 1) if depth >= 0 else 0.0

    monkeypatch.setenv("LANTERN_STACK_LIMIT", "65536")
    with pytest.raises(RecursionError):
        lantern.diff(descend)(definite(30), 0)


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda a: np.linalg.solve(np.roll(a, 1, -2), a[..., :3] ** 2), id="solve"),
        pytest.param(lambda a: np.linalg.cholesky(a), id="cholesky"),
        pytest.param(lambda a: np.linalg.qr(a[..., 1:]).Q, id="qr"),
    ],
)
def test_derivatives_by_substitution(function):
    def along(t, a, direction):
        return np.sum(np.sin(function(a + t * direction)))

    both = lantern.diff(lambda a, d: lantern.jvp(lambda t: lantern.grad(along)(t, a, d), (0.0,), (1.0,)))
    for n in 6, 40:
        a, direction = definite(2, n), R.normal(size=(2, n, n)) / n
        values = [along(step * 1e-2, a, direction) for step in range(-2, 3)]
        slope, curvature = both(a, direction)
        assert slope == pytest.approx(np.dot(values, [1, -8, 0, 8, -1]) / 12e-2, rel=1e-5)
        assert curvature == pytest.approx(np.dot(values, [-1, 16, -30, 16, -1]) / 12e-4, rel=1e-5)


def test_a_gradient_factors_once():
    text = lantern.source(lantern.grad(lambda a, b: np.linalg.solve(a, b)[0]), definite(40), np.ones(40), stage="ir")
    assert text.count("gesv(") == 1 and "getrs(" in text


def test_an_unused_solution_leaks_no_nan():
    def first(b, a):
        return np.sum(np.where(np.arange(2)[:, None, None] == 0, np.linalg.solve(a, b), 0))

    a = definite(2, 40) * np.array([1, np.nan])[:, None, None]
    slopes = lantern.grad(first)(np.ones((2, 40, 1)), a)
    assert_same(slopes[0, :, 0], np.linalg.solve(a[0].T, np.ones(40)))
    assert not slopes[1].any()


def test_sizes_beyond_32_bits_are_an_error():
    with pytest.raises(ValueError, match="too large for LAPACK"):
        lantern.diff(lambda a: np.linalg.svdvals(a))(np.zeros((2**31, 0)))
