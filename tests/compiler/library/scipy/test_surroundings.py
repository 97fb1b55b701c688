"""SciPy's functions beside the rest of Lantern: imports, stored plans, exports and the manual."""

import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, linalg, optimize, stats

import lantern
from lantern.compiler import library
from lantern.compiler.stage import rules

HERE = Path(__file__).parent
MODULES = "linalg", "special", "signal", "spatial.distance", "optimize", "integrate", "interpolate", "ndimage", "sparse"
MODULES += ("sparse.csgraph", "sparse.linalg")


def known():
    library.register()
    modules = [importlib.import_module(f"scipy.{name}") for name in MODULES]
    return [(name, x) for module in modules for name in module.__all__ if rules.find(x := vars(module).get(name))]


def test_every_known_name_is_documented_and_tested():
    manual = "".join((HERE.parents[3] / "docs" / page).read_text() for page in ("scipy.md", "sparse.md"))
    tests = "".join(path.read_text() for path in [*HERE.rglob("*.py"), HERE.parent / "numpy_table" / "special.py"])
    tested = {id(x) for name, x in known() if re.search(rf"\b{name}\(|special\.{name}\b", tests)} | {id(np.sinc)}
    assert [name for name, x in known() if f"`{name}`" not in manual or id(x) not in tested] == []


def test_parameters_have_scipys_names_places_and_defaults():
    """Otherwise an argument that Lantern does not know could be taken for another, instead of being refused."""

    def positional(function):
        found = inspect.signature(function).parameters.values()
        return [(each.name, each.default) for each in found if each.kind < each.VAR_POSITIONAL]

    for name, theirs in known():
        if inspect.isfunction(theirs):
            ours = positional(rules.find(theirs).implementation)
            assert ours == positional(theirs)[: len(ours)], name


IMPORTS = """
import sys, numpy as np, scipy.linalg, lantern
before = {name for name in sys.modules if name.startswith("scipy")}
lantern.source(lambda a: scipy.linalg.inv(a), np.eye(2), stage="staged")
assert before == {name for name in sys.modules if name.startswith("scipy")}
lantern.source(lambda x: scipy.stats.norm.cdf(x), 0.5, stage="staged")
"""


def test_modules_are_imported_only_when_the_program_reaches_them(tmp_path):
    (path := tmp_path / "imports.py").write_text(IMPORTS)
    subprocess.run([sys.executable, path], check=True)


STORED = """
import scipy.integrate, scipy.linalg, scipy.stats
from scipy.stats import {name} as d
prior = scipy.stats.{frozen}
def f(x):
    solution = scipy.integrate.solve_ivp(lambda t, y: -y, (0, 1), x, t_eval=[1])
    root = scipy.linalg.sqrtm(np.diag(x))
    return np.round(d.cdf(x) + prior.pdf(x) + scipy.stats.expon.sf(x) + root[0] + solution.y[:, 0], 9)
"""


@pytest.mark.warm
@pytest.mark.parametrize("other", [None, pytest.param("logistic", marks=pytest.mark.thorough)])
def test_plans_are_stored_and_know_their_distributions(programs, other):
    programs.run(STORED.format(name="norm", frozen="norm(1, 2)"))
    programs.run(STORED.format(name="norm", frozen="norm(1, 2)"))
    assert programs.staged == 0
    for name, frozen in [(other, "norm(1, 2)"), ("norm", f"{other}(1, 2)"), ("norm", "norm(1, 3)")] if other else []:
        programs.run(STORED.format(name=name, frozen=frozen))


def exportable(a):
    root = optimize.brentq(lambda x: stats.norm.cdf(x) - a[0, 0] / 2, -3, 3)
    return integrate.solve_ivp(lambda t, y: -root * y, (0, 1), linalg.solve_triangular(a, a[0])).y


def test_what_is_compiled_is_exported_and_the_rest_is_refused(tmp_path):
    lantern.export(exportable, np.eye(2), path=tmp_path / "out", build=False)
    with pytest.raises(lantern.CompileError, match="`sqrtm` is computed by"):
        lantern.export(lambda a: linalg.sqrtm(a), np.eye(2), path=tmp_path / "root")
    with pytest.raises(lantern.CompileError, match="cannot hold this OdeResult"):
        lantern.export(lambda a: integrate.solve_ivp(lambda t, y: y, (0, 1), a), np.ones(2), path=tmp_path / "whole")
