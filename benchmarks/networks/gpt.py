"""One step of AdamW, with clipping, on the character GPT without dropout: 4 layers of 128, on 16 rows of 128."""

from __future__ import annotations

from typing import Any

import numpy as np

import lantern
from benchmarks.networks.rivals import Run, in_lantern, in_torch, with_weights_of
from lantern import optim
from models.char_gpt import GPT, step

ALPHABET, LENGTH, WIDTH, HEADS, LAYERS, BATCH = 65, 128, 128, 4, 4, 16
TEXT = np.random.default_rng(0).integers(ALPHABET, size=(BATCH, LENGTH + 1))
CODES, FOLLOWING = TEXT[:, :-1].copy(), TEXT[:, 1:].copy()


def new_model() -> GPT:
    lantern.manual_seed(0)
    return GPT(ALPHABET, LENGTH, WIDTH, HEADS, LAYERS, 0.0)


def ours() -> Run:
    optimizer = optim.AdamW(model := new_model(), weight_decay=0.1)
    return lambda: step(model, optimizer, CODES, FOLLOWING)


def theirs(torch: Any, compiled: Any) -> Run:
    layers, functional = torch.nn, torch.nn.functional

    def block() -> Any:
        norms = {name: layers.LayerNorm(WIDTH) for name in ("norm1", "norm2")}
        network = {"up": layers.Linear(WIDTH, 4 * WIDTH), "down": layers.Linear(4 * WIDTH, WIDTH)}
        return layers.ModuleDict(norms | network | {"attention": layers.MultiheadAttention(WIDTH, HEADS)})

    tables = {"tokens": layers.Embedding(ALPHABET, WIDTH), "positions": layers.Embedding(LENGTH, WIDTH)}
    rest = {"blocks": layers.ModuleList(block() for _ in range(LAYERS)), "norm": layers.LayerNorm(WIDTH)}
    model = with_weights_of(new_model(), layers.ModuleDict(tables | rest), torch)

    @compiled
    def objective(codes: Any, following: Any) -> Any:
        x = model.tokens(codes) + model.positions.weight
        for each in model.blocks:  # PyTorch's own layer would transpose and copy more than this
            joined = functional.linear(each.norm1(x), each.attention.in_proj_weight, each.attention.in_proj_bias)
            heads = (part.view(BATCH, LENGTH, HEADS, -1).transpose(1, 2) for part in joined.split(WIDTH, -1))
            mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
            x = x + each.attention.out_proj(mixed.transpose(1, 2).reshape(x.shape))
            x = x + each.down(functional.gelu(each.up(each.norm2(x))))
        return functional.cross_entropy((model.norm(x) @ model.tokens.weight.T).view(-1, ALPHABET), following.view(-1))

    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.1, fused=True)

    def run() -> float:
        (loss := objective(torch.from_numpy(CODES), torch.from_numpy(FOLLOWING))).backward()
        layers.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return run


RIVALS = in_lantern(ours) | in_torch(theirs)
