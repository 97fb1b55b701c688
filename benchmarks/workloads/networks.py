"""Neural networks, in float32."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.workloads.calls import Calls
from models.trees import SENTIMENTS, Tree, Vocabulary, nodes, read_sentences

Weights = dict[str, np.ndarray]

TREES = 50
WORDS = 500


def normal(rng: np.random.Generator, *shape: int, spread: float = 0.1) -> np.ndarray:
    return (spread * rng.standard_normal(shape)).astype(np.float32)


def random_weights(rng: np.random.Generator, spread: float = 0.1, **shapes: tuple[int, ...]) -> Weights:
    return {name: normal(rng, *shape, spread=spread) for name, shape in shapes.items()}


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1.0 / (1.0 + np.exp(-x))


def nll(logits: np.ndarray, label: int) -> float:
    top = np.max(logits)
    return np.log(np.sum(np.exp(logits - top))) + top - logits[label]


def encode(p: Weights, words: np.ndarray, tree: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    if tree.left is None:
        z = p["leaf"] @ words[tree.word] + p["leaf_bias"]
        c = sigmoid(z[:150]) * np.tanh(z[300:])
        h = sigmoid(z[150:300]) * np.tanh(c)
        below = np.float32(0.0)
    else:
        loss_l, h_l, c_l = encode(p, words, tree.left)
        loss_r, h_r, c_r = encode(p, words, tree.right)
        z = p["left"] @ h_l + p["right"] @ h_r + p["bias"]
        c = sigmoid(z[:150]) * np.tanh(z[600:])
        c = c + sigmoid(z[150:300]) * c_l + sigmoid(z[300:450]) * c_r
        h = sigmoid(z[450:600]) * np.tanh(c)
        below = loss_l + loss_r
    return below + nll(p["out"] @ h + p["out_bias"], tree.label), h, c


def treelstm(p: Weights, words: np.ndarray, tree: Tree) -> float:
    """Recursion over a tree."""
    return encode(p, words, tree)[0]


def random_tree(rng: np.random.Generator, leaves: int) -> Tree:
    label = int(rng.integers(SENTIMENTS))
    if leaves == 1:
        return Tree(label, int(rng.integers(WORDS)))
    split = int(rng.integers(1, leaves))
    return Tree(label, 0, random_tree(rng, split), random_tree(rng, leaves - split))


def sample_trees(rng: np.random.Generator) -> list[Tree]:
    """From the sentiment treebank if LANTERN_DATA names a folder that holds `sst`; else random, and about as large."""
    if not (folder := os.environ.get("LANTERN_DATA")):
        return [random_tree(rng, int(leaves)) for leaves in rng.integers(4, 36, TREES)]
    sentences = read_sentences(Path(folder, "sst", "dev.txt"), Vocabulary())[:TREES]
    for sentence in sentences:
        for node in nodes(sentence.tree):
            node.word = int(sentence.words[node.word]) % WORDS
    return [sentence.tree for sentence in sentences]


def treelstm_inputs(scale: int) -> Calls:
    rng = np.random.default_rng(0)
    p = random_weights(
        rng,
        leaf=(450, 300),
        leaf_bias=(450,),
        left=(750, 150),
        right=(750, 150),
        bias=(750,),
        out=(SENTIMENTS, 150),
        out_bias=(SENTIMENTS,),
    )
    words, trees = normal(rng, WORDS, 300), sample_trees(rng)
    groups = ([trees[(n + k) % len(trees)] for k in range(scale)] for n in range(len(trees)))
    return [(p, words, functools.reduce(lambda left, right: Tree(0, 0, left, right), group)) for group in groups]


def char_lstm(p: Weights, text: np.ndarray) -> Any:
    """A recurrent cell on one sequence."""
    h = np.zeros(100, dtype=np.float32)
    c = np.zeros(100, dtype=np.float32)
    loss = np.float32(0.0)
    for t in range(len(text) - 1):
        z = p["embed"][text[t]] + p["recur"] @ h + p["bias"]
        c = sigmoid(z[:100]) * c + sigmoid(z[100:200]) * np.tanh(z[300:])
        h = sigmoid(z[200:300]) * np.tanh(c)
        loss += nll(p["out"] @ h, text[t + 1])
    return loss


def char_lstm_inputs(scale: int) -> Calls:
    rng = np.random.default_rng(0)
    p = random_weights(rng, embed=(65, 400), recur=(400, 100), bias=(400,), out=(65, 100))
    return [(p, rng.integers(0, 65, 50 * scale + 1)) for _ in range(10)]


def gru(p: Weights, inputs: np.ndarray, targets: np.ndarray) -> Any:
    """A recurrent cell on a small batch, with PyTorch's gates and weight layout."""
    h = np.zeros((inputs.shape[1], 64), dtype=np.float32)
    loss = np.float32(0.0)
    for t in range(len(inputs)):
        given = inputs[t] @ p["input"].T + p["input_bias"]
        held = h @ p["recur"].T + p["recur_bias"]
        reset = sigmoid(given[:, :64] + held[:, :64])
        keep = sigmoid(given[:, 64:128] + held[:, 64:128])
        new = np.tanh(given[:, 128:] + reset * held[:, 128:])
        h = (1.0 - keep) * new + keep * h
        loss += np.sum((h @ p["out"].T - targets[t]) ** 2)
    return loss


def gru_inputs(scale: int) -> Calls:
    rng, steps, batch = np.random.default_rng(0), 50 * scale, 8
    p = random_weights(rng, input=(192, 32), recur=(192, 64), input_bias=(192,), recur_bias=(192,), out=(4, 64))
    return [(p, normal(rng, steps, batch, 32, spread=1.0), normal(rng, steps, batch, 4))]


def mlp(p: Weights, x: np.ndarray, onehot: np.ndarray) -> float:
    """Dense matrix products and no control flow: the peers' home ground."""
    h = np.maximum(x @ p["w1"] + p["b1"], 0.0)
    h = np.maximum(h @ p["w2"] + p["b2"], 0.0)
    z = h @ p["w3"]
    z = z - np.max(z, axis=1, keepdims=True)
    return np.mean(np.log(np.sum(np.exp(z), axis=1)) - np.sum(z * onehot, axis=1))


def mlp_inputs(scale: int) -> Calls:
    rng, batch = np.random.default_rng(0), 128 * scale
    p = random_weights(rng, 0.05, w1=(784, 512), b1=(512,), w2=(512, 512), b2=(512,), w3=(512, 10))
    onehot = np.eye(10, dtype=np.float32)[rng.integers(0, 10, batch)]
    return [(p, normal(rng, batch, 784, spread=1.0), onehot)]
