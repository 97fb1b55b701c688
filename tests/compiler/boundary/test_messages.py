"""A message's positions are data, which can be replaced after it is made."""

import dataclasses
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import lantern
from lantern.compiler.ir.nodes import constant
from lantern.compiler.ir.types import words
from lantern.compiler.ops import host
from lantern.compiler.stage import outputs
from lantern.errors import Location

FIRST, SECOND, INNER = (Location(f"{name}.py", 7, name) for name in ("first", "second", "inner"))


def lookup(x, i):
    return x[i]


def power(n, m):
    return n**m


def call_from_the_second_of_two(monkeypatch, calls):
    def check(condition, *operands, message):
        word = sum(words(x.type) for x in operands)
        message = dataclasses.replace(message, calls=calls).from_any_of([(FIRST,), (SECOND,)], word)
        host.check(condition, *operands, constant(1), message=message)

    monkeypatch.setattr(outputs, "host", SimpleNamespace(**vars(host) | {"check": check}))


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
def test_the_last_operand_chooses_the_caller(monkeypatch, backend):
    call_from_the_second_of_two(monkeypatch, (INNER,))
    with pytest.raises(IndexError, match="index 5") as raised:
        lantern.diff(lookup, backend=backend)(np.ones(2), 5)
    assert raised.value.__notes__ == [f"In compiled code:\n{SECOND.describe()}\n{INNER.describe()}"]


def test_a_refusal_at_run_time_has_that_trace_too(monkeypatch):
    call_from_the_second_of_two(monkeypatch, (INNER,))
    with pytest.raises(lantern.CompileError) as raised:
        lantern.diff(power)(-2.0, 0.5)
    assert (raised.value.args[2], raised.value.filename) == ((SECOND, INNER), "inner.py")


@pytest.mark.thorough
def test_an_exported_program_names_the_caller(monkeypatch, tmp_path):
    call_from_the_second_of_two(monkeypatch, ())
    program = lantern.export(lookup, np.ones(2), 0, path=tmp_path / "out")
    lantern.save(tmp_path / "in", {"x": np.ones(2), "i": 5})
    command = [program, tmp_path / "in", tmp_path / "result"]
    assert "(second.py, line 7, in second)" in subprocess.run(command, capture_output=True, text=True).stderr


def test_an_error_in_the_library_loop_that_consumes_a_generator_has_the_consumers_line():
    def total(numbers):
        return sum(each for each in numbers)

    with pytest.raises(OverflowError) as raised:
        lantern.diff(total)([2**62] * 40)
    assert raised.value.__notes__[0].endswith("in total\n    return sum(each for each in numbers)")
