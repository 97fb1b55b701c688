"""Runs a call on threads in place of workers, and compares it with the same call on whole arrays."""

import copy

import numpy as np
import scipy.sparse

from lantern.distributed.matrix import Matrix, Rows
from lantern.distributed.team import Team
from lantern.spark._group import PeerFailed
from tests.spark.threads import together

PLENTY = 1 << 30


class Dealt:
    """Marks an argument whose rows are to be divided."""

    def __init__(self, whole, axis=0):
        self.whole, self.axis = whole, axis

    def part_for(self, team, shares):
        ends = np.round(np.cumsum([0, *shares]) / sum(shares) * self.whole.shape[self.axis]).astype(int).tolist()
        own = self.whole[(*[slice(None)] * self.axis, slice(*ends[team.rank : team.rank + 2]))].copy()
        return Matrix(team, Rows(tuple(np.diff(ends).tolist())), own, self.axis)


def whole_arguments(arguments):
    return [copy.deepcopy(x.whole if isinstance(x, Dealt) else x) for x in arguments]


def on_workers(function, *arguments, shares=(3, 0, 4), most_gathered=PLENTY):
    """What each worker gets, with its arguments afterwards, and how many exchanges it made."""

    def work(group):
        team = Team(group, most_gathered)
        own = [x.part_for(team, shares) if isinstance(x, Dealt) else copy.deepcopy(x) for x in arguments]
        try:
            result = function(*own)
            exchanges, team.most_gathered = group.exchanges, PLENTY
            found = collected(result), collected(own), exchanges, result
            group.wait_for_all()
        except PeerFailed:
            return None
        except Exception as error:
            group.give_up()
            return error
        return found

    outcomes = together(len(shares), work)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    return outcomes


def collected(x):
    if isinstance(x, tuple | list):
        return [collected(each) for each in x]
    if isinstance(x, dict):
        return {key: collected(each) for key, each in x.items()}
    return x.collect() if isinstance(x, Matrix) else x


def assert_alike(found, expected, rtol=1e-9):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, tuple | list):
        for ours, theirs in zip(found, expected, strict=True):
            assert_alike(ours, theirs, rtol)
    elif isinstance(expected, np.random.Generator):
        assert found.bit_generator.state == expected.bit_generator.state
    elif scipy.sparse.issparse(expected):
        assert scipy.sparse.issparse(found)
        assert_alike(found.toarray(), expected.toarray(), rtol)
    elif expected is None:
        assert found is None
    else:
        np.testing.assert_allclose(found, expected, rtol=rtol, atol=rtol / 100, strict=True)


def check(function, oracle, *arguments, rtol=1e-9, **options):
    """Gives the number of exchanges."""
    whole = whole_arguments(arguments)
    expected = oracle(*whole)
    outcomes = on_workers(function, *arguments, **options)
    for result, after, *_ in outcomes:
        assert_alike(result, expected, rtol)
        assert_alike(after, whole, rtol)
        assert_alike(result, outcomes[0][0], 0)
    return outcomes[0][2]
