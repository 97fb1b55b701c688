"""Trains a small GPT to predict the next character of a text, and lets it write."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

import numpy as np

import lantern
from lantern import nn, optim
from models import characters, runs


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, heads, dropout, batch_first=True)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.dropout = nn.Dropout(dropout) if dropout else nn.Identity()

    def forward(self, x: np.ndarray) -> np.ndarray:
        normal = self.norm1(x)
        x = x + self.dropout(self.attention(normal, normal, normal, need_weights=False, is_causal=True)[0])
        return x + self.dropout(self.down(nn.gelu(self.up(self.norm2(x)))))


class GPT(nn.Module):
    def __init__(self, alphabet_size: int, length: int, width: int, heads: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(alphabet_size, width), nn.Embedding(length, width)
        self.blocks = nn.Sequential(*(Block(width, heads, dropout) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)
        for table in self.tokens, self.positions:
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, codes: np.ndarray) -> np.ndarray:
        """The logits of the character after each one."""
        x = self.blocks(self.tokens(codes) + self.positions.weight[: codes.shape[1]])
        return nn.linear(self.norm(x), self.tokens.weight)


def objective(model: GPT, codes: np.ndarray, following: np.ndarray) -> float:
    return nn.cross_entropy(model(codes).reshape(following.size, -1), following.ravel())


@lantern.diff
def step(model: GPT, optimizer: optim.AdamW, codes: np.ndarray, following: np.ndarray) -> float:
    loss, grads = lantern.value_and_grad(objective)(model, codes, following)
    nn.utils.clip_grad_norm_(grads, 1.0)
    optimizer.update(model, grads)
    return loss


@lantern.diff
def judge(model: GPT, codes: np.ndarray, following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return characters.scores_of_rows(model(codes), following)


@lantern.diff
def sample(model: GPT, prompt: np.ndarray, length: int, temperature: float, rng: np.random.Generator) -> np.ndarray:
    codes, window = np.concatenate([prompt, np.zeros(length, np.int64)]), len(model.positions.weight)
    for n in range(len(prompt), len(codes)):
        codes[n] = characters.draw(model(codes[None, max(n - window, 0) : n])[0, -1], temperature, rng)
    return codes


def prepare(options: argparse.Namespace) -> runs.Training:
    text = characters.read(options)
    model = GPT(len(text.alphabet), options.length, options.width, options.heads, options.layers, options.dropout)
    loader, evaluate = runs.training_loader(text.train, options), characters.evaluator(text, options, judge, sample)
    groups = [
        {"params": [x for x in model.parameters() if x.ndim > 1], "weight_decay": 0.1},
        {"params": [x for x in model.parameters() if x.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer, fingerprint = optim.AdamW(groups, runs.rise_and_fall(options, loader)), (text.alphabet, text.codes)
    return runs.Training(model, optimizer, loader, step, evaluate, fingerprint, characters.SAMPLING_OPTIONS)


def parse(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = characters.new_parser("char_gpt", __doc__, epochs=3, lr=3e-3)
    add = parser.add_argument
    add("--width", type=runs.at_least(1), default=128, help="features of a character")
    add("--heads", type=runs.at_least(1), default=4, help="of attention; they must divide the width")
    add("--layers", type=runs.at_least(1), default=4, help="blocks of attention and a feed-forward network")
    add("--dropout", type=runs.at_least(0, float), default=0.0, help="the chance of dropping a feature")
    options = parser.parse_args(arguments)
    if options.width % options.heads or options.dropout >= 1:
        parser.error("--heads must divide --width, and --dropout must be below 1")
    return options


if __name__ == "__main__":
    runs.run(prepare, parse())
