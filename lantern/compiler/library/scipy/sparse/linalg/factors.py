"""Direct solvers. SciPy's SuperLU finds the factors, and compiled code solves with them, also for the derivatives."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary import actions, superlu
from lantern.compiler.library.numpy.creation import zeros
from lantern.compiler.library.numpy.matrices import plain_array
from lantern.compiler.library.numpy.operands import array_rule, setting, tensor
from lantern.compiler.library.scipy.limits import refuse_if, refuse_use
from lantern.compiler.library.scipy.sparse.conversions import construct
from lantern.compiler.library.scipy.sparse.entries import (
    Entries,
    canonical,
    changed,
    copied,
    in_format,
    matrix_of,
    times_dense,
    transposed,
    without_dropped,
)
from lantern.compiler.library.scipy.sparse.objects import entries_of, made, part
from lantern.compiler.library.scipy.sparse.tidying import tidied_entries
from lantern.compiler.library.slopes import derivative_order, detached, start_from, variation, with_slope
from lantern.compiler.ops import sparse as operations
from lantern.compiler.ops.memory import new
from lantern.compiler.stage.calls import call
from lantern.compiler.stage.constants import static
from lantern.compiler.stage.containers import Dict, LibraryObject
from lantern.compiler.stage.inputs import current_inputs
from lantern.compiler.stage.outputs import fill_from_python
from lantern.compiler.stage.positions import refuse
from lantern.compiler.stage.protocols import get_item
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.steps import Fetched
from lantern.compiler.stage.values import NDArray

_PARTS = "lower", "upper", "perm_r", "perm_c", "matrix"  # the last is None if it has no derivative


class _Factors(LibraryObject):
    def maker(self) -> Any:
        refuse("the factors that `splu` gives cannot leave compiled code", "return solutions, or call `splu` outside")


def _factors(side: Any, arrays: list[Any], matrix: Entries | None) -> LibraryObject:
    """The arrays are those that `superlu.arrays_of` lists."""
    lower, upper = (Entries(*arrays[n : n + 3], (side, side), "csc") for n in (0, 3))  # type: ignore[call-arg]
    parts = dict(zip(_PARTS, [lower, upper, *arrays[6:], matrix], strict=True))
    return _Factors(parts, cls=linalg.SuperLU, names=_PARTS)


@declare(instances=linalg.SuperLU)
def _imported(fetched: Fetched) -> LibraryObject:
    inputs = current_inputs()
    inputs.expect(fetched, Layout(Kind.INSTANCE, linalg.SuperLU))
    listed = inputs.computed(fetched, superlu.arrays_of)
    inputs.expect(listed, Layout(Kind.SEQUENCE, list, index=len(listed.object)))
    arrays = [inputs.vector_of_any_length(inputs.item(listed, n)) for n in range(len(listed.object))]
    made = _factors(inputs.bring(inputs.attribute(fetched, "shape"))[0], arrays, None)
    made.born = 0
    return made


@declare()
def _from_superlu(fixed: Entries, matrix: Any, **options: Any) -> Any:
    """The factors, and whether the matrix is singular. They are then those of the identity."""
    if isinstance(options.get("options"), Dict):
        options["options"] = tuple(options["options"].contents().items())
    side, dtype, mailbox = fixed.shape[0], fixed.values.value.dtype, actions.Mailbox()
    factorise = partial(superlu.factorise, mailbox, static(tuple(options.items()), "an option of SuperLU's"))
    fill_from_python("splu", factorise, fixed[:3], [sizes := zeros(9, np.int64)], raises=(ValueError,))
    dtypes = [dtype, np.int32, np.int32] * 2 + [np.int32] * 2
    arrays = [zeros(get_item(sizes, n), each) for n, each in enumerate(dtypes)]
    fill_from_python("splu", partial(superlu.hand_over, mailbox), [], arrays)
    return _factors(side, arrays, matrix), call(bool, get_item(sizes, 8))


@declare(compiled=True, split="arrays")
def _factorised(a: Any, dtype: Any, **options: Any) -> Any:
    a = a if sparse.issparse(a) else construct(sparse.csc_array, a)
    if a.ndim != 2 or a.shape[0] != a.shape[1]:
        raise ValueError(f"the matrix must be square, and has the shape {a.shape}")
    e = tidied_entries(a) if a.format in ("csr", "csc") else entries_of(a)
    e = changed(e, values=e.values.astype(np.promote_types(np.promote_types(a.dtype, np.float32), dtype)))
    fixed = canonical(in_format(without_dropped(changed(e, values=detached(e.values))), "csc"))
    return _from_superlu(fixed, copied(e) if derivative_order() else None, **options)


@array_rule
def _substituted(triangle: Entries, sides: NDArray, is_lower: bool) -> NDArray:
    return NDArray(new(operations.substituted(matrix_of(triangle), tensor(sides), is_lower)))


@declare(compiled=True)
def _divided(factors: Any, sides: Any, is_transposed: bool) -> Any:
    lower, upper = part(factors, "lower"), part(factors, "upper")
    before, after = part(factors, "perm_r"), part(factors, "perm_c")
    if is_transposed:
        lower, upper, before, after = transposed(upper), transposed(lower), after, before
    moved = np.empty_like(sides)
    moved[before] = sides
    return _substituted(upper, _substituted(lower, moved, True), False)[after]


@declare(method=(linalg.SuperLU, "solve"), compiled=True, split="arrays")
def _solve(factors: Any, rhs: Any, trans: Any = "N") -> Any:
    dtype, matrix, b = part(factors, "lower").values.dtype, part(factors, "matrix"), np.asarray(plain_array(rhs))
    if setting(trans, "`trans`") not in ("N", "T", "H"):
        raise ValueError("trans must be N, T, or H")
    if not np.can_cast(b.dtype, dtype):
        raise TypeError("the right-hand side cannot be cast safely to the dtype of the factors")
    if b.ndim not in (1, 2) or len(b) != factors.shape[0]:
        raise ValueError(f"a right-hand side of shape {b.shape} does not fit a matrix of shape {factors.shape}")
    sides, is_transposed = (b[:, None] if b.ndim == 1 else b).astype(dtype), trans != "N"
    if matrix is None:
        x = _divided(factors, sides, is_transposed)
    else:
        found = _divided(factors, detached(sides), is_transposed)
        x, matrix = start_from(found), transposed(matrix) if is_transposed else matrix
        for _ in range(derivative_order()):
            x = with_slope(found, x + _divided(factors, variation(sides - times_dense(matrix, x)), is_transposed))
    return x[:, 0].copy() if b.ndim == 1 else np.array(x, order="F")


declare(attribute=(linalg.SuperLU, "shape"), compiled=True)(lambda x: part(x, "lower").shape)
declare(attribute=(linalg.SuperLU, "perm_r"), compiled=True)(lambda x: part(x, "perm_r"))
declare(attribute=(linalg.SuperLU, "perm_c"), compiled=True)(lambda x: part(x, "perm_c"))


def _define_triangle(name: str, held: str) -> None:
    @declare(attribute=(linalg.SuperLU, name), compiled=True)
    def triangle(x: Any) -> Any:
        if part(x, "matrix") is not None:
            refuse_use("sparse.linalg.splu", "a derivative of `L` or `U`", "use `solve`")
        return made(sparse.csc_array, part(x, held))


_define_triangle("L", "lower")
_define_triangle("U", "upper")


@declare(linalg.splu, compiled=True)
def _splu(
    A: Any,
    permc_spec: Any = None,
    diag_pivot_thresh: Any = None,
    relax: Any = None,
    panel_size: Any = None,
    options: Any = None,
) -> Any:
    factors, is_singular = _factorised(
        A,
        np.float32,
        permc_spec=permc_spec,
        diag_pivot_thresh=diag_pivot_thresh,
        relax=relax,
        panel_size=panel_size,
        options=options,
    )
    if is_singular:
        raise RuntimeError("Factor is exactly singular")
    return factors


declare(linalg.factorized, compiled=True)(lambda A: _splu(A).solve)


@declare(linalg.spsolve, compiled=True, split="arrays")
def _spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: Any = True) -> Any:
    if sparse.issparse(b):
        if b.ndim == 2:
            refuse_if(b.shape[1] != 1, "`spsolve` is given several sparse right-hand sides", "make them dense")
        b = b.toarray().ravel()
    b = np.asarray(plain_array(b))
    factors, is_singular = _factorised(A, b.dtype, permc_spec=permc_spec)
    x = factors.solve(b) * (np.nan if is_singular else 1.0)
    return x[:, 0] if b.ndim == 2 and b.shape[1] == 1 else x
