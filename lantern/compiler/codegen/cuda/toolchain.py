"""Compiles a program for a GPU: its kernels with NVRTC, and its host half with the C++ compiler."""

from __future__ import annotations

from pathlib import Path

from lantern.compiler.codegen.cache import library_for
from lantern.compiler.codegen.cpp import toolchain as cpp
from lantern.compiler.codegen.cuda import nvidia, wheels

# Each operation rounds as it does on the CPU, so that branches go the same way. nvcc takes these too.
KERNEL_FLAGS = ("--std=c++17", "--fmad=false")


class _Nvrtc:
    SUFFIX = ".o"

    def __init__(self, architecture: int) -> None:
        self.options = [*KERNEL_FLAGS, f"--gpu-architecture=sm_{architecture}"]

    def fingerprint(self) -> str:
        return repr((self.options, wheels.versions()))

    def compile_library(self, source: str, library: Path) -> None:
        library.write_bytes(nvidia.module().compile(source, self.options))


def compile_kernels(source: str, architecture: int) -> Path:
    """The cubin. This needs neither a GPU nor a driver."""
    return library_for(source, _Nvrtc(architecture))


def fingerprint() -> str:
    return cpp.fingerprint() + _Nvrtc(nvidia.architecture()).fingerprint()


def build(source: str) -> tuple[Path, ...]:
    """The cubin and the host's library, in the cache."""
    return compile_kernels(source, nvidia.architecture()), library_for(source, cpp)


def load_entry(cubin: Path, host: Path) -> int:
    nvidia.module().link(str(host), cubin.read_bytes())
    return cpp.load_entry(host)
