"""The back ends, and the choice among them."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lantern import settings
from lantern.compiler.codegen.cache import Toolchain, library_for
from lantern.compiler.codegen.cpp import toolchain as cpp
from lantern.compiler.codegen.llvm import toolchain as llvm

if TYPE_CHECKING:
    from lantern.compiler.codegen.translation import Translation
    from lantern.compiler.ir.nodes import Program


class Binary(NamedTuple):
    entry: int  # the address of the program in this process
    files: tuple[Path, ...]  # in the cache


class Backend(NamedTuple):
    print: Callable[[Program], Translation]
    load: Callable[[str], Binary]  # compiles a source, or finds it in the cache


def chosen_name(requested: str | None) -> str:
    """With neither a compiler nor llvmlite, it is C++, whose error names both remedies."""
    return settings.backend(requested) or ("llvm" if not cpp.compiler_path() and has_llvm() else "cpp")


def has_llvm() -> bool:
    return importlib.util.find_spec("llvmlite") is not None


def toolchain_of(name: str) -> Any:
    """A module with `fingerprint()`, and with `load_entry(*files)` for the files of a `Binary`."""
    return importlib.import_module(f"lantern.compiler.codegen.{name}.toolchain")


def backend(name: str) -> Backend:
    """The printers are imported here, since finding code in the cache needs none."""
    if name == "cuda":
        from lantern.compiler.codegen.cuda.printer import print_cuda

        return Backend(print_cuda, _load_on_gpu)
    if name == "llvm":
        from lantern.compiler.codegen.llvm.printer import print_llvm

        return Backend(print_llvm, partial(_load, llvm))
    from lantern.compiler.codegen.cpp.printer import print_cpp

    return Backend(print_cpp, partial(_load, cpp))


def _load(toolchain: Toolchain, source: str) -> Binary:
    library = library_for(source, toolchain)
    return Binary(toolchain.load_entry(library), (library,))


def _load_on_gpu(source: str) -> Binary:
    from lantern.compiler.codegen.cuda import toolchain

    files = toolchain.build(source)
    return Binary(toolchain.load_entry(*files), files)
