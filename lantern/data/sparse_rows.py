"""The rows of sparse matrices as items and batches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lantern import patterns


def as_csr(matrix: Any) -> Any:
    """A dataset of its rows. One that is CSR already is not copied."""
    if matrix.ndim != 2:
        raise ValueError(f"a sparse dataset needs two axes, but this one has the shape {matrix.shape}")
    _require_sound(matrix, "the dataset")
    return matrix.tocsr()


def is_row(item: Any) -> bool:
    """SciPy's arrays give a row with one axis, and its matrices with two."""
    return patterns.is_sparse(item) and item.shape[:-1] in ((), (1,))


def stacked(rows: Sequence[Any], where: str) -> Any:
    from scipy import sparse

    for row in rows:
        _require_sound(row, where)
        if row.shape[-1] != rows[0].shape[-1]:
            raise ValueError(
                f"cannot stack {where}: one sparse row has {rows[0].shape[-1]} columns, and another {row.shape[-1]};"
                " give them one width, or pass `collate_fn=list` to keep them apart"
            )
    parts = [row.reshape(1, row.shape[-1]).tocsr() for row in rows]
    # SciPy's choice of dtype for the indices would follow the rows', and a step would recompile when that changes.
    narrowed = sparse.csr_matrix(sparse.vstack([sparse.csr_matrix(part) for part in parts], format="csr"))
    return narrowed if isinstance(rows[0], sparse.spmatrix) else sparse.csr_array(narrowed)


def _require_sound(matrix: Any, what: str) -> None:
    if patterns.has_pattern(matrix) and (flaw := patterns.flaw_of(matrix)):
        raise ValueError(f"{what} is a malformed {type(matrix).__name__}: {flaw}")
