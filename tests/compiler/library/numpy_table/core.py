"""Elementwise functions, operators, dtypes, creation, reshaping, indexing, basic reductions and products."""

import dataclasses
import operator

import numpy as np

from tests.compiler.library.numpy_table import raises, refused, value_only

INPUTS = {
    "u64": lambda r, z: r.integers(0, 2**64, z.n, np.uint64),
    "frozen": lambda r, z: np.broadcast_to(r.normal(size=z.m), (z.n, z.m)),
    "place": lambda r, z: np.array(1),
    "nan": lambda r, z: np.nan,
}


def each(make_row, namespace, names):
    return [make_row(getattr(namespace, name)) for name in names.split()]


def unary_at_edges(f):
    return value_only(lambda edges, f32, ints: (f(edges), f(f32), f(ints)))


def unary(f):
    return lambda p: (f(p), f(p[0]))


def binary(f):
    return lambda p, x, s: (f(p, x), f(s, x), f(p[0], s))


def binary_at_edges(f):
    return value_only(lambda edges, f32, ints, counts: (f(edges, edges[:, None]), f(f32, 2), f(ints, counts)))


def on_integers(f):
    return lambda i8, u8, ints, mask: (f(i8, u8), f(ints[:, None], ints), f(u8, 3), f(mask, mask[::-1]))


def as_operator(f):
    return lambda p, q, s: (f(p, q), f(s, p), f(p[0], s), f([s, 2], p[:2]))


def converted(kind):
    return value_only(lambda p, counts, k: (kind(k), kind(9 * p[0]), kind(counts), (9 * p).astype(kind) + 1))


SMOOTH = """negative positive conjugate absolute fabs square reciprocal sqrt cbrt exp exp2 expm1 log log2 log10 log1p
    sin cos tan arctan sinh cosh tanh arcsinh deg2rad radians rad2deg degrees sign floor ceil trunc rint"""
BINARY = """add subtract multiply divide floor_divide remainder fmod power float_power maximum minimum fmax fmin
    copysign nextafter arctan2 hypot logaddexp logaddexp2 heaviside"""
PREDICATES = "less less_equal greater greater_equal equal not_equal logical_and logical_or logical_xor"
DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64"


def updated_floats(p, q, s, S):
    p += q
    p -= s / 9
    p *= p
    p /= q
    p **= s
    q %= 0.35
    p[1:] //= 0.01
    S @= S.T
    return p, q, S


def updated_integers(ints, counts, mask):
    ints <<= counts
    ints >>= 1
    ints &= 0x5F
    ints |= counts
    ints ^= mask
    mask += ints > 20


def into_outputs(x, y, A, S, B):
    np.multiply(x, y, out=y)
    np.exp(x[:, None], A)
    np.add(x[1:], x[:-1], out=(x[:-1],))
    np.matmul(S, A, out=B)
    np.dot(S, y, out=x)
    np.sum(A, axis=0, out=B[0])
    return x, y, A, B


def adds_floats_to_integers(ints, x):
    ints += x


def written_by_slices(A, x, v, s, k):
    A[0, -1] = s
    A[k] *= v
    A[::-2, 1:] += s
    A[..., 0] = x
    A[1] = v[None]
    A[-1, :2] = [s, 1]
    return A


def written_with_overlap(x, y, S):
    x[1:] = x[:-1]
    y += y[::-1]
    S[...] = S.T
    S[0], S[1] = S[1], S[0]
    return x, y, S


def written_by_arrays(x, y, A, T, index, v, s):
    x[index] = v
    y[index] += v
    A[index, 1:] = s
    T[0, index[:, None], [0, 1]] = v[:, None]
    T[[1], :, 0] = x
    x[index] = x[::-1][index]
    return x, y, A, T


def written_by_masks(x, y, A, B, mask, s):
    x[mask] = y[mask]
    A[A < 0] *= s
    B[mask, 1] = s
    y[y > 9] = 0
    return x, A, B


def written_in_any_layout(fortran, strided, A):
    fortran[1:] *= strided[:-1]
    strided += A
    strided.T[0] = fortran[:, 1]
    return fortran, strided


def written_through_views(A, s):
    A.T[0] *= s
    A.reshape(-1)[1] = s
    A.ravel()[2] += s
    A.flatten()[3] = s
    A.T.ravel()[1] = 0
    for row in A:
        row += row[0]
    return A


def converted_by_writes(ints, u8, mask, s, x):
    ints[0], ints[1:] = -9 * s, 9 * x[1:]
    u8[:2] = [1, 255]
    u8[2:] = ints[2:]
    mask[0], mask[1] = s, 0
    u8[0], u8[[1]] = ints[0] + 300, ints[0] - 300


def accumulated_at(x, y, A, index, v, s, counts):
    np.add.at(x, index, v)
    np.multiply.at(y, index, v)
    np.subtract.at(A, (index, 0), s)
    np.maximum.at(A, index, v)
    np.add.at(counts, index, 1)
    np.negative.at(x, [0, 0, 1])
    np.add.at(y, slice(2), s)
    return x, y, A


def assign(array, key, value):
    array[key] = value


def written_after_reshape(strided):
    strided.reshape(-1)[0] = 0  # a copy
    strided[:2].reshape(2, 1, -1)[0] = 1  # a view
    return strided.sum()


def written_after_ravel_of_a_result(fortran):
    doubled = 2 * fortran
    doubled.ravel()[0] = 0
    return doubled


@dataclasses.dataclass
class Scale:
    factor: float

    def __rmul__(self, other):
        return other * self.factor


class DeferredScale(Scale):
    __array_ufunc__ = None


ELEMENTWISE = [
    *each(unary, np, SMOOTH + " arcsin arccos arctanh"),
    lambda p: np.arccosh(1 + p),
    *each(unary_at_edges, np, SMOOTH + " arcsin arccos arctanh arccosh isnan isinf isfinite signbit logical_not"),
    *each(binary, np, BINARY),
    *each(binary_at_edges, np, f"{BINARY} {PREDICATES}"),
    *each(on_integers, np, "add multiply floor_divide remainder fmod maximum less bitwise_and bitwise_or bitwise_xor"),
    lambda ints, i8, u8: (np.left_shift(ints, u8), np.right_shift(i8, i8), np.invert(u8), np.abs(i8), np.square(i8)),
    lambda A, v, mask, s: (np.where(A > 0, A, v), np.where(mask, s, 0), np.where(s > 0, s, 1), *np.where(mask)),
    lambda x: np.where(x > 0, np.sqrt(x), 0.0),
    lambda fortran, strided, frozen, zero_d, empty: (fortran * strided + frozen, zero_d * zero_d, np.exp(empty)),
    into_outputs,
    raises(lambda x, v: x + v),
    raises(lambda ints: ints**-1),
    raises(lambda mask: -mask),
    raises(lambda mask: mask - mask),
    raises(lambda x: x & x),
    raises(lambda A, v: np.add(A, 1, out=v)),
    raises(lambda frozen: np.add(frozen, 1, out=frozen)),
    refused(lambda i8: np.exp(i8)),
    lambda A, B, v, x: (np.log(x, out=np.zeros_like(x), where=x > 0), np.divide(A, v, out=B, where=v > 0)),
    raises(lambda x, ints: np.exp(x, out=x, where=ints)),
    raises(lambda x, A: np.exp(x, out=x, where=A.T > 0)),
    raises(lambda x: np.exp(x, x, out=x)),
    raises(lambda x: np.exp(x, out=(x, x))),
    raises(lambda x: np.exp(x, (x,))),
    raises(lambda x: np.where(x > 0, x)),
    refused(lambda x, mask: np.exp(x, where=mask)),
    refused(lambda ints, mask: np.power(2, ints, out=ints, where=mask)),
]

OPERATORS = [
    *each(as_operator, operator, "add sub mul truediv floordiv mod pow lt le gt ge eq ne"),
    lambda ints, counts, mask: (ints << counts, 256 >> counts, ints & 6, 1 | mask, mask ^ True, ~ints, ~mask),
    lambda x, p: (-x, +x, abs(x), -x[0], x**2, p**0.5, x**-1, x**3, 2**x, *divmod(x, p)),
    value_only(lambda edges, mask, i8: (edges**0.5, edges**0, edges**-1, edges**2, i8**3, mask**2, mask**3)),
    lambda x, s: x * DeferredScale(s),
    lambda counts, x: (counts[0] * [1.0], [1.0] * counts[0], bool(x[:1]), bool(x[0]), len(x), x[0] == None),  # noqa: E711
    updated_floats,
    updated_integers,
    raises(adds_floats_to_integers),
    raises(lambda x: bool(x)),
    raises(lambda x: x + None),
    raises(lambda zero_d: len(zero_d)),
    refused(lambda x: x == None),  # noqa: E711
    refused(lambda x, s: x * Scale(s)),
]

PROMOTION = [
    *each(converted, np, DTYPES),
    lambda f32, s, n: (f32 * s, f32 + n, f32 * np.float64(s), f32[0] * s, f32 / f32[0], np.sin(f32)),
    lambda f32, i8, ints, mask: (f32 + i8, f32 + ints, f32 * mask, np.where(mask, f32, 0.1)),
    lambda i8, u8, mask, n: (i8 + n, i8 * 0.5, i8 + u8, mask + n, i8 / i8[0], u8[0] - u8[1], i8 + np.int64(n)),
    lambda u64, ints, u8, n: (u64 + ints, u64 > ints, ints == u64, u8 < 1000, u8 > -n, u64 > -n, u64 + n),
    lambda u64: (u64 < 2**63, u64 == 2**64 - 1, u64 ^ 2**63),
    lambda ints, x: (np.add(ints, ints, dtype=np.float32), np.divide(ints, 2), np.asarray(ints, float) * x),
    lambda f32, i8: (np.finfo(f32.dtype).eps, np.iinfo(i8.dtype).max, np.dtype("f4"), f32.itemsize),
    lambda f32, i8: (np.issubdtype(f32.dtype, np.floating), np.promote_types(i8.dtype, bool), np.can_cast(i8, "f4")),
    raises(lambda u8, n: u8 + 100 * n),
    raises(lambda u8: u8 * -1),
    raises(lambda n: np.int8(100 * n)),
    raises(lambda n: np.array([1, -n], np.uint8)),
    refused(lambda x: x.astype(np.clongdouble)),
    refused(lambda x: x.astype(np.float16)),
]

CREATION = [
    lambda n, m, s: (np.zeros(n), np.ones((n, m), int), np.full([2, m], s), np.full(n, 7), np.empty((n, 0)).shape),
    lambda v, n: (np.full((n, len(v)), v), np.zeros(()), np.ones(0, bool)),
    lambda A, i8, s: (np.zeros_like(A), np.ones_like(i8), np.full_like(A, s), np.full_like(i8, 2.5, shape=2)),
    lambda fortran, s: (np.empty_like(fortran).shape, np.zeros_like(s), np.ones_like([1, 2], float)),
    lambda n, s: (np.arange(n), np.arange(n, -1, -3), np.arange(s, 3, s), np.arange(n, dtype=float), np.arange(-n)),
    lambda s, x, n: (np.array([s, 1, n]), np.array([[s, 2], (3, 4)]), np.array([x, x * x]), np.array(range(n))),
    lambda s, n: (np.array([s**k for k in range(n)]), np.array([]), np.array([n, True]), np.array(s, ndmin=2)),
    lambda x, n: np.array([x[k] if k > 5 else k for k in range(n)]),
    lambda A, ints: (np.array(A), np.asarray(A), np.asanyarray(A, float), np.asarray(ints, float), np.copy(A)),
    lambda A, strided: (A.copy(), strided.copy(), A.astype(float), np.astype(A, float, copy=False), A[0, 0].copy()),
    value_only(lambda f32, s: (f32.astype(None), np.asarray(f32, None), np.full(2, 300 + s, np.int8))),
    value_only(lambda f32: np.arange(f32[0], 5)),
    raises(lambda s: np.array([s], copy=False)),
    raises(lambda ints: np.array([ints[0] + 300], np.int8)),
    raises(lambda n: np.zeros(-n)),
    raises(lambda s: np.zeros(s)),
    raises(lambda x, v: np.array([x, v])),
    raises(lambda x, s: np.array([x, s])),
    raises(lambda n: np.arange(0, 1, n - n)),
    refused(lambda A: np.array(A, order="A")),
    refused(lambda: np.array(["a"])),
]

RESHAPING = [
    lambda A, s: (A.shape, A.ndim, A.size, A.dtype, np.shape(s), np.ndim([[s]]), A[0, 0].shape),
    lambda A, T, s: (A.T, A.real, T.transpose(1, 0, 2), np.transpose(T, [2, 0, 1]), T.transpose(), np.transpose(s)),
    lambda A, T, m: (A.reshape(-1), A.reshape(m, -1), np.reshape(T, (-1, 2, m)), A.ravel(), A.flatten()),
    lambda fortran, strided: (np.ravel(fortran), fortran.reshape(-1), fortran.T.ravel(), strided.flatten()),
    lambda strided, n, m: (strided.reshape(n, 1, m), strided[:, 0].reshape(-1, 1), strided[:, 0].ravel()),
    lambda zero_d, s, empty: (zero_d.reshape(1, 1), np.ravel(s), zero_d.flatten(), empty.reshape(0, 3)),
    lambda v, s, n: (np.broadcast_to(v, (n, len(v))), np.broadcast_to(s, n)),
    lambda A, ints, mask: (A[0, 0].item(), A[:1, :1].item(), ints[0].item(), mask[0].item(), float(A[1, 1])),
    written_through_views,
    raises(lambda A: A.reshape(7, -1)),
    raises(lambda A: A.reshape(-1, -1)),
    raises(lambda A: A.transpose(0, 0)),
    raises(lambda x, m: np.broadcast_to(x, m)),
    raises(lambda x: x.item()),
    written_after_reshape,
    refused(written_after_ravel_of_a_result),
]

INDEXING = [
    lambda A, k: (A[k], A[-1, k], A[k][0], A[:, k], A[np.int8(1)], A[..., 0, 0], A[()]),
    lambda A, k: (A[1:], A[::-1, ::2], A[-k:, :k], A[k:99], A[3:1], A[-99::k], A[99:0:-k]),
    lambda T, zero_d: (T[None, ..., None, 1], T[0, ..., ::-1], zero_d[()], zero_d[...], zero_d[None]),
    lambda fortran, strided, frozen, index: (fortran[1:, 1], strided[::-1], strided[index], frozen[index]),
    value_only(lambda frozen: frozen[0]),  # a gradient works on a copy of an argument that overlaps itself
    lambda x, A, index: (x[index], x[[0, -1]], x[index[:, None]], A[index, 1], A[:, [0, 0]], x[[]], x[range(2)]),
    lambda T, index: (T[:, index, [1]], T[0, :, [0, 2]], T[[0], 1:, [[0], [1]]], T[[0], ..., None, 1]),
    lambda x, A, place, u8: (x[place], A[place], A[:, place], x[u8 % 4]),
    lambda x, A, T, mask: (x[mask], A[A > 0], A[mask], A[mask, 1], T[:, A > 0], x[x > 9]),
    lambda x: x[:3][[True, False, True]],
    lambda A, x: (x[[n for n in range(len(x)) if x[n] > 0]], A[[n for n in range(len(x)) if x[n] > 9], 0]),
    lambda A, mask: (*np.nonzero(A > 0), *mask.nonzero()),
    lambda A, x: sum(row * each for row, each in zip(A, x, strict=True)),
    written_by_slices,
    written_with_overlap,
    written_by_arrays,
    written_by_masks,
    written_in_any_layout,
    value_only(converted_by_writes),
    accumulated_at,
    raises(lambda x, n: x[n]),
    raises(lambda x, n: x[-n - 1]),
    raises(lambda x, n: x[[0, n]]),
    raises(lambda x: x[0, 0]),
    raises(lambda x, s: x[s]),
    raises(lambda x: x[x]),
    raises(lambda x, n: x[:: n - n]),
    raises(lambda v, mask: v[mask]),
    raises(lambda A, index: A[index, [0, 1]]),
    raises(lambda x, v: assign(x, slice(None), v)),
    raises(lambda x, v: assign(x, 0, v)),
    raises(lambda x, v: assign(x, [0, 1], v)),
    raises(lambda x: assign(x, x == x, x[None])),
    raises(lambda frozen: assign(frozen, 0, 0)),
    raises(lambda u8, n: assign(u8, 0, -n)),
    raises(lambda u8, n: assign(u8, slice(2), [1, -n])),
    raises(lambda ints, nan: assign(ints, 0, nan)),
    raises(lambda ints, edges: assign(ints, 0, edges[0])),
    raises(lambda i8, ints: assign(i8, 0, ints[0] + 300)),
    raises(lambda x, n: np.add.at(x, [n], 1)),
    refused(lambda A: A[0, True]),
]

REDUCTIONS = [
    lambda T, empty: (np.sum(T), T.sum(1), np.sum(T, (0, 2), keepdims=True), empty.sum(), np.sum([1.0, T[0, 0, 0]])),
    lambda strided, f32: (np.mean(strided), strided.mean(0), f32.mean(), f32.sum()),
    lambda i8, u8, mask: (i8.sum(), u8.sum(), mask.sum(), i8.sum(dtype=np.int8), i8.mean()),
    lambda A, empty: (np.max(A), A.max(0), np.amax(A, 1, keepdims=True), empty.max(initial=1.0)),
    lambda fortran, i8: (np.min(fortran), fortran.min(-1), np.amin(i8)),
    value_only(lambda edges: (edges.max(), edges.min(), edges.sum(), edges[1:].max())),
    lambda A, mask, empty: (np.any(mask), np.all(mask), (A > 0).any(0), A.all(1), empty.all()),
    raises(lambda empty: empty.max()),
    raises(lambda A: A.sum(2)),
]

PRODUCTS = [
    lambda A, C, v, x: (A @ C, A @ v, x @ A, v @ v, np.matmul(A.T, A)),
    lambda T, C, v, x: (T @ C, T @ v, x @ T, T @ T.transpose(0, 2, 1), C.T @ T[:1].transpose(0, 2, 1)),
    lambda fortran, strided, frozen: (fortran.T @ strided, strided @ frozen.T, strided[:0].T @ fortran[:0]),
    lambda A, C, T, x, s: (np.dot(A, C), x.dot(x), np.dot(s, x), np.dot(A.T, T), np.dot(T, C), np.dot([s, 1], [2, s])),
    lambda f32, x, ints: (f32[:, None] @ f32[None], f32 @ x, ints @ x),
    lambda i8, ints, mask: (i8 @ i8, i8[:, None] @ ints[None], mask @ mask, mask[:, None] @ mask[None]),
    raises(lambda A: A @ A),
    raises(lambda x, s: x @ s),
    raises(lambda A, v, B: np.dot(A, v, out=B[:, 0])),
    raises(lambda A, v, B: np.matmul(A, v[:, None], out=B)),
]

ROWS = ELEMENTWISE + OPERATORS + PROMOTION + CREATION + RESHAPING + INDEXING + REDUCTIONS + PRODUCTS
