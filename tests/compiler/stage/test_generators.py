"""Generators and iterators."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
import pytest

import lantern
from tests.oracle import check_gradients, check_values, raising

X = np.array([0.3, -1.2, 0.8, 2.0])


def smoothed(samples, weight=0.4, *, limit=9.0):
    level = 0.0
    yield 1
    for sample in samples:
        level += weight * (sample - level)
        if level > limit:
            return
        yield level


def test_a_generator_runs_in_step_with_its_loop():
    def f(x, limit):
        total = 0.0
        for n, level in enumerate(smoothed(x, limit=limit)):
            x[-1] *= 1.5
            if total > 1.3:
                break
            total += (n + 1) * level**2
        return total + max(smoothed(x)) + sum(a * b for a in smoothed(x) for b in smoothed(x[:2]))

    check_gradients(f, (X, 9.0), (X, 0.1), (X[:1], 9.0))


@dataclasses.dataclass
class Tree:
    weight: float
    children: list["Tree"]

    def __iter__(self):
        yield self.weight
        for child in self.children:
            yield from child


def weights_last(tree):
    for child in tree.children:
        for weight in weights_last(child):  # noqa: UP028
            yield weight
    yield tree.weight


def test_generators_recurse():
    def f(tree, limit):
        total = 0.0
        for weight in tree:
            if weight > limit:
                break
            total = np.sin(total) + weight
        return total + sum(n * weight**2 for n, weight in enumerate(weights_last(tree)))

    tree = Tree(1.0, [Tree(2.0, [Tree(4.0, [])]), Tree(3.0, [])])
    check_gradients(f, (tree, 9.0), (tree, 3.5))


def test_a_generator_does_not_catch_its_consumers_errors():
    def guarded(x):
        for i in range(6):
            try:
                yield x[i]
            except IndexError:
                yield -1.0

    def f(x, i):
        return sum(v * x[i] for v in guarded(x))

    check_values(f, (X, 1), raising(IndexError, X, 7))


def test_zip_asks_a_generator_for_no_more_than_python_does():
    def counting(asked):
        while True:
            asked[0] += 1
            yield asked[0]

    def f(x):
        before, after = np.zeros(1), np.zeros(1)
        pairs = zip(x, counting(before), strict=False), zip(counting(after), x, (1, 2.0, 3), strict=False)
        return [a * b for a, b in pairs[0]], [a * b * c for a, b, c in pairs[1]], before, after

    check_values(f, (X,), (X[:0],), (X[:2],))


def test_next_takes_some_items_and_a_loop_the_rest():
    def f(x):
        items, names = iter(x), iter(("a", None, "c"))
        first, second = next(items), next(items, 5.0)
        return first, second, sum(items), next(names), list(names)

    def spent(x):
        yield next(iter(x))

    check_values(f, (X,), (X[:1],), raising(StopIteration, X[:0]))
    check_values(lambda x: sum(spent(x)), (X,), raising(RuntimeError, X[:0]))


def test_an_iterable_is_chosen_in_a_branch():
    def f(x):
        plan = None
        if x[0] > 0:
            plan = [1.0, -1.0] if x[1] > 0 else range(3)
        return sum(n * sign * v for n, (sign, v) in enumerate(zip(plan, x, strict=False)))

    check_values(f, (X,), (np.abs(X),), raising(TypeError, -X))


def test_an_iterator_is_made_in_a_branch():
    def sweep(x):
        order = reversed(range(len(x))) if x[0] > 0 else range(len(x))
        rows = enumerate(zip(x, x[1:] * 2, strict=False)) if x[1] > 0 else enumerate(zip(x, x, strict=True), 3)
        for i in order:
            x[i] += 0.5 * x[i - 1]
        return sum(n * a * b for n, (a, b) in rows)

    def generated(x):
        if x[0] > 0:
            values = smoothed(x * 2)
        elif x[1] > 0:
            values = (v * v for v in x[1:])
        elif x[2] > 0:
            values = (v + 1 for v in (x[0], x[1]))
        else:
            values = iter([x[0], x[1] * 3, x[2]])
            next(values)
        return sum(values) + len(list(enumerate(x if x[2] > 0 else {0: 1})))

    for f in sweep, generated:
        check_gradients(f, (X,), (np.abs(X),), (-X,), (-np.abs(X),))


def test_an_iterator_made_in_a_branch_sees_its_list_as_python_does():
    def f(x):
        items = [v for v in x if v > 0]
        order = reversed(items) if x[0] > 0 else iter(items)
        items.append(7.0)
        return [v for v in order]

    check_values(f, (X,), (-X,))


def test_a_handler_finds_an_iterator_where_it_was():
    def f(x, a, b):
        items = iter(x[:0])
        try:
            items = iter(x)
            total = 1 / a
            total += next(items) / float(next(items) * 0 + 1) + 1 / b
        except ZeroDivisionError:
            total = 0.0
        return total, list(items)

    check_values(f, (X, 1.0, 1.0), (X, 0.0, 1.0), (X, 1.0, 0.0))


def test_an_iterator_that_a_loop_keeps_wrapping_is_refused():
    def f(x):
        rows = iter(x)
        for _ in x[x > 0]:
            rows = enumerate(rows)
        return len(list(rows))

    with pytest.raises(lantern.CompileError):
        lantern.diff(f)(X)


def test_an_error_in_the_loop_has_the_loops_line():
    @lantern.diff
    def f(x):
        for _ in smoothed(x):
            x[7] = 1.0

    with pytest.raises(IndexError) as caught:
        f(X.copy())
    assert "x[7] = 1.0" in caught.value.__notes__[0] and "smoothed" not in caught.value.__notes__[0]


def test_zip_and_extend_keep_in_step_with_a_generator():
    def bumping(x):
        for i in range(len(x)):
            x[i] += 1
            yield 1.0

    def f(x):
        sums = [0.0]
        sums.extend(sums[-1] + v for v in x)
        return sums, [a * b for a, b in zip(x, bumping(x), strict=False)]

    check_values(f, (X,))


def test_an_exhausted_iterator_does_not_end_a_generator_expression():
    check_values(lambda x: sum(next(iter(x[n:])) for n in range(3)), (X,), raising(RuntimeError, X[:2]))


def test_an_optional_dict_is_enumerated():
    def f(x):
        weights = {"a": x[1], "b": 2.0} if x[0] > 0 else None
        return 0.0 if weights is None else sum(n * weights[key] for n, key in enumerate(weights, 1))

    check_values(f, (X,), (-X,))


def test_iterators_and_views_have_pythons_types():
    def f(x):
        found = smoothed(x), zip(x, x, strict=True), {"a": x}.values()
        return [(isinstance(each, Iterable), isinstance(each, Iterator), isinstance(each, list)) for each in found]

    check_values(f, (X,))
    for unsupported in lambda x: {"a": x}.keys() == {"a"}, lambda x: smoothed(x).close():
        with pytest.raises(lantern.CompileError, match="not supported"):
            lantern.diff(unsupported)(X)


def test_a_star_takes_a_length_that_comes_at_run_time():
    def f(x):
        first, *middle, last = x[x > 0]
        return first * last + sum(middle) * len(middle)

    check_gradients(f, (X,), (np.abs(X),), raising(ValueError, -X))


def test_unpacking_stops_a_generator_at_the_first_item_too_many():
    def numbers(seen, count):
        while seen[0] != count:
            seen[0] += 1
            yield seen[0]

    def f(seen, count):
        a, b = numbers(seen, count)
        return a, b

    def unrolled(seen):
        a, b = (seen.append(n) for n in (1, "two", 3.0, 4))

    seen = np.zeros(1)
    check_values(f, (seen, 2), *(raising(ValueError, seen, count) for count in (1, 3, 9, -1)))
    check_values(unrolled, raising(ValueError, []))


def test_unpacking_a_generator_keeps_its_items_apart():
    def f(x):
        rows, columns = (n + 1 for n in range(2))
        first, *rest = (v * v for v in x)
        return np.sum(x[:2].reshape(rows, columns), axis=rows - 1)[0] * first + sum(rest)

    check_gradients(f, (np.arange(1.0, 4.0),), (np.arange(1.0, 6.0),))


@pytest.mark.parametrize("make", [lambda n: map(abs, n), lambda n: map(max, [1], n), lambda n: filter(None, n)])
def test_what_is_not_iterable_raises_before_the_first_loop(make):
    check_values(lambda n: make(n) is None, raising(TypeError, 3))


def test_a_strict_zip_raises_after_its_last_row():
    def plain(x, y, limit):
        for i, v in zip(range(len(x)), y, strict=True):
            x[i] = v
            if v > limit:
                break

    def numbered(x, y, limit):
        for i, (_, v) in enumerate(zip(x, y, strict=True)):
            x[i] = v
            if v > limit:
                break

    x, y = np.zeros(3), np.arange(1.0, 5.0)
    for f in plain, numbered:
        check_values(f, raising(ValueError, x, y, 9), (x, y, 2), (x, y[:3], 9), raising(ValueError, x, y[:2], 9))
    check_values(lambda x: [x.append(a) for a, _ in zip((1, "a"), (2,), strict=True)], raising(ValueError, []))
