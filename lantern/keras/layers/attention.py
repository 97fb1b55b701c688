"""Attention."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern import nn
from lantern.keras.layers.activations import masked_softmax
from lantern.keras.layers.base import Layer, Mask, Weight, axes_of, floats, one_of
from lantern.nn.attending import additive, attend, weights_of, with_dropout
from lantern.nn.options import whole


class MultiHeadAttention(Layer):
    keeps_mask = True

    @classmethod
    def completed(cls, config: dict[str, Any], version: tuple[int, ...]) -> dict[str, Any]:
        return config | {"uses_up_masks": version >= (3, 8)}

    def __init__(
        self,
        num_heads: int,
        key_dim: int,
        value_dim: int | None = None,
        dropout: float = 0.0,
        use_bias: bool = True,
        output_shape: Any = None,
        attention_axes: Any = None,
        uses_up_masks: bool = False,
    ) -> None:
        super().__init__()
        self.uses_up_masks = uses_up_masks
        self.num_heads, self.key_dim = whole("num_heads", num_heads), whole("key_dim", key_dim)
        self.value_dim, self.use_bias = whole("value_dim", value_dim or key_dim), bool(use_bias)
        self.output_shape = (None,) if output_shape is None else axes_of(output_shape)
        self.dropout = nn.Dropout(dropout) if dropout else None
        if attention_axes is not None and axes_of(attention_axes) != (1,):
            raise ValueError(f"it attends along the axes {attention_axes}, and only sequences are supported")

    def expected_weights(self) -> list[Weight]:
        found, keys, values = [], (self.num_heads, self.key_dim), (self.num_heads, self.value_dim)
        shapes: dict[str, Any] = {"query": ((None,), keys), "key": ((None,), keys), "value": ((None,), values)}
        for name, (given, made) in (shapes | {"output": (values, self.output_shape)}).items():
            found.append(Weight(f"{name}_kernel", (*given, *made), group=f"{name}_dense/"))
            found += [Weight(f"{name}_bias", made, group=f"{name}_dense/")] * self.use_bias
        return found

    def _projected(self, name: str, x: np.ndarray, axes: int) -> np.ndarray:
        """The kernel's first `axes` meet the last of `x`."""
        kernel = getattr(self, f"{name}_kernel")
        if x.ndim != 2 + axes:
            raise ValueError(f"MultiHeadAttention needs a {name} shaped (batch, steps, features), not {x.shape}")
        y = np.tensordot(floats(x, kernel), kernel, axes)
        return y + getattr(self, f"{name}_bias") if self.use_bias else y

    def forward(
        self,
        query: np.ndarray,
        value: np.ndarray,
        key: np.ndarray | None = None,
        query_mask: Mask = None,
        value_mask: Mask = None,
        key_mask: Mask = None,
        attention_mask: Mask = None,
        return_attention_scores: bool = False,
        use_causal_mask: bool = False,
    ) -> Any:
        given = {"query": query, "key": value if key is None else key, "value": value}
        q, k, v = [self._projected(name, x, 1).swapaxes(1, 2) for name, x in given.items()]
        if not len(q) == len(k) == len(v) or k.shape[2] != v.shape[2]:
            raise ValueError(f"MultiHeadAttention cannot take a query of {query.shape} and a value of {value.shape}")
        masks = [each[:, None, None, :] for each in (value_mask, key_mask) if each is not None]
        masks += [] if query_mask is None else [query_mask[:, None, :, None]]
        if attention_mask is not None:
            masks.append(attention_mask[:, None] if attention_mask.ndim == 3 else np.array(attention_mask, ndmin=4))
        added = sum([additive("a mask", each != 0, q.dtype, true_bars=False) for each in masks]) if masks else None
        if isinstance(added, np.ndarray):
            np.broadcast_to(added, (*q.shape[:3], k.shape[2]))  # which checks its shape
        attention = with_dropout(q, k, v, added, use_causal_mask, self.dropout)
        attended = attend(attention)
        if isinstance(added, np.ndarray) and self.dropout is None and not return_attention_scores:
            # Keras's fused attention bars with a finite number, so a step that may see nothing sees all alike.
            allowed = (added == 0) & np.tri(q.shape[2], k.shape[2], dtype=bool) if use_causal_mask else added == 0
            attended = np.where(np.any(allowed, -1, keepdims=True), attended, np.mean(v, 2, keepdims=True))
        output = self._projected("output", attended.swapaxes(1, 2), 2)
        if not return_attention_scores:
            return output
        return output, weights_of(with_dropout(q, k, v, added, use_causal_mask, None), 0, q.shape[2])


class Attention(Layer):
    scale: Any = None
    concat_score_weight: Any = None

    def __init__(self, use_scale: bool = False, score_mode: str = "dot", dropout: float = 0.0) -> None:
        super().__init__()
        self.use_scale, self.score_mode = bool(use_scale), one_of("score_mode", score_mode, "dot", "concat")
        self.dropout = nn.Dropout(dropout) if dropout else None

    def expected_weights(self) -> list[Weight]:
        return [
            *[Weight("scale", ())] * self.use_scale,
            *[Weight("concat_score_weight", ())] * (self.score_mode == "concat"),
        ]

    def mask_after(self, x: Any, mask: Any) -> Mask:
        return None if mask is None else mask[0]

    def _scores(self, query: np.ndarray, key: np.ndarray) -> np.ndarray:
        scale = 1 if self.scale is None else self.scale
        if self.score_mode == "dot":
            return query @ key.swapaxes(-1, -2) * scale
        return self.concat_score_weight * np.sum(np.tanh(scale * (query[..., None, :] + key[..., None, :, :])), -1)

    def forward(
        self, inputs: Any, mask: Any = None, return_attention_scores: bool = False, use_causal_mask: bool = False
    ) -> Any:
        query, value, key = floats(inputs[0]), floats(inputs[1]), floats(inputs[-1])
        scores, counts = (
            self._scores(query, key),
            None if mask is None or mask[1] is None else mask[1][..., None, :] != 0,
        )
        if use_causal_mask:
            earlier = np.tri(scores.shape[-2], scores.shape[-1], dtype=bool)
            counts = earlier if counts is None else counts & earlier
        weights = masked_softmax(scores, (-1,), counts)
        weights = weights if self.dropout is None else self.dropout(weights)
        output = weights @ value
        if mask is not None and mask[0] is not None:
            output = np.where(mask[0][..., None] != 0, output, 0)
        return (output, weights) if return_attention_scores else output


class AdditiveAttention(Attention):
    def __init__(self, use_scale: bool = True, dropout: float = 0.0) -> None:
        super().__init__(use_scale, "dot", dropout)

    def expected_weights(self) -> list[Weight]:
        return [Weight("scale", (None,))] * self.use_scale

    def _scores(self, query: np.ndarray, key: np.ndarray) -> np.ndarray:
        terms = np.tanh(query[..., None, :] + key[..., None, :, :])
        return np.sum(terms if self.scale is None else terms * self.scale, -1)
