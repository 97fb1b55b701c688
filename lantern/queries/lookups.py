"""Runs the host's kernels: on the entries of a dictionary, which a loop then looks up, or on a whole batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lantern.queries import kinds
from lantern.queries.arrow import array_of, column_of
from lantern.queries.columns import Column, Dictionary, Table
from lantern.queries.expressions import Expression
from lantern.queries.problems import Trouble
from lantern.queries.terms import FALSE, TRUE, attribute, load, shared
from lantern.queries.values import Value, as_scalar, literal_value

Kernel = Callable[..., Any]


@dataclass(frozen=True)
class Total:
    """A kernel that gives no null for a value, and no trouble. A scan can then filter by it."""

    kernel: Kernel

    def __call__(self, *arguments: Any) -> Any:
        return self.kernel(*arguments)


class _Results(NamedTuple):
    values: np.ndarray
    high: np.ndarray | None
    dictionary: Dictionary | None
    nulls: np.ndarray
    troubles: np.ndarray


def looked_up(x: Expression, kernel: Kernel, arguments: Sequence[Value], is_wide: bool) -> Value:
    if any(each.kind == "Literal" and each.value is None for each in x.arguments):
        return literal_value(None, x.type, is_wide)
    (coded,) = (value for value, each in zip(arguments, x.arguments, strict=True) if each.kind != "Literal")
    if coded.null is TRUE:
        return literal_value(None, x.type, is_wide)
    results = shared(_over_dictionary, x, kernel, coded.dictionary, is_wide)
    values, high, nulls, troubles = (
        load(attribute(results, n), coded.data) for n in ("values", "high", "nulls", "troubles")
    )
    if isinstance(kernel, Total) and not kinds.is_decimal(x.type):
        nulls = troubles = FALSE
    dictionary = attribute(results, "dictionary") if kinds.is_coded(x.type) else None
    return Value(x.type, values, nulls, troubles, high if is_wide and kinds.is_decimal(x.type) else None, dictionary)


def _over_dictionary(x: Expression, kernel: Kernel, dictionary: Dictionary, is_wide: bool) -> _Results:
    found, troubles = _applied(x, kernel, [dictionary.entries])
    nulls = np.zeros(len(found), bool) if found.nulls is None else found.nulls
    if found.high is not None and not is_wide:
        troubles = troubles | ((found.high != found.values >> 63) & ~nulls)
    high = found.upper_words() if is_wide and kinds.is_decimal(x.type) else None
    return _Results(found.values, high, found.dictionary, nulls, troubles)


def _applied(x: Expression, kernel: Kernel, arrays: list[pa.Array]) -> tuple[Column, np.ndarray]:
    given = iter(arrays)
    arguments = [as_scalar(each.value, each.type) if each.kind == "Literal" else next(given) for each in x.arguments]
    if not any(isinstance(each, pa.Array) for each in arguments):
        arguments[0] = pa.repeat(arguments[0], 1)
    try:
        found = kernel(*arguments)
    except (pa.ArrowInvalid, UnicodeError) as error:
        raise Trouble(f"{x.kind} met a value that only Spark can judge: {error}") from error
    array, troubles = found if isinstance(found, tuple) else (found, np.zeros(len(found), bool))
    return column_of(array, x.type), troubles


def over_batch(x: Expression, kernel: Kernel, table: Table) -> Column:
    """Each argument is a literal or a column of the table."""
    columns = [table.columns[each.name] for each in x.arguments if each.kind != "Literal"]
    if not table.length:
        return column_of(pa.nulls(0, x.type), x.type)
    if len(columns) == 1 and kinds.is_whole(columns[0].type) and not pa.types.is_null(columns[0].type):
        encoded = array_of(columns[0]).dictionary_encode(null_encoding="encode")  # dates and the like repeat a lot
        arrays, rows = [encoded.dictionary], encoded.indices.to_numpy()
    else:
        arrays, rows = list(map(array_of, columns)), None if columns else np.zeros(table.length, np.int32)
    found, troubles = _applied(x, kernel, arrays)
    if troubles.any():
        raise Trouble(f"{x.kind} met a value that is an error, or that only Spark can judge")
    return found if rows is None else found.take(rows)
