"""Imports ONNX models as modules."""

from __future__ import annotations

import os

from lantern.compiler.stage.rules import declare as _declare
from lantern.nn import Module

__all__ = ["load"]

_declare(package=__name__, compiled=True)


def load(path: str | os.PathLike[str]) -> Module:
    """Read an ONNX file as an `nn.Module`, which can be run, trained and saved. It needs the `onnx` extra.

    The module takes the graph's inputs in order or by name, and returns its output, or a tuple of them. Its parameters
    are in the dict `weights`, and its buffers in `untrained`. It starts in the mode that it was exported in. A
    `ValueError` names whatever is damaged or not supported.
    """
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        raise ImportError('lantern.onnx.load needs the extra `onnx`: pip install "lantern-ad[onnx]"') from error
    from lantern.onnx.assembly import assemble
    from lantern.onnx.translation import translate

    try:
        return assemble(translate(os.fspath(path)))
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from error.__cause__


def __dir__() -> list[str]:
    return __all__
