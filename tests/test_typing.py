"""What an editor sees of a decorated function."""

import re
import subprocess
import sys
from pathlib import Path

PROGRAM = """
from typing import assert_type

import lantern

@lantern.diff
def plain(x: float) -> float: return x
@lantern.diff(argnums=0)
def with_options(x: float) -> float: return x
@lantern.checkpoint
def recomputed(x: float) -> float: return x
@lantern.custom_jvp
def forward(x: float) -> float: return x
@lantern.custom_vjp
def reverse(x: float) -> float: return x
class Model:
    @lantern.diff
    def method(self, x: float) -> float: return x
"""
FUNCTIONS = ["plain", "with_options", "recomputed", "forward", "reverse", "Model().method"]


def test_decorators_keep_the_signature(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1])
    calls = "".join(f"assert_type({name}(1.0), float); {name}('text')\n" for name in FUNCTIONS)
    (tmp_path / "user.py").write_text(PROGRAM + calls)
    # Any option would forfeit the project's own cache. In this process, mypy would raise the recursion limit for good.
    report = subprocess.run([sys.executable, "-m", "mypy", tmp_path / "user.py"], capture_output=True, text=True).stdout
    errors = re.findall(r"user\.py:\d+: error: .*\[([\w-]+)\]$", report, re.MULTILINE)
    assert errors == ["arg-type"] * len(FUNCTIONS), report
