"""Arrow columns of strings as code points, and back. Nothing here visits the rows one by one."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from lantern.compiler.boundary.packing import CODE, codes_of, spelled
from lantern.udfs.columns import starts_of


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def code_points_of(column: pa.Array, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Those of all the rows, and where each row starts and the last one ends."""
    column = column.cast(pa.large_string())
    if not len(column):
        return np.zeros(0, CODE), np.zeros(1, np.int64)
    _, offsets, data = column.buffers()
    starts = np.frombuffer(offsets, np.int64)[column.offset : column.offset + len(column) + 1]
    encoded, starts = np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]], starts - starts[0]
    if encoded.max(initial=0) < 0x80:
        return encoded.astype(CODE), starts
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        raise ValueError(f"{name} holds a string that is not UTF-8; mend it with `make_valid_utf8`") from None
    continuations = np.flatnonzero(encoded & 0xC0 == 0x80)
    return codes_of(encoded.tobytes().decode()), starts - np.searchsorted(continuations, starts)


def text_column(codes: np.ndarray, lengths: np.ndarray, is_null: np.ndarray) -> pa.Array:
    """The column whose rows have these lengths, given all their code points in order."""
    starts = starts_of(lengths)
    if codes.max(initial=0) < 0x80:
        encoded = codes.astype(np.uint8)
    else:
        encoded = np.frombuffer(spelled(codes).encode(), np.uint8)
        starts = np.append(np.flatnonzero(encoded & 0xC0 != 0x80), len(encoded))[starts]
    buffers = np.packbits(~is_null, bitorder="little"), starts, encoded
    return pa.Array.from_buffers(pa.large_string(), len(lengths), list(map(pa.py_buffer, buffers)))
