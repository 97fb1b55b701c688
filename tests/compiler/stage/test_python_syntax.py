"""Statements, expressions, functions and builtins, against CPython."""

import functools
import math
import operator

import numpy as np
import pytest

import lantern
from tests.oracle import check_gradients, check_values, raising

X, LONGER = np.array([0.53, -1.23, 0.83, 1.57]), np.array([0.31, 2.23, -0.71, 0.13, -1.63, 0.93])


def endless_with_return(x):
    n = 0
    while True:
        x = x * 0.5
        n += 1
        if abs(x) < 0.1:
            return x * n


def guards_and_continues(x):
    total = 0
    for v in x:
        if v > 0:
            if v > 2:
                continue
            total += v
        elif v < -1.5:
            if total > 1:
                break
            total *= v
        total += 0.1 * v * v
    return total


def starred_unpacking(x):
    first, *middle, last = x[0], x[1], 2 * x[2], x[3]
    (a, b), c = middle, last
    return first * a + b * c + sum(middle) + max(*middle, first)


def deletes(x):
    y = x[0] * 2
    if x[1] > 0:
        del y
    return y


def sequence_patterns(x):
    match (x[0] > 0.4, [x[1], x[2], x[3]]):
        case (np.True_, [a, *rest]) if a < 0:
            return a * rest[-1]
        case (_, [a, b]):
            return a * b
        case (flag, [*_, last]):
            return last * last + flag


def keywords_and_stars(x):
    def blend(a, /, b=2.0, *more, weight, **extra):
        return a * b * weight + sum(more) + extra.get("shift", 0.0)

    options = {"weight": x[2], "shift": x[3]}
    return blend(x[0], **options) + blend(*(x[0], x[1], x[2], x[3]), weight=0.5)


def partials_and_reduce(x):
    scale = functools.partial(operator.mul, x[0])
    return functools.reduce(lambda total, v: total * 0.5 + scale(v), x, 0.0)


def generators(x):
    squares = (v * v for v in x if v > 0)
    first = next((v for v in x if v < 0), 0.0)
    flags = any(v > 2 for v in x) + all(v > -1.5 for v in x)
    return sum(i * v for i, v in enumerate(squares, 1)) + first * flags + sum(map(abs, filter(lambda v: v < 1, x)))


def nested_comprehensions(x):
    rows = [[a * b for b in x if b > a] for a in x]
    weights = {name: value for name, value in zip("abc", (x[0], x[1], x[2]))}
    return sum(sum(row) * len(row) for row in rows) + weights["b"] * weights["c"]


def sorting(x):
    ordered = sorted(x, key=abs, reverse=True)
    ordered.sort()
    return sum(k * v for k, v in enumerate(ordered)) + sorted(x)[1] ** 2 + min(x, key=lambda v: -v * v)


def list_edits(x):
    items = [v for v in x]
    items.insert(1, x[0] * x[1])
    items.extend(items[::2])
    del items[2]
    items.reverse()
    items[1:3] = [items.pop(0) * 2]
    del items[::3]
    items.remove(items[-1])
    return sum(v * k for k, v in enumerate(items + [1.0] * len(x))) + items.index(items[-1]) + (x[0] in items)


def chosen_function(x):
    total = 0.0
    for v in x:
        f = math.sin if v > 0 else lambda u: u * x[0]
        total += f(v)
    return total


def strings_as_states(x):
    mode, total = "up", 0.0
    for v in x:
        total += v * v if mode == "up" else -v
        mode = "down" if v < 0 else "up"
    return total * len(mode)


def optional_state(x):
    previous, total = None, 0
    for v in x:
        if previous is not None:
            total += previous * v
        previous = v if v > 0 else None
    return total + (previous or 1.0)


def scalar_then_array(x):
    total = 0
    for k in range(len(x) - 4):
        total = total + x * k * x
    return np.sum(total) + x[0]


def fresh_dicts_in_a_loop(x):
    state = {"position": x[0], "velocity": x * 1.0}
    for _ in range(len(x)):
        state = {name: 0.9 * value + state["position"] ** 2 for name, value in state.items()}
    return np.sum(state["velocity"])


def tuple_indexed_at_run_time(x):
    table = (x[0], 2.0, x[1] * x[2])
    return sum(table[int(abs(v) * 2) % 3] * v for v in x) + {0: x[1], 1: x[2]}.get(int(x[1] > 0), 0.0)


def recursion_with_a_counter(x):
    calls, trail = 0, []

    def visit(low, high):
        nonlocal calls
        calls += 1
        if high - low == 1:
            trail.append(x[low] * calls)
            return x[low]
        middle = (low + high) // 2
        return visit(low, middle) * np.cos(visit(middle, high))

    return visit(0, len(x)) + sum(trail) * calls


def recursion_over_lists(x):
    def merge_sort(items):
        if len(items) < 2:
            return items
        left, right, merged = merge_sort(items[: len(items) // 2]), merge_sort(items[len(items) // 2 :]), []
        while left and right:
            merged.append(left.pop(0) if left[0] < right[0] else right.pop(0))
        return merged + left + right

    return sum(k * v * v for k, v in enumerate(merge_sort(list(x))))


def recursion_inside_a_loop(x):
    def halve(v):
        return v if abs(v) < 0.3 else halve(v / 2) * v

    total = 0.0
    for v in x:
        steps = 0
        while steps < 3 and total < 4:
            total += halve(v + steps)
            steps += 1
    return total


def imports_inside(x):
    from math import tanh as squash

    import numpy as xp

    return squash(xp.sum(x))


def rounding_to_digits(x):
    return x[0] * (round(float(x[1]) + 0.005, 2) + round(2.675 + 0 * float(x[0]), 2))


PROGRAMS = [
    *[guards_and_continues, starred_unpacking, sequence_patterns, keywords_and_stars, partials_and_reduce],
    *[generators, nested_comprehensions, sorting, list_edits, chosen_function, strings_as_states, optional_state],
    *[scalar_then_array, fresh_dicts_in_a_loop, tuple_indexed_at_run_time, recursion_with_a_counter],
    *[recursion_over_lists, recursion_inside_a_loop, imports_inside],
]


@pytest.mark.parametrize("f", PROGRAMS)
def test_array_program(f):
    check_gradients(f, (X,), (LONGER,))


def test_a_variable_that_one_path_deletes():
    check_gradients(deletes, (X,), raising(UnboundLocalError, LONGER))


def test_an_augmented_assignment_evaluates_each_part_once_and_in_order():
    def bump(x):
        order = []

        def noted(step, value):
            order.append(step)
            return value

        noted(1, x)[noted(2, 0)] += noted(3, 0.5)
        return order

    check_values(bump, (X,), ([1.0, 2.0],))


def test_endless_loop_with_a_return():
    check_gradients(endless_with_return, (3.0,), (0.01,))


def test_rounding_to_digits():
    check_values(rounding_to_digits, (X,), (LONGER,))


def test_python_arithmetic_keeps_its_types_and_exceptions():
    def arithmetic(a, b, which):
        if which == 0:
            return a + b, a - b, a * b, -a, abs(a), a < b, a == b
        return (a / b, a // b, a % b, divmod(a, b)) if which == 1 else abs(a) ** b

    pairs = [(7, -2), (0, -1), (3, 0), (True, True), (-7.5, 2), (0.0, -1.0), (1e200, 2.0), (2, math.inf), (1.0, 0.0)]
    by_zero = [(3, 0, 1), (1.0, 0.0, 1), (0, -1, 2), (0.0, -1.0, 2)]
    errors = dict.fromkeys(by_zero, ZeroDivisionError) | {(1e200, 2.0, 2): OverflowError}
    calls = [(a, b, which) for a, b in pairs for which in range(3)]
    check_values(arithmetic, *[raising(errors[call], *call) if call in errors else call for call in calls])


@pytest.mark.parametrize(
    "f", [lambda n: n * n, lambda n: n + n, lambda n: -n - n - n, lambda n: n**2, lambda n: n << 2]
)
def test_integers_never_wrap(f):
    with pytest.raises(OverflowError, match="64 bits"):
        lantern.diff(f)(2**62)


def test_operands_that_may_be_ints_or_floats_raise_only_for_what_they_are():
    def power(n, p, q):
        return (n if p > 0 else n + 0.5) ** (-n if q > 0 else n / -4)

    check_values(power, *[(2, p, q) for p in (0, 1) for q in (0, 1)])


def test_a_python_zero_raises_where_numpy_gives_infinity():
    def reciprocal(x, n):
        total = 0.0
        for k in range(n):
            total += x[k]
        return 1 / total

    check_values(reciprocal, raising(ZeroDivisionError, np.zeros(2), 0), (np.zeros(2), 2))


def test_print_happens_once_and_in_order(capsys):
    def chatty(x):
        for k in range(int(x)):
            print(f"{k:02d} {x * k:.1f}", [k, x], np.full(2, k), sep="|")
        return x * x

    chatty(2.0)
    expected = capsys.readouterr().out
    assert lantern.grad(chatty)(2.0) == 4.0
    assert capsys.readouterr().out == expected


def test_joined_strings():
    def joined(x, n):
        known = " or ".join([str(rank) for rank in (2, 3)])
        constants = len(known), known, "".join([]), "-".join("abc"), str.join(",", {"a": 1, "b": 2})
        mixed = f"<{n}>".join(("up" if x[0] > 0 else "down", f"{x}", known))
        generated = ", ".join(f"{k * n}" for k in range(12)), "x".join(map(str, x.shape))
        return constants, mixed, generated, " ".join([f"{x[k]:.1f}" for k in range(3)])

    check_values(joined, (X, 2), (-LONGER, 3))


def test_joining_what_is_not_a_string():
    compiled = lantern.diff(lambda n: ",".join(["a", None if n > 1 else "b", n if n < 0 else "c"]))
    assert compiled(0) == "a,b,c"
    with pytest.raises(TypeError, match="sequence item 1: expected str instance, NoneType found"):
        compiled(2)
    with pytest.raises(TypeError, match="sequence item 2: expected str instance, int found"):
        compiled(-1)


def test_joining_a_number_of_items_that_the_data_decides():
    check_values(lambda x: ",".join(str(v) for v in x if v > 0), (X,))


def test_an_exception_has_its_message_and_the_line():
    class TooLarge(ValueError):
        pass

    def inner(x):
        if x > 1:
            raise TooLarge(f"{x:.2f} is over {1}", x)
        return x

    with pytest.raises(TooLarge) as caught:
        lantern.grad(lambda x: inner(2 * x))(4.0)
    assert caught.value.args == ("8.00 is over 1", 8.0)
    assert "inner(2 * x)" in caught.value.__notes__[0] and "raise TooLarge" in caught.value.__notes__[0]


def test_lambdas_on_one_line_are_told_apart():
    first, second, third = (lambda x: x + 1), (lambda x: x * 2), (lambda y: lambda x: x - y)(5)
    assert [lantern.diff(f)(3) for f in (first, second, third)] == [4, 6, -2]


def test_names_and_strings_stay_text():
    def awkward(cx, template, lt=2.0):
        """*/ #include <nothing>"""
        assert cx > 0, '"); abort(); \\'  # ??/
        LANTERN_ROWS_IN_FRAME, __attribute__, 変数 = cx * lt, template + 1, cx * cx
        return LANTERN_ROWS_IN_FRAME * __attribute__ + 変数

    check_gradients(awkward, (1.5, 2.0), raising(AssertionError, -1.0, 2.0))
