"""Arrays of a few numbers, which staging keeps apart, so that shape arithmetic leaves constant sizes constant.

In `(batch, 256)`, built by Shape, Gather and Concat, the compiler still knows the 256, and which size the batch is.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lantern.compiler.stage.calls import call
from lantern.compiler.stage.outputs import natively
from lantern.compiler.stage.values import is_static
from lantern.onnx.graph import Node
from lantern.onnx.operators.registry import Kind, Operator, Role

MOST_ELEMENTS = 16


class Small(NamedTuple):
    elements: np.ndarray  # of objects: NumPy's scalars, and staged values for them
    dtype: np.dtype

    @staticmethod
    def of(array: np.ndarray) -> Small:
        return Small(_objects(list(array.flat), array.shape), array.dtype)

    @staticmethod
    def of_sizes(sizes: Any) -> Small:
        """A tuple of integers, or just one."""
        listed, shape = (sizes, (len(sizes),)) if isinstance(sizes, tuple) else ([sizes], ())
        return Small(_objects([call(np.int64, size) for size in listed], shape), np.dtype(np.int64))

    def is_constant(self) -> bool:
        return is_static(tuple(self.elements.flat))

    def constant(self) -> np.ndarray:
        return self.elements.astype(self.dtype)

    def staged(self) -> Any:
        return call(np.reshape, call(np.array, tuple(self.elements.flat), self.dtype), self.elements.shape)


def _objects(elements: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(elements, object, len(elements)).reshape(shape)


def evaluate(operator: Operator, node: Node, given: list[Any]) -> list[Small] | None:
    """The node's outputs, if its inputs are small and the outputs can be kept so."""
    if not operator.folds or not all(x is None or isinstance(x, Small) for x in given):
        return None
    varying = [position for position, x in enumerate(given) if x is not None and not x.is_constant()]
    if varying and operator.kind is Kind.ELEMENTWISE:
        return _one_by_one(operator, node, given)
    if varying and (operator.kind is not Kind.MOVES or any(operator.role(n) is not Role.DATA for n in varying)):
        return None
    arrays = [
        x and (x.elements if varying and operator.role(position) is Role.DATA else x.constant())
        for position, x in enumerate(given)
    ]
    results = natively(operator.compute, arrays, node.attributes)
    if any(x.size > MOST_ELEMENTS for x in results):
        return None
    dtypes = [x.dtype if dtype is None else dtype for x, dtype in zip(results, node.dtypes, strict=False)]
    pairs = zip(results, dtypes, strict=False)
    return [Small(x, dtype) if varying else Small.of(natively(x.astype, dtype)) for x, dtype in pairs]


def _one_by_one(operator: Operator, node: Node, given: list[Any]) -> list[Small] | None:
    columns = natively(np.broadcast_arrays, *(np.array(None) if x is None else x.elements for x in given))
    dtype = node.dtypes[0]
    if columns[0].size > MOST_ELEMENTS or dtype is None:
        return None

    def element(*operands: Any) -> Any:
        run = natively if is_static(operands) else call
        return run(dtype.type, run(operator.function, *operands, **node.attributes))

    rows = zip(*(column.flat for column in columns), strict=True)
    return [Small(_objects([element(*row) for row in rows], columns[0].shape), dtype)]
