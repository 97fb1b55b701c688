"""Tests of strings against a literal. They run once for each entry of a dictionary."""

from __future__ import annotations

import operator
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries import _kernels, kinds
from lantern.queries.columns import offsets_and_bytes
from lantern.queries.expressions import Expression
from lantern.queries.lookups import Kernel, Total
from lantern.queries.lowering import host_function

_COMPARISONS = {
    "EqualTo": pc.equal,
    "LessThan": pc.less,
    "LessThanOrEqual": pc.less_equal,
    "GreaterThan": pc.greater,
    "GreaterThanOrEqual": pc.greater_equal,
}
_SHAPES = {"StartsWith": lambda x: [x, ""], "EndsWith": lambda x: ["", x], "Contains": lambda x: ["", x, ""]}
_BY_ROW = {"StartsWith": str.startswith, "EndsWith": str.endswith, "Contains": operator.contains}


@host_function(*_COMPARISONS)
def _compare(x: Expression) -> Kernel | None:
    has_one_literal = sum(each.kind == "Literal" for each in x.arguments) == 1
    return Total(_COMPARISONS[x.kind]) if has_one_literal and kinds.is_text(x.arguments[0].type) else None


@host_function("InTexts")
def _among(x: Expression) -> Kernel:
    """An `IN` of string literals, none of them null."""
    return Total(lambda texts, *items: pc.is_in(texts, pa.array([item.as_py() for item in items], texts.type)))


def _has_pieces(texts: pa.Array, pieces: list[str]) -> pa.Array:
    if len(pieces) == 1:
        return pc.equal(texts, pa.scalar(pieces[0], texts.type))
    kept = [pieces[0], *filter(None, pieces[1:-1]), pieces[-1]]
    _kernels.match_pieces(found := np.empty(len(texts), bool), *offsets_and_bytes(texts), [x.encode() for x in kept])
    return pa.array(found)


@host_function(*_SHAPES)
def _has_part(x: Expression) -> Kernel | None:
    if x.arguments[0].type != kinds.STRING:
        return None
    if x.arguments[1].kind == "Literal":
        return Total(lambda texts, part: _with_nulls(_has_pieces(texts, _SHAPES[x.kind](part.as_py())), texts))

    def by_row(texts: Any, parts: pa.Array) -> pa.Array:
        given = texts.to_pylist() if isinstance(texts, pa.Array) else [texts.as_py()] * len(parts)
        pairs = zip(given, parts.to_pylist(), strict=True)
        return pa.array([None if None in pair else _BY_ROW[x.kind](*pair) for pair in pairs], kinds.BOOLEAN)

    return Total(by_row)


def _with_nulls(found: pa.Array, texts: pa.Array) -> pa.Array:
    return pc.if_else(texts.is_valid(), found, None) if texts.null_count else found


@host_function("Like", options=("escapeChar",))
def _like(x: Expression) -> Kernel | None:
    pattern = x.arguments[1]
    if pattern.kind != "Literal" or pattern.value is None:
        return None
    escape = x.option("escapeChar")
    tokens = re.findall(f"{re.escape(escape)}.?|.", pattern.value, re.DOTALL)
    if any(token[0] == escape and token[1:] not in ("_", "%", escape) for token in tokens):
        return None  # an error, which Spark raises
    if "_" in tokens:
        plain = "".join({"%": ".*", "_": "."}.get(token, f"\\x{{{ord(token[-1]):x}}}") for token in tokens)
        return Total(lambda texts, _: pc.match_substring_regex(texts, f"(?s)\\A{plain}\\z"))
    pieces = [""]
    for token in tokens:
        pieces[-1:] = [pieces[-1], ""] if token == "%" else [pieces[-1] + token[-1]]
    return Total(lambda texts, _: _with_nulls(_has_pieces(texts, pieces), texts))
