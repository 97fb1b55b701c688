"""The table of NumPy's surface. Each module here has a list `ROWS`, which `tests/compiler/library/test_numpy.py` runs.

A row is a lambda, or a function where it needs statements. The names of its parameters choose its arguments from
`INPUTS` below, or from an `INPUTS` of its own module:

    ROWS = [
        lambda A, v: np.dot(A, v),             # value, dtype, aliasing, effects and gradient, at both `SIZES`
        value_only(lambda x: np.floor(x)),     # finite differences do not apply
        raises(lambda x, v: x + v),            # the same type of exception as NumPy
        refused(lambda x: np.sum(x, foo=1)),   # a CompileError
    ]

The gradient is that of the floats in the result, which may be a flat tuple or list, with respect to every float in the
arguments. A row covers the functions, methods, attributes and operators that it names or captures.

A module that sets `IS_LIGHT` costs less, unless the tests are `--thorough`: each of its rows is compiled once, at the
first of the sizes and without optimisation.
"""

import dataclasses
import functools
import importlib
import inspect
import pkgutil
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Sizes(NamedTuple):
    n: int
    m: int
    k: int


# The first call compiles for constant sizes, and the second for run-time ones.
SIZES = Sizes(4, 3, 2), Sizes(10, 5, 3)


def _positive_definite(r, n):
    root = r.normal(size=(n, n))
    return root @ root.T / n + np.eye(n)


def _each(names, make):
    return dict.fromkeys(names.split(), make)


# Each takes a random generator, which is seeded by the name, and the `Sizes`.
INPUTS = {
    **_each("s t", lambda r, z: r.uniform(0.2, 0.9)),
    **_each("x y", lambda r, z: r.normal(size=z.n)),
    **_each("p q", lambda r, z: r.uniform(0.1, 0.9, z.n)),
    **_each("v w", lambda r, z: r.normal(size=z.m)),
    **_each("A B", lambda r, z: r.normal(size=(z.n, z.m))),
    "C": lambda r, z: r.normal(size=(z.m, z.k)),
    "S": lambda r, z: r.normal(size=(z.n, z.n)) + z.n * np.eye(z.n),
    "SPD": lambda r, z: _positive_definite(r, z.n),
    "T": lambda r, z: r.normal(size=(z.k, z.n, z.m)),
    "n": lambda r, z: z.n,
    "m": lambda r, z: z.m,
    "k": lambda r, z: z.k,
    "index": lambda r, z: np.append(r.integers(-z.n, z.n, z.m - 2), [1, 1]),  # into `x`, with a repeat
    "mask": lambda r, z: r.permutation(z.n) % 2 == 0,
    "ints": lambda r, z: r.integers(-9, 10, z.n),
    "counts": lambda r, z: r.integers(1, 4, z.n),
    "f32": lambda r, z: r.normal(size=z.n).astype(np.float32),
    "i8": lambda r, z: r.integers(-128, 128, z.n, np.int8),
    "u8": lambda r, z: r.integers(0, 256, z.n, np.uint8),
    "empty": lambda r, z: np.zeros(0),
    "zero_d": lambda r, z: np.array(r.normal()),
    "edges": lambda r, z: np.resize([np.nan, 0.0, -0.0, np.inf, -np.inf, 1.0, -1.0, 0.5, -2.5], z.n + 5),
    "fortran": lambda r, z: np.asfortranarray(r.normal(size=(z.n, z.m))),
    "strided": lambda r, z: r.normal(size=(2 * z.n, 3 * z.m))[::-2, 1::3],
    "rng": lambda r, z: r,
}


@dataclasses.dataclass(frozen=True)
class Row:
    function: Callable
    expects: str = "gradient"
    sizes: tuple[Sizes, ...] = SIZES

    @property
    def is_light(self):
        return self.function.__globals__.get("IS_LIGHT", False)

    def arguments(self, sizes):
        """New ones at every call, always with the same contents and layout."""
        makers = INPUTS | self.function.__globals__.get("INPUTS", {})
        names = inspect.signature(self.function).parameters
        return tuple(makers[name](np.random.default_rng([zlib.crc32(name.encode()), *sizes]), sizes) for name in names)


value_only = functools.partial(Row, expects="value")
raises = functools.partial(Row, expects="exception")
refused = functools.partial(Row, expects="refusal")


@functools.cache
def table():
    """The rows, by the name of their module."""
    modules = (importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    return {
        module.__name__.rpartition(".")[2]: [row if isinstance(row, Row) else Row(row) for row in module.ROWS]
        for module in modules
    }
