"""docs/tiny_lantern.py agrees with Python, finite differences and Lantern, and its page quotes it exactly."""

import ast
import functools
import math
import random
import re
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

import lantern
from docs import tiny_lantern as tiny
from docs.tiny_lantern import Tree, network, root

FILE = Path(tiny.__file__)
PAGE = FILE.with_name("from-scratch.md").read_text()


def random_tree(rng, size):
    if size == 0:
        return None
    on_left = rng.randrange(size)
    return Tree(rng.uniform(-1, 1), random_tree(rng, on_left), random_tree(rng, size - 1 - on_left))


TREES = [random_tree(random.Random(size), size) for size in (0, 1, 2, 7, 300)]


def power(x, n):
    if n == 0.0:
        return 1.0
    return x * power(x, n - 1.0)


def nested(x, y):
    """A return from inside two loops, a variable that only one arm makes, and two names for one number."""
    total = 0.0
    same = x
    while total < 20.0:
        step = abs(same * x) + 0.5
        while step > 0.3:
            is_large = step > 2.0
            if is_large:
                cut = -step / y
                total = total - cut
            elif total > 9.0 * y:
                return total / x
            else:
                pass
            total = total + math.tanh(step * y)
            step = step / 2.0
    return total * power(y, 2.0)


def left_spine(w, tree):
    total = w
    while total < 100.0:
        if tree is None:
            return total
        total = total * w + network(total, tree.right) * tree.value
        tree = tree.left
    return -total


CASES = {
    root: [(0.01,), (2.0,), (1e6,)],
    network: [(0.7, tree) for tree in TREES],
    nested: [(0.3, 0.7), (-2.1, 0.4), (1.7, 3.1), (-3.3, 2.9)],
    left_spine: [(w, tree) for w in (0.9, 30.0) for tree in TREES],
}


def central_difference(function, arguments, position):
    step = 1e-6 * abs(arguments[position])
    above, below = (
        function(*arguments[:position], arguments[position] + change, *arguments[position + 1 :])
        for change in (step, -step)
    )
    return (above - below) / (2 * step)


def floats_among(arguments):
    return tuple(position for position, x in enumerate(arguments) if isinstance(x, float))


@pytest.mark.parametrize("function", CASES)
def test_values_are_pythons_and_gradients_are_finite_differences(function):
    for arguments in CASES[function]:
        value, gradient = tiny.value_and_grad(function, *arguments)
        assert value == pytest.approx(function(*arguments), rel=1e-13)
        differences = [central_difference(function, arguments, each) for each in floats_among(arguments)]
        assert gradient == pytest.approx(differences, rel=1e-5, abs=1e-8)


@pytest.mark.parametrize("function", CASES)
def test_gradients_are_lanterns(function):
    real = lantern.grad(function, floats_among(CASES[function][0]))
    for arguments in CASES[function]:
        assert tiny.value_and_grad(function, *arguments)[1] == pytest.approx(list(real(*arguments)), rel=1e-10)


def test_one_binary_serves_every_tree():
    tiny.value_and_grad(network, 0.5, None)
    before = tiny.load.cache_info().misses
    for tree in TREES:
        tiny.value_and_grad(network, 0.1, tree)
    assert tiny.load.cache_info().misses == before


def test_closures_of_one_definition_stay_apart_and_are_read_at_each_call():
    def scaling(factor):
        def scale(x):
            return factor * x

        return scale

    double, other = scaling(2.0), scaling(3.0)

    def both(x):
        return double(x) + other(x)

    assert tiny.value_and_grad(both, 1.0) == (5.0, [5.0])
    other = scaling(10.0)
    assert tiny.value_and_grad(both, 1.0) == (12.0, [12.0])


def counts_down(x, tree):
    while x > 0.0:
        x = x - 1.0
    return tree.value / x


@pytest.mark.deep
@pytest.mark.parametrize(
    "arguments, message",
    [((2.0, Tree(1.0)), "not finite"), ((0.5, None), "None has no attributes"), ((1e7, Tree(1.0)), "stack is full")],
)
def test_errors_at_run_time(arguments, message):
    with pytest.raises(RuntimeError, match=message):
        tiny.value_and_grad(counts_down, *arguments)
    assert tiny.value_and_grad(counts_down, 500.5, Tree(1.0)) == (-2.0, [-4.0])


@pytest.mark.parametrize(
    "body, message",
    [
        ("for i in range(3): x = x * x", "`for i in range(3):` is not supported"),
        ("while x > 0.0: break", "`break` is not supported"),
        ("while x > 0.0: x = -x\n    else: x = 1.0", "`while x > 0.0:` is not supported"),
        ("x += 1.0", "`x += 1.0` is not supported"),
        ("x = y = 1.0", "`x = y = 1.0` is not supported"),
        ("if 0.0 < x < 1.0: x = -x", "`0.0 < x < 1.0` is not supported"),
        ("x = abs(x=x)", "`abs(x=x)` is not supported"),
        ("x = x ** x", "`Pow` is not supported on float and float"),
        ("x = x.left", "`.left` is not supported on float"),
        ("x = x * 2", "2 is not a finite float"),
        ("x = x * math.inf", "inf is not a finite float"),
        ("x = math.sin(x)", "is neither a primitive nor a function"),
        ("x = f(x, x)", "f must be given exactly these arguments: (x)"),
        ("x = x * missing", "`missing` may have no value"),
        ("x = y\n    y = 1.0", "`y` may have no value"),
        ("if x: x = -x", "a condition must be a comparison"),
        ("return x > 0.0", "must return a float"),
    ],
)
def test_a_refusal_names_the_line(body, message, tmp_path):
    path, namespace = tmp_path / "program.py", {"math": math}
    path.write_text(f"def f(x):\n    {body}\n    return x\n")
    exec(compile(path.read_text(), path, "exec"), namespace)
    with pytest.raises(tiny.Unsupported, match=re.escape(message)) as caught:
        tiny.value_and_grad(namespace["f"], 1.0)
    lines = [frame.lineno for frame in traceback.extract_tb(caught.tb) if frame.filename == str(path)]
    assert lines[-1:] == [2] or str(caught.value).startswith("line 2: ")


def unset_on_one_path(x):
    if x > 0.0:
        y = x
    return y


def falls_off_its_end(x):
    if x > 0.0:
        return x


@functools.wraps(root)
def wrapped(*arguments):
    return -root(*arguments)


@pytest.mark.parametrize(
    "function, argument, message",
    [
        (unset_on_one_path, 1.0, "`y` may have no value"),
        (falls_off_its_end, 1.0, "on every path"),
        (wrapped, 1.0, "exactly these arguments"),
        (lambda x: x, 1.0, "made by `def`"),
        (root, 4, "4 is not a float"),
        (root, Tree(1), "not a float, a Tree of floats or None"),
        (root, Tree(1.0), "not supported on Tree and Tree"),
    ],
)
def test_other_refusals(function, argument, message):
    with pytest.raises(tiny.Unsupported, match=message):
        tiny.value_and_grad(function, argument)


def test_the_file_runs_with_only_the_standard_library(tmp_path):
    command = [sys.executable, "-I", "-S", FILE]
    printed = subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout
    (value, gradient), _ = map(ast.literal_eval, printed.splitlines())
    assert [value, *gradient] == pytest.approx([2.0, 0.25])


def test_the_page_quotes_the_file():
    excerpts = re.findall(r"^```py\n(.*?)^```$", PAGE, re.M | re.S)
    examples = re.findall(r"^```python\n(def (?:root|network)\(.*?\n)(?:```|\n)", PAGE, re.M | re.S)
    assert excerpts and len(examples) == 2
    for quoted in excerpts + examples:
        assert quoted.replace("tiny.", "") in FILE.read_text()


def test_the_modules_that_the_page_names_exist():
    cells = re.findall(r"^\|.*?\|(.*?)\|", PAGE.partition("| In `lantern/compiler` |")[2], re.M)
    names = re.findall(r"`(.*?)`", "".join(cells))
    assert names and [name for name in names if not (FILE.parents[1] / "lantern/compiler" / name).exists()] == []
