"""What a process that finds its plans in the cache can do without staging."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lantern
from lantern import _runtime, settings
from lantern.compiler.boundary import libraries
from lantern.compiler.codegen import cache
from tests.compiler.boundary.programs import close

pytestmark = pytest.mark.warm

SCRIPT = """
import dataclasses, sys
import numpy as np
import lantern

@dataclasses.dataclass
class State:
    weights: np.ndarray
    steps: int = 0

def loss(weights, x):
    return np.sum((weights * x) ** 2)

@lantern.diff
def step(state, x, rng):
    if state.steps == 2:
        raise ValueError(f"done after {state.steps}")
    state.weights -= 0.1 * lantern.grad(loss)(state.weights, x[:2] + rng.random())
    state.steps += 1
    print(f"{state.weights}", "a" in {"a", "b", "c"}, file=sys.stdout)
    return State(x * 2)

state, rng = State(np.ones(2)), np.random.default_rng(0)
try:
    for size in 4, 3, 5:
        print(step(state, np.ones(size), rng))
except ValueError as error:
    print(error, step.cache_info())
print([name for name in sys.modules if name.startswith(("lantern.compiler.stage", "lantern.compiler.ir"))] != [])
"""


def run_script(folder, text, **variables):
    (folder / "script.py").write_text(text)
    environment = os.environ | {"LANTERN_CACHE_DIR": str(folder / "cache")} | variables
    done = subprocess.run([sys.executable, "script.py"], cwd=folder, env=environment, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout.splitlines()


def test_a_new_process_does_not_import_the_compiler(tmp_path):
    *cold, imported = run_script(tmp_path, SCRIPT, PYTHONHASHSEED="1")
    assert imported == "True" and "done after 2" in cold[-1]
    assert run_script(tmp_path, "# a comment" + SCRIPT, PYTHONHASHSEED="2") == [*cold, "False"]


def test_a_set_keeps_the_order_that_it_has_in_each_process(tmp_path):
    text = "import lantern\nS = frozenset('abcdefgh')\nprint(lantern.diff(lambda: tuple(S))() == tuple(S))"
    assert [run_script(tmp_path, text, PYTHONHASHSEED=seed) for seed in "12"] == [["True"]] * 2


def test_an_edit_to_lantern_itself(tmp_path):
    copy, built = tmp_path / "lantern", Path(_runtime.__file__).parent
    for folder in {Path(settings.PACKAGE_FOLDER), built}:  # an editable install keeps them apart
        shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("openblas", "__pycache__"), dirs_exist_ok=True)
    (copy / "openblas").symlink_to(built / "openblas")
    text = f"""
import sys
sys.meta_path[:] = [each for each in sys.meta_path if "editable" not in str(getattr(each, "__module__", ""))]
import lantern
assert lantern.__file__.startswith({str(copy)!r})
if "EDIT" in __import__("os").environ:
    print("# an edit", file=open("lantern/compiler/pipeline.py", "a"), flush=True)
lantern.diff(lambda x: x)(1.0)
print("lantern.compiler.pipeline" in sys.modules)
"""
    # The third process has not imported the files as they are by the time that it compiles, so it stores nothing.
    staged = [run_script(tmp_path, text, **variables) for variables in ({}, {}, {"EDIT": "1"}, {}, {})]
    assert staged == [["True"], ["False"], ["True"], ["True"], ["False"]]


TRAINING = """
from lantern import nn, optim

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.drop = nn.ModuleList([nn.Linear(2, 2), nn.Linear(2, 2)]), nn.Dropout(0.25)
        self.layers[1].weight, self.squash = self.layers[0].weight, lambda x: np.tanh(x)

    def forward(self, x):
        for layer in self.layers:
            x = self.drop(self.squash(layer(x)))
        return x

@lantern.diff
def step(model, optimizer, x, rng):
    noise = rng.standard_normal(dtype=np.float32)
    loss, grads = lantern.value_and_grad(lambda model: np.sum(model(x + noise) ** 2))(model)
    nn.utils.clip_grad_norm_(grads, 1.0)
    optimizer.update(model, grads)
    return loss

def train():
    lantern.manual_seed(0)
    model, rng = Net(), np.random.default_rng(0)
    optimizer = optim.SGD(model, lr=optim.cosine_decay(0.1, 9))
    return [step(model, optimizer, np.ones((size, 2), "f"), rng) for size in (4, 4, 3)]
"""


def test_a_training_step_with_a_short_last_batch(programs):
    losses = programs.load(TRAINING).train()
    assert programs.staged == 2
    assert programs.load(TRAINING).train() == losses and not programs.staged


def calls(programs, sizes, make=np.ones, body="x.sum()"):
    """How many versions were staged, and what the function tells of them."""
    f = lantern.diff(programs.load(f"def f(x): return {body}").f)
    close([f(make(size)) for size in sizes], sizes)
    return programs.staged, *f.cache_info()


@pytest.mark.parametrize(
    ("make", "body"),
    [(np.ones, "x.sum()"), (lambda n: {"n": n}, "x['n']"), (lambda n: [np.ones(n)] * 40, "x[0].sum()")],
    ids=["a size", "a setting", "a size in a long list"],
)
def test_what_has_varied_is_known_as_if_each_version_had_been_staged(programs, make, body):
    assert calls(programs, [4], make, body) == (1, 1, ())
    staged, *told = calls(programs, [4, 3, 2, 1], make, body)
    assert (staged, told[0]) == (1, 2)
    assert calls(programs, [4, 3, 7], make, body) == (0, *told)


def test_a_size_is_not_left_open_before_it_has_varied(programs):
    calls(programs, [4, 3])
    assert calls(programs, [3]) == (1, 1, ())


def test_source_shows_the_version_that_was_loaded(programs):
    calls(programs, [4, 3])
    f = lantern.diff(programs.load("def f(x): return x.sum()").f)
    for size, shown in (4, "f64[4]"), (3, "f64[?]"):
        f(np.ones(size))
        assert shown in lantern.source(f, np.ones(size), stage="staged") and not programs.staged


FAILING = """
def pick(x, i):{}
    y = x * 2{}
    return y[i] ** float(y[0] - 1.5) * (-1.0) ** (i / 2)

def f(x, i):{}
    return pick(x, i)
"""


@pytest.mark.parametrize(("i", "kind"), [(5, IndexError), (1, lantern.CompileError)])
def test_a_trace_shows_the_lines_as_they_are_now(programs, i, kind):
    for stages, gaps in (1, ["", "", ""]), (0, ["\n", "\n    # a comment\n", "\n\n\n"]):
        module = programs.load(FAILING.format(*gaps))
        with pytest.raises(kind) as raised:
            lantern.diff(module.f)(module.x, i)
        shown = "\n".join([str(raised.value), *getattr(raised.value, "__notes__", ())])
        assert programs.staged == stages and shown.count(module.__file__) == 2
        assert "in f\n    return pick(x, i)\n" in shown and "in pick\n    return y[i]" in shown


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("def f(x, i): return x[0] + x[i]", "def f(x, i): return (x[0] +\n    x[i])"),
        ("g, f = lambda x, i: x[i], lambda x, i: g(x, i)", "f = lambda x, i: g(x, i)\ng = lambda x, i: x[i]"),
    ],
    ids=["a statement", "two lambdas"],
)
def test_a_line_that_has_been_split(programs, before, after):
    for text in before, after:
        module = programs.load(text)
        with pytest.raises(IndexError) as raised:
            lantern.diff(module.f)(module.x, 5)
    assert raised.value.__notes__[0].endswith(after.splitlines()[-1].strip())


def test_lines_are_not_stored_from_a_file_that_was_edited_after_its_import(programs):
    module = programs.load("def f(x, i):\n    y = x[i]\n    return y")
    Path(module.__file__).write_text("\n" + Path(module.__file__).read_text())
    assert lantern.diff(module.f)(module.x, 0) == 1 and not programs.plans()


def test_a_pullback(programs):
    for stages in 2, 0:
        module = programs.load("K = [2.0]\ndef f(x): return x * K[0]")
        _, pullback = lantern.vjp(lantern.diff(module.f), module.x)
        module.K[0] = 5.0
        close(pullback(np.ones(3))[0], [2, 2, 2])
        assert programs.staged == stages


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
@pytest.mark.parametrize("which", [".plan", "o"])
def test_a_damaged_entry_is_rebuilt(programs, monkeypatch, which, backend):
    monkeypatch.setenv("LANTERN_BACKEND", backend)
    programs.run(program := "def f(x): return x * 2")
    (entry,) = programs.cache.glob(f"*{which}")
    intact = entry.read_bytes()
    for damaged in b"", intact[: len(intact) // 2], intact.replace(b"a", b"b", 1), None:
        entry.unlink()  # the process still has the old file mapped
        if damaged is not None:
            entry.write_bytes(damaged)
        for stages in 1, 0:
            programs.run(program)
            assert programs.staged == stages


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
def test_code_that_has_only_moved_is_not_compiled_again_even_without_its_plan(programs, monkeypatch, backend):
    monkeypatch.setenv("LANTERN_BACKEND", backend)
    for comment in "", "# a comment\n":
        programs.run(comment + "def f(x): return x * 2")
        programs.plans()[0].unlink()
    assert programs.staged and len(cache.entries()) == 1


def test_a_plan_is_json_with_no_elements_of_arrays_and_no_file_names(programs):
    programs.run("K = np.full(100_000, 0.123456789)\ndef f(x): return x[int(K[5])]")
    (plan,) = programs.plans()
    text = json.dumps(json.loads(cache.read(plan.name)))
    assert len(text) < 10_000 and "123456789" not in text and programs.folder.name not in text


def test_plans_count_towards_the_limit(programs, monkeypatch):
    programs.run("def f(x): return x * 2")
    (old,) = programs.plans()
    assert sum(entry.size for entry in cache.entries()) == sum(x.stat().st_size for x in programs.cache.iterdir())
    monkeypatch.setenv("LANTERN_CACHE_LIMIT", "1")
    programs.run("def f(x): return x * 3")
    assert not old.exists()


def test_a_cache_that_cannot_take_the_plan_is_no_error(programs, monkeypatch):
    def full(name, contents):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(cache, "write", full)
    assert "6." in programs.run("def f(x): return x * 2") and not programs.plans()


def test_numpy_is_a_library_wherever_it_is_installed(monkeypatch):
    monkeypatch.setattr(np, "__file__", "/opt/layer/numpy/__init__.py")
    assert libraries.name_of(np) == ("numpy", "")
