"""Holds a program from `nests` to CPython and finite differences under one transformation, on 1 thread and on 3."""

import numpy as np
import pytest

import lantern
from lantern.compiler.lower import split_loops, thread_loops
from tests.fuzz.compare import Disagreement, check_call, check_derivative, check_slopes, comparable, outcome
from tests.oracle import children

FLOATS = (0, 1, 2)  # among the arguments


def check_transformed(module, counts):
    with pytest.MonkeyPatch.context() as patch:
        if module.THREADED:
            thread_any_work(patch)
        lantern.set_num_threads(3)
        compiled = CHECKS[module.CHECK](module.program, module.CALLS, counts)
        for arguments in module.CALLS if module.THREADED else ():
            if bits_on(1, compiled, arguments) != bits_on(3, compiled, arguments):
                raise Disagreement("the result depends on the threads", repr(arguments))
            counts["calls with the same bits on 1 and 3 threads"] += 1


def thread_any_work(patch):
    patch.setattr(split_loops, "LEAST_FOR_THREADS", 40)
    for name, least in ("LEAST_FOR_THREADS", 1), ("LEAST_WORK_PER_TASK", 1), ("WORK_PER_COPIED_ELEMENT", 1):
        patch.setattr(thread_loops, name, least)
    patch.setattr(thread_loops, "FEWEST_ITERATIONS", 2)
    patch.setattr(thread_loops, "LONGEST_STRIP", 15)


def bits_on(threads, compiled, arguments):
    def bits(x):
        return np.asarray(x).tobytes() if (parts := children(x)) is None else list(map(bits, parts.values()))

    lantern.set_num_threads(threads)
    return bits(comparable(*outcome(compiled, arguments)))


def check_value(program, calls, counts):
    compiled = lantern.diff(program)
    for arguments in calls:
        check_call(program, compiled, arguments, counts)
    return compiled


def check_gradient(program, calls, counts):
    return check_derivative(program, FLOATS, calls, counts, "gradient")


def check_second(program, calls, counts):
    first = lantern.value_and_grad(program, FLOATS, has_aux=True)

    def slope(*arguments):
        (loss, _), (dx, dy, dt) = first(*arguments)
        return 0.25 * loss + np.sum(np.sin(dx)) + np.sum(np.sin(dy)) + np.sin(dt), None

    return check_derivative(slope, FLOATS, calls, counts, "second derivative")


def check_slopes_in_x(loss, gradient, calls, counts, name):
    """Both take the program's arguments and leave them as they are."""
    compiled = lantern.diff(gradient)
    for x, *rest in calls:
        (want, _), (got, _) = outcome(loss, (x, *rest)), outcome(compiled, (x, *rest))
        if isinstance(want, Exception) or isinstance(got, Exception):
            check_call(loss, compiled, (x, *rest), counts)
        else:
            counts["calls that return alike"] += 1
            check_slopes(lambda x, rest=rest: (loss(x, *rest),), (x,), {0: got}, counts, name)
    return compiled


def check_jacobian(function, calls, counts, name):
    def weighted(*arguments):
        result = function(*arguments)
        return np.cos(np.arange(len(result))) @ result

    def gradient(*arguments):
        matrix = lantern.jacobian(function)(*arguments)
        return np.cos(np.arange(len(matrix))) @ matrix

    return check_slopes_in_x(weighted, gradient, calls, counts, name)


def check_columns(program, calls, counts):
    def tall(x, y, t, n, k):
        loss, a = program(x.copy(), y.copy(), t, n, k)
        return np.concatenate((a, x * loss))

    return check_jacobian(tall, calls, counts, "forward Jacobian")


def check_rows(program, calls, counts):
    def wide(x, y, t, n, k):
        loss, a = program(x.copy(), y.copy(), t, n, k)
        return a[1:] + loss

    return check_jacobian(wide, calls, counts, "reverse Jacobian")


def check_hessian(program, calls, counts):
    gradient = lantern.grad(lambda x, y, t, n, k: program(x.copy(), y.copy(), t, n, k)[0])
    return check_jacobian(gradient, calls, counts, "Hessian")


def check_repeated(program, calls, counts):
    def loss(x, y, t, n, k):
        return program(x.copy(), y.copy(), t, n, k)[0]

    def total(x, y, t, n, k):
        return sum(loss(x, y, t + 0.01 * step, n, k) for step in range(k + 3))

    def gradient(x, y, t, n, k):
        rows = np.zeros((k + 3, len(x)))
        for step in range(k + 3):
            rows[step] = lantern.grad(loss)(x, y, t + 0.01 * step, n, k)
        return rows.sum(axis=0)

    return check_slopes_in_x(total, gradient, calls, counts, "gradient in a loop")


CHECKS = {
    "value": check_value,
    "gradient": check_gradient,
    "second": check_second,
    "columns": check_columns,
    "rows": check_rows,
    "hessian": check_hessian,
    "repeated": check_repeated,
}
