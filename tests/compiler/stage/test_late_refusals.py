"""A refusal in a branch on data waits until a call takes that branch."""

import decimal

import numpy as np
import pytest

import lantern

SMALL, LARGE = np.array([1.0, 2.0]), np.array([1.0, 200.0])


def exactly(x):
    return float(decimal.Decimal(x) ** 2)


def in_a_branch(x):
    return exactly(x[1]) if x[1] > 100 else np.sum(x * x)


def after_an_early_return(x):
    if x[1] < 100:
        return np.sum(x * x)
    return exactly(x[1])


def in_a_loop(x):
    total, seen = 0, []
    for item in x:
        if item > 100:
            seen.append("large")
            total += exactly(item)
        else:
            total += item * item
    return total + len(seen)


def in_a_recursion(x):
    if len(x) == 0:
        return 0.0
    return (exactly(x[0]) if x[0] > 100 else x[0] * x[0]) + in_a_recursion(x[1:])


def in_a_handler(x):
    try:
        if x[1] > 100:
            raise OverflowError
        return np.sum(x * x)
    except OverflowError:
        return exactly(x[1])


def under_a_handler(x):
    try:
        return in_a_branch(x)
    except Exception:
        return -1.0


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
@pytest.mark.parametrize(
    "f", [in_a_branch, after_an_early_return, in_a_loop, in_a_recursion, in_a_handler, under_a_handler]
)
def test_only_a_call_that_takes_the_branch_is_refused(f, backend):
    compiled = lantern.diff(f, backend=backend).value_and_grad
    value, gradient = compiled(SMALL)
    assert value == f(SMALL)
    np.testing.assert_allclose(gradient, 2 * SMALL)
    with pytest.raises(lantern.CompileError, match="Decimal") as refusal:
        compiled(LARGE)
    assert refusal.value.lineno == exactly.__code__.co_firstlineno + 1
    assert compiled(SMALL)[0] == value


def test_a_function_with_no_way_through_is_refused_before_it_runs():
    def f(x):
        x[0] = 0.0
        if x[1] < 0:
            raise ValueError("negative")
        return exactly(x[1]) if x[1] > 100 else exactly(x[0])

    x = SMALL.copy()
    with pytest.raises(lantern.CompileError, match="Decimal"):
        lantern.diff(f)(x)
    assert x[0] == 1.0


def test_the_refusal_that_every_call_would_meet_is_the_one_named():
    def f(x):
        return in_a_branch(x) + np.shares_memory(x, x)

    with pytest.raises(lantern.CompileError, match="shares_memory"):
        lantern.diff(f)(SMALL)


def test_an_export_is_refused_for_any_branch(tmp_path):
    with pytest.raises(lantern.CompileError, match="Decimal"):
        lantern.export(lantern.diff(in_a_branch), SMALL, path=tmp_path / "project")
