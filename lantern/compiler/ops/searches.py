"""Sorting and searching by the runtime's kernels. csrc/runtime/search_kernels.h gives their operands."""

from __future__ import annotations

import numpy as np

from lantern.compiler.ir.nodes import Op, Value, literal
from lantern.compiler.ir.types import INT, Tensor, Type
from lantern.compiler.ops.tuned import Tuned, run_kernel


class Search(Tuned):
    """It has no derivative, so staging gives it only constants."""

    works_on_images = False

    def __init__(self, name: str, dtype: np.dtype = INT, rank: int = 1, tensor_count: int = 1) -> None:
        super().__init__(name, tensor_count, rank)
        self.dtype = dtype

    def infer(self, attrs: None, *operands: Value) -> Type:
        _, sizes, _ = self.parts(operands)
        return Tensor(self.dtype, tuple(map(literal, sizes)))


KEY_DTYPES = tuple(map(np.dtype, ("float32", "float64", "int32", "int64")))
SORTS = {dtype: Search(f"sort_{dtype}", dtype, rank=2) for dtype in KEY_DTYPES}
PLACE_EXTREMES = {dtype: Search(f"place_extremes_{dtype}") for dtype in KEY_DTYPES}
count_marks, list_marks = Search("count_marks"), Search("list_marks")
scale_wide = Search("scale_wide", tensor_count=0)
_NAMES = {each.name for each in (*SORTS.values(), *PLACE_EXTREMES.values(), count_marks, list_marks)}


def is_search(op: Op) -> bool:
    return op.primitive is run_kernel and run_kernel.attrs(op).kernel in _NAMES
