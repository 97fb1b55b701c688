import collections
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz.compare import Disagreement, check_call, check_slopes
from tests.fuzz.generator import generate


def test_random_programs_agree_with_cpython_and_finite_differences():
    # A process of its own, because the runner forks and pytest's workers have threads.
    done = subprocess.run(
        [sys.executable, "-m", "tests.fuzz", "--seed", "0", "--count", "30"],
        cwd=Path(__file__).parents[1],
        env={**os.environ, "CXX": f"{os.environ.get('CXX') or 'c++'} -O0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) agreed", done.stdout)[1]) >= 27, done.stdout


def test_a_seed_fixes_its_program():
    assert generate(7) == generate(7) != generate(8)


@pytest.mark.parametrize("wrong", [lambda xs: 1.5001, lambda xs: 1, lambda xs: xs[1], lambda xs: xs.pop()])
def test_a_wrong_call_is_caught(wrong):
    with pytest.raises(Disagreement):
        check_call(lambda xs: xs[0], wrong, ([1.5],), collections.Counter())


def test_a_wrong_slope_is_caught_and_a_kink_is_counted():
    counts = collections.Counter()
    with pytest.raises(Disagreement):
        check_slopes(lambda x: (x * x,), (1.5,), {0: 3.001}, counts, "gradient")
    check_slopes(lambda x: (max(x, 0.0),), (0.0,), {0: 1.0}, counts, "gradient")
    assert counts == {"gradient entries skipped at a kink or as ill-conditioned": 1}
