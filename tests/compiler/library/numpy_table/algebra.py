"""Products of tensors, sampled functions, and elementwise functions that are not ufuncs."""

import numpy as np

from tests.compiler.library.numpy_table import raises, refused, value_only

INPUTS = {
    "knots": lambda r, z: np.cumsum(r.uniform(0.2, 0.6, z.n)) - 1,
    "points": lambda r, z: r.normal(size=(z.n, 3)),
    "axle": lambda r, z: r.normal(size=3),
}


def write_through_einsum(S):
    np.einsum("ii->i", S)[:] *= 2
    return S + 1


ROWS = [
    lambda A, v, s: (np.clip(A, -s, v), A.clip(max=s), np.clip(s, 0, 0.1), np.clip(A, None, None)),
    lambda x, f32: (np.clip(x, -0.5, 0.5, out=x), np.clip(f32, 0, None)),
    value_only(lambda i8, u8, edges: (i8.clip(-500, 50), u8.clip(-1, 300), i8.clip(0.5, 9), np.clip(edges, 1, -1))),
    raises(lambda u8: np.clip(u8, 300, 400)),
    lambda A, s: (np.round(A), np.around(A * 99, -1), A.round(2), np.round(s, 1), A[0, 0].round(1), np.fix(A * 3)),
    value_only(
        lambda edges, f32, i8: (np.round(edges), f32.round(3), round(f32[0], 2), np.round(i8), np.round(i8 // 2, -1))
    ),
    lambda x, s: (np.sinc(x), np.sinc(x * 1e-2), np.sinc(s * 0), np.real(x), np.real(s)),
    lambda f32, ints: (np.sinc(f32), np.sinc(ints), np.nan_to_num(f32), np.nan_to_num(ints)),
    value_only(
        lambda edges, s: (np.nan_to_num(edges), np.nan_to_num(edges, nan=s, posinf=2, neginf=-s), np.nan_to_num(s))
    ),
    lambda x, p, ints: (*np.divmod(x, p), *divmod(ints, 4), *divmod(3, p)),
    lambda edges, s: (
        np.isclose(edges[:, None], edges + 1e-9),
        np.isclose(edges, edges, equal_nan=True),
        np.isclose(s, 1),
    ),
    lambda x, u8, f32: (np.allclose(x, x + 1e-3, atol=1e-2), np.allclose(u8, u8 + 1), np.allclose(f32, f32[0])),
    lambda x, v, A, edges: (
        np.array_equal(x, x),
        np.array_equal(x, v),
        np.array_equal(A, v),
        np.array_equal(edges, edges, True),
    ),
    lambda A, v, s, f32: (
        np.select([A > 0.5, v < 0], [A * A, v], s),
        np.select([f32 > 0], [f32]),
        np.select([s > 0], [1]),
    ),
    raises(lambda x: np.select([x], [x])),
    # Sampled functions
    lambda A, s: (np.diff(A), np.diff(A, 2, 0), np.diff(A, 0), np.diff(A, prepend=s, append=A)),
    lambda mask, u8, empty: (np.diff(mask), np.diff(u8), np.diff(empty)),
    raises(lambda s: np.diff(s)),
    lambda A, s, ints: (*np.gradient(A, s), np.gradient(ints)),
    lambda A, knots, x: (np.gradient(A, knots, axis=0), np.gradient(x, knots * 0 + np.arange(len(x)))),
    value_only(lambda edges, f32: (np.gradient(edges, np.arange(len(edges))), np.gradient(f32, 2))),
    raises(lambda x: np.gradient(x[:1])),
    lambda x: np.gradient(x, edge_order=2),
    lambda A, B, knots, s: (np.trapezoid(A, dx=s), np.trapezoid(A, knots, axis=0), np.trapezoid(A, B)),
    lambda ints, f32, empty: (np.trapezoid(ints), np.trapezoid(f32), np.trapezoid(empty)),
    lambda A, knots, y, s: (np.interp(A, knots, y), np.interp(s, knots, y), np.interp(y, knots, y, s, -1)),
    value_only(lambda edges: (np.interp(edges, [-1, 0, 0.7, 1], [np.inf, np.inf, 2, 3]), np.interp(edges, [0], [1]))),
    raises(lambda x, v: np.interp(x, x, v)),
    raises(lambda x, empty: np.interp(x, empty, empty)),
    lambda x, v: (np.convolve(x, v), np.convolve(v[1:], x, "same"), np.convolve(x, v, "valid")),
    lambda x, v: (np.correlate(x, v), np.correlate(v[1:], x, "same"), np.correlate(v, x, "full")),
    value_only(
        lambda i8, mask, edges: (np.convolve(i8, i8), np.convolve(mask, mask), np.convolve(edges[5:], edges[3:6:2]))
    ),
    raises(lambda x, empty: np.convolve(x, empty)),
    lambda v, A, s: (np.polyval(v, A), np.polyval([s, 2, 1], s)),
    lambda ints, f32, empty: (np.polyval(ints, 2), np.polyval(f32[:3], f32), np.polyval(empty, ints)),
    # Products
    lambda A, B, v, s: (np.outer(A, v), np.inner(A, B), np.inner(v, v), np.inner(s, v), np.vdot(A.T, B)),
    lambda A, B, v, i8: (np.vecdot(A, v), np.vecdot(A, B, axis=0), np.vecdot(i8, i8)),
    raises(lambda A, v: np.vecdot(A, v[:1])),
    raises(lambda x, v: np.inner(x, v)),
    lambda T, A, C: (
        np.tensordot(T, A),
        np.tensordot(T, C, ([2, 0], [0, 1])),
        np.tensordot(A, A),
        np.tensordot(C, C, 0),
    ),
    raises(lambda A: np.tensordot(A, A.T)),
    lambda A, C, v, s, mask: (np.kron(A.T, C), np.kron(v, C), np.kron(s, v), np.kron(mask, mask)),
    lambda points, axle: (
        np.cross(points, axle),
        np.cross(axle, [1, 2, 3]),
        np.cross(points.T, points[::-1].T, axis=0),
    ),
    raises(lambda x: np.cross(x, x)),
    refused(lambda x: np.cross(x[:2], x[2:4])),
    lambda A, C, v: (
        np.einsum("ij,jk", A, C),
        np.einsum("ij, j -> i", A, v),
        np.einsum("j,j", v, v),
        np.einsum("b,a", v, v),
    ),
    lambda S, T: (np.einsum("ii", S), np.einsum("ii->i", S), np.einsum("kji", T), np.einsum("i...->...", T)),
    lambda T, A: (np.einsum("bij,bkj->bki", T, T), np.einsum("...j,...j", T, A), np.einsum("bij,ij->b", T, A[:1])),
    lambda x, S, A, C, s: (
        np.einsum("i,ii,ij,jk,->k", x, S, A, C, s),
        np.einsum("ij,ik,j->k", A, A, A[0], optimize=True),
    ),
    lambda i8, mask, f32, empty: (
        np.einsum("i,i", i8, i8),
        np.einsum("i,j->j", mask, mask),
        np.einsum("i,j->i", f32, empty),
    ),
    write_through_einsum,
    raises(lambda A: np.einsum("ij,jk", A, A)),
    raises(lambda A: np.einsum("ii", A)),
    raises(lambda A: np.einsum("ij->k", A)),
    refused(lambda x: np.einsum("i,i", x, x, optimize=True)),
    refused(lambda A: np.einsum(A, [0, 1])),
]
