"""Parts of strings, and where they are. As in Python, a position counts code points, but the first is 1."""

from __future__ import annotations

from typing import Any, AnyStr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries import kinds
from lantern.queries.by_value import by_value, has_literal_rest, is_ascii
from lantern.queries.expressions import Expression
from lantern.queries.lookups import Kernel, Total
from lantern.queries.lowering import host_function

_LONGEST = int(np.iinfo(np.int32).max)


def substring(text: AnyStr, position: int, length: int) -> AnyStr:
    start = position - 1 if position > 0 else len(text) + position if position else 0
    return text[max(start, 0) : max(start + length, 0)]


def _sliced(texts: pa.Array, position: Any, length: Any) -> pa.Array:
    start, count = position.as_py() - (position.as_py() > 0), max(length.as_py(), 0)
    stop = _LONGEST if start < 0 <= start + count else start + count
    if texts.type == kinds.STRING and not is_ascii(texts):
        return pc.utf8_slice_codeunits(texts, start, stop)
    return pc.binary_slice(texts.view(pa.large_binary()), start, stop).view(texts.type)


@host_function("Substring")
def _substring(x: Expression) -> Kernel:
    return Total(_sliced) if has_literal_rest(x) else by_value(substring, x.type)
