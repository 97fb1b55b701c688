"""Imports Keras models as modules."""

from __future__ import annotations

import os

from lantern.compiler.stage.rules import declare as _declare
from lantern.nn import Module

__all__ = ["load"]

_declare(package=__name__, compiled=True)


def load(path: str | os.PathLike[str]) -> Module:
    """Read the Sequential or Functional model in a `.keras` or `.h5` file as an `nn.Module`.

    It needs the `keras` extra, but not Keras, and no code from the file runs. The module keeps Keras's layouts of
    inputs and weights, has its layers in the dict `layers`, and starts in eval mode. A `ValueError` names whatever is
    damaged or not supported.
    """
    try:
        import h5py  # noqa: F401
    except ImportError as error:
        raise ImportError('lantern.keras.load needs the extra `keras`: pip install "lantern-ad[keras]"') from error
    from lantern.keras.assembly import assemble
    from lantern.keras.files import opened

    try:
        with opened(os.fspath(path)) as saved:
            return assemble(saved).eval()
    except RecursionError:
        raise ValueError(f"cannot load {os.fspath(path)}: it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from error.__cause__


def __dir__() -> list[str]:
    return __all__
