import contextlib
import random

import pytest
from pyspark.sql import functions as F

from lantern.queries.problems import NotNative
from lantern.queries.regexes import translated
from tests.spark.flare.oracle import agree

ASCII = [None, "", "a", "ab", "abab", "AB c", "a1,b22,,c_", "a\n", "ab\r\n", "a\nb", "b\r", " a-b.c ", "\x0b]&", "aab$"]
TEXTS = [*ASCII, "é", "Éa٣", "a\u2028", "a\x85b", "ſK\u212a", "\xa0a"]


def texts(session, given):
    return session.createDataFrame(list(enumerate(given)), "id int, s string")


def uses_of(pattern):
    groups = [n for n in range(3) if translated(pattern).has_group(n)] if isinstance(pattern, str) else [0]
    given = F.lit(pattern)
    return [
        F.rlike("s", given),
        F.call_function("regexp_extract", F.col("s"), given, F.lit(groups[-1])),
        F.regexp_extract_all("s", given, F.lit(groups[-1])),
        F.regexp_replace("s", given, F.lit(rf"<${groups[-1]}\$\\>")),
        F.split("s", given),
        F.split("s", given, 2),
    ]


def agree_on(session, given, patterns):
    uses = [x for pattern in patterns for x in uses_of(pattern)]
    agree(texts(session, given).select("id", "s", *uses), modes=["interpreted"])


def test_patterns(session):
    agree_on(session, TEXTS, ["", ",", r"(\w)(\d+)?", "^a|b$", "a*", r"(?i)[^k-s\s]", "(?<=a).", r"\Q.\E|[]&-]"])


@pytest.mark.thorough
def test_characters_beyond_two_bytes(session):
    frame = texts(session, [*TEXTS, "😀a😀", "a😀"])
    agree(frame.selectExpr("s", "split(s, '')", "regexp_count(s, '[^a]')", "regexp_substr(s, 'a.')", "s rlike '^..$'"))
    agree(
        frame.select("s", F.regexp_replace("s", r"[^\x{1F600}]", "-"), F.col("s").rlike(r"\W\Wa")), modes=["compiled"]
    )


@pytest.mark.thorough
def test_words_and_named_classes(session):
    names = "Lower Upper Alpha Digit Alnum XDigit Punct Space Blank ASCII Cntrl Graph Print".split()
    every = "".join(map(chr, range(128)))
    agree_on(session, [*ASCII, every], [r"\b", r"\Ba", r"\B", r"(?s)a.\z", r"(?<x>\x61)\u0062{1,2}?", r"(?i)\p{Lower}"])
    agree(texts(session, [every + "é"]).select(*(F.regexp_replace("s", rf"\p{{{x}}}", "") for x in names)))


@pytest.mark.thorough
@pytest.mark.parametrize(("text", "pattern"), [("éa", r"\ba"), ("😀", "a*"), ("😀a", "(?<=.)a"), ("aa", r"(a)\1")])
def test_what_java_does_otherwise_is_left_to_spark(session, text, pattern):
    agree(texts(session, [text]).select(F.length(F.regexp_replace("s", pattern, "-"))), native=False)


@pytest.mark.parametrize(
    "pattern",
    r"a++ (?>a) (a)\1 [a[b]] [a&&b] \p{L} (?m)^ a(?i)b (a*)* ( ) [ a{2,1} a{,2} {1} \ \y [b-a] \ud83d ^* a{01}".split(),
)
def test_other_syntax_is_refused(pattern):
    with pytest.raises(NotNative):
        translated(pattern)


def random_pattern(chance, depth=0):
    def piece():
        if chance.random() < 0.12:
            return chance.choice(["^", "$", r"\z", "(?=a)", "(?!b)", "(?<=a)", "(?<!b)"])
        atom = chance.choice(["a", "b", "a", "b", ".", "[ab]", "[^a]", r"\s", r"\W", "é"])
        if depth < 2 and chance.random() < 0.35:
            atom = chance.choice(["(", "(", "(?:"]) + random_pattern(chance, depth + 1) + ")"
        return atom + chance.choice(["", "", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{0,2}"])

    return "|".join("".join(piece() for _ in range(chance.randrange(4))) for _ in range(chance.choice([1, 1, 2])))


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(3))
def test_random_patterns(session, seed):
    chance, patterns = random.Random(seed), []
    while len(patterns) < 300:
        with contextlib.suppress(NotNative):
            patterns.append(translated(random_pattern(chance)))
    given = ["".join(chance.choices("aaabbb\n\ré", k=chance.randrange(8))) for _ in range(30)]
    rows = [(x.java, max(n for n in range(3) if x.has_group(n)), text) for x in patterns for text in given]
    frame = session.createDataFrame(rows, "p string, n int, s string")
    agree(frame.select("*", F.expr("regexp_extract_all(s, p, n)"), *uses_of(F.col("p"))), modes=["interpreted"])
    agree_on(session, given, [x.java for x in patterns if x.re2 and x.python.groups][:12])
