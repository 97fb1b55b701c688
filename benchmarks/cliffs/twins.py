"""Builds and calls a program's twin."""

from __future__ import annotations

import ctypes
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.cliffs import FOLDER
from lantern.compiler.codegen.cpp import toolchain

# These keep Python's semantics, which a twin does not owe.
_NOT_FOR_TWINS = ("-fwrapv", "-fno-optimize-sibling-calls")


class _Argument(ctypes.Structure):
    """As in twin.h."""

    _fields_ = [("data", ctypes.c_void_p), ("size", ctypes.c_long), ("shape", ctypes.c_long * 4)]


class Twin:
    """A call gives the parts of the derivative end to end, `size` numbers in all, in the same array each time."""

    def __init__(self, name: str, arguments: Sequence[object], size: int) -> None:
        compiler = [word for word in toolchain.command() if word not in _NOT_FOR_TWINS]
        with tempfile.TemporaryDirectory(prefix="lantern-twin-") as folder:
            library = Path(folder, f"{name}.so")
            subprocess.run([*compiler, FOLDER / f"{name}.cpp", "-o", library], check=True)
            self._function = ctypes.CDLL(str(library)).twin
        self._function.restype = None
        self._arrays = [np.array(each, order="C") for each in arguments]
        assert all(each.dtype in (np.float64, np.int64) for each in self._arrays)
        described = [_Argument(each.ctypes.data, each.size, each.shape) for each in self._arrays]
        self._arguments = (_Argument * len(described))(*described)
        self._out = np.full(size, np.nan)
        self._address = ctypes.c_void_p(self._out.ctypes.data)

    def __call__(self) -> np.ndarray:
        self._function(self._arguments, self._address)
        return self._out
