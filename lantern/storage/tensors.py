"""Hands out the tensors of a file as the arrays and numbers that its nodes stand for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from lantern import arrays
from lantern.storage.files import BadFile, Tensor
from lantern.storage.layout import Node, place

_PYTHON_NUMBERS: dict[str, tuple[type, str]] = {"bool": (bool, "b"), "int": (int, "iu"), "float": (float, "fiu")}
_KEYS_SHOWN = 8


def require_keys(missing: Iterable[str], unexpected: Iterable[str]) -> None:
    problems = []
    for problem, keys in ("missing from the file", list(missing)), ("unexpected in the file", list(unexpected)):
        if keys:
            more = f" and {len(keys) - _KEYS_SHOWN} more" if len(keys) > _KEYS_SHOWN else ""
            problems.append(f"{problem}: {', '.join(map(place, keys[:_KEYS_SHOWN]))}{more}")
    if problems:
        raise BadFile(f"its keys are not those of `like`; {'; '.join(problems)}")


class Tensors:
    def __init__(self, nodes: list[Node], tensors: dict[str, Tensor]) -> None:
        self._nodes, self._tensors = nodes, tensors
        self._arrays: dict[tuple[int, np.dtype, bool], np.ndarray] = {}
        names = defaultdict(list)
        for index, node in enumerate(nodes):
            if "tensor" in node:
                names[node.get("same_as", index)].append(node["tensor"])
        # One name of a tied array is enough: safetensors' PyTorch side writes no more.
        self._keys = {index: [key for key in keys if key in tensors] for index, keys in names.items()}
        known = {key for keys in names.values() for key in keys}
        missing = (names[index][0] for index, keys in self._keys.items() if not keys)
        require_keys(missing, (key for key in tensors if key not in known))

    def _tensor(self, index: int) -> tuple[str, Tensor]:
        key = self._keys[self._nodes[index].get("same_as", index)][0]
        return key, self._tensors[key]

    def describe(self, index: int) -> str:
        return str(self._tensor(index)[1])

    def array(self, index: int, like: np.ndarray | None, fixes_shape: bool) -> np.ndarray:
        index = self._nodes[index].get("same_as", index)
        key, tensor = self._tensor(index)
        dtype = np.dtype(tensor.widened_dtype if like is None else like.dtype.name)
        if like is not None:
            is_narrow = "float" in tensor.dtype and tensor.stored.itemsize <= 2 < dtype.itemsize and dtype.kind == "f"
            if (tensor.dtype != dtype.name and not is_narrow) or (fixes_shape and tensor.stored.shape != like.shape):
                raise BadFile(f"{place(key)} is {tensor} in the file, but {dtype} of shape {like.shape} in `like`")
        if (wanted := (index, dtype, arrays.is_on_gpu(like))) not in self._arrays:
            self.require_equal([index])
            self._arrays[wanted] = arrays.beside(like, tensor.widened().astype(dtype, copy=False))
        return self._arrays[wanted]

    def require_equal(self, indices: list[int]) -> None:
        first, *others = (key for index in indices for key in self._keys[self._nodes[index].get("same_as", index)])
        for other in others:
            one, two = self._tensors[first], self._tensors[other]
            if str(one) != str(two) or not np.array_equal(one.stored, two.stored, equal_nan=True):
                raise BadFile(f"{place(first)} and {place(other)} must be one array, but they differ in the file")

    def number(self, index: int) -> Any:
        kind, (key, tensor) = self._nodes[index]["kind"], self._tensor(index)
        array = tensor.widened()
        convert, dtype_kinds = _PYTHON_NUMBERS.get(kind, (array.dtype.type, "biufc"))
        if kind == "float" and self._nodes[index].get("complex"):
            convert, dtype_kinds = complex, "fiuc"
        if array.ndim or array.dtype.kind not in dtype_kinds:
            raise BadFile(f"{place(key)} is {tensor} in the file, but must be a single {kind}, of shape ()")
        return convert(array[()])
