"""The lists of supported names that are written by hand agree with the code.

NumPy's and Spark SQL's are generated, and tests/onnx holds ONNX's. tests/compiler/library/scipy checks that most of
SciPy's known names are on its pages; these tests cover the rest, and the other direction.
"""

import builtins
import importlib
import re
from pathlib import Path

import pytest
import scipy.stats
from scipy.spatial.transform import Rotation

from lantern.compiler import library
from lantern.compiler.library.scipy.stats.families import FAMILIES
from lantern.compiler.stage import rules
from lantern.keras.layers import LAYERS

DOCS = Path(__file__).parents[1] / "docs"


def section(page, heading):
    """With its subsections."""
    return re.search(rf"^## [^\n]*{re.escape(heading)}.*?(?=^## |\Z)", (DOCS / page).read_text(), re.M | re.S)[0]


def rows(text):
    return [[cell.strip() for cell in row.split(" |")] for row in re.findall(r"^\| (.*)", text, re.M)]


def quoted(text):
    return set(re.findall(r"`(\w+)`", text))


def known_and_unknown(module):
    """Of its public functions and classes."""
    library.register()
    names = [name for name in getattr(module, "__all__", dir(module)) if name[0] != "_"]
    found = {name: rules.find(x) for name in names if callable(x := vars(module).get(name))}
    return {name for name in found if found[name]}, {name for name in found if not found[name]}


def test_builtins():
    supported, refused = next(
        row[1:3] for row in rows(section("language.md", "Supported Python")) if row[0] == "Builtins"
    )
    known, unknown = known_and_unknown(builtins)
    computed = {name for name in known if rules.find(getattr(builtins, name)).implementation}
    assert quoted(supported) <= known and quoted(refused) <= unknown
    assert computed - quoted(supported) <= {"slice", "super"}  # which the page counts as syntax


@pytest.mark.parametrize("name", ["bisect", "cmath", "heapq", "itertools", "math", "random"])
def test_modules_that_are_supported_with_exceptions(name):
    text = next(row[1] for row in rows(section("language.md", "Supported Python")) if name in quoted(row[0]))
    known, unknown = known_and_unknown(importlib.import_module(name))
    exceptions = quoted(re.search(r"All([^.]*)", text)[1])
    assert set(filter(str.islower, unknown)) <= exceptions and not exceptions & known


@pytest.mark.parametrize("name", ["contextlib", "copy", "dataclasses", "datetime", "functools", "logging", "time"])
def test_modules_that_are_supported_in_part(name):
    text = next(row[1] for row in rows(section("language.md", "Supported Python")) if name in quoted(row[0]))
    known, unknown = known_and_unknown(importlib.import_module(name))
    decorators = {"contextmanager", "cached_property"}  # they run outside compiled code, which takes what they make
    assert known <= quoted(text) and unknown & quoted(text) <= decorators


# With what its section names in order to refuse it, or as something that is made outside compiled code.
SCIPY = {
    "fft": "",
    "fftpack": "rfft irfft rfftfreq next_fast_len",  # it shares a section with scipy.fft
    "integrate": "",
    "interpolate": "Akima1DInterpolator CubicHermiteSpline PchipInterpolator PPoly",
    "linalg": "LinAlgError",
    "ndimage": "",
    "optimize": "",
    "signal": "",
    "spatial.distance": "",
    "special": "",
}


@pytest.mark.parametrize("name", SCIPY)
def test_modules_of_scipy(name):
    known, unknown = known_and_unknown(importlib.import_module(f"scipy.{name}"))
    listed = quoted(section("scipy.md", f"`scipy.{name.removesuffix('pack')}`"))
    assert known <= quoted((DOCS / "scipy.md").read_text())
    assert unknown & listed <= set(SCIPY[name].split())


def test_distributions():
    listed = {name for row in rows(section("scipy.md", "`scipy.stats`")) for name in quoted(row[0])}
    known = {name for name, x in vars(scipy.stats).items() if type(x) in FAMILIES}
    assert listed & set(scipy.stats.__all__) == known | {"multivariate_normal"}


def test_rotations():
    library.register()
    methods = {name for name in dir(Rotation) if name[0] != "_" and callable(getattr(Rotation, name))}
    listed = {name for row in rows(section("scipy.md", "`scipy.spatial.transform`")) for name in quoted(row[1])}
    assert listed & methods == {name for name in methods if rules.find(getattr(Rotation, name))}


def test_layers_of_keras():
    """The page abbreviates a family, as in "`Conv1D` to `3D`", so the numbers of axes are left out."""

    def families(names):
        return {re.sub(r"\dD", "", name) for name in names if name[0].isupper()}

    assert families(quoted("".join(row[1] for row in rows(section("keras.md", "What is supported"))))) == families(
        LAYERS
    )
