"""Deques and mappings that Python has made."""

from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np
import pytest

import lantern
from tests.oracle import check_gradients, check_values, raising

X = np.array([0.3, -1.2, 0.8])


def weighted(x, table):
    total = sum(n * len(key) * np.sum(x * value) for n, (key, value) in enumerate(table.items(), 1))
    return total * table["a"] + table.get("z", 2) * len(table) + ("bb" in table) + len(dict(table))


@pytest.mark.parametrize("make", [OrderedDict, Counter, lambda **given: defaultdict(list, given)])
def test_mappings_are_read_at_each_call(make):
    check_gradients(weighted, (X, make(a=2.0, bb=3.0)), (X, make(a=5.0, bb=1.0)), (X, make(bb=1.0, a=5.0)))


def test_an_ordered_dict_follows_its_own_order_and_shares_its_arrays():
    table, compiled = OrderedDict(a=np.ones(2), b=np.ones(2)), lantern.diff(lambda t: list(t.values())[0].fill(0))
    table.move_to_end("a")
    compiled(table)
    assert table["a"].all() and not table["b"].any()


def test_missing_keys():
    check_values(lambda t: t["z"], (Counter("ab"),), raising(KeyError, OrderedDict()), raising(KeyError, defaultdict()))
    with pytest.raises(lantern.CompileError, match="lacks this key"):
        lantern.diff(lambda t: t["z"])(defaultdict(float))


def test_deques():
    def f(x, recent):
        own = deque(recent, recent.maxlen)
        own.append(x[0])
        return sum(own) * recent[-1] * np.sum(np.array(recent)) + len(recent) + sum(x[1] * v for v in recent)

    check_gradients(f, (X, deque([1.0, 2.0], 2)), (X, deque([1.0, 2.0, 4.0])))
    check_values(lambda rows: (np.stack(rows), np.concatenate(deque(rows))), (deque([X, 2 * X]),))
    check_values(lambda recent: recent[:1], raising(TypeError, deque([1.0])))


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (lantern.diff(lambda t: t.pop("a")), "cannot be changed"),
        (lantern.diff(lambda t: t == {"a": 1.0}), "not supported"),
        (lantern.grad(lambda t: t["a"]), "differentiated argument"),
        (lantern.diff(lambda t: lantern.grad(lambda u: u["a"])(t)), "inner derivative"),
    ],
)
def test_refusals(function, problem):
    with pytest.raises(lantern.CompileError, match=problem):
        function(OrderedDict(a=1.0))
