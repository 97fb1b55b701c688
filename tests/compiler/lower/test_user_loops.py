"""What becomes of the loops that a user writes: cursors, versions, registers, lanes, threads and skipped adjoints."""

import math

import numpy as np
import pytest

import lantern
from lantern import settings
from lantern.compiler.lower import outlining, thread_loops
from tests.compiler.structure import checks, element_loops, find, lowered, optimised, own_loops
from tests.oracle import check_gradients, check_values, raising

pytestmark = pytest.mark.optimised("-O3")
X = np.random.default_rng(0).uniform(0.2, 0.9, 45)


def in_lanes(program):
    return [op for op in element_loops(program) if op.attrs.in_lanes]


def fast_loops(program):
    return [op for op in find(program, "loop") if not find(op, "loop") and not op.attrs.is_fallback]


def triangle(x, rows, start):
    total, cursor = 0.0, start
    for row in range(rows):
        part = 0.0
        for column in range(row + 1):
            part += x[cursor] * x[column]
            cursor += 1
        total += part * part
    return total


def test_a_cursor_is_neither_checked_nor_saved_in_the_inner_loop():
    for op in fast_loops(lowered(lantern.grad(triangle), X, 9, 0)):
        assert not checks(op, IndexError) and not checks(op, OverflowError) and not find(op, "put")
    check_gradients(triangle, (X, 9, 0), (X, 5, -7), (X, 0, 99))
    check_values(
        triangle, raising(IndexError, X, 9, 1), raising(IndexError, X, 3, -46), raising(IndexError, X, 2, 2**62)
    )


def test_an_overrun_keeps_the_earlier_writes():
    def fill(x, count, step):
        for i in range(count):
            x[i * step] += 1.0

    check_values(fill, (X, 9, 5), (X, 9, -5), raising(IndexError, X, 10, 5), raising(IndexError, X, 5, 2**61))


@pytest.mark.parametrize("step", [1, 3, -2])
def test_a_while_loop_over_a_counter_is_counted(step):
    def walk(x, i, stop):
        total = 0.0
        while i < stop if step > 0 else i >= stop:
            total = total * x[i] + 1
            i += step
        return total + i

    assert not find(optimised(lantern.grad(walk), X, 0, 9), "function")
    check_gradients(walk, (X, 0, 9), (X, 9, 0), (X, 4, 4), (X, 2, 10), (X, 11, 2), (X, -5, 3))


def diffuse(x, steps):
    u, following = x.copy(), x.copy()
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            following[i] = u[i] + 0.2 * u[i] * (u[i - 1] - 2 * u[i] + u[i + 1])
        u, following = following, u
    return u @ u


def test_a_stencil_runs_in_lanes_both_ways():
    forward, backward = (op for op in own_loops(lowered(lantern.grad(diffuse), X, 3)) if find(op, "loop"))
    assert in_lanes(forward) and len(in_lanes(backward)) >= 3
    check_gradients(diffuse, (X, 3), (X[:7], 2), (X[:2], 2))


def test_arrays_that_overlap_keep_the_order_of_the_iterations():
    def shift(x, is_same):
        source = x if is_same > 0 else x.copy()
        for i in range(1, len(x)):
            x[i] = source[i - 1] * 0.5 + x[i]
        return x.sum()

    check_gradients(shift, (X, 1), (X, 0))


def test_the_users_sum_keeps_its_order():
    def total(x):
        found = 0.0
        for item in x:
            found += item
        return found

    x = np.random.default_rng(1).normal(size=1000) * 10.0 ** np.arange(-8, 12).repeat(50)[::-1]
    assert lantern.diff(total)(x) == total(x)


def test_an_element_that_a_loop_adds_to_stays_in_a_register():
    def product(x, count):
        out = np.zeros(5)
        for i in range(5):
            for j in range(count):
                out[i] += x[i + j] * x[j]
        return out @ out

    assert not any(find(op, "write") for op in fast_loops(lowered(product, X, 30)))
    check_gradients(product, (X, 30), (X, 0))


def nearest(x):
    best = np.inf
    for start in range(5, 30):
        misfit = 0.0
        for j in range(9):
            misfit += (x[start + j] - x[j]) ** 2
        if math.sqrt(misfit) < best:
            best = math.sqrt(misfit)
    return best


def test_the_backward_pass_skips_the_losers():
    guards = [
        op for op in find(lowered(lantern.grad(nearest), X), "if") if op.operands[0].op.primitive.name == "not_equal"
    ]
    assert any(find(op, "write") for op in guards)
    check_gradients(nearest, (X,))


def test_a_loop_that_takes_a_derivative_keeps_the_signs_of_its_own_zeros():
    def sums(x):
        totals, slopes = np.zeros(len(x)), np.zeros(len(x))
        for k in range(len(x)):
            weight, total, slope = x[k] if x[k] > 0 else 0.0, x[k], 0.0
            for j in range(len(x)):
                total += weight
                slope += lantern.grad(lambda v, weight=weight: weight * np.sin(v))(x[j])
            totals[k], slopes[k] = total, slope
        return np.signbit(totals), slopes

    signs, _ = lantern.diff(sums)(-np.zeros(40))
    np.testing.assert_array_equal(signs, np.signbit(-np.zeros(40) + 0.0))


def test_adding_masked_terms_at_indices_keeps_signs_and_nan():
    def scatter(x, places):
        out = np.array([-0.0, -0.0, np.nan])
        for item in x:
            np.add.at(out, places, item if item > 0 else 0.0)
        return out, np.signbit(out[:2])

    check_values(scatter, (-X, np.array([0, 2] * 20)))


def ensemble(x, starts, steps):
    ends, total = np.zeros(len(starts)), 0.0
    for i in range(len(starts)):
        y = starts[i]
        for _ in range(steps):
            y = math.sin(y * x[0]) + x[1]
        ends[i] = y
        total += y * np.sum(np.tanh(x * y))
    return total + ends @ ends


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
def test_independent_iterations_use_threads_both_ways(backend, monkeypatch):
    monkeypatch.setenv("LANTERN_BACKEND", backend)
    starts, before, found = np.linspace(0, 1, 300), settings.num_threads(), set()
    assert len(find(lowered(lantern.grad(ensemble), X, starts, 400), "parallel")) == 2
    compiled = lantern.value_and_grad(ensemble, argnums=(0, 1))
    try:
        for threads in 1, 2, 5:
            lantern.set_num_threads(threads)
            found.add(np.hstack(lantern.tree_leaves(compiled(X, starts, 400))).tobytes())
    finally:
        lantern.set_num_threads(before)
    assert len(found) == 1
    monkeypatch.setattr(thread_loops, "FEWEST_ITERATIONS", 1000)
    in_order = lantern.value_and_grad(ensemble, argnums=(0, 1))(X, starts, 400)
    np.testing.assert_allclose(np.frombuffer(found.pop()), np.hstack(lantern.tree_leaves(in_order)), rtol=1e-11)
    check_gradients(ensemble, (X, starts[:9], 3))


def test_a_loop_that_may_fail_after_writing_an_argument_keeps_to_one_thread():
    def roots(x, steps):
        for i in range(len(x)):
            for _ in range(steps):
                x[i] = math.sqrt(x[i]) + 1

    x = np.where(np.arange(300) == 100, -1.0, 2.0)
    assert not find(lowered(roots, x, 500), "parallel")
    check_values(roots, raising(ValueError, x, 500))


def echo(x, drive):
    y = np.zeros(len(x) + len(drive))
    for t in range(len(drive)):
        level = drive[t]
        for j in range(len(x)):
            level += x[j] * y[t + j] if y[t + j] > 0 else 0.1 * x[j]
        y[t + len(x)] = math.tanh(level)
    return y[len(x) :]


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
@pytest.mark.parametrize(("inputs", "outputs"), [(6, 20), (37, 45), (20, 6)])
def test_a_jacobian_computes_the_values_once_for_a_strip_of_directions(inputs, outputs, backend, monkeypatch):
    monkeypatch.setenv("LANTERN_BACKEND", backend)
    x, drive = X[:inputs] - 0.6, X[:outputs] - 0.5
    strips = own_loops(lowered(lantern.jacobian(echo), x, drive))[0]
    assert strips.operands[0].literal == (2 if inputs == 37 else 1)
    compiled = lantern.jacobian(echo)
    for size in inputs, inputs - 1:
        steps = 1e-6 * np.eye(size)
        wanted = np.stack([(echo(x[:size] + h, drive) - echo(x[:size] - h, drive)) / 2e-6 for h in steps], axis=1)
        np.testing.assert_allclose(compiled(x[:size], drive), wanted, atol=1e-7)


@pytest.mark.parametrize("exponent", [-32, -3, -2, 0, 5, 12, 31])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_small_whole_power_is_as_close_as_the_c_librarys(exponent, dtype):
    def power(x):
        return x**exponent

    x = np.concatenate([3 * X - 1.5, [0.0, -0.0, np.inf, -np.inf, np.nan, 2, -10, 1e30, -1e-30]]).astype(dtype)
    assert not find(lowered(power, x), "power")
    with np.errstate(all="ignore"):
        found, wanted = lantern.diff(power)(x), (x.astype(np.longdouble) ** exponent).astype(dtype)
    np.testing.assert_array_max_ulp(found, wanted, 1)
    assert (np.signbit(found) == np.signbit(wanted))[~np.isnan(wanted)].all()


def test_what_one_iteration_stores_reaches_the_next_in_a_register():
    def smooth(x, count):
        y = x.copy()
        for i in range(1, count):
            y[i] = math.sin(y[i - 1]) + x[i]
        return y @ y

    (loop,) = [op for op in fast_loops(lowered(smooth, X, 30)) if find(op, "sin")]
    assert len(find(loop, "read")) == 1
    check_gradients(smooth, (X, 30), (X, 1), (X[:0], 0), (X[:2], 2))


def test_collected_factors_still_let_zero_win():
    def settle(x, steps):
        y = x[0]
        for i in range(steps):
            y = (np.sqrt(y * x[i + 1]) + y) * x[i + 2] + 1.0
        return y

    assert find(lowered(lantern.grad(settle), X, 9), "likely")
    check_gradients(settle, (X, 9))
    x = np.array([2.0, 0.0, 0.0, 3.0])
    np.testing.assert_array_equal(lantern.grad(settle)(x, 1), [0, 0, 2, 0])


def test_collected_factors_do_not_underflow_where_the_adjoint_would_not():
    def scaled(y, factors):
        for i in range(len(factors)):
            y = y * factors[i, 0] * factors[i, 1] * factors[i, 2]
        return y * 1e200

    factors = np.ones((9, 3))
    factors[8] = 1e200, 1e-200, 1e-200
    assert find(lowered(lantern.grad(scaled), 1.0, factors), "likely")
    check_gradients(scaled, (1.0, factors))


def test_the_users_factors_keep_their_order_beside_a_derivative():
    def decay(start):
        y = wave = start
        for item in X:
            y, wave = y * 0.1 * 0.3 * 0.7 * 47.0, math.sin(wave) * item
        return y, wave

    assert lantern.jvp(decay, (-1.1,), (1.0,))[0] == decay(-1.1)


def test_a_power_by_the_index_is_a_running_product():
    def discounted(x, factor, out):
        for t in range(len(out)):
            out[t] = factor**t
        return sum(x[t % 45] * factor ** (t + 1) for t in range(len(out)))

    loops = find(lowered(discounted, X, 0.9, np.zeros(700)), "loop")
    assert loops and not any(op.primitive.name == "power" for loop in loops for op in loop.blocks[0].ops)
    compiled = lantern.diff(discounted)
    for factor in 0.97, -1.3, 2.0, 0.0, -0.0, 0.2, -1e-200:
        compiled(X, factor, out := np.zeros(700))
        np.testing.assert_array_max_ulp(out, np.array([factor**t for t in range(700)]), 1)
    compiled(X, 0.9, out := np.ones(8000))
    np.testing.assert_array_equal(out[6500:], [0.9**t for t in range(6500, 8000)])  # on the way to zero
    check_gradients(discounted, (X, 0.9, np.zeros(50)))
    check_values(discounted, raising(OverflowError, X, 1e10, np.zeros(50)))


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
def test_wide_rows_that_lanes_reload_become_columns(backend, monkeypatch):
    def gated(x, steps):
        y = x.copy()
        for _ in range(steps):
            for i in range(len(y)):
                y[i] = math.tanh(y[i]) * math.exp(-x[i] * y[i]) + (math.sin(x[i]) if y[i] > 0.4 else 0.3) * y[i]
        return y @ y

    def cubic(x, steps):
        y = x.copy()
        for _ in range(steps):
            for i in range(len(y)):
                y[i] = math.tanh(y[i]) * math.exp(-x[i] * y[i]) + y[i] / (1 + y[i] * y[i])
        return y @ y

    monkeypatch.setenv("LANTERN_BACKEND", backend)
    assert any(op.result.type.by_columns for op in find(lowered(lantern.grad(cubic), X, 3), "table"))
    for f in gated, cubic:
        check_gradients(f, (X, 3), (X[:7], 2), (X[:0], 2))


def test_a_long_program_whose_threaded_loop_lies_in_another(monkeypatch):
    def f(x, steps):
        y = x.copy()
        for _ in range(steps):
            z = np.empty(len(y))
            for i in range(len(y)):
                z[i] = np.sum(np.sin(y * y[i]))
            y = z / len(y)
        return y

    monkeypatch.setattr(outlining, "MOST_STEPS_INLINE", 3)
    x = np.linspace(0, 1, 400)
    assert find(lowered(f, x, 2), "parallel")
    check_values(f, (x, 2))
