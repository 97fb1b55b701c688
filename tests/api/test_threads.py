"""`prange` and `vmap`."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import lantern
from lantern import settings
from lantern.compiler.ir.nodes import literal
from tests.api.programs import PROGRAMS, V, X, assert_close
from tests.compiler.structure import find, optimised
from tests.oracle import assert_same, check_gradients, check_values

BATCH = X + 0.05 * np.random.default_rng(0).standard_normal((37, 3))


@pytest.fixture(autouse=True)
def three_threads():
    before = settings.num_threads()
    lantern.set_num_threads(3)
    yield
    lantern.set_num_threads(before)


@dataclass
class Tree:
    word: int
    left: "Tree | None"
    right: "Tree | None"


def grow(rng, size):
    split = rng.integers(1, size) if size > 1 else 0
    return Tree(0, grow(rng, split), grow(rng, size - split)) if split else Tree(int(rng.integers(4)), None, None)


def encode(p, tree):
    if tree.left is None:
        return p["words"][tree.word]
    return np.tanh(p["mix"] @ encode(p, tree.left) + p["scale"] * encode(p, tree.right))


def forest_loss(p, trees):
    total = 0.0
    for i in lantern.prange(len(trees)):
        total += np.sum(encode(p, trees[i]) ** 2)
    return total


def forest(count):
    rng = np.random.default_rng(count)
    p = {"words": rng.standard_normal((4, 3)), "mix": rng.standard_normal((3, 3)), "scale": 0.7}
    return p, [grow(rng, rng.integers(1, 7)) for _ in range(count)]


def test_a_batch_of_trees():
    check_gradients(forest_loss, forest(40), forest(3), forest(0))
    assert lantern.source(lantern.grad(forest_loss), *forest(40)).count("lt::parallel(") >= 1


def test_results_do_not_depend_on_the_thread_count():
    def mapped(p, trees):
        return np.sum(lantern.vmap(encode, in_axes=(None, 0))(p, trees) ** 2)

    for f in map(lantern.value_and_grad, (forest_loss, mapped)):
        found = set()
        for threads in 1, 2, 5:
            lantern.set_num_threads(threads)
            found.add(b"".join(np.asarray(leaf).tobytes() for leaf in lantern.tree_leaves(f(*forest(70)))))
        assert len(found) == 1
        assert_close(f(*forest(70))[0], forest_loss(*forest(70)))


def test_each_iteration_writes_its_own_row():
    def f(x, out):
        for i in lantern.prange(len(x)):
            out[i] = np.sin(x[i]) * x[0]
            for j in range(1, 3):
                out[i, j] *= out[i, j - 1]
        return np.sum(out * out)

    check_gradients(f, (BATCH[:20], np.zeros((20, 3))), (BATCH[:2], np.ones((2, 3))))
    lantern.check_grads(f, (BATCH[:5], np.zeros((5, 3))), order=2)


@pytest.mark.parametrize("f", PROGRAMS)
def test_vmap(f):
    gradients = np.stack(list(map(lantern.grad(f), BATCH)))
    assert_close(lantern.vmap(lantern.grad(f))(BATCH), gradients)
    value, gradient = lantern.value_and_grad(lambda batch: np.sum(lantern.vmap(f)(batch)))(BATCH)
    assert_close(value, sum(map(f, BATCH)))
    assert_close(gradient, gradients)


def test_vmap_axes_and_nesting():
    f = lantern.vmap(lambda p, s: {"y": p["x"] * s, "n": 1}, in_axes=({"x": 1}, None), out_axes={"y": 1, "n": 0})
    assert_same(f({"x": BATCH}, 2.0), {"y": BATCH * 2, "n": np.ones(3, int)})
    assert_same(lantern.vmap(lantern.vmap(lambda x: x if x > 0 else 0))(BATCH), np.maximum(BATCH, 0))
    assert_close(lantern.jvp(lantern.vmap(np.sin), (X,), (V,))[1], np.cos(X) * V)
    with pytest.raises(ValueError, match="batches of 3 and 37"):
        lantern.vmap(np.add)(X, BATCH)


def test_the_first_failing_iteration_raises():
    def f(x):
        total = 0
        for i in lantern.prange(len(x)):
            if x[i] < 0:
                raise ValueError(f"at {i}")
            total += 1
        return total

    check_values(f, (np.ones(100),), (np.ones(0),))
    with pytest.raises(ValueError, match="at 40"):
        lantern.diff(f)(39.5 - np.arange(100.0))


def test_the_first_failing_iteration_raises_whichever_thread_runs_it():
    def f(steps):
        for i in lantern.prange(len(steps)):
            x = 0.5
            for _ in range(abs(steps[i])):
                x = np.cos(x)
            if steps[i] * x < 0:
                raise ValueError(f"at {i}")

    # The caller's thread is busy with iteration 0 while another takes 1, and then fails sooner, at 2.
    lantern.set_num_threads(2)
    compiled = lantern.diff(f)
    for _ in range(3):
        with pytest.raises(ValueError, match="at 1"):
            compiled(np.array([10**6, -4 * 10**6, -1]))


@pytest.mark.parametrize("steps", [(-1, -1, -1), (10**6, -1, -1)], ids=["caller works", "caller waits"])
def test_ctrl_c_stops_every_thread(steps):
    @lantern.diff
    def spin(x, steps):
        for i in lantern.prange(len(x)):
            left = steps[i]
            while left:
                x[i], left = np.cos(x[i]), left - 1

    x = np.zeros(3)
    spin(x, np.ones(3, int))
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        spin(x, np.array(steps))
    spin(x := np.zeros(3), np.ones(3, int))
    assert_same(x, np.ones(3))


def test_callers_on_several_threads_share_the_workers():
    f, batches = lantern.value_and_grad(forest_loss), [forest(count) for count in range(40, 46)]
    alone = [f(*batch) for batch in batches]
    with ThreadPoolExecutor(4) as callers:
        assert_same(list(callers.map(lambda batch: f(*batch), batches * 5)), alone * 5)


def carries(x):
    last = 0.0
    for i in lantern.prange(len(x)):
        last = last * 0.5 + x[i]
    return last


def neighbours(x):
    for i in lantern.prange(1, len(x)):
        x[i] = x[i - 1]


def one_cell(x):
    for i in lantern.prange(len(x)):
        x[0] += x[i]


def shares_a_generator(x):
    rng = np.random.default_rng(0)
    for i in lantern.prange(len(x)):
        x[i] = rng.random()


def appends(x):
    found = []
    for i in lantern.prange(len(x)):
        found.append(x[i])
    return found


def leaves_early(x):
    for i in lantern.prange(len(x)):
        if x[i] > 0:
            break


def writes_in_a_recursion(x):
    def visit(n):
        if n >= 0:
            x[n] = 2 * x[n] + 1
            visit(n - 1)

    for i in lantern.prange(len(x)):
        visit(i)


def overlapping_windows(x):
    windows = np.lib.stride_tricks.sliding_window_view(x, 2, writeable=True)
    for i in lantern.prange(len(windows)):
        windows[i] += 1


@pytest.mark.parametrize(
    "f",
    [
        carries,
        neighbours,
        one_cell,
        shares_a_generator,
        appends,
        leaves_early,
        writes_in_a_recursion,
        overlapping_windows,
    ],
)
def test_dependent_iterations_are_refused(f):
    with pytest.raises(lantern.CompileError):
        lantern.diff(f)(np.ones(40))


def adds_rows(x):
    total = np.zeros(3)
    alias = total
    for i in lantern.prange(len(x)):
        total += np.sin(x[i])
        total[i % 3] -= x[i, 0] ** 2
    return alias @ total


def adds_rows_to_a_number(x):
    total = 0
    for i in lantern.prange(len(x)):
        if x[i, 0] > 0:
            total = total + x[i] * x[0]
    return np.sum(total)


def counts_in_a_recursion(x):
    counts = np.zeros(len(x), int)

    def visit(n):
        if n >= 0:
            counts[n] += 1
            visit(n - 1)

    for i in lantern.prange(len(x)):
        visit(i)
    return counts @ x[:, 0]


@pytest.mark.parametrize("f", [adds_rows, adds_rows_to_a_number, counts_in_a_recursion])
def test_sums_of_arrays(f):
    check_gradients(f, (BATCH,), (BATCH[:5],), (BATCH[:0],))
    assert "lt::parallel(" in lantern.source(f, BATCH)
    lantern.check_grads(f, (BATCH[:4],), order=2)


def test_a_sum_leaves_the_elements_that_nothing_is_added_to():
    def count(bins, places):
        for i in lantern.prange(len(places)):
            bins[places[i]] += 1
        return np.signbit(bins * 1.0)

    check_values(count, (-np.zeros(3), np.array([0, 0])), (-np.zeros(3), np.zeros(0, int)))
    check_values(count, (np.arange(3, dtype=np.uint8), np.array([0, 2, 0])))


def test_float64_terms_can_be_added_to_a_float32_array():
    def gather(x, sums):
        for i in lantern.prange(len(x)):
            sums[i % 3] += x[i, 0]
            sums -= x[i] ** 2
        return sums.sum()

    sums = np.ones(3, np.float32)
    check_values(gather, (BATCH, sums), (BATCH[:5], sums))
    assert_close(lantern.grad(gather)(BATCH, sums).astype(np.float32), ([1, 0, 0] - 2 * BATCH).astype(np.float32))


def test_a_large_sum_has_few_copies():
    def scattered(x):
        bins, seen = np.zeros(10**6), np.zeros(len(x))
        for i in lantern.prange(len(x)):
            bins[7 * i % 1000] += np.sin(x[i])
            seen[i] = x[i] ** 2
        return bins @ bins + seen.sum()

    def rebound(x):
        total = 0.0
        for i in lantern.prange(len(x)):
            total += np.full(10**6, x[i])
        return np.sum(total)

    x = np.linspace(0, 1, 300)
    for f, slopes in (scattered, np.sin(2 * x) + 2 * x), (rebound, np.full(300, 1e6)):
        assert [literal(op.operands[0]) for op in find(optimised(f, x), "parallel")] == [16]
        assert_close(np.hstack(lantern.value_and_grad(f)(x)), [f(x), *slopes])


def test_an_array_that_is_summed_cannot_be_read():
    def f(x):
        total = np.zeros(3)
        for i in lantern.prange(len(x)):
            total += x[i] * total[0]
        return total

    with pytest.raises(lantern.CompileError, match="may depend on one another"):
        lantern.diff(f)(BATCH)


def test_a_long_loop_has_tasks_for_many_cores():
    def f(x):
        total = 0.0
        for i in lantern.prange(len(x)):
            total += np.sin(x[i] * x[0])
        return total

    x = np.linspace(0, 1, 4000)
    assert [literal(op.operands[0]) for op in find(optimised(lantern.value_and_grad(f), x), "parallel")] == [256]
    replayed = optimised(lantern.value_and_grad(lambda x: np.tanh(f(x))), x)
    assert [literal(op.operands[0]) for op in find(replayed, "parallel")] == [256, 256]
    assert_close(lantern.grad(f)(x)[1:], np.cos(x[1:] * x[0]) * x[0])


def test_each_item_may_seed_a_generator_of_its_own():
    def draw(seed):
        return np.random.default_rng(seed).normal(size=3)

    assert_same(lantern.vmap(draw)(np.arange(200)), np.array([draw(seed) for seed in range(200)]))


def test_vmap_says_that_it_takes_no_keywords():
    with pytest.raises(TypeError, match="by position"):
        lantern.vmap(lambda x, scale=1.0: x * scale)(X, scale=X)


@pytest.mark.parametrize("threads", [2, 3])
def test_a_loop_that_fails_does_not_wait_for_later_iterations(threads):
    def f(steps, starts):
        total = 0.0
        for i in range(len(steps)):
            y, count = starts[i], 0
            while count != steps[i]:
                y, count = np.sin(y), (count + 1) % 2**40
            total += np.log(y) + starts[int(y < 0) * 10**6]
        return total

    steps, starts = np.full(40_000, -1), np.ones(40_000)
    steps[0], starts[0] = 10**6, -1.0
    assert "lt::parallel" in lantern.source(f, steps, starts)
    lantern.set_num_threads(threads)
    with pytest.raises(IndexError):
        lantern.diff(f)(steps, starts)


@pytest.mark.parametrize("rows", [64, 128])
def test_a_parallel_loop_whose_tasks_are_short_and_equal(rows):
    def products(w, g):
        out = np.empty_like(w)
        for row in lantern.prange(len(w)):
            out[row] = g @ w[row]
        return out

    w, g = np.arange(5.0 * rows).reshape(rows, 5), np.eye(5)[::-1].copy()
    np.testing.assert_array_equal(lantern.diff(products)(w, g), w[:, ::-1])
