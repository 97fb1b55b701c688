"""`try`, `raise` and `with`."""

import contextlib
import dataclasses
import math
import warnings

import numpy as np
import pytest

import lantern
from tests.oracle import check_gradients, check_values, raising

X = np.array([0.3, -1.2, 0.8, 2.0])


def test_a_handler_sees_the_state_at_the_check_that_failed():
    def f(x, i, j):
        steps, total, seen = 0, x[0], []
        try:
            total = total * x[i]
            steps += 1
            seen.append(total)
            x[1] *= 2
            total = total * math.log(x[j])
            steps += 1
        except IndexError:
            total = total + 10
        except (ZeroDivisionError, ValueError):
            total = total * total
        else:
            total = np.sin(total)
        finally:
            x[2] += steps
        return total + steps + sum(seen) + x[2] * x[1]

    check_gradients(f, (X, 3, 0), (X, 9, 0), (X, 3, 9), (X, 3, 1))


def test_an_error_leaves_loops_and_calls():
    def roots(x, found):
        for row in range(2):
            for v in x:
                found[0] += math.sqrt(v + row)
        return found[0]

    def f(x):
        found = [x[0]]
        try:
            return roots(x, found)
        except ValueError:
            return -(found[0] ** 2)

    check_gradients(f, (X,), (np.abs(X),), (X[2:],))


def test_an_error_leaves_recursion():
    def depth(v, n, calls):
        calls[0] += v
        if v > 5:
            raise OverflowError("too far")
        return v if n == 0 else v * depth(1.5 * v, n - 1, calls)

    def f(v, n):
        calls = [0.0]
        try:
            result = depth(v, n, calls)
        except ArithmeticError:
            result = -1.0
        return result * calls[0]

    check_gradients(f, (1.1, 2), (1.1, 9))


def test_jumps_pass_through_finally():
    def f(x, limit):
        total = 0.0
        for i in range(6):
            try:
                if x[i] < 0:
                    continue
                if x[i] > limit:
                    break
                if total > 1:
                    return total * x[i]
            except IndexError:
                return -total
            else:
                total += x[i]
            finally:
                x[0] *= 1.1
            total *= 1.01
        return total

    check_gradients(f, (X, 1.0), (X, 3.0), (X[:2], 3.0))


def test_a_jump_is_given_up_when_finally_raises():
    def f(x, i):
        for n in range(3):
            try:
                try:
                    if n == 1:
                        return x[0]
                    break
                finally:
                    x[i + n] += 1
            except IndexError:
                x[0] += 100
        return -x[0]

    check_values(f, (X, 0), (X, -5), (X, 9))


class Diverged(Exception):
    pass


def test_errors_are_raised_again_with_their_message_and_cause():
    @lantern.diff
    def f(x, i, wraps):
        try:
            try:
                return x[i] / float(x[0])
            except (IndexError, ZeroDivisionError) as error:
                x[1] = 7.0
                if wraps:
                    raise Diverged(f"step {i}: {error}") from error
                raise
        except KeyError:
            return 0.0

    with pytest.raises(IndexError, match="index 9 is out of bounds") as caught:
        f(x := X.copy(), 9, False)
    assert x[1] == 7 and "return x[i]" in caught.value.__notes__[0]
    with pytest.raises(Diverged, match="step 9: index 9") as wrapped:
        f(X.copy(), 9, True)
    assert type(wrapped.value.__cause__) is IndexError


def test_errors_of_compile_time_are_caught_too():
    orders = {"forward": (0, 1)}

    def f(x, order):
        try:
            i, j = orders[order]
        except KeyError:
            i, j = order
        try:
            size = len(x[0])
        except TypeError:
            size = 1
        return x[i] * x[j] ** 2 * size

    check_gradients(f, (X, "forward"), (X, (2, 3)))


@pytest.mark.parametrize("size", [2, 40])
def test_a_singular_matrix_is_caught(size):
    def f(s):
        try:
            return np.linalg.inv(np.diag(np.full(size, max(s[1], 0.0)) * s[0])).sum()
        except np.linalg.LinAlgError:
            return 1 / s[0]

    check_gradients(f, (np.array([2.0, 0.5]),), (np.array([2.0, -0.5]),))


def test_a_long_run_of_checks():
    def f(x, k):
        total = 0.0
        try:
            for offset in tuple(range(80)):
                total = np.sin(total) + x[(k + offset) // 20]
        except IndexError:
            total *= 2
        return total

    check_gradients(f, (X, 0), (X, 10), (X, 45), (X, 79))


def test_second_derivatives_and_checkpoints_pass_through_try():
    def f(v):
        try:
            return v * math.log(v)
        except ValueError:
            return v**3

    for v, want in (2.0, 0.5), (-2.0, -12.0):
        assert lantern.grad(lantern.grad(f))(v) == pytest.approx(want)
        assert lantern.hessian(lambda v: lantern.checkpoint(f)(v))(v) == pytest.approx(want)


def test_the_limit_on_integers_is_not_caught():
    @lantern.diff
    def f(n):
        try:
            return n * n
        except OverflowError:
            return 0

    with pytest.raises(OverflowError, match="64 bits"):
        f(2**40)


def test_getattr_catches_what_a_property_raises():
    class Probe:
        def __init__(self, v):
            self.v = v

        @property
        def reading(self):
            return self.v if self.v > 0 else self.absent

    check_values(lambda v: (getattr(Probe(v), "reading", 5.0), hasattr(Probe(v), "reading")), (1.0,), (-1.0,))


class Scaled:
    def __init__(self, x, swallows):
        self.x, self.swallows = x, swallows

    def __enter__(self):
        self.x *= 2
        return self.x

    def __exit__(self, kind, error, traceback):
        self.x += 1 if kind is None else 5
        return self.swallows and kind is IndexError and traceback is not None


@contextlib.contextmanager
def scaled(x, swallows):
    x *= 2
    try:
        yield x
    except IndexError:
        x += 5
        if not swallows:
            raise
    else:
        x += 1


@pytest.mark.parametrize("manager", [Scaled, scaled])
def test_managers(manager):
    def f(x, i, swallows):
        with manager(x, swallows) as y, contextlib.nullcontext(3.0) as three:
            if y[0] > 0:
                return y[i] * three
        with contextlib.suppress(ValueError):
            x[0] = math.log(x[1])
        return x[0] * x[2]

    check_gradients(f, (X, 2, True), (X, 9, True), (-X, 9, True), raising(IndexError, X, 9, False))


def test_errstate():
    def f(x):
        with np.errstate(all="raise"):
            with np.errstate(divide="ignore"):
                infinite = np.isinf(1 / x).any()
            try:
                return np.log(x).sum(), infinite
            except FloatingPointError:
                return x.sum(), infinite

    check_values(f, (X,), (X * 0,), (np.abs(X),))


def test_warnings_and_their_filters():
    @lantern.diff
    def f(v):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            warnings.warn("hidden", stacklevel=1)
        if v < 0:
            warnings.warn(f"{v} is negative", RuntimeWarning, stacklevel=2)
        return v

    with warnings.catch_warnings(record=True, action="always") as seen:
        assert (f(1.0), f(-1.0)) == (1.0, -1.0)
    assert [(each.category, str(each.message)) for each in seen] == [(RuntimeWarning, "-1.0 is negative")]


def test_a_function_with_try_is_shared_like_any_other():
    def safe(x, i):
        try:
            return np.tanh(x * x[i]) + np.sin(x)
        except IndexError:
            return x

    def f(x, i):
        for _ in tuple(range(60)):
            x = safe(x, i)
        return x.sum()

    check_gradients(f, (X, 1), (X, 7))


def test_a_property_recurses_through_getattr():
    @dataclasses.dataclass
    class Link:
        value: float
        rest: "Link | None"

        @property
        def total(self):
            return self.value + getattr(self.rest, "total", 0.0)

    check_gradients(lambda link: link.total**2, (Link(1.0, Link(2.0, Link(3.0, None))),))


def test_work_that_comes_before_an_error_stays():
    def f(x):
        roots, total, text = [], 0.0, "none"
        with contextlib.suppress(ValueError):
            roots.extend(math.sqrt(v) for v in x)
        with contextlib.suppress(ValueError):
            for a, b in zip(x, x[1:], strict=True):
                total += a * b
        with contextlib.suppress(ValueError):
            text = f"{x[0]:d}"
        return roots, total, text

    check_values(f, (X,))


def test_the_number_of_an_os_error_chooses_its_class():
    def f(number):
        try:
            raise OSError(number, "no luck")
        except FileNotFoundError:
            return "absent"
        except PermissionError:
            return "forbidden"
        except OSError:
            return "other"

    check_values(f, (2,), (13,), (9999,), ("text",))


def test_a_return_of_several_things_from_a_loop_that_may_raise_first():
    def f(x, v):
        for k in range(2):
            with contextlib.suppress(ValueError, IndexError):
                m = np.outer(v, v)
                m[k][2] = x
                return 0.5, [x], v[::-1]
        return 1.5, [2 * x], v

    def total(x, v):
        a, (b,), c = f(x, v)
        return a * b * c[0]

    check_gradients(total, (0.3, np.array([1.0, 2.0, 3.0])), (0.3, np.array([1.0, 2.0])))
