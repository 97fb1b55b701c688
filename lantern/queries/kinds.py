"""SQL's types are Arrow's. These are the kinds that the engine tells apart."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.types as types

Type: TypeAlias = pa.DataType
Types = Mapping[str, Type]  # of columns, by name

BOOLEAN, INT, LONG, DOUBLE, STRING, DATE = (
    pa.bool_(),
    pa.int32(),
    pa.int64(),
    pa.float64(),
    pa.large_string(),
    pa.date32(),
)
TIMESTAMP, LOCAL_TIMESTAMP, DURATION = pa.timestamp("us", "UTC"), pa.timestamp("us"), pa.duration("us")
# Of literals only. A value is a tuple of months, days and microseconds.
INTERVAL = pa.month_day_nano_interval()
SIGN_BIT = -(2**63)  # of a LONG; flipping it turns the signed order into the unsigned one, and back

is_float, is_decimal, is_integer = types.is_floating, types.is_decimal, types.is_integer


def is_whole(type: Type) -> bool:
    """Whether a value is an integer in a loop, in the order of the values: a decimal is its digits, a date its days."""
    return is_integer(type) or is_decimal(type) or types.is_temporal(type) or types.is_null(type)


def is_coded(type: Type) -> bool:
    """Whether a value is a position in a dictionary, as strings, arrays and all other values of any size are."""
    return not (is_whole(type) or is_float(type) or type == BOOLEAN)


def is_text(type: Type) -> bool:
    return types.is_large_string(type) or types.is_large_binary(type)


def is_flat(type: Type) -> bool:
    return not types.is_nested(type)


def is_comparable(type: Type) -> bool:
    parts = [type.field(n).type for n in range(type.num_fields)]
    return not types.is_map(type) and type != INTERVAL and all(map(is_comparable, parts))


def dtype_in_loops(type: Type) -> np.dtype:
    return np.dtype(np.float64 if is_float(type) else np.bool_ if type == BOOLEAN else np.int64)


def limits_of(type: Type) -> tuple[int, int]:
    """The least and greatest integer of a whole type."""
    if is_decimal(type):
        return 1 - 10**type.precision, 10**type.precision - 1
    return -(1 << type.bit_width - 1), (1 << type.bit_width - 1) - 1
