"""A call that shares its code with others means what it would in place."""

import dataclasses
import re

import numpy as np
import pytest

import lantern
from tests.api.programs import PROGRAMS, V, X, assert_close, differences
from tests.compiler.structure import find, optimised
from tests.fuzz.runner import share_every_call
from tests.oracle import check_gradients, check_values, raising

SCALE = 2.0
TABLE = np.arange(3.0)
M = np.arange(6.0).reshape(2, 3)


@pytest.fixture(params=["kept", pytest.param("inlined", marks=pytest.mark.thorough)], autouse=True)
def keeps_functions(request, monkeypatch):
    share_every_call(monkeypatch, keeps=request.param == "kept")
    return request.param == "kept"


@dataclasses.dataclass
class Layer:
    weight: np.ndarray
    bends: bool = True
    last: object = None

    def __call__(self, x):
        return np.tanh(self.weight * x) if self.bends else self.weight * x

    def remembering(self, x, i):
        self.last = x.sum()
        return x[i]


def test_like_objects_share_a_function_and_unlike_ones_do_not(keeps_functions):
    def f(x, layers):
        for layer in layers:
            x = layer(x)
        return x.sum()

    layers = Layer(X + 1), Layer(X + 2), Layer(X + 3, bends=False), Layer(X + 4)
    check_gradients(f, (X, layers))
    assert len(find(optimised(f, X, layers), "tanh")) == (1 if keeps_functions else 3)


def test_a_global_that_changes_between_calls_is_read_again():
    def scaled(x):
        return x * SCALE + TABLE

    def f(x):
        global SCALE
        first, before = scaled(x), SCALE
        SCALE = x[0]
        second = scaled(x)
        SCALE = before
        return (first * second * scaled(x)).sum()

    check_gradients(f, (X,))


def test_writes_to_variables_lists_and_dicts_are_replayed():
    def f(x):
        count, log, best = 0.0, [], {"x": x}

        def note(y):
            nonlocal count
            count = count + y[0]
            log.append(y * count)
            best["x"] = best["x"] * y

        note(x), note(x * 2), note(np.sin(x))
        return count + log[0][1] * log[2][2] + best["x"].sum() + len(log)

    check_gradients(f, (X,))


def test_arguments_may_be_one_array_or_overlap():
    def shifted(target, source):
        target[:] = target * 2
        return source.sum()

    def f(x):
        a, b = x * 1, x * 3
        return shifted(a, b) * shifted(a, a) + shifted(a, a[::-1]) * shifted(a[:], a) + shifted(b, a)

    check_gradients(f, (X,))


def test_results_keep_their_identity_and_their_memory():
    def same(y):
        return y

    def copied(y):
        return y.copy()

    def tail(y):
        return y[1:]

    def twice(y):
        made = y * 2
        return made, made[::-1]

    def f(x):
        y = x * 1
        alias, first, second, view, (made, mirrored) = same(y), copied(y), copied(y), tail(y), twice(y)
        y *= y
        first += 1
        view[0] = 7
        made[0] = y[2]
        return (alias * first * second * y * mirrored).sum() + (alias is y)

    check_gradients(f, (X,))


def test_a_weight_that_is_updated_after_the_call_has_its_old_value_on_the_way_back():
    def apply(w, y):
        return np.sin(w * y)

    def f(x):
        w = x * 2
        y = apply(w, x)
        w *= 3
        y = apply(w, y)
        w[...] = 0
        return apply(x, y).sum()

    check_gradients(f, (X,))


def test_a_reshape_that_is_returned_is_still_a_view():
    def split(y):
        return y.reshape(2, 2, 2)

    def f(x):
        base = np.zeros((2, 8))
        split(base[:, ::2])[1, 0] = x[:2]
        split(base[:, 1::2])[0, 1] = x[1:]
        return (base * np.arange(8)).sum()

    check_gradients(f, (X,))


def test_an_object_that_is_also_a_default_or_a_class_attribute_is_told_apart():
    class Model:
        shared = Layer(X + 1)

    def by_default(layer=Model.shared):
        return layer.weight.sum()

    def mixed(layer):
        return layer.weight[0] * by_default() + layer.weight[1] * Model.shared.weight[2]

    def f(x, other):
        return mixed(Model.shared) + mixed(other) * x[0]

    check_values(f, (X, Layer(X + 5)))


def test_identity_is_that_of_each_call():
    def same(a, b):
        return a.weight[0] if a is b else -b.weight[1]

    def f(a, b, c):
        return same(a, b), same(a, c), same(c, c)

    first, second = Layer(X), Layer(X * 2)
    check_values(f, (first, second, first), (first, first, second), (first, second, Layer(X * 3)))


def test_an_argument_is_changed_up_to_the_error():
    def f(first, second, x, i):
        return first.remembering(x, 0) + second.remembering(x * 2, i)

    check_values(f, (Layer(X), Layer(X), X, 1), raising(IndexError, Layer(X), Layer(X), X, 9))


def test_what_the_caller_needs_at_compile_time_is_still_found():
    def following(axis):
        return axis + 1

    def total(m, axis):
        return m.sum(axis=axis)

    def pair(x):
        return [x[0], x[1]]

    def f(m, axis, n):
        fixed, growing = pair(m[0]), pair(m[1])
        for i in range(n):
            growing.append(m[0, i])
        return m.sum(axis=following(axis)), total(m, axis), tuple(fixed), growing

    check_values(f, (M, 0, 2), (M, -1, 3))


def test_sizes_that_vary_need_no_broadcasting_inside_or_after():
    def step(y, w, n):
        return y * w / n

    def f(x, w):
        return (step(step(x, w, len(x)), w, len(x)) * x).sum()

    check_gradients(f, (X, X + 1), (X[:2], X[1:]), (X, X[:1]))
    compiled = lantern.diff(f)
    compiled(X, X), compiled(X[:2], X[1:])
    assert "ValueError" not in lantern.source(compiled, X, X, stage="ir")


def test_a_float_that_keeps_changing_becomes_a_parameter(keeps_functions):
    def wave(y, phase):
        return np.sin(y + phase)

    def f(x):
        return wave(wave(wave(wave(wave(wave(x, 0.1), 0.2), 0.3), 0.4), 0.5), 0.6).sum()

    check_gradients(f, (X,))
    assert len(find(optimised(f, X), "sin")) == (3 if keeps_functions else 6)


def test_effects_keep_their_order(capsys):
    def draw(rng, label):
        print(label, found := rng.random())
        return found

    def f(x, rng):
        return draw(rng, x[0]) * draw(rng, x[1]) * draw(rng, x[2]) * x[0]

    want = f(X, np.random.default_rng(1))
    printed = capsys.readouterr().out
    assert lantern.value_and_grad(f)(X, np.random.default_rng(1))[0] == pytest.approx(want)
    assert capsys.readouterr().out == printed


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
def test_an_error_names_the_calls_that_led_to_it(backend):
    def item(x, i):
        return x[i]

    def both(x, i, j):
        first = item(x, i)
        return first * item(x, j)

    @lantern.diff(backend=backend)
    def f(x, i, j, k, m):
        early = both(x, i, j)
        return early + both(x, k, m)

    outer, inner = ["early = both(x, i, j)", "return early + both(x, k, m)"], ["first = item", "return first * item"]
    for position in range(4):
        with pytest.raises(IndexError) as caught:
            f.grad(X, *(9 * (n == position) for n in range(4)))
        lines = re.findall(r"^    (.*)", caught.value.__notes__[0], re.MULTILINE)
        assert len(lines) == 3 and lines[0] == outer[position // 2] and lines[2] == "return x[i]"
        assert lines[1].startswith(inner[position % 2])


def test_arrays_that_went_to_one_function_are_still_apart_in_a_parallel_loop():
    def doubled(y):
        y *= 2

    def f(a, b):
        doubled(a), doubled(b)
        for i in lantern.prange(3):
            a[i] = b[2 - i]

    check_values(f, (X.copy(), X + 1))


def test_a_leaf_is_still_apart_from_the_arrays_of_a_list():
    def doubled(y):
        y *= 2

    def loss(x, rows, n):
        rows[n][0] = 5.0
        return (x * rows[n]).sum()

    def f(x, rows, n):
        rows.append(x + 1)
        for _ in range(n):
            rows.append(x * 3)
        doubled(x), doubled(rows[n])
        return lantern.grad(loss)(x, rows, n)

    assert_close(lantern.diff(f)(X.copy(), [X.copy()], 2), [5, *6 * X[1:]])


def test_a_refusal_names_its_own_call():
    def total(m, axis):
        return m.sum(axis=axis)

    def f(m):
        good = total(m, 0)
        return good, total(m, int(m[0, 0]))

    with pytest.raises(lantern.CompileError, match=r"return good, total\(m, int"):
        lantern.diff(f)(M)


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_mode_and_order_goes_through_a_function(program):
    def f(x):
        return program(x * np.cos(program(x) * 0.01))

    def checkpointed(x):
        return lantern.checkpoint(program)(x * np.cos(lantern.checkpoint(program)(x) * 0.01))

    gradient = lantern.grad(f)
    assert_close(gradient(X), differences(f))
    assert_close(lantern.grad(checkpointed)(X), gradient(X))
    assert_close(lantern.grad(lambda x: lantern.grad(checkpointed)(x) @ V)(X), lantern.hvp(f)(X, V))


def test_a_checkpoint_draws_the_same_numbers_again():
    def noisy(x, rng):
        return x * rng.random()

    def f(x, rng):
        for _ in range(3):
            x = lantern.checkpoint(noisy)(x, rng)
        return x

    assert_close(lantern.grad(f)(2.0, np.random.default_rng(0)), np.prod(np.random.default_rng(0).random(3)))


def test_a_variable_that_no_summary_can_describe_is_still_read_by_each_call():
    def f(x):
        source = iter((1.0, 2.0))

        def inner(y):
            return y * 2 if source is not None else y

        def outer(y):
            return inner(y) + 1

        first = outer(x)
        source = None
        return first + outer(x)

    check_values(f, (X,))
