"""`EmbeddingBag`: the sum, mean or maximum of each bag of a table's rows, without an array of all those rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.targets import is_distributed
from lantern.nn.compiling import entry_point, require_dtype
from lantern.nn.linear import Table, checked_indices


def _require_mode(mode: str) -> None:
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"mode must be 'sum', 'mean' or 'max', not {mode!r}")


def _bounds(indices: np.ndarray, offsets: Any, include_last_offset: bool) -> np.ndarray:
    """Where each bag starts, and where the last one ends."""
    if indices.ndim not in (1, 2) or (indices.ndim == 1) == (offsets is None):
        raise ValueError(f"bags are the rows of a matrix, or a vector with offsets, but the input has {indices.shape}")
    if offsets is None:
        return np.arange(len(indices) + 1) * indices.shape[1]
    starts = np.asarray(offsets)
    if starts.ndim != 1 or starts.dtype.kind not in "iu":
        raise TypeError(f"offsets must be a vector of integers, not {starts.dtype} of the shape {starts.shape}")
    bounds = starts.astype(np.int64) if include_last_offset else np.append(starts.astype(np.int64), len(indices))
    if len(bounds) == 0 or (len(starts) and bounds[0] != 0) or bounds[-1] > len(indices) or np.any(np.diff(bounds) < 0):
        raise ValueError(f"offsets must rise from 0 to at most {len(indices)}, the number of indices")
    return bounds


@entry_point
def embedding_bag(
    input: Any,
    weight: np.ndarray,
    offsets: Any = None,
    *,
    mode: str = "mean",
    per_sample_weights: np.ndarray | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> np.ndarray:
    """`EmbeddingBag` as a function, for a `weight` shaped (rows, features). The result is shaped (bags, features).

    The bags are the rows of a matrix of indices, or the parts of a vector that start at `offsets`.
    """
    _require_mode(mode)
    given, skipped = checked_indices("EmbeddingBag", input, weight, padding_idx)
    bounds, indices = _bounds(given, offsets, setting(include_last_offset, "include_last_offset")), given.flatten()
    if per_sample_weights is not None:
        require_dtype("EmbeddingBag", per_sample_weights, weight.dtype)
        if mode != "sum" or per_sample_weights.shape != given.shape:
            raise ValueError(f"per_sample_weights need the mode 'sum', and the shape of the input, {given.shape}")
    shares = None if per_sample_weights is None else per_sample_weights.flatten()
    # Workers that each hold a part of the table fetch all the rows at once.
    rows = weight[indices] if is_distributed() else None
    if rows is not None and given.ndim == 2 and mode != "max":
        return _sums_of_even_bags(rows, given, shares, skipped, mode == "mean")
    bags = np.zeros((len(bounds) - 1, weight.shape[1]), weight.dtype)
    counts = np.zeros((len(bags), 1), weight.dtype)
    for bag in range(len(bags)):
        for position in range(bounds[bag], bounds[bag + 1]):
            if skipped is None or indices[position] != skipped:
                row = weight[indices[position]] if rows is None else rows[position]
                if mode == "max":  # the first of equal maxima gets the whole gradient
                    bags[bag] = np.where((counts[bag] == 0) | (row > bags[bag]) | (row != row), row, bags[bag])
                else:
                    bags[bag] += row if shares is None else row * shares[position]
                counts[bag] += 1
    return bags / np.maximum(counts, 1) if mode == "mean" else bags


def _sums_of_even_bags(rows: np.ndarray, indices: np.ndarray, shares: Any, skipped: Any, takes_mean: bool) -> Any:
    terms = (rows if shares is None else rows * shares[:, None]).reshape(*indices.shape, rows.shape[1])
    counts = (indices != (-1 if skipped is None else skipped))[..., None]
    sums = np.where(counts, terms, 0).sum(axis=1)
    return sums / np.maximum(counts.sum(axis=1), 1).astype(rows.dtype) if takes_mean else sums


class EmbeddingBag(Table):
    """The `"sum"`, `"mean"` or `"max"` of a table's rows for each bag of indices, without an array of all those rows.

    An empty bag gives zeros, and `padding_idx` counts for nothing. `sparse` and `device` are as in `Embedding`.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        dtype: Any = np.float32,
        device: str | None = None,
    ) -> None:
        _require_mode(mode)
        super().__init__(num_embeddings, embedding_dim, padding_idx, sparse=sparse, dtype=dtype, device=device)
        self.mode, self.include_last_offset = mode, bool(include_last_offset)

    def forward(self, input: Any, offsets: Any = None, per_sample_weights: np.ndarray | None = None) -> np.ndarray:
        """Return an array shaped (bags, embedding_dim).

        The bags are the rows of a matrix of indices, or the parts of a vector that start at `offsets`. With
        `include_last_offset`, the last offset is the end of the last bag. `per_sample_weights` is shaped like the
        input, and needs the mode `"sum"`.
        """
        return embedding_bag(
            input,
            self.weight,
            offsets,
            mode=self.mode,
            per_sample_weights=per_sample_weights,
            include_last_offset=self.include_last_offset,
            padding_idx=self.padding_idx,
        )
