import pytest
from pyspark.sql import functions as F

from tests.spark.flare.measurements import register_measurements
from tests.spark.flare.oracle import agree

SPREADS = "var_samp var_pop stddev_samp stddev_pop skewness kurtosis".split()
PAIRS = """covar_samp covar_pop corr regr_count regr_avgx regr_avgy regr_r2 regr_sxx regr_syy regr_sxy regr_slope
    regr_intercept""".split()
FOLDED = """bool_and(b), bool_or(b), count_if(b), bit_and(i), bit_or(i), bit_xor(big), max_by(s, i), min_by(wide, odd),
    max_by(x, s), min_by(id, wide) FILTER (WHERE b), any_value(s), any_value(s, true), try_sum(big), try_sum(i),
    try_sum(wide), try_avg(x), try_avg(price)"""
HOLISTIC = """median(x), median(price), median(i) FILTER (WHERE b), percentile(y, array(0, 0.1, 0.77, 1)),
    percentile(odd + 1, 0.9), percentile_cont(0.3) WITHIN GROUP (ORDER BY x DESC), mode(s, true),
    percentile_disc(0.3) WITHIN GROUP (ORDER BY f DESC), percentile_disc(0) WITHIN GROUP (ORDER BY i),
    mode() WITHIN GROUP (ORDER BY i), mode() WITHIN GROUP (ORDER BY i DESC), collect_list(s), collect_list(wide),
    collect_list(day) FILTER (WHERE b), listagg(s), listagg(s, ', ') WITHIN GROUP (ORDER BY i DESC, id), sum(i)"""
CORNERS = [
    """select g, collect_list(b), collect_list(moment), collect_list(cast(s as binary)), collect_list(array(i)),
        collect_list(struct(i,s)), listagg(cast(s as binary)), listagg(s,null), collect_list(f), mode(b,true),
        mode(wide,true), mode(day,true), median(wide), median(f) from t group by g""",
    """select g, sort_array(collect_set(odd)), sort_array(collect_list(distinct i)), mode(odd,true), median(odd)
        from t group by g""",
    """select g, b, median(x), max_by(id,x), bit_or(i) from t group by rollup(g,b)""",
    """select g, count(distinct i), count(distinct s), median(x), bit_or(i), max_by(id,x) from t group by g""",
    """select stddev(1), corr(x,null), median(null), bit_and(cast(null as int)), max_by(null,i),
        max_by(i,cast(null as int)), collect_list(1), median(3) from t""",
]


@pytest.fixture(autouse=True)
def table(session):
    register_measurements(session)


def test_moments_of_one_column(session):
    calls = ", ".join(f"{name}({x})" for name in SPREADS for x in ("y", "odd"))
    agree(session.sql(f"SELECT g, {calls}, skewness(i * 0) FROM t GROUP BY g"))


def test_moments_of_two_columns(session):
    agree(session.sql(f"SELECT g, {', '.join(f'{name}(x, y)' for name in PAIRS)} FROM t GROUP BY g"))


@pytest.mark.thorough
@pytest.mark.parametrize("arguments", ["x, odd", "x, i * 0", "i * 0, x"])
def test_moments_of_constant_and_infinite_columns(session, arguments):
    session.conf.set("spark.sql.ansi.enabled", False)
    agree(session.sql(f"SELECT g, {', '.join(f'{name}({arguments})' for name in PAIRS)} FROM t GROUP BY g"))


@pytest.mark.thorough
def test_moments_merge_across_batches(session):
    calls = ", ".join([*(f"{name}(x)" for name in SPREADS), *(f"{name}(x, y)" for name in PAIRS)])
    rows = "SELECT id % 3 g, sqrt(id) x, 1e9 + id * id / 7e4 y FROM range(100000)"
    agree(session.sql(f"SELECT g, {calls} FROM ({rows}) GROUP BY g"), tolerance=1e-7, modes=["compiled"])


def test_other_folds(session):
    agree(session.sql(f"SELECT g, {FOLDED} FROM t GROUP BY g"))


@pytest.mark.thorough
def test_product(session):
    agree(session.table("t").groupBy("g").agg(F.product("x"), F.product("odd"), F.product("i")))


def test_functions_of_all_the_values(session):
    agree(session.sql(f"SELECT g, {HOLISTIC} FROM t GROUP BY g"))


@pytest.mark.thorough
@pytest.mark.parametrize("rest", ["", "WHERE id * id < 0", "WHERE id * id < 0 GROUP BY g", "GROUP BY odd, i % 2"])
def test_other_groupings(session, rest):
    agree(session.sql(f"SELECT {HOLISTIC}, {FOLDED}, stddev(x), corr(x, y) FROM t {rest}"))


@pytest.mark.thorough
def test_sets_whose_order_is_settled(session):
    calls = """sort_array(collect_set(s)), sort_array(collect_set(wide), false), size(collect_set(i)),
        listagg(DISTINCT s, '-') WITHIN GROUP (ORDER BY s DESC)"""
    agree(session.sql(f"SELECT g, {calls} FROM t GROUP BY g"))


@pytest.mark.thorough
@pytest.mark.parametrize("call", ["collect_set(i)", "mode(id)", "approx_count_distinct(i)", "percentile(x, 0.5, id)"])
def test_spark_keeps_what_only_it_can_answer(session, call):
    agree(session.sql(f"SELECT g, {call} FROM t GROUP BY g"), native=False)


@pytest.mark.thorough
def test_pivot(session):
    pivoted = session.table("t").groupBy("g").pivot("s", ["a", "é", "absent", None])
    agree(pivoted.agg(F.sum("x"), F.count("i"), F.sum("price")))


@pytest.mark.thorough
def test_beside_a_distinct_aggregate(session):
    calls = "stddev(DISTINCT i), kurtosis(x), median(x), try_sum(big), max_by(s, id)"
    agree(session.sql(f"SELECT g, {calls} FROM t GROUP BY g"), tolerance=1e-9)


@pytest.mark.thorough
@pytest.mark.parametrize("text", CORNERS, ids=range(len(CORNERS)))
def test_constants_and_unusual_types_and_groupings(session, text):
    agree(session.sql(text))
