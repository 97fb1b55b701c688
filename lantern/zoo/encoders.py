"""The parts of a layer that BERT and the vision transformer have in common."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern import nn
from lantern.nn.attending import additive, attend, with_dropout
from lantern.zoo.configs import Config


def split_heads(x: np.ndarray, heads: int) -> np.ndarray:
    return x.reshape((*x.shape[:2], heads, x.shape[2] // heads)).swapaxes(1, 2)


def join_heads(x: np.ndarray) -> np.ndarray:
    batch, heads, length, features = x.shape
    return x.swapaxes(1, 2).copy().reshape((batch, length, heads * features))


def require_heads(width: int, heads: int) -> int:
    if heads < 1 or width % heads:
        raise ValueError(f"{heads} heads do not divide a width of {width}")
    return heads


def checked_ids(ids: Any, most: int) -> np.ndarray:
    given = np.asarray(ids)
    if given.ndim != 2 or not 1 <= given.shape[1] <= most:
        raise ValueError(f"the ids must be shaped (batch, length), with a length of 1 to {most}, not {given.shape}")
    return given


def key_mask(attention_mask: Any, ids: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A tokeniser's mask is nonzero at the real tokens."""
    mask = np.asarray(attention_mask)
    if mask.shape != ids.shape:
        raise ValueError(f"attention_mask must have the shape of the ids, {ids.shape}, not {mask.shape}")
    return additive("attention_mask", mask != 0, dtype, true_bars=False)[:, None, None]


class SelfAttention(nn.Module):
    def __init__(self, config: Config, bias: bool = True) -> None:
        super().__init__()
        self.heads = require_heads(width := config.hidden_size, config.num_attention_heads)
        self.query, self.key, self.value = (nn.Linear(width, width, bias) for _ in range(3))
        self.dropout = nn.Dropout(config.attention_probs_dropout_prob)

    def forward(self, x: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        query, key, value = [split_heads(layer(x), self.heads) for layer in (self.query, self.key, self.value)]
        return join_heads(attend(with_dropout(query, key, value, mask, False, self.dropout)))


class Dense(nn.Module):
    """A linear layer, and then an activation or a dropout."""

    def __init__(self, inputs: int, outputs: int, then: nn.Module) -> None:
        super().__init__()
        self.dense, self.then = nn.Linear(inputs, outputs), then

    def forward(self, x: np.ndarray) -> np.ndarray:
        return self.then(self.dense(x))
