"""Writes the CMake project of exported functions, and builds it."""

from __future__ import annotations

import shlex
import shutil
import subprocess
import tempfile
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lantern import settings
from lantern.compiler.codegen.cpp import toolchain
from lantern.exporting.functions import Translated

SUPPORT = toolchain.PACKAGE_DATA / "support"
OWN_FUNCTIONS = ("error", "set_num_threads")  # of every library

_TEMPLATES = Path(__file__).parent / "templates"
_FOLDERS = ("bin", "generated", "include", "lib", "support")
_MARK = "# Written by lantern.export"
# What in the support code is for only one family of kernels.
_FAMILIES = {
    "network": ("attention.cpp", "convolution.cpp", "network_kernels.cpp", "normalization.cpp", "pooling.cpp"),
    "fourier": ("fourier.cpp", "pocketfft"),
    "lapack": ("lapack.cpp", "lapack_*.h"),
    "search": ("extremes.cpp", "marks.cpp", "search_kernels.cpp", "sorting.cpp"),
    "sparse": ("sparse_*",),
}
_BORROWED_FAMILIES = ("fourier", "lapack")  # whose makers the README credits
_OPENBLAS = "lib/openblas"
_CHOSEN_BY_CMAKE = ("-std=", "-m", "-fPIC", "-shared", "-pipe")


def require_room(folder: Path) -> None:
    """An earlier export is replaced, and nothing else is."""
    script = folder / "CMakeLists.txt"
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"cannot export to {folder}: it is not a folder")
    if not (script.is_file() and script.read_bytes().startswith(_MARK.encode())):
        for name in script.name, "README.md", *_FOLDERS:
            if (folder / name).exists():
                raise FileExistsError(f"cannot export to {folder}: it has a {name} that no export wrote")


def _unused_files(on_gpu: bool, spare_kernels: list[str], folder: str, names: list[str]) -> set[str]:
    """The GPU's routines have the same file names as the CPU's kernels."""
    own = ["module.cpp"] if Path(folder).name == "cuda" else spare_kernels
    return shutil.ignore_patterns("*.a", *own, *[] if on_gpu else ["cuda"])(folder, names)


@dataclass
class Project:
    folder: Path
    name: str
    is_library: bool
    functions: list[Translated]
    device: str

    @property
    def product(self) -> Path:
        return self.folder / (f"lib/lib{self.name}.so" if self.is_library else f"bin/{self.name}")

    def write(self) -> None:
        flags = [flag for flag in toolchain.FLAGS if not flag.startswith(_CHOSEN_BY_CMAKE)]
        names = " ".join(each.name for each in self.functions)
        kind = "library" if self.is_library else "program"
        used = [family for family in _FAMILIES if any(family in each.families for each in self.functions)]
        left_out, on_gpu = [family for family in _FAMILIES if family not in used], self.device == "cuda"
        choices = {"KIND": kind, "DEVICE": self.device, "FUNCTIONS": names, "FAMILIES": " ".join(used)}
        self._put("CMakeLists.txt", self._filled("CMakeLists.txt", **choices, FLAGS=" ".join(flags)))
        self.product.unlink(missing_ok=True)
        for name in "generated", "support", _OPENBLAS:
            shutil.rmtree(self.folder / name, ignore_errors=True)
        unused = partial(_unused_files, on_gpu, [name for family in left_out for name in _FAMILIES[family]])
        for source, target in (SUPPORT, "support"), (toolchain.PACKAGE_DATA / "include", "support/include"):
            shutil.copytree(source, self.folder / target, ignore=unused, copy_function=shutil.copyfile)
        if "lapack" in used:
            shutil.copytree(toolchain.BLAS_LIBRARY.parent, self.folder / _OPENBLAS, copy_function=shutil.copyfile)
        if on_gpu:
            self._put("support/cuda.cmake", self._cuda_script())
        for function in self.functions:
            self._put(f"generated/{function.name}.{'cu' if on_gpu else 'cpp'}", function.source)
            (self.folder / "generated" / f"{function.name}.plan").write_bytes(function.plan)
        gpu, functions = self._filled("gpu.cpp") if on_gpu else "", self._each("entry.cpp")
        entries = self._filled("entries.cpp", GPU=gpu, FUNCTIONS=functions, INTERFACE=self._interface())
        stand_ins = "".join(self._filled("no_kernels.cpp", FAMILY=family) for family in left_out)
        self._put("generated/entry-points.cpp", entries + stand_ins)
        if self.is_library:
            types = (SUPPORT / "host" / "types.h").read_text()
            header = self._filled("library.h", TYPES=types, FUNCTIONS=self._each("function.h"))
            self._put(f"include/{self.name}.h", header)
        use, needs = self._filled(f"{kind}.md"), self._filled("gpu.md") if on_gpu else ""
        readme = self._filled("README.md", GPU=needs, USE=use, FUNCTIONS=self._each("function.md"))
        credits = "".join(self._filled(f"{each}.md") for each in used if each in _BORROWED_FAMILIES)
        self._put("README.md", readme + credits)

    def _cuda_script(self) -> str:
        from lantern.compiler.codegen.cuda.toolchain import KERNEL_FLAGS
        from lantern.compiler.codegen.cuda.wheels import GPU_LIBRARIES

        return self._filled("cuda.cmake", LIBRARIES=" ".join(GPU_LIBRARIES), FLAGS=" ".join(KERNEL_FLAGS))

    def _interface(self) -> str:
        if self.is_library:
            return self._filled("library.cpp", FUNCTIONS=self._each("function.cpp"))
        return self._each("main.cpp")

    def _each(self, template: str) -> str:
        outputs = " ".join(dict.fromkeys(name for function in self.functions for name in function.outputs))

        def filled(function: Translated) -> str:
            usage = textwrap.indent(function.usage, "    ").replace("*/", "* /").replace("/*", "/ *")
            device = "lantern_gpu" if self.device == "cuda" else "nullptr"
            return self._filled(template, FUNCTION=function.name, USAGE=usage, DEVICE=device, OUTPUTS=outputs)

        return "\n".join(map(filled, self.functions))

    def _filled(self, template: str, **values: str) -> str:
        """In a template, every other piece between at signs is the name of a value."""
        pieces = (_TEMPLATES / f"{template}.in").read_text().split("@")
        values["NAME"] = self.name
        return "".join(values[piece].rstrip("\n") if n % 2 else piece for n, piece in enumerate(pieces))

    def _put(self, name: str, contents: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(contents, encoding="utf-8", errors="replace")

    def build(self) -> Path:
        """CMake works in a temporary folder, so that the project holds no absolute path and can be moved."""
        if shutil.which("cmake") is None:
            raise FileNotFoundError(f"the project is in {self.folder}, but building it needs `cmake`: install it")
        compiler, options = toolchain.command()[0], settings.compiler_command()[1:]
        chosen = [f"-DCMAKE_CXX_COMPILER={compiler}", f"-DLANTERN_FLAGS={shlex.join(options)}"]
        if self.device == "cuda":
            from lantern.compiler.codegen.cuda import wheels

            chosen.append(f"-DCMAKE_PREFIX_PATH={';'.join(str(folder.parent) for folder in wheels.folders('lib'))}")
        with tempfile.TemporaryDirectory(prefix="lantern-export-") as work:
            # The package's own build of the support code may not suit this compiler's standard library.
            for support in SUPPORT / "liblantern_support.a", "":
                configure = ["-S", str(self.folder), "-B", work, *chosen, f"-DLANTERN_SUPPORT={support}"]
                install = ["--install", work, "--prefix", str(self.folder)]
                if not (complaint := _cmake([configure, ["--build", work], install])):
                    return self.product
        raise OSError(f"the project in {self.folder} failed to build:\n{complaint[-4000:]}")


def _cmake(commands: Iterable[list[str]]) -> str:
    """What the first that fails has to say, or nothing."""
    for arguments in commands:
        done = subprocess.run(["cmake", *arguments], capture_output=True, text=True, errors="replace")
        if done.returncode:
            return done.stdout + done.stderr or f"cmake ended with status {done.returncode}"
    return ""
