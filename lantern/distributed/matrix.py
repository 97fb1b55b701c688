"""`Matrix`: what NumPy's protocols make of one outside compiled code."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lantern.api.compiled import Compiled
from lantern.compiler.boundary.actions import itself
from lantern.compiler.stage.rules import declare
from lantern.model import Sealed

_METHODS = frozenset(
    """all any argmax argmin argsort astype clip copy cumsum dot flatten max mean min multiply nonzero power prod ravel
    reshape round squeeze std sum toarray transpose var""".split()
)
_REDUCTIONS = {"sum": np.add, "max": np.maximum, "min": np.minimum, "any": np.maximum, "all": np.minimum}


class Holders(Protocol):
    """Those who have the rows of a matrix."""

    choice: str  # why they have them, for `explain`

    @property
    def rank(self) -> int: ...
    @property
    def workers(self) -> int: ...
    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any: ...
    def reduced(self, x: np.ndarray, combine: np.ufunc) -> np.ndarray: ...
    def gathered(self, matrix: Matrix) -> Any: ...
    def frame_with(self, matrix: Matrix, name: str) -> Any: ...


class Rows(NamedTuple):
    counts: tuple[int, ...]  # of each worker, whose rows follow those of the one before
    source: Any = None  # the table of which they are the rows, if they still are


class Matrix(NDArrayOperatorsMixin, Sealed):
    """An array or a sparse matrix whose rows are divided among workers. `matrices` makes them from a DataFrame.

    Compiled code sees the whole of it, as an array. A result that is computed row by row is again a `Matrix`, and any
    other is a NumPy array. Operators, indexing and NumPy's functions also work outside compiled code, but on executors
    each is then a Spark job of its own.
    """

    def __init__(self, holders: Holders, rows: Rows, own: Any, axis: int = 0) -> None:
        """`own` is this worker's part: in C order, or compressed along `axis`."""
        self._holders, self._rows, self._own, self._axis = holders, rows, own, axis
        self._is_written = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the whole matrix, over all workers."""
        return tuple(sum(self._rows.counts) if n == self._axis else size for n, size in enumerate(self._own.shape))

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._own.ndim

    @property
    def size(self) -> int:
        """The number of elements, with the zeros that a sparse matrix does not store."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype:
        """The NumPy dtype of the elements."""
        return self._own.dtype

    @property
    def isSparse(self) -> bool:
        """Whether compiled code sees it as one of SciPy's sparse arrays."""
        return not isinstance(self._own, np.ndarray) and hasattr(self._own, "indptr")

    @property
    def numWorkers(self) -> int:
        """The number of workers that hold its rows, or 0 if the driver does."""
        return self._holders.workers

    @property
    def T(self) -> Any:
        """The transpose, which stays divided among the workers."""
        return self.transpose()

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        place = f"{self.numWorkers} worker{'s' * (self.numWorkers > 1)}" if self.numWorkers else "the driver"
        return f"<{'sparse ' * self.isSparse}matrix of {self.dtype} of shape {self.shape}, on {place}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("the rows of a matrix on Spark cannot be brought together without a copy")
        whole = self._holders.gathered(self)
        return np.asarray(whole.toarray() if self.isSparse else whole, dtype)

    def collect(self) -> Any:
        """Bring all of it to this process, as a NumPy array or as a sparse array of SciPy's."""
        return self._holders.gathered(self)

    def toDF(self, name: str = "value") -> Any:
        """The DataFrame that its rows came from, with it as one more column. After a mask or slice, only that."""
        if self._axis:
            raise ValueError(f"a DataFrame takes a matrix by its rows, but this one is split along axis {self._axis}")
        return self._holders.frame_with(self, name)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self.copy()

    def __reduce__(self) -> Any:
        """A pickle outlives the workers, so it gets the values."""
        return itself, (self.collect(),)

    def __iter__(self) -> Any:
        return iter(self.collect())

    def __bool__(self) -> bool:
        return bool(self.collect() if self.size == 1 else np.zeros(min(self.size, 2)))

    def __getitem__(self, key: Any) -> Any:
        return self._holders.run(_by_compiler, operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._holders.run(_by_compiler, _set_item, self, key, value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        result = _holders_among(inputs, self).run(_ufunc, ufunc, method, *inputs, **kwargs)
        return kwargs["out"][0] if len(kwargs.get("out", ())) == 1 else result

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if function in (np.shape, np.ndim, np.size) and len(args) == 1 and not kwargs:
            return getattr(self, function.__name__)
        if function.__name__ in _REDUCTIONS and args and args[0] is self:
            return getattr(self, function.__name__)(*args[1:], **kwargs)
        if function in (np.allclose, np.array_equal, np.savetxt, np.save):
            return function(*(np.asarray(x) if isinstance(x, Matrix) else x for x in args), **kwargs)
        return _holders_among(args, self).run(_by_compiler, function, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name not in _METHODS:
            raise AttributeError(f"a matrix on Spark has no attribute {name!r} outside compiled code")
        return functools.partial(self._holders.run, _method, name, self)


def _holders_among(values: tuple[Any, ...], default: Matrix) -> Holders:
    """Workers take along what the driver holds."""
    return max([default, *(x for x in values if isinstance(x, Matrix))], key=lambda x: x.numWorkers)._holders


_compiled = functools.cache(Compiled)


def _by_compiler(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return _compiled(function)(*args, **kwargs)


@declare(compiled=True)
def _call_method(name: str, x: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(x, name)(*args, **kwargs)


@declare(compiled=True)
def _set_item(x: Any, key: Any, value: Any) -> None:
    x[key] = value


def _is_plain(x: Matrix) -> bool:
    return isinstance(x._own, np.ndarray) and not x._axis


def _method(name: str, x: Matrix, /, *args: Any, **kwargs: Any) -> Any:
    """What is common and simple does not wait for the compiler."""
    axis, *others = [*args, *kwargs.values()] or [None]
    is_simple = _is_plain(x) and not others and all(x._rows.counts) and x.size
    if is_simple and name in _REDUCTIONS and kwargs.keys() <= {"axis"} and axis in (None, 0):
        return x._holders.reduced(np.asarray(getattr(x._own, name)(axis)), _REDUCTIONS[name])[()]
    if is_simple and name in ("astype", "copy") and not kwargs:
        return Matrix(x._holders, x._rows, np.ascontiguousarray(getattr(x._own, name)(*args)))
    return _by_compiler(_call_method, name, x, *args, **kwargs)


def _ufunc(ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
    matrices = [x for x in inputs if isinstance(x, Matrix)]
    if method == "__call__" and not kwargs and not ufunc.signature and ufunc.nout == 1:
        first = matrices[0]
        are_alike = all(_is_plain(x) and (x._rows.counts, x.ndim) == (first._rows.counts, first.ndim) for x in matrices)
        if are_alike and all(isinstance(x, Matrix) or np.ndim(x) < first.ndim for x in inputs):
            own = ufunc(*(x._own if isinstance(x, Matrix) else x for x in inputs))
            return Matrix(first._holders, first._rows, np.ascontiguousarray(own))
    if method != "__call__":
        return _by_compiler(_call_method, method, ufunc, *inputs, **kwargs)
    return _by_compiler(ufunc if kwargs else _OPERATORS.get(ufunc, ufunc), *inputs, **kwargs)


# NumPy's own would not take a sparse matrix.
_OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    np.matmul: operator.matmul,
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
}
_OPERATORS |= {np.divide: operator.truediv, np.negative: operator.neg, np.power: operator.pow}
