"""Has SciPy factorise a sparse matrix for compiled code, which first needs the sizes of the factors to make room."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from lantern.compiler.boundary.actions import Mailbox


def arrays_of(factors: Any) -> list[np.ndarray]:
    """Those of the lower triangle, those of the upper one, and the permutations of the rows and the columns."""
    triangles = [each for x in (factors.L, factors.U) for each in (x.data[: x.nnz], x.indices[: x.nnz], x.indptr)]
    return [*triangles, factors.perm_r, factors.perm_c]


def factorise(mailbox: Mailbox, options: tuple[tuple[str, Any], ...], *matrix: np.ndarray) -> list[Any]:
    """Gives the length of each array, and then whether the matrix is singular."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    side, keywords = len(matrix[2]) - 1, {name: dict(x) if type(x) is tuple else x for name, x in options}
    try:
        factors, is_singular = splu(sparse.csc_array(matrix, (side, side)), **keywords), False
    except RuntimeError as error:
        if "singular" not in str(error):
            raise
        factors, is_singular = splu(sparse.eye_array(side, dtype=matrix[0].dtype, format="csc")), True
    arrays = mailbox[threading.get_ident()] = arrays_of(factors)
    return [[*map(len, arrays), is_singular]]


def hand_over(mailbox: Mailbox) -> list[np.ndarray]:
    return mailbox.pop(threading.get_ident())
