"""Seeded CSV text, full of what parsers disagree on."""

import random

from lantern.queries.problems import Trouble
from lantern.queries.readers.tokens import fields_in

INTEGERS = "0 -0 +7 007 127 128 -129 32768 2147483647 -2147483649 9223372036854775807 9223372036854775808 0x1F 1.0 1e3"
FLOATS = """1.5 -0.0 .5 5. +.5e-3 1E400 -1e-400 4.9e-324 3.4028236e38
1.00000017881393421514957253748434595763683319091796875
1d 2.5F 1e 1e+ . - -- 1-2 NaN nan -NaN Inf -Inf +Inf inf Infinity -Infinity +Infinity infinity 1_000 1,234.5 ,1 999.995
-999.994 0.005 -0.004 1e2 0e9 1.5e-2 99999999999999999999999999999999999999 123456789012345678901234567890.123456785"""
DATES = """2020-02-29 2021-02-29 2020-04-31 2020-13-01 2020-00-10 2020-1-5 2020-01 2020 2020- 0001-01-01 0000-02-29
1582-10-10 9999-12-31 20-01-01 01/02/2020 2020/01/02 20200102 1.2.2020 12/31/1999 2/30/2020 +2020-01-01 2020-01-011"""
TIMES = """00:00:00 23:59:59.999999 24:00:00 12:60:00 12:00:60 1:2:3 12:30 12 02:30:00 01:30:00 10:00:00.
10:00:00.1234567 10:00:00Z 10:00:00.120+05:30 10:00:00-08:00 10:00:00+0100 10:00:00-03 10:00:00.5UTC
10:00Z 10:00+01:00"""
WORDS = [
    "",
    " ",
    "true",
    "FALSE",
    "True",
    "t",
    "NA",
    "null",
    "abc",
    "é",
    "日本",
    " 1",
    "1 ",
    " true",
    "\t2.5 ",
    "today",
]
VALUES = [
    *WORDS,
    *f"{INTEGERS} {FLOATS} {DATES}".split(),
    *(f"{day}{time}" for day in ("2021-03-14 ", "2021-11-07T", "1883-11-18 ", "2050-7-1 ") for time in TIMES.split()),
    " 2020-01-01 ",
    "2020-01-01 junk",
    "2020-01-01 10:00:00 UTC",
    "31/12/2020 23:59",
]


def awkward_lines(seed, dialect, count):
    """Only those that the engine is sure of."""
    chance = random.Random(seed)
    marks = ["a", "b", "é", " ", " ", "\t", "#", "NA", '"', "'", "\\", *[dialect.separator, dialect.quote] * 3]

    def field():
        text, quote = "".join(chance.choices(marks, k=chance.choice([0, 1, 1, 2, 3, 5]))), dialect.quote
        escaped = text.replace(quote, chance.choice([quote, dialect.escape]) + quote) if quote else text
        return chance.choice([text, quote + escaped + quote, chance.choice(["a", "1", "", "NA"])])

    lines = []
    while len(lines) < count:
        line = dialect.separator.join(field() for _ in range(chance.choice([1, 2, 3, 3, 3, 3, 4])))
        try:
            fields_in(line, dialect, range(4))
        except Trouble:
            continue
        lines.append(line)
    return lines


def mutated(seed, count):
    """Values with a character or two added, dropped or replaced."""
    chance = random.Random(seed)
    for value in chance.choices(VALUES, k=count):
        for _ in range(chance.choice([1, 1, 2])):
            place = chance.randint(0, len(value))
            value = value[:place] + chance.choice(["", *"0011259-+.,:/ eTZd"]) + value[place + chance.randint(0, 1) :]
        yield value
