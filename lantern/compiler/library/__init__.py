"""What Python's builtins, `math` and NumPy do in compiled code. `stage.rules.declare` explains how to add to it."""

import importlib
import sys
from functools import partial
from pathlib import Path

from lantern.compiler.stage import rules

_IMPORTED_APART = ["numpy.fft", "numpy.polynomial", "numpy.random", "numpy.testing"]
_IMPORTED_APART += ["scipy.sparse.csgraph", "scipy.sparse.linalg"]


def register(package: str = __name__) -> None:
    """Each module declares its functions as it is imported. Some wait for the program to import their namesake."""
    for path in sorted(Path(sys.modules[package].__path__[0]).iterdir()):
        if path.name.startswith("_") or not (path.suffix == ".py" or (path / "__init__.py").exists()):
            continue
        module = f"{package}.{path.stem}"
        name = module.removeprefix(f"{__name__}.")
        if package in (f"{__name__}.scipy", f"{__name__}.modules") or name in _IMPORTED_APART:
            rules.declare_after(name.removeprefix("modules."), partial(_import, module))
        else:
            _import(module)


def _import(module: str) -> None:
    if hasattr(importlib.import_module(module), "__path__"):
        register(module)
