"""The Laplacian of a graph."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph as graphs

from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.scipy.limits import refuse_use
from lantern.compiler.library.scipy.sparse.arithmetic import mapped
from lantern.compiler.library.scipy.sparse.entries import with_values
from lantern.compiler.library.scipy.sparse.objects import entries_of, made
from lantern.compiler.stage.rules import declare


@declare(graphs.laplacian, compiled=True, split="arrays")
def _laplacian(
    csgraph: Any,
    normed: Any = False,
    return_diag: Any = False,
    use_out_degree: Any = False,
    *,
    copy: Any = True,
    form: Any = "array",
    dtype: Any = None,
    symmetrized: Any = False,
) -> Any:
    if not setting(copy, "`copy`") or setting(form, "`form`") != "array":
        refuse_use("sparse.csgraph.laplacian", "`copy=False` or another `form`", "leave it out")
    if csgraph.ndim != 2 or csgraph.shape[0] != csgraph.shape[1]:
        raise ValueError("csgraph must be a square matrix or array")
    is_normed = setting(normed, "`normed`")
    links = csgraph.astype(np.float64) if is_normed and csgraph.dtype.kind in "iu" else csgraph
    dtype = links.dtype if dtype is None else dtype
    links = links + links.T if setting(symmetrized, "`symmetrized`") else links
    degrees = np.asarray(links.sum(axis=1 if setting(use_out_degree, "`use_out_degree`") else 0)).ravel()
    degrees = diagonal = degrees - links.diagonal()
    if is_normed:
        diagonal, degrees = degrees != 0, np.sqrt(np.where(degrees == 0, 1, degrees))
    if not sparse.issparse(links):
        found = -(links / degrees / degrees[:, None] if is_normed else links)
        np.fill_diagonal(found, diagonal)
    elif links.format == "dia" and not is_normed:
        found = mapped(links, np.negative)
        found.setdiag(diagonal)
    else:
        e = entries_of(found := links.tocoo())
        values = e.values / degrees[e.rows] / degrees[e.columns] if is_normed else e.values
        found = made(type(found), with_values(e, -values))
        found.setdiag(diagonal)
    found = found.astype(dtype, copy=False)
    return (found, degrees.astype(dtype)) if setting(return_diag, "`return_diag`") else found
