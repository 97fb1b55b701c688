"""SQL's functions. Each module declares some as it is imported; `lowering.function` says how."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
