"""Functions that build strings: cases, joins, padding and replacement."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Callable
from typing import Any, AnyStr

import pyarrow as pa
import pyarrow.compute as pc

from lantern.queries import kinds, memory
from lantern.queries.by_value import Troubled, by_value, checked, either, has_literal_rest, marks_of, spread
from lantern.queries.expressions import Expression
from lantern.queries.functions.arrays import chained_lists, reversed_lists
from lantern.queries.lookups import Kernel, Total
from lantern.queries.lowering import Call, function, host_function
from lantern.queries.nested import Runs
from lantern.queries.terms import any_of, equal
from lantern.queries.values import Value, choose, literal_value

_LONGEST_MADE = 1 << 24  # characters of a string that an argument asks for; a longer one is Spark's to attempt
# Their case, or their bearing on a final sigma, changed between Unicode 14 and 17. Python and ICU each have their own.
_UNSETTLED = re.compile(
    "[\u019b\u0264\u0295\u1c89\u1c8a\ua7cb-\ua7dc\ua7f1\U00010d40-\U00010d8f\U0001171e\U00016ea0-\U00016edf]"
)
_PICTOGRAPHS = "\U0001f000", "\U0001faff"  # new ones arrive each year, and have no case


def _settled(text: str) -> str:
    has_unknown = not text.isprintable() and any(
        unicodedata.category(x) == "Cn" and not _PICTOGRAPHS[0] <= x <= _PICTOGRAPHS[1] for x in text
    )
    if has_unknown or _UNSETTLED.search(text):
        raise Troubled
    return text


def _capitalised(text: str) -> str:
    """Only a space ends a word, and a sigma's form depends on no letter beyond one."""
    return " ".join(map(str.capitalize, text.split(" ")))


def _capitalised_ascii(texts: pa.Array) -> pa.Array:
    words = Runs.of(pc.split_pattern(texts, " "))
    return pc.binary_join(words.holding(pc.ascii_capitalize(words.elements())), pa.scalar(" ", texts.type))


_CASES: dict[str, tuple[Kernel, Callable[[str], str]]] = {
    "Upper": (pc.ascii_upper, str.upper),
    "Lower": (pc.ascii_lower, str.lower),
    "InitCap": (_capitalised_ascii, _capitalised),
}


@host_function(*_CASES)
def _change_case(x: Expression) -> Kernel:
    fast, slow = _CASES[x.kind]
    return either(pc.string_is_ascii, fast, by_value(lambda text: slow(_settled(text)), x.type))


@host_function("Concat")
def _concat(x: Expression) -> Kernel:
    if pa.types.is_list(x.type):
        return Total(chained_lists)
    return Total(lambda *parts: pc.binary_join_element_wise(*parts, pa.scalar("", x.type)))


def _joined(lists: pa.Array, separator: Any) -> pa.Array:
    """Nulls are left out."""
    runs = Runs.of(lists)
    return pc.binary_join(runs.only(marks_of(runs.elements().is_valid())).cast(pa.list_(kinds.STRING)), separator)


@host_function("ConcatWs", strict=False)
def _concat_with_separator(x: Expression) -> Kernel:
    def kernel(*arguments: Any) -> pa.Array:
        separator, *parts = spread(*arguments)
        whole = pa.nulls(len(separator), x.type)
        for part in parts:
            if pa.types.is_list(part.type):
                runs = Runs.of(part)
                part = pc.if_else(runs.count(marks_of(runs.elements().is_valid())) > 0, _joined(part, separator), None)
            whole = pc.coalesce(pc.binary_join_element_wise(whole, part, separator), whole, part)
        return pc.if_else(separator.is_valid(), whole.fill_null(""), None)

    return kernel


@host_function("ArrayJoin")
def _array_join(x: Expression) -> Kernel:
    def kernel(*arguments: Any) -> pa.Array:
        lists, separator, *for_null = spread(*arguments)
        if not for_null:
            return _joined(lists, separator)
        runs = Runs.of(lists)
        filled = pc.coalesce(runs.elements().cast(x.type), for_null[0].take(runs.owners()))
        return pc.if_else(for_null[0].is_valid(), _joined(runs.holding(filled), separator), None)

    return Total(kernel)


@function("Elt", options=("failOnError",), strict=False)
def _nth(call: Call, number: Value, *options: Value) -> Value:
    result = literal_value(None, call.type, call.is_wide)
    chosen = [~number.null & equal(number.data, n + 1) for n in range(len(options))]
    for is_chosen, option in zip(chosen, options, strict=True):
        result = choose(is_chosen, option, result)
    is_outside, trouble = ~number.null & ~any_of(chosen), number.trouble | result.trouble
    return call.result(result.data, is_outside, null=result.null, trouble=trouble, dictionary=result.dictionary)


def _repeated(text: AnyStr, times: int) -> AnyStr:
    if len(text) * times > _LONGEST_MADE:
        raise Troubled
    return text * times


@host_function("StringRepeat")
def _repeat(x: Expression) -> Kernel:
    return by_value(_repeated, x.type)


@host_function("StringSpace")
def _space(x: Expression) -> Kernel:
    return by_value(functools.partial(_repeated, " "), x.type)


def _padded(is_left: bool, text: str, length: int, pad: str) -> str:
    if length <= len(text) or not pad:
        return text[: max(length, 0)]
    padding = _repeated(pad, length // len(pad) + 1)[: length - len(text)]
    return padding + text if is_left else text + padding


def _widened(texts: pa.Array, length: int, pad: str = " ", is_left: bool = False) -> pa.Array:
    memory.require_room(len(texts) * length)
    return (pc.utf8_lpad if is_left else pc.utf8_rpad)(checked(texts), length, pad)


@host_function("StringLPad", "StringRPad")
def _pad(x: Expression) -> Kernel:
    is_left = x.kind == "StringLPad"
    if has_literal_rest(x):
        length, pad = (each.value for each in x.arguments[1:])
        if len(pad) == 1 and 0 < length < _LONGEST_MADE:
            return Total(lambda texts, *_: pc.utf8_slice_codeunits(_widened(texts, length, pad, is_left), 0, length))
    return by_value(functools.partial(_padded, is_left), x.type)


@host_function("CharVarcharCodegenUtils.readSidePadding")
def _pad_char(x: Expression) -> Kernel | None:
    """Spark reads a column of the type `CHAR` through it."""
    return Total(lambda texts, length: _widened(texts, length.as_py())) if has_literal_rest(x) else None


@host_function("StringReplace")
def _replace(x: Expression) -> Kernel:
    if has_literal_rest(x) and x.arguments[1].value:
        return Total(lambda texts, old, new: pc.replace_substring(texts, old.as_py(), new.as_py()))
    return Total(by_value(lambda text, old, new: text.replace(old, new) if old else text, x.type))


@functools.lru_cache(maxsize=256)
def _translation(old: str, new: str) -> dict[int, str]:
    if "\0" in new:  # in some versions of Spark it deletes
        raise Troubled
    return {ord(x): new[n : n + 1] for n, x in reversed(list(enumerate(old)))}


@host_function("StringTranslate")
def _translate(x: Expression) -> Kernel:
    return by_value(lambda text, old, new: text.translate(_translation(old, new)), x.type)


@host_function("Reverse")
def _reverse(x: Expression) -> Kernel:
    if pa.types.is_list(x.type):
        return Total(reversed_lists)
    return Total(lambda texts: pc.utf8_reverse(checked(texts)) if x.type == kinds.STRING else pc.binary_reverse(texts))


def _edits(a: str, b: str, most: int | None = None) -> int:
    """By Myers's algorithm: an integer holds a column of the table, as the rows where it rises or falls by one."""
    places: dict[str, int] = {}
    for n, character in enumerate(a):
        places[character] = places.get(character, 0) | 1 << n
    rises = all_rows = (1 << len(a)) - 1
    falls = 0
    for character in b:
        same = places.get(character, 0) | falls
        same |= ((same & rises) + rises) ^ rises
        grows, shrinks = (falls | ~(same | rises)) << 1 | 1, (rises & same) << 1
        rises, falls = (shrinks | ~(same | grows)) & all_rows, grows & same & all_rows
    distance = len(b) + rises.bit_count() - falls.bit_count()
    return distance if most is None or distance <= most else -1


@host_function("Levenshtein")
def _levenshtein(x: Expression) -> Kernel:
    return Total(by_value(_edits, x.type))
