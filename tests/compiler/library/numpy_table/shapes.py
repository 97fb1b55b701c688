"""Patterned arrays, views of axes, joining and splitting, repeating, padding, and taking and putting elements."""

import numpy as np

from tests.compiler.library.numpy_table import raises, refused, value_only

INPUTS = {"order": lambda r, z: r.integers(-z.m, z.m, (z.n, 2))}


def history(x, n):
    states = [x]
    for _ in range(n):
        states.append(np.sin(states[-1]))
    return states


def ragged(x, n):
    return [x[:count] for count in range(n)]


def ints_then_floats(ints, x, n):
    return [ints if step < 5 else x for step in range(n)]


def filled(A, s, ints):
    A[1:].fill(s)
    ints.fill(2.7)
    return A


def diagonals_filled(A, S, B, s, C):
    np.fill_diagonal(A, s)
    np.fill_diagonal(S, C[0])
    np.fill_diagonal(B.T, [1, 2])
    cube = np.zeros((3, 3, 3))
    np.fill_diagonal(cube, s)
    return A, S, B, cube


def copied_to(A, v, x, y, mask, u8):
    np.copyto(A, v)
    np.copyto(x, y, where=mask)
    np.copyto(u8, 7)
    np.copyto(y, y[::-1])
    return A, x, y


def put_along(A, B, order, s):
    np.put_along_axis(A, order, B[:, :2], 1)
    np.put_along_axis(B, order[:, :1], s, axis=-1)
    return A, B


def written_through_views(A, s):
    np.flip(A, 0)[0] *= s
    np.split(A, 2)[1][0] += A[0]
    np.expand_dims(A, 1).swapaxes(0, 2)[0, 0, 1] = s
    return A


def written_after_broadcast(A, v):
    np.broadcast_arrays(A, v)[1][0] = 0.0


def reshaped_like_numpy(A, B):
    joined = np.concatenate((A, B))
    joined.reshape(-1)[0] = 0.0
    return joined


def reshaped_unlike_numpy(fortran):
    joined = np.concatenate((fortran, fortran))
    joined.reshape(-1)[0] = 0.0
    return joined


def padded(mode):
    return lambda x, A, n: (np.pad(x, (2 * n + 1, 1), mode), np.pad(A, ((1, 2), (7, 0)), mode), np.pad(x[:1], 2, mode))


GRIDS = [
    lambda n, m: (np.eye(n), np.eye(n, m, -1, int), np.eye(2, k=m), np.identity(n), np.identity(2, bool)),
    lambda s, t, n: (np.linspace(s, t, n), np.linspace(0, s, 5, endpoint=False), np.linspace(0, 1)),
    lambda s, n: (np.linspace(s, 2, 1), np.linspace(s, 2, 0), *np.linspace(s, 2, n, retstep=True)),
    lambda x, y, k: (np.linspace(x, y, k), np.linspace(0, y, 3, axis=1)),
    value_only(lambda f32, n: (np.linspace(f32[0], 1, n), np.linspace(-7, 7, n, dtype=int))),
    value_only(lambda s, k: np.linspace(s, 1, k - 1, retstep=True)),
    lambda s, t, n: (np.logspace(s, t, n), np.logspace(0, s, 3, False, base=t)),
    lambda p, s: np.logspace(s, 1, 3, base=p),
    lambda s, p, n: (np.geomspace(s, 100, n), np.geomspace(-p, -2, 3, endpoint=False)),
    value_only(lambda f32: (np.geomspace(abs(f32[0]), f32[1] ** 2, 3), np.geomspace(1, 9, 3, dtype=np.float32))),
    lambda x, v: (*np.meshgrid(x, v), *np.meshgrid(x)),
    lambda x, ints, C: (*np.meshgrid(x, ints, C, indexing="ij"), *np.meshgrid(x, C, 1.0, sparse=True)),
    lambda n, m: (np.indices((n, m)), np.indices([2], np.float32)),
    lambda x, A, k: (np.diag(x), np.diag(x, -k), np.diag(A), np.diag(A, 1), np.diagflat(A[:2], 1)),
    lambda A, T, k: (A.diagonal(-k), np.diagonal(T, 1, 2, 0), np.diagonal(A, 50)),
    lambda S, T, i8: (np.trace(S), T.trace(-1, 1, 2), np.trace(np.diag(i8))),
    lambda n, m: (np.tri(n), np.tri(n, m, -1, int)),
    lambda A, T, x, k: (np.tril(A), np.triu(A), np.tril(T, -1), np.triu(T, k), np.triu(x)),
    value_only(lambda mask, edges: (np.tril(mask), np.triu(edges))),
    lambda S, n: (S[np.tril_indices(n)], S[np.triu_indices(n, 1)], S[np.diag_indices(n)]),
    raises(lambda n: np.eye(-n)),
    raises(lambda n: np.linspace(0, 1, -n)),
    raises(lambda s: np.linspace(0, 1, s)),
    raises(lambda s: np.geomspace(0, s)),
    raises(lambda T: np.diag(T)),
    raises(lambda x: np.trace(x)),
    raises(lambda A: A.diagonal(0, 1, -1)),
    raises(lambda A: A.diagonal().fill(0)),
    raises(lambda x: np.meshgrid(x, indexing="yx")),
    refused(lambda x: np.meshgrid(x, x, copy=False)),
]

AXES = [
    lambda x, A: (np.asarray(np.matrix(A) * np.asmatrix(A).T), np.matrix(x).A, np.matrix(A, copy=False).A1),
    lambda s, x, A: (*np.atleast_1d(s, x), *np.atleast_2d(s, x, A), *np.atleast_3d(s, x, A), np.atleast_2d([s, 1])),
    lambda A, s: (np.expand_dims(A, -1), np.expand_dims(A, (0, 2)), np.expand_dims(s, 0)),
    lambda A: (A[:, None].squeeze(1), np.squeeze(A[None, :, :1], (0, -1))),
    lambda A, s: (np.squeeze(A[:1, None]), A[:1, :1].squeeze(), np.squeeze(s), np.squeeze(A[0, 0])),
    lambda x, mask: (np.squeeze(x[mask]), np.squeeze(x[x == x.max()])),
    lambda T: (T.swapaxes(0, -1), np.swapaxes(T, 1, 1), np.moveaxis(T, 0, -1), np.moveaxis(T, (0, 1), [2, 0])),
    lambda T, A: (T.mT, np.matrix_transpose(A), np.linalg.matrix_transpose(A)),
    lambda T, A, zero_d: (np.flip(T), np.flip(T, (0, 2)), np.fliplr(A), np.flipud(A), np.flip(zero_d)),
    lambda A, T, k: (np.rot90(A), np.rot90(A, 4), np.rot90(A, k), np.rot90(T, -1, (2, 0))),
    lambda A, v, s: np.broadcast_arrays(A, v, s),
    lambda n, m: (np.broadcast_shapes((n, 1), m, ()), np.broadcast_shapes()),
    lambda A, fortran, s: (np.ascontiguousarray(A), np.ascontiguousarray(fortran), np.ascontiguousarray(s)),
    lambda A, s: (np.size(A), np.size(A, -1), np.size(s), np.size([s, s])),
    lambda A, s, zero_d: (np.isscalar(s), np.isscalar(A[0, 0]), np.isscalar(zero_d), np.isscalar([s])),
    lambda f32, i8, s, n: (np.result_type(f32, s), np.result_type(i8, n), np.result_type(i8, np.uint8)),
    written_through_views,
    raises(lambda A: A.squeeze(0)),
    raises(lambda A: np.expand_dims(A, 3)),
    raises(lambda A: np.swapaxes(A, 0, 2)),
    raises(lambda A: np.moveaxis(A, (0, 1), 0)),
    raises(lambda x: x.mT),
    raises(lambda x: np.fliplr(x)),
    raises(lambda x: np.rot90(x)),
    raises(lambda x, v: np.broadcast_arrays(x, v)),
    refused(written_after_broadcast),
]

JOINING = [
    lambda x, v, ints, s: (np.concatenate((x, v)), np.concatenate([ints, [s], x[:0]])),
    lambda A, fortran, T: (np.concatenate([A, fortran], -1), np.concatenate(T), np.concatenate((A, T[0, 0]), None)),
    value_only(lambda f32, i8: (np.concatenate((f32, 1.5), axis=None), np.concatenate((i8, i8), dtype=float))),
    lambda x, y, A, s: (np.stack([x, y]), np.stack((A, A * A), axis=-1), np.stack([s, 1]), np.stack(A, 1)),
    lambda x, A, s: (np.hstack((x, s, 1)), np.hstack([A, A[:, :1]]), np.vstack((A, A[0])), np.vstack([s, s])),
    lambda x, y, A: (np.dstack((x, y)), np.dstack([A, A]), np.column_stack((x, A, y))),
    lambda x, n: (np.stack(history(x, n)), np.stack(history(x, n), 1), np.array(history(x, n))),
    lambda x, n: (np.concatenate(ragged(x, n)), np.hstack(ragged(x, n))),
    lambda x, n: (np.vstack(history(x, n)), np.column_stack(history(x, n))),
    lambda s, n: (np.stack(history(s, n)), np.hstack(history(s, n))),
    lambda ints, x, n: np.concatenate(ints_then_floats(ints, x, n)),
    lambda ints, x, n: np.stack(ints_then_floats(ints, x, n)),
    lambda S, A, C, v, s: (np.block([[S, A], [A.T, np.diag(v)]]), np.block([v, s]), np.block(C)),
    lambda x, A, s, f32: (np.append(x, s), np.append(A, x), np.append(A, A[:1], axis=0), np.append(f32, 1.0)),
    lambda x, A, v, s, k: (np.insert(x, k, s), np.insert(x, -1, v), np.insert(A, 1, x, axis=1), np.insert(A, 0, 7)),
    lambda x, A, k: (np.delete(x, k), np.delete(A, -1, axis=1), np.delete(A, slice(1, None, 2), 0)),
    lambda x, A, index, mask: (np.delete(x, index), np.delete(A, mask, 0), np.delete(A, (0, 2))),
    lambda A: (*np.split(A, 2), *np.split(A, [1, -1, 20], axis=1)),
    lambda x, n: np.split(x, n // 2),
    lambda x, k: np.array_split(x, k + 1),
    lambda x, counts: np.split(x, counts),
    lambda x, A, T: (*np.hsplit(x, 2), *np.hsplit(A, (1,)), *np.vsplit(A, 2), *np.dsplit(T, [2])),
    lambda A, x: (*np.unstack(A[:, :2], axis=1), *np.unstack(x[:2])),
    reshaped_like_numpy,
    raises(lambda: np.concatenate([])),
    raises(lambda x, n: np.stack(ragged(x, n - n))),
    raises(lambda x, n: np.stack(ragged(x, n))),
    raises(lambda s: np.concatenate((s, s))),
    raises(lambda x, A: np.concatenate((x, A))),
    raises(lambda A, C: np.concatenate((A, C))),
    raises(lambda x: np.concatenate((x, x), 1)),
    raises(lambda x: np.concatenate((x, x), dtype=int)),
    raises(lambda x: np.concatenate(x, x)),
    raises(lambda x, v: np.stack((x, v))),
    raises(lambda A: np.vstack(row for row in A)),
    raises(lambda x: np.block([[x], x])),
    raises(lambda x: np.split(x, 3)),
    raises(lambda x: np.split(x, 0)),
    raises(lambda x: np.array_split(x, 0)),
    raises(lambda x: np.vsplit(x, 2)),
    raises(lambda x, n: np.insert(x, n + 1, 0)),
    raises(lambda x, n: np.delete(x, n)),
    refused(lambda x: np.insert(x, [0, 1], 0)),
    refused(reshaped_unlike_numpy),
]

REPEATING = [
    lambda x, A, k, s: (np.tile(x, k), np.tile(x, (2, 1)), np.tile(A, 2), np.tile(A, (k, 0, 2)), np.tile(s, 2)),
    lambda A, k, s: (np.repeat(A, k), A.repeat(2, axis=0), np.repeat(s, 3), np.repeat(A, [2], -1)),
    lambda A, counts: np.repeat(A, counts - 1, axis=0),
    lambda x, A, k, empty: (np.roll(x, 1), np.roll(x, -7 * k), np.roll(A, k), np.roll(empty, 1)),
    lambda A, strided: (np.roll(A, -1, axis=1), np.roll(strided, (1, 2), (0, 1)), np.roll(A, 1, (0, 0))),
    lambda x, A, k: (np.pad(x, k), np.pad(A, (1, 2)), np.pad(A, [(0, 1), (k, 0)], constant_values=-1)),
    lambda A, s, t, ints: (
        np.pad(A, [[1], [2]], constant_values=((s, t), (3, s * t))),
        np.pad(ints, np.array([1, 2]), constant_values=2.5),
    ),
    *map(padded, ["edge", "reflect", "symmetric", "wrap"]),
    raises(lambda x, k: np.tile(x, -k)),
    raises(lambda x, k: np.repeat(x, -k)),
    raises(lambda x, counts: np.repeat(x, -counts)),
    raises(lambda v, counts: np.repeat(v, counts)),
    raises(lambda x: np.roll(x, 1, 1)),
    raises(lambda x, k: np.pad(x, -k)),
    raises(lambda x: np.pad(x, 1.0)),
    raises(lambda x: np.pad(x, ((1, 1), (1, 1)))),
    raises(lambda empty: np.pad(empty, 1, "edge")),
    lambda x: np.pad([x for _ in x[x > 0]], 1),
    lambda x: np.tile([x for _ in x[x > 0]], 2),
    refused(lambda x: np.pad(x, 1, constant_values=None)),
    refused(lambda x: np.pad(x, 1, "median")),
    refused(lambda x: np.pad(x, 1, "reflect", reflect_type="odd")),
]

ELEMENTS = [
    lambda A, index: (np.take(A, index), A.take(index, 0), np.take(A, [[0, 1]], axis=1), np.take(A, 1, 0), A.take(2)),
    lambda x, ints, mask: (np.take(x, ints, mode="wrap"), np.take(x, ints, mode="clip"), np.take(x, mask)),
    lambda A, order: (np.take_along_axis(A, order, 1), np.take_along_axis(A, order[0], None)),
    put_along,
    filled,
    diagonals_filled,
    copied_to,
    lambda x: x.tolist(),
    value_only(lambda A, ints, mask, f32: (A.tolist(), ints.tolist(), mask[0].tolist(), f32[:2].tolist())),
    value_only(lambda x, ints, A: (x[1] in x, 100 in ints, A[0] in A, 0.0 not in A)),
    raises(lambda x, n: np.take(x, n)),
    raises(lambda empty: np.take(empty, 0, mode="wrap")),
    raises(lambda A, index: np.take_along_axis(A, index, 0)),
    raises(lambda x: x.fill([1, 2])),
    raises(lambda x: np.fill_diagonal(x, 0)),
    raises(lambda T: np.fill_diagonal(T, 0)),
    raises(lambda ints, x: np.copyto(ints, x)),
    raises(lambda u8: np.copyto(u8, -1)),
    refused(lambda x: np.take(x, x)),
]

ROWS = GRIDS + AXES + JOINING + REPEATING + ELEMENTS
