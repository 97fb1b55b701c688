"""The examples in the README and under docs/ do what they say.

A page's `python` blocks run in order, like the cells of a notebook. A `text` block right after one is what it prints,
with `...` for anything. The refusals in docs/errors.md have a format of their own, which that page describes.
"""

from __future__ import annotations

import ast
import doctest
import itertools
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pytest

import lantern
from tests.oracle import assert_same, outcome

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OTHER_PAGES = [ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs" / "reference").glob("*.md"))]
INDEX = ROOT / "docs" / "errors.md"
INTRODUCTION, ENTRIES, OTHER_ERRORS = re.fullmatch(
    r"(.*?)(\n## .*)(\n## Errors at run time.*)", INDEX.read_text(), re.S
).groups()
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?", re.M | re.S)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs pieces of code in one module, each from a file of its own, since Lantern reads the source."""
    module, numbers = ModuleType("example"), itertools.count()
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)

    def run(code):
        path = tmp_path / f"example_{next(numbers)}.py"
        path.write_text(code)
        module.__file__ = str(path)
        exec(compile(code, path, "exec", dont_inherit=True), vars(module))
        return module

    return run


def matches(shown, found):
    return doctest.OutputChecker().check_output(shown, found, doctest.ELLIPSIS)


RUN_ELSEWHERE = {"spark.md", "matrices.md", "queries.md", "cuda.md"}  # by tests/spark and tests/cuda


@pytest.mark.parametrize("page", [page for page in PAGES if page.name not in RUN_ELSEWHERE], ids=lambda page: page.name)
def test_examples_print_what_is_shown(page, run, capsys):
    for code, shown in EXAMPLE.findall(INTRODUCTION + OTHER_ERRORS if page == INDEX else page.read_text()):
        run(code)
        printed = capsys.readouterr().out
        assert not shown or matches(shown, printed), f"{code}\n{printed}"


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_every_public_name_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    assert [name for name in lantern.__all__ if f"lantern.{name}" not in text] == []


class Refusal(NamedTuple):
    message: str
    code: str  # defines `fails` and `works`


def documented_refusals():
    for section in ENTRIES.split("\n### ")[1:]:
        yield Refusal(section.partition("\n")[0], EXAMPLE.search(section)[1])
    for message, fails, works in re.findall(r"^\| (.*) \| `(.*)` \| `(.*)` \|$", ENTRIES, re.M):
        yield Refusal(message, f"def fails(x):\n    return {fails}  # refused\ndef works(x):\n    return {works}\n")


REFUSALS = list(documented_refusals())
each_refusal = pytest.mark.parametrize("refusal", REFUSALS, ids=lambda each: re.sub(r"\W+", "-", each.message)[:60])


@pytest.fixture
def example(refusal, run):
    run(EXAMPLE.search(INTRODUCTION)[1].partition("@lantern.diff")[0])
    return run(refusal.code)


@each_refusal
def test_failing_example(refusal, example):
    with pytest.raises(lantern.CompileError) as caught:
        lantern.diff(example.fails)(example.x)
    error, lines = caught.value, str(caught.value).splitlines()
    assert matches(refusal.message, lines[0]), lines[0]
    assert lines[-1].startswith("To fix it: ")
    marker = re.search(r"# (refused|leads to the refusal)$", refusal.code, re.M)
    line = refusal.code.count("\n", 0, marker.start()) + 1
    assert f'File "{example.__file__}", line {line},' in str(error)
    if marker[1] == "refused":
        assert (error.filename, error.lineno) == (example.__file__, line)


@each_refusal
def test_working_example(example):
    x = example.x.copy()
    with np.errstate(all="ignore"):
        expected = example.works(x)
    assert_same(outcome(lantern.diff(example.works), (example.x,)), (expected, (x,)))


# What words a refusal, and the position of the problem among its arguments.
REFUSERS = {"refuse": 0, "refusal": 0, "CompileError": 0, "Lost": 0, "LostForm": 0, "Unsupported": 1, "move_to_heap": 0}
# Only a dict can fail to move to the heap, so these, which are said of lists, never reach the user.
NEVER_SHOWN = {"changes its length at run time", "is changed at a position that is computed at run time"}


def wordings(path):
    """The line of each refusal in a file, and the fixed parts of its message."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    assignments = sorted((node for node in nodes if isinstance(node, ast.Assign)), key=lambda node: -node.lineno)
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
        if name not in REFUSERS or not call.args:
            continue
        problem = call.args[REFUSERS[name]]
        if isinstance(problem, ast.Name):
            earlier = (each for each in assignments if each.lineno < call.lineno)
            problem = next((each.value for each in earlier if ast.unparse(each.targets[0]) == problem.id), problem)
        parts = problem.values if isinstance(problem, ast.JoinedStr) else [problem]
        yield call.lineno, [part.value for part in parts if isinstance(part, ast.Constant)]


def test_every_refusal_is_in_the_index():
    messages = [each.message for each in REFUSALS] + ENTRIES.partition("## Rare refusals")[2].splitlines()
    package = Path(lantern.__file__).parent
    missing = [
        f"{path.relative_to(package)}:{line}: {'...'.join(parts)}"
        for path in sorted(package.rglob("*.py"))
        for line, parts in wordings(path)
        if NEVER_SHOWN.isdisjoint(parts)
        and not any(re.search(".*".join(map(re.escape, parts)), message) for message in messages)
    ]
    assert not missing, "\n".join(missing)
