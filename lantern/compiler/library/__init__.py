"""What Python's builtins, `math` and NumPy do in compiled code. `stage.rules.declare` explains how to add to it."""

import importlib
import pkgutil

from lantern.compiler.stage import rules


def register() -> None:
    """Each module declares its functions as it is imported. Some wait for the program to import their namesake."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        path = module.name.removeprefix(f"{__name__}.")
        if path.startswith(("scipy.", "modules.")) or path in ("numpy.fft", "numpy.polynomial", "numpy.testing"):
            rules.import_after(module.name, ".".join(path.split(".")[:2]).removeprefix("modules."))
        else:
            importlib.import_module(module.name)
