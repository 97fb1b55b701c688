"""Complex functions of infinite operands have NumPy's values, which are those of C's Annex G."""

import numpy as np
import pytest

import lantern

NAMES = """exp exp2 expm1 log log1p sqrt sign reciprocal abs sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh
    arccosh arctanh""".split()
FUNCTIONS = (*(getattr(np, name) for name in NAMES), lambda z: z**0.5, lambda z: 2**z, lambda z: 1j / z)
PARTS = 0.0, -0.0, 0.5, -2.0, np.inf, -np.inf, np.nan


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_infinite_operands(dtype):
    z = np.array([complex(x, y) for x in PARTS for y in PARTS], dtype)
    z = z[np.isinf(z) | (z == 0)]
    results = lantern.diff(lambda z: tuple([f(z) for f in FUNCTIONS]))(z)
    for f, got in zip(FUNCTIONS, results, strict=True):
        with np.errstate(all="ignore"):
            want = f(z)
        for part in np.real, np.imag:
            np.testing.assert_allclose(part(got), part(want), 1e-6, err_msg=str(f), strict=True)
