"""The check that `benchmarks.cliffs` makes before it times anything."""

import numpy as np
import pytest

from benchmarks.cliffs import race


@pytest.mark.parametrize(("name", "sizes"), [("polynomial_fit", (20, 5)), ("scalar_loops", ())])
def test_every_style_agrees_with_the_twin(name, sizes):
    program = race.load(name)
    field = race.check(name, program.data(*sizes))
    assert field.failures == {}
    assert list(field.entrants) == list(program.CASES)
    assert all(entrant.error < race.AGREEMENT for entrant in field.entrants.values())


@pytest.mark.parametrize("last", [[2.0], [np.nan], [1.0, 1.0]])
def test_a_wrong_part_is_not_hidden_by_a_larger_one(last):
    error = race.relative_error([np.array([1e12]), np.array(last)], np.array([1e12, 1.0]))
    assert not error < race.AGREEMENT
