"""`MultiheadAttention`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lantern.compiler.library.numpy.operands import setting
from lantern.nn.attending import additive, attend, weights_of, with_dropout
from lantern.nn.compiling import require_dtype
from lantern.nn.dropout import Dropout
from lantern.nn.linear import Linear, affine
from lantern.nn.module import Module
from lantern.nn.options import real, whole
from lantern.nn.randomness import uniform


def _xavier(rows: int, columns: int, dtype: Any) -> np.ndarray:
    return uniform((rows, columns), math.sqrt(6 / (rows + columns)), dtype)


def _joint_mask(queries: np.ndarray, keys: np.ndarray, padding: Any, pairs: Any, is_batched: bool) -> np.ndarray | None:
    (batch, heads, targets, _), sources, mask = queries.shape, keys.shape[2], None
    if padding is not None:
        wanted = (batch, sources) if is_batched else (sources,)
        if padding.shape != wanted:
            raise ValueError(f"key_padding_mask must have the shape {wanted}, not {padding.shape}")
        mask = (
            additive("key_padding_mask", padding, queries.dtype, true_bars=True).copy().reshape((batch, 1, 1, sources))
        )
    if pairs is None:
        return mask
    shared, separate = (targets, sources), (batch * heads, targets, sources)
    if pairs.shape != shared and pairs.shape != separate:
        raise ValueError(f"attn_mask must have the shape {shared} or {separate}, not {pairs.shape}")
    added = additive("attn_mask", pairs, queries.dtype, true_bars=True)
    added = added[None, None] if pairs.ndim == 2 else added.reshape((batch, heads, targets, sources))
    return added if mask is None else mask + added


class MultiheadAttention(Module):
    """Attention with `num_heads` heads, between learnt projections of a query, a key and a value.

    Inputs are shaped (length, batch, features), or (batch, length, features) with `batch_first`, or (length, features).
    The key has `kdim` features and the value `vdim`, by default `embed_dim`. A query with every key barred gets weights
    of zero, where PyTorch's are NaN. There is no `add_bias_kv` or `add_zero_attn`.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        self.embed_dim, self.num_heads = whole("embed_dim", embed_dim), whole("num_heads", num_heads)
        if embed_dim % num_heads:
            raise ValueError(f"{num_heads} heads do not divide an embed_dim of {embed_dim}")
        size = self.embed_dim
        self.kdim, self.vdim = (
            whole("kdim", size if kdim is None else kdim),
            whole("vdim", size if vdim is None else vdim),
        )
        self.batch_first = bool(batch_first)
        is_packed = self.kdim == self.vdim == size
        self.in_proj_weight = _xavier(3 * size, size, dtype) if is_packed else None
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if is_packed else _xavier(size, columns, dtype) for columns in (size, self.kdim, self.vdim)
        )
        self.in_proj_bias = np.zeros(3 * size, dtype) if bias else None
        self.out_proj = Linear(size, size, bias, dtype=dtype)
        self.out_proj.bias = np.zeros(size, dtype) if bias else None
        self._dropout = Dropout(dropout) if real("dropout", dropout, most=1.0) else None

    @property
    def dropout(self) -> float:
        """The probability of dropping a weight of attention while training."""
        return 0.0 if self._dropout is None else self._dropout.p

    def forward(
        self,
        query: np.ndarray,
        key: np.ndarray,
        value: np.ndarray,
        key_padding_mask: np.ndarray | None = None,
        need_weights: bool = True,
        attn_mask: np.ndarray | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return `(output, weights)` for L queries and S keys. The output is shaped like the query.

        `key_padding_mask` is shaped (batch, S), and `attn_mask` (L, S) or `(batch * num_heads, L, S)`. A true entry
        bars a key, and floats are added to the scores. With `is_causal`, query `i` sees no key after key `i`; unlike
        PyTorch's hint, it needs no mask.

        The weights are shaped (batch, L, S), or (batch, num_heads, L, S) without `average_attn_weights`. Without
        `need_weights` they are `None`, and the memory is linear in the lengths.
        """
        queries = self._heads("query", query, self.q_proj_weight, 0)
        keys = self._heads("key", key, self.k_proj_weight, 1)
        values = self._heads("value", value, self.v_proj_weight, 2)
        if query.ndim != key.ndim or key.shape[:-1] != value.shape[:-1] or len(queries) != len(keys):
            raise ValueError(
                "MultiheadAttention needs one batch size, and a value for each key, but the query, key and value have"
                f" the shapes {query.shape}, {key.shape} and {value.shape}"
            )
        mask = _joint_mask(queries, keys, key_padding_mask, attn_mask, is_batched=query.ndim == 3)
        attention = with_dropout(queries, keys, values, mask, setting(is_causal, "is_causal"), self._dropout)
        mixed = attend(attention).transpose((0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3))
        output = self.out_proj(mixed.copy().reshape(query.shape))
        if not setting(need_weights, "need_weights"):
            return output, None
        # The output does not depend on these, so they cost nothing in a program that drops them.
        weights = weights_of(attention, 0, queries.shape[2])
        shown = np.mean(weights, 1) if setting(average_attn_weights, "average_attn_weights") else weights
        return output, shown if query.ndim == 3 else shown[0]

    def _heads(self, name: str, x: np.ndarray, own_weight: Any, third: int) -> np.ndarray:
        """The projection of one input, shaped (batch, heads, length, features of a head)."""
        size = self.out_proj.weight.shape[1]
        rows = slice(third * size, (third + 1) * size)
        weight = own_weight if self.in_proj_weight is None else self.in_proj_weight[rows]
        require_dtype("MultiheadAttention", x, weight.dtype)
        if x.ndim not in (2, 3) or x.shape[-1] != weight.shape[1]:
            raise ValueError(
                f"MultiheadAttention needs a {name} of 2 or 3 axes, with {weight.shape[1]} features last, not {x.shape}"
            )
        projected = affine(x, weight, None if self.in_proj_bias is None else self.in_proj_bias[rows])
        split = projected.reshape((*x.shape[:-1], self.num_heads, size // self.num_heads))
        if x.ndim == 2:
            return split.swapaxes(0, 1)[None]
        return split.transpose((0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3))
