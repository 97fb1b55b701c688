import numpy as np
import pytest
from scipy import linalg

import lantern
from tests.compiler.library.scipy.checks import check, check_errors, in_depth, natively
from tests.oracle import check_gradients, check_values


def operands(n, m):
    """A regular matrix, a positive definite one, and a tall one."""
    r = np.random.default_rng(n)
    root = r.normal(size=(n, n))
    return r.normal(size=(n, n)) + np.roll(np.eye(n), 1, 0) * 2, root @ root.T / n + np.eye(n), r.normal(size=(n, m))


def twins(S, P, B):
    solutions = linalg.solve(P, B[:, 0], assume_a="pos", transposed=True), linalg.inv(S), linalg.det(S)
    return *solutions, linalg.norm(B[0]), linalg.norm(B, 1), linalg.norm(B), linalg.norm(B, axis=0)


def least_squares(S, P, B):
    return linalg.pinv(B), *linalg.lstsq(B, S[0])


def triangles(S, P, B):
    factor = linalg.cho_factor(P)
    return factor[0], linalg.cho_solve(factor, B), linalg.solve_triangular(S, B[:, 0], "T", unit_diagonal=True)


def pivoted(S, P, B):
    factors = linalg.lu_factor(S)
    return *factors, linalg.lu_solve(factors, B), *linalg.lu(B)


def assembled(S, P, B):
    parts = linalg.block_diag(B, S[0], 2.0, [[1, 2]]), linalg.toeplitz(S[0], B[0]), linalg.toeplitz(P[0])
    return *parts, linalg.solve_banded((2, 1), S[:4], B)


def eigenpairs(S, P, B):
    return linalg.eigh(S, P, lower=False, subset_by_index=[1, 2])


def singular_and_orthogonal(S, P, B):
    return *linalg.svd(B, full_matrices=False), *linalg.qr(B, mode="economic")


def exponential(S, P, B):
    return (linalg.expm(np.stack([S / 4, 3 * (S - S.T) - P, np.triu(S) - 9 * np.eye(len(S))])),)


def root(S, P, B):
    return (linalg.sqrtm(P + S - S.T),)


def discrete_riccati(S, P, B):
    return (linalg.solve_discrete_are(S / 2, B, P + P.T, B.T @ B + np.eye(B.shape[1]), s=B / 9),)


def continuous_riccati(S, P, B):
    return (linalg.solve_continuous_are(S / 2, B, P + P.T, B.T @ B + np.eye(B.shape[1])),)


def lyapunov(S, P, B):
    m = B.shape[1]
    both = linalg.solve_continuous_lyapunov(S - 4 * P, S), linalg.solve_discrete_lyapunov(S, P)
    return *both, linalg.solve_sylvester(S, 4 * P[:m, :m], B)


def other_forms(S, P, B):
    solutions = linalg.lu_solve(linalg.lu_factor(S), B[:, 0], 1), linalg.cholesky(P, True)
    w, v = linalg.eigh(S)  # whose signs jump
    return *solutions, *linalg.lu(B.T, True), w, v * v[0], linalg.eigvalsh(P), linalg.svdvals(B)


@in_depth
@pytest.mark.parametrize(
    "function",
    [
        *(twins, triangles, pivoted, assembled, eigenpairs, exponential, root, discrete_riccati),
        *(
            pytest.param(each, marks=pytest.mark.thorough)
            for each in (least_squares, singular_and_orthogonal, continuous_riccati, lyapunov, other_forms)
        ),
    ],
)
def test_values_and_derivatives(function, deep):
    check(function, operands(5, 2), operands(6, 3), deep)


def test_options():
    def calls(S, P, B):
        return (
            linalg.solve(S, B, lower=True, assume_a="sym"),
            linalg.solve(S, B, assume_a="upper triangular", transposed=True),
            linalg.solve(S, B, assume_a="tridiagonal"),
            linalg.solve(2, B),
            linalg.cho_solve((P, True), B[:, 0]),
            linalg.lu(B, p_indices=True),
            linalg.eigh(P),
            linalg.eigvalsh(S, P),
            (linalg.svd(B), linalg.svd(B, compute_uv=False), linalg.qr(B), linalg.qr(B, mode="r")),
            (linalg.pinv(B * [1, 1e-3], atol=0.1, return_rank=True), linalg.lstsq(B, S[0]), linalg.lstsq(B.T, B[0])),
            (linalg.norm(B[0] * 1e200), linalg.norm(B[:0, 0]), linalg.expm(2), linalg.block_diag()),
            (linalg.solve_continuous_lyapunov(S, P), linalg.solve_discrete_lyapunov(S, P, "bilinear")),
            (linalg.solve_sylvester(S, P, S), linalg.solve_continuous_are(S, B, P, np.eye(2))),
        )

    check_values(calls, operands(5, 2))


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.int16, marks=pytest.mark.thorough)])
def test_dtypes(dtype):
    def calls(P):
        factors = linalg.cho_factor(P), linalg.lu_factor(P), linalg.eigh(P), linalg.sqrtm(P), linalg.toeplitz(P[0])
        return *factors, linalg.inv(P), linalg.det(P), linalg.solve(P, P), linalg.norm(P[0]), linalg.pinv(P)

    check_values(calls, (np.array([[4, 1], [1, 3]], dtype),))


def test_drivers_of_eigh():
    def calls(S, P, B):
        plain = [linalg.eigh(S, driver=each) for each in ("ev", "evd", "evr", "evx")]
        pairs = [linalg.eigh(S, P, driver=each) for each in ("gv", "gvd", "gvx")]
        return plain, pairs, linalg.eigh(S, subset_by_index=(1, len(S) - 2)), linalg.eigh(S[:0, :0]), linalg.lu(B.T)

    check_values(calls, operands(5, 2), operands(40, 35))


@pytest.mark.filterwarnings("ignore:Diagonal number")
def test_lu_has_a_gradient_where_only_its_last_pivot_is_zero():
    a = np.triu(operands(6, 2)[1])
    a[-1, -1] = 0
    check_gradients(lambda a: np.sum(np.sin(linalg.lu_factor(a)[0])), (a[3:, 3:],), (a,))


def test_hard_exponentials():
    compiled = lantern.diff(lambda a: linalg.expm(a))
    for a in (
        [[-1e9, 1], [0, -1]],
        [[-1e9, 0], [3, -1]],
        [[1, 1e8], [1e-9, -1]],
        [[-49, 24], [-64, 31]],
        [[0, 300], [-300, 0]],
        [[-np.inf, 0], [0, 1]],
        [[np.nan, 1], [1, 1]],
        [[0, 0], [0, 0]],
    ):
        np.testing.assert_allclose(compiled(a := np.array(a, float)), natively(linalg.expm, a), 1e-11)


def test_errors():
    check_errors(
        (
            lambda S, P, B: linalg.inv(S * np.inf),
            lambda S, P, B: linalg.inv(B),
            lambda S, P, B: linalg.inv(S * 0),
            lambda S, P, B: linalg.det(S[0]),
            lambda S, P, B: linalg.solve(S, B.T),
            lambda S, P, B: linalg.solve(0.0, B),
            lambda S, P, B: linalg.solve(S, B, assume_a="round"),
            lambda S, P, B: linalg.norm(S * np.nan),
            lambda S, P, B: linalg.cholesky(-P),
            lambda S, P, B: linalg.solve_triangular(np.triu(S, 1), B),
            lambda S, P, B: linalg.cho_solve((P, True), B.T),
            lambda S, P, B: linalg.solve_banded((1, 1), S, B),
            lambda S, P, B: linalg.solve_banded((1, 1), S[:3] * 0, B),
            lambda S, P, B: linalg.eigh(P, -P),
            lambda S, P, B: linalg.eigh(P, B),
            lambda S, P, B: linalg.eigh(P, driver="gv"),
            lambda S, P, B: linalg.eigh(P, subset_by_index=[1, 5]),
            lambda S, P, B: linalg.expm(B),
            lambda S, P, B: linalg.sqrtm(B),
            lambda S, P, B: linalg.solve_discrete_are(S, B, S, np.eye(2)),
        ),
        *operands(5, 2),
    )


def test_a_root_is_real_or_complex():
    cases = 4 * np.eye(2), np.diag([-1.0, 4]), np.diag([-1, 4]).astype(np.float32), np.eye(2, dtype=complex)
    check_values(lambda a: linalg.sqrtm(a), *((a,) for a in cases))
    check_gradients(lambda a: np.sum(np.abs(linalg.sqrtm(a) + 1j)), (np.array([[-1, 2], [0.5, 4]]),))


def complex_systems(S, P, B):
    z, h = S + 1j * P, P + 0.1j * S
    solutions = [linalg.solve(h, B, assume_a=each) for each in (None, "sym", "her", "pos")]
    return *solutions, linalg.inv(z), linalg.det(z / 2), linalg.cholesky(h)


def complex_factors(S, P, B):
    z = B + 1j * S[:, : B.shape[1]]
    return *linalg.svd(z, False), linalg.svdvals(z), *linalg.qr(z, mode="economic"), *linalg.qr(z, mode="r")


def complex_functions(S, P, B):
    return linalg.expm(S + 2j * P), linalg.expm(np.triu(S) * 3j), linalg.sqrtm(P + 1j * S), linalg.eigvals(S + 1j * P)


def complex_equations(S, P, B):
    z = S + 0.5j * S.T
    both = linalg.solve_continuous_lyapunov(z - 4 * P, P), linalg.solve_discrete_lyapunov(z, z)
    return *both, linalg.solve_discrete_lyapunov(z, P), linalg.solve_sylvester(z, 4 * P + z, S)


def complex_riccati(S, P, B):
    operands = S / 2 + 0.2j * S.T, B + 1j * B[::-1], P + P.T + 0.1j * (S - S.T), np.eye(B.shape[1])
    return linalg.solve_continuous_are(*operands), linalg.solve_discrete_are(*operands, s=B * 0.1j)


def general_eigenpairs(S, P, B):
    w, v = linalg.eig(S)  # whose signs hang on rounding
    return w, v * v[0], linalg.eigvals(S + P)


@in_depth
@pytest.mark.parametrize(
    "function",
    [
        *(complex_functions, general_eigenpairs),
        *(
            pytest.param(each, marks=pytest.mark.thorough)
            for each in (complex_systems, complex_factors, complex_equations, complex_riccati)
        ),
    ],
)
def test_complex_values_and_derivatives(function, deep):
    def blended(S, P, B):
        return tuple(np.real(x * (1 + 2j)) for x in function(S, P, B))

    check(blended, operands(5, 2), operands(6, 3), deep)


def test_dtypes_of_eig():
    def calls(a):
        w, v = linalg.eig(a)
        return w, v * v[:1], linalg.eig(a, right=False), linalg.eigvals(a, homogeneous_eigvals=True)

    S, P, _ = operands(5, 2)
    check_values(calls, (S,), (P,), (S[:0, :0],), (P.astype(np.float32),), ((S + 1j * P).astype(np.complex64),))


def written_through_ravel(a):
    factor = linalg.cholesky(a)
    factor.ravel()[0] = 0
    return factor


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: linalg.qr(a, pivoting=True), "`scipy.linalg.qr` with `pivoting=True`"),
        (lambda a: linalg.eigh(a[None]), "`scipy.linalg.eigh` with a stack"),
        (lambda a: linalg.solve_discrete_are(a, a, a, a, a), "with `e`"),
        (lambda a: linalg.eig(a, a), "`scipy.linalg.eig` with `b`"),
        (lambda a: linalg.eig(a, left=True), "with `left=True`"),
        (lambda a: linalg.solve_sylvester(a, a, 1j * a), "real coefficients beside complex operands"),
        (written_through_ravel, "depends on the memory layout"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(lantern.CompileError, match=message):
        lantern.diff(function)(np.eye(2))
