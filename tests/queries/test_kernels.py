"""The engine's precompiled kernels and its order of nested values, against plain Python. None of this needs Spark."""

import random
import re

import numpy as np
import pyarrow as pa
import pytest

from lantern.queries import _kernels, kinds
from lantern.queries.columns import Column, Table, offsets_and_bytes
from lantern.queries.indexes import Index, KeySet
from lantern.queries.nested_order import ordered_bytes
from lantern.queries.sieves import Among, Below, Between, Sieve


@pytest.mark.parametrize("length", [0, 1, 7, 8, 2047, 2048, 2049, 5000])
@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_a_sieve_lists_the_rows_that_pass(length, dtype):
    rng = np.random.default_rng(length)
    a, b = rng.integers(-100, 100, (2, length)).astype(dtype)
    table = Table({"a": Column(kinds.LONG, a), "b": Column(kinds.LONG, b)}, length)
    few, every = rng.integers(-100, 100, 90), np.arange(-100, 100)
    tests = {
        Between("a", -50, 10**12): a >= -50,
        Below("a", "b", or_equal=True): a <= b,
        Among("a", KeySet(Column(kinds.LONG, few)), is_optional=False): np.isin(a, few),
        Among("b", KeySet(Column(kinds.LONG, few)), is_optional=False): np.isin(b, few),
        Among("b", KeySet(Column(kinds.LONG, every)), is_optional=False): np.isin(b, every),
    }
    for start in range(len(tests)):
        chosen = tuple(tests)[start:]
        wanted = np.flatnonzero(np.all([tests[x] for x in chosen], axis=0))
        np.testing.assert_array_equal(Sieve(chosen).applied(table).rows, wanted)


@pytest.mark.parametrize("stride", [1, 10**15])
def test_an_index_chains_equal_keys_in_order(stride):
    keys = np.random.default_rng(0).integers(-40, 40, 700) * stride
    index = Index([Column(kinds.LONG, keys)], len(keys))
    spread = index.spread
    for key in set(keys.tolist()):
        row, chain = (
            index.heads[min((key * spread.weights[0] + spread.offset) % 2**64 >> spread.shift, spread.last)],
            [],
        )
        while row >= 0:
            chain.append(row)
            row = index.links[row]
        assert [x for x in chain if keys[x] == key] == np.flatnonzero(keys == key).tolist()
    assert not index.is_unique and Index([Column(kinds.LONG, np.unique(keys))], 80).is_unique


@pytest.mark.parametrize("pattern", ["a%", "%b", "%ab%", "a%bb%a", "%aab%b%", "%ba%bbb%"])
def test_like_finds_its_pieces(pattern):
    rng = random.Random(0)
    texts = ["".join(rng.choices("abcc", k=rng.randrange(50))) for _ in range(400)]
    found = np.empty(len(texts), bool)
    _kernels.match_pieces(found, *offsets_and_bytes(pa.array(texts, kinds.STRING)), pattern.split("%"))
    assert found.tolist() == [bool(re.fullmatch(pattern.replace("%", ".*"), text)) for text in texts]


def test_nested_values_are_ordered_part_by_part_with_nulls_first():
    rng = random.Random(0)
    texts, numbers = [None, "", "\0", "\0\0", "\1", "a", "a\0", "é"], [None, -np.inf, -1.5, -0.0, 0.0, 2.0]
    rows = [
        {"texts": rng.choice([None, rng.choices(texts, k=rng.randrange(3))]), "number": rng.choice(numbers)}
        for _ in range(300)
    ]

    def key(x):
        parts = x.values() if isinstance(x, dict) else x
        return () if x is None else (list(map(key, parts)) if isinstance(x, dict | list) else x,)

    found = ordered_bytes(pa.array([None, *rows])[1:]).to_pylist()
    assert sorted(range(300), key=found.__getitem__) == sorted(range(300), key=lambda n: key(rows[n]))
