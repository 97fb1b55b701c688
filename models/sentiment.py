"""Fine-tunes a pretrained BERT to tell whether a sentence of a film review is for or against the film."""

from __future__ import annotations

import argparse
import random
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import lantern
from lantern import data, nn, optim, zoo
from lantern.zoo.weights import file_of
from models import runs
from models.classifiers import evaluator
from models.files import DataError, numbered_lines

GENERATED = 400
NEUTRAL = 2  # of the treebank's labels, which go from 0 to 4
_ROOT, _WORD = re.compile(r"\s*\(([0-4]) "), re.compile(r"\([0-4] ([^()]+)\)")
_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "\\/": "/", "\\*": "*"}

Labelled = list[tuple[str, int]]


class Classifier(nn.Module):
    def __init__(self, bert: Any) -> None:
        super().__init__()
        self.bert, self.head = bert, nn.Linear(bert.hidden_size, 2)

    def forward(self, ids: np.ndarray) -> np.ndarray:
        """The padding is -1. The head is given the mean of the other tokens' states."""
        # Cut here, all batches have one shape and so one compiled version, whose rounding a resumed run repeats.
        ids = ids[:, : np.max(np.sum(ids >= 0, 1))]
        is_real = ids >= 0
        shares = (is_real / is_real.sum(1, keepdims=True)).astype(np.float32)
        return self.head(np.sum(self.bert(np.maximum(ids, 0), is_real) * shares[..., None], 1))


def objective(model: Classifier, ids: np.ndarray, labels: np.ndarray) -> float:
    return nn.cross_entropy(model(ids), labels)


@lantern.diff
def step(model: Classifier, optimizer: optim.AdamW, ids: np.ndarray, labels: np.ndarray) -> float:
    loss, grads = lantern.value_and_grad(objective)(model, ids, labels)
    nn.utils.clip_grad_norm_(grads, 1.0)
    optimizer.update(model, grads)
    return loss


def read_sentences(path: Path) -> Labelled:
    """Those that are not neutral."""
    sentences = []
    for where, line in numbered_lines(path):
        if not (root := _ROOT.match(line)) or line.count("(") != line.count(")") or not _WORD.search(line):
            raise DataError(f"{where}: expected one tree, with labels from 0 to 4")
        text = re.sub(
            "|".join(map(re.escape, _ESCAPES)), lambda found: _ESCAPES[found[0]], " ".join(_WORD.findall(line))
        )
        sentences += [(text, int(int(root[1]) > NEUTRAL))] * (int(root[1]) != NEUTRAL)
    if not sentences:
        raise DataError(f"{path}: holds no sentence that is for or against")
    return sentences


def generate_sentences(count: int) -> Labelled:
    rng, subjects = random.Random(0), "film story acting music ending script".split()
    words = "dull awful weak bad tedious".split(), "great superb moving good lovely".split()
    labels = [rng.randrange(2) for _ in range(count)]
    return [(f"the {rng.choice(subjects)} is {'very ' * rng.randrange(2)}{rng.choice(words[x])}", x) for x in labels]


def pretrained(source: str) -> tuple[nn.Module, Tokenizer]:
    try:
        tokenizer = Tokenizer.from_file(str(file_of(source, "tokenizer.json")))
        bert = zoo.bert(pretrained=source)
    except Exception as error:  # a download raises errors of many classes
        raise DataError(f"cannot load {source} as a BERT: {textwrap.shorten(str(error), 300)}") from error
    tokenizer.no_padding()
    tokenizer.enable_truncation(len(bert.embeddings.position_embeddings.weight))
    bert.pooler = None
    return bert, tokenizer


def encoded(sentences: Labelled, tokenizer: Tokenizer) -> tuple[np.ndarray, np.ndarray]:
    ids, labels = [np.array(tokenizer.encode(text).ids) for text, _ in sentences], [label for _, label in sentences]
    return data.pad_sequence(ids, batch_first=True, padding_value=-1), np.array(labels)


def prepare(options: argparse.Namespace) -> runs.Training:
    if options.data:
        sentences = [read_sentences(options.data / name) for name in ("train.txt", "dev.txt")]
    else:
        generated = generate_sentences(GENERATED)
        sentences = [generated[GENERATED // 5 :], generated[: GENERATED // 5]]
    bert, tokenizer = pretrained(options.pretrained)
    ids, labels = encoded(sentences[0], tokenizer)
    train, held_out = data.TensorDataset(ids, labels), data.TensorDataset(*encoded(sentences[1], tokenizer))
    print(f"{len(train):,} sentences to train on, {len(held_out):,} held out")
    model = Classifier(bert).train()
    loader = runs.training_loader(train, options, bucket_by=np.sum(ids >= 0, 1))
    optimizer = optim.AdamW(model, runs.rise_and_fall(options, loader))
    return runs.Training(model, optimizer, loader, step, evaluator(held_out, options.batch_size), (ids, labels))


def parse(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    folder = "a folder with the Stanford Sentiment Treebank's train.txt and dev.txt"
    parser = runs.new_parser("sentiment", __doc__, data=folder, epochs=1, lr=1e-4, batch_size=32)
    source = "a repository on Hugging Face, or a folder with model.safetensors, config.json and tokenizer.json"
    parser.add_argument("--pretrained", default="sentence-transformers/all-MiniLM-L6-v2", help=source)
    return parser.parse_args(arguments)


if __name__ == "__main__":
    runs.run(prepare, parse())
