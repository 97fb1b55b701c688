"""The work of compiling follows the text of a program, and not the number of times that each part is used."""

import numpy as np
import pytest

import lantern
from lantern import nn, optim
from lantern.compiler.stage import attempts, loops, programs
from tests.compiler.structure import find, lowered, optimised, own_loops
from tests.fuzz.modules import import_file
from tests.oracle import check_gradients, check_values

W = np.random.default_rng(0).normal(0, 0.3, (6, 6))


def count_calls(monkeypatch, module, name):
    calls, original = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(1) or original(*arguments))
    return calls


def written(tmp_path, text):
    path = tmp_path / f"program{len(list(tmp_path.iterdir()))}.py"
    path.write_text(f"import numpy as np\n{text}")
    return import_file(path).f


def relax(x, w):
    y = np.tanh(w @ x)
    return x + 0.1 * y / np.sqrt(1 + y @ y)


def by_calls(layers):
    x = W[0]
    for w in layers:
        x = relax(x, w)
    return x.sum()


def in_line(layers):
    x = W[0]
    for w in layers:
        y = np.tanh(w @ x)
        x = x + 0.1 * y / np.sqrt(1 + y @ y)
    return x.sum()


@pytest.mark.parametrize("f", [by_calls, in_line])
def test_like_layers_are_staged_and_differentiated_once(f):
    layers = tuple(W + n / 50 for n in range(20))
    check_gradients(f, (layers,))
    program = optimised(lantern.grad(f), layers)
    assert len(find(program, "tanh")) == 1
    assert not [op for op in find(program, "function") if op.result.name == "k"]
    assert not find(program, "shadow")


def test_a_few_small_calls_are_inlined():
    assert not find(optimised(lantern.grad(by_calls), (W, W + 1, W + 2)), "call")


def test_calls_that_double_at_each_level_add_one_function_each(tmp_path):
    text = "def g0(x):\n    return np.sin(x) + 0.01\n"
    text += "".join(f"def g{n}(x):\n    return g{n - 1}(g{n - 1}(x))\n" for n in range(1, 15))
    f = written(tmp_path, text + "def f(x):\n    return g14(x).sum()\n")
    assert len(find(optimised(lantern.grad(f), W[0]), "sin")) < 200
    check_values(f, (W[0],))


def test_an_optimiser_has_one_update_for_all_shapes():
    def step(model, optimizer, x):
        optimizer.update(model, lantern.grad(lambda model: model(x).sum())(model))

    model = nn.Sequential(*(nn.Linear(n, n + 1) for n in range(2, 14)))
    program = optimised(step, model, optim.Adam(model), np.ones((3, 2), np.float32))
    assert len([op for op in find(program, "sqrt") if op.result.rank]) <= 5


def test_a_table_does_not_keep_the_other_layers_from_sharing_their_update():
    def step(model, optimizer, tokens):
        gradients = lantern.grad(lambda model: model(tokens).sum())(model)
        nn.utils.clip_grad_norm_(gradients, 1.0)
        optimizer.update(model, gradients)

    def roots(depth):
        model = nn.Sequential(nn.Embedding(50, 4), *[nn.Linear(4, 4) for _ in range(depth)])
        return len(find(optimised(step, model, optim.Adam(model), np.arange(3)), "sqrt"))

    assert roots(32) == roots(16) < 16


def test_like_loops_are_compiled_once(tmp_path):
    lines = "".join(f"    x = np.tanh(x * w[{n % 6}] + {n / 7}) - x.mean()\n" for n in range(60))
    f = written(tmp_path, f"def f(w):\n    x = w[0]\n{lines}    return x.sum()\n")
    check_gradients(f, (W,))
    assert len(find(lowered(lantern.grad(f), W), "loop")) < 20


def test_functions_that_call_one_another_are_staged_as_one_group(tmp_path):
    text = "".join(
        f"def g{n}(x, depth):\n    if depth == 0:\n        return np.sin(x + {n})\n"
        f"    return g{(n + 1) % 7}(x * 0.5, depth - 1) * g{(n + 3) % 7}(x * 0.7, depth - 1)\n"
        for n in range(7)
    )
    f = written(tmp_path, text + "def f(x, depth):\n    return g0(x, depth)\n")
    check_gradients(f, (0.3, 4), (0.9, 0), (1.3, 7))
    assert len(find(optimised(f, 0.3, 4), "sin")) == 7


def test_members_of_a_group_may_differ_in_their_types_and_change_state(tmp_path):
    kinds = ["v, n", "v, n, k=2", "v, n, s=0.5"] * 2
    results = ["v.sum()", "(v[0], k)", "v * s"] * 2
    used = ["{}", "{}[0]", "{}.sum()"] * 2
    text = "def f(x, depth):\n    visits = 0\n" + "".join(
        f"    def g{n}({kinds[n]}):\n        nonlocal visits\n        visits += {n}\n        if n > 0:\n"
        f"            v = np.sin(v + 0.1 * {used[(n + 1) % 6].format(f'g{(n + 1) % 6}(v, n - 1)')})\n"
        f"            v = v * np.cos(0.2 * {used[(n + 2) % 6].format(f'g{(n + 2) % 6}(v, n - 2)')})\n"
        f"        return {results[n]}\n"
        for n in range(6)
    )
    check_gradients(written(tmp_path, text + "    return g0(x, depth) * visits\n"), (W[0], 7), (W[1, :3], 2))


def test_a_list_that_shrinks_from_call_to_call_lives_at_run_time():
    def routes(w, here, left):
        if not left:
            return w[here, 0]
        return sum(w[here, town] * routes(w, town, left[:j] + left[j + 1 :]) for j, town in enumerate(left))

    def f(w):
        return routes(w, 0, [1, 2, 3, 4, 5])

    check_gradients(f, (W,))
    assert len(find(optimised(f, W), "multiply")) < 30


def test_a_shortcut_that_would_be_refused_is_not_taken():
    def sums(x, axes):
        if len(axes) < 2:
            return np.sum(x.sum(axis=axes[0]) ** 2)
        return sum(sums(x, axes[:j] + axes[j + 1 :]) for j in range(len(axes)))

    check_values(lambda x: sums(x, [0, 1, 2, 3]), (W.reshape(2, 3, 3, 2),))


def test_a_refusal_does_not_wait_for_every_call_to_be_staged(tmp_path, monkeypatch):
    monkeypatch.setattr(attempts, "LEAST_EFFORT", 0)
    text = "def g0(x):\n    return np.sin(x)\n"
    text += "".join(f"def g{n}(x):\n    return g{n - 1}(g{n - 1}(x))\n" for n in range(1, 40))
    f = written(tmp_path, text + "def f(x):\n    return np.fromfile(g39(x))\n")
    with pytest.raises(lantern.CompileError, match="fromfile"):
        lantern.diff(f)(W)


def test_a_large_body_over_like_floats_stays_a_loop():
    def f(w):
        best = np.inf
        for n, damping in enumerate((0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)):
            best = min(best, np.abs(relax(relax(w[0] * damping, w), w)).sum() / (n + 1))
        return best

    check_gradients(f, (W,))
    program = optimised(f, W)
    assert len(own_loops(program)) == 1 and len(find(program, "tanh")) == 2


@pytest.mark.parametrize(("calls", "loop_count"), [(0, 0), (2, 1)])
def test_a_short_loop_that_appends_is_unrolled_only_if_it_is_small(calls, loop_count):
    def f(w):
        found = []
        for n in range(6):
            x = w[n]
            for _ in ("again",) * calls:
                x = relax(x, w)
            found.append(x[0])
        return found[1] * found[5]

    check_gradients(f, (W,))
    assert len([op for op in own_loops(optimised(f, W)) if find(op, "read")]) == loop_count


def test_more_lists_recursions_and_unrolled_loops_take_no_more_attempts(tmp_path, monkeypatch):
    def attempts_for(count):
        text = "def power(x, n):\n    return 1.0 if n == 0 else x * power(x, n - 1)\ndef f(x, n):\n    total = 0.0\n"
        text += "".join(
            f"    a{k} = []\n    for i in range(n):\n        if i != {k}:\n            a{k}.append(x * i)\n"
            f"    total += sum(a{k}) + power(x, n + {k})\n"
            f"    for i in range(2):\n        total += np.eye(2).sum(axis=i)[0]\n"
            for k in range(count)
        )
        f = written(tmp_path, text + "    return total\n")
        with monkeypatch.context() as patch:
            made = count_calls(patch, programs, "_attempt")
            check_values(f, (0.5, 4))
        return len(made)

    assert attempts_for(5) == attempts_for(1)


def test_passes_over_a_nest_of_loops_do_not_multiply(tmp_path, monkeypatch):
    depth = 7
    text = "def f(x, n):\n    total = 0\n"
    for level in range(1, depth + 1):
        text += f"{'    ' * level}s{level} = 0\n{'    ' * level}for i{level} in range(n):\n"
    text += f"{'    ' * (depth + 1)}s{depth} += x\n"
    for level in range(depth, 0, -1):
        text += f"{'    ' * level}{f's{level - 1}' if level > 1 else 'total'} += s{level}\n"
    passes = count_calls(monkeypatch, loops, "staged_region")
    check_values(written(tmp_path, text + "    return total\n"), (0.5, 2))
    assert len(passes) <= 2 * depth**2


def test_a_list_that_is_still_empty_can_be_indexed_in_a_branch():
    def f(x, parents):
        made = []
        for node, parent in enumerate(parents):
            made.append(x[node] if parent < 0 else made[parent] * x[node])
        return made[-1]

    gradient = lantern.grad(f)(np.array([2.0, 3.0, 5.0]), np.array([-1, 0, 1]))
    np.testing.assert_array_equal(gradient, [15, 10, 6])
    with pytest.raises(IndexError):
        lantern.grad(f)(np.ones(3), np.array([0, 0, 1]))


def test_many_lists_that_must_live_at_run_time_take_few_attempts(tmp_path, monkeypatch):
    appends = "".join(f"    if x > {k}:\n        rows.append([x, x * {k}])\n" for k in range(30))
    f = written(tmp_path, f"def f(x):\n    rows = []\n{appends}    return sum(sum(row) for row in rows)\n")
    staged = count_calls(monkeypatch, programs, "_attempt")
    assert lantern.diff(f)(3.5) == f(3.5)
    assert len(staged) < 10
