"""Complex numbers, in every function that admits them."""

import numpy as np

from tests.compiler.library.numpy_table import raises, refused, value_only

IS_LIGHT = True


def _normal(r, *shape):
    return r.normal(size=shape) + 1j * r.normal(size=shape)


# Both sides of each axis, within and beyond the branch points.
_ON_CUTS = [complex(x, zero) for x in (-2.5, -0.5, 0.5, 2.5) for zero in (0.0, -0.0)]
_ON_CUTS += [complex(z.imag, z.real) for z in _ON_CUTS]

INPUTS = {
    **dict.fromkeys(("z", "u"), lambda r, s: _normal(r, s.n)),
    **dict.fromkeys(("Z", "U"), lambda r, s: _normal(r, s.n, s.m)),
    "Q": lambda r, s: _normal(r, s.n, s.n),
    "cube": lambda r, s: _normal(r, 2, s.n, s.m),
    "three": lambda r, s: _normal(r, 3),
    "c": lambda r, s: complex(_normal(r)),
    "scalar": lambda r, s: np.complex128(_normal(r)),
    "narrow": lambda r, s: _normal(r, s.n).astype(np.complex64),
    "spaced": lambda r, s: _normal(r, 2 * s.n, 3 * s.m)[::-2, 1::3],
    "point": lambda r, s: np.array(_normal(r)),
    "cuts": lambda r, s: np.array(_ON_CUTS),
    "on_axes": lambda r, s: np.array([1.5, 0.5j, -0.5j]),
    "specials": lambda r, s: np.array([0, 1, np.inf, complex(0, np.inf), np.nan, complex(1, np.nan), 1 + 1j]),
    "zeros": lambda r, s: np.zeros(s.n, complex),
}


def in_place(z, u, x):
    z *= u
    z[1:] += z[:-1]
    z[0] = 2j
    z[-1] /= x[0]
    u **= 2
    return z


def through_parts(z, x):
    z.real *= x
    z.imag[0] = z.real[1]
    z.imag = z.imag + 1
    return z.real, z.imag, z


def by_index_arrays(z, u, index, mask):
    z[index[:2]] = u[:2]
    z[mask] *= 1j
    np.add.at(z, index, u[0])
    return z[index], z[mask]


def filling(Q, z, c):
    made = np.empty(z.shape, complex)
    made.fill(c)
    np.fill_diagonal(Q, z)
    np.put(made, [0], z[1])
    np.copyto(z, 2j, where=z.real > 0)
    np.put_along_axis(Q, np.zeros((len(Q), 1), int), c, 1)
    return made


def sorting(z, x):
    found = np.sort(z), np.sort_complex(z), np.sort_complex(x)
    z.sort()
    z.put(0, 1j)
    return found


def into_reals(x, z):
    x += z


def storing_in_reals(x, c):
    x[0] = c


def reshaping_a_strided_view(spaced):
    rows = spaced.reshape(2, -1, spaced.shape[1])
    rows[0] *= 1j
    return rows


ROWS = [
    lambda z, u, x: (z + u, z - x, z * u, z / u, x / z, -z, +z, 2j * x, z * 0.5, np.square(z), np.reciprocal(z)),
    lambda z, c, scalar, s: (z * c, c * scalar, scalar / s, c * np.float64(s), np.float64(s) * c, abs(scalar)),
    lambda narrow, f32, c: (narrow * c, f32 * 1j, abs(narrow), narrow.sum(), narrow[0] * 2, np.exp(narrow)),
    lambda z, narrow, ints: (z + narrow, ints * 1j, z.astype(np.complex64), np.complex64(z[0]), np.complex128(1.5)),
    lambda z: (np.exp(z), np.log(z), np.sqrt(z), np.abs(z), np.angle(z), np.angle(z, True), np.sign(z), np.conj(z)),
    lambda z: (np.exp2(z), np.expm1(z), np.log2(z), np.log10(z), np.log1p(z), z.conj(), z.conjugate()),
    lambda z: (np.sin(z), np.cos(z), np.tan(z), np.sinh(z), np.cosh(z), np.tanh(z), np.tanh(z + 400)),
    lambda z: (np.arcsin(z), np.arccos(z), np.arctan(z), np.arcsinh(z), np.arccosh(z), np.arctanh(z)),
    lambda on_axes: (np.sqrt(on_axes), np.log(on_axes), np.arcsin(on_axes / 2), np.arctanh(on_axes / 2), on_axes**1.5),
    lambda z: (z**2, z**3, z**-2, z**0, z**0.5, z**2.5, z**1j, 2**z, np.float_power(z, 2)),
    lambda z, u, ints, s: (z**u, z**ints, z**s),
    lambda zeros, counts: (zeros**counts, zeros**2, abs(zeros) ** 2, np.exp(zeros)),
    value_only(lambda cuts: (np.sqrt(cuts), np.log(cuts), np.angle(cuts), cuts**0.5, cuts**0.3, np.sqrt(-1 * cuts))),
    value_only(lambda cuts: (np.arcsin(cuts), np.arccos(cuts), np.arctan(cuts), np.arcsinh(cuts))),
    value_only(lambda cuts: (np.arccosh(cuts), np.arctanh(cuts), np.log(np.exp(cuts)), np.sqrt(1 / cuts))),
    value_only(lambda zeros, z: (np.sqrt(zeros), np.log(zeros), z / zeros, zeros / zeros, np.sign(zeros), zeros**0)),
    value_only(lambda zeros, z: (zeros**-1.5, zeros**2.5, zeros**z, (z * 1e200) / (z * 1e200))),
    value_only(lambda z: (abs(z * 1e300), abs(z * 1e-300) * 1e300, abs(z * 1e-120) * 1e120, abs(z * 1e150))),
    value_only(lambda narrow: (abs(narrow * 1e37), abs(narrow * 1e-36) * 1e36, abs(narrow * 1e15))),
    value_only(lambda specials: (np.isnan(specials), np.isinf(specials), np.isfinite(specials), abs(specials))),
    value_only(lambda z, u, specials: (z == u, z != z, z < u, z >= u, specials > 1, specials <= 1, z.astype(bool))),
    value_only(
        lambda z, specials: (np.logical_not(specials), np.any(z), np.all(z), np.nonzero(specials)[0], bool(z[0]))
    ),
    value_only(lambda z: (np.round(z, 1), np.around(z), np.rint(z), z.round(2), np.isreal(z), np.iscomplex(z))),
    value_only(lambda z: (np.iscomplexobj(z), np.isrealobj(z), np.isscalar(z[0]), np.ndim(z), np.shape(z), np.size(z))),
    value_only(lambda z, u: (np.isclose(z, u), np.allclose(z, z + 1e-12j), np.array_equal(z, z.conj()), z[1] in z)),
    value_only(lambda specials: (np.count_nonzero(specials), np.flatnonzero(specials), np.argwhere(specials))),
    value_only(lambda z: (np.finfo(z.dtype).eps, np.issubdtype(z.dtype, np.complexfloating), z.itemsize, z.nbytes)),
    value_only(lambda z: (np.can_cast(z.dtype, float), np.result_type(z, 1.0), np.promote_types(z.dtype, int))),
    value_only(lambda z: (np.dtype(complex), z.dtype, np.real_if_close(z * z.conj()), np.real_if_close(z))),
    lambda z, c, point: (z.real, z.imag, np.real(c), np.imag(z[0]), point.real, point * 2, point[()], point.item()),
    lambda Z: (Z.T, Z[1], Z[:, 0], Z[::-1, 1:], Z[1, 2], Z.reshape(-1), Z.ravel(), Z.flatten(), Z.copy(), Z.T.real),
    lambda spaced: (spaced * 2, spaced.imag, spaced.T, spaced.ravel(), spaced[0].tolist()[1], spaced.flat[2]),
    in_place,
    through_parts,
    by_index_arrays,
    filling,
    reshaping_a_strided_view,
    lambda z, c, s: (np.array([c, s, 1]), np.array([z, z.real]), np.asarray(z), np.asanyarray(z), np.copy(z)),
    lambda x, c, n: (np.asarray(x, complex), np.astype(x, complex), np.full(n, c), np.full_like(x * 1j, c)),
    lambda z, n: (z + np.zeros(n, complex), np.ones(n, np.cdouble), np.zeros_like(z), np.ones_like(z, np.csingle)),
    value_only(lambda z: (np.eye(2, dtype=complex), np.identity(2, complex), np.tri(2, dtype=complex))),
    value_only(lambda z: (np.empty_like(z).shape, np.ndarray(2, complex).dtype, np.asfortranarray(z))),
    lambda z, c: (np.linspace(0, c, 4), *np.meshgrid(z, z), np.vander(z, 3), np.ascontiguousarray(z[::2])),
    lambda Z: (Z.sum(), np.sum(Z, 0), Z.mean(1), np.var(Z), np.std(Z, 0), np.prod(Z, 0), np.add.reduce(Z)),
    lambda z, p: (np.cumsum(z), np.cumprod(z), np.diff(z), np.trapezoid(z), np.average(z, weights=p), np.mean(z)),
    lambda z, u: (np.multiply.outer(z, u), np.multiply.accumulate(z), np.where(z.real > 0, z, 0.5)),
    lambda Z, U, z, x: (Z.T.conj() @ U, z @ Z, x @ Z, np.dot(z, z), np.vdot(z, x + z), np.vecdot(Z, U), np.inner(Z, U)),
    lambda Z, Q, cube: (np.kron(Z, Z[0]), np.outer(Z, Z[0]), np.trace(Q), np.matmul(Q, cube), np.tensordot(Z, Z)),
    lambda Z, Q, cube: (np.einsum("ii", Q), np.einsum("bij,ki,kj->b", cube, Q, Z), np.einsum("ij->ji", Z)),
    lambda z, three: (np.convolve(z, three), np.correlate(z, three, "full"), np.correlate(three, z, "same")),
    lambda z, three, c: (np.polyval(three, z), np.polyval([1.0, 2.0], c), np.polyder(z), np.polyadd(z, three)),
    lambda z, three: (np.polysub(z, three), np.cross(three, z[:3]), np.linalg.cross(three, z[:3])),
    lambda Z, z: (np.linalg.norm(Z), np.linalg.norm(z, 1), np.linalg.vector_norm(z, ord=3), np.linalg.matrix_norm(Z)),
    lambda Z, z: (np.linalg.norm(Z, np.inf), np.linalg.norm(z, 0), np.linalg.outer(z, z), np.linalg.vecdot(z, z)),
    lambda Q: (np.linalg.multi_dot([Q, Q, Q]), np.linalg.trace(Q), np.linalg.matmul(Q, Q), np.linalg.diagonal(Q)),
    lambda Q: (np.linalg.tensordot(Q, Q), np.diag(Q), np.diag(Q[0]), np.diagflat(Q[0]), Q.diagonal(), np.triu(Q)),
    lambda z, x: (np.concatenate([z, x]), np.stack([x, z]), np.hstack([z, 1.0]), np.vstack([z, x]), np.dstack([z, x])),
    lambda z, x: (np.column_stack([z, x]), np.block([[z], [x]]), np.append(x, 1j), np.insert(z, 1, 2j), np.r_[z, 1j]),
    lambda Z: (np.delete(Z, 1, 0), np.pad(Z, 1), np.pad(Z, 1, "reflect"), np.roll(Z, 1, 0), np.tile(Z, 2), np.tril(Z)),
    lambda Z: (np.repeat(Z, 2, 0), np.flip(Z), np.fliplr(Z), np.flipud(Z), np.rot90(Z), np.take(Z, [0, 2], 1)),
    lambda Z: (*np.split(Z, 2), *np.array_split(Z, 2, 1), *np.hsplit(Z, [1]), *np.vsplit(Z, [1])),
    lambda z: (np.atleast_1d(z[0]), np.atleast_2d(z), np.atleast_3d(z), np.expand_dims(z, 0), np.squeeze(z[None])),
    lambda Z: (np.moveaxis(Z, 0, 1), np.swapaxes(Z, 0, 1), np.transpose(Z), np.matrix_transpose(Z), np.ravel(Z), Z.mT),
    lambda Z: (np.broadcast_to(Z[0], Z.shape), np.broadcast_arrays(Z, Z[0])[1] * 1, np.reshape(Z, -1), np.diagonal(Z)),
    lambda z, mask: (np.compress(mask, z), np.select([mask], [z], 1j), np.take_along_axis(z, np.array([1, 0]), 0)),
    lambda Z: (np.apply_along_axis(np.cumsum, 0, Z), np.lib.stride_tricks.sliding_window_view(Z, 2, 0)),
    lambda Z: (sum(z * at[0] for at, z in np.ndenumerate(Z)), Z.swapaxes(0, 1), Z[None].squeeze(), Z.transpose()),
    lambda cube, z: (*np.dsplit(cube, [1]), np.resize(z, 7), np.rollaxis(cube, 2), *np.unstack(cube), np.gradient(z)),
    sorting,
    value_only(lambda specials: np.argsort(np.append(specials, [complex(np.nan, -1), complex(0, np.nan), 1 - 1j]))),
    lambda Z, z: (np.tile(Z, (9, 9)).T @ np.tile(Z, (9, 1)), np.tile(z, 9) @ np.tile(Z, (9, 9))),
    lambda Q, z, S: (np.linalg.solve(Q, z), np.linalg.solve(S, z), np.linalg.solve(Q, S), np.linalg.inv(Q)),
    lambda Q: (np.linalg.det(Q / 3), *np.linalg.slogdet(Q), np.linalg.matrix_power(Q, -2)),
    lambda Q: (np.linalg.cholesky(Q + 40 * np.eye(len(Q))), np.linalg.cholesky(Q + 40 * np.eye(len(Q)), upper=True)),
    lambda Q: (*np.linalg.eigh(Q), *np.linalg.eigh(Q, "U"), np.linalg.eigvalsh(Q)),
    lambda Q: (*np.linalg.eig(Q), np.linalg.eigvals(Q)),
    lambda cube: (*np.linalg.svd(cube, False), *np.linalg.svd(cube.mT, False)),
    lambda Z: (np.linalg.svdvals(Z), np.linalg.norm(Z, "nuc"), np.linalg.cond(Z), np.linalg.matrix_rank(Z)),
    lambda Z: (*np.linalg.qr(Z), *np.linalg.qr(Z.T)),
    lambda Z, z: (np.linalg.pinv(Z), *np.linalg.lstsq(Z, z)),
    lambda z, Q: (np.roots(z), np.poly(z), np.poly(Q / 3)),
    value_only(lambda Z, Q: (np.linalg.svd(Z), np.linalg.qr(Z, "complete"), np.linalg.cond(Q, 1))),
    value_only(lambda c: np.poly([c, 2, c.conjugate()])),
    raises(into_reals),
    raises(storing_in_reals),
    raises(lambda z: np.floor(z)),
    raises(lambda z: z % 2),
    raises(lambda c: np.array([c], float)),
    raises(lambda z, x: x[z]),
    refused(lambda z, x: np.repeat(x, z)),
    refused(lambda z, x: np.take(x, z)),
    refused(lambda z: np.median(z)),
    refused(lambda z: z.max()),
    refused(lambda z: np.maximum(z, 0)),
    refused(lambda z: np.cov([z, z])),
    refused(lambda x: np.nansum(x, dtype=complex)),
]
