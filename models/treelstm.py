"""Trains a binary constituency TreeLSTM (Tai, Socher and Manning, 2015) to label every node of a tree."""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

import lantern
from models.trees import Corpus, DataError, Sentence, Tree, generate_expressions, nodes, read_treebank

EMBEDDING = 300
HIDDEN = 150
LEARNING_RATE = 0.05
EPSILON = 1e-4

Weights = dict[str, np.ndarray]


class Model(NamedTuple):
    weights: Weights
    embedding: np.ndarray


class Encoding(NamedTuple):
    hidden: np.ndarray
    cell: np.ndarray
    loss: float  # summed over the subtree
    root_correct: bool
    nodes_correct: int


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def cross_entropy(logits: np.ndarray, label: int) -> float:
    shifted = logits - np.max(logits)
    return np.log(np.sum(np.exp(shifted))) - shifted[label]


def encode(w: Weights, vectors: np.ndarray, tree: Tree) -> Encoding:
    if tree.left is None or tree.right is None:
        update, enter, leave = (w["leaf"] @ vectors[tree.word] + w["leaf_bias"]).reshape(3, HIDDEN)
        cell = sigmoid(enter) * np.tanh(update)
        loss, nodes_correct = 0.0, 0
    else:
        left, right = encode(w, vectors, tree.left), encode(w, vectors, tree.right)
        gates = w["left"] @ left.hidden + w["right"] @ right.hidden + w["bias"]
        update, enter, leave, keep_left, keep_right = gates.reshape(5, HIDDEN)
        cell = sigmoid(enter) * np.tanh(update) + sigmoid(keep_left) * left.cell + sigmoid(keep_right) * right.cell
        loss, nodes_correct = left.loss + right.loss, left.nodes_correct + right.nodes_correct
    hidden = sigmoid(leave) * np.tanh(cell)
    logits = w["out"] @ hidden + w["out_bias"]
    correct = bool(np.argmax(logits) == tree.label)
    return Encoding(hidden, cell, loss + cross_entropy(logits, tree.label), correct, nodes_correct + correct)


def tree_loss(w: Weights, vectors: np.ndarray, tree: Tree) -> float:
    return encode(w, vectors, tree).loss


def adagrad(weight: np.ndarray, squares: np.ndarray, gradient: np.ndarray) -> None:
    squares += gradient * gradient
    weight -= LEARNING_RATE * gradient / (np.sqrt(squares) + EPSILON)


@lantern.diff
def train_step(model: Model, squares: Model, sentence: Sentence) -> float:
    """Updates the model in place. `squares` is Adagrad's sum of squared gradients."""
    # The gradient is taken for the sentence's own rows, so a step costs the same for any size of vocabulary.
    vectors = model.embedding[sentence.words]
    loss, (gradients, row_gradients) = lantern.value_and_grad(tree_loss, (0, 1))(model.weights, vectors, sentence.tree)
    for name, gradient in gradients.items():
        adagrad(model.weights[name], squares.weights[name], gradient)
    for word, gradient in zip(sentence.words, row_gradients, strict=True):
        adagrad(model.embedding[word], squares.embedding[word], gradient)
    return loss


@lantern.diff
def count_correct(model: Model, sentence: Sentence) -> tuple[bool, int]:
    root = encode(model.weights, model.embedding[sentence.words], sentence.tree)
    return root.root_correct, root.nodes_correct


def new_model(corpus: Corpus, rng: np.random.Generator) -> Model:
    def normal(*shape: int) -> np.ndarray:
        return 0.05 * rng.standard_normal(shape, dtype=np.float32)

    weights = {
        "leaf": normal(3 * HIDDEN, EMBEDDING),
        "leaf_bias": normal(3 * HIDDEN),
        "left": normal(5 * HIDDEN, HIDDEN),
        "right": normal(5 * HIDDEN, HIDDEN),
        "bias": normal(5 * HIDDEN),
        "out": normal(corpus.classes, HIDDEN),
        "out_bias": normal(corpus.classes),
    }
    return Model(weights, normal(corpus.vocabulary_size, EMBEDDING))


def zeros_like(model: Model) -> Model:
    return Model({name: np.zeros_like(each) for name, each in model.weights.items()}, np.zeros_like(model.embedding))


def train(corpus: Corpus, epochs: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    model = new_model(corpus, rng)
    squares = zeros_like(model)
    roots = [sentence.tree.label for sentence in corpus.held_out]
    labels = [node.label for sentence in corpus.held_out for node in nodes(sentence.tree)]
    print(f"{len(corpus.train):,} trees to train on, {len(corpus.held_out):,} held out")
    print(f"majority baseline: root {majority_share(roots):.1%}, all nodes {majority_share(labels):.1%}")
    for epoch in range(1, epochs + 1):
        order = tqdm(rng.permutation(len(corpus.train)), desc=f"epoch {epoch}/{epochs}", unit=" trees", leave=False)
        loss = statistics.fmean(train_step(model, squares, corpus.train[n]) for n in order)
        roots_correct, nodes_correct = np.sum([count_correct(model, each) for each in corpus.held_out], axis=0)
        accuracy = f"root {roots_correct / len(roots):.1%}, all nodes {nodes_correct / len(labels):.1%}"
        print(f"epoch {epoch}: training loss {loss:.2f}, held-out accuracy: {accuracy}", flush=True)


def majority_share(labels: list[int]) -> float:
    return np.bincount(labels).max() / len(labels)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m models.treelstm", description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        help="the Stanford Sentiment Treebank's folder, with train.txt and dev.txt (default: generated expressions)",
    )
    parser.add_argument("--epochs", type=int, default=3, help="passes over the training trees (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="fixes the first weights and the order of the trees")
    options = parser.parse_args(arguments)
    if options.epochs < 1 or options.seed < 0:
        parser.error("--epochs must be at least 1, and --seed at least 0")
    try:
        corpus = read_treebank(options.data) if options.data else generate_expressions(train=15_000, held_out=1_000)
    except DataError as error:
        sys.exit(str(error))
    train(corpus, options.epochs, options.seed)


if __name__ == "__main__":
    main()
