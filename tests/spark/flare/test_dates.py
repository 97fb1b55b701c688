"""Dates, timestamps and their texts. Results are compared as numbers, which Python's own calendar cannot distort."""

import datetime
import pickle
import random

import pytest

from lantern.queries.functions.date_patterns import on_arrays
from lantern.spark import flare
from lantern.spark._flare.zones import _zone_named
from tests.spark.flare.oracle import agree, fail_alike

FIRST_DAY, LAST_DAY, SECOND = -719_162, 2_932_896, 10**6
DAY = 86_400 * SECOND
thorough = pytest.mark.thorough
# Gaps at midnight, a skipped day, half an hour of summer time, negative summer time, and an offset with seconds.
ZONES = ["UTC", "-03:30", "America/Sao_Paulo", "Pacific/Apia", "Australia/Lord_Howe", "Europe/Dublin", "America/Havana"]
WITH_TWO_MIDNIGHTS = "Pacific/Apia", "America/Havana"
EVERY_ZONE = ["America/Los_Angeles", *ZONES]


def selected(frame, expressions, kept=("id",)):
    """Dates and timestamps become their counts since 1970."""
    types = [type for _, type in frame.selectExpr(*expressions).dtypes]
    counts = {
        "date": "unix_date({})",
        "timestamp": "unix_micros({})",
        "timestamp_ntz": "timestampdiff(microsecond, timestamp_ntz'1970-01-01', {})",
    }
    return frame.selectExpr(*kept, *(counts.get(t, "{}").format(x) for x, t in zip(expressions, types, strict=True)))


def stored(session, rows, schema, *expressions):
    frame = session.createDataFrame([(n, *row) for n, row in enumerate(rows)], f"id int, {schema}").coalesce(1)
    return frame.selectExpr("*", *expressions)


def dates(session):
    rng = random.Random(0)
    edges = [datetime.date(y, m, 1).toordinal() - 719_163 for y in (1582, 1900, 2000, 2021, 2024) for m in (1, 3, 11)]
    days = [FIRST_DAY, LAST_DAY, -800_000, 3_000_000, *(x + n for x in edges for n in range(-4, 4))]
    days += [rng.randint(FIRST_DAY, LAST_DAY) for _ in range(60)]
    rows = [(x, rng.choice(days), rng.randint(-40, 40)) for x in days] + [(None, 1, None)]
    return stored(session, rows, "a int, b int, n int", "date_from_unix_date(a) d", "date_from_unix_date(b) e")


def timestamps(session, zone):
    """Most are near a change of the zone's offset, or some days or months from one."""
    session.conf.set("spark.sql.session.timeZone", zone)
    rng, changes = random.Random(1), [int(x) for x in _zone_named(zone).changes[:-1]] or [0]
    picked = [*changes[:2], *rng.choices(changes[:200], k=25), changes[-1] + 146_097 * DAY * 9]
    steps = (
        0,
        -1,
        1800 * SECOND,
        -1800 * SECOND,
        3600 * SECOND,
        DAY,
        -DAY + 1800 * SECOND,
        -31 * DAY,
        -7 * 3600 * SECOND,
    )
    micros = [x + step for x in picked for step in steps]
    micros += [0, -1, -1_500_000, FIRST_DAY * DAY, *(rng.randint(FIRST_DAY * DAY, LAST_DAY * DAY) for _ in range(30))]
    rows = [
        (x, rng.choice([rng.choice(micros), x + rng.randint(-62, 62) * DAY // 2]), rng.randint(-2, 2)) for x in micros
    ]
    made = "timestamp_micros(a) t", "timestamp_micros(b) u", "make_dt_interval(n, 0, n * 30, 0.25) v"
    local = "timestampadd(microsecond, a, timestamp_ntz'1970-01-01') l"
    return stored(session, [*rows, (None, 0, None)], "a long, b long, n int", *made, local)


def test_dates(session):
    parts = "year", "quarter", "month", "day", "dayofyear", "dayofweek", "weekday", "weekofyear", "last_day"
    expressions = [
        *(f"{name}(d)" for name in (*parts, "dayname", "monthname", "string")),
        *(f"trunc(d, '{unit}')" for unit in ("week", "MM", "quarter", "year", "hour")),
        *("extract(yearofweek from d)", "d + n", "date_sub(d, n)", "datediff(d, e)", "d - e", "add_months(d, n)"),
        *("d - interval 13 months", "d + make_interval(1, 1, 1, 1)", "next_day(d, 'tue')", "next_day(d, 'Sunday')"),
        "make_date(year(d), month(e), 28)",
    ]
    agree(selected(dates(session), expressions))


@thorough
def test_dates_as_keys(session):
    agree(dates(session).selectExpr("year(d) y", "month(d) m", "dayname(e) w").groupBy("y", "m", "w").count())


def test_timestamps_in_a_zone(session):
    expressions = ["hour(t)", "date(t)", "timestamp(l)", "t + interval 1 day", "date_trunc('hour', t)", "string(t)"]
    agree(selected(timestamps(session, "America/Los_Angeles"), expressions))


@thorough
@pytest.mark.parametrize("zone", EVERY_ZONE)
def test_timestamps(session, zone):
    units = "microsecond", "millisecond", "second", "minute", "hour", "day", "week", "month", "quarter", "year"
    expressions = [
        *(f"{name}({x})" for name in ("hour", "minute", "second", "date", "unix_timestamp") for x in "tl"),
        *(f"date_trunc('{unit}', t)" for unit in (*units[: 6 if zone in WITH_TWO_MIDNIGHTS else None], "never")),
        *(f"timestampadd({unit}, n, t)" for unit in units),
        *(f"timestampdiff({unit}, t, u)" for unit in units),
        *(f"{x} + {y}" for x in "tl" for y in ("v", "interval 1 month", "make_interval(0, 1, 0, -1, 2)")),
        *(f"extract({part} from v)" for part in ("day", "hour", "minute", "second")),
        *(f"cast(t as {type})" for type in ("timestamp_ntz", "long", "double", "float", "decimal(20, 3)")),
        *("extract(second from t)", "t - u", "t - v", "timestamp(l)", "timestamp(date(l))", "unix_timestamp(date(l))"),
        *("months_between(t, u)", "months_between(t, u, false)", "unix_seconds(t)", "unix_millis(t)"),
        *(
            f"from_utc_timestamp(t, '{zone}')",
            f"to_utc_timestamp(t, '{zone}')",
            f"convert_timezone('CET', '{zone}', l)",
        ),
        *("v * n", "v / 7", "v * 0.0000015d", "v / 1.7d", "v * 1.25", "v / 0.7"),
        *(f"make_timestamp{x}(year(l), month(l), day(l), hour(l), minute(l), 60)" for x in ("", "_ntz")),
        "make_timestamp(year(l), month(l), day(l), hour(l), minute(l), 1.5, 'Asia/Kathmandu')",
    ]
    frame = timestamps(session, zone)
    for start in range(0, len(expressions), 30):
        agree(
            selected(frame, expressions[start : start + 30]),
            modes=["interpreted", "compiled"][: 1 + (zone in EVERY_ZONE[:2])],
        )


@thorough
@pytest.mark.parametrize("zone", EVERY_ZONE[:3])
def test_writing(session, zone):
    patterns = (
        *("yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "y yy yyy yyyyy M MMM MMMM L LLL LLLL", "d D DD DDD E EEEE Q QQ QQQ QQQQ q"),
        *("H h hh K k m s a S SSSSSSSSS", "X XX x xx xxx Z", "yyyy年MM月"),
    )
    expressions = [f'date_format(t, "{x}")' for x in patterns]
    expressions += ["string(t)", "string(l)", "from_unixtime(a div 1000000)", "date_format(l, 'HH:mm')"]
    agree(selected(timestamps(session, zone), expressions))


TEXTS = [
    *("2021", "2021-3", "2021-03-14", " 2021-03-14\t\n", "2021-03-14T", "2021-03-14 junk", "2021-02-29", "2020-02-29"),
    *("0001-01-01", "0000-01-01", "-0044-03-15", "+12345-01-01", "9999999", "21-03-14", "2021-13-01", "2021-", "", "é"),
    *("2021-03-14 2", "2021-03-14 2:30", "2021-03-14T02:30:00", "2021-11-07 01:30:00.5", "2021-03-14 24:00:00"),
    *("2021-03-14 01:02:03.", "2021-03-14 01:02:03.123456789", "2021-03-14 01:02:60", "2021-03-14 01:02Z", "20210314"),
    *(f"1969-12-31 23:59:59.5{x}" for x in ("Z", " UTC", "+05:30", "-8", "+0100", " GMT+1", "-1:5")),
    *("2021-03-14  01:02:03", "2021-03-14 01:", "2021/03/14", "2021-03x", "２０２１", None),
]


def test_casts_from_text(session):
    session.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    frame = stored(session, [(x,) for x in TEXTS], "s string")
    agree(selected(frame, [f"try_cast(s as {type})" for type in ("date", "timestamp", "timestamp_ntz")], "s"))


@thorough
def test_reading_by_patterns(session):
    session.conf.set("spark.sql.ansi.enabled", False)
    session.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    texts = [
        *(x for x in TEXTS if not x or x[0] not in "+-"),
        *(
            "3/4/2021",
            "03/04/21",
            "003/4/2021",
            "13/4/2021",
            "14 mar 2021",
            "14 March 2021",
            "31 APR 2021",
            "202103141",
        ),
        *("12:05 am", "12:05 PM", "0:05 AM", "1:05 pm", "13:05 PM", "2021-03-14t02:30:00", "20210314023000", "02-29"),
        *("2021-03-14 02:30:00", "1969-12-31 23:59:59.5", "1500-02-28", "2021-03-14 "),
    ]
    patterns = (
        *("yyyy-MM-dd", "yyyy-M", "yyyy", "M/d/yyyy", "MM/dd/yy", "dd MMM yyyy", "d MMMM yyyy", "yyyyMMdd", "h:mm a"),
        *("yyyy-MM-dd'T'HH:mm:ss", "yyyyMMddHHmmss", "MM-dd", "yyyy-MM-dd H", "yyyy-MM-dd HH:mm:ss.SSS"),
        *(f"yyyy-MM-dd HH:mm:ss.SSSSSSSSS{x}" for x in ("", "XXX", "X", "Z")),
    )
    expressions = [f'to_timestamp(s, "{x}")' for x in patterns]
    expressions += ["to_date(s, 'M/d/yyyy')", "to_timestamp_ntz(s, 'yyyyMMddHHmmss')", "unix_timestamp(s)", "date(s)"]
    expressions += ["to_unix_timestamp(s, 'yyyy-MM-dd HH:mm:ss.S')"]
    agree(selected(stored(session, [(x,) for x in texts], "s string"), expressions, "s"))


@thorough
def test_legacy_mode(session):
    session.conf.set("spark.sql.ansi.enabled", False)
    numbers = zip(
        (0, -1, 13, 29, 61, 2**31, -(2**40), None),
        (0.0, -1.5, 1e-7, 1e30, float("nan"), float("inf"), 0.1, None),
        strict=True,
    )
    frame = stored(session, list(numbers), "n long, x double", "int(n % 100) i", "timestamp_seconds(n) t")
    expressions = [
        *(f"cast(t as {type})" for type in ("int", "short", "byte", "boolean", "decimal(5, 1)")),
        *(f"timestamp({x})" for x in ("n", "n * 100000", "x", "float(x)", "n > 0", "cast(i / 7 as decimal(20, 9))")),
        *("timestamp_seconds(x)", "timestamp_millis(n)", "timestamp_seconds(cast(i / 8 as decimal(20, 9)))"),
        *("int(date(t))", "make_date(2023, 2, i)", "make_date(2024, i, 1)", "next_day(date(t), 'x')"),
        *("make_timestamp(2024, 2, i, i, i, i)", "make_timestamp(2024, 2, 1, 1, 1, i - 0.5)", "try_cast(t as int)"),
    ]
    agree(selected(frame, expressions))


@thorough
@pytest.mark.parametrize(
    ("expression", "condition"),
    [
        ("date(s)", "CAST_INVALID_INPUT"),
        ("timestamp(s)", "CAST_INVALID_INPUT"),
        ("to_date(s, 'yyyy-MM-dd')", "CANNOT_PARSE_TIMESTAMP"),
        ("make_date(2023, 2, n)", "DATETIME_FIELD_OUT_OF_BOUNDS"),
        ("make_timestamp(2023, 2, 1, n, 0, 0)", "DATETIME_FIELD_OUT_OF_BOUNDS"),
        ("cast(timestamp_seconds(n * 100) as byte)", "CAST_OVERFLOW"),
        ("timestampadd(year, n * 100000, timestamp'2020-01-01')", "DATETIME_OVERFLOW"),
        ("make_dt_interval(n) / (n - 29)", "INTERVAL_DIVIDED_BY_ZERO"),
    ],
)
def test_errors(session, expression, condition):
    fail_alike(stored(session, [("2023-02-29", 29)], "s string, n int").selectExpr(expression), condition)


@thorough
@pytest.mark.parametrize(
    "expression",
    [
        "date_format(timestamp(s), 'G')",
        "to_timestamp(s, 'yyyy-MM-dd[ HH]')",
        "from_utc_timestamp(timestamp(s), z)",
        "cast(make_dt_interval(id, 5) as interval day)",
    ],
)
def test_what_is_left_to_spark(session, expression):
    agree(stored(session, [("2023-02-28", "CET")], "s string, z string").selectExpr(expression), native=False)


@thorough
def test_a_month_that_begins_twice_is_left_to_spark(session):
    session.conf.set("spark.sql.session.timeZone", "America/Havana")
    frame = stored(session, [("2020-11-20",)], "s string").selectExpr("bigint(date_trunc('month', s))")
    assert flare(frame).collect() == frame.collect()


@thorough
def test_a_region_in_a_text_is_read_by_spark(session):
    frame = stored(session, [("2023-02-28 01:00:00 Asia/Tokyo",)], "s string").selectExpr("bigint(timestamp(s))")
    assert flare(frame).collect() == frame.collect()


def test_a_zone_travels_with_its_rules(session):
    zone = _zone_named("Europe/Paris")
    copy = pickle.loads(pickle.dumps(zone))
    assert repr(copy) == repr(zone)
    assert list(on_arrays(copy.offset_at, zone.changes[:-1])) == list(zone.offsets[1:])
