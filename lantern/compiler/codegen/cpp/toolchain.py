"""Runs the C++ compiler."""

from __future__ import annotations

import functools
import platform
import shutil
import subprocess
from pathlib import Path

import lantern._runtime as _runtime
from lantern import settings

PACKAGE_DATA = Path(_runtime.__file__).parent
BLAS_LIBRARY = PACKAGE_DATA / "openblas" / "libscipy_openblas.so"

SUFFIX = ".so"

FLAGS = [
    "-std=c++17",
    "-O3",
    *(["-march=native", "-mprefer-vector-width=512"] if platform.machine() == "x86_64" else ["-mcpu=native"]),
    "-ffp-contract=off",  # round each operation as Python does, so that branches go the same way
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fwrapv",
    "-fopenmp-simd",
    "-fno-optimize-sibling-calls",  # runaway recursion must run out of stack, not spin for ever
    "-fno-exceptions",
    "-fno-plt",
    "-fPIC",
    "-shared",
    "-pipe",
]
_LIBRARIES = ["-nodefaultlibs", "-lm", "-lgcc", "-lc"]  # to read libstdc++ takes a fifth of a small program's time


def compiler_path() -> str | None:
    return shutil.which(settings.compiler_command()[0])


def command() -> list[str]:
    program, *options = settings.compiler_command()
    if (path := compiler_path()) is None:
        raise FileNotFoundError(
            f"Lantern needs a C++ compiler and cannot find {program!r}: install g++ or clang++, set CXX,"
            ' or use the LLVM back end, which `pip install "lantern-ad[llvm]"` adds'
        )
    return [path, *FLAGS, *options]


def fingerprint() -> str:
    """All that decides what a source compiles to, found without running the compiler."""
    compiler = command()
    binary = Path(compiler[0]).resolve().stat()
    return repr((compiler, binary.st_size, binary.st_mtime_ns, _machine_and_headers()))


@functools.cache
def _machine_and_headers() -> list[str]:
    first_processor = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    processor = [line for line in first_processor if line.startswith(("model", "flags", "Features", "CPU part"))]
    return processor + [header.read_text() for header in sorted((PACKAGE_DATA / "include" / "lantern").iterdir())]


def compile_library(source: str, library: Path) -> None:
    arguments = [*command(), f"-I{PACKAGE_DATA / 'include'}", "-x", "c++", "-", *_LIBRARIES, "-o", str(library)]
    done = subprocess.run(arguments, input=source, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise OSError(f"the C++ compiler {arguments[0]} failed while writing {library}:\n{done.stderr[-4000:]}")


def load_entry(library: Path) -> int:
    return _runtime.load_entry(str(library))
