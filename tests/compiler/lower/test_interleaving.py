"""Iterations that apply the same weights share their products, and give what they would one after another."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pytest

import lantern
from lantern import _runtime, settings
from tests.compiler.structure import find, lowered
from tests.oracle import assert_same

WIDTH = 131  # no whole number of vectors or panels


@dataclass
class Node:
    word: int
    left: Node | None = None
    right: Node | None = None


def grow(rng, leaves):
    split = int(rng.integers(1, leaves)) if leaves > 1 else 0
    return Node(int(rng.integers(20)), grow(rng, split), grow(rng, leaves - split)) if split else Node(leaves + 3)


def inputs(count, dtype=np.float64):
    rng = np.random.default_rng(count)
    shapes = {"words": (20, 300), "leaf": (WIDTH, 300), "left": (WIDTH, WIDTH), "right": (WIDTH, WIDTH)}
    weights = {name: rng.normal(0, 0.1, shape).astype(dtype) for name, shape in shapes.items()}
    return weights, [grow(rng, int(leaves)) for leaves in rng.integers(1, 9, count)]


def encode(p, node):
    if node.left is None or node.right is None:
        return np.tanh(p["leaf"] @ p["words"][node.word])
    return np.tanh(p["left"] @ encode(p, node.left) + encode(p, node.right) @ p["right"] + p["words"][node.word, 0])


def score(p, tree):
    return np.sum(encode(p, tree) ** 2)


def by_loop(p, trees):
    total = 0.0
    for tree in trees:
        total += score(p, tree)
    return total


def by_prange(p, trees):
    total = 0.0
    for i in lantern.prange(len(trees)):
        total += score(p, trees[i])
    return total


def by_vmap(p, trees):
    return np.sum(lantern.vmap(score, in_axes=(None, 0))(p, trees))


def replayed(p, trees):
    return np.sqrt(by_vmap(p, trees) ** 2 + 1e-300)


score_and_slopes, slopes_by_vmap = lantern.value_and_grad(score), lantern.grad(by_vmap)


def one_by_one(p, trees):
    each = [score_and_slopes(p, tree) for tree in trees]
    return lantern.tree_map(lambda *parts: sum(parts), *each)


@pytest.fixture
def threads():
    before = settings.num_threads()
    yield lantern.set_num_threads
    lantern.set_num_threads(before)


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
@pytest.mark.parametrize("f", [by_loop, by_prange, by_vmap, replayed])
def test_a_batch_of_trees(f, backend, threads, monkeypatch):
    monkeypatch.setenv("LANTERN_BACKEND", backend)
    compiled = lantern.value_and_grad(f)
    loops = find(lowered(compiled, *inputs(40)), "parallel", in_turns=True)
    assert len(find(loops[-1], "matvec", shared=True)) == 6
    for count in 40, 300, 3:
        p, trees = inputs(count)
        threads(1)
        assert_same(alone := compiled(p, trees), one_by_one(p, trees))
        threads(3)
        np.testing.assert_equal(compiled(p, trees), alone)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_result_does_not_depend_on_its_company(dtype):
    def f(p, trees):
        return lantern.vmap(encode, in_axes=(None, 0))(p, trees)

    p, trees = inputs(40, dtype)
    found = lantern.diff(f)(p, [*trees, trees[1], trees[2]])
    assert_same(found[:40], np.stack([encode(p, tree) for tree in trees]))
    np.testing.assert_array_equal(found[40:], found[1:3])


def test_the_earliest_failure_is_the_one_that_is_raised():
    p, trees = inputs(40)
    deep = Node(77)
    for _ in range(9):
        deep = Node(0, Node(0), deep)
    compiled = lantern.value_and_grad(by_loop)
    with pytest.raises(IndexError, match="77"):
        compiled(p, [*trees[:5], deep, Node(88), *trees[7:]])
    assert_same(compiled(p, trees), one_by_one(p, trees))


def test_sequences_of_unlike_lengths_with_a_weight_that_is_not_finite():
    def f(w, starts, lengths):
        total = 0.0
        for i in range(len(starts)):
            h = starts[i]
            for _ in range(lengths[i]):
                h = np.tanh((w @ h)[:-1])
            total += h.sum()
        return total

    rng = np.random.default_rng(0)
    w, starts, lengths = rng.normal(0, 0.1, (WIDTH + 1, WIDTH)), rng.normal(size=(20, WIDTH)), rng.integers(0, 6, 20)
    compiled = lantern.value_and_grad(f)
    assert find(lowered(compiled, w, starts, lengths), "matvec", shared=True)
    each = [compiled(w, starts[i : i + 1], lengths[i : i + 1]) for i in range(20)]
    w[-1] = np.inf  # nothing uses its products
    assert_same(lantern.value_and_grad(f)(w, starts, lengths), lantern.tree_map(lambda *parts: sum(parts), *each))


def test_a_weight_that_the_loop_changes_is_not_shared():
    def f(w, starts):
        for i in range(len(starts)):
            for _ in range(i):
                w[0] = np.tanh(w @ starts[i])
        return w.sum()

    w, starts = np.eye(WIDTH), np.random.default_rng(0).normal(size=(9, WIDTH))
    assert not find(lowered(f, w, starts), "matvec", shared=True)
    assert_same(lantern.diff(f)(w.copy(), starts), f(w.copy(), starts))


def test_a_loop_over_a_short_list_of_trees_is_not_unrolled():
    assert len(find(lowered(by_loop, *inputs(24)), "matvec")) == 3


def test_no_iteration_waits_while_it_fills_a_row_of_a_queue():
    def f(w, starts, lengths):
        total = 0.0
        for i in range(len(starts)):
            h = starts[i]
            for _ in range(lengths[i]):
                h = np.tanh(w @ np.tanh(w @ h))
            total += h.sum()
        return total

    rng = np.random.default_rng(0)
    w, starts, lengths = rng.normal(0, 0.1, (WIDTH, WIDTH)), rng.normal(size=(6, WIDTH)), rng.integers(1, 6, 6)
    assert find(lowered(lantern.grad(f), w, starts, lengths), "matvec", shared=True)
    alone = lantern.grad(f)
    each = [alone(w, starts[i : i + 1], lengths[i : i + 1]) for i in range(6)]
    assert_same(lantern.grad(f)(w, starts, lengths), sum(each))


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_width_of_vectors(dtype, vector_bytes):
    p, trees = inputs(20, dtype)
    exact = one_by_one({name: x.astype(float) for name, x in p.items()}, trees)[1]
    try:
        if _runtime.limit_vector_bytes(vector_bytes) != vector_bytes:
            pytest.skip("this processor has no vectors so wide")
        for name, found in slopes_by_vmap(p, trees).items():
            assert np.abs(found - exact[name]).max() < 100 * np.finfo(dtype).eps * np.abs(exact[name]).max()
    finally:
        _runtime.limit_vector_bytes(64)
