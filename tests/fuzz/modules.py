"""Generated code is imported from files, since Lantern reads a function's source."""

import importlib.util
import sys


def import_file(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
