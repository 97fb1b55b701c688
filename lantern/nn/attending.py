"""`scaled_dot_product_attention`, and the two ways in which attention is computed."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from lantern.api.transformations import checkpoint
from lantern.compiler.library import networks
from lantern.compiler.library.numpy.operands import setting
from lantern.compiler.library.slopes import detached
from lantern.nn.compiling import entry_point, is_certain, require_floats
from lantern.nn.dropout import Dropout, kept_scale, require_chance
from lantern.nn.randomness import chances_at, shared_stream

SCORES_IN_A_BLOCK, SHORTEST_BLOCK = 1 << 22, 16


class Attention(NamedTuple):
    """The arrays are shaped (batch, heads, length, features). The mask broadcasts to the scores, and is added."""

    query: np.ndarray
    key: np.ndarray
    value: np.ndarray
    mask: np.ndarray | None
    scale: float
    is_causal: bool
    dropout: float
    position: Any  # in a random stream, of the first weight; None without dropout


def additive(name: str, mask: np.ndarray, dtype: np.dtype, true_bars: bool) -> np.ndarray:
    if mask.dtype.kind == "b":
        return np.where(mask if true_bars else ~mask, dtype.type(-np.inf), dtype.type(0))
    if mask.dtype.kind != "f":
        meaning = "barred" if true_bars else "allowed"
        raise TypeError(
            f"{name} must be booleans, true where attention is {meaning}, or floats to add, not {mask.dtype}"
        )
    return np.asarray(mask, dtype)


def _score_count(query: np.ndarray, key: np.ndarray) -> int:
    return math.prod(query.shape[:3]) * key.shape[2]


def attend(given: Attention) -> np.ndarray:
    """Memory is linear in the length either way: the formula keeps no block's scores for its derivative."""
    batch, heads, length, _ = given.query.shape
    if is_certain(length == 1):  # as in decoding, where packing the keys would cost more than using them
        return weights_of(given, 0, 1) @ given.value
    if networks.may_attend_by_kernel():
        return networks.attend(*given)
    rows = max(SCORES_IN_A_BLOCK // max(batch * heads * given.key.shape[2], 1), SHORTEST_BLOCK)
    if is_certain(rows >= length):
        return weights_of(given, 0, length) @ given.value
    mixed = np.empty((batch, heads, length, given.value.shape[3]), given.value.dtype)
    for first in range(0, length, rows):
        stop = min(first + rows, length)
        mixed[:, :, first:stop] = checkpoint(_mixed_block)(given, first, stop)
    return mixed


def with_dropout(
    query: np.ndarray, key: np.ndarray, value: np.ndarray, mask: Any, is_causal: bool, dropout: Dropout | None
) -> Attention:
    """With the usual scale, and a layer's own stream."""
    chance, position = 0.0, None
    if dropout is not None and dropout.training:
        chance, position = dropout.p, dropout._stream.reserve(_score_count(query, key))
    return Attention(query, key, value, mask, 1 / math.sqrt(query.shape[3]), is_causal, chance, position)


def _mixed_block(given: Attention, first: int, stop: int) -> np.ndarray:
    return weights_of(given, first, stop) @ given.value


def weights_of(given: Attention, first: int, stop: int) -> np.ndarray:
    """Of some queries, after dropout. They are zeros where every key is barred."""
    (batch, heads, length, _), count = given.query.shape, given.key.shape[2]
    scores, rows = (given.query[:, :, first:stop] * given.scale) @ given.key.swapaxes(2, 3), np.arange(first, stop)
    if given.mask is not None:
        scores = scores + np.broadcast_to(given.mask, (*given.mask.shape[:2], length, count))[:, :, first:stop]
    if given.is_causal:
        scores = np.where(rows[:, None] < np.arange(count), -np.inf, scores)
    top = np.max(detached(scores), -1, keepdims=True, initial=-np.inf)
    is_barred = top == -np.inf
    terms = np.exp(scores - np.where(is_barred, 0, top))
    weights = terms / (np.sum(terms, -1, keepdims=True) + is_barred)
    if given.position is None:
        return weights
    places = (np.arange(batch * heads).reshape((batch, heads, 1, 1)) * length + rows[:, None]) * count + np.arange(
        count
    )
    return np.where(chances_at(given.position, places, given.dropout), 0, weights * kept_scale(given.dropout))


@entry_point
def scaled_dot_product_attention(
    query: np.ndarray,
    key: np.ndarray,
    value: np.ndarray,
    attn_mask: np.ndarray | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> np.ndarray:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`, in memory that is linear in the lengths.

    The query is shaped (..., L, E), the key (..., S, E), the value (..., S, V) and the result (..., L, V). `scale`
    defaults to `1 / sqrt(E)`. A boolean mask is true where attention is allowed. With `is_causal`, query `i` sees no
    key after key `i`. With `enable_gqa`, the key and value may have fewer heads than the query. Its dropout draws from
    the stream of `dropout`, which no checkpoint holds.
    """
    _check(query, key, value)
    require_chance("dropout_p", dropout_p)
    if setting(enable_gqa, "enable_gqa"):
        key, value = _for_each_head(key, query), _for_each_head(value, query)
    leading = np.broadcast_shapes(query.shape[:-2], key.shape[:-2], value.shape[:-2])
    q, k, v = [_as_heads(np.broadcast_to(x, (*leading, *x.shape[-2:]))) for x in (query, key, value)]
    mask = None if attn_mask is None else _mask_of(attn_mask, (*leading, q.shape[2], k.shape[2]), q.dtype)
    factor = 1 / math.sqrt(max(q.shape[3], 1)) if scale is None else float(scale)
    position = None if is_certain(dropout_p == 0) else shared_stream().reserve(_score_count(q, k) * (dropout_p > 0))
    mixed = attend(Attention(q, k, v, mask, factor, setting(is_causal, "is_causal"), float(dropout_p), position))
    if len(leading) > 2:
        return mixed.copy().reshape((*leading, *mixed.shape[2:]))
    return mixed[(0,) * (2 - len(leading))]


def _check(query: np.ndarray, key: np.ndarray, value: np.ndarray) -> None:
    require_floats("scaled_dot_product_attention", query)
    if not query.dtype == key.dtype == value.dtype:
        raise TypeError(f"attention needs one dtype, but got {query.dtype}, {key.dtype} and {value.dtype}")
    if (
        min(query.ndim, key.ndim, value.ndim) < 2
        or query.shape[-1] != key.shape[-1]
        or key.shape[-2] != value.shape[-2]
    ):
        raise ValueError(
            "attention needs a query of (..., L, E), a key of (..., S, E) and a value of (..., S, Ev), but they have"
            f" the shapes {query.shape}, {key.shape} and {value.shape}"
        )


def _for_each_head(x: np.ndarray, query: np.ndarray) -> np.ndarray:
    if min(x.ndim, query.ndim) < 3 or x.shape[-3] == 0 or query.shape[-3] % x.shape[-3]:
        raise ValueError(f"enable_gqa needs the heads of {x.shape} to divide those of the query, {query.shape}")
    return np.repeat(x, query.shape[-3] // x.shape[-3], -3)


def _as_heads(x: np.ndarray) -> np.ndarray:
    return x[(None,) * (4 - x.ndim)] if x.ndim <= 4 else x.copy().reshape((math.prod(x.shape[:-3]), *x.shape[-3:]))


def _mask_of(given: np.ndarray, scores: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    pairs = zip(given.shape[::-1], scores[::-1], strict=False)
    if given.ndim > len(scores) or not all([size == 1 or size == wanted for size, wanted in pairs]):
        raise ValueError(f"attn_mask must broadcast to the shape {scores}, but has {given.shape}")
    mask = additive("attn_mask", given, dtype, true_bars=False)
    return _as_heads(
        np.broadcast_to(mask, (*scores[:-3], *mask.shape[-3:])) if mask.ndim > 3 and len(scores) > 4 else mask
    )
