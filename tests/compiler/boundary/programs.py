"""Runs programs as if each were in a new process: their classes, functions and versions are all made anew."""

import sys
import textwrap
import types

import numpy as np

import lantern
from lantern.api import versions

HEADER = """\
import abc, collections, dataclasses, enum, functools, math, re, sys, typing
import numpy as np
import lantern
x = np.arange(1.0, 4.0)
"""


class Programs:
    def __init__(self, folder, patch):
        self.folder, self.patch, self.cache = folder, patch, folder / "cache"
        self.runs = self.staged = 0
        patch.setenv("LANTERN_CACHE_DIR", str(self.cache))
        build = versions.build

        def counted(*arguments):
            self.staged += 1
            return build(*arguments)

        patch.setattr(versions, "build", counted)

    def load(self, text, name="program"):
        """Each is in a file of another name. `staged` then counts from zero."""
        self.runs, self.staged = self.runs + 1, 0
        (file := self.folder / f"{name}_{self.runs}.py").write_text(text := HEADER + textwrap.dedent(text))
        module = types.ModuleType(name)
        module.__file__ = str(file)
        self.patch.setitem(sys.modules, name, module)
        exec(compile(text, str(file), "exec"), vars(module))
        return module

    def run(self, text):
        """What the program's `f` does, once that has been compared with what Python does."""
        expected = outcome(self.load(text), lambda f: f)
        found = outcome(self.load(text), lantern.diff)
        assert found == expected
        return found

    def plans(self):
        return sorted(self.cache.glob("*.plan"))


def outcome(module, decorate):
    arguments = getattr(module, "arguments", (module.x,))
    try:
        return repr((decorate(module.f)(*arguments), getattr(module, "changed", None)))
    except lantern.CompileError:
        raise
    except Exception as error:
        return type(error).__name__


def close(a, b):
    np.testing.assert_allclose(a, b, rtol=1e-12)
