"""CONTRIBUTING.md names files, commands and code that exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "CONTRIBUTING.md").read_text()
EXCERPTS = re.findall(r"From\s`([^`]+)`:\n\n```py\n(.*?)^```$", PAGE, re.M | re.S)


def test_paths_exist():
    quoted = re.findall(r"`([\w.-]+/[\w./-]*|[\w-]+\.(?:md|toml|py|yml))`", PAGE)
    linked = re.findall(r"\]\(([\w./-]+)", PAGE)
    run = re.findall(r"pytest (tests/\S+)", PAGE)
    assert quoted and linked and run
    assert [path for path in quoted + linked + run if not (ROOT / path).exists()] == []


def test_commands_exist():
    modules = [ROOT / name.replace(".", "/") for name in re.findall(r"python -m ([\w.]+)", PAGE)]
    assert modules and all(path.with_suffix(".py").exists() or (path / "__main__.py").exists() for path in modules)
    targets = set(re.findall(r"\bmake ((?:test|lint)[\w-]*)", PAGE))
    assert targets and targets <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M))


def test_every_excerpt_names_its_file():
    assert len(EXCERPTS) == PAGE.count("```py") > 0


@pytest.mark.parametrize("path, excerpt", EXCERPTS, ids=[path for path, _ in EXCERPTS])
def test_an_excerpt_is_in_its_file(path, excerpt):
    assert excerpt in (ROOT / path).read_text()
