"""Gives each array or struct some bytes that are equal, and ordered, just as the values are in Spark."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries import kinds

_BYTES = pa.large_binary()
# A shorter array comes first, and a null before any value.
_END, _NULL, _VALUE, _NOTHING = (pa.scalar(x, _BYTES) for x in (b"\0", b"\1", b"\2", b""))


def float_order(values: np.ndarray) -> np.ndarray:
    """Integers in the order of these floats. NaN is greatest, and -0.0 equals 0.0."""
    with np.errstate(all="ignore"):
        bits = np.where(np.isnan(values), np.nan, values.astype(np.float64) + 0.0).view(np.int64)
    return bits ^ (bits >> 63 & 2**63 - 1)


def ordered_bytes(values: pa.Array) -> pa.Array:
    """Null for a null. No result is the start of another, so they can be joined."""
    type = values.type
    if pa.types.is_null(type):
        return values.cast(_BYTES)
    if pa.types.is_struct(type):
        start = pc.if_else(values.is_valid(), _NOTHING, pa.scalar(None, _BYTES))
        return _joined(start, *map(_part, values.flatten()))
    if pa.types.is_list(type):
        starts = np.append(0, values.value_lengths().fill_null(0).to_numpy().cumsum())
        parts = pa.LargeListArray.from_arrays(starts, _part(values.flatten()), mask=values.is_null())
        return _joined(pc.binary_join(parts, _NOTHING), _END)
    if not kinds.is_coded(type):
        words = _words_of(values)
        packed = pa.py_buffer(np.stack(words, axis=1).astype(">i8").reshape(-1).view(np.uint8))
        found = pa.Array.from_buffers(pa.binary(8 * len(words)), len(values), [None, packed]).cast(_BYTES)
        return pc.if_else(values.is_valid(), found, pa.scalar(None, _BYTES))
    return _joined(pc.replace_substring(values.cast(_BYTES), b"\0", b"\0\1"), _END, _END)


def _part(values: pa.Array) -> pa.Array:
    return _joined(_VALUE, ordered_bytes(values)).fill_null(_NULL)


def _joined(*parts: pa.Array | pa.Scalar) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _NOTHING)


def _words_of(values: pa.Array) -> list[np.ndarray]:
    """To be compared without a sign, the most significant first."""
    if kinds.is_decimal(values.type):
        words = np.frombuffer(values.buffers()[1] or b"", np.int64, 2 * len(values), 16 * values.offset)
        return [words[1::2] ^ kinds.SIGN_BIT, words[::2]]
    if kinds.is_float(values.type):
        return [float_order(values.fill_null(0).to_numpy()) ^ kinds.SIGN_BIT]
    if pa.types.is_temporal(values.type):
        values = values.view(kinds.INT if values.type == kinds.DATE else kinds.LONG)
    return [values.cast(kinds.LONG).fill_null(0).to_numpy() ^ kinds.SIGN_BIT]
