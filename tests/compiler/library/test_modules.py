"""The standard library."""

import bisect
import copy
import dataclasses
import functools
import heapq
import itertools
import logging
import operator
import sys
import time

import numba
import numpy as np
import pytest
import tqdm

import lantern
from tests.oracle import check_gradients, check_values

X = np.array([0.3, -1.2, 0.8, 2.0])
LOGGER = logging.getLogger("fit")


def test_combinatorial_iterators():
    def f(x):
        return (
            list(itertools.product(x, range(2))),
            list(itertools.product((0, 1), repeat=2)),
            list(itertools.combinations(x, 3)),
            list(itertools.combinations_with_replacement(range(len(x)), 2)),
            list(itertools.permutations(x, 2)),
            list(itertools.permutations(range(3))),
        )

    check_values(f, (X,), (X[:2],))


def test_groups():
    def f(x):
        signs = [(key, sum(group)) for key, group in itertools.groupby(x, lambda v: v > 0)]
        runs = [(key, len(list(group))) for key, group in itertools.groupby("aabccc")]
        return signs, runs, [key for key, _ in itertools.groupby(x > 0)]

    check_values(f, (X,), (X[:0],), (X[:1],))
    check_gradients(lambda x: sum(max(group) ** 2 for _, group in itertools.groupby(x, np.sign)), (X,))


def test_a_group_takes_items_only_when_it_is_asked():
    def f(x):
        events = []
        for _, group in itertools.groupby(x, lambda v: events.append(v) or v > 0):
            events.append(-9.0)
            for item in group:
                events.append(10 * item)
                break
        return events

    check_values(f, (X,), (np.abs(X),))


def test_tee_reads_each_item_once():
    def f(x):
        behind, ahead = itertools.tee(x)
        next(ahead, None)
        x[0] = 5.0
        return sum(a * b**2 for a, b in zip(behind, ahead, strict=False))

    check_gradients(f, (X,), (X[:2],))
    check_values(lambda x: [list(each) for each in itertools.tee((x, 1, "a"), 3)], (1.5,))


def test_other_iterators():
    def f(x):
        return (
            list(itertools.chain(x, [1.0], itertools.chain.from_iterable([x, x[:1]]))),
            list(itertools.accumulate(x, operator.mul, initial=2.0)),
            list(itertools.pairwise(itertools.accumulate(x))),
            list(itertools.islice(itertools.cycle(x), 1, 9, 2)),
            list(itertools.islice(itertools.count(0.1, 0.1), 3)),
            list(zip(itertools.count(5), x, itertools.repeat(2))),
            list(itertools.takewhile(lambda v: v < 1, itertools.dropwhile(lambda v: v > 0, x))),
            list(itertools.starmap(max, itertools.compress(zip(x, -x, strict=True), x > 0))),
            list(itertools.zip_longest(x, (1, 2), fillvalue=0.5)),
            list(itertools.filterfalse(lambda v: v > 0, x)),
        )

    check_values(f, (X,), (X[:0],))


def test_heaps_and_bisection():
    def f(numbers):
        heap, ordered, taken = [int(n) for n in numbers[:9]], [], []
        heapq.heapify(heap)
        for number in numbers:
            heapq.heappush(heap, n := int(number))
            bisect.insort(ordered, n)
            taken.append(heapq.heappushpop(heap, 9) if n % 3 else heapq.heappop(heap))
            taken.append(bisect.bisect_left(ordered, 10) + bisect.bisect(numbers, n))
        return heap, ordered, taken, heapq.nlargest(3, ordered)

    check_values(f, (np.random.default_rng(0).integers(0, 20, 200),))


@dataclasses.dataclass
class Filter:
    state: np.ndarray
    notes: dict

    @functools.cached_property
    def energy(self):
        return np.sum(self.state**2)


def test_copies_share_what_python_has_them_share():
    def f(x):
        first = Filter(x, {"state": x, "history": [x[0]], "positive": list(x[x > 0])})
        deep, shallow = copy.deepcopy(first), copy.copy(first)
        before = first.energy
        deep.state *= 3
        shallow.state[0] = 5.0
        deep.notes["history"].append(1.0)
        deep.notes["positive"][0] = 1.0
        lists = len(first.notes["history"]) + first.notes["positive"][0]
        return deep.notes["state"].sum() + first.energy * before + shallow.energy + copy.copy(x)[0] + lists

    check_gradients(f, (X,))


def test_logging_and_clocks(caplog):
    @lantern.diff
    def f(x):
        start = time.perf_counter()
        for v in x[:2]:
            LOGGER.warning("value %.1f", v)
        logging.getLogger("other").error(f"{len(x)} values")
        return start, time.perf_counter()

    before, (start, end) = time.perf_counter(), f(X)
    assert before < start < end < time.perf_counter()
    found = [(record.name, record.getMessage()) for record in caplog.records]
    assert found == [("fit", "value 0.3"), ("fit", "value -1.2"), ("other", "4 values")]


def test_a_cached_property_is_not_left_on_what_is_differentiated():
    with pytest.raises(lantern.CompileError, match="would keep its value"):
        lantern.grad(lambda model: model.energy)(Filter(X, {}))


def test_a_function_under_numba_is_its_source():
    @numba.njit
    def energy(x):
        total = 0.0
        for i in numba.prange(len(x)):
            total += x[i] ** 2
        return total

    assert lantern.grad(lambda x: energy(x))(X) == pytest.approx(2 * X)
    assert lantern.grad(energy)(X) == pytest.approx(2 * X)


def test_a_ufunc_of_numbas_casts_and_broadcasts():
    @numba.vectorize(["float64(float64, int64)"])
    def payoff(price, side):
        return 0 if side * price < 0 else price**2

    @numba.vectorize(["float32(float32)", "float64(float64)"])
    def halve(x):
        return x / 2

    def f(x):
        return payoff(x[:, None], np.array([1, -1])), payoff(3, 1), halve(x.astype(np.float32)), halve(x[0])

    check_values(f, (X,))
    check_gradients(lambda x: payoff(x, 1).sum(), (X,))
    untyped = numba.vectorize(lambda x: x)
    for function, problem in (lambda x: payoff(x, x), "which signature"), (lambda x: untyped(x), "no signatures"):
        with pytest.raises(lantern.CompileError, match=problem):
            lantern.diff(function)(X)


def test_progress_bars(capsys):
    def f(x):
        total = 0.0
        for n, v in enumerate(bar := tqdm.tqdm(x, desc="fit")):
            total += v * v
            bar.set_postfix(step=n)
        with tqdm.trange(5) as rounds:
            for n in rounds:
                if n == 3:
                    break
        return total

    assert lantern.grad(f)(X) == pytest.approx(2 * X)
    first, second = (line.rpartition("\r")[2] for line in capsys.readouterr().err.rstrip("\n").split("\n"))
    assert first.startswith("fit: 100%") and "4/4" in first and "step=3" in first and "3/5" in second


def test_the_limits_of_floats():
    check_values(lambda v: (max(v, sys.float_info.min), sys.float_info.epsilon, sys.float_info.dig), (0.0,))
