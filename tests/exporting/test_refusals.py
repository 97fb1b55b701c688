"""What `export` turns down, and how it treats its folder. Nothing here is compiled."""

import random

import numpy as np
import pytest

import lantern
from lantern import nn
from tests.exporting.programs import Network, Tree, halve

HISTORY = np.zeros(3)
PARAMS = {"w": np.ones(3)}
X = np.ones(3)
calls = 0


def partitions(x):
    return np.partition(x, 1)


def logs(x):
    HISTORY[0] = x[0]


def counts(x):
    global calls
    calls += 1


def reads_both(params):
    return params["w"] + PARAMS["w"]


def updates_a_view(x):
    x += HISTORY[0]


def switches(model):
    model.training = False


def unties(model):
    model.first.weight = model.first.weight + 1


def shows_a_tree(tree):
    print(tree)


def shows_in_a_locale(x):
    print(f"{x[0]:n}")


def prints_to(x, file):
    print(x, file=file)


def gives_a_range(x):
    return range(3)


def adds_a_dict(xs):
    xs.append({"first": xs[0]})


def draws_from_python(x):
    return x * random.random()


def named(result):
    return result


@pytest.mark.parametrize(
    ("f", "examples", "message", "line"),
    [
        (partitions, [X], "`partition` is computed by NumPy at run time", 1),
        (logs, [X], "this may change `HISTORY`", 0),
        (counts, [X], "this may change `calls`", 2),
        (reads_both, [PARAMS], "`PARAMS` would be both a constant", 0),
        (updates_a_view, [HISTORY[1:]], "`HISTORY` would be both a constant", 0),
        (switches, [nn.Dropout()], "this may change `model.training`", 1),
        (unties, [Network()], "this may change `model.first.weight`", 1),
        (shows_a_tree, [Tree(1.0)], "cannot write a Tree as text", 1),
        (shows_in_a_locale, [X], "cannot write a value in the format 'n' as text", 1),
        (prints_to, [X, open], "can print only to", 1),
        (gives_a_range, [X], "cannot hold this range", 0),
        (draws_from_python, [X], "is a `random.Random` from outside", 1),
        (named, [X], "a parameter named `result`", 0),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_refusals_name_the_cause_and_the_line(f, examples, message, line, tmp_path):
    with pytest.raises(lantern.CompileError) as caught:
        lantern.export(f, *examples, path=tmp_path / "out")
    assert message in str(caught.value)
    assert (caught.value.filename, caught.value.lineno) == (__file__, f.__code__.co_firstlineno + line)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        (halve, {"kind": "module"}, "`kind` must be"),
        (halve, {"name": "a b"}, "cannot be a name in C"),
        (halve, {"static_shapes": ["y"]}, "names 'y'"),
        ({"f": (halve, (X,))}, {}, "several functions need"),
        ({"error": (halve, (X,))}, {"kind": "library"}, "clashes"),
    ],
)
def test_bad_options(f, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        lantern.export(f, *[X] * callable(f), path=tmp_path, **options)


def usage(folder, f, *examples, **options):
    return (lantern.export(f, *examples, path=folder, build=False, **options) / "README.md").read_text()


def test_only_an_earlier_export_is_replaced(tmp_path):
    (tmp_path / "notes").write_text("kept")
    assert "x: float64[?]" in usage(tmp_path, halve, X)
    assert "x: float64[3]" in usage(tmp_path, lambda x: x, X, static_shapes=True)
    assert (tmp_path / "notes").exists() and not list(tmp_path.rglob("halve*"))
    (tmp_path / "CMakeLists.txt").write_text("project(mine)")
    with pytest.raises(FileExistsError, match="CMakeLists.txt that no export wrote"):
        usage(tmp_path, halve, X)


def test_what_is_needed_at_compile_time_is_fixed(tmp_path):
    text = usage(tmp_path, lambda x, axis, n: np.sum(x, axis) * n, np.ones((2, 2)), 1, 5)
    assert "axis: 1\n" in text and "n: int64\n" in text


def test_a_list_is_fixed_if_only_then_the_function_compiles(tmp_path):
    assert "layers.1.w: float64[?]" in usage(tmp_path, lambda layers: layers[1]["w"], [PARAMS, dict(PARAMS)])
    assert "xs.1: float64" in usage(tmp_path, adds_a_dict, [1.0, 2.0])


def test_parameters_of_modules_and_transformations(tmp_path):
    assert "x: float32[?, ?]" in usage(tmp_path, nn.Linear(2, 2), np.ones((1, 2), np.float32))
    assert "v: float64[?]" in usage(tmp_path, lantern.hvp(lambda x: np.sum(x**3)), X, X)
