import pytest

from tests.idioms import CALLS, PROGRAMS
from tests.oracle import check_gradients


@pytest.mark.parametrize("program", PROGRAMS)
def test_idioms_have_pythons_values_and_gradients(program, monkeypatch):
    monkeypatch.setenv("LANTERN_BACKEND", "llvm")
    check_gradients(program, *CALLS)
