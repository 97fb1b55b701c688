import itertools
import random
import unicodedata

import pytest

from lantern.spark import flare
from tests.spark.flare.oracle import agree, fail_alike

TEXTS = [
    *(None, "", " ", "a", "aaa", "abab", "  hello wORLD  ", "a,b,,c", "%_", "tab\there\n", "x" * 70, "o'neil mc-x 1st"),
    *("é", "straße ßen", "ΟΔΟΣ ΑΣ Σ Α.Σ", "İstanbul ıI", "ǆa ǅ ﬁn ŉ", "a😀b😀", "日本語,日本", "\0a", "🩷a"),
]
PARTS = [None, "", "a", "aa", "ab", ",", " ", "😀", "日本"]
NUMBERS = [None, -100, -3, -2, -1, 0, 1, 2, 3, 9]


def rows(session, texts=TEXTS, parts=PARTS, numbers=NUMBERS):
    given = [(n, *row) for n, row in enumerate(itertools.product(texts, parts, numbers))]
    return session.createDataFrame(given, "id int, s string, t string, n int")


def agree_on(frame, expressions, **options):
    return agree(frame.selectExpr("id", "s", *(x.strip() for x in expressions.split(";"))), **options)


@pytest.mark.parametrize("texts", [TEXTS, [x for x in TEXTS if x and x.isascii()]], ids=["any", "ascii"])
def test_functions_of_a_string_and_literals(session, texts):
    agree_on(
        rows(session, texts, ["a"], [1]),
        """substring(s, 2, 2); substring(s, -2); substring(s, -4, 2); substring(s, 0, 1); substring(s, 2, -1);
        left(s, 2); right(s, 2); length(s); octet_length(s); bit_length(s); upper(s); lower(s); initcap(s); trim(s);
        ltrim(s); rtrim('😀 a', s); btrim(s, ''); lpad(s, 4, 'é'); rpad(s, 5); lpad(s, 6, 'ab'); s || '!';
        replace(s, 'a', 'é'); replace(s, '', 'x'); translate(s, 'aab😀', 'xy'); instr(s, 'b'); instr(s, '');
        split_part(s, ',', 2); split_part(s, 'aa', -1); reverse(s); ascii(s); md5(s); sha1(s); sha2(s, 256); sha2(s, 1);
        crc32(s); hex(s); unhex(hex(s)); unhex(s); base64(s); string(unbase64(base64(s))); substring(binary(s), 2, 2);
        decode(encode(s, 'utf-8'), 'UTF-8'); s ilike '%SS%'; s like '_'; s like all ('a_%', '%_b');
        s not like any ('a_', '%_b', null); hash(s); xxhash64(s, s)""",
    )


def test_functions_of_several_columns(session):
    agree_on(
        rows(session),
        """t; n; substring(s, n, 2); substring(s, 2, n); btrim(s, t); lpad(s, n, t); rpad(s, n, t); concat(s, '-', t);
        concat_ws(t, s, null, array(s, t, null), 'x'); concat_ws('-', s, t); replace(s, t, 'é'); translate(s, t, 'é');
        instr(s, t); locate(t, s, n); substring_index(s, t, n); split_part(s, t, nullif(n, 0)); repeat(s, n); space(n);
        chr(n * 40); hex(n); overlay(s, t, n); overlay(s, t, 2, n); levenshtein(s, t); levenshtein(s, t, abs(n));
        elt(abs(n) % 2 + 1, s, t); find_in_set(t, s); s like concat('%', t, '_%'); startswith(s, t); contains('aab', t);
        hash(s, n, t); xxhash64(n, t)""",
        modes=["compiled"],
    )


def test_a_scan_filters_by_functions_of_a_string(session):
    frame = rows(session, parts=["a"], numbers=[1])
    agree(frame.where("substring(s, 1, 1) in ('a', '日') and length(trim(s)) > 1 and s rlike 'b|本$'"))


@pytest.mark.thorough
def test_a_number_outside_the_options_of_elt(session):
    fail_alike(rows(session, ["a"], ["b"]).selectExpr("elt(n, s, t)"), "INVALID_ARRAY_INDEX")
    session.conf.set("spark.sql.ansi.enabled", False)
    agree_on(rows(session, ["a"], ["b"]), "elt(n, s, t)")


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("expression", "condition"),
    [("split_part(s, t, n)", "INVALID_INDEX_OF_ZERO"), (r"s like concat('\\', t)", "INVALID_FORMAT")],
)
def test_errors(session, expression, condition):
    fail_alike(rows(session, ["a"], ["b"]).selectExpr(expression), condition)


@pytest.mark.thorough
def test_a_char_column_is_padded(session, tmp_path):
    rows(session, parts=["a"], numbers=[1]).write.parquet(str(tmp_path / "texts"))
    session.sql(f"create table padded_texts (s char(5)) using parquet location '{tmp_path / 'texts'}'")
    try:
        agree(session.sql("select s, s = 'a' from padded_texts"))
    finally:
        session.sql("drop table padded_texts")


@pytest.mark.thorough
def test_bytes_that_are_not_utf8_are_left_to_spark(session):
    agree_on(rows(session, ["61ff62", "e282"], ["a"], [1]), "length(string(unhex(s)))", native=False)


@pytest.mark.thorough
def test_cases_without_icu_are_left_to_spark(session):
    session.conf.set("spark.sql.icu.caseMappings.enabled", False)
    assert not flare(rows(session).selectExpr("initcap(s)")).native


@pytest.mark.thorough
def test_the_case_of_every_character(session):
    unsettled = "\u019b\u0264\u0295\u1c89\u1c8a\ua7f1\U0001171e"
    characters = [
        x
        for x in map(chr, range(0x20000))
        if unicodedata.ucd_3_2_0.category(x) != "Cs" and unicodedata.category(x) not in ("Cn", "Co")
        if x not in unsettled and not "\ua7cb" <= x <= "\ua7dc" and not "\U00010d40" <= x <= "\U00010d8f"
    ]
    probes = [f"{x}{x} a{x}Σ {x}Σ aΣ{x} aΣ{x}a" for x in characters]
    texts = [" ".join(probes[n : n + 8]) for n in range(0, len(probes), 8)]
    agree_on(rows(session, texts, ["a"], [1]), "upper(s); lower(s); initcap(s)", modes=["compiled"])


@pytest.mark.thorough
def test_random_distances_and_likes(session):
    chance = random.Random(0)
    texts, patterns = (["".join(chance.choices(x, k=chance.randrange(9))) for _ in range(60)] for x in ("abé", "ab%_"))
    agree_on(rows(session, [*texts, "ab" * 50], patterns, [1]), "t; levenshtein(s, t); levenshtein(t, s, 3); s like t")


@pytest.mark.thorough
def test_hashes_of_numbers_and_dates(session):
    values = """n; n * 1099511627776; tinyint(n); n > 0; n / 3; float(n / 3); double(n) * 0; double(n) * double('nan');
        cast(n as decimal(9, 2)); date_from_unix_date(n); timestamp_seconds(n); null""".split(";")
    agree_on(rows(session, ["a"], ["a"]), ";".join(f"{name}({x})" for name in ("hash", "xxhash64") for x in values))
