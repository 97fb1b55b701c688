"""Joins, aggregates and sorts, where other engines have differed from Spark."""

import pytest

from lantern.queries import sources, streams
from tests.spark.flare import generator
from tests.spark.flare.oracle import agree, fail_alike


def listed(pattern, separator=", ", count=600):
    return separator.join(pattern.format(n - 3) for n in range(count))


# c0 is an int, c1 a bigint, c3 a double, c5 to c7 decimals, c8 a string, c9 a boolean, c10 a date and c12 an int.
UNORDERED = {
    "keys": "SELECT c3, c4, c8, count(*), sum(c5), min(c13), max(c3) FROM big GROUP BY ALL",
    "cube": "SELECT c9, grouping_id(), avg(c6), count(DISTINCT c8), sum(DISTINCT c0) FROM big GROUP BY CUBE(c9, c2)",
    "empty": "SELECT count(*), count(DISTINCT c0), sum(c7), avg(c0), min(c8), first(c1) FROM big WHERE c0 = 99",
    "float keys": "SELECT a.c3, b.c4, b.c8 FROM big a FULL JOIN small b ON a.c3 = b.c4 AND a.c8 <> b.c8",
    "null-safe": "SELECT a.c0, b.c7, c.c1 FROM big a JOIN big b ON a.c7 <=> b.c7 RIGHT JOIN small c ON b.c8 = c.c13",
    "cycle": "SELECT a.c1, b.c2, c.c8 FROM big a, small b, tame c WHERE a.c0 = b.c0 AND b.c0 = c.c12 AND a.c12 = c.c0",
    "not in": """SELECT c0, c0 NOT IN (SELECT c0 FROM tame), EXISTS (SELECT 1 FROM small s WHERE s.c8 > big.c8) FROM big
        WHERE c12 NOT IN (SELECT c0 FROM tame WHERE c0 > 1) AND c1 NOT IN (SELECT c1 FROM small WHERE c0 = 99)""",
    "not in nulls": "SELECT c0 FROM tame WHERE c12 NOT IN (SELECT nullif(c0, 1) FROM tame WHERE c0 > 0)",
    "subqueries": """WITH t AS (SELECT c9, sum(c5) AS total FROM big GROUP BY c9)
        SELECT *, (SELECT max(c8) FROM small), (SELECT min(c8) FROM small) FROM t
        WHERE total > (SELECT min(total) FROM t) UNION ALL SELECT c9, c5, c8, NULL FROM small""",
    "decimals": """SELECT c5 * c6, try_divide(c5, c6), try_add(c7, c6), try_multiply(c7, c7), try_divide(c7, c5),
        try_mod(c7, c6), -c6, try_cast(c7 AS decimal(5, 0)), try_cast(c7 AS bigint), c7 < c1 FROM big""",
    "guarded errors": "SELECT CASE WHEN c0 <> 0 THEN 7 / c0 END, c2 = 0 OR 5 % c2 = 1, coalesce(1, c0 / 0) FROM big",
    "guarded calls": """SELECT
        CASE WHEN c0 = 0 THEN 'z' WHEN c0 > 0 THEN string(10 div c0) ELSE concat(c8, 9 div c0) END,
        c0 = 0 OR string(8 div c0) = c8, coalesce(IF(c0 = 0, 'a', NULL), string(10 div c0)) FROM big""",
    "struct keys": """SELECT struct(c8, c0) k, max(struct(c7, c9)), min(array(c10, NULL)),
        count(DISTINCT array(c13, c8)) FROM big WHERE (c9, c0) NOT IN ((true, 1), (false, 2)) GROUP BY 1""",
    "struct joins": """SELECT a.c1, b.c1 FROM big a
        JOIN small b ON array(a.c0) = array(b.c0) AND array(a.c3) <= array(b.c3)""",
    "time windows": """SELECT window, count(*) FROM (SELECT timestamp_seconds(c0 % 9999) t FROM big)
        GROUP BY window(t, '1 hour', '30 minutes')""",
    "long lists": f"""SELECT c3 IN (double('nan'), {listed("{}d")}), c5 IN ({listed("{}.5")}), c7 IN ({listed("{}")}),
        c8 IN (NULL, 'a', {listed("'{}'")}), {listed("c0 = {} - c2 % 2", " OR ", 210)} FROM big""",
    "wide keys": """SELECT count(*) FROM (SELECT DISTINCT id * 18446744073709551616BD k FROM range(-9, 30)) a
        JOIN (SELECT id * 9223372036854775808BD k FROM range(-9, 30)) b USING (k)""",
    "one match": "SELECT c0, (SELECT string(id) FROM range(3) WHERE id = c0) FROM big",
    "bags": """SELECT c9, c0 FROM big EXCEPT ALL SELECT c9, c0 FROM small
        UNION ALL SELECT c9, c12 FROM big INTERSECT ALL SELECT c9, c0 FROM tame""",
    "sequences": """SELECT sequence(c0 % 5, c12 % 4), sequence(-9, c0 % 9, 4), array_union(array(c8), array(c13, NULL)),
        sequence(DATE'2024-02-27', date_add(DATE'2024-03-01', c0 % 7)), array(c10, DATE'+10000-01-01')[0],
        array_contains(array(DATE'+10000-01-01', DATE'2024-01-05'), c10) FROM big""",
}
ORDERED = {
    "nested": """SELECT c0, c8, c13, c3 + 0, c7, sort_array(array(named_struct('a', c8), NULL, named_struct('a', c13)))
        FROM big
        ORDER BY IF(c0 = 1, NULL, slice(array(c8, c13), 1, nvl(c0 & 1, 0) + 1)) DESC, struct(c3, c7, c0, c13)""",
    "sort": "SELECT c3 + 0, c7, c8 FROM big ORDER BY c3 DESC, c7 NULLS LAST, c8 DESC",
    "top": "SELECT c8, c10 FROM big ORDER BY c8 DESC NULLS FIRST, c10 LIMIT 7 OFFSET 2",
    "first rows": "SELECT c1, c8 FROM big WHERE c8 IS NULL OR c8 LIKE 'a%' LIMIT 5",
}


@pytest.fixture(scope="module")
def tables(spark):
    own = spark.newSession()
    generator.make_tables(own, 0)
    return {name: own.table(name) for name in generator.TABLES}


@pytest.fixture
def sql(session, tables):
    for name, frame in tables.items():
        frame.createOrReplaceGlobalTempView(name)
        session.table(f"global_temp.{name}").createTempView(name)
    return session.sql


@pytest.mark.parametrize("name", [*UNORDERED, *ORDERED])
def test_rows_are_sparks(sql, name):
    agree(sql((UNORDERED | ORDERED)[name]), ordered=name in ORDERED)


@pytest.mark.parametrize(
    ("text", "condition"),
    [
        ("SELECT c0 + c0 FROM big WHERE c0 > 99", "ARITHMETIC_OVERFLOW"),
        ("SELECT (SELECT id FROM range(9) WHERE id % 2 = c0) FROM big", "SCALAR_SUBQUERY_TOO_MANY"),
        ("SELECT c0 FROM big WHERE c5 / c0 > 1 AND c0 > 0", "DIVIDE_BY_ZERO"),
        pytest.param("SELECT c7 * c7 FROM big", "NUMERIC_VALUE_OUT_OF_RANGE", marks=pytest.mark.thorough),
        pytest.param("SELECT sum(c1) FROM big WHERE c1 > 0", "ARITHMETIC_OVERFLOW", marks=pytest.mark.thorough),
        pytest.param("SELECT (SELECT c0 FROM small) FROM big", "SCALAR_SUBQUERY_TOO_MANY", marks=pytest.mark.thorough),
    ],
)
def test_errors_are_sparks(sql, text, condition):
    fail_alike(sql(text), condition)


@pytest.mark.optimised
def test_many_batches_groups_and_matches(session, monkeypatch):
    """The tables outgrow their first room, and partial states merge on the way."""
    monkeypatch.setattr(sources.Counting, "MOST_ROWS", 20_000)
    monkeypatch.setattr(streams, "MOST_PARTIAL_ROWS", 1000)
    text = """
        SELECT count(*), sum(n), sum(total), max(k) FROM (
            SELECT a.id * 7919 % 30011 * 1000003 AS k, count(*) n, sum(b.id * 0.5) total
            FROM range(90000) a JOIN range(4000) b ON a.id % 1000 = b.id % 500
            WHERE a.id BETWEEN 17 AND 88888 GROUP BY 1
        )"""
    agree(session.sql(text), modes=["compiled"])


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 200), marks=pytest.mark.thorough)], ids=str)
def test_random_queries(session, seeds):
    counts = generator.sweep(session, seeds)
    assert counts["wrong"] == 0 and counts["native"] >= 0.7 * len(seeds), counts
