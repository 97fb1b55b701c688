"""The decorators, and when they compile."""

from __future__ import annotations

import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import lantern
from tests.oracle import assert_same

SCALE = 2.0


@lantern.diff
def weighted(params, x):
    """A docstring."""
    return np.sum(params["w"] * x) * params["count"] + params["b"] ** 2


def test_a_gradient_has_the_structure_and_dtypes_of_its_argument():
    params = {
        "w": np.ones(2, np.float32),
        "b": 3.0,
        "count": 2,
        "name": "a",
        "more": [np.float32(1), np.arange(2), None],
    }
    expected = {"w": np.float32([2, 4]), "b": 6.0, "count": None, "name": None, "more": [np.float32(0), None, None]}
    assert_same(weighted.grad(params, np.array([1.0, 2.0])), expected)


def test_the_decorator_keeps_the_name_and_pickles():
    assert (weighted.__name__, weighted.__doc__) == ("weighted", "A docstring.")
    assert pickle.loads(pickle.dumps(weighted)) is weighted


def test_a_function_of_nn_pickles():
    assert pickle.loads(pickle.dumps(lantern.nn.relu)) is lantern.nn.relu


def test_argnums_aux_and_keywords():
    def f(a, b, scale=1.0):
        return a * b * scale, {"sum": a + b}

    assert lantern.grad(f, (0, 1), has_aux=True)(2.0, 3.0) == ((3.0, 2.0), {"sum": 5.0})
    assert lantern.value_and_grad(f, 1, has_aux=True)(2.0, scale=2.0, b=3.0) == ((12.0, {"sum": 5.0}), 4.0)
    assert lantern.diff(argnums=-1, has_aux=True)(f).grad(2.0, 3.0)[0] == 2.0


def test_one_array_passed_twice_is_differentiated_once():
    a = np.array([1.0, 2.0])
    assert_same(lantern.grad(np.dot)(a, a), a)
    assert_same(lantern.grad(np.dot, (0, 1))(a, a), (a, a))


def test_a_broadcast_argument_gets_a_derivative_for_each_element():
    assert_same(lantern.grad(lambda x: np.sum(x * np.arange(3)))(np.broadcast_to(1.0, 3)), np.arange(3.0))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lantern.grad(lambda x: x * 2)(np.ones(2)), TypeError, "returns a scalar"),
        (lambda: lantern.grad(lambda x: x, has_aux=True)(1.0), TypeError, "must return a pair"),
        (lambda: lantern.grad(lambda x: x, 1)(1.0), TypeError, "argument 1"),
        (lambda: lantern.grad(lambda x: x, "x"), TypeError, "argnums"),
        (lambda: lantern.diff(lambda x: x)(), TypeError, "missing a required argument"),
        (lambda: lantern.diff(3), TypeError, "expected a function"),
        (lambda: lantern.diff(backend="fortran"), ValueError, "unknown back end"),
        (lambda: lantern.source(abs, 1.0, stage="java"), ValueError, "unknown stage"),
        (lambda: lantern.diff(lambda n: np.zeros(n))(2**60), MemoryError, "more memory"),
    ],
)
def test_misuse_gets_a_clear_error(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_gradients_nest():
    def spiral(x):
        y = np.array([x, 1.0])
        while y[0] < 20:
            y[0] = y[0] * x
        return y[0]

    assert lantern.grad(lantern.grad(lantern.grad(spiral)))(2.0) == 5 * 4 * 3 * 2.0**2
    assert lantern.grad(lambda x: x * lantern.grad(lambda y: x + y)(1.0))(1.0) == 1.0


def test_a_training_loop_is_one_function():
    def loss(params, x):
        return np.sum((params["w"] * x - 1) ** 2)

    @lantern.diff
    def train(params, x):
        for step in range(1000):
            value, gradient = lantern.value_and_grad(loss)(params, x)
            if value < 1e-12:
                return step
            params["w"] -= 0.1 * gradient["w"]

    params = {"w": np.zeros(2)}
    assert 10 < train(params, np.array([1.0, 2.0])) < 100
    np.testing.assert_allclose(params["w"], [1.0, 0.5], atol=1e-5)


def test_forty_lengths_compile_at_most_three_times():
    f = lantern.diff(lambda x, y: np.sum(x[1:] * x[:-1]) + np.sum(y * y))
    for n in range(1, 41):
        x, y = np.arange(float(n)), np.ones(max(n, 7) if n % 3 else n)
        assert f.value_and_grad(x, y)[0] == np.sum(x[1:] * x[:-1]) + len(y)
    assert f.cache_info().compiles <= 3


def test_lists_of_many_lengths_compile_at_most_three_times():
    f = lantern.diff(lambda items: sum(v * v for v in items))
    for n in range(1, 41):
        assert f.grad([0.5] * n) == [1.0] * n
    assert f.cache_info().compiles <= 3


@dataclass
class Tree:
    value: float
    word: str
    left: Tree | None = None
    right: Tree | None = None


def test_a_thousand_trees_compile_at_most_three_times():
    rng = np.random.default_rng(0)

    def grow(leaves):
        split = int(rng.integers(1, max(leaves, 2)))
        children = (grow(split), grow(leaves - split)) if leaves > 1 else ()
        return Tree(rng.random(), f"word{rng.integers(1000)}", *children)

    def fold(w, tree):
        return w * tree.value if tree.left is None else np.tanh(fold(w, tree.left) - w * fold(w, tree.right))

    f = lantern.diff(fold)
    for leaves in [1, *rng.integers(1, 30, 999)]:
        tree = grow(leaves)
        assert f.value_and_grad(0.7, tree)[0] == pytest.approx(fold(0.7, tree))
    assert f.cache_info().compiles <= 3


def test_numbers_are_data_unless_they_are_needed_at_compile_time():
    scale = lantern.diff(lambda x, a, n: x * a * n)
    total = lantern.diff(lambda x, axis: x.sum(axis))
    fixed = lantern.diff(lambda x, n: x * n, static_argnums=1)
    x = np.arange(6.0).reshape(2, 3)
    for n in 0, 1, 0, 1:
        assert_same((scale(x, n / 2, n), total(x, n), fixed(x, n)), (x * n / 2 * n, x.sum(n), x * n))
    assert [f.cache_info().compiles for f in (scale, total, fixed)] == [1, 2, 2]


def helper(x):
    return x + 1


def test_changed_globals_captures_and_callees_take_effect(monkeypatch):
    offset = 1.0
    f = lantern.diff(lambda x: helper(x) * SCALE + offset)
    assert f(1.0) == 5.0
    for scale in range(5):
        monkeypatch.setitem(globals(), "SCALE", float(scale))
        assert f(1.0) == 2 * scale + 1
    assert f.cache_info().compiles == 2
    offset = 10.0
    assert f(1.0) == 18.0
    monkeypatch.setitem(globals(), "helper", lambda x: -x)
    assert f(1.0) == 6.0


def test_a_new_closure_of_the_same_code_compiles_nothing():
    apply = lantern.diff(lambda f, x: f(x))
    assert [apply(lambda x, k=k: x * k, 2.0) for k in (1.0, 2.0, 3.0)] == [2.0, 4.0, 6.0]
    assert apply.cache_info().compiles == 1


def test_disabled_functions_run_as_python(monkeypatch):
    monkeypatch.setenv("LANTERN_DISABLE", "1")
    f = lantern.diff(lambda x: x * len(str(12)))
    assert (f(2.0), f.cache_info().compiles, f.grad(2.0)) == (4.0, 0, 2.0)


def test_a_refusal_shows_the_chain_of_calls_and_none_of_the_compiler():
    def inner(x):
        return open(x)

    def outer(x):
        return inner(x) + 1

    with pytest.raises(lantern.CompileError) as caught:
        lantern.diff(outer)(1.0)
    error = caught.value
    assert (error.filename, error.lineno) == (__file__, inner.__code__.co_firstlineno + 1)
    assert str(error).index("return inner(x) + 1") < str(error).index("return open(x)") < str(error).index("To fix it")
    assert [entry.name for entry in caught.traceback] == [
        "test_a_refusal_shows_the_chain_of_calls_and_none_of_the_compiler"
    ]


def test_functions_from_notebook_cells():
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()
    cells = [
        "import lantern, math\n%env IGNORED=1\ndef g(x):\n    return math.sin(x)",
        "@lantern.diff\ndef f(x):\n    return g(x) * x\nfirst = f.grad(0.0)",
        "def g(x):\n    return x + 3\nsecond = f.grad(0.0)",
    ]
    for cell in cells:
        shell.run_cell(cell, store_history=False).raise_error()
    assert (shell.user_ns["first"], shell.user_ns["second"]) == (0.0, 3.0)


def test_an_async_function_is_refused_by_name():
    async def later(x):
        return x

    with pytest.raises(lantern.CompileError, match="`async def` is not supported"):
        lantern.diff(later)(1.0)


def test_the_gradient_of_a_run_time_list_needs_no_check_to_keep_it():
    f = lantern.grad(lambda items: sum(v * v for v in items))
    assert f([0.5] * 50) == [1.0] * 50
