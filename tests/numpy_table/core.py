"""Elementwise functions, operators, dtypes, creation, indexing and products."""

import numpy as np

from tests.numpy_table import raises, refused, value_only

ROWS = [
    lambda A, v: np.dot(A, v),
    lambda A: (A.T, A[1:]),
    lambda x, f32: np.sin(x) * f32,
    lambda x, mask: x[mask],
    value_only(lambda x: np.floor(x)),
    raises(lambda x, v: x + v),
    raises(lambda x, n: x[n]),
    refused(lambda x: np.sum(x, foo=1)),
]
