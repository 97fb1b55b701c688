"""What the C++ of real programs looks like."""

import subprocess

import pytest

import lantern
from benchmarks.workloads import WORKLOADS
from lantern.backends.cpp import toolchain


@pytest.mark.parametrize("name", WORKLOADS)
def test_it_builds_without_warnings(name):
    workload = WORKLOADS[name]
    source = lantern.source(lantern.value_and_grad(workload.function), *workload.inputs(1)[0])
    options = ["-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{toolchain.PACKAGE_DATA / 'include'}", "-xc++", "-"]
    done = subprocess.run([*toolchain.command(), *options], input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
