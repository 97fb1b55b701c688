"""An export holds the families of kernels that it uses, and no others."""

import shutil
import subprocess

import numpy as np
import pytest
from scipy import linalg

import lantern
from lantern import nn
from tests.oracle import assert_same


def factors(a):
    slopes = lantern.grad(lambda a: np.sum(np.linalg.solve(a, a[0] ** 2)))(a)
    return slopes, np.linalg.eigh(a)[1], np.linalg.svd(a)[0], np.linalg.qr(a)[0], linalg.lu(a)[1]


def files_of(folder):
    return {each.name for each in folder.rglob("*")}


def test_lapack_is_carried_along(tmp_path):
    first, second = tmp_path / "first", tmp_path / "moved here"
    lantern.export(factors, np.eye(3), path=first)
    shutil.move(first, second)
    assert "LICENSE.txt" in files_of(second / "lib") and "lib/openblas" in (second / "README.md").read_text()
    assert not files_of(second) & {"fourier.cpp", "pocketfft", "convolution.cpp"}

    def run(a):
        lantern.save(tmp_path / "in", {"a": a})
        command = [second / "bin" / "factors", tmp_path / "in", tmp_path / "out"]
        return subprocess.run(command, capture_output=True, text=True)

    a = np.random.default_rng(0).normal(size=(40, 40))
    assert run(a).returncode == 0
    want = factors(a)
    assert_same(lantern.load(tmp_path / "out", like={"result": want})["result"], want)
    assert "LinAlgError: Singular matrix" in run(0 * a).stderr
    shutil.rmtree(second / "lib")
    done = run(a)
    assert done.returncode == 1 and "libscipy_openblas.so" in done.stderr


def spectra(x):
    return np.abs(np.fft.rfft(x)), np.abs(np.roots(x))


def test_fourier_kernels_come_without_the_networks(tmp_path):
    program = lantern.export(spectra, np.ones(3), path=tmp_path / "out")
    assert "pocketfft" in (tmp_path / "out" / "README.md").read_text()
    assert files_of(tmp_path) & {"fourier.cpp", "convolution.cpp"} == {"fourier.cpp"}
    lantern.save(tmp_path / "in", {"x": (x := np.arange(1.0, 6))})
    subprocess.run([program, tmp_path / "in", tmp_path / "found"], check=True)
    assert_same(tuple(lantern.load(tmp_path / "found").values()), spectra(x))


def test_a_later_export_drops_what_it_does_not_use(tmp_path):
    lantern.export(lambda a: np.linalg.qr(a)[0], np.eye(3), path=tmp_path, name="f", build=False)
    lantern.export(lambda a: a @ a, np.eye(3), path=tmp_path, name="f", build=False)
    assert not files_of(tmp_path) & {"openblas", "lapack.cpp", "fourier.cpp", "pocketfft", "convolution.cpp"}
    assert "openblas" not in (tmp_path / "README.md").read_text().lower()


@pytest.mark.thorough
def test_lapack_builds_from_the_sources(tmp_path):
    folder = lantern.export(lambda a: np.linalg.qr(a)[0], np.eye(3), path=tmp_path / "out", name="f", build=False)
    for command in ["-B", tmp_path / "work", "-DLANTERN_FLAGS=-O0"], ["--build", tmp_path / "work"]:
        subprocess.run(["cmake", *command], cwd=folder, check=True)
    lantern.save(tmp_path / "in", {"a": np.eye(4)})
    subprocess.run([tmp_path / "work" / "f", tmp_path / "in", tmp_path / "found"], check=True)


def ranks(x):
    return np.sort(x), np.flatnonzero(x > np.argmax(x))


def test_search_kernels_come_only_when_used(tmp_path):
    x = np.random.default_rng(0).normal(size=300) * 300
    program = lantern.export(ranks, x, path=tmp_path / "out")
    assert files_of(tmp_path) & {"sorting.cpp", "convolution.cpp"} == {"sorting.cpp"}
    lantern.save(tmp_path / "in", {"x": x})
    subprocess.run([program, tmp_path / "in", tmp_path / "found"], check=True)
    assert_same(tuple(lantern.load(tmp_path / "found").values()), ranks(x))
    lantern.export(lambda x: x + 1, x, path=tmp_path / "out", name="f", build=False)
    assert "sorting.cpp" not in files_of(tmp_path)


def recur(w, starts, lengths):
    total = 0.0
    for i in range(len(starts)):
        h = starts[i]
        for _ in range(lengths[i]):
            h = np.tanh(w @ h)
        total += h.sum()
    return total


def test_sequences_share_their_products_without_python(tmp_path):
    rng, gradient = np.random.default_rng(0), lantern.grad(recur)
    given = {"w": rng.normal(0, 0.1, (99, 99)), "starts": rng.normal(size=(9, 99)), "lengths": rng.integers(0, 5, 9)}
    program = lantern.export(gradient, *given.values(), path=tmp_path / "out", name="f", static_shapes=["w", "starts"])
    assert any("lt::in_turns(" in path.read_text() for path in (tmp_path / "out").glob("generated/*.cpp"))
    lantern.save(tmp_path / "in", given)
    subprocess.run([program, tmp_path / "in", tmp_path / "found"], check=True)
    assert_same(*lantern.load(tmp_path / "found").values(), gradient(*given.values()))


def test_attention_is_carried_along(tmp_path):
    def gradient(x):
        return lantern.grad(lambda x: np.sum(nn.gelu(nn.scaled_dot_product_attention(x, x, x, is_causal=True))))(x)

    x = np.random.default_rng(0).normal(size=(2, 9, 4))
    lantern.export(gradient, x, path=tmp_path / "program", name="attend")
    lantern.save(tmp_path / "x.safetensors", {"x": x})
    subprocess.run(["program/bin/attend", "x.safetensors", "y.safetensors"], cwd=tmp_path, check=True)
    np.testing.assert_allclose(lantern.load(tmp_path / "y.safetensors")["result"], gradient(x), 1e-10)
