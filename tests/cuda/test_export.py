"""`export(device="cuda")`."""

import os
import subprocess

import numpy as np
import pytest

import lantern
from lantern.compiler.codegen.cuda import wheels
from lantern.exporting.projects import SUPPORT
from tests.cuda import twins
from tests.cuda.shim import build
from tests.cuda.twins import assert_close, to_gpu
from tests.exporting.programs import Tree, tree_sum

SCALES = np.array([0.5, 1.5])
GLOBALS = {}


def loss(params, x, tree):
    return np.sum(np.tanh(x @ params["w"]) ** 2) * tree_sum(tree) * SCALES[1]


def descend(params, x, tree, rng, position):
    value, grads = lantern.value_and_grad(loss)(params, x + rng.random(x.shape), tree)
    params["w"] -= 0.01 * grads["w"]
    print(f"{params['w'][0, :2] > 9}")
    return value, grads["w"].T[::-1], x[position], np.random.default_rng(position).random(2), params["w"]


def inputs(rows=3, position=1):
    rng = np.random.default_rng(rows)
    params, tree = {"w": rng.standard_normal((4, 5))}, Tree(1.0, Tree(0.5), Tree(0.25))
    return {"params": params, "x": rng.standard_normal((rows, 4)), "tree": tree, "rng": rng, "position": position}


def on_the_shim(folder, name="descend"):
    """In place of CMake's build, for which nvcc makes kernels that only a GPU can run."""
    renamed = f"-Dlantern_main=lantern_entry_{name}", f"-Dlt=lantern_inline_{name}"
    parts = [build.program((folder / "generated" / f"{name}.cu").read_text(), *renamed), build.binding_objects()[1]]
    parts += [build.libraries_object(), SUPPORT / "liblantern_support.a", build.runtime_library()]
    options = [
        f"-I{folder / 'support' / 'include'}",
        *wheels.include_options(),
        f'-DLANTERN_BLAS="{next(folder.rglob("libscipy_openblas.so"), "")}"',
        "-pthread",
        "-ldl",
    ]
    (folder / "libcuda_shim.so").symlink_to(build.runtime_library())
    options += [f"-Wl,-rpath,{folder}", "-Wl,--gc-sections"]
    command = [
        *lantern.settings.compiler_command(),
        "-std=c++17",
        "entry-points.cpp",
        *parts,
        *options,
        "-o",
        "../shimmed",
    ]
    subprocess.run(command, cwd=folder / "generated", check=True)
    return folder / "shimmed"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return lantern.export(descend, *to_gpu(inputs()).values(), path=tmp_path_factory.mktemp("out"), device="cuda")


@pytest.fixture(scope="module")
def program(built):
    return built if twins.IS_REAL else on_the_shim(built.parents[1])


def run(program, folder, given, **variables):
    lantern.save(folder / "in", given)
    command = [program, folder / "in", folder / "out"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_the_program_gives_what_numpy_gives(program, tmp_path):
    done = run(program, tmp_path, given := inputs(rows=700))
    assert (done.returncode, done.stdout, done.stderr) == (0, "[False False]\n", "")
    result = lantern.diff(descend)(*given.values())
    want = {"params": given["params"], "rng": given["rng"], "result": result}
    got = lantern.load(tmp_path / "out", like=want)
    assert_close(to_gpu(got), want)
    assert got["result"][-1] is got["params"]["w"]


def test_a_check_that_fails_is_one_line(program, tmp_path):
    done = run(program, tmp_path, inputs(position=7))
    assert done.returncode == 1 and "IndexError: index 7 is out of bounds" in done.stderr


def test_the_real_build_says_that_there_is_no_gpu(built, tmp_path):
    done = run(built, tmp_path, inputs(), CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 1 and done.stderr.startswith("descend: Lantern cannot use a GPU")
    assert not (tmp_path / "out").exists()


def test_a_project_for_the_cpu_holds_nothing_of_cuda(tmp_path):
    lantern.export(np.tanh, to_gpu(np.ones(3)), path=tmp_path, build=False)
    assert not [*tmp_path.rglob("*cuda*"), *tmp_path.rglob("*.cu")]


def test_a_global_on_the_gpu_needs_that_device(tmp_path, monkeypatch):
    def shifted(x):
        return x + GLOBALS["shift"]

    monkeypatch.setitem(GLOBALS, "shift", to_gpu(np.ones(3)))
    with pytest.raises(ValueError, match="shifted reads an array that is on a GPU"):
        lantern.export(shifted, 1.0, path=tmp_path, build=False)
    with pytest.raises(ValueError, match="`device` must be 'cpu' or 'cuda', not 'tpu'"):
        lantern.export(shifted, 1.0, path=tmp_path, device="tpu")


def factors(a):
    return np.linalg.solve(a, a[0] ** 2), np.linalg.qr(a)[0]


@pytest.mark.thorough
def test_lapack_runs_on_the_host(tmp_path):
    made = lantern.export(factors, np.eye(3), path=tmp_path / "project", device="cuda", build=twins.IS_REAL)
    program = made if twins.IS_REAL else on_the_shim(made, "factors")
    a = np.random.default_rng(0).normal(size=(40, 40))
    lantern.save(tmp_path / "in", {"a": a})
    subprocess.run([program, tmp_path / "in", tmp_path / "out"], check=True)
    for got, want in zip(lantern.load(tmp_path / "out").values(), factors(a), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-10)
