"""`export`: functions as a CMake project that needs no Python. csrc/host is the other half."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from lantern.api.devices import to_device
from lantern.errors import CompileError, hide_compiler_frames
from lantern.exporting import projects
from lantern.exporting.functions import translate
from lantern.hints import require_function

__all__ = ["export"]

Function = Callable[..., Any]
_C_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def export(
    f: Function | Mapping[str, tuple[Function, Sequence[Any]]],
    /,
    *example_args: Any,
    path: str | os.PathLike[str],
    kind: Literal["program", "library"] = "program",
    build: bool = True,
    static_shapes: bool | Collection[str] = False,
    name: str | None = None,
    device: Literal["cpu", "cuda"] = "cpu",
) -> Path:
    """Write `f` as a CMake project in the folder `path`, and build a program or a C library that needs no Python.

    Returns the path of the program or the shared library, or without `build` the folder. `f` is not run, and the
    examples are unchanged. A program reads its arguments from safetensors files, and writes its results to another. A
    library may hold several functions, given as `{name: (f, example_args)}`.

    The examples fix dtypes and numbers of axes; `static_shapes` fixes the sizes too, of all parameters or of those that
    it names. `device` says where the program runs, wherever the examples are.
    """
    if kind not in ("program", "library"):
        raise ValueError(f"`kind` must be 'program' or 'library', not {kind!r}")
    if device not in ("cpu", "cuda"):
        raise ValueError(f"`device` must be 'cpu' or 'cuda', not {device!r}")
    if not isinstance(f, Mapping):
        f = {_name_of(f): (f, example_args)}
    elif kind != "library" or example_args or not f:
        raise ValueError('several functions need `kind="library"`, and each has its examples beside it in the dict')
    name = name or ("model" if kind == "library" else next(iter(f)))
    _check_entries(name, f, kind)
    folder = Path(path).absolute()
    projects.require_room(folder)
    fixed = [static_shapes] if isinstance(static_shapes, str) else static_shapes
    try:
        functions = [
            translate(key, function, to_device(tuple(examples), "cpu"), fixed, device)
            for key, (function, examples) in f.items()
        ]
    except CompileError as error:
        hide_compiler_frames(error)
        raise
    known = {parameter for each in functions for parameter in each.parameters}
    if isinstance(fixed, Collection) and (unknown := sorted(set(fixed) - known)):
        raise ValueError(f"`static_shapes` names {unknown[0]!r}, which is not a parameter that has an example")
    project = projects.Project(folder, name, kind == "library", functions, device)
    project.write()
    return project.build() if build else folder


def _name_of(f: Function) -> str:
    name = getattr(f, "__name__", type(f).__name__.lower())
    return name if _C_NAME.fullmatch(name) else "function"


def _check_entries(name: str, entries: Mapping[str, Any], kind: str) -> None:
    for each in name, *entries:
        if not isinstance(each, str) or not _C_NAME.fullmatch(each):
            raise ValueError(f"{each!r} cannot be a name in C; use ASCII letters, digits and underscores")
    for key, entry in entries.items():
        if not (isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[1], tuple | list)):
            raise TypeError(f"the entry {key!r} must be a function and a tuple of example arguments")
        require_function(entry[0])
        if hasattr(entry[0], "returnType") and hasattr(entry[0], "evalType"):
            raise TypeError(f"{key!r} is a function of Spark's columns; export the function that was given to `udf`")
        if kind == "library" and (key in projects.OWN_FUNCTIONS or f"{key}_files" in entries):
            raise ValueError(f"the name {key!r} clashes with another that the library defines; choose another")
