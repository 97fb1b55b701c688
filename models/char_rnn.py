"""Trains a recurrent network to predict the next character of a text, and lets it write."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np

import lantern
from lantern import nn, optim
from models import characters, runs

CELLS = {"rnn": nn.RNN, "lstm": nn.LSTM}
EMBEDDING = 64


class CharRNN(nn.Module):
    def __init__(self, alphabet_size: int, cell: str, hidden_size: int, layers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(alphabet_size, EMBEDDING)
        self.rnn = CELLS[cell](EMBEDDING, hidden_size, layers, batch_first=True)
        self.out = nn.Linear(hidden_size, alphabet_size)

    def forward(self, codes: np.ndarray, state: Any = None) -> tuple[np.ndarray, Any]:
        """The logits of the character after each one, and the state after the last."""
        hidden, state = self.rnn(self.embedding(codes), state)
        return self.out(hidden), state


def objective(model: CharRNN, codes: np.ndarray, following: np.ndarray) -> float:
    return nn.cross_entropy(model(codes)[0].reshape(following.size, -1), following.ravel())


@lantern.diff
def step(model: CharRNN, optimizer: optim.AdamW, codes: np.ndarray, following: np.ndarray) -> float:
    loss, grads = lantern.value_and_grad(objective)(model, codes, following)
    nn.utils.clip_grad_norm_(grads, 1.0)
    optimizer.update(model, grads)
    return loss


@lantern.diff
def judge(model: CharRNN, codes: np.ndarray, following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return characters.scores_of_rows(model(codes)[0], following)


@lantern.diff
def sample(model: CharRNN, prompt: np.ndarray, length: int, temperature: float, rng: np.random.Generator) -> np.ndarray:
    codes = np.concatenate([prompt, np.zeros(length, np.int64)])
    logits, state = model(codes[:1])
    for n in range(1, len(codes)):
        if n >= len(prompt):
            codes[n] = characters.draw(logits[0], temperature, rng)
        logits, state = model(codes[n : n + 1], state)
    return codes


def prepare(options: argparse.Namespace) -> runs.Training:
    text = characters.read(options)
    model = CharRNN(len(text.alphabet), options.cell, options.hidden_size, options.layers)
    loader, evaluate = runs.training_loader(text.train, options), characters.evaluator(text, options, judge, sample)
    optimizer = optim.AdamW(model, runs.rise_and_fall(options, loader), weight_decay=0.1)
    fingerprint = text.alphabet, text.codes
    return runs.Training(model, optimizer, loader, step, evaluate, fingerprint, characters.SAMPLING_OPTIONS)


def parse(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = characters.new_parser("char_rnn", __doc__, epochs=3, lr=5e-3)
    add = parser.add_argument
    add("--cell", choices=CELLS, default="lstm", help="the kind of recurrent layer")
    add("--hidden-size", type=runs.at_least(1), default=256, help="units in a layer")
    add("--layers", type=runs.at_least(1), default=1, help="recurrent layers")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    runs.run(prepare, parse())
