import numpy as np
import pytest

import lantern
from tests.oracle import assert_same


@pytest.mark.thorough
def test_the_bundled_openblas_gives_eig_numpys_signs_and_order():
    """Both hang on rounding. If this fails, match the range of `scipy-openblas32` to the release in NumPy's wheel."""
    eig, r = lantern.diff(lambda a: np.linalg.eig(a)), np.random.default_rng(0)
    for n in [4, 10, 30] * 20:
        a = r.normal(size=(n, n))
        for matrix in a, a + a.T:
            assert_same(eig(matrix), np.linalg.eig(matrix))
