"""What Lantern tells about a function's versions: why each was compiled, its code, and that a compile goes on."""

import contextlib
import dataclasses
import gc
import io
import sys
import time
import warnings
import weakref

import numpy as np
import pytest

import lantern
from lantern.api import progress
from lantern.compiler import pipeline
from lantern.compiler.codegen import choice
from tests.oracle import check_values

X = np.arange(3.0)
SCALE = 2.0


@dataclasses.dataclass
class Layer:
    weight: np.ndarray
    mode: str = "sum"


@dataclasses.dataclass
class Link:
    value: float
    next: "Link | None" = None


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def total(x, *more, axis=0):
    return x.sum(axis) * SCALE


def weighted(model):
    return sum(layer.weight.sum() for layer in model["layers"] if layer.mode == "sum")


def first(chain):
    return chain.value


@pytest.mark.parametrize(
    ("f", "before", "after", "reason"),
    [
        (total, X, X[:2], "the shape of `x` changed from (3,) to (2,)"),
        (total, X, X.astype(np.float32), "the dtype of `x` changed from float64 to float32"),
        (total, X, X[None], "the number of axes of `x` changed from 1 to 2"),
        (total, X, X[::-1], "the layout of `x` changed from contiguous to strided"),
        (total, X, read_only(X), "the access of `x` changed from writable to read-only"),
        (lambda n: n + 1, 1, 1.0, "the type of `n` changed from int to float"),
        (
            weighted,
            {"layers": ()},
            {"layers": (), "n": 1},
            "the keys of `model` changed from ['layers'] to ['layers', 'n']",
        ),
        (weighted, {"layers": ()}, {"layers": (Layer(X),)}, "the length of `model['layers']` changed from 0 to 1"),
        (
            weighted,
            {"layers": (Layer(X),)},
            {"layers": (Layer(X, "skip"),)},
            "the value of `model['layers'][0].mode` changed from 'sum' to 'skip'",
        ),
        (first, Link(1.0, Link(2.0)), Link(1.0, Link(2)), "`chain` holds items of a new type or size"),
        (lambda f: f(1.0), lambda x: x, lambda x: -x, "the code of `f` is another object"),
    ],
)
def test_a_reason_names_what_changed_in_an_argument(f, before, after, reason):
    f = lantern.diff(f)
    f(before)
    assert f.cache_info() == (1, ())
    f(after)
    assert f.cache_info() == (2, (reason,))


def test_reasons_beyond_the_arguments_own_facts(monkeypatch):
    f = lantern.diff(total)
    f(X)
    f.grad(X)
    f(X, 1)
    f(X, axis=0)
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    f(X)
    with np.errstate(over="raise"):
        f(X)
    assert f.cache_info().reasons == (
        "the gradient of `total` was called for the first time",
        "the number of positional arguments changed from 1 to 2",
        "the keys of the keyword arguments changed from [] to ['axis']",
        "the value of `SCALE` changed from 2.0 to 3.0",
        "the value of `np.errstate` changed from () to ('over',)",
    )


def test_a_captured_variable_has_its_own_name():
    mode = "plain"
    f = lantern.diff(lambda x: x if mode == "plain" else -x)
    f(1.0)
    mode = "negated"
    assert f(1.0) == -1
    assert f.cache_info().reasons == ("the value of `mode` changed from 'plain' to 'negated'",)


def test_a_reason_compares_with_the_nearest_version():
    f = lantern.diff(lambda x, label: x * len(label))
    for arguments in (1, "a"), (1.0, "a"), (1, "bc"):
        f(*arguments)
    assert f.cache_info().reasons[-1] == "the value of `label` changed from 'a' to 'bc'"


def add_reversed(x, y):
    x += y[::-1]


def test_arrays_that_come_to_overlap():
    f, x = lantern.diff(add_reversed), X.copy()
    f(x, X.copy())
    f(x, x)
    assert f.cache_info().reasons == ("the arrays or containers share memory in another way",)


def test_the_tenth_version_warns_once_at_the_callers_line():
    f = lantern.diff(lambda x, power: x**power, static_argnums=1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        counts = [(f.grad(1.0, power), len(caught))[1] for power in range(1, 13)]
    assert counts == [0] * 9 + [1] * 3
    assert caught[0].category is RuntimeWarning and caught[0].filename == __file__
    assert str(caught[0].message).splitlines()[1:] == [
        f"  the value of `power` changed from {n} to {n + 1}" for n in range(1, 10)
    ]


def test_a_version_keeps_no_argument_alive():
    f, x = lantern.diff(total), X.copy()
    f(x)
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None


class Tracker:
    def __init__(self, last):
        self.last = last


def follow(readings, tracker):
    for reading in readings:
        tracker.last = reading.copy()


@pytest.mark.parametrize("placeholder", [lambda: np.array([None, None]), lambda: {1.5: 0}], ids=["objects", "floats"])
def test_a_value_that_is_only_overwritten_may_be_a_new_one_at_each_call(placeholder):
    f, readings = lantern.diff(follow), np.ones((3, 2))
    for _ in range(3):
        f(readings, tracker := Tracker(placeholder()))
        assert tracker.last.tolist() == [1, 1]
    assert f.cache_info().compiles == 1
    check_values(follow, (readings, Tracker(np.zeros(2))))


def test_a_value_that_becomes_usable_is_used():
    def pick(options, flag):
        return options[0] if flag == "read" else 0.0

    f = lantern.diff(pick)
    assert f(np.array([None]), "ignore") == 0
    assert f(np.array([2.0]), "read") == 2
    with pytest.raises(lantern.CompileError, match="array of object"):
        f(np.array([None]), "read")


@pytest.fixture
def compiled_sources(monkeypatch):
    sources, backend = [], choice.backend

    def recording(name):
        found = backend(name)
        return type(found)(found[0], lambda source: (sources.append(source), found[1](source))[1])

    monkeypatch.setattr(choice, "backend", recording)
    return sources


def test_source_is_the_version_that_runs(compiled_sources):
    f, x = lantern.diff(add_reversed, backend="cpp"), X.copy()
    calls = [(x, X.copy()), (x, x), (x[:2], X[:2].copy()), (x.astype(np.float32), X.copy())]
    for arguments in calls:
        foreseen = lantern.source(f, *arguments)
        f(*arguments)
        assert compiled_sources[-1] == foreseen == lantern.source(f, *arguments)
    assert len(set(compiled_sources)) == f.cache_info().compiles == len(calls)
    assert lantern.source(f, x, x) == compiled_sources[1]  # although the sizes have varied since


def test_source_foresees_an_overlap_in_a_first_call(compiled_sources):
    f, x = lantern.diff(add_reversed, backend="cpp"), X.copy()
    foreseen = lantern.source(f, x, x)
    f(x, x)
    assert foreseen == compiled_sources[-1] != compiled_sources[0]


def test_source_teaches_a_function_nothing():
    f = lantern.diff(total)
    f(X)
    assert "f64[?]" in lantern.source(f, X[:2], stage="staged")
    assert "f32[3]" in lantern.source(f, X.astype(np.float32), stage="staged")


def test_source_of_a_bound_method_shares_its_versions():
    class Model:
        @lantern.diff
        def predict(self, x):
            return x.sum()

    model = Model()
    model.predict(X), model.predict(X[:2])
    assert "f64[?]" in lantern.source(model.predict, X, stage="staged")


def test_source_before_and_after_differentiation():
    staged, differentiated, optimised = (
        lantern.source(lantern.grad(lambda x: np.sin(x).sum()), X, stage=stage)
        for stage in ("staged", "differentiated", "ir")
    )
    assert "gradient(" in staged and "sin(" in staged and "cos(" not in staged
    assert "gradient(" not in differentiated and "sin(" in differentiated and "cos(" in differentiated
    assert "sin(" not in optimised and "cos(" in optimised


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("ending", [None, KeyboardInterrupt])
def test_a_long_compile_shows_its_phase_and_then_clears_the_line(ending, monkeypatch):
    terminal, lower = Terminal(), pipeline.lower_to_loops

    def lower_once_shown(*arguments):
        for _ in range(2000):
            if "lowering to loops" not in terminal.getvalue():
                time.sleep(0.01)
        if ending:
            raise ending
        lower(*arguments)

    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(pipeline, "lower_to_loops", lower_once_shown)
    with pytest.raises(ending) if ending else contextlib.nullcontext():
        lantern.grad(total)(X)
    *shown, last = terminal.getvalue().split("\r\x1b[K")[1:]
    assert last == "" and all(line.startswith("Compiling the gradient of `total` for ") for line in shown)
    assert any(line.endswith(": lowering to loops") for line in shown)


@pytest.mark.parametrize(("stream", "quiet_seconds"), [(io.StringIO, 0), (Terminal, 3600)], ids=["a file", "brief"])
def test_other_compiles_are_silent(stream, quiet_seconds, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    lantern.diff(total)(X)
    assert sys.stderr.getvalue() == ""
