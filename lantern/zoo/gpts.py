"""GPT-2 (Radford and others, 2019), with the names of transformers' `GPT2LMHeadModel`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lantern import nn
from lantern.compiler.library.numpy.operands import setting
from lantern.nn.attending import attend, with_dropout
from lantern.nn.compiling import entry_point
from lantern.zoo.configs import Config, activation, configure, drawn, published_state
from lantern.zoo.encoders import checked_ids, join_heads, key_mask, require_heads, split_heads
from lantern.zoo.sampling import Sampling
from lantern.zoo.weights import Source, loaded

_DEFAULTS = {
    "vocab_size": 50257,
    "n_positions": 1024,
    "n_embd": 768,
    "n_layer": 12,
    "n_head": 12,
    "n_inner": None,
    "activation_function": "gelu_new",
    "resid_pdrop": 0.1,
    "embd_pdrop": 0.1,
    "attn_pdrop": 0.1,
    "layer_norm_epsilon": 1e-5,
    "initializer_range": 0.02,
    "eos_token_id": 50256,
    "tie_word_embeddings": True,
}
_FIXED = {
    "model_type": "gpt2",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "add_cross_attention": False,
}


class Cache(NamedTuple):
    """The keys and values of all tokens so far. The new ones go from `start` on: a whole prompt, or one token."""

    arrays: np.ndarray  # shaped (2, batch, heads, longest, features), or with the layers before that
    start: int
    is_prompt: bool


class Projection(nn.Module):
    """A linear layer with its weight shaped (inputs, outputs), as GPT-2's were published."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight, self.bias = np.zeros((inputs, outputs), np.float32), np.zeros(outputs, np.float32)

    def forward(self, x: np.ndarray) -> np.ndarray:
        return nn.linear(x, self.weight.T, self.bias)


class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.heads = require_heads(width := config.n_embd, config.n_head)
        self.c_attn, self.c_proj = Projection(width, 3 * width), Projection(width, width)
        self.attn_dropout, self.resid_dropout = nn.Dropout(config.attn_pdrop), nn.Dropout(config.resid_pdrop)

    def forward(self, x: np.ndarray, mask: np.ndarray | None, cache: Cache | None) -> np.ndarray:
        query, key, value = np.split(split_heads(self.c_attn(x), 3 * self.heads), 3, 1)
        if cache is not None:
            cache.arrays[0, :, :, cache.start : cache.start + x.shape[1]] = key
            cache.arrays[1, :, :, cache.start : cache.start + x.shape[1]] = value
            if not cache.is_prompt:
                key, value = cache.arrays[0, :, :, : cache.start + 1], cache.arrays[1, :, :, : cache.start + 1]
        is_causal = cache is None or cache.is_prompt
        mixed = attend(with_dropout(query, key, value, mask, is_causal, self.attn_dropout))
        return self.resid_dropout(self.c_proj(join_heads(mixed)))


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, inner = config.n_embd, config.n_inner or 4 * config.n_embd
        self.ln_1, self.attn = nn.LayerNorm(width, config.layer_norm_epsilon), Attention(config)
        self.ln_2 = nn.LayerNorm(width, config.layer_norm_epsilon)
        self.mlp = nn.Sequential(
            {
                "c_fc": Projection(width, inner),
                "act": activation(config.activation_function),
                "c_proj": Projection(inner, width),
                "dropout": nn.Dropout(config.resid_pdrop),
            }
        )

    def forward(self, x: np.ndarray, mask: np.ndarray | None, cache: Cache | None) -> np.ndarray:
        x = x + self.attn(self.ln_1(x), mask, cache)
        return x + self.mlp(self.ln_2(x))


class Body(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.wte, self.wpe = (nn.Embedding(rows, config.n_embd) for rows in (config.vocab_size, config.n_positions))
        self.drop, self.h = nn.Dropout(config.embd_pdrop), nn.ModuleList(Block(config) for _ in range(config.n_layer))
        self.ln_f = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)

    def forward(self, ids: np.ndarray, positions: Any, mask: Any = None, cache: Cache | None = None) -> np.ndarray:
        x = self.drop(self.wte(ids) + self.wpe(positions))
        for number, block in enumerate(self.h):
            x = block(x, mask, None if cache is None else Cache(cache.arrays[number], cache.start, cache.is_prompt))
        return self.ln_f(x)


class GPT2(nn.Module):
    """What `gpt2` returns. Its parameters have the names of transformers' `GPT2LMHeadModel`."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.transformer, self.lm_head = Body(config), nn.Linear(config.n_embd, config.vocab_size, bias=False)
        if config.tie_word_embeddings:
            self.lm_head.weight = self.transformer.wte.weight
        self.eos_token_id = config.eos_token_id

    def forward(self, input_ids: Any, attention_mask: Any = None) -> np.ndarray:
        """The logits of the token after each, shaped (batch, length, vocab_size), for tokens shaped (batch, length).

        `attention_mask` has zeros at the padding.
        """
        ids = checked_ids(input_ids, len(self.transformer.wpe.weight))
        mask = None if attention_mask is None else key_mask(attention_mask, ids, self.lm_head.weight.dtype)
        return self.lm_head(self.transformer(ids, np.arange(ids.shape[1]), mask))

    @entry_point
    def generate(
        self,
        input_ids: Any,
        attention_mask: Any = None,
        *,
        max_new_tokens: int = 20,
        do_sample: bool = False,
        temperature: float = 1.0,
        top_k: int | None = 50,
        top_p: float = 1.0,
        eos_token_id: int | Sequence[int] | None = -1,
        pad_token_id: int | None = None,
        rng: np.random.Generator | None = None,
    ) -> np.ndarray:
        """Continue prompts shaped (batch, length), in one compiled loop, and return each with what follows it.

        Pad shorter prompts on the left, with zeros in the mask. It takes the likeliest token, or with `do_sample` draws
        from `rng`, which by default follows `lantern.manual_seed`. A row ends at `eos_token_id`, or any of several, by
        default the model's. It is then padded until all rows have ended.
        """
        longest, weight = len(self.transformer.wpe.weight), self.lm_head.weight
        prompts, sampling = checked_ids(input_ids, longest), Sampling(temperature, top_k or 0, top_p, rng)
        (batch, start), stop = prompts.shape, prompts.shape[1] + max_new_tokens
        if not start <= stop <= longest + 1:
            raise ValueError(f"the model has {longest} positions, so {max_new_tokens} tokens cannot follow {start}")
        if setting(do_sample, "do_sample"):
            sampling.check()
        ends = _as_ids(eos_token_id)
        if eos_token_id is not None and np.all(ends == -1):
            ends = _as_ids(self.eos_token_id)
        tokens, mask = np.empty((batch, stop), np.int64), np.zeros((batch, 1, 1, stop), weight.dtype)
        tokens[:, :start] = prompts
        if attention_mask is not None:
            mask[..., :start] = key_mask(attention_mask, prompts, weight.dtype)
            if np.any(mask[..., start - 1] != 0):
                raise ValueError("generate needs its prompts padded on the left, but the last token of one is masked")
        positions = np.maximum(np.cumsum(mask[:, 0, 0] == 0, 1) - 1, 0)
        heads = self.transformer.h[0].attn.heads
        kept = np.empty((len(self.transformer.h), 2, batch, heads, stop, weight.shape[1] // heads), weight.dtype)
        last = self.transformer(prompts, positions[:, :start], mask[..., :start], Cache(kept, 0, True))[:, -1].copy()
        has_ended = np.zeros(batch, bool)
        for at in range(start, stop):
            logits = self.lm_head(last)
            chosen = sampling.draw(logits) if do_sample else np.argmax(logits, 1)
            tokens[:, at] = np.where(has_ended, ends[0] if pad_token_id is None else pad_token_id, chosen)
            has_ended |= np.any(chosen[:, None] == ends, 1)
            if np.all(has_ended) or at + 1 == stop:
                return tokens[:, : at + 1].copy()
            newest = chosen[:, None], positions[:, at, None]
            last[...] = self.transformer(*newest, mask[..., : at + 1], Cache(kept, at, False))[:, 0]
        return tokens


def _as_ids(given: Any) -> np.ndarray:
    return np.array(-1 if given is None else given, np.int64, ndmin=1)


def gpt2(*, pretrained: Source = None, **config: Any) -> GPT2:
    """A GPT-2 language model, by default of the smallest published size. Its `generate` continues prompts.

    The keywords are those of transformers' `GPT2Config`. A `pretrained` model, such as `"distilbert/distilgpt2"`, takes
    its sizes from `config.json` and starts in eval mode.
    """
    settings = configure(pretrained, _DEFAULTS, _FIXED, config)
    model = GPT2(settings)
    if pretrained is None:
        for name, array in drawn(model, settings.initializer_range).named_parameters():
            if name.endswith("c_proj.weight"):  # so that the residual stream does not grow with the depth
                array /= math.sqrt(2 * settings.n_layer)
        return model
    stored = published_state(pretrained, "transformer")
    head = stored.pop("lm_head.weight", None)
    # Older files hold each layer's causal mask.
    state = {
        f"transformer.{name}": x for name, x in stored.items() if not name.endswith((".attn.bias", ".masked_bias"))
    }
    if (head := stored.get("wte.weight") if settings.tie_word_embeddings else head) is not None:
        state["lm_head.weight"] = head
    return loaded(model, state, pretrained).eval()
