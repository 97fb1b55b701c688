import pytest

import lantern
from tests.cuda.twins import assert_twins
from tests.idioms import CALLS, PROGRAMS


@pytest.mark.parametrize("program", PROGRAMS)
def test_idioms_give_what_the_cpu_does(program):
    compiled = lantern.value_and_grad(program)
    for arguments in CALLS:
        assert_twins(compiled, *arguments)
