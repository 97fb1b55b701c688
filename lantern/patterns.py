"""The patterns of SciPy's sparse matrices, for what stores, copies or batches one. SciPy is not imported here."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern import trees

# SciPy's notes on the order of the entries. It would trust one that came with another pattern.
_CACHED_NOTES, _COO_NOTE = ("_has_canonical_format", "_has_sorted_indices"), "has_canonical_format"
NOTES = (*_CACHED_NOTES, _COO_NOTE)
DEFAULT_MAXPRINT = 50
_LARGEST_SIZE = 2**63 - 1


def has_pattern(x: Any) -> bool:
    """Whether it is a sparse matrix in a format that Lantern takes."""
    return bool(trees.pattern_names(type(x)))


def is_sparse(x: Any) -> bool:
    """In any of SciPy's formats, also as a subclass."""
    return any(str(base.__module__).startswith("scipy.sparse.") and "_format" in vars(base) for base in type(x).__mro__)


def are_alike(x: Any, other: Any) -> bool:
    """Whether they are sparse matrices whose values can be paired."""
    try:
        trees.require_same_pattern(x, other)
    except ValueError:
        return False
    return has_pattern(x) and x.data.shape == other.data.shape


def stored_attributes(matrix: Any) -> dict[str, Any]:
    """All but those that a new matrix can start without."""
    attributes = {name: x for name, x in trees.attributes_of(matrix).items() if name not in NOTES}
    return {name: x for name, x in attributes.items() if name != "maxprint" or x != DEFAULT_MAXPRINT}


def indices_of(matrix: Any) -> dict[tuple[Any, ...], Any]:
    """The arrays of its pattern, by their paths."""
    found = (part for part in trees.parts_in(matrix, trees.WITH_PATTERNS) if part.is_array)
    return {part.path: part.value for part in found if part.path[0] in trees.pattern_names(type(matrix))}


def arrays_of(matrix: Any) -> dict[tuple[Any, ...], Any]:
    return indices_of(matrix) | {("data",): matrix.data}


def forget_order(matrix: Any) -> None:
    """For one that has been given another pattern."""
    for name in _CACHED_NOTES:
        vars(matrix).pop(name, None)
    if matrix.format == "coo":
        vars(matrix)[_COO_NOTE] = False


def flaw_of(matrix: Any) -> str | None:
    """What is malformed in it. SciPy's own check lets some of this pass, and its kernels then read out of bounds."""
    shape, data, format = matrix._shape, matrix.data, matrix.format
    if not (type(shape) is tuple and all(type(size) is int and 0 <= size <= _LARGEST_SIZE for size in shape)):
        return "its shape is not a tuple of sizes"
    may_have_one_axis = format in ("csr", "coo") and type(matrix).__name__.endswith("_array")
    if not (len(shape) == 2 or (may_have_one_axis and (len(shape) == 1 or (format == "coo" and shape)))):
        return f"it cannot have the shape {shape}"
    if not isinstance(data, np.ndarray) or data.ndim != (2 if format == "dia" else 1):
        return f"its `data` is not a {'matrix' if format == 'dia' else 'vector'}"
    if data.dtype.kind not in "biufc" or data.dtype == np.float16:
        return f"its `data` cannot be {data.dtype}"
    if format == "dia":
        return _flaw_of_offsets(matrix.offsets, len(data))
    if format == "coo":
        if type(matrix.coords) is not tuple or len(matrix.coords) != len(shape):
            return "its `coords` is not a tuple with a vector for each axis"
        flaws = (_flaw_of_indices("coords", x, len(data), size) for x, size in zip(matrix.coords, shape, strict=True))
        return next(filter(None, flaws), None)
    major, minor = shape[::-1] if format == "csc" else (1, *shape)[-2:]
    if flaw := _flaw_of_vector("indptr", starts := matrix.indptr, major + 1):
        return flaw
    if starts[0] != 0 or starts[-1] > len(data) or np.any(starts[1:] < starts[:-1]):
        return "its `indptr` does not rise from 0 to the number of entries"
    return _flaw_of_indices("indices", matrix.indices, len(data), minor, used=starts[-1])


def _flaw_of_vector(name: str, x: Any, length: int) -> str | None:
    if not isinstance(x, np.ndarray) or x.ndim != 1 or x.dtype.kind not in "iu":
        return f"its `{name}` is not a vector of integers"
    return None if len(x) == length else f"its `{name}` has the length {len(x)}, and needs {length}"


def _flaw_of_indices(name: str, x: Any, length: int, size: int, used: int | None = None) -> str | None:
    if flaw := _flaw_of_vector(name, x, length):
        return flaw
    for index in (x[:used].min(), x[:used].max()) if len(x[:used]) else ():
        if not 0 <= int(index) < size:
            return f"its `{name}` holds {index}, which is outside an axis of {size}"
    return None


def _flaw_of_offsets(offsets: Any, count: int) -> str | None:
    if flaw := _flaw_of_vector("offsets", offsets, count):
        return flaw
    return None if len(np.unique(offsets)) == count else "its `offsets` names a diagonal twice"
