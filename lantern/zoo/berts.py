"""BERT (Devlin, Chang, Lee and Toutanova, 2018), with the names of transformers' `BertModel`."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern import nn
from lantern.zoo.configs import Config, activation, configure, drawn, published_state
from lantern.zoo.encoders import Dense, SelfAttention, checked_ids, key_mask
from lantern.zoo.weights import Source, loaded

_DEFAULTS = {
    "vocab_size": 30522,
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "hidden_act": "gelu",
    "hidden_dropout_prob": 0.1,
    "attention_probs_dropout_prob": 0.1,
    "max_position_embeddings": 512,
    "type_vocab_size": 2,
    "layer_norm_eps": 1e-12,
    "pad_token_id": 0,
    "initializer_range": 0.02,
}
_FIXED = {"model_type": "bert", "position_embedding_type": "absolute", "is_decoder": False}


class Embeddings(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.word_embeddings = nn.Embedding(config.vocab_size, config.hidden_size, config.pad_token_id)
        self.position_embeddings = nn.Embedding(config.max_position_embeddings, config.hidden_size)
        self.token_type_embeddings = nn.Embedding(config.type_vocab_size, config.hidden_size)
        self.LayerNorm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)

    def forward(self, ids: np.ndarray, token_type_ids: Any) -> np.ndarray:
        x = self.word_embeddings(ids) + self.token_type_embeddings(0 if token_type_ids is None else token_type_ids)
        return self.dropout(self.LayerNorm(x + self.position_embeddings.weight[: ids.shape[1]]))


class Output(nn.Module):
    def __init__(self, inputs: int, config: Config) -> None:
        super().__init__()
        self.dense = nn.Linear(inputs, config.hidden_size)
        self.LayerNorm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)

    def forward(self, x: np.ndarray, residual: np.ndarray) -> np.ndarray:
        return self.LayerNorm(self.dropout(self.dense(x)) + residual)


class Layer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.attention = nn.ModuleDict({"self": SelfAttention(config), "output": Output(config.hidden_size, config)})
        self.intermediate = Dense(config.hidden_size, config.intermediate_size, activation(config.hidden_act))
        self.output = Output(config.intermediate_size, config)

    def forward(self, x: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        x = self.attention["output"](self.attention["self"](x, mask), x)
        return self.output(self.intermediate(x), x)


class Bert(nn.Module):
    """What `bert` returns. Its parameters have the names of transformers' `BertModel`."""

    def __init__(self, config: Config, has_pooler: bool = True) -> None:
        super().__init__()
        self.hidden_size, self.embeddings = config.hidden_size, Embeddings(config)
        self.encoder = nn.ModuleDict({"layer": nn.ModuleList(Layer(config) for _ in range(config.num_hidden_layers))})
        self.pooler = Dense(config.hidden_size, config.hidden_size, nn.Tanh()) if has_pooler else None

    def forward(self, input_ids: Any, attention_mask: Any = None, token_type_ids: Any = None) -> np.ndarray:
        """The last hidden states, shaped (batch, length, hidden_size), for tokens shaped (batch, length).

        `attention_mask` has zeros at the padding. `token_type_ids` is zeros by default.
        """
        ids = checked_ids(input_ids, len(self.embeddings.position_embeddings.weight))
        x = self.embeddings(ids, token_type_ids)
        mask = None if attention_mask is None else key_mask(attention_mask, ids, x.dtype)
        for layer in self.encoder["layer"]:
            x = layer(x, mask)
        return x


def bert(*, pretrained: Source = None, **config: Any) -> Bert:
    """A BERT encoder, by default of the base size. It maps tokens to their last hidden states.

    The keywords are those of transformers' `BertConfig`. A `pretrained` model, such as
    `"sentence-transformers/all-MiniLM-L6-v2"`, takes its sizes from `config.json` and starts in eval mode. A stored
    head is left out.
    """
    settings = configure(pretrained, _DEFAULTS, _FIXED, config)
    if pretrained is None:
        return drawn(Bert(settings), settings.initializer_range)
    state = published_state(pretrained, "bert")
    own = {name: x for name, x in state.items() if name.startswith(("embeddings.", "encoder.", "pooler."))}
    own.pop("embeddings.position_ids", None)
    return loaded(Bert(settings, "pooler.dense.weight" in own), own, pretrained).eval()
