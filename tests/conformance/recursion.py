"""Recursive calls and recursive data."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Tree:
    value: float
    left: "Tree | None" = None
    right: "Tree | None" = None


def power_by_squaring(x, n):
    """The base case returns an int, the others a float, and one result is used twice."""
    return 1.0 * _power(x, n) + x


def _power(x, n):
    if n == 0:
        return 1
    if n < 0:
        return 1.0 / _power(x, -n)
    half = _power(x, n // 2)
    return half * half * x if n % 2 else half * half


def shrink(x, fuel):
    """Mutual recursion whose depth depends on the differentiated value."""
    if fuel == 0 or abs(x) < 0.2:
        return x * x
    return x * _bend(0.6 * x, fuel - 1)


def _bend(x, fuel):
    if x < 0.0:
        return shrink(-x, fuel) - x
    return np.cos(x) + shrink(x - 0.1, fuel)


def tree_score(tree, decay):
    """The gradient has the shape of a tree with optional children."""
    score = np.tanh(tree.value)
    if tree.left is not None:
        score += decay * tree.value * tree_score(tree.left, decay)
    if tree.right is not None and tree.value > 0.0:
        score *= 1.0 + tree_score(tree.right, decay * decay)
    return score


def butterfly_in_place(x):
    """Recursive calls write through slices of the argument that their callers read before and after."""
    if len(x) == 1:
        x[0] = np.sin(x[0])
        return x[0]
    middle = len(x) // 2
    edge = x[0] * x[-1]
    left = butterfly_in_place(x[:middle])
    x[middle:] += left
    right = butterfly_in_place(x[middle:])
    return edge + left * right + x[0] * x[-1]


def deep_chain(x, depth):
    """Hundreds of live frames, each needing its own locals after the inner call returns."""
    if depth == 0:
        return x
    local = 1.0 + x / (depth + 3.0)
    return local / (1.0 + 0.001 * deep_chain(x, depth - 1)) + 0.5 * x * local


CASES = {
    power_by_squaring: [(1.1, 13), (-0.8, -3), (0.0, 0)],
    shrink: [(2.3, 10), (-1.7, 2), (0.1, 5)],
    tree_score: [
        (Tree(0.6), 0.5),
        (Tree(0.6, Tree(-0.4, Tree(1.1), Tree(0.3)), Tree(0.9, None, Tree(-1.3))), 0.8),
    ],
    butterfly_in_place: [(np.array([0.7]),), (np.array([0.7, -0.3, 1.2, 0.4, -0.9]),)],
    deep_chain: [(0.7, 0), (0.7, 600)],
}
