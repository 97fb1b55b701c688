"""Grows a classification tree, a level at a time, and finds the leaves of rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

import lantern
from lantern.algorithms.binning import Bins
from lantern.algorithms.design import Matrix
from lantern.algorithms.rows import element
from lantern.algorithms.splits import Rows, Rules, best_split, histograms, weighted_impurity

LEAF = -1
TABLE_ELEMENTS = 1 << 21  # a level whose histograms would have more takes several passes over the rows


class Tree(NamedTuple):
    """An element or row for each node. Nodes are in order of depth, and a right child follows its sibling."""

    left: np.ndarray  # the child for `x[feature] <= threshold`, or LEAF
    feature: np.ndarray
    threshold: np.ndarray
    missing_go_left: np.ndarray
    tallies: np.ndarray  # the weight of each class, and then the number of rows
    cost: np.ndarray  # impurity times weight


def draw_features(nodes: int, count: int, deck: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffles only the top of the deck for each node, since there may be very many features."""
    drawn = np.empty((nodes, count), np.int64)
    for node in range(nodes):
        for top in range(count):
            other = top + int(rng.random() * (len(deck) - top))
            deck[top], deck[other] = deck[other], deck[top]
        drawn[node] = deck[:count]
    return drawn


def split_level(
    rows: Rows, nodes: np.ndarray, level: Tree, pending: np.ndarray, bins: Bins, rules: Rules, rng: np.random.Generator
) -> np.ndarray:
    """Sets the splits of the `pending` nodes, and returns the last bin that each node sends left, or -1."""
    features, last_bins = len(bins.zero), np.full(len(pending), -1)
    deck = np.arange(features)
    # A node in which none of the drawn features varies gets a second turn, with them all.
    for count in np.unique(np.array([rules.max_features, features])):
        queue = np.flatnonzero(pending)
        per_pass = max(1, TABLE_ELEMENTS // (count * len(bins.feature) // features * (rules.classes + 1) + features))
        for start in range(0, len(queue), per_pass):
            batch, slots = queue[start : start + per_pass], np.full(len(pending) + 1, -1)
            slots[batch] = np.arange(len(batch))
            drawn = draw_features(len(batch), count, deck, rng)
            table, offsets = histograms(rows, slots[nodes], drawn, bins, int(rules.classes))
            wanted = int(count) if count == rules.max_features else 1
            for slot, node in enumerate(batch):
                split, varies = best_split(table, offsets[slot], drawn[slot], wanted, level.tallies[node], bins, rules)
                pending[node] = not varies
                if level.cost[node] - split.cost >= rules.min_gain:
                    level.feature[node], last_bins[node] = split.feature, split.last_bin
                    level.threshold[node], level.missing_go_left[node] = split.threshold, split.missing_go_left
    return last_bins


def new_level(rows: Rows, nodes: np.ndarray, width: int, rules: Rules) -> Tree:
    tallies, cost = np.zeros((width, rules.classes + 1)), np.empty(width)
    for row, node in enumerate(nodes):
        if node >= 0:
            tallies[node, rows.labels[row]] += rows.weights[row]
            tallies[node, -1] += 1
    for node in range(width):
        cost[node] = weighted_impurity(tallies[node], rules)
    return Tree(np.full(width, LEAF), np.full(width, LEAF), np.zeros(width), np.zeros(width, np.bool_), tallies, cost)


@lantern.diff
def grow(rows: Rows, bins: Bins, rules: Rules, rng: np.random.Generator) -> Tree:
    nodes = np.where(rows.weights > 0, 0, -1)  # the place of each row's node in its level, or -1 once it is a leaf
    tree, width, depth = new_level(rows, nodes[:0], 0, rules), 1, 0
    while width:
        level = new_level(rows, nodes, width, rules)
        mixed = np.count_nonzero(level.tallies[:, :-1], axis=1) > 1
        pending = mixed & (level.tallies[:, -1] >= rules.min_rows_to_split) & (depth < rules.max_depth)
        last_bins = split_level(rows, nodes, level, pending, bins, rules, rng)
        children = np.where(last_bins >= 0, 2 * np.cumsum(last_bins >= 0) - 2, -1)
        for row, node in enumerate(nodes):
            if node >= 0 and children[node] >= 0:
                feature = level.feature[node]
                code = element(rows.codes, row, feature, np.int32(bins.zero[feature]))
                goes_left = level.missing_go_left[node] if code == bins.first[feature] else code <= last_bins[node]
                nodes[row] = children[node] + (not goes_left)
            else:
                nodes[row] = -1
        level.left[:] = np.where(children >= 0, len(tree.left) + width + children, LEAF)
        tree = Tree(*[np.concatenate(pair) for pair in zip(tree, level, strict=True)])
        width, depth = 2 * int(np.count_nonzero(children >= 0)), depth + 1
    return tree


@lantern.diff
def leaves(x: Matrix, tree: Tree) -> np.ndarray:
    found = np.empty(x.shape[0], np.int64)
    for row in range(x.shape[0]):
        node = np.int64(0)
        while tree.left[node] != LEAF:
            value = element(x, row, tree.feature[node], np.float32(0))
            goes_left = tree.missing_go_left[node] if np.isnan(value) else value <= tree.threshold[node]
            node = tree.left[node] + (not goes_left)
        found[row] = node
    return found
