"""Corners of Python's data model."""

import dataclasses
import enum
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import lantern
from tests.oracle import check_gradients, check_values, raising

X = np.array([1.0, 2.0, 3.0])


class Kind(enum.IntEnum):
    FLUID = 0
    WALL = 1


def test_a_member_of_an_int_enum_is_a_number():
    def walls(x, kinds):
        total = x[Kind.WALL] * Kind.WALL + (len(x) + Kind.WALL) + x[kinds == Kind.FLUID].sum()
        for i in range(len(x)):
            kind = int(kinds[i])
            total += x[i] * (kinds[i] == Kind.WALL) + (Kind.WALL != kind) + (kind in (Kind.WALL,))
            total += {Kind.WALL: 3.0}.get(kind, 0.5)
            match kind:
                case Kind.WALL:
                    total += x[i] ** 2
        return total

    check_gradients(walls, (X, np.array([0, 1, 1])), (X[:2], np.array([1, 0])))
    check_values(lambda x: (x * Kind.WALL, Kind.WALL * x[0]), (X.astype(np.float32),))


def test_a_field_may_have_the_name_of_a_method_of_tuples():
    class Tally(NamedTuple):
        index: int
        count: int

    check_values(lambda t: (1.0 if t.count else 0.0, X[t.index]), (Tally(1, 0),), (Tally(2, 4),))


def test_text_shows_what_there_was_when_it_was_made():
    def report(x):
        items = [x[0]]
        before = f"é {x} {items}", str(x)
        x -= 1.0
        items.append(x[1])
        return before, repr(x)

    check_values(report, (X,))


class Base:
    def __init__(self, value):
        self.value = value

    @classmethod
    def make(cls, value):
        return cls(value)

    def __add__(self, other):
        return type(self)(self.value + 2 * other.value)

    __radd__ = __add__

    def __divmod__(self, other):
        return self.value, other

    def __index__(self):
        return 1

    def __reversed__(self):
        return iter([2.0, self.value])


class Doubled(Base):
    def __init__(self, value):
        self.value = 2 * value

    def again(self, value):
        return super().make(value)

    @classmethod
    def make(cls, value):
        return super().make(value + 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda v: Doubled(v).again(v).value,
        lambda v: Doubled.make(v).value,
        lambda v: (Base(v) + Doubled(1.0)).value,
        lambda v: divmod(Base(v), 2),
        lambda v: X[Base(v)] + [v, 2 * v][Base(v)],
        lambda v: list(reversed(Base(v))),
        lambda v: (v in (each for each in X), v in map(abs, -X), 7.0 in map(abs, X)),
    ],
)
def test_special_methods(function):
    check_values(function, (3.0,))


@dataclass
class Rate:
    value: float

    def __setattr__(self, name, value):
        super().__setattr__(name, max(value, 0.0))


class Scaled(Rate):
    def __init__(self, value, scale):
        super().__init__(value * scale)


def test_the_init_of_a_dataclass_sets_attributes_as_other_code_does():
    check_values(lambda v: (Rate(v).value, Scaled(v, -2.0).value), (3.0,), (-3.0,))


def test_replace_takes_what_may_be_none():
    def best(x):
        found = None
        for v in x:
            if v > 1.5:
                found = Rate(v)
        return dataclasses.replace(found, value=7.0).value

    check_values(best, (X,), raising(TypeError, -X))


def test_an_int_and_a_float_are_compared_exactly():
    def compared(n, x):
        return n == x, n != x, n < x, n <= x, x < n, x <= n

    check_values(compared, *((n, float(n)) for n in (2**53 + 1, 2**53 + 3, 2**63 - 1, -(2**63), 5)), (1, np.nan))


def test_a_container_finds_the_very_object():
    check_values(lambda a, x: (a in [a], [x, 1.0].index(x), (x,) == (x,)), (np.nan, X))


class Clamped:
    def __get__(self, instance, owner=None):
        return instance._width

    def __set__(self, instance, value):
        instance._width = max(value, 0.0)


class Layer:
    width = Clamped()

    def __init__(self, width):
        self.width = width


class Doubling(type):
    def __call__(cls, value):
        return super().__call__(2 * value)


class Made(Base, metaclass=Doubling):
    pass


class Indexed:
    def __getitem__(self, index):
        return X[index]


@pytest.mark.parametrize("function", [lambda v: Layer(v).width, lambda v: Made(v).value, lambda v: sum(Indexed())])
def test_hooks_that_would_be_skipped_are_refused(function):
    with pytest.raises(lantern.CompileError, match="not supported"):
        lantern.diff(function)(-3.0)


def test_an_array_may_be_written_before_it_is_reshaped():
    def pool(x):
        grid = np.outer(x, x)
        grid[0, 0] = 1.0
        return grid[:2, :2].reshape(-1).sum() + grid.T.ravel()[1]

    check_gradients(pool, (X,), (np.arange(4.0),), (X[:2],))


def test_an_error_from_numpy_names_the_line():
    with pytest.raises(np.linalg.LinAlgError) as caught:
        lantern.diff(lambda a: np.linalg.inv(a))(np.ones((2, 2)))
    assert "np.linalg.inv(a)" in "".join(caught.value.__notes__)


@pytest.mark.parametrize(
    "search",
    [
        lambda items, wanted: wanted in items,
        lambda items, wanted: items.count(wanted),
        lambda items, wanted: items.index(wanted),
        lambda items, wanted: items == [wanted],
        lambda items, wanted: (items[0], 1) < (wanted, 2),
        lambda items, wanted: wanted in {"a": items[0]}.values(),
    ],
)
def test_a_container_never_guesses_whether_two_nans_are_one_object(search):
    check_values(search, ([2.0], 2.0))
    with pytest.raises(lantern.CompileError, match="compares two NaNs"):
        lantern.diff(search)([np.nan], np.nan)


def test_a_nan_is_unequal_to_other_numbers_in_a_container():
    check_values(lambda items, wanted: wanted in items, ([np.nan, 1.0], 1.0), ([2.0, 1.0], np.nan))


def test_a_list_finds_an_object_that_does_not_equal_itself():
    class Aloof:
        def __eq__(self, other):
            return False

    def count(n, position):
        items = [Aloof() for _ in range(n)]
        return items.count(items[position]), Aloof() in items

    check_values(count, (3, 1), (5, 4))


class Gauge:
    def __init__(self, level):
        self.level = level

    @property
    def reading(self):
        if self.level < 0:
            raise AttributeError("no reading")
        return 1 / self.level


class Forwarding(Gauge):
    def __getattr__(self, name):
        if name == "other":
            raise AttributeError(name)
        return 0.0


@pytest.mark.parametrize(
    "probe",
    [
        lambda level: hasattr(Gauge(level), "reading"),
        lambda level: getattr(Gauge(level), "reading", 0.0),
        lambda level: Forwarding(level).reading,
        lambda level: Gauge(level).reading if level >= 0 else hasattr(Forwarding(level), "other"),
    ],
)
def test_a_lookup_catches_an_attribute_error_and_no_other(probe):
    check_values(probe, (2.0,), (-1.0,), raising(ZeroDivisionError, 0.0))


def test_an_attribute_error_that_nothing_catches_reaches_the_caller():
    check_values(lambda level: Gauge(level).reading, (2.0,), raising(AttributeError, -1.0))
