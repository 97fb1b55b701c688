"""A TreeLSTM's gradient on a batch of trees, which share their products, against the same trees one at a time."""

from __future__ import annotations

import argparse
from functools import partial
from typing import Any

import numpy as np

import lantern
from benchmarks.thread_scaling import with_prange, with_vmap
from benchmarks.timing import median_seconds
from benchmarks.workloads.networks import Weights, treelstm, treelstm_inputs
from models.trees import Tree

TREES = 32


def with_for(p: Weights, words: np.ndarray, trees: list[Tree]) -> float:
    total = 0.0
    for tree in trees:
        total += treelstm(p, words, tree)
    return total


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tree_batches", description=__doc__)
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    lantern.set_num_threads(parser.parse_args().threads)
    calls = treelstm_inputs(1)
    (p, words, _), trees = calls[0], [calls[n % len(calls)][2] for n in range(TREES)]
    of_one = lantern.value_and_grad(treelstm)

    def one_at_a_time() -> list[Any]:
        return [of_one(p, words, tree) for tree in trees]

    expected = lantern.tree_leaves(lantern.tree_map(lambda *parts: sum(parts), *one_at_a_time()))
    batched = {
        f.__name__: partial(lantern.value_and_grad(f), p, words, trees) for f in (with_for, with_prange, with_vmap)
    }
    for run in batched.values():
        for found, wanted in zip(lantern.tree_leaves(run()), expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-4 * np.abs(wanted).max())
    seconds = median_seconds({"one at a time": one_at_a_time, **batched}, rounds=15)
    for name, each in seconds.items():
        print(f"{name:16}{each * 1e3:8.1f} ms{seconds['one at a time'] / each:7.2f}x")


if __name__ == "__main__":
    main()
