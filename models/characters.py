"""What the models of characters share: their text, their options, and scoring."""

from __future__ import annotations

import argparse
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lantern import data, nn
from models import runs
from models.devices import beside
from models.files import DataError, read_text

GENERATED = 4_000  # lines
SAMPLING_OPTIONS = "prompt", "sample", "temperature"


@dataclass
class Text:
    alphabet: str
    codes: np.ndarray
    prompt: np.ndarray
    train: data.TensorDataset
    held_out: data.TensorDataset


def generate_text(lines: int) -> str:
    rng, names = random.Random(0), "zero one two three four five six seven eight nine ten".split()
    pairs = [(rng.randrange(6), rng.randrange(6)) for _ in range(lines)]
    return "".join(f"{names[a].title()} plus {names[b]} is {names[a + b]}.\n" for a, b in pairs)


def windows(codes: np.ndarray, length: int) -> data.TensorDataset:
    end = (len(codes) - 1) // length * length
    return data.TensorDataset(codes[:end].reshape(-1, length), codes[1 : end + 1].reshape(-1, length))


def read(options: argparse.Namespace) -> Text:
    text = read_text(options.data) if options.data else generate_text(GENERATED)
    alphabet = "".join(sorted(set(text)))
    code_of = {character: code for code, character in enumerate(alphabet)}
    prompt, cut = options.prompt or text[:1], len(text) - len(text) // 10
    source = options.data or "the generated text"
    if len(text) - cut <= options.length:
        raise DataError(f"{source}: --length {options.length} needs {10 * options.length + 10:,} characters or more")
    if unknown := set(prompt) - set(alphabet):
        raise DataError(f"{source}: has no {min(unknown)!r}, so --prompt cannot hold it")
    codes, start = (np.array([code_of[character] for character in each]) for each in (text, prompt))
    train, held_out = windows(codes[:cut], options.length), windows(codes[cut:], options.length)
    print(f"{len(train) * options.length:,} characters to train on, {len(held_out) * options.length:,} held out")
    return Text(alphabet, codes, start, train, held_out)


def scores_of_rows(logits: np.ndarray, following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The loss and the accuracy of each."""
    losses = nn.cross_entropy(logits.swapaxes(1, 2), following, reduction="none")
    return losses.mean(1), (logits.argmax(2) == following).mean(1)


def draw(logits: np.ndarray, temperature: float, rng: np.random.Generator) -> np.intp:
    """The largest logit after adding Gumbel noise is a draw from their softmax."""
    return np.argmax(logits - temperature * np.log(-np.log(rng.random(len(logits)))))


def evaluator(text: Text, options: argparse.Namespace, judge: Any, sample: Any) -> Callable[[Any], runs.Scores]:
    def evaluate(model: nn.Module) -> runs.Scores:
        batches = runs.held_out_batches(text.held_out, options.batch_size)
        score, write = beside(model, judge), beside(model, sample)
        loss, accuracy = np.hstack([np.array(score(model, *batch))[:, :count] for batch, count in batches]).mean(1)
        written = write(model, text.prompt, options.sample, options.temperature, np.random.default_rng(options.seed))
        return {"loss": loss, "accuracy": accuracy, "sample": "".join(text.alphabet[code] for code in written)}

    return evaluate


def new_parser(name: str, description: str | None, *, epochs: int, lr: float) -> argparse.ArgumentParser:
    text = "a UTF-8 text, of which the last tenth is held out"
    parser = runs.new_parser(name, description, data=text, epochs=epochs, lr=lr, batch_size=32)
    add = parser.add_argument
    add("--length", type=runs.at_least(1), default=64, help="characters in an example")
    add("--prompt", help="how a sample starts; without it, as the text does")
    add("--sample", type=runs.at_least(0), default=200, help="characters to write after each epoch")
    add("--temperature", type=runs.at_least(0, float), default=0.7, help="0 writes only the likeliest characters")
    return parser
