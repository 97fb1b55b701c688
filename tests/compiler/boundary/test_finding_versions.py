"""How the runtime finds a version among many, and which one it gives up. Most are staged, but never compiled."""

import gc
import itertools
import weakref

import numpy as np
import pytest

import lantern
from lantern._runtime import MOST_VERSIONS, Dispatcher, Miss
from lantern.api import dispatch, versions
from lantern.api.compiled import Compiled
from lantern.compiler.stage.decisions import Decisions


class Options:
    def __init__(self, mode):
        self.mode = mode


def read_all(x, y=None):
    return x.mode if isinstance(x, Options) else x


READ_ALL = Compiled(read_all, static_argnums=(0, 1))


def plan_for(*arguments, decisions=None):
    with dispatch.compiling():
        return versions.stage_call(READ_ALL, arguments, {}, decisions or Decisions()).plan


def dispatcher_for(calls, decisions=None):
    dispatcher = Dispatcher()
    for number, arguments in enumerate(calls):
        dispatcher.add(plan_for(*arguments, decisions=decisions).for_runtime(0, 0, None, number))
    return dispatcher


def fetches_to_find(dispatcher, arguments):
    fetched = []
    found = dispatcher.find(lambda how, owner, key, found: fetched.append(key) or found, (arguments, {}))
    return found, len(fetched)


FAMILIES = {
    "integers": [(n,) for n in range(-2, 30)],
    "floats": [(x,) for x in (0.0, -0.0, float("nan"), *np.linspace(1, 2, 30).tolist())],
    "strings in a record": [(Options(f"mode {n}"),) for n in range(30)],
    "classes": [(type(f"C{n}", (), {}),) for n in range(30)],
    "keys": [({f"key {n}": None},) for n in range(30)],
    "lengths": [((None,) * n,) for n in range(30)],
    "shapes": [(np.ones((2, n)),) for n in range(30)],
    "dtypes and ranks": [(np.ones((2,) * rank, dtype),) for rank in range(5) for dtype in "fdibB?"],
    "pairs": list(itertools.product("abcdef", range(6))),
    "types": [(x,) for x in (None, 1, True, 1.0, "1", (1,), [1], {1: 1}, np.ones(1), np.float32(1), Options(1), len)],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_version_is_found_without_trying_the_others(family):
    calls = FAMILIES[family]
    dispatcher = dispatcher_for(calls)
    for number, arguments in enumerate(calls):
        found, fetches = fetches_to_find(dispatcher, arguments)
        assert found == number and fetches <= fetches_to_find(dispatcher_for([arguments]), arguments)[1] + 8
    assert dispatcher.find(None, ((b"like none of them",), {})) == Miss.NONE_FITS


def test_the_newest_version_that_fits_is_taken():
    calls = [(np.ones(2),), (np.ones(3),), (np.ones(3, "f"),), (None,)]
    dispatcher = dispatcher_for(calls, Decisions())  # the second takes any size
    assert [dispatcher.find(None, (arguments, {})) for arguments in [*calls, (np.ones(9),)]] == [1, 1, 2, 3, 1]


def test_looking_for_a_version_runs_no_code_of_an_argument():
    class Touchy:
        __hash__ = __eq__ = __len__ = None
        __dict__ = property(lambda self: pytest.fail("a property was read"))

    for calls in FAMILIES["strings in a record"], FAMILIES["integers"], FAMILIES["lengths"]:
        assert dispatcher_for(calls[:3]).find(None, ((Touchy(),), {})) == Miss.NONE_FITS


def test_the_version_that_was_used_longest_ago_makes_room():
    dispatcher = dispatcher_for((n,) for n in range(MOST_VERSIONS))
    assert dispatcher.find(None, ((0,), {})) == 0
    dispatcher.add(plan_for("new").for_runtime(0, 0, None, "new"))
    assert [dispatcher.find(None, ((x,), {})) for x in (0, 1, 2, "new")] == [0, Miss.NONE_FITS, 2, "new"]


def test_a_version_that_is_evicted_while_it_runs_finishes_and_is_then_freed():
    def chatty(x, file):
        print(end="evict", file=file)
        return {"twice": 2 * x, "kind": Result}

    class Evictor(list):
        def write(self, text):
            other = plan_for("another")
            for _ in range(MOST_VERSIONS):
                f._dispatcher.add(other.for_runtime(0, 0, None, None))
            gc.collect()

    Result = type("Result", (), {})
    f, reference = lantern.diff(chatty), weakref.ref(Result)
    assert f(1.5, Evictor()) == {"twice": 3.0, "kind": Result}
    assert f._dispatcher.find(None, ((1.5, Evictor()), {})) == Miss.NONE_FITS
    Result = None
    gc.collect()
    assert reference() is None


def test_a_bad_stack_limit_is_reported_before_the_compile(monkeypatch):
    monkeypatch.setenv("LANTERN_STACK_LIMIT", "lots")
    with pytest.raises(ValueError, match="LANTERN_STACK_LIMIT"):
        lantern.diff(lambda x: eval("x"))(1.0)
