"""NVIDIA's real libraries and compiler, none of which needs a GPU for this."""

import os
import subprocess
import sys
from importlib import metadata
from unittest import mock

import numpy as np
import pytest

import lantern
from lantern import settings
from lantern.api import plan_cache, versions
from lantern.compiler.codegen.cuda import binding, nvidia, toolchain, wheels
from lantern.compiler.codegen.cuda.toolchain import build as build_in_halves
from lantern.compiler.codegen.cuda.toolchain import load_entry as load_in_halves
from tests.cuda import twins
from tests.cuda.shim import build

ELF_MACHINE_CUDA = 190
KERNEL = 'extern "C" __global__ void scale(double* x) { x[0] = x[0] * x[1] + x[2]; }'

WITHOUT_A_GPU = """
import numpy as np, cupy, lantern
from lantern import arrays
from lantern.compiler.codegen.cuda import nvidia

nvidia.module()
print(*sorted({line.rpartition("/")[2].strip() for line in open("/proc/self/maps") if "/nvidia/" in line}))
x = nvidia.array_over(cupy, 0, None, 4096, 48, 40, np.dtype("f8"), (2, 3), (-24, -8))
assert arrays.is_on_gpu(x) and arrays.byte_bounds(x) == (4096, 4144) and arrays.is_writeable(x)
assert arrays.address(arrays.view_at(x, 4104, (8,), np.dtype("u1"), (1,))) == 4104
for attempt in lambda: lantern.diff(np.tanh)(x), lambda: lantern.to_device(np.ones(3), "cuda"), nvidia.gpu:
    try:
        attempt()
    except RuntimeError as error:
        print(error)
"""

ON_THE_CPU = """
import sys, numpy as np, lantern

lantern.to_device(lantern.grad(np.sum)(np.ones(3)), "cpu")
lantern.optim.SGD(lantern.nn.Linear(2, 2), 0.1), lantern.export, lantern.save
tools = [f"lantern.compiler.codegen.cuda.{name}" for name in ("binding", "nvidia", "toolchain", "wheels")]
print([name for name in ("cupy", "nvidia", *tools) if name in sys.modules])
"""


def output_of(program, **variables):
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_the_module_links_against_the_real_libraries_and_says_that_there_is_no_gpu():
    build.binding_objects()
    loaded, *errors = output_of(WITHOUT_A_GPU, CUDA_VISIBLE_DEVICES="", **build.quick_and_strict_compiler())
    assert {wheels.NVRTC, *wheels.GPU_LIBRARIES} <= set(loaded.split())
    assert [error.partition(" (")[0] for error in errors] == [
        "Lantern cannot use a GPU: it needs one of NVIDIA's, and a driver for CUDA 13"
    ] * 3


def test_the_cpu_needs_none_of_it():
    assert output_of(ON_THE_CPU) == ["[]"]


def test_nvrtc_makes_a_cubin_once_for_each_architecture(monkeypatch):
    cubin, other = toolchain.compile_kernels(KERNEL, 90), toolchain.compile_kernels(KERNEL, 80)
    contents = cubin.read_bytes()
    assert contents[:4] == b"\x7fELF" and contents[18] == ELF_MACHINE_CUDA
    assert b"-arch sm_90" in contents and b"-fmad false" in contents and b"-arch sm_80" in other.read_bytes()
    monkeypatch.setattr(nvidia, "module", None)
    assert toolchain.compile_kernels(KERNEL, 90) == cubin


def test_a_complaint_of_nvrtc_is_shown():
    with pytest.raises(RuntimeError, match=r'NVRTC failed(.|\n)*"y" is undefined'):
        toolchain.compile_kernels(KERNEL.replace("x[2]", "y"), 90)


@twins.only_on_the_shim
def test_kernels_that_are_compiled_apart_are_found_by_name(monkeypatch, tmp_path):
    def compile_kernels(source, architecture):
        toolchain_compile(source, architecture)
        (tmp_path / "cubin").write_bytes(bytes(build.program(source, "-D__CUDACC_RTC__")))
        return tmp_path / "cubin"

    def f(x):
        return np.where(x > 0, np.inf, np.nan), np.sum(x * x)

    toolchain_compile = toolchain.compile_kernels
    monkeypatch.setattr(toolchain, "compile_kernels", compile_kernels)
    monkeypatch.setattr(toolchain, "build", build_in_halves)
    monkeypatch.setattr(toolchain, "load_entry", load_in_halves)
    twins.assert_twins(f, np.linspace(-1, 1, 3000), oracle=f)


@pytest.mark.warm
def test_a_plan_fits_only_its_device_precision_and_flags(monkeypatch, tmp_path):
    weights = np.arange(3.0)

    def f(x, i):
        return (x * weights)[i:], x[i]

    def stagings(x):
        with mock.patch.object(versions, "build", wraps=versions.build) as build:
            result, _ = (compiled := lantern.diff(f))(x, 1)
            assert type(result) is type(x) and twins.to_cpu(result).tolist() == [1, 2]
            with pytest.raises(IndexError):
                compiled(x, 3)
        return build.call_count

    monkeypatch.setattr(plan_cache, "_installation", lambda: (str(tmp_path), os.getpid()))  # no earlier run's plan
    on_gpu = twins.to_gpu(on_cpu := np.ones(3))
    assert [stagings(x) for x in (on_gpu, on_cpu, on_gpu, on_cpu)] == [1, 1, 0, 0]
    with mock.patch.dict(settings.gpu, precision="tf32"):
        assert stagings(on_gpu) == 1
    monkeypatch.setattr(toolchain, "KERNEL_FLAGS", (*toolchain.KERNEL_FLAGS, "-DANOTHER"))
    assert [stagings(on_gpu), stagings(on_gpu)] == [1, 0]


def test_a_missing_wheel_names_the_extra(monkeypatch):
    def find(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "distribution", find)
    wheels.distribution.cache_clear()
    with pytest.raises(ModuleNotFoundError, match=r'needs nvidia-cuda-runtime, which `pip install "lantern-ad\[cuda'):
        binding.compile_objects()


def test_missing_cupy_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ModuleNotFoundError, match=r'needs CuPy, which `pip install "lantern-ad\[cuda'):
        lantern.to_device(np.ones(3), "cuda")


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(FileNotFoundError, match="needs a C.. compiler to use a GPU and cannot find 'no-such-compiler'"):
        binding.compile_objects()
