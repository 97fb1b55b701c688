import collections
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

import lantern
from tests.fuzz.compare import Disagreement, check_call, check_slopes
from tests.fuzz.composed import check_orders, check_rival
from tests.fuzz.generator import generate
from tests.fuzz.runner import verdict_on

pytestmark = pytest.mark.optimised


def assert_programs_agree(seeds, *options):
    """One may be refused or excused."""
    # A process of its own, because the runner forks and pytest's workers have threads.
    done = subprocess.run(
        [sys.executable, "-m", "tests.fuzz", f"--seed={seeds.start}", f"--count={len(seeds)}", *options],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) agreed", done.stdout)[1]) >= len(seeds) - 1, done.stdout


@pytest.mark.parametrize("seeds", [range(10), range(10, 20), range(20, 30)], ids=str)
def test_random_programs_agree_with_cpython_and_finite_differences(seeds):
    assert_programs_agree(seeds)


def test_random_programs_agree_on_llvm(monkeypatch):
    monkeypatch.setenv("LANTERN_BACKEND", "llvm")
    assert_programs_agree(range(30, 40))


def test_exceptions_generators_and_run_time_dicts_agree():
    assert_programs_agree(range(6), "--idioms")


def test_three_orders_agree_in_both_modes_and_with_checkpoints():
    assert_programs_agree(range(7, 15), "--composed")


def test_loop_nests_agree_on_any_number_of_threads():
    assert_programs_agree(range(6), "--nests")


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


def test_ill_conditioning_excuses_another_number_but_no_crash():
    def chaotic(x):
        return math.sin(1e14 * x)

    counts = collections.Counter()
    check_call(chaotic, lambda x: 2.0, (1.5,), counts)
    assert counts == {"calls skipped as ill-conditioned": 1}
    with pytest.raises(Disagreement, match="raises KeyError"):
        check_call(chaotic, lambda x: {}[x], (1.5,), counts)


@pytest.mark.parametrize(
    ("order", "loss", "compiled", "status"),
    [
        (0, "sin(1e14 * x)", lambda x: (2.0,), "skipped"),
        (1, "max(x, 0.0)", lambda x: ((0.0, []), (1.0,)), "skipped"),
        (1, "x", lambda x: ((0.0, []), (1.0,)), "agreed"),
    ],
)
def test_a_program_that_is_always_excused_has_not_agreed(order, loss, compiled, status, tmp_path, monkeypatch):
    path = tmp_path / "excused.py"
    path.write_text(f"from math import sin\nORDER, CALLS, program = {order}, [(0.0,)], lambda x: ({loss},)\n")
    for name in ("diff", "value_and_grad"):
        monkeypatch.setattr(lantern, name, lambda *_, **__: compiled)
    assert verdict_on(path).status == status


@pytest.mark.parametrize("wrong", [(1.0, 2.0, 3.0, 4.00001), (1.0, 2.0, math.nan, 4.0)])
def test_a_mode_that_differs_is_caught(wrong):
    with pytest.raises(Disagreement):
        check_rival(lambda t: (1.0, 2.0, 3.0, 4.0), lambda t: wrong, (0.0,), collections.Counter())


def test_a_wrong_third_derivative_is_caught():
    def orders(t):
        return math.sin(t), math.cos(t), -math.sin(t), -1.001 * math.cos(t)

    with pytest.raises(Disagreement, match="order 3"):
        check_orders(orders, (), orders(0.0), collections.Counter())
