"""The encoder and decoder of a transformer (Vaswani and others, 2017)."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from lantern.nn import init
from lantern.nn.activations import gelu, relu
from lantern.nn.attention import MultiheadAttention
from lantern.nn.containers import ModuleList
from lantern.nn.dropout import Dropout
from lantern.nn.linear import Linear
from lantern.nn.module import Module
from lantern.nn.normalization import LayerNorm
from lantern.nn.options import whole

Activation = str | Callable[[np.ndarray], np.ndarray]
Mask = np.ndarray | None


class _Layer(Module):
    """Each sublayer has a norm and a dropout, numbered from 1. The last is the feed-forward network."""

    _attentions: tuple[str, ...]
    self_attn: MultiheadAttention
    norm1: LayerNorm
    norm2: LayerNorm
    dropout1: Dropout
    dropout2: Dropout

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        *,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        if not callable(activation) and activation not in ("relu", "gelu"):
            raise ValueError(f"activation must be 'relu', 'gelu' or a function, not {activation!r}")
        for name in self._attentions:
            setattr(self, name, MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first, dtype=dtype))
        self.linear1, self.dropout = Linear(d_model, dim_feedforward, bias, dtype=dtype), Dropout(dropout)
        self.linear2, self.norm_first = Linear(dim_feedforward, d_model, bias, dtype=dtype), bool(norm_first)
        for number in range(1, len(self._attentions) + 2):
            setattr(self, f"norm{number}", LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype))
            setattr(self, f"dropout{number}", Dropout(dropout))
        self.activation = activation if callable(activation) else {"relu": relu, "gelu": gelu}[activation]

    def _with_residual(self, x: np.ndarray, norm: Module, dropout: Module, sublayer: Callable[..., Any]) -> np.ndarray:
        return x + dropout(sublayer(norm(x))) if self.norm_first else norm(x + dropout(sublayer(x)))

    def _attend_to_itself(self, x: np.ndarray, mask: Mask, padding: Mask, is_causal: bool) -> np.ndarray:
        def attend(x: np.ndarray) -> np.ndarray:
            return self.self_attn(x, x, x, padding, False, mask, is_causal=is_causal)[0]

        return self._with_residual(x, self.norm1, self.dropout1, attend)

    def _feed_forward(self, x: np.ndarray) -> np.ndarray:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


class TransformerEncoderLayer(_Layer):
    """Self-attention and then a feed-forward network, each with a residual connection and a layer norm.

    Inputs are shaped as for `MultiheadAttention`, with `d_model` features. `activation` is `"relu"`, `"gelu"` or a
    function. With `norm_first`, each norm comes before its sublayer, and not after the sum.
    """

    _attentions = ("self_attn",)

    def forward(
        self, src: np.ndarray, src_mask: Mask = None, src_key_padding_mask: Mask = None, is_causal: bool = False
    ) -> np.ndarray:
        """Return an array shaped like `src`. The masks and `is_causal` are those of `MultiheadAttention.forward`."""
        x = self._attend_to_itself(src, src_mask, src_key_padding_mask, is_causal)
        return self._with_residual(x, self.norm2, self.dropout2, self._feed_forward)


class TransformerDecoderLayer(_Layer):
    """Self-attention, attention to the encoder's output, and then a feed-forward network.

    Its options and the layout of its inputs are those of `TransformerEncoderLayer`.
    """

    _attentions = ("self_attn", "multihead_attn")
    multihead_attn: MultiheadAttention
    norm3: LayerNorm
    dropout3: Dropout

    def forward(
        self,
        tgt: np.ndarray,
        memory: np.ndarray,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> np.ndarray:
        """Return an array shaped like `tgt`. `memory` is the encoder's output.

        The `tgt_` arguments are for self-attention, and the `memory_` ones for attention to `memory`. They mean what
        those of `MultiheadAttention.forward` mean.
        """

        def recall(x: np.ndarray) -> np.ndarray:
            padding = memory_key_padding_mask
            return self.multihead_attn(x, memory, memory, padding, False, memory_mask, is_causal=memory_is_causal)[0]

        x = self._attend_to_itself(tgt, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        x = self._with_residual(x, self.norm2, self.dropout2, recall)
        return self._with_residual(x, self.norm3, self.dropout3, self._feed_forward)


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        self.num_layers = whole("num_layers", num_layers)
        self.layers, self.norm = ModuleList(copy.deepcopy(layer) for _ in range(num_layers)), norm

    def _through_all(self, x: np.ndarray, *arguments: Any) -> np.ndarray:
        for layer in self.layers:
            x = layer(x, *arguments)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """`num_layers` copies of an encoder layer, which all start from its weights, and then `norm` if there is one.

    `enable_nested_tensor` is accepted as in PyTorch, and has no effect.
    """

    def __init__(
        self, encoder_layer: Module, num_layers: int, norm: Module | None = None, enable_nested_tensor: bool = True
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self, src: np.ndarray, mask: Mask = None, src_key_padding_mask: Mask = None, is_causal: bool | None = None
    ) -> np.ndarray:
        """Return an array shaped like `src`. Every layer gets the masks, as in `TransformerEncoderLayer.forward`."""
        return self._through_all(src, mask, src_key_padding_mask, bool(is_causal))


class TransformerDecoder(_Stack):
    """`num_layers` copies of a decoder layer, which all start from its weights, and then `norm` if there is one."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: np.ndarray,
        memory: np.ndarray,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> np.ndarray:
        """Return an array shaped like `tgt`. Every layer gets the rest, as in `TransformerDecoderLayer.forward`."""
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        return self._through_all(tgt, memory, *masks, bool(tgt_is_causal), memory_is_causal)


class Transformer(Module):
    """A `TransformerEncoder` and a `TransformerDecoder`, each ending in a layer norm.

    The options are those of `TransformerEncoderLayer`. It has no embeddings and no encoding of positions, so its inputs
    must already have `d_model` features.
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        *,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__()
        options = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps, batch_first, norm_first, bias

        def stack(kind: Callable[..., Module], layer: type[_Layer], count: int) -> Module:
            return kind(layer(*options, dtype=dtype), count, LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype))

        self.encoder, self.decoder = (
            stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
            if custom_encoder is None
            else custom_encoder,
            stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
            if custom_decoder is None
            else custom_decoder,
        )
        self.d_model, self.nhead, self.batch_first = d_model, nhead, bool(batch_first)
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: np.ndarray,
        tgt: np.ndarray,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> np.ndarray:
        """Encode `src`, decode `tgt` against the result, and return an array shaped like `tgt`.

        The `src_` arguments go to the encoder, and the `tgt_` and `memory_` ones to the decoder.
        """
        memory = self.encoder(src, src_mask, src_key_padding_mask, src_is_causal)
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        return self.decoder(tgt, memory, *masks, tgt_is_causal, memory_is_causal)

    @staticmethod
    def generate_square_subsequent_mask(sz: int, *, dtype: Any = np.float32) -> np.ndarray:
        """A causal mask shaped (sz, sz), with minus infinity above the diagonal and zero elsewhere.

        `is_causal` does the same without an array.
        """
        return np.where(np.arange(sz)[:, None] < np.arange(sz), -np.inf, 0).astype(dtype)
