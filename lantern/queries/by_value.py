"""Kernels that call a Python function on each row, and the choice of Arrow's where it is known to give the same."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries.columns import offsets_and_bytes
from lantern.queries.expressions import Expression
from lantern.queries.kinds import Type
from lantern.queries.lookups import Kernel


class Troubled(Exception):
    """Raised for one row: Spark raises an error there, or only Spark can judge it."""


def length_of(*arguments: Any) -> int:
    return next(len(x) for x in arguments if isinstance(x, pa.Array))


def spread(*arguments: Any) -> list[pa.Array]:
    """With each literal repeated for every row."""
    length = length_of(*arguments)
    return [x if isinstance(x, pa.Array) else pa.repeat(x, length) for x in arguments]


def _rows(arguments: tuple[Any, ...]) -> zip[tuple[Any, ...]]:
    columns = (x.to_pylist() if isinstance(x, pa.Array) else itertools.repeat(x.as_py()) for x in arguments)
    return zip(*columns, strict=False)


def by_value(function: Callable[..., Any], type: Type, strict: bool = True) -> Kernel:
    """`function` may give None or raise `Troubled`. If it is `strict`, a row with a null is null without it."""

    def kernel(*arguments: Any) -> tuple[pa.Array, np.ndarray]:
        results, troubles = [], np.zeros(length_of(*arguments), bool)
        for n, row in enumerate(_rows(arguments)):
            try:
                results.append(None if strict and None in row else function(*row))
            except Troubled:
                results.append(None)
                troubles[n] = True
        return pa.array(results, type), troubles

    return kernel


def either(is_easy: Callable[[pa.Array], pa.Array], fast: Kernel, slow: Kernel) -> Kernel:
    """`fast` takes the rows whose first argument is easy or null, and has no trouble. The others are literals."""

    def kernel(values: pa.Array, *literals: pa.Scalar) -> Any:
        easy = marks_of(is_easy(values), if_null=True)
        if easy.all():
            return fast(values, *literals)
        rest, troubles = with_troubles(slow(values.filter(~easy), *literals))
        both = pa.concat_arrays([rest, fast(values.filter(easy), *literals).cast(rest.type)])
        places = np.where(easy, len(rest) + easy.cumsum(), (~easy).cumsum()) - 1
        return both.take(places), np.pad(troubles, (0, len(both) - len(rest)))[places]

    return kernel


def with_troubles(result: Any) -> tuple[pa.Array, np.ndarray]:
    """Of a kernel."""
    return result if isinstance(result, tuple) else (result, np.zeros(len(result), bool))


def marks_of(booleans: pa.Array, if_null: bool = False) -> np.ndarray:
    return booleans.fill_null(if_null).to_numpy(zero_copy_only=False)


def matching(pattern: str) -> Callable[[pa.Array], pa.Array]:
    return lambda texts: pc.match_substring_regex(texts, f"^(?:{pattern})$")


def has_literal_rest(x: Expression) -> bool:
    """Whether all its arguments but the first are literals, and none of them null."""
    return all(each.kind == "Literal" and each.value is not None for each in x.arguments[1:])


def bytes_of(texts: pa.Array) -> np.ndarray:
    offsets, data = offsets_and_bytes(texts)
    return data[offsets[0] : offsets[-1]]


def is_ascii(texts: pa.Array) -> bool:
    return bool(bytes_of(texts).max(initial=0) < 128)


def checked(texts: pa.Array) -> pa.Array:
    """Spark lets a string hold bytes that are not UTF-8, and counts them otherwise than Arrow. This raises for them."""
    if not is_ascii(texts):
        texts.validate(full=True)
    return texts
