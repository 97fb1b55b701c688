from unittest import mock

import numpy as np
import pytest

import lantern
from lantern.queries.windows import folding, layout
from lantern.spark import flare, udf
from tests.spark.flare.measurements import register_measurements
from tests.spark.flare.oracle import agree, fail_alike

RANKS = "rank(); dense_rank(); percent_rank(); cume_dist()"
POSITIONS = """row_number(); ntile(4); ntile(100); lag(s); lead(wide, 2); lag(x, 2, y); lead(i, 0); lag(i, -1, 7);
    lead(s, 100, 'none'); lag(x, 2) IGNORE NULLS; lead(i, 3, id) IGNORE NULLS; lag(i, 0, 5) IGNORE NULLS"""
BASIC = "count(*); count(x); sum(x); sum(i); min(s); first(s); last(x) IGNORE NULLS"
OTHERS = """avg(price); sum(price); sum(medium); avg(wide); max(wide); max(odd); min(day); sum(odd); avg(f); stddev(y);
    corr(x, y); kurtosis(x); bool_and(b); bit_xor(big); max_by(s, i); try_sum(big); nth_value(s, 2); last(day);
    nth_value(x, 3) IGNORE NULLS; percentile(x, 0.3); percentile(i, array(0.5, 1)); collect_list(s)"""
ROWS = [
    "UNBOUNDED PRECEDING AND CURRENT ROW",
    "2 PRECEDING AND 3 FOLLOWING",
    "5 PRECEDING AND 2 PRECEDING",
    "1 FOLLOWING AND UNBOUNDED FOLLOWING",
    "UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
]
RANGES = [
    ("i", "2 PRECEDING AND 1 FOLLOWING"),
    ("i DESC NULLS FIRST", "3 PRECEDING AND 1 PRECEDING"),
    ("odd NULLS LAST", "1 PRECEDING AND CURRENT ROW"),
    ("f DESC", "CURRENT ROW AND 1 FOLLOWING"),
    ("price DESC", "1 FOLLOWING AND UNBOUNDED FOLLOWING"),
    ("wide", "1000000000000000000000000000 PRECEDING AND 5 FOLLOWING"),
    ("s, b", "CURRENT ROW AND CURRENT ROW"),
]
CALENDAR_RANGES = [
    ("day", "7 PRECEDING AND CURRENT ROW"),
    ("day DESC", "INTERVAL 3 DAYS PRECEDING AND INTERVAL 1 DAY FOLLOWING"),
    ("day DESC", "CURRENT ROW AND INTERVAL 1 MONTH FOLLOWING"),
    ("moment", "INTERVAL 1 MONTH PRECEDING AND INTERVAL 1 MONTH FOLLOWING"),
    ("moment", "INTERVAL 30 HOURS PRECEDING AND INTERVAL 100 HOURS FOLLOWING"),
    ("moment DESC", "INTERVAL 9 DAYS PRECEDING AND CURRENT ROW"),
]
CORNERS = [
    """select id, sum(1) over w, max(null) over w, lag(null) over w, lag(1) over w, min('a') over w,
        sum(cast(null as double)) over w, count(null) over w, lag(array(i,id)) over w, max_by(array(i),id) over w
        from t window w as (partition by 1 order by id)""",
    """select id, row_number() over (order by (select null)), count(*) over (), sum(x+(select max(i) from t))
        over () from t""",
    """select id, sum(i) over (order by id rows between 2147483647 preceding and 2147483646 following),
        lag(i,2000000000) over (order by id), ntile(2147483647) over (order by id), nth_value(i,2147483647) over
        (order by id) from t""",
    """select id, nth_value(i,2) over (order by id rows between unbounded preceding and 1 preceding),
        nth_value(i,2) ignore nulls over (order by id rows between unbounded preceding and unbounded following),
        nth_value(i,3) over (order by id rows unbounded preceding), nth_value(i,3) ignore nulls over (order by id
        rows unbounded preceding) from t""",
    """select id, count(*) over (order by x range between 1.5 preceding and 0.25 following), count(*) over (order
        by big desc range 1000000000000000000 preceding), count(*) over (order by cast(i as tinyint) range 3
        preceding), count(*) over (order by price range 0.555 preceding), count(*) over (order by cast(moment as
        timestamp_ntz) range interval 2 days preceding), count(*) over (order by moment-timestamp'2021-01-01'
        range interval '2 0:0:0' day to second preceding) from t""",
    """select id, sum(x) filter (where b) over (order by id), min(odd) over (order by id rows 3 preceding),
        max(f) over (order by id desc) from t""",
    """select g, x - avg(x) over (partition by g) d, sum(sum(price)) over (order by g, x) from t group by g, x""",
    """select id, listagg(s) over (order by id), mode(s, true) over (order by id rows 3 preceding) from t""",
]


@pytest.fixture(autouse=True)
def table(session):
    register_measurements(session)


def over(session, functions, *windows, rest=""):
    calls = [f"{function} OVER ({window})" for window in windows for function in functions.split(";")]
    return session.sql(f"SELECT id, {', '.join(f'{x} c{n}' for n, x in enumerate(calls))} FROM t {rest}")


def by_rows(frames):
    return [f"PARTITION BY g ORDER BY i, id ROWS BETWEEN {frame}" for frame in frames]


def by_range(frames):
    return [f"PARTITION BY g ORDER BY {order} RANGE BETWEEN {frame}" for order, frame in frames]


def test_ranks(session):
    agree(over(session, RANKS, "PARTITION BY g ORDER BY odd DESC", "PARTITION BY odd ORDER BY s NULLS LAST, b"))


def test_positions_and_the_order_of_the_rows(session):
    agree(over(session, POSITIONS, "PARTITION BY g ORDER BY i DESC, id"), ordered=True)


def test_frames_of_rows(session):
    agree(over(session, BASIC, *by_rows(ROWS)))


@pytest.mark.parametrize("most_searched", [0, layout.MOST_SEARCHED_IN_PYTHON])
def test_frames_of_values(session, most_searched):
    with mock.patch.object(layout, "MOST_SEARCHED_IN_PYTHON", most_searched):
        agree(over(session, "count(*); sum(id)", *by_range(RANGES)), modes=["interpreted"])


@pytest.mark.thorough
@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
def test_frames_of_time(session, zone):
    session.conf.set("spark.sql.session.timeZone", zone)
    agree(over(session, "count(*); sum(id)", *by_range(CALENDAR_RANGES)))


@pytest.mark.thorough
@pytest.mark.parametrize("window", [*by_rows(ROWS), *by_range(RANGES[:1]), "ORDER BY s"])
def test_every_aggregate_function(session, window):
    agree(over(session, OTHERS, window))


@pytest.mark.thorough
def test_functions_of_whole_partitions(session):
    agree(over(session, "median(x); mode(s, true); listagg(s, '|'); avg(x); max(s)", "PARTITION BY g", ""))


@pytest.mark.thorough
def test_frames_too_wide_to_fold_afresh(session):
    windows = [*by_rows(ROWS[1:4]), *by_range(RANGES[:2])]
    with mock.patch.multiple(folding, FREE_MERGES=0, NARROW=0):
        agree(
            over(session, "sum(x); sum(wide); min(s); max_by(id, x); var_pop(y); skewness(x)", *windows), tolerance=1e-5
        )


def test_a_huge_value_leaves_no_trace_in_later_frames(session):
    total = "sum(IF(id % 100 = 0, 1e30, 1d)) OVER (ORDER BY id ROWS 20 PRECEDING)"
    with mock.patch.object(folding, "FREE_MERGES", 0):
        agree(session.sql(f"SELECT {total} FROM range(300)"), ordered=True)


@pytest.mark.thorough
def test_no_rows(session):
    windows = by_range(RANGES[:1])
    agree(over(session, f"{BASIC}; {OTHERS}", *windows, rest="WHERE id * id < 0"))
    agree(over(session, f"{RANKS}; {POSITIONS}", "ORDER BY id", rest="WHERE id * id < 0"))


@pytest.mark.thorough
def test_top_rows_of_each_group(session):
    ranked = "SELECT g, i, sum(price) total, rank() OVER (PARTITION BY g ORDER BY sum(price)) r FROM t GROUP BY g, i"
    agree(session.sql(f"SELECT * FROM ({ranked}) WHERE r <= 2"))


@pytest.mark.thorough
def test_a_sum_that_overflows(session):
    fail_alike(over(session, "sum(big)", "ORDER BY id"), "ARITHMETIC_OVERFLOW")
    session.conf.set("spark.sql.ansi.enabled", False)
    agree(over(session, "sum(big)", "ORDER BY id"))


@pytest.mark.thorough
@pytest.mark.parametrize("text", CORNERS, ids=range(len(CORNERS)))
def test_constants_and_unusual_types_and_offsets(session, text):
    agree(session.sql(text))


@pytest.mark.thorough
def test_a_derivative_passes_through_moved_values_but_not_through_folds(session):
    model, x = {"w": np.array([0.5])}, np.arange(6.0)
    session.udf.register("scaled", udf(lambda x: model["w"][0] * x, "double"))
    rows = "(SELECT id, scaled(CAST(id AS DOUBLE)) e FROM range(6))"

    def gradient(function):
        products = f"SELECT e * {function} OVER (ORDER BY id DESC) p FROM {rows}"
        return flare(session.sql(f"SELECT sum(p) FROM ({products})")).value_and_grad(model)[1]["w"][0]

    assert gradient("lag(e)") == pytest.approx(x[1:] @ x[:-1])
    with pytest.raises(lantern.CompileError, match="derivative cannot pass"):
        gradient("sum(e)")
