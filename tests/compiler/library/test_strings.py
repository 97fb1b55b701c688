"""Strings that live at run time."""

import enum
import itertools
import math
import random
import sys
from collections import Counter

import numpy as np
import pytest

import lantern
from lantern.compiler.library.python.strings.letters import is_space
from tests.compiler.library.rows import check_rows, columns_of, on_row

WORDS = [
    "",
    " ",
    "a",
    "ab",
    "abab",
    "aaa",
    "MAIL",
    "AIR",
    "Air mail",
    " a,b,,c \t",
    "a1",
    "12",
    "it's x-ray",
    "\0",
    "@[`{",
]
WORDS += ["żółć", "Straße", "ΟΔΟΣ", "a😀b", "\u2003a\xa0b\x1f", "٣²", "-7", "ǆ"]
PAIRS = list(itertools.product(WORDS, ["", "a", "ab", "aa", ",", " ", "😀", "MAIL", "żółw"]))
NUMBERS = [
    "0",
    "-0",
    "+7",
    " 42 ",
    "007",
    "1_000",
    "1__0",
    "",
    " ",
    "-",
    ".",
    "1.",
    ".5",
    "-0.0",
    "1.2.3",
    "0.1",
    "x",
    "1x",
]
NUMBERS += [
    "1e3",
    "1e",
    "nan",
    "-inf",
    "١٢",
    "\t5\n",
    "\x1c5",
    "- 5",
    "1 2",
    "123456789012345678",
    "0.9007199254740993",
]
NUMBERS += ["-9223372036854775808", "3.14159265358979323846", "0x10", "5\0"]

RATES = {"MAIL": 1.5, "AIR": 2, "żółć": None}
CODES = {word: number for number, word in enumerate(WORDS[2:])}
NAMES = {f"{a}{b}": f"{b}é{a}" for a in "abcdefgh" for b in ["", "b", "1", "aa", "bab", "z"]}
NAMES_IN_ORDER = list(NAMES.values())
MIXED = {word: (number, word) if number % 2 else 0.5 for number, word in enumerate(WORDS[2:])}
FEW, MANY, LISTED = {"MAIL", "AIR"}, set(WORDS[::2]), WORDS[1::2]


class Mode(enum.StrEnum):
    MAIL = "MAIL"


def compared(s, t):
    constants = s == "MAIL", "żółć" != s, s < "ab", "a" >= s, s == Mode.MAIL, s == 1, s is None
    return s == t, s != t, s < t, s <= t, s > t, max(s, t), constants, bool(s), isinstance(s, str), type(s) is str


def searched(s, t):
    found = t in s, "ab" in s, s in "xabab", s.find(t), s.rfind(t), s.count(t), "banana".count(t), s.find("a", 1, -1)
    return found, s.startswith(t), s.endswith(("b", t)), s.removeprefix(t), s.replace(t, "<>")


def looked_up(s):
    match s:
        case "MAIL" | "AIR":
            kind = "post"
        case str() if len(s) > 3:
            kind = s
        case _:
            kind = None
    members = s in ("a", "ab"), s not in ["a", 1], s in {"a", "12"}, s in FEW, s in MANY, s in LISTED, s in RATES
    return kind, members, RATES.get(s, 0.0), CODES.get(s), NAMES.get(s, s), s == "a" or CODES[s]


def indexed(s, i):
    return len(s), s[i:], s[:i], s[1:-1], s[::-1], sum(ord(c) for c in s), s + "é" + s, s[i]


def edited(s):
    return s.strip(), s.rstrip("b "), s.lower(), s.upper(), s.isdigit(), s.isalpha(), s.split(), s.split(",")


def parsed(s):
    try:
        whole = int(s)
    except ValueError:
        whole = None
    return whole, float(s)


def formatted(s, n):
    label = f"{s}-{n:03d}" if n % 2 else str(n) if n else "none"
    return label, len(f"{n}"), "/".join(word[0] for word in s.split()), f"{n / 4:.1f}" == "0.5"


def searched_within(s, t, start, end):
    found = s.find(t, start, end), s.rfind(t, start, end), s.count(t, start, end), s.find(t, None, end)
    return found, s.startswith(t, start, end), s.endswith(t, start, end), s[start:end], s[start:end:-2], s.index(t)


def cut(s, t, most):
    found = s.split(None, most), s.rsplit(maxsplit=most), s.replace(t, "é", most), s.strip(t), s.removesuffix(t)
    return (found, s.split(t, most), s.rsplit(t, most), s.partition(t), s.rpartition(t)) if most or t else s.split(t)


def cut_at_nothing(s, t, most):
    return s.split(None, most), s.rsplit(maxsplit=most), s.replace(t, "é", most), s.lstrip(t)


def classified(s):
    cases = s.title(), s.capitalize(), s.swapcase(), s.casefold(), s.islower(), s.isupper()
    return cases, s.isalnum(), s.isspace(), s.isascii(), s.isdecimal(), s.isnumeric()


def padded(s, n):
    return s.zfill(n), s.ljust(n), s.rjust(n, "é"), s * n, n * "-", "abcdef"[n], chr(97 + n), ord(s)


def accumulated(s):
    out, counts, seen = "", {}, set()
    for index, c in enumerate(reversed(s)):
        out += c.upper() if index % 2 else str(index)
        counts[c] = counts.get(c, 0) + 1
        seen.add(c)
    return out, counts, "a" in counts, len(seen), "".join(sorted(s)), Counter(s)["a"], [f"{c}!" for c in s]


def masked(s):
    out = ""
    for c in s:
        out += "#" if c.isdigit() else c
    return out


def shaped(s):
    out = ""
    for c in s:
        out = out + ("9" if c.isdigit() else "a" if c.isalpha() else "?")
    return out, NAMES_IN_ORDER[len(s)]


def starred(s):
    out = ""
    for _ in s:
        out += "*"
    return out


def is_palindrome(s):
    return len(s) < 2 or (s[0] == s[-1] and is_palindrome(s[1:-1]))


def unpacked(s):
    first, second = map(str.strip, s.split(" "))
    return {"first": first, "rest": second}, MIXED.get(first), (first, 1) in [("Air", 1)], f"{first!r:>8}".strip()


def spelled(n):
    return [f"{n}|{n:d}|{n:05}|{n:025d}|{n > 0}|{n:4d}|{n!s}"[:] for _ in range(1)], ("%d" % n)[0]  # noqa: UP031


def in_base(s):
    return int(s, 16)


def case(f, rows, *marks):
    return pytest.param(f, rows, id=f.__name__, marks=marks)


THOROUGH = pytest.mark.thorough
WITH_NUMBERS = list(itertools.product(WORDS, [-5, -1, 0, 1, 2, 5]))
CASES = [
    case(compared, PAIRS),
    case(searched, PAIRS),
    case(looked_up, WORDS),
    case(indexed, WITH_NUMBERS),
    case(edited, WORDS),
    case(parsed, NUMBERS),
    case(formatted, WITH_NUMBERS),
    case(searched_within, [(*x, a, b) for x in PAIRS for a in (-9, -1, 0, 2, 4, 9) for b in (-9, -1, 2, 9)], THOROUGH),
    case(cut, [(*pair, most) for pair in PAIRS for most in (-1, 0, 1, 2)], THOROUGH),
    case(cut_at_nothing, [(word, "", most) for word in WORDS for most in (-1, 0, 1, 2, 9)], THOROUGH),
    case(classified, WORDS + [chr(code) for code in range(128)], THOROUGH),
    case(padded, WITH_NUMBERS, THOROUGH),
    case(accumulated, WORDS, THOROUGH),
    case(masked, WORDS),
    case(shaped, WORDS, THOROUGH),
    case(starred, WORDS, THOROUGH),
    case(is_palindrome, WORDS, THOROUGH),
    case(unpacked, WORDS, THOROUGH),
    case(spelled, [0, 7, -7, 12345, -123456, 2**63 - 1, -(2**63)], THOROUGH),
    case(in_base, ["ff", "-0x10", "g"], THOROUGH),
]


@pytest.mark.parametrize(("f", "rows"), CASES)
def test_strings_act_as_pythons(f, rows):
    check_rows(f, rows)


@pytest.mark.thorough
@pytest.mark.parametrize(("f", "rows"), CASES)
def test_so_they_do_on_llvm(f, rows):
    check_rows(f, rows, "llvm")


@pytest.mark.thorough
@pytest.mark.optimised
def test_a_decimal_is_read_to_the_last_bit():
    draw = random.Random(0)
    check_rows(
        parsed, [f"{draw.uniform(-1, 1) * 10 ** draw.randrange(9):.{draw.randrange(19)}f}" for _ in range(20_000)]
    )


def test_the_spaces_are_pythons():
    codes = [*range(0x3100), 0xFEFF, sys.maxunicode]
    assert [code for code in codes if is_space(code)] == [code for code in codes if chr(code).isspace()]


def price(x, mode):
    total = x * (RATES.get(mode.strip().upper()) or 3.0)
    for part in mode.split():
        total = total * x if part.startswith("a") else total + math.sin(x * len(part))
    return total


@pytest.mark.parametrize("backend", [pytest.param("cpp", marks=THOROUGH), "llvm"])
def test_a_float_beside_a_string_has_its_derivative(backend):
    slope = lantern.diff(
        lambda f, columns, row: on_row(lambda s: lantern.grad(f)(0.7, s), columns, row), backend=backend
    )
    columns = columns_of([(word,) for word in WORDS])
    for row, word in enumerate(WORDS):
        assert slope(price, columns, row) == pytest.approx((price(0.7 + 1e-6, word) - price(0.7 - 1e-6, word)) / 2e-6)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda s: s.encode(), "`.encode` of a str is not supported"),
        (lambda s: s is s[:], "`is` cannot compare a str"),
        (lambda s: getattr(math, s), "must be known at compile time"),
        (lambda s: np.array([s]), "NumPy is given a str"),
        (lambda s: math.sqrt(s), "on a str is not supported|must be real number"),
    ],
)
def test_the_rest_is_refused(f, message):
    with pytest.raises((lantern.CompileError, TypeError), match=message):
        lantern.diff(on_row)(f, columns_of([("4",)]), 0)
