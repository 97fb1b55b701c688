"""Whatever a program reads, staging compiles it or refuses it, and never fails in another way."""

import contextlib
import importlib
import warnings

import pytest

import lantern

PACKAGES = {
    "numpy": "numpy numpy.random numpy.fft numpy.ma numpy.polynomial numpy.dtypes numpy.typing",
    "scipy": "scipy.stats scipy.special scipy.linalg scipy.linalg.blas scipy.sparse scipy.constants scipy.optimize",
    "standard": "builtins collections dataclasses datetime decimal enum fractions functools http io itertools logging"
    " operator os pathlib random re string sys threading types typing",
}


def one_of_each_kind(modules):
    """The objects that they export, and an instance of each class that needs no arguments and has no effects."""
    found = {}
    for module in map(importlib.import_module, modules.split()):
        for name in (name for name in dir(module) if not name.startswith("_")):
            x = getattr(module, name)
            found.setdefault(type(x).__base__ if module.__name__ == "scipy.stats" else type(x), (name, x))
            if isinstance(x, type) and module.__name__ in ("builtins", "collections", "decimal", "fractions", "numpy"):
                with contextlib.suppress(Exception):
                    found.setdefault(type(x()), (name, x()))
    return found.values()


USES = [
    lambda x: x,
    lambda x: x(1.0),
    lambda x: x[0],
    lambda x: x.name,
    lambda x: 2.0 * x,
    lambda x: 1 if x else 0,
    lambda x: list(x),
    lambda x: len({x}),
]


@pytest.mark.parametrize("package", PACKAGES)
def test_no_object_causes_an_internal_error(package):
    failures = []
    with warnings.catch_warnings(action="ignore"):
        for name, x in one_of_each_kind(PACKAGES[package]):
            for position, use in enumerate(USES):
                try:
                    lantern.source(use, x, stage="staged")
                except lantern.CompileError:
                    pass
                except Exception as error:
                    failures.append(f"{name}, a {type(x).__name__}, in use {position}: {error!r}")
    assert not failures, "\n".join(failures)
