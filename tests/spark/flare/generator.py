"""Seeded queries on awkward tables, with Spark as the oracle.

python -m tests.spark.flare.generator 0 500
"""

import datetime
import math
import random
import sys
from decimal import Decimal

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from lantern.spark import flare
from tests.spark.flare.oracle import LOCAL_ROWS_UNFOLDED, MODES, differences, in_mode

MOST_RERUNS = 20
# Floats are sums of few powers of two, so that no order of adding them changes the result.
POOLS = {
    "int": [0, 1, -1, 2, 3, 7, -8, 100, 2**31 - 1, -(2**31)],
    "bigint": [0, 1, -1, 2, 5, 7, 2**32, -(2**40), 2**63 - 1, -(2**63)],
    "tinyint": [0, 1, -1, 2, 3, 127, -128],
    "double": [0.0, -0.0, 1.0, -1.5, 0.25, 2.0, 1024.5, math.nan, math.inf, -math.inf],
    "float": [0.0, -0.0, 1.0, 0.5, -3.25, math.nan, math.inf],
    "decimal(7,2)": ["0", "1", "-1", "0.05", "2.5", "-2.5", "0.15", "99999.99", "-99999.99"],
    "decimal(18,6)": ["0", "1", "0.000005", "-0.5", "2.5", "3.333333", "999999999999.999999"],
    "decimal(38,10)": [
        "0",
        "1",
        "-1",
        "0.0000000005",
        "2.5",
        "-922337203.6854775809",
        "1" + "2" * 19,
        "9" * 28 + "." + "9" * 10,
    ],
    "string": [
        "",
        " ",
        "a",
        "A",
        "ab",
        "a%b",
        "a_b",
        "12",
        "-3.5",
        "größe",
        "İı",
        "日本語",
        "😀",
        "\uffff",
        "a\nb",
        "'; --",
    ],
    "boolean": [True, False],
    "date": [(1970, 1, 1), (2024, 2, 29), (1999, 12, 31), (1969, 12, 31), (1582, 10, 10), (1, 1, 2), (9999, 12, 30)],
    "timestamp": [
        (1970, 1, 1),
        (2021, 3, 14, 10, 30),
        (2021, 11, 7, 8, 59, 59, 999999),
        (1883, 11, 18, 20),
        (1500, 1, 1),
    ],
}
INTEGERS, FLOATS = ["int", "bigint", "tinyint"], ["double", "float"]
DECIMALS = [name for name in POOLS if name.startswith("decimal")]
NUMBERS = INTEGERS + FLOATS + DECIMALS
TABLES = {"big": 40, "small": 9, "tame": 25, "nothing": 0}
COLUMNS = {f"c{n}": kind for n, kind in enumerate([*POOLS, "int", "string", "decimal(7,2)"])}
JOINS = ["JOIN"] * 3 + ["LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "LEFT SEMI JOIN", "LEFT ANTI JOIN"]


def value_of(kind, chosen):
    if kind == "timestamp":
        return datetime.datetime(*chosen, tzinfo=datetime.UTC)
    return datetime.date(*chosen) if kind == "date" else Decimal(chosen) if kind in DECIMALS else chosen


def make_tables(session, seed):
    """`tame` has no null and no extreme."""
    rng, schema = random.Random(seed), ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())

    def cell(kind, is_tame):
        return (
            None
            if not is_tame and rng.random() < 0.2
            else value_of(kind, rng.choice(POOLS[kind][: 5 if is_tame else None]))
        )

    for name, count in TABLES.items():
        rows = [[cell(kind, name == "tame") for kind in COLUMNS.values()] for _ in range(count)]
        local = flare(session.createDataFrame(rows, schema)).toDF()
        local.createOrReplaceTempView(name)


class Generator:
    """A relation is its text and the type of each column."""

    def __init__(self, seed):
        self.rng, self.count = random.Random(seed), 0
        self.pick = self.rng.choice

    def name(self):
        self.count += 1
        return f"x{self.count}"

    def literal(self, kind):
        chosen = value_of(kind, self.pick(POOLS[kind]))
        text = str(chosen).replace("'", "\\'").replace("inf", "Infinity").replace("nan", "NaN")
        return f"CAST(NULL AS {kind})" if self.rng.random() < 0.05 else f"CAST('{text}' AS {kind})"

    def literals(self, kind):
        return ", ".join(self.literal(kind) for _ in range(self.pick([2, 3, 20])))

    def of(self, kind, columns, depth):
        fitting = [name for name, found in columns.items() if found == kind]
        if depth <= 0 or self.rng.random() < 0.3:
            return self.pick(fitting) if fitting and self.rng.random() < 0.85 else self.literal(kind)

        def x(of=kind):
            return self.of(self.pick(of) if isinstance(of, list) else of, columns, depth - 1)

        forms = [
            lambda: f"CASE WHEN {x('boolean')} THEN {x()} WHEN {x('boolean')} THEN {x()} END",
            lambda: f"IF({x('boolean')}, {x()}, {x()})",
            lambda: f"{self.pick(['coalesce', 'nullif', 'least', 'greatest'])}({x()}, {x()})",
        ]
        return self.pick(forms + 2 * self.forms_of(kind, x))()

    def forms_of(self, kind, x):
        pick, other, cast = self.pick, self.pick(list(POOLS)), self.pick(["CAST", "TRY_CAST", "TRY_CAST"])
        if kind == "boolean":
            return [
                *[lambda: f"({x(other)} {pick(['=', '<', '<=', '>', '>=', '<>', '<=>'])} {x(other)})"] * 2,
                lambda: f"({x(other)} {pick(['=', '<', '<=', '>', '>=', '<>'])} {self.literal(other)})",
                lambda: f"({x(NUMBERS)} {pick(['=', '<', '>='])} {x(NUMBERS)})",
                lambda: f"({x()} {pick(['AND', 'OR'])} {x()})",
                lambda: f"(NOT {x()})",
                lambda: f"({x(other)} IS {pick(['', 'NOT '])}NULL)",
                lambda: f"({x(other)} {pick(['', 'NOT '])}IN ({self.literals(other)}))",
                lambda: f"({x('string')} LIKE '{pick(['a%', '%b', '%ö%', '_', 'a_b', '%a%b%', '%'])}')",
            ]
        if kind == "string":
            return [
                lambda: f"{pick(['upper', 'lower', 'trim', 'reverse'])}({x()})",
                lambda: f"concat({x()}, {x()})",
                lambda: f"substring({x()}, {pick([-2, 0, 1, 2])}, {pick([0, 1, 3])})",
                lambda: f"CAST({x(other)} AS string)",
            ]
        if kind == "date":
            return [lambda: f"CAST({x('timestamp')} AS date)", lambda: f"least(last_day({x()}), DATE'9999-12-30')"]
        if kind == "timestamp":
            return [lambda: f"date_trunc('{pick(['hour', 'day'])}', {x()})"]
        family = pick([INTEGERS, DECIMALS, DECIMALS + INTEGERS, NUMBERS])
        exact = [
            lambda: f"({x(family)} {pick('+-*/%')} {x(family)})",
            lambda: f"try_{pick(['add', 'subtract', 'multiply', 'divide', 'mod'])}({x(family)}, {x(family)})",
            lambda: f"{pick(['abs', '-', 'floor', 'ceil'])}({x(family)})",
            lambda: f"{pick(['round', 'bround'])}({x(family)}, {pick([-1, 0, 1])})",
            lambda: f"({x(INTEGERS + DECIMALS)} DIV {x(INTEGERS + DECIMALS)})",
            lambda: f"pmod({x(family)}, {x(family)})",
            lambda: x([*NUMBERS, "boolean", "string"]),
            lambda: f"{pick(['year', 'month', 'dayofweek'])}({x(['date', 'timestamp'])})",
            lambda: f"length({x('string')})",
        ]
        return [lambda form=form: f"{cast}({form()} AS {kind})" for form in exact]

    def select(self, parts, rest):
        named = {self.name(): part for part in parts}
        return f"SELECT {', '.join(f'{text} AS {name}' for name, (text, _) in named.items())} FROM {rest}", {
            name: kind for name, (_, kind) in named.items()
        }

    def some(self, columns, least=1, most=4):
        return self.rng.sample(list(columns.items()), min(len(columns), self.rng.randint(least, most)))

    def relation(self, depth):
        if depth <= 0:
            return self.select(
                self.some(COLUMNS, 5, 9), self.pick(["big", "big", "small", "small", "tame", "tame", "nothing"])
            )
        text, columns = self.relation(depth - 1)
        step = self.pick(
            [
                self.projected,
                self.filtered,
                self.filtered,
                self.joined,
                self.joined,
                self.grouped,
                self.grouped,
                self.tested,
                self.combined,
                self.windowed,
                self.topmost,
            ]
        )
        return step(f"({text})", columns, depth)

    def projected(self, text, columns, depth):
        kinds = self.rng.choices(list(POOLS), k=4)
        return self.select([*self.some(columns), *((self.of(kind, columns, 3), kind) for kind in kinds)], text)

    def filtered(self, text, columns, depth):
        name, kind = self.pick(list(columns.items()))
        sign = self.pick(["<", "<=", ">", ">=", "=", "<>"])
        simple = f"{name} {sign} {self.pick([self.literal(kind), self.of(kind, columns, 0)])}"
        return self.select(columns.items(), f"{text} WHERE {self.pick([simple, self.of('boolean', columns, 3)])}")

    def link(self, left, right):
        pairs = [(a, b) for a in left for b in right if left[a] == right[b] or {left[a], right[b]} <= {*NUMBERS}]
        keys = [
            f"{a} {self.pick(['=', '=', '=', '=', '<=>', '<'])} {b}"
            for a, b in self.rng.sample(pairs, min(len(pairs), self.pick([1, 1, 2])))
        ]
        return " AND ".join(keys + [self.of("boolean", left | right, 2)] * (not keys or self.rng.random() < 0.25))

    def joined(self, text, columns, depth):
        (other, theirs), how = self.relation(self.rng.randrange(min(depth, 2))), self.pick(JOINS)
        visible = columns if "SEMI" in how or "ANTI" in how else columns | theirs
        return self.select(self.some(visible, 4, 9), f"{text} {how} ({other}) ON {self.link(columns, theirs)}")

    def tested(self, text, columns, depth):
        other, theirs = self.relation(self.rng.randrange(min(depth, 2)))
        name, kind = self.pick(list(columns.items()))
        inner, negation = self.of(kind, theirs, 0), self.pick(["", "NOT "])
        condition = self.pick(
            [
                f"{name} {negation}IN (SELECT {inner} FROM ({other}))",
                f"{negation}EXISTS (SELECT 1 FROM ({other}) WHERE {self.link(columns, theirs)})",
                f"{name} <= (SELECT {self.pick(['min', 'max'])}({inner}) FROM ({other}))",
            ]
        )
        return self.select(columns.items(), f"{text} WHERE {condition}" + self.pick(["", "", f" OR {name} IS NULL"]))

    def fold(self, columns, distinct=""):
        name, kind = self.pick(list(columns.items()))
        argument = f"{name} + 0" if kind in FLOATS else name  # which of two zeros wins is not defined
        forms = [
            (f"count({distinct}{name})", "bigint"),
            ("count(*)", "bigint"),
            (f"{self.pick(['min', 'max'])}({argument})", kind),
        ]
        if kind in ("int", "tinyint", "decimal(7,2)", "decimal(18,6)"):
            forms += [
                (f"sum({distinct}{name})", "bigint" if kind in INTEGERS else "decimal(38,10)"),
                (f"avg({name})", "double" if kind in INTEGERS else "decimal(38,10)"),
            ] * 2
        if kind in (*FLOATS, "decimal(38,10)"):
            bounded = (
                f"round(IF(abs({name}) < 9999, {name}, NULL))"
                if kind in FLOATS
                else f"IF(abs({name}) < 1e21BD, {name}, NULL)"
            )
            forms += [(f"sum({distinct}{bounded})", "double" if kind in FLOATS else kind)] * 2
        return self.pick(forms)

    def grouped(self, text, columns, depth):
        keys, folds = self.some(columns, 0, 3), []
        for _ in range(self.rng.randint(1, 4)):
            call, kind = self.fold(columns, self.pick(["", "", "DISTINCT "]))
            only = self.pick(["", "", "", f" FILTER (WHERE {self.of('boolean', columns, 1)})"])
            folds.append((f"CAST({call}{only} AS {kind})", kind))
        listed = self.pick(["{}", "{}", "ROLLUP({})", "CUBE({})"]).format(", ".join(name for name, _ in keys))
        return self.select([*keys, *folds], f"{text} GROUP BY {listed}" if keys else text)

    def combined(self, text, columns, depth):
        (other, theirs), chosen = self.relation(0), self.some(columns, 1, 3)
        second = ", ".join(self.of(kind, theirs, 0) for _, kind in chosen)
        how = self.pick(["UNION ALL", "UNION ALL", "UNION", "INTERSECT", "EXCEPT"])
        return self.select(chosen, f"{text} {how} SELECT {second} FROM ({other})")

    def order(self, names):
        return ", ".join(
            f"{name} {self.pick(['ASC', 'DESC'])} {self.pick(['', 'NULLS FIRST', 'NULLS LAST'])}" for name in names
        )

    def windowed(self, text, columns, depth):
        by = ", ".join(name for name, _ in self.some(columns, 1, 2))
        over = f"OVER (PARTITION BY {by} ORDER BY {self.order(name for name, _ in self.some(columns, 1, 2))})"
        call, kind = self.pick([self.fold(columns), ("rank()", "int"), ("dense_rank()", "int")])
        return self.select([*self.some(columns, 2, 5), (f"CAST({call} {over} AS {kind})", kind)], text)

    def topmost(self, text, columns, depth):
        """Rows that tie are equal, so it does not matter which are kept."""
        text, columns = self.select(
            [(f"{name} + CAST(0 AS {kind})" if kind in FLOATS else name, kind) for name, kind in columns.items()], text
        )
        names = self.rng.sample(list(columns), len(columns))
        return (
            f"{text} ORDER BY {self.order(names)} LIMIT {self.pick([1, 3, 8, 1000])}{self.pick(['', '', ' OFFSET 2'])}",
            columns,
        )

    def query(self):
        """Also whether its order is defined."""
        text, columns = self.relation(self.rng.randint(1, 4))
        return (self.topmost(f"({text})", columns, 0)[0], True) if self.rng.random() < 0.3 else (text, False)


def outcome(run):
    try:
        return run()
    except PySparkException as error:
        return error.getCondition() or type(error).__name__


def check(session, seed, modes=tuple(MODES)):
    """Gives "native", "shared", "error" or "invalid", and raises if the engine differs."""
    generator = Generator(seed)
    session.conf.set("spark.sql.ansi.enabled", generator.pick([True, False, False]))
    session.conf.set("spark.sql.session.timeZone", generator.pick(["UTC", "America/Los_Angeles", "Asia/Kolkata"]))
    text, is_ordered = generator.query()
    if isinstance(query := outcome(lambda: flare(session.sql(text))), str):
        return "invalid"
    want = outcome(session.sql(text).collect)
    for mode in modes:
        with in_mode(mode):
            got = outcome(query.collect)
        # Spark's stages race: one that finds a join to be empty may cancel one that is about to fail.
        for _ in range(MOST_RERUNS):
            if isinstance(got, str) != isinstance(want, str):
                want = outcome(session.sql(text).collect)
        found = (
            [f"{got!r:.200}, where Spark has {want!r:.200}"] * (got != want)
            if isinstance(got, str) or isinstance(want, str)
            else differences(got, want, is_ordered)
        )
        assert not found, f"seed {seed}, {mode}: {found[0]}\n{text}"
    return "error" if isinstance(want, str) else "native" if query.native else "shared"


def sweep(session, seeds, modes=tuple(MODES)):
    counts = dict.fromkeys(["native", "shared", "error", "invalid", "wrong"], 0)
    for seed in seeds:
        if seed % 25 == 0 or seed == seeds[0]:
            make_tables(session, seed // 25)
        try:
            counts[check(session, seed, modes)] += 1
        except AssertionError as error:
            counts["wrong"] += 1
            print(error, flush=True)
    return counts


if __name__ == "__main__":
    settings = {**LOCAL_ROWS_UNFOLDED, "spark.sql.shuffle.partitions": 1, "spark.ui.showConsoleProgress": False}
    print(totals := sweep(SparkSession.builder.config(map=settings).getOrCreate(), range(*map(int, sys.argv[1:3]))))
    sys.exit(totals["wrong"] > 0)
