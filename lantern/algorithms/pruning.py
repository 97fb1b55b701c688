"""Cuts a grown tree back. Nothing here reads the rows."""

from __future__ import annotations

import heapq

import numpy as np

from lantern.algorithms.growing import LEAF, Tree


def gains(tree: Tree) -> np.ndarray:
    """How much each node's split lowers the cost."""
    inner, found = np.flatnonzero(tree.left != LEAF), np.zeros(len(tree.left))
    found[inner] = tree.cost[inner] - tree.cost[tree.left[inner]] - tree.cost[tree.left[inner] + 1]
    return found


def best_first(tree: Tree, max_leaves: int) -> Tree:
    """The tree that grows by always splitting the leaf that gains most."""
    gain, splits = gains(tree), np.zeros(len(tree.left), bool)
    frontier, leaves = [(0.0, 0)], 1
    while frontier and leaves < max_leaves:
        _, node = heapq.heappop(frontier)
        if (left := tree.left[node]) != LEAF:
            splits[node], leaves = True, leaves + 1
            for child in left, left + 1:
                heapq.heappush(frontier, (-gain[child], child))
    return _with_splits(tree, splits)


def least_costly(tree: Tree, leaf_price: float) -> Tree:
    """The smallest subtree that minimises the cost of its leaves plus a price for each."""
    least, splits = tree.cost + leaf_price, np.zeros(len(tree.left), bool)
    for node in np.flatnonzero(tree.left != LEAF)[::-1]:
        below = least[tree.left[node]] + least[tree.left[node] + 1]
        splits[node], least[node] = below < least[node], min(below, least[node])
    return _with_splits(tree, splits)


def _with_splits(tree: Tree, splits: np.ndarray) -> Tree:
    kept = np.arange(len(splits)) == 0
    for node in np.flatnonzero(splits):
        kept[tree.left[node] : tree.left[node] + 2] = kept[node]
    left = np.where(splits, np.cumsum(kept)[tree.left] - 1, LEAF)
    return Tree(*(part[kept] for part in tree._replace(left=left, feature=np.where(splits, tree.feature, LEAF))))
