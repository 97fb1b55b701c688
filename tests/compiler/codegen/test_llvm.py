"""What is particular to the LLVM back end. The conformance programs and the fuzzer run on it too."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import lantern
from lantern import nn, optim
from tests.oracle import assert_same, check_values, outcome

EDGES = [0, -0.0, 1, -1, 2, 0.5, -2.5, 7, 63, 64, 127, -128, 1e-40, 88.9, -750, 2**31, 2**63, 1e300, np.inf, np.nan]


@pytest.fixture(autouse=True)
def use_llvm(monkeypatch):
    monkeypatch.setenv("LANTERN_BACKEND", "llvm")


def on_both(function, *arguments):
    return [outcome(lantern.diff(function, backend=backend), arguments) for backend in ("llvm", "cpp")]


def any_dtype(a, b):
    compared = a < b, a <= b, a > b, a >= b, a == b, a != b
    converted = tuple([a.astype(dtype) for dtype in ("?", "i1", "u2", "i4", "u4", "i8", "u8", "f4", "f8")])
    return a + b, a * b, np.abs(a), np.maximum(a, b), np.minimum(a, b), compared, converted


def numbers(a, b):
    return any_dtype(a, b), a - b, -a, a // b, a % b, np.fmod(a, b), np.sign(a), nn.relu(a), a**3


def integers(a, b):
    return numbers(a, b), a & b, a | b, a ^ b, ~a, a << b, a >> b


def floats(a, b):
    rounded = np.floor(a), np.ceil(a), np.trunc(a), np.rint(a)
    return numbers(a, b), rounded, np.exp(a), np.expm1(a), np.log(a), np.tanh(a), np.sqrt(a), a / b, a**b, np.sin(a)


@pytest.mark.parametrize(
    "function, dtype",
    [(any_dtype, "?"), (integers, "i1"), (integers, "i8"), (integers, "u8"), (floats, "f4"), (floats, "f8")],
)
def test_scalars_are_exactly_those_of_the_headers(function, dtype):
    with np.errstate(all="ignore"):
        edges = np.array(EDGES).astype(dtype)
    (got, _), (want, _) = on_both(function, np.repeat(edges, len(edges)), np.tile(edges, len(edges)))
    for ours, theirs in zip(lantern.tree_leaves(got), lantern.tree_leaves(want), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_training_step_with_kernels_and_threads():
    def step(model, optimizer, batches):
        def loss(model):
            total = 0.0
            for i in lantern.prange(len(batches)):
                total += np.sum(model[0](batches[i]))
            return total * 1e-3 + np.mean(np.square(model(batches[0])))

        optimizer.update(model, lantern.grad(loss)(model))

    model = nn.Sequential(nn.Conv2d(3, 40, 3), nn.BatchNorm2d(40), nn.ReLU(), nn.MaxPool2d(2), nn.Linear(19, 300))
    batches = np.random.default_rng(0).standard_normal((3, 2, 3, 40, 40), np.float32)
    (_, (got, *_)), (_, (want, *_)) = on_both(step, model, optim.SGD(model, 0.01), batches)
    assert_same(got.state_dict(), want.state_dict())
    assert not np.array_equal(got[0].weight, model[0].weight)


def test_errors_and_messages(capsys):
    @lantern.diff
    def pick(x, i):
        print("picking", i, x)
        return x[i]

    with pytest.raises(IndexError, match="index 7 is out of bounds for axis 0 with size 2"):
        pick(np.ones(2), 7)
    assert capsys.readouterr().out == "picking 7 [1. 1.]\n"


def test_runaway_recursion_and_ctrl_c(monkeypatch):
    def descend(x):
        return descend(x + 1.0)

    def spin(x):
        while x != 0:
            x = x * 0.5 + 1.0

    monkeypatch.setenv("LANTERN_STACK_LIMIT", str(1 << 24))
    with pytest.raises(RecursionError):
        lantern.diff(descend)(0.0)
    (spinning := lantern.diff(spin))(0.0)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        spinning(1.0)


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_it_compiles_after_fork():
    lantern.grad(lambda x: x * x)(1.0)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(lantern.grad(lambda x: x**3)(2.0) != 12)
    )
    child.start()
    child.join(120)
    child.kill()  # one that hangs must not outlive the test
    assert child.exitcode == 0


def test_it_is_chosen_without_a_compiler_and_mends_its_cache(tmp_path):
    (program := tmp_path / "program.py").write_text("import lantern\nprint(lantern.grad(lambda x: x * x)(3.0))\n")
    environment = {name: os.environ[name] for name in os.environ.keys() - {"LANTERN_BACKEND", "CXX"}}
    environment |= {"PATH": "", "LANTERN_CACHE_DIR": str(tmp_path / "cache")}
    for _ in range(2):
        assert subprocess.run([sys.executable, program], env=environment, capture_output=True).stdout == b"6.0\n"
        (entry,) = (tmp_path / "cache").glob("*.o")
        entry.write_bytes(entry.read_bytes()[:100])


def test_source_keeps_the_users_text_in_comments():
    def shout(x):
        return x * 2  # "}\ndefine void @evil() {

    text = lantern.source(shout, 1.0, stage="llvm")
    assert "define void @lantern_main" in text
    assert all(line.lstrip().startswith(";") for line in text.splitlines() if "evil" in line)


def test_a_recursive_call_passes_one_parameter_in_anothers_place():
    def rotate(n, target, waiting, m):
        if n > 0:
            target[:] = np.sin(m @ target)
            rotate(n - 1, waiting, m[1], m.copy())

    def f(n, v, m):
        rotate(n, m[0], v, m.T)

    check_values(f, (3, np.ones(3), np.arange(9.0).reshape(3, 3) / 7))
