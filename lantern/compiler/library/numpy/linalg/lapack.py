"""Hands stacks of matrices to LAPACK. A program on a GPU sends them to the host for that."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from lantern import _runtime
from lantern.compiler.ir.nodes import ONE, ZERO, Value, constant
from lantern.compiler.ir.types import part_dtype
from lantern.compiler.library.numpy.operands import array_rule, numbers, sizes_of, tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.host import Meaning
from lantern.compiler.ops.lapack import ROUTINES, Flag, Settings
from lantern.compiler.ops.memory import alloc, new, read
from lantern.compiler.ops.pairs import TWO, as_complex, as_pairs
from lantern.compiler.ops.sizes import shape_of
from lantern.compiler.ops.tuned import absent
from lantern.compiler.ops.views import Walk, Window, part_at, product, reshape
from lantern.compiler.stage.nesting import nesting
from lantern.compiler.stage.outputs import fill_from_python
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.target import current_target
from lantern.compiler.stage.values import NDArray

Shape = Sequence[Value]


def _results(routine: str, settings: Settings, flags: Flag, dtype: np.dtype) -> list[tuple[Shape, np.dtype]]:
    """For one matrix, as csrc/runtime/lapack_systems.h and lapack_spectra.h list them."""
    m, n, sides = settings.rows, settings.columns, settings.sides
    k, real, paired = ew.minimum(m, n), part_dtype(dtype), np.promote_types(dtype, np.complex64)
    left, right = (m, n) if Flag.FULL in flags else (k, k)
    wanted = ew.add(ew.subtract(settings.last, settings.first), 1) if Flag.SUBSET in flags else n
    factors: list[tuple[Shape, np.dtype]] = [((m, n), dtype), ((k,), real), ((), dtype), ((), real)]
    results: dict[str, tuple[list[tuple[Shape, np.dtype]], list[tuple[Shape, np.dtype]]]] = {
        "gesv": ([((n, sides), dtype), *factors], []),
        "getrf": (factors, []),
        "potrf": ([((n, n), dtype)], []),
        "geqrf": ([((left, n), dtype)], [((m, left), dtype)]),
        "gesdd": ([((k,), real)], [((m, left), dtype), ((right, n), dtype)]),
        "gelsd": ([((n, sides), dtype), ((sides,), real), ((), real), ((k,), real)], []),
        "gees": ([((n, n), paired)] * 2, []),
        "geev": ([((n,), paired)], [((n, n), paired)]),
    }
    always, vectors = results.get(routine, ([((wanted,), real)], [((n, wanted), dtype)]))
    return [*always, *(vectors if Flag.VECTORS in flags else []), ((), real)]


def _settings(a: Value, b: Value | None, flags: Flag, subset: Sequence[Value] = (ZERO, ZERO)) -> Settings:
    *stack, m, n = shape_of(a)
    sides, is_complex = ZERO if b is None else shape_of(b)[-1], constant(int(a.dtype.kind == "c"))
    return Settings(product(stack), m, n, sides, is_complex, constant(int(flags)), *subset)


def _of_floats(shape: Shape, dtype: np.dtype) -> Shape:
    return (*shape, TWO) if dtype.kind == "c" else shape


def _flat(x: Value) -> Value:
    return reshape(as_pairs(x) if x.dtype.kind == "c" else x, product(_of_floats(shape_of(x), x.dtype)))


def _array(flat: Value, shape: Shape, dtype: np.dtype) -> NDArray:
    floats = reshape(flat, *sizes) if (sizes := _of_floats(shape, dtype)) else part_at(flat, [ZERO])
    return NDArray(new(as_complex(floats) if dtype.kind == "c" else floats))


def _fixed(x: Value) -> Value:
    return _flat(ew.stop_gradient(x) if nesting().levels else x)


def _on_the_host(a: np.ndarray, b: np.ndarray, c: np.ndarray, kernel: int, length: int, *settings: int) -> list[Any]:
    out = np.empty(length, a.dtype)
    a, b, c = map(np.ascontiguousarray, (a, b, c))
    _runtime.run_lapack(kernel, out, a, b, c, settings)
    return [out]


def _run(routine: str, operands: Sequence[Value | None], length: Value, settings: Settings, dtype: np.dtype) -> Value:
    if current_target().has_lapack:
        return ROUTINES[routine](*(absent(dtype, 1) if x is None else _fixed(x) for x in operands), length, *settings)
    arrays = [NDArray(alloc(ZERO, dtype=dtype, zeroed=True) if x is None else new(_fixed(x))) for x in operands]
    out, inputs = alloc(length, dtype=dtype, zeroed=True), [_runtime.KERNELS[routine], *numbers([length, *settings])]
    fill_from_python(routine, _on_the_host, [*arrays, *inputs], [NDArray(out)], Meaning("lapack"))
    return read(out)


@array_rule
def lapack(routine: str, a: NDArray, b: Any = None, cutoff: Any = None, subset: Any = None, **options: bool) -> Any:
    """The results, which have no derivative, and last LAPACK's `info`. The options are the names of flags.

    `b` has the stack and the rows of `a`. The kernel relies on that, and on `a` being square where it must be.
    """
    flags = Flag(sum(Flag[name.upper()] for name, is_set in options.items() if is_set))
    flags |= Flag(0) if subset is None else Flag.SUBSET
    matrices = tensor(a)
    dtype, stack = matrices.dtype, shape_of(matrices)[:-2]
    sides = None if b is None else tensor(b, dtype)
    extra = None if cutoff is None else tensor(cutoff, part_dtype(dtype))
    settings = _settings(matrices, sides, flags, sizes_of(subset or (0, 0)))
    results = [((*stack, *shape), kind) for shape, kind in _results(routine, settings, flags, dtype)]
    counts = [product(_of_floats(*result)) for result in results]
    *starts, length = accumulate(counts, ew.add, initial=ZERO)
    whole = _run(routine, (matrices, sides, extra), length, settings, part_dtype(dtype))
    parts = (Window([start], [count], [Walk(0, 0, ONE)]).of(whole) for start, count in zip(starts, counts, strict=True))
    return tuple(_array(part, *result) for part, result in zip(parts, results, strict=True))


@declare(compiled=True)
def require_success(info: Any, complaint: str) -> None:
    if np.any(info):
        raise LinAlgError(complaint)


@array_rule
def has_lapack() -> bool:
    """Whether it can be called without leaving the device, as `by_triangle` and `by_factors` need."""
    return current_target().has_lapack


def _substituted(routine: str, a: NDArray, b: NDArray, swaps: NDArray | None, flags: Flag) -> NDArray:
    factors = tensor(a)
    sides = tensor(b, factors.dtype)
    exchanges = absent(part_dtype(factors.dtype), 1) if swaps is None else _fixed(tensor(swaps))
    flat, settings = _flat(sides), _settings(factors, sides, flags)
    solution = ROUTINES[routine](_fixed(factors), flat, exchanges, *shape_of(flat), *settings)
    return _array(solution, shape_of(sides), sides.dtype)


@array_rule
def by_triangle(a: NDArray, b: NDArray, upper: bool) -> Any:
    """`solve(a, b)` for a constant triangular `a`. It has the derivatives of `b`, and zero wins as in `chain`."""
    return _substituted("trtrs", a, b, None, Flag.UPPER if upper else Flag(0))


@array_rule
def by_factors(factors: NDArray, swaps: NDArray, b: NDArray) -> Any:
    """Likewise, for a matrix of which `getrf` gave these."""
    return _substituted("getrs", factors, b, swaps, Flag(0))
