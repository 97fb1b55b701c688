"""The linear models keep scikit-learn's conventions, and the package its own."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn import linear_model, svm
from sklearn.utils.estimator_checks import check_estimator

import lantern
from lantern.algorithms import GLM, LinearRegression, LinearSVC, LogisticRegression, Ridge

HEAVIER = LinearRegression(), GLM(), GLM("poisson", alpha=1), LogisticRegression(), LinearSVC()


@pytest.mark.parametrize(
    "estimator", [Ridge(), *(pytest.param(each, marks=pytest.mark.thorough) for each in HEAVIER)], ids=repr
)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert len(results) > 40
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}


@pytest.mark.parametrize("ours", [LinearRegression, Ridge, LogisticRegression, LinearSVC])
def test_parameters_and_defaults_are_scikit_learns(ours):
    def parameters(cls):
        return [(each.name, each.kind, each.default) for each in inspect.signature(cls).parameters.values()]

    assert parameters(ours) == parameters(getattr(svm if ours is LinearSVC else linear_model, ours.__name__))


def test_every_name_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "algorithms.md").read_text()
    assert [name for name in lantern.algorithms.__all__ if f"`{name}" not in manual] == []


def test_a_missing_scikit_learn_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import lantern; print('imported'); lantern.algorithms"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ran.stdout == "imported\n"
    assert "ImportError: lantern.algorithms needs scikit-learn" in ran.stderr and "lantern-ad[algorithms]" in ran.stderr
