"""A derivative with plain products gives what one with careful products does, at the price of a second version."""

import numpy as np
import pytest

import lantern
from tests.oracle import assert_same

X = np.linspace(0.5, 2, 9000)
WITH_ZERO = np.concatenate([[0.0], X[1:]])


def guarded(x):
    return np.sum(np.where(x > 0, np.sqrt(x) * x, 0.0))


def slopes(x):
    return 1.5 * np.sqrt(x)


def is_careful(f, *arguments):
    return "chain(" in lantern.source(f, *arguments)


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
def test_a_nan_brings_a_careful_version_once(backend, monkeypatch):
    monkeypatch.setenv("LANTERN_BACKEND", backend)
    f = lantern.grad(guarded)
    assert_same(f(X), slopes(X))
    assert not is_careful(f, X) and f.cache_info().compiles == 1
    for x in WITH_ZERO, X, WITH_ZERO:
        assert_same(f(x), slopes(x))
    assert is_careful(f, X) and f.cache_info() == (
        2,
        ("a derivative met NaN, so its products now test for a zero factor",),
    )
    assert_same(f(WITH_ZERO[:-1]), slopes(WITH_ZERO[:-1]))
    assert f.cache_info().compiles == 3


def test_a_true_nan_is_returned():
    def f(x):
        return np.sum(np.sqrt(x - 1) * x)

    assert np.array_equal(np.isnan(lantern.grad(f)(X)), X < 1)


@pytest.mark.parametrize(
    "judge",
    [
        lambda g: 1.0 if g[0] < 1 else 2.0,
        lambda g: float(np.sum(g < 1)),
        lambda g: float(np.argmax(g)),
        lambda g: float(np.fmax(g[0], -1.0)),
        lambda g: float(int(g[0])),
        lambda g: [g[n] for n in range(int(g[-1] * 20))],
        lambda g: g[::2],
    ],
)
def test_a_nan_is_not_lost_on_its_way_to_the_result(judge):
    assert_same(lantern.diff(lambda x: judge(lantern.grad(guarded)(x)))(WITH_ZERO), judge(slopes(WITH_ZERO)))


@pytest.mark.parametrize("part", [lambda g: g[0], lambda g: g[:2], lambda g: [g[n] for n in range(int(g[-1] * 20))]])
def test_a_nan_does_not_leave_in_an_exception(part):
    def f(x):
        found = part(lantern.grad(guarded)(x))
        if x[0] == 0:
            raise ValueError(found)

    with pytest.raises(ValueError) as raised:
        lantern.diff(f)(WITH_ZERO)
    assert_same(raised.value.args[0], part(slopes(WITH_ZERO)))


def test_a_call_with_effects_is_never_made_twice(capsys):
    def counting(x, calls):
        calls[0] += 1
        return guarded(x)

    def printing(x):
        print("once")
        return guarded(x)

    def drawing(x, rng):
        return guarded(x) + rng.random()

    calls, rng, twin = np.zeros(1), np.random.default_rng(0), np.random.default_rng(0)
    for f, rest in (counting, [calls]), (printing, []), (drawing, [rng]):
        assert_same(lantern.grad(f)(WITH_ZERO, *rest), slopes(WITH_ZERO))
    twin.random()
    assert (calls[0], capsys.readouterr().out, rng.random()) == (1, "once\n", twin.random())


def test_a_small_program_is_compiled_once():
    f = lantern.grad(guarded)
    assert_same(f(WITH_ZERO[:5]), slopes(WITH_ZERO[:5]))
    assert f.cache_info().compiles == 1


@pytest.mark.warm
def test_a_stored_version_also_gives_way(tmp_path, monkeypatch):
    monkeypatch.setenv("LANTERN_CACHE_DIR", str(tmp_path))
    for _ in range(2):
        f = lantern.grad(guarded)
        assert_same(f(WITH_ZERO), slopes(WITH_ZERO))
        assert f.cache_info().compiles == 2


def test_a_matrix_product_also_lets_zero_win():
    def f(x, matrix, steps):
        for _ in range(steps):
            x = np.sin((matrix @ x)[:-1])
        return x.sum()

    matrix, compiled = np.random.default_rng(0).normal(size=(31, 30)), lantern.grad(f)
    wanted = compiled(X[:30], matrix, 3)
    assert "lt::chained" not in lantern.source(compiled, X[:30], matrix, 3)
    matrix[-1] = np.inf
    assert_same(compiled(X[:30], matrix, 3), wanted)
