"""Complex numbers stay inside an exported program."""

import subprocess

import numpy as np
import pytest

import lantern
from tests.oracle import assert_same


def power(x):
    return np.sum(np.abs(np.fft.rfft(x) * np.exp(1j * x[0])) ** 3)


def test_transforms_inside(tmp_path):
    x, gradient = np.arange(6.0), lantern.grad(power)
    program = lantern.export(gradient, x[:4].copy(), path=tmp_path / "project")
    lantern.save(tmp_path / "in", {"x": x})
    subprocess.run([program, tmp_path / "in", tmp_path / "out"], check=True)
    assert_same(lantern.load(tmp_path / "out")["result"], gradient(x))


@pytest.mark.parametrize(
    ("function", "example"),
    [(lambda x: x * 1j, np.ones(2)), (lambda x: abs(x), 1j), (lambda x: x.real, np.ones(2, complex))]
    + [(lambda x: print(x * 1j), 1.0), (lambda x: [each * 1j for each in x], np.ones(2))],
)
def test_they_cannot_cross_its_boundary(tmp_path, function, example):
    with pytest.raises(lantern.CompileError, match="complex"):
        lantern.export(function, example, path=tmp_path / "project", name="f")
