"""Puts items together as batches."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lantern import patterns
from lantern.data import sparse_rows
from lantern.storage.catalog import can_hold_itself
from lantern.storage.objects import array_of


class TensorDataset:
    """A dataset of arrays with the same number of rows. Item `i` is the tuple of row `i` of each array.

    A loader makes each batch by indexing each array once. A SciPy sparse matrix is held as CSR.
    """

    def __init__(self, *tensors: Any) -> None:
        self.tensors = tuple(sparse_rows.as_csr(x) if patterns.is_sparse(x) else np.asarray(x) for x in tensors)
        shapes = [each.shape for each in self.tensors]
        if () in shapes or len({shape[0] for shape in shapes}) != 1:
            raise ValueError(f"TensorDataset takes arrays with the same number of rows, not of the shapes {shapes}")

    def __len__(self) -> int:
        return length_of(self.tensors[0])

    def __getitem__(self, index: Any) -> tuple[Any, ...]:
        return tuple(each[index] for each in self.tensors)


def length_of(dataset: Any) -> int:
    """SciPy gives a sparse matrix no length."""
    return dataset.shape[0] if patterns.is_sparse(dataset) else len(dataset)


def whole_batch(dataset: Any, indices: np.ndarray) -> Any:
    """What collating these items would give, if it can be had by indexing arrays once. Otherwise None."""
    is_bare = type(dataset) in (np.ndarray, np.memmap) or patterns.is_sparse(dataset)
    if not is_bare and getattr(type(dataset), "__getitem__", None) is not TensorDataset.__getitem__:
        return None
    arrays = (dataset,) if is_bare else dataset.tensors
    if any(array.dtype.kind not in "biuf" for array in arrays):
        return None
    batch = tuple(x[indices] if patterns.is_sparse(x) else np.ascontiguousarray(x[indices]) for x in arrays)
    return batch[0] if is_bare else batch


def collate(items: Sequence[Any], where: str = "item") -> Any:
    """Stacks arrays, numbers and sparse rows, also inside tuples and dicts. All else is gathered in lists."""
    forms = [_form(item) for item in items]
    first = items[0]
    if all(map(sparse_rows.is_row, items)):
        return sparse_rows.stacked(items, where)
    if "tree" in forms or set(forms) == {"object"}:
        return list(items)
    for form in forms:
        if form != forms[0]:
            raise ValueError(f"cannot batch {where}: one is {forms[0]}, and another {form}; pass a `collate_fn`")
    if forms[0] == "an image":
        raise TypeError(f"cannot batch {where}, which is a {type(first).__name__}; make it an array with `np.asarray`")
    if isinstance(first, Mapping):
        if odd := [item for item in items if item.keys() != first.keys()]:
            raise ValueError(f"cannot batch {where}: one has the keys {list(first)}, and another {list(odd[0])}")
        return {key: collate([item[key] for item in items], f"{where}[{key!r}]") for key in first}
    if isinstance(first, tuple):
        columns = [collate(column, f"{where}[{i}]") for i, column in enumerate(zip(*items, strict=True))]
        return tuple.__new__(type(first), columns)
    return _stacked([array_of(item) for item in items], where)


def _form(item: Any) -> str:
    if isinstance(item, str | bytes):
        return "object"
    if isinstance(item, int | float | np.generic) or hasattr(type(item), "__dlpack__"):
        return "an array or number"
    if isinstance(item, tuple):
        return "tree" if hasattr(item, "_fields") and _is_tree(item) else f"a tuple of {len(item)}"
    if isinstance(item, Mapping):
        return "a dict"
    return "an image" if hasattr(type(item), "__array_interface__") else "object"


def _is_tree(record: tuple[Any, ...]) -> bool:
    parts = (each for part in record for each in (part if type(part) in (list, tuple) else (part,)))
    return can_hold_itself(type(record)) or any(type(part) is type(record) for part in parts)


def _stacked(arrays: list[np.ndarray], where: str) -> np.ndarray:
    for array in arrays:
        if array.shape != arrays[0].shape:
            raise ValueError(
                f"cannot stack {where}: one has the shape {arrays[0].shape}, and another {array.shape}. Pass a"
                " `collate_fn` that pads with `pad_sequence`, or `collate_fn=list` to keep them apart; for images, give"
                " `ImageFolder` a `size`"
            )
    return np.ascontiguousarray(np.stack(arrays))


def pad_sequence(
    sequences: Iterable[Any], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> np.ndarray:
    """Stack arrays of the shapes `(length, ...)` as `(longest, batch, ...)`, filling the gaps with `padding_value`.

    With `batch_first`, the result is shaped `(batch, longest, ...)`. `padding_side` is `"right"` or `"left"`.
    """
    arrays = [np.asarray(each) for each in sequences]
    if padding_side not in ("left", "right"):
        raise ValueError(f"padding_side must be 'left' or 'right', not {padding_side!r}")
    if not arrays:
        raise ValueError("pad_sequence needs at least one sequence")
    for i, array in enumerate(arrays):
        if not array.ndim or array.shape[1:] != arrays[0].shape[1:]:
            raise ValueError(
                f"sequences have their length as the first axis and agree in the others, but sequence {i} has the shape"
                f" {array.shape}" + (f", and the first {arrays[0].shape}" if i else "")
            )
    # An empty list would make NumPy turn integers into floats.
    dtype = np.result_type(*({array.dtype for array in arrays if len(array)} or {arrays[0].dtype}))
    with np.errstate(invalid="ignore"):
        filler = np.asarray(padding_value).astype(dtype)
    if dtype.kind != "f" and filler != padding_value:
        raise ValueError(f"{dtype} sequences cannot be padded with {padding_value}")
    longest = max(map(len, arrays))
    sizes = (len(arrays), longest) if batch_first else (longest, len(arrays))
    padded = np.full(sizes + arrays[0].shape[1:], filler, dtype)
    for row, array in zip(padded if batch_first else padded.swapaxes(0, 1), arrays, strict=True):
        start = 0 if padding_side == "right" else longest - len(array)
        row[start : start + len(array)] = array
    return padded
