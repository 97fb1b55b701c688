"""`norm` and `matrix_power`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from lantern.compiler.library.numpy.operands import axes_of, setting
from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.library.scipy.sparse.entries import changed, with_values
from lantern.compiler.library.scipy.sparse.products import matrix_power
from lantern.compiler.library.scipy.sparse.reductions import sums_along
from lantern.compiler.library.scipy.sparse.tidying import tidied_entries
from lantern.compiler.stage.rules import declare

declare(linalg.matrix_power, compiled=True)(lambda A, power: matrix_power(A, power))


@declare(linalg.norm, compiled=True, split="arrays")
def _norm(x: Any, ord: Any = None, axis: Any = None) -> Any:
    if not sparse.issparse(x):
        raise TypeError("input is not sparse. use numpy.linalg.norm")
    e, axes, ord = tidied_entries(x), axes_of(axis, x.ndim), setting(ord, "`ord`")
    if len(axes) == x.ndim and ord in (None, "fro", "f"):
        return np.linalg.norm(e.values)
    if x.ndim == 1 or (len(axes) == 2 and ord in (2, -2)):
        refuse_use("sparse.linalg.norm", "this `ord`", "make the array dense")
    sizes = changed(e, values=np.abs(e.values))
    if len(axes) == 2:
        if ord not in (1, -1, np.inf, -np.inf):
            raise ValueError("Invalid norm order for matrices.")
        sums = sums_along(sizes, axes[0] if abs(ord) == 1 else axes[1])
        return np.max(sums) if ord > 0 else np.min(sums)
    if isinstance(ord, str):
        raise ValueError("Invalid norm order for vectors.")
    if ord in (np.inf, -np.inf):
        return (abs(x.tocsr()).max(axes[0]) if ord > 0 else abs(x.tocsr()).min(axes[0])).toarray().ravel()
    if ord in (0, 1):
        return sums_along(sizes if ord else changed(e, values=e.values != 0), axes[0])
    if ord in (None, 2):
        return np.sqrt(sums_along(changed(e, values=e.values * e.values), axes[0]))
    return sums_along(with_values(e, sizes.values**ord), axes[0]) ** (1 / ord)
