"""Calls the gradients in handwritten.cpp. Unlike the other tools, they reuse their result buffers."""

from __future__ import annotations

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.workloads.calls import Calls, Run, run_each
from models.trees import Tree

SOURCE = Path(__file__).with_suffix(".cpp")
FLAGS = ["-O3", "-march=native", "-mprefer-vector-width=512", "-ffast-math", "-fPIC"]


def _flat_tree(tree: Tree) -> tuple[np.ndarray, int]:
    """A row of label, word and children for each node, and the root's row."""
    rows = []

    def visit(node: Tree | None) -> int:
        if node is None:
            return -1
        rows.append((node.label, node.word, visit(node.left), visit(node.right)))
        return len(rows) - 1

    root = visit(tree)
    return np.array(rows, dtype=np.int32), root


# From a workload's arguments after the first, to those of its C++ function after the gradient.
ARGUMENTS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "oscillator": lambda dt, end: (dt, end),
    "soft_dtw": lambda b: (b, len(b)),
    "heat": lambda start, steps: (start, len(start), steps),
    "treelstm": lambda words, tree: (words, *_flat_tree(tree)),
    "char_lstm": lambda text: (text, len(text)),
}


def _load() -> ctypes.CDLL:
    # Linked apart, since linking with -ffast-math would change how the whole process treats subnormal numbers.
    with tempfile.TemporaryDirectory() as folder:
        code, library = Path(folder, "code.o"), Path(folder, "library.so")
        subprocess.run(["g++", *FLAGS, "-c", str(SOURCE), "-o", str(code)], check=True)
        subprocess.run(["g++", "-shared", code, "-o", library, "-lmvec", "-lm"], check=True)
        return ctypes.CDLL(str(library))


def _raw(x: Any) -> Any:
    if isinstance(x, dict):
        return (ctypes.c_void_p * len(x))(*(array.ctypes.data for array in x.values()))
    if isinstance(x, np.ndarray):
        return x.ctypes.data_as(ctypes.c_void_p)
    return ctypes.c_double(x) if isinstance(x, float) else ctypes.c_long(x)


def prepare(name: str, calls: Calls) -> Run:
    """The caller keeps `calls` alive."""
    function, first = getattr(_load(), name), calls[0][0]
    function.restype = ctypes.c_double
    gradient = {key: np.zeros_like(x) for key, x in first.items()} if isinstance(first, dict) else np.zeros_like(first)
    raw_calls = [tuple(map(_raw, (first, gradient, *ARGUMENTS[name](*rest)))) for _, *rest in calls]
    return run_each(lambda *arguments: (function(*arguments), gradient), raw_calls)
