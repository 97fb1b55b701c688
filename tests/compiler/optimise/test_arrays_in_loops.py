"""Arrays that a loop carries: their sizes, their copies, and those that are tiny."""

import numpy as np

import lantern
from lantern.compiler.ir.nodes import literal
from tests.compiler.structure import find, lowered, optimised, own_loops
from tests.oracle import check_gradients, check_values, raising

X = np.linspace(0.1, 0.9, 9)


def once_sizes_vary(f, *calls):
    compiled = lantern.grad(f)
    for arguments in calls:
        compiled(*arguments)
    return lantern.source(compiled, *calls[-1], stage="ir")


def cool(loss, heat, steps):
    for _ in range(steps):
        heat = heat - loss * heat * (1 + 0.1 * heat)
    return heat.sum()


def test_a_loop_that_keeps_a_size_is_not_compiled_for_broadcasting():
    text = once_sizes_vary(cool, (X, X, 3), (X[:7], X[:7], 3))
    assert "select" not in text and "check" not in text
    check_gradients(cool, (X, X, 3), (X[:7], X[:7], 3), (X[:1], X, 2), (X, X[:1], 2), (X[:0], X[:0], 2))
    check_values(cool, (X, X, 3), (X[:7], X[:7], 3), raising(ValueError, X, X[:2], 1), (X, X[:2], 0))


def belt(kept, ticks):
    load = np.ones(len(kept))
    for _ in range(ticks):
        load = kept * np.concatenate([[1.0], load[:-1]])
    return load.sum()


def test_sizes_that_are_equal_only_for_longer_arrays():
    check_gradients(belt, (X, 3), (X[:5], 4), (X[:1], 2), (X[:0], 2), (X[:2], 3))


def test_an_array_that_grows_has_no_fixed_size():
    def grow(x, steps):
        y = x
        for _ in range(steps):
            y = np.concatenate([y * y[::-1], x[:1]])
        return y @ y

    check_gradients(grow, (X, 2), (X[:4], 3), (X[:1], 0))


def test_a_concatenation_is_saved_without_a_copy_and_its_adjoint_is_not_zeroed():
    forward, backward = own_loops(lowered(lantern.grad(belt), np.ones(40), 3))
    assert len(find(forward, "alloc")) == 2 and not find(backward, "alloc", zeroed=True)
    assert not any(literal(op.operands[1]) == 0 for inner in find(backward, "loop") for op in find(inner, "write"))


def test_a_state_that_starts_as_a_differentiated_argument_needs_no_shadow():
    assert not find(optimised(lantern.grad(cool, argnums=(0, 1)), X, X, 3), "shadow")


def test_a_state_that_is_returned_may_still_be_the_argument():
    def repeated(x, steps):
        for _ in range(steps):
            x = x * 2
        return x

    assert np.shares_memory(lantern.diff(repeated)(X, 0), X)


def test_a_tiny_state_passes_a_break_as_scalars():
    def epidemic(rates):
        state = np.array([0.9, 0.1, 0.0])
        while True:
            caught, healed = rates[0] * state[0] * state[1], rates[5] * state[1]
            following = state + 0.3 * np.array([-caught, caught - healed, healed])
            if following[1] < 0.01:
                break
            state = following
        return state[2]

    program = lowered(lantern.grad(epidemic), X)
    assert not any(find(op, "alloc") for op in own_loops(program)) and not find(program, "shadow")
    check_gradients(epidemic, (X,))


def gather_columns(table, weights, picks):
    columns = table.T.copy()
    total = np.zeros(len(table))
    for n in range(len(picks)):
        total += weights[n] * columns[picks[n]]
    return np.sum(total**2)


def test_a_copy_of_a_transpose_stays_for_the_loop_that_reads_its_rows():
    arguments = np.outer(X, np.arange(7.0)), np.tile(X, 5), np.arange(45) % 7
    assert [op for op in find(lowered(gather_columns, *arguments), "alloc") if op.result.shape == (7, 9)]
    check_gradients(gather_columns, arguments)
