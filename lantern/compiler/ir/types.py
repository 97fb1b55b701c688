"""The types of IR values.

A size or stride is an `int` where the compiler knows it and `None` where only the running program does.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

Sizes = tuple[int | None, ...]

BOOL = np.dtype(np.bool_)
INT = np.dtype(np.int64)
FLOAT = np.dtype(np.float64)
DTYPES = tuple(np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split())
COMPLEX = np.dtype(np.complex128)
STAGED_DTYPES = (*DTYPES, np.dtype(np.complex64), COMPLEX)  # the passes know only the real ones


def known_size(shape: Sizes) -> int | None:
    return None if None in shape else math.prod(size or 0 for size in shape)


def c_strides(shape: Sizes) -> Sizes:
    return tuple(known_size(shape[axis + 1 :]) for axis in range(len(shape)))


def common(first: Sizes, second: Sizes) -> Sizes:
    """What is known of sizes that may be either."""
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def _spell(sizes: Sizes) -> str:
    return ", ".join("?" if size is None else str(size) for size in sizes)


def _spell_elements(dtype: np.dtype, shape: Sizes) -> str:
    name = "bool" if dtype == BOOL else f"{dtype.kind}{8 * dtype.itemsize}"
    return name + (f"[{_spell(shape)}]" if shape else "")


@dataclass(frozen=True)
class Tensor:
    """An immutable value. With no axes, it is a scalar."""

    dtype: np.dtype
    shape: Sizes = ()

    def __str__(self) -> str:
        return _spell_elements(self.dtype, self.shape)


@dataclass(frozen=True)
class Array:
    """A reference: a strided view of a mutable buffer. Strides count elements."""

    dtype: np.dtype
    shape: Sizes
    strides: Sizes
    contiguous: bool  # known to be in C order without gaps, which unknown strides cannot say

    @staticmethod
    def dense(dtype: np.dtype, shape: Sizes) -> Array:
        return Array(dtype, shape, c_strides(shape), True)

    def __str__(self) -> str:
        layout = "" if self.contiguous else f"{{{_spell(self.strides)}}}"
        return f"&{_spell_elements(self.dtype, self.shape)}{layout}"


class Stretch:
    """A part of the program between a mark of the tape and the rewinding to it."""

    def __str__(self) -> str:
        return "tape"


@dataclass(eq=False)
class Table:
    """A nullable reference to mutable rows of named fields. A record is a table of one row.

    Tables are nominal, so a field can refer to its own table.
    """

    name: str
    fields: list[tuple[str, Type]] = field(default_factory=list, repr=False)
    write_once: bool = False  # whether each cell is put at most once, before any `get` of it
    by_columns: bool = False  # whether `lower.columns` has made its rows single words, which all the fields share
    stretch: Stretch | None = None  # if it lies on the tape. `lower.tape` takes this from those that must not

    def __str__(self) -> str:
        return f"&{self.name}"


@dataclass(frozen=True)
class Function:
    """A local function. It can be passed down, but never returned or stored."""

    params: tuple[Type, ...]
    results: tuple[Type, ...]

    def __str__(self) -> str:
        return f"fn({', '.join(map(str, self.params))}) -> ({', '.join(map(str, self.results))})"


Type = Tensor | Array | Table | Function


def is_scalar(type: Type) -> bool:
    return isinstance(type, Tensor) and not type.shape


def is_tensor(type: Type) -> bool:
    """Whether it is a value with at least one axis."""
    return isinstance(type, Tensor) and bool(type.shape)


def is_reference(type: Type) -> bool:
    return isinstance(type, Array | Table)


def has_count(type: Type) -> bool:
    """Whether it is a reference that keeps its memory alive."""
    return isinstance(type, Array) or (isinstance(type, Table) and type.stretch is None)


def has_adjoint(type: Type) -> bool:
    """Whether derivatives flow through it as values; references have shadows instead."""
    return isinstance(type, Tensor) and type.dtype.kind == "f"


def words(type: Type) -> int:
    """The 8-byte words that it takes in a table's row or a message to Python."""
    return 2 + 2 * (len(type.shape) + is_complex(type)) if isinstance(type, Array) else 1


def is_complex(type: Type) -> bool:
    return isinstance(type, Tensor | Array) and type.dtype.kind == "c"


def part_dtype(dtype: np.dtype) -> np.dtype:
    """Of the real and imaginary parts."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def in_pairs(type: Type) -> Type:
    """With a last axis of two floats in place of each complex number."""
    if isinstance(type, Function):
        return Function(tuple(map(in_pairs, type.params)), tuple(map(in_pairs, type.results)))
    if isinstance(type, Table) or not is_complex(type):
        return type
    if isinstance(type, Tensor):
        return Tensor(part_dtype(type.dtype), (*type.shape, 2))
    strides = (*(stride and 2 * stride for stride in type.strides), 1)
    return Array(part_dtype(type.dtype), (*type.shape, 2), strides, type.contiguous)


def reachable_tables(types: list[Type]) -> list[Table]:
    found: dict[Table, None] = {}
    pending = list(types)
    while pending:
        type = pending.pop()
        if isinstance(type, Table) and type not in found:
            found[type] = None
            pending += [held for _, held in type.fields]
    return list(found)


def fits(given: Type, wanted: Type) -> bool:
    """Whether a value of one type may stand where the other is declared."""
    if given is wanted:
        return True
    if isinstance(given, (Tensor, Array)) and type(wanted) is type(given):
        if given.dtype != wanted.dtype or len(given.shape) != len(wanted.shape):
            return False
        return given.shape == wanted.shape or all(
            a == b or a is None or b is None for a, b in zip(given.shape, wanted.shape, strict=True)
        )
    if isinstance(given, Function) and isinstance(wanted, Function):
        ours, theirs = given.params + given.results, wanted.params + wanted.results
        return len(ours) == len(theirs) and all(map(fits, ours, theirs))
    return False
