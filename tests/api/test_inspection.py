import contextlib
import inspect
import math
import re
import threading
import time

import numpy as np
import pytest
from scipy import special

import lantern
from lantern import nn

RNG = np.random.default_rng(0)
WEIGHT, ROWS = RNG.standard_normal((200, 300)), RNG.standard_normal((1000, 200))


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    (number,) = [first + n for n, line in enumerate(lines) if text in line]
    return number


def loss(w, x):
    h = np.tanh(x @ w)
    doubled = 2 * h
    wave = np.sin(doubled)
    return np.sum(np.sin(wave @ w.T))


def facts(explanation, text):
    (part,) = [each for each in explanation.split("\n\n") if text in each.partition("\n")[0]]
    return " ".join(part.split())


def test_explain_gives_shapes_memory_and_loops_by_line():
    gradient = lantern.grad(loss)
    told = lantern.explain(gradient, WEIGHT, ROWS)
    first = facts(told, "h = np.tanh")
    assert first.startswith(f"test_inspection.py:{line_of(loss, 'h = ')} h = np.tanh(x @ w)")
    assert "`h` is float64 of shape (1000, 300)" in first and "saves `h`: 2.4 MB" in first
    assert "a matrix product, of 1000 by 200 with 200 by 300" in first and "on the way back, a matrix" in first
    assert "vectorised" in first and "on threads" in first
    assert "fused into the loop of line" in facts(told, "doubled = ")
    assert gradient.cache_info().compiles == 0 and repr(told) == told and told._repr_html_().startswith("<pre>")


def loops(x, out):
    level = 0.0
    for i in range(len(x)):
        level = 0.9 * level + x[i]
    for j in range(len(x)):
        out[j] = 2 * x[j]
    for k in range(1, len(x)):
        out[k] = out[k // 2] + x[k]
    for n in range(len(x)):
        out[n] += math.erf(x[n])
    while level > 1e-3:
        level /= 3
    return level


def test_explain_says_why_a_loop_stays_scalar():
    told = lantern.explain(loops, ROWS[0], np.zeros(200))
    assert "each iteration needs `level` from the one before" in facts(told, "for i")
    assert "is vectorised" in facts(told, "for j")
    assert "may meet in `out`" in facts(told, "for k")
    assert "the C library's `erf`" in facts(told, "for n")
    assert "its length is not known" in facts(told, "while")


def test_explain_estimates_sizes_that_have_varied_and_what_a_loop_saves():
    def steps(x, count):
        for _ in range(count):
            x = np.tanh(x)
        return x.sum()

    gradient = lantern.grad(steps)
    gradient(np.ones(30), 2), gradient(np.ones(40), 2)
    step = facts(lantern.explain(gradient, np.ones(1000), 50), "np.tanh")
    assert "of shape (1000,)" in step and "saves `x`: 400 kB" in step


def pause(x):
    time.sleep(0.2)
    return x


def slow(x, counter):
    counter += 1
    y = lantern.pure_callback(pause, x, x)
    return y * 2


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
def test_profile_runs_once_and_finds_the_line_that_waits(backend):
    counter = np.zeros(1)
    found = lantern.profile(lantern.diff(slow, backend=backend), np.ones(3), counter)
    assert found.result.tolist() == [2, 2, 2] and counter[0] == 1
    assert found.lines[0][:2] == (__file__, line_of(slow, "pause")) and found.lines[0].forward >= 0.2
    assert not any(line.backward for line in found.lines)


def test_profile_parts_forward_from_backward():
    found = lantern.profile(lantern.value_and_grad(loss), WEIGHT, ROWS)
    np.testing.assert_allclose(found.result[0], loss(WEIGHT, ROWS))
    lines = {line.lineno: line for line in found.lines}
    assert all(lines[n].forward > 0 and lines[n].backward > 0 for n in (line_of(loss, "h = "), line_of(loss, "wave =")))
    totals = [line.forward + line.backward for line in found.lines]
    assert totals == sorted(totals, reverse=True) and found.seconds == pytest.approx(sum(totals))
    assert re.search(r"\d+% +[\d.]+ [µm]?s +[\d.]+ [µm]?s +test_inspection.py:\d+ +h = np.tanh", repr(found))
    assert found._repr_html_().count("<tr>") == len(lines) + 2


def fibonacci(x, n):
    return x if n < 2 else fibonacci(x, n - 1) * 0.5 + np.sin(fibonacci(x, n - 2))


def forest(x):
    total = 0.0
    for i in lantern.prange(len(x)):
        total += fibonacci(x[i], 8)
    return total


def test_profile_follows_recursion_and_threads_and_lets_errors_through():
    found = lantern.profile(gradient := lantern.grad(forest), ROWS[0])
    np.testing.assert_allclose(found.result, gradient(ROWS[0]))
    assert line_of(forest, "total +=") in [line.lineno for line in found.lines]
    # Only the calling thread is timed, and other threads may have taken all of those iterations.
    assert lantern.profile(lantern.grad(fibonacci), 0.5, 20).lines[0].lineno == line_of(fibonacci, "return")
    with pytest.raises(IndexError):
        lantern.profile(lambda x, i: x[i], ROWS[0], 900)


@contextlib.contextmanager
def nan_at(function, text, way):
    with lantern.debug_nans(), pytest.raises(FloatingPointError, match=way) as raised:
        yield
    assert f"line {line_of(function, text)}, in {function.__name__}" in raised.value.__notes__[0]


def roots(x, steps):
    total = np.zeros_like(x)
    for step in range(steps):
        total += np.sqrt(x - step)
    logs = np.log(total)
    return np.nansum(logs)


def test_debug_nans_raises_at_the_first_even_if_it_is_dropped_later():
    compiled, x = lantern.diff(roots), np.array([2.5, 9.0])
    assert math.isfinite(compiled(x, 4))
    with nan_at(roots, "sqrt", "forward"):
        compiled(x, 4)
    with lantern.debug_nans():
        assert compiled(x, 3) == pytest.approx(roots(x, 3))
        assert compiled(np.array([np.nan, 9.0]), 3) == pytest.approx(roots(x[1:], 3))
    with nan_at(roots, "sqrt", "forward"):
        compiled(np.array([np.nan, 1.0]), 3)
    assert math.isfinite(compiled(x, 4)) and compiled.cache_info().compiles == 1


def cancelling(x):
    a = np.sqrt(x)
    b = np.sqrt(2 * x)
    return np.sum(a - b)


def test_debug_nans_tells_the_way_back():
    with nan_at(cancelling, "a = ", "^a NaN was made on the way back, at line"):
        lantern.grad(cancelling)(np.array([1.0, 0.0]))
    _, pullback = lantern.vjp(cancelling, np.array([1.0, 0.0]))
    with nan_at(cancelling, "a = ", "back"):
        pullback(1.0)


def descend(x, depth):
    return math.inf * x - math.inf if depth == 0 else descend(x, depth - 1) + 1


def multiplied(a, b):
    return a @ b


def test_debug_nans_sees_scalars_recursion_and_products():
    with nan_at(descend, "return", "forward"):
        lantern.diff(descend)(1.0, 3)
    with nan_at(multiplied, "return", "forward"):
        lantern.diff(multiplied)(np.full((20, 20), np.inf), np.eye(20))


def test_debug_nans_passes_over_those_that_the_library_drops():
    def guarded(x, layer):
        safe = np.sinc(x).sum() + special.xlogy(x * 0, x).sum() + np.sum(x**3) + np.linalg.norm(x * 0)
        y = layer(x[:, None], x[:, None], x[:, None], np.ones(3, bool))
        return safe + y[0].sum() + y[1].sum() + special.logsumexp(np.where(x > 0, x, -np.inf)) + nn.gelu(x).sum()

    given = np.array([-1.0, 0.0, 2.0]), nn.MultiheadAttention(1, 1, dtype=np.float64)
    with lantern.debug_nans():
        checked = lantern.value_and_grad(guarded)(*given)
    np.testing.assert_allclose(np.append(*checked), np.append(*lantern.value_and_grad(guarded)(*given)))


def test_debug_nans_leaves_other_threads_alone():
    root, found = lantern.diff(lambda x: np.sqrt(x)), []
    with lantern.debug_nans():
        (thread := threading.Thread(target=lambda: found.append(root(-np.ones(1))))).start()
        thread.join()
    assert np.isnan(found[0][0])


def test_dir_offers_every_public_name():
    assert {*lantern.__all__, "nn", "keras"} <= set(dir(lantern))


def test_debug_nans_sees_a_value_that_a_gradient_leaves_out():
    def total(x):
        return np.sum(np.sqrt(x))

    with nan_at(total, "return", "forward"):
        lantern.grad(total)(np.array([-1.0, 4.0]))


def test_the_tools_name_the_layers_of_a_model():
    model, x = nn.Sequential(*(nn.Sequential(nn.Linear(64, 64), nn.Tanh()) for _ in range(8))), ROWS[:, :64].astype("f")
    told = lantern.explain(model, x)
    assert told.startswith("Sequential, on the CPU") and "a matrix product" in facts(told, "the layer `7.0` (Linear)")
    assert {f"`{n}.0` (Linear)" for n in range(8)} <= {line.layer for line in lantern.profile(model, x).lines}
    model[6][0].weight[0, :2] = np.inf, -np.inf
    model[5][0].bias[:] = 100
    with lantern.debug_nans(), pytest.raises(FloatingPointError, match=r"in the layer `6.0` \(Linear\)\n"):
        model(x)
