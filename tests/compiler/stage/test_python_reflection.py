"""Programs that treat objects, methods, names and modules as data."""

import dataclasses
import typing

import numpy as np
import pytest

import lantern
from tests.oracle import check_gradients, check_values, raising

X = np.array([0.3, -1.2, 0.8])


class Settings:
    rate = 2.0

    def __init__(self, **given):
        self.__dict__.update(given, shift=1.0)
        vars(self)["last"] = len(self.__dict__)


def test_attributes_as_a_dict():
    def f(x, outside):
        made = Settings(rate=x[0], start=x)
        twin = Settings(**vars(made))
        outside.__dict__["seen"] = "rate" in outside.__dict__
        total = sum(np.sum(value) * len(name) for name, value in vars(twin).items())
        return total * made.rate + dict(vars(outside))["shift"] + made.__dict__.get("rate", 0) + outside.rate

    check_gradients(f, (X, Settings()), (X, Settings(rate=5.0)))
    check_values(lambda x: vars(Settings())["rate"], raising(KeyError, X))


@dataclasses.dataclass
class Pair:
    first: float
    second: float = dataclasses.field(default=3.0, init=False)


def test_fields_and_casts():
    def f(x):
        pair = typing.cast(Pair, Pair(x[0]))
        return sum(getattr(pair, each.name) ** 2 for each in dataclasses.fields(pair) if each.init or x[1] > 0)

    check_gradients(f, (X,), (-X,))


def test_methods_through_their_class():
    check_values(lambda x: (np.ndarray.sum(x, 0), list(map(str.lower, ("A", "b"))), str.isalnum("a")), (X,))


def test_text_that_unrolling_makes_a_constant():
    def f(weights):
        total = 0.0
        for layer in range(2):
            prefix = f"block{layer}"
            total += len(prefix.upper()) * sum(
                w * (layer + 1) for name, w in weights.items() if name.startswith(prefix)
            )
        return total

    check_gradients(f, ({"block0.w": 1.0, "block1.w": 2.0, "head": 3.0},))


def test_relative_imports():
    def f(x):
        from ... import oracle
        from ...oracle import Raising as renamed

        return x, oracle.__name__, renamed

    check_values(f, (X,))


class Halving:
    def __init__(self, value):
        self.value = value

    def __iter__(self):
        return self

    def __next__(self):
        if abs(self.value) < 0.1:
            raise StopIteration
        self.value /= 2
        return self.value


def test_an_iterator_with_its_own_next():
    def f(x):
        steps = Halving(x[0])
        total = next(steps, 7.0)
        for n, value in enumerate(steps):
            total += n * value
            if n == 1:
                break
        return total + steps.value + sum(steps) + sum(Halving(x[1]))

    check_gradients(f, (X,), (X * 20,), (X / 20,))
    check_values(lambda x: next(Halving(x)), (1.0,), raising(StopIteration, 0.0))


class Weights:
    def __init__(self, values=None):
        self.values = values
        if values is not None:
            self.total = np.sum(self.values)


def test_a_field_that_is_none_elsewhere_is_refused_only_where_it_is():
    def f(x, is_careful):
        weights = Weights() if x[0] > 0 else Weights(x)
        return 0.0 if is_careful and weights.values is None else np.sum(weights.values) + weights.total

    check_gradients(f, (X, True), (-X, True), (-X, False))
    with pytest.raises(lantern.CompileError, match="NumPy is given None"):
        lantern.diff(f)(X, False)


def test_an_array_of_none_marks_what_is_not_yet_set():
    def unset_until_seen(x):
        blank = np.atleast_2d(np.array([None] * 2)).T[:, 0]
        last = np.array([[None] * 2]).T
        for element in x:
            if element > x.min():
                last = x[:2] * element
        return last * last, len(blank), blank[0] is None, isinstance(blank, np.ndarray), type(blank) is np.ndarray

    check_values(unset_until_seen, (X,))


def check_types(function, values):
    for name, kind in function.__annotations__.items():
        kind = kind.__origin__ if hasattr(kind, "__origin__") else kind
        if not isinstance(values[name], kind):
            raise TypeError(function.__name__)


class Checked:
    def __init__(self, rate: float | None, steps: list[int]):
        check_types(self.__init__, locals())
        self.rate = rate


def test_arguments_are_checked_against_annotations():
    def f(x, steps):
        return Checked(x[0], steps).rate ** 2

    check_gradients(f, (X, [1]))
    check_values(f, raising(TypeError, X, 1))


def test_locals():
    def f(x):
        for n in (1, 2):
            last = x[n] * X[0]
        given = locals()
        return given["last"] * given["x"][0], list(given)

    def twice(x):
        return locals(), locals()

    def on_one_path(x):
        if x[0] > 0:
            y = x
        return locals()

    check_values(f, (X,))
    for function, problem in (twice, "only once"), (on_one_path, "only some paths"):
        with pytest.raises(lantern.CompileError, match=problem):
            lantern.diff(function)(X)


@dataclasses.dataclass
class Measured:
    length: float = dataclasses.field(metadata={"scale": 3.0})
    count: float = 1.0


def test_metadata_of_fields():
    def f(x):
        made, fields = Measured(x[0], x[1]), dataclasses.fields(Measured)
        scaled = sum(getattr(made, each.name) ** 2 * each.metadata.get("scale", 1) for each in fields)
        return scaled * fields[0].metadata["scale"] + len(dict(fields[1].metadata))

    check_gradients(f, (X,))


class Interned:
    def __new__(cls):
        made = super().__new__(cls)
        made.rate = 2.0
        return made


def test_a_class_with_its_own_new_is_refused_by_that_name():
    for function in lambda x: Interned(), lambda x: x.rate:
        with pytest.raises(lantern.CompileError, match="`__new__`"):
            lantern.diff(function)(Interned())
