"""Tests of strings, and `LIKE`. Against a literal they run once for each entry of a dictionary."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries import _kernels, kinds
from lantern.queries.by_value import Troubled, by_value, checked, has_literal_rest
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
_BY_ROW: dict[str, Callable[[str, str], bool]] = {
    "StartsWith": str.startswith,
    "EndsWith": str.endswith,
    "Contains": operator.contains,
}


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
    if has_literal_rest(x):
        return Total(lambda texts, part: _with_nulls(_has_pieces(texts, _SHAPES[x.kind](part.as_py())), texts))
    return Total(by_value(_BY_ROW[x.kind], x.type))


def _with_nulls(found: pa.Array, texts: pa.Array) -> pa.Array:
    return pc.if_else(texts.is_valid(), found, None) if texts.null_count else found


def _tokens_of(pattern: str, escape: str) -> list[str] | None:
    """None if it escapes what it may not, which is an error."""
    tokens = re.findall(f"{re.escape(escape)}.?|.", pattern, re.DOTALL)
    return None if any(token[0] == escape and token[1:] not in ("_", "%", escape) for token in tokens) else tokens


def _between_percents(tokens: list[str]) -> list[list[str]]:
    pieces: list[list[str]] = [[]]
    for token in tokens:
        pieces.append([]) if token == "%" else pieces[-1].append(token)
    return pieces


@functools.lru_cache(maxsize=4096)
def _regex_of(pattern: str, escape: str) -> re.Pattern[str]:
    if (tokens := _tokens_of(pattern, escape)) is None:
        raise Troubled
    first, *rest = (
        "".join("." if x == "_" else re.escape(x[-1]) for x in piece) for piece in _between_percents(tokens)
    )
    # The first place where an inner piece fits is as good as any, so nothing need backtrack into it.
    return re.compile(first + "".join([*(f"(?>.*?{x})" for x in rest[:-1]), *(f".*{x}" for x in rest[-1:])]), re.DOTALL)


@host_function("Like", options=("escapeChar",))
def _like(x: Expression) -> Kernel:
    escape = x.option("escapeChar")
    if not has_literal_rest(x) or (tokens := _tokens_of(x.arguments[1].value, escape)) is None:
        return by_value(lambda text, pattern: bool(_regex_of(pattern, escape).fullmatch(text)), x.type)
    if "_" in tokens:
        plain = "".join({"%": ".*", "_": "."}.get(token, f"\\x{{{ord(token[-1]):x}}}") for token in tokens)
        return Total(lambda texts, _: pc.match_substring_regex(checked(texts), f"(?s)\\A{plain}\\z"))
    pieces = ["".join(token[-1] for token in piece) for piece in _between_percents(tokens)]
    return Total(lambda texts, _: _with_nulls(_has_pieces(texts, pieces), texts))
