"""Every public name has a docstring of its own, and `dir`, `help` and editors find it."""

import ast
import dataclasses
import importlib
import inspect
import pydoc
import subprocess
import sys
from pathlib import Path

import pytest

import lantern
from docs.hooks.reference import PACKAGES, public_methods, public_objects

each_package = pytest.mark.parametrize("package", PACKAGES)


def subpackages_of(package):
    return {name.rpartition(".")[2] for name in PACKAGES if name.rpartition(".")[0] == package}


def names_of(package):
    return {*importlib.import_module(package).__all__, *subpackages_of(package)}


def is_described(name, x):
    """`inspect.getdoc` would fall back on a base class. Dataclasses and named tuples make up a signature."""
    text = x.__doc__ if isinstance(x, property) or inspect.isfunction(x) else vars(x).get("__doc__")
    return bool(text) and not text.startswith(f"{name}(")


@each_package
def test_every_name_has_a_docstring_of_its_own(package):
    found = {package: importlib.import_module(package)} | public_objects(package)
    for name, kind in list(found.items()):
        if inspect.isclass(kind):
            found |= {f"{name}.{method}": x for method, x in public_methods(kind).items()}
    assert [name for name, x in found.items() if not is_described(name, x)] == []


def test_a_docstring_that_nobody_wrote_does_not_count():
    class Layer(lantern.nn.Module):
        def forward(self, x, mask):
            return x

    @dataclasses.dataclass
    class Point:
        x: float
        y: float

    assert not any(is_described(x.__name__, x) for x in (Layer, Layer.forward, Point, lantern.diff(lambda x: x)))


@each_package
def test_dir_has_the_public_names_and_nothing_else(package):
    assert dir(importlib.import_module(package)) == sorted(names_of(package))


@each_package
def test_an_editor_finds_every_name_without_running_anything(package):
    """So a name that `__getattr__` imports late must also be imported under `TYPE_CHECKING`."""
    tree = ast.parse(inspect.getsource(importlib.import_module(package)))
    bound = {node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}
    bound |= {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    assert names_of(package) - bound == set()


def test_type_checkers_may_read_the_annotations():
    assert Path(lantern.__file__).with_name("py.typed").exists()


def test_help_works_without_the_extras(monkeypatch):
    for name in "algorithms", "spark":
        monkeypatch.delitem(sys.modules, f"lantern.{name}", raising=False)
        monkeypatch.delitem(vars(lantern), name, raising=False)
    for name in "sklearn", "pyspark":
        monkeypatch.setitem(sys.modules, name, None)
    assert "value_and_grad" in pydoc.render_doc(lantern)


def test_listing_the_names_imports_nothing_more():
    code = "import sys, lantern; dir(lantern); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"lantern.compiler", "sklearn", "pyspark", *PACKAGES}.intersection(loaded) == {"lantern"}
