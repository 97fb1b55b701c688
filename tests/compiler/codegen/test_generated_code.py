"""What the C++ of real programs looks like."""

import subprocess

import numpy as np
import pytest

import lantern
from benchmarks.workloads import WORKLOADS
from lantern.compiler.codegen.cpp import toolchain
from lantern.compiler.lower import outlining
from tests.oracle import check_gradients


@pytest.mark.parametrize("name", WORKLOADS)
def test_it_builds_without_warnings(name):
    workload = WORKLOADS[name]
    source = lantern.source(lantern.value_and_grad(workload.function), *workload.inputs(1)[0])
    options = ["-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{toolchain.PACKAGE_DATA / 'include'}", "-xc++", "-"]
    done = subprocess.run([*toolchain.command(), *options], input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_loops_that_are_compiled_apart_give_the_same(monkeypatch):
    def mixed(x, limit):
        y, total = np.tanh(x), 0.0
        for i in range(len(x)):
            if total > limit:
                break
            y, total = y * x[i], total + np.sum(y * y)
        while total > 0.1:
            total = np.sin(total) / 2
        return total * i + y.sum()

    x = np.linspace(0.2, 1.0, 9)
    assert "LANTERN_APART" not in lantern.source(lantern.grad(mixed), x, 1.0)
    monkeypatch.setattr(outlining, "MOST_STEPS_INLINE", 0)
    assert "LANTERN_APART" in lantern.source(lantern.grad(mixed), x, 1.0)
    check_gradients(mixed, (x, 3.3), (x, 100.0), (x[:3], 0.0))
