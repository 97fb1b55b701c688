"""The functions that the tests export."""

from __future__ import annotations

import enum
import functools
import random
import sys
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

import lantern
from lantern import nn, optim

TABLE = np.array([0.5, 1.5, 2.5])
SETTINGS = {"scale": 3.0, "rows": [[1.0], [2.0, 3.0]] * 20}


@dataclass
class Tree:
    value: float
    left: Tree | None = None
    right: Tree | None = None


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


@dataclass
class Bush:
    mode: Literal["sum", "negate"]
    colour: Colour
    weight: np.ndarray
    children: list[Bush] = field(default_factory=list)


class Pair(NamedTuple):
    first: float
    second: np.ndarray


@dataclass
class Link:
    pair: tuple[np.ndarray, float] | None
    next: Link | None = None


def add_pairs(link):
    while link is not None:
        if link.pair is not None:
            link.pair[0][0] += link.pair[1]
        link = link.next


def tree_sum(tree):
    return 0.0 if tree is None else tree.value**2 + tree_sum(tree.left) + 2 * tree_sum(tree.right)


def descend(params, tree, rate):
    """One step on a loss whose minimum is at w = 0."""
    loss, grads = lantern.value_and_grad(lambda p: np.sum(p["w"] ** 2) * tree_sum(tree))(params)
    params["w"] -= rate * grads["w"]
    params["steps"] += 1
    return loss, params["w"][params["steps"]]


def bush_sum(bush):
    total = np.sum(bush.weight) * (2.0 if bush.colour is Colour.RED else 1.0)
    for child in bush.children:
        total += bush_sum(child)
    return total if bush.mode == "sum" else -total


def mirrored(tree):
    return None if tree is None else Tree(tree.value + 1, mirrored(tree.right), mirrored(tree.left))


def structures(rows, record, tree, bush, x, f, *rest):
    rows.append(x * 2)
    record["count"] += len(rows)
    record["names"] = ("a", None)
    baked = TABLE[1] * SETTINGS["scale"] + SETTINGS["rows"][len(rows)][0]
    made = {(1, "k"): Pair(f(baked), x[::-1]), 7: rest[0] + rest[1], "same": x, "label": f"n={len(rows)}"}
    return made, mirrored(tree), bush_sum(bush), x if x[0] > 0 else None


def draws(rng, seed, n):
    made, fixed = np.random.default_rng(seed), np.random.default_rng(2**70 + 5)
    return rng.random(n), made.integers(0, 1000, n), fixed.random(), np.random.default_rng().random()


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def standard_library(seed):
    rng = random.Random(seed)
    return rng.gauss(), rng.gauss(), fibonacci(rng.randint(70, 90))


def chatter(x, y, n, arrays, numbers):
    print("plain", x, y, n, n > 2, (x, y), [n, "it's"], {"k": n}, Tree(x), numbers, None, sep="|")
    print(f"{x:.3f} {x:10.2e}|{x:<9.3g}|{x:+.1%} {x:,.2f} {x:.3} {y} {y!s} {n:03d} {n:*^7,} {n:x} {x:{n % 9}.1f}")
    print("%d %5.1f %-6s| %05d%%" % (x, y, n, n), "{} {k!r:>8}".format(n, k=str(x)), end="!\n")  # noqa: UP031, UP032
    print(f" {n} ".join([f"{x:.2f}", "up" if n > 2 else "down", str(y)]))
    for array in arrays:
        print(array)
    print(arrays[0].astype(np.float32), arrays[0] > 0, f"{np.arange(n % 40 * 60).reshape(2, -1, 3) - 7}")
    print("aside", file=sys.stderr)


class TooLarge(Exception):
    pass


def faulty(x, i, a):
    if i == 50:
        raise TooLarge(f"{x[0]:.1f} is too large")
    assert i != 51
    if i == 52:
        return endless(x[0])
    return x[i] + np.linalg.solve(a, x[:2])[0]


def endless(x):
    return x if x != x else 1 + endless(x * 0.5)


def accumulate(total, x):
    total.reshape(-1)[0] += 1
    total += x[0]
    return x[0, 0]


def second_path(holder):
    return holder["read"]["w"] * 2


def spread(x):
    total = 0.0
    for i in lantern.prange(len(x)):
        total += np.sum(x[i] @ x[i].T)
    return total


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.drop, self.second = nn.Linear(3, 3), nn.Dropout(0.25), nn.Linear(3, 3)
        self.second.weight = self.first.weight

    def forward(self, x):
        return self.second(self.drop(np.tanh(self.first(x))))


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", np.zeros(2))

    def forward(self, x):
        self.seen = self.seen + x
        return self


def objective(model, x):
    return np.mean(model(x) ** 2)


def train(model, optimizer, x):
    loss, grads = lantern.value_and_grad(objective)(model, x)
    optimizer.update(model, grads)
    return loss, grads


def training_state(seed):
    lantern.manual_seed(seed)
    model = Network()
    return model, optim.SGD(model, lr=optim.cosine_decay(0.1, 10), momentum=0.5)


def fit(params, x, y):
    def loss(p):
        return np.mean((x @ p["w"] + p["b"] - y) ** 2)

    value, grads = lantern.value_and_grad(loss)(params)
    params["w"] -= 0.2 * grads["w"]
    params["b"] = params["b"] - 0.2 * grads["b"]
    return value


def predict(params, x):
    return x @ params["w"] + params["b"]


def leaf(mode="sum", size=2):
    return Bush(mode, Colour.RED, np.arange(1.0, size + 1))


def halve(x):
    return x / 2


def structure_examples():
    return [np.ones(2)], {"count": 0, "kept": "text"}, Tree(1.0), leaf(), np.ones(2), halve, 1, 2.0
