"""Functions of regular expressions. Arrow's RE2 runs a literal pattern where it can, and Python's `re` the rest."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries.by_value import Troubled, by_value, checked, either, has_literal_rest
from lantern.queries.expressions import Expression
from lantern.queries.lookups import Kernel, Total
from lantern.queries.lowering import host_function
from lantern.queries.problems import NotNative
from lantern.queries.regexes import LINE_ENDS, Regex, translated

_MOST_GROUPS_IN_RE2 = 9  # that a replacement can name


def _kernel(x: Expression, of_row: Callable[..., Any], in_re2: Callable[..., Kernel | None] | None = None) -> Kernel:
    """`of_row` takes a text, a `Regex` and the other arguments. `in_re2` takes all but the text, as literals."""

    def with_regex(text: str, pattern: str, *rest: Any) -> Any:
        try:
            return of_row(text, translated(pattern), *rest)
        except NotNative as problem:
            raise Troubled from problem

    if any(each.kind == "Subquery" for each in x.arguments[1:]):  # it would be a literal, too late to be refused
        raise NotNative("a subquery gives a regular expression, or what goes with one")
    slow, pattern = by_value(with_regex, x.type), x.arguments[1]
    regex = translated(pattern.value) if pattern.kind == "Literal" and pattern.value is not None else None
    if not (regex and in_re2 and has_literal_rest(x)):
        return slow
    fast = in_re2(regex, *(each.value for each in x.arguments[2:]))
    if fast is None or regex.re2 is None:
        return slow
    kernel = either(functools.partial(_suits_re2, regex), lambda texts, *_: fast(texts), slow)
    return kernel if regex.sees_words else Total(kernel)


def _suits_re2(regex: Regex, texts: pa.Array) -> pa.Array:
    suits = pc.string_is_ascii(texts) if regex.sees_words else checked(texts).is_valid()
    for end in LINE_ENDS if regex.sees_last_line else "":
        suits = pc.and_not(suits, pc.ends_with(texts, end))
    return suits


def _require_group(regex: Regex, number: int) -> None:
    if not regex.has_group(number):
        raise NotNative(f"the group {number} of a regular expression is missing, or lies within a repeat or a look")


@host_function("RLike")
def _finds(x: Expression) -> Kernel:
    return _kernel(
        x,
        lambda text, regex: any(regex.matches(text)),
        lambda regex: functools.partial(pc.match_substring_regex, pattern=regex.re2),
    )


def _groups(text: str, regex: Regex, number: int, most: int | None = None) -> list[str]:
    _require_group(regex, number)
    return [match[number] or "" for match in itertools.islice(regex.matches(text), most)]


def _first_group_in_re2(regex: Regex, number: int) -> Kernel:
    _require_group(regex, number)

    def kernel(texts: pa.Array) -> pa.Array:
        found = pc.struct_field(pc.extract_regex(texts, f"(?P<g0>{regex.re2})"), f"g{number}")
        return pc.if_else(texts.is_valid(), found.fill_null(""), None)

    return kernel


@host_function("RegExpExtract")
def _extract(x: Expression) -> Kernel:
    return _kernel(x, lambda text, regex, number: "".join(_groups(text, regex, number, 1)), _first_group_in_re2)


@host_function("RegExpExtractAll")
def _extract_all(x: Expression) -> Kernel:
    return _kernel(x, _groups, _require_group)


@functools.lru_cache(maxsize=256)
def _template(regex: Regex, replacement: str) -> tuple[str | int, ...]:
    """Texts, and the numbers of groups. A number takes as many digits as still name a group."""
    parts: list[str | int] = []
    for digits, escaped, plain in re.findall(r"\$([0-9]+)|\\(.)|(.)", replacement, re.DOTALL):
        if plain in ("$", "\\"):
            raise NotNative(f"the replacement {replacement!r} is not supported")
        if digits:
            size = max(n for n in range(1, len(digits) + 1) if n == 1 or int(digits[:n]) <= regex.python.groups)
            _require_group(regex, int(digits[:size]))
            parts += [int(digits[:size]), digits[size:]]
        else:
            parts.append(escaped or plain)
    return tuple(parts)


def _replaced(text: str, regex: Regex, replacement: str, _position: int) -> str:
    template, parts, end = _template(regex, replacement), [], 0
    for match in regex.matches(text):
        parts += [text[end : match.start()], *(x if isinstance(x, str) else match[x] or "" for x in template)]
        end = match.end()
    return "".join(parts) + text[end:]


def _replaced_in_re2(regex: Regex, replacement: str, _position: int) -> Kernel | None:
    template = _template(regex, replacement)
    if regex.may_be_empty or regex.python.groups > _MOST_GROUPS_IN_RE2:
        return None
    rewrite = "".join(x.replace("\\", "\\\\") if isinstance(x, str) else f"\\{x}" for x in template)
    return functools.partial(pc.replace_substring_regex, pattern=regex.re2, replacement=rewrite)


@host_function("RegExpReplace")
def _replace(x: Expression) -> Kernel:
    if x.arguments[3].kind != "Literal" or x.arguments[3].value != 1:
        raise NotNative("`regexp_replace` is supported only from the first position")
    return _kernel(x, _replaced, _replaced_in_re2)


def _pieces(text: str, regex: Regex, limit: int) -> list[str]:
    most = limit - 1 if limit > 0 else len(text)
    if not regex.java:
        most = max(min(most, len(text) - 1), 0)
        return [*text[:most], text[most:]]
    pieces, end = [], 0
    for match in itertools.islice((x for x in regex.matches(text) if x.end()), most if limit > 0 else None):
        pieces.append(text[end : match.start()])
        end = match.end()
    return [*pieces, text[end:]]


def _pieces_in_re2(regex: Regex, limit: int) -> Kernel | None:
    if regex.may_be_empty or regex.anchors:  # Arrow searches each remainder as a text of its own
        return None
    return functools.partial(pc.split_pattern_regex, pattern=regex.re2, max_splits=limit - 1 if limit > 0 else None)


@host_function("StringSplit")
def _split(x: Expression) -> Kernel:
    return _kernel(x, _pieces, _pieces_in_re2)
