"""The calls that `benchmarks.library` races, as text, and the arrays that they name.

There is one for each function whose work grows with its arrays. Aliases, views and questions about types are left out.
"""

from __future__ import annotations

from typing import Any

import numpy as np

N, SIDE, FACTORED = 490_000, 700, 200


def inputs() -> dict[str, Any]:
    r = np.random.default_rng(0)
    x, y, S = r.normal(size=N), r.normal(size=N), r.normal(size=(FACTORED, FACTORED))
    p, q, i = r.uniform(0.1, 0.9, N), r.uniform(0.1, 0.9, N), r.integers(1, 1000, N)
    return {
        **{"x": x, "y": y, "p": p, "q": q, "f": x.astype(np.float32), "g": p.astype(np.float32), "z": x + 1j * y},
        **{"i": i, "j": r.integers(1, 50, N), "index": r.integers(0, N, N), "mask": x > 0, "other": y > 0},
        **{"holes": np.where(p < 0.15, np.nan, x), "ones": 1 + x / N, "big": 1 + p, "none": x > 9, "every": x < 9},
        **{"A": r.normal(size=(SIDE, SIDE)), "B": r.normal(size=(SIDE, SIDE)), "v": r.normal(size=SIDE)},
        **{"columns": r.integers(0, SIDE, (SIDE, SIDE)), "knots": np.sort(r.normal(size=SIDE)), "w": r.normal(size=9)},
        **{"D": r.normal(size=(100, N // 100)), "P": r.normal(size=(N // 3, 3)), "Q": r.normal(size=(N // 3, 3))},
        **{"S": S, "SPD": S @ S.T + np.eye(FACTORED), "out": np.zeros(N), "rng": r, "n": N, "m": SIDE},
    }


def _each(names: str, *arguments: str) -> list[str]:
    return [f"np.{name}({each})" for name in names.split() for each in arguments]


def _listed(text: str) -> list[str]:
    return [each.strip() for line in text.strip().splitlines() for each in line.split(";")]


CASES = [
    *_each("abs ceil floor trunc rint fix sign negative square reciprocal deg2rad rad2deg signbit isnan isinf", "x"),
    *_each("isfinite isposinf nan_to_num modf round copy cbrt exp2 sinh cosh arcsinh arctan tan sinc unwrap", "x"),
    *_each("exp expm1 tanh sin cos", "x", "f"),
    *_each("sqrt log log1p", "p", "g"),
    *_each("log2 log10 arcsin arccos arctanh emath.sqrt emath.log", "p"),
    *_each("add subtract multiply divide floor_divide remainder fmod divmod maximum minimum fmax fmin", "x, y"),
    *_each("copysign nextafter arctan2 hypot logaddexp logaddexp2 heaviside less equal isclose", "x, y"),
    *_each("bitwise_and bitwise_xor left_shift right_shift floor_divide remainder gcd lcm", "i, j"),
    *_each("logical_and logical_or logical_xor", "mask, other"),
    *_each("abs angle conj exp square", "z"),
    *_each("sum mean max argmax var sort argsort median cumsum", "x", "A, 0", "A, 1"),
    *_each("sum max", "f", "i", "P, 0", "P, 1"),
    *_each("min argmin ptp std average unique diff ediff1d gradient trapezoid trim_zeros count_nonzero", "x"),
    *_each("prod cumprod nanprod nancumprod", "ones"),
    *_each("nansum nanmean nanvar nanstd nanmax nanmin nanargmax nanargmin nanmedian nancumsum", "holes"),
    *_each("nonzero flatnonzero argwhere count_nonzero logical_not", "mask"),
    *_each("sort unique bincount", "i"),
    *_each("isin union1d intersect1d setdiff1d", "i, j", "x, v"),
    *_each("concatenate stack vstack hstack dstack column_stack block", "[A, B]"),
    *_each("tril triu asfortranarray cov corrcoef linalg.norm zeros_like ones_like", "A"),
    *_each("dot", "x, y", "A, v", "v, A", "A, B"),
    *_each("vdot inner array_equal allclose", "x, x"),
    *_each("convolve correlate", "x, w", "x[:20000], v"),
    *_each("ones arange hanning hamming blackman bartlett fft.fftfreq", "n"),
    *_each("eye tri tril_indices triu_indices", "m"),
    *_each("linspace logspace geomspace", "1, 2, n"),
    *_each("fft.fft fft.ifft fft.fftshift", "z"),
    *_each("linalg.inv linalg.slogdet linalg.qr linalg.svd linalg.svdvals linalg.eig linalg.eigvals linalg.pinv", "S"),
    *_each("linalg.det linalg.cond linalg.matrix_rank", "S"),
    *_each("linalg.cholesky linalg.eigh linalg.eigvalsh", "SPD"),
    *_listed("""
        np.arccosh(big); np.power(p, y); np.power(g, f); np.power(p, j); np.power(j, 3); np.clip(x, -1, 1)
        np.round(x, 2); np.where(mask, x, y); np.select([mask, other], [x, y]); np.choose(j & 1, [x, y])
        np.piecewise(x, [mask], [np.negative, 1]); np.astype(x, np.int64); np.astype(i, np.float64)
        np.any(none); np.all(every); np.any(mask); np.average(x, weights=p); np.maximum.accumulate(x)
        np.quantile(x, 0.3); np.percentile(x, [5, 50, 95]); np.nanquantile(holes, 0.3); np.sort(f); np.sort(P)
        np.sort(x, kind="stable"); np.argsort(x, kind="stable"); np.lexsort((x, j)); np.sort_complex(z)
        np.partition(x, 999); np.argpartition(x, 999); np.unique(i, return_inverse=True, return_counts=True)
        np.searchsorted(knots, x); np.digitize(x, knots); np.interp(x, knots, v); np.bincount(i, x)
        np.histogram(x, 100); np.histogram(x, 100, weights=p); np.histogram(x, knots); np.cov(D); np.corrcoef(D)
        np.take(x, index); x[index]; x[mask]; A[columns[0]]; np.compress(mask, x); np.extract(mask, x)
        np.take_along_axis(A, columns, 1); np.put(out, index, x); np.putmask(out, mask, x); np.place(out, mask, v)
        np.add.at(out, index, x); np.copyto(out, x, where=mask); np.put_along_axis(B, columns, A, 1)
        np.append(x, y); np.insert(x, 5, 1.0); np.delete(x, 5); np.delete(x, i); np.roll(x, 9); np.roll(A, 9, 1)
        np.repeat(x, 3); np.repeat(x, j & 3); np.tile(v, m); np.resize(v, n); np.pad(A, 2); np.pad(A, 2, "reflect")
        np.ascontiguousarray(A.T); np.diag(v); np.meshgrid(v, v); np.indices((m, m)); np.full(n, 2.0)
        np.unravel_index(index, (m, m)); np.ravel_multi_index((i, j), (1000, 50)); np.kaiser(n, 5.0)
        np.outer(v, v); np.kron(S, A[:4, :4]); np.cross(P, Q); np.vecdot(A, B); np.tensordot(A, B); np.gradient(A)
        np.einsum("ij,ij->i", A, B); np.einsum("ij,jk", A, B); np.vander(x, 5); np.polyval(w, x); np.polyfit(x, y, 3)
        np.apply_along_axis(np.sum, 1, A); np.fft.rfft(x); np.fft.fft2(A); np.linalg.norm(P, axis=1)
        np.linalg.solve(S, SPD); np.linalg.lstsq(S, SPD); np.linalg.matrix_power(S, 5); np.linalg.multi_dot([A, B, v])
        rng.random(n); rng.normal(size=n); rng.uniform(1, 2, n); rng.integers(0, 999, n); rng.exponential(size=n)
        rng.gamma(2.0, size=n); rng.beta(2.0, 3.0, n); rng.permutation(x); rng.choice(x, n); rng.poisson(3.0, n)
        np.random.rand(n); np.random.randn(n); np.random.randint(0, 999, n)
    """),
]
