import numpy as np

from tests.compiler.library.numpy_table import raises, refused, value_only

INPUTS = {
    "stack": lambda r, z: r.normal(size=(z.k, z.m, z.m)) + z.m * np.eye(z.m),
    "singular": lambda r, z: np.ones((z.m, z.m)),
    "single": lambda r, z: (r.normal(size=(z.m, z.m)) + 4 * np.eye(z.m)).astype(np.float32),
    "almost_square": lambda r, z: r.normal(size=(z.m, z.m + 1)),
}


def unsigned_eig(stack):
    """Rounding decides the signs of the vectors, also from one build of LAPACK to another."""
    w, v = np.linalg.eig(stack)
    return w, v * v[..., :1, :]


ROWS = [
    lambda x: (np.linalg.norm(x), np.linalg.norm(x, 1), np.linalg.norm(x, 3), np.linalg.norm(x, -np.inf)),
    lambda A: (np.linalg.norm(A, np.inf, 0), np.linalg.norm(A, 0, 1, True), np.linalg.vector_norm(A, ord=1.5)),
    lambda T: (np.linalg.norm(T, 1, (2, 0), True), np.linalg.norm(T, -np.inf, (1, 2)), np.linalg.matrix_norm(T)),
    lambda A: (np.linalg.norm(A, 2), np.linalg.norm(A, "nuc")),
    value_only(lambda f32, ints, empty: (np.linalg.norm(f32, 3), np.linalg.norm(ints), np.linalg.norm(empty))),
    lambda S, x: np.linalg.solve(S, x),
    lambda stack, C: np.linalg.solve(stack, C),
    value_only(lambda S, T: np.linalg.solve(S, T)),
    lambda stack: np.linalg.inv(stack),
    lambda stack: np.linalg.det(stack / 3),
    lambda S: np.linalg.slogdet(-S),
    lambda SPD: np.linalg.cholesky(SPD),
    value_only(lambda stack: np.linalg.cholesky(stack @ stack.mT, upper=True)),
    lambda stack: np.linalg.eigh(stack),
    lambda S: np.linalg.eigvalsh(S, "U"),
    lambda T: np.linalg.qr(T),
    lambda almost_square: np.linalg.qr(almost_square, "r"),
    value_only(lambda A: np.linalg.qr(A, "complete")),
    lambda T: np.linalg.svd(T, full_matrices=False),
    value_only(lambda A: (np.linalg.svd(A), np.linalg.svd(A, compute_uv=False), np.linalg.svdvals(A.T))),
    lambda S, k: np.linalg.matrix_power(S / len(S), k + 2),
    value_only(lambda S: (np.linalg.matrix_power(S, 0), np.linalg.matrix_power(S, 1), np.linalg.matrix_power(S, -2))),
    lambda A: np.linalg.pinv(A),
    lambda A, x: np.linalg.lstsq(A, x),
    value_only(lambda singular, C: (np.linalg.lstsq(singular, C), np.linalg.pinv(singular, 1e-9))),
    value_only(lambda single: (np.linalg.inv(single), np.linalg.slogdet(single), np.linalg.eigh(single))),
    unsigned_eig,
    lambda SPD: unsigned_eig(SPD * np.arange(1, len(SPD) + 1)),
    lambda S: np.linalg.eigvals(S),
    lambda x: (np.roots(x), np.poly(x)),
    lambda S: np.poly(S / len(S)),
    value_only(lambda single: (unsigned_eig(single), np.linalg.eigvals(single + single.T), np.poly(single))),
    value_only(lambda f32, ints, empty: (np.roots(f32), np.poly(f32), np.roots(ints), np.poly(ints), np.poly(empty))),
    raises(lambda S: np.linalg.eigvals(S * np.inf)),
    raises(lambda A: np.linalg.eig(A)),
    raises(lambda A: np.roots(A)),
    raises(lambda A: np.poly(A)),
    raises(lambda singular: np.linalg.inv(singular)),
    raises(lambda singular: np.linalg.cholesky(singular)),
    raises(lambda A: np.linalg.det(A)),
    raises(lambda x: np.linalg.qr(x)),
    raises(lambda S, v: np.linalg.solve(S, v)),
    raises(lambda S: np.linalg.eigh(S, "X")),
    raises(lambda A: np.linalg.svd(A * np.nan)),
    raises(lambda S, s: np.linalg.matrix_power(S, s)),
    raises(lambda x: np.linalg.norm(x, "fro")),
    raises(lambda A: np.linalg.norm(A, 3)),
    raises(lambda T: np.linalg.norm(T, 2)),
    refused(lambda A: np.linalg.qr(A, "raw")),
    refused(lambda S: np.linalg.svd(S, hermitian=True)),
]
