"""`partition` and `argpartition`.

The order on either side of the chosen element depends on NumPy's version and on the processor, and a program can see
it. So NumPy computes them at run time. A derivative follows each element to its place.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from lantern.compiler.boundary.actions import only_result
from lantern.compiler.boundary.answers import partition_with_origins
from lantern.compiler.library.numpy.operands import axis_of, laid_out_like
from lantern.compiler.library.numpy.rows import flattened
from lantern.compiler.library.slopes import derivative_order, detached, with_slope
from lantern.compiler.stage.outputs import fill_from_python
from lantern.compiler.stage.rules import declare


@declare()
def _ask_numpy(function: Any, operands: tuple[Any, ...], found: Any, origins: Any = None) -> None:
    if origins is None:
        fill_from_python(function.__name__, partial(only_result, function), operands, [found])
    else:
        fill_from_python(function.__name__, partition_with_origins, operands, [found, origins])


@declare(np.argpartition, method=(np.ndarray, "argpartition"), compiled=True, split="arrays")
def _argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    a = flattened(a) if axis is None or np.ndim(a) == 0 else np.asarray(a)
    found = np.empty(a.shape, np.intp)
    _ask_numpy(np.argpartition, (detached(a), np.asarray(kth), axis), found)
    return found


@declare(np.partition, compiled=True, split="arrays")
def _partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    a = flattened(a) if axis is None else np.asarray(a)
    axis = 0 if axis is None else axis_of(axis, a.ndim)
    found, operands = np.empty(a.shape, a.dtype), (detached(a), np.asarray(kth), axis)
    if not derivative_order() or a.dtype.kind != "f":
        _ask_numpy(np.partition, operands, found)
        return laid_out_like(found, a)
    origins = np.empty(a.shape, np.intp)
    _ask_numpy(np.partition, operands, found, origins)
    return laid_out_like(with_slope(found, np.take_along_axis(a, origins, axis)), a)


@declare(method=(np.ndarray, "partition"), compiled=True, split="arrays")
def _partition_in_place(a: Any, kth: Any, axis: Any = -1) -> None:
    a[...] = np.partition(a, kth, axis_of(axis, a.ndim))
