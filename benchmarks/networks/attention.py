"""The gradient of causal `MultiheadAttention`, with 8 heads and 256 features, on 4,096 tokens."""

from __future__ import annotations

from typing import Any

import numpy as np

import lantern
from benchmarks.networks.rivals import Run, in_lantern, in_torch, with_weights_of
from lantern import nn

LENGTH, WIDTH, HEADS = 4096, 256, 8
TOKENS = np.random.default_rng(0).standard_normal((1, LENGTH, WIDTH), np.float32)


def new_layer(layers: Any) -> Any:
    lantern.manual_seed(0)
    return layers.MultiheadAttention(WIDTH, HEADS, batch_first=True)


@lantern.grad
def gradient(layer: nn.Module, x: np.ndarray) -> Any:
    return layer(x, x, x, need_weights=False, is_causal=True)[0].sum()


def ours() -> Run:
    layer = new_layer(nn)
    return lambda: gradient(layer, TOKENS).in_proj_weight


def theirs(torch: Any, compiled: Any) -> Run:
    layer, x = with_weights_of(new_layer(nn), new_layer(torch.nn), torch), torch.from_numpy(TOKENS)
    mask = torch.nn.Transformer.generate_square_subsequent_mask(LENGTH)  # which it demands, and then does not read
    total = compiled(lambda: layer(x, x, x, need_weights=False, attn_mask=mask, is_causal=True)[0].sum())
    return lambda: torch.autograd.grad(total(), list(layer.parameters()))[0].numpy()


RIVALS = in_lantern(ours) | in_torch(theirs)
