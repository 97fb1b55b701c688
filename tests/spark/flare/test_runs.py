"""A query's methods, what it leaves to Spark, and what it keeps between runs."""

import os
import re
import signal
import threading

import pandas
import pytest
from pyspark.sql import functions as F

import lantern
from lantern.queries import loops, threads, work
from lantern.spark import flare, udf
from lantern.spark._flare import caches
from models import house_prices
from tests.spark.flare.oracle import agree, fail_alike, in_mode

thorough = pytest.mark.thorough
MIXED = """
    SELECT id, id AS id, nullif(id, 1) / 4 AS half, 1.50 * id AS money, IF(id = 2, NULL, 'größe') AS `a "b`,
        DATE'2024-02-29' AS day, TIMESTAMP'2001-02-03 04:05:06.7' AS moment, array(id, 2) AS pair, NULL AS nothing
    FROM range(4)"""


def test_results_come_in_each_of_sparks_forms(session, capsys):
    frame = session.sql(MIXED)
    query = agree(frame, ordered=True)
    assert query.count() == 4 and query.toArrow().equals(frame.toArrow())
    pandas.testing.assert_frame_equal(query.toPandas(), frame.toPandas())
    assert query.toDF().schema == frame.schema and query.toDF().collect() == frame.collect()
    frame.show(2, truncate=8)
    shown = capsys.readouterr().out
    query.show(2, truncate=8)
    assert capsys.readouterr().out == shown


def test_an_operator_that_spark_runs_is_explained_or_refused(session, capsys):
    text = "SELECT approx_count_distinct(s) FROM (SELECT sum(id) s FROM range(50) GROUP BY id % 3)"
    agree(session.sql(text), native=False, modes=["interpreted"]).explain()
    assert re.search(r"(?s)Hand the rows to Spark.*Spark runs Aggregate, since .*approx_count", capsys.readouterr().out)
    with pytest.raises(lantern.CompileError, match="approx_count_distinct"):
        flare(session.sql(text), strict=True)
    with pytest.raises(TypeError, match="takes a DataFrame"):
        flare(text)


def test_a_setting_that_is_not_honoured_goes_to_spark(session):
    session.conf.set("spark.sql.legacy.statisticalAggregate", True)
    agree(session.sql("SELECT stddev(id) FROM range(1)"), native=False, modes=["interpreted"])


def test_a_table_that_would_not_fit_goes_to_spark(session, capsys):
    session.conf.set("spark.lantern.queryMemory", "1m")
    frame = session.sql("SELECT count(DISTINCT id * 3) FROM range(200000)")
    agree(frame, native=False, modes=["compiled"]).explain()
    assert "its tables would take" in capsys.readouterr().out
    with pytest.raises(lantern.CompileError, match="would take"):
        flare(frame, strict=True).collect()


def test_a_cached_table_is_loaded_once_and_dropped_with_sparks(session, tmp_path):
    session.range(5, numPartitions=1).write.mode("overwrite").parquet(str(tmp_path))
    table = session.read.parquet(str(tmp_path)).cache()
    query = flare(table.agg(F.sum("id")))
    assert query.collect()[0][0] == 10
    loaded = dict(caches._loaded)
    assert flare(table.where("id > 2")).count() == 2 and len(loaded) == 1 and caches._loaded == loaded
    table.unpersist(blocking=True)
    session.range(7, 8, numPartitions=1).write.mode("append").parquet(str(tmp_path))
    assert query.collect()[0][0] == 17 and query.native and not caches._loaded


@pytest.mark.warm
def test_literals_and_names_are_data(session, tmp_path, monkeypatch):
    monkeypatch.setenv("LANTERN_CACHE_DIR", str(tmp_path))
    text = "SELECT sum(id * {} + 0.5) AS `{}` FROM range(99) WHERE IF(id % {} = 1, '{}', 'x') <> 'x' GROUP BY id > {}"
    with in_mode("compiled"):
        flare(session.sql(text.format(3, "total", 2, "a", 5))).collect()
        files = set(tmp_path.rglob("*"))
        loops.compiled.cache_clear(), loops._lowerings.cache_clear()  # as in a new process
        agree(session.sql(text.format(987654, "*/ secret", 7, "\\n#error", 7)), modes=["compiled"])
    assert any(file.suffix == ".so" for file in files) and set(tmp_path.rglob("*")) == files


def test_the_llvm_back_end_runs_queries(session, monkeypatch):
    monkeypatch.setenv("LANTERN_BACKEND", "llvm")
    loops.compiled.cache_clear(), loops._lowerings.cache_clear()
    text = """SELECT a.id / 2 AS half, max(CAST(b.id AS decimal(38, 20)) / 7) FROM range(9) a
        LEFT JOIN range(20) b ON a.id = b.id % 5 GROUP BY 1"""
    agree(session.sql(text), modes=["compiled"])


def test_ctrl_c_stops_a_query_and_its_threads(session):
    query = flare(session.sql("SELECT sum(a.id ^ b.id) FROM range(10000000) a, range(1000000) b"))
    with in_mode("compiled"):
        flare(session.sql("SELECT sum(a.id ^ b.id) FROM range(3) a, range(2) b")).collect()
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        query.collect()
    # Every thread of the pool must be free to meet the others.
    meeting = threading.Barrier(count := lantern.settings.num_threads(), timeout=60)
    assert len(list(threads.results_of([meeting.wait] * count))) == count


def test_a_large_input_is_computed_on_the_executors(session, tmp_path, capsys):
    rows = session.range(3000, numPartitions=2).selectExpr("id % 7 AS k", "string(id % 3) AS s", "id")
    rows.write.mode("overwrite").parquet(str(tmp_path))
    session.conf.set("spark.lantern.driverMemory", "1k")
    model = {"scale": 2.0}
    scaled = udf(lambda x: x * model["scale"], "double")
    joined = session.read.parquet(str(tmp_path)).where("id > 9").join(session.range(5).toDF("k"), "k")
    query = agree(joined.groupBy("s").agg(F.sum(scaled("id")), F.max("s")).sort("s"), modes=["compiled"])
    before, model["scale"] = query.collect(), 4.0
    assert [row[1] for row in query.collect()] == [2 * row[1] for row in before]
    query.explain()
    assert "Scan files, and the loop runs on the executors" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "shuffled"),
    [
        ("SELECT a.s, sum(a.id * b.n) FROM t a JOIN (SELECT id + 1 n, id FROM t) b USING (id) GROUP BY 1", "Join"),
        pytest.param("SELECT max(n) FROM (SELECT sum(id) n FROM t GROUP BY id * 3)", "Aggregate", marks=thorough),
        pytest.param("SELECT max(n) FROM (SELECT rank() OVER (ORDER BY -id) n FROM t)", "Window", marks=thorough),
    ],
)
def test_spark_shuffles_between_compiled_pipelines(session, tmp_path, capsys, text, shuffled):
    session.range(40_000, numPartitions=2).selectExpr("id", "string(id % 3) s").write.parquet(str(tmp_path / "t"))
    session.read.parquet(str(tmp_path / "t")).createTempView("t")
    session.conf.set("spark.lantern.driverMemory", "1k")
    session.conf.set("spark.lantern.queryMemory", "200k")
    agree(session.sql(text), native=False, modes=["interpreted"]).explain()
    shown = capsys.readouterr().out
    assert re.search(rf"(?s)Hand the rows to Spark.*Spark runs {shuffled}, since it needs a shuffle.*executors", shown)
    assert "the whole query" not in shown


@thorough
def test_an_error_on_an_executor_is_sparks(session, tmp_path):
    session.range(9, numPartitions=2).write.parquet(str(tmp_path / "t"))
    session.conf.set("spark.lantern.driverMemory", "1b")
    fail_alike(session.read.parquet(str(tmp_path / "t")).selectExpr("sum(7 / id)"), "DIVIDE_BY_ZERO")


@pytest.mark.parametrize("shape", ["select", pytest.param("sample", marks=thorough)])
def test_an_operator_that_depends_on_partitions_keeps_sparks(session, shape):
    groups = session.range(40, numPartitions=1).groupBy("id").count().repartition(3, "id")
    frame = groups.sample(0.5, 1) if shape == "sample" else groups.select("id", F.spark_partition_id(), F.rand(1))
    agree(frame, native=False, modes=["interpreted"])


def test_the_example_trains_on_a_join(session, tmp_path, capsys):
    house_prices.write_tables(tmp_path, 1500)
    house_prices.train_and_score(session, tmp_path, 60)
    assert float(re.search(r"NULL\| *300\| *([\d.]+)", capsys.readouterr().out)[1]) < 12


def test_a_struct_whose_fields_share_a_name_goes_to_spark(session):
    agree(session.sql("SELECT named_struct('a', id, 'a', 2) FROM range(2)"), native=False, modes=["interpreted"])


@pytest.mark.parametrize(
    ("format", "function"),
    [("parquet", "mode"), ("json", "sum"), pytest.param("parquet", "approx_count_distinct", marks=thorough)],
)
def test_spark_too_reads_the_files_as_they_are(session, tmp_path, format, function):
    """The second run of `mode` meets a tie, which Spark judges."""

    def add(value):
        session.range(value, value + 1, numPartitions=1).write.save(str(tmp_path), format, "append")

    add(1)
    table = session.read.load(str(tmp_path), format)
    query = flare(table.agg(F.count("*"), F.expr(f"{function}(id)")))
    assert query.collect()[0][0] == 1
    add(2)
    assert query.collect()[0][0] == 2 and not query.native and table.count() == 1


def test_a_result_with_no_columns_keeps_its_rows(session):
    assert flare(session.range(3).select()).toDF().count() == 3


def test_a_random_table_that_is_used_twice_is_drawn_once(session):
    text = """WITH drawn AS (SELECT reflect('java.lang.Math', 'random') r FROM range(9))
        SELECT count(*) FROM drawn a JOIN drawn b USING (r)"""
    assert flare(session.sql(text)).collect()[0][0] == 9


def test_partitions_are_dropped_before_their_rows_can_fail(session, tmp_path):
    session.range(4, numPartitions=1).selectExpr("id", "id % 2 k").write.parquet(str(tmp_path), "overwrite", "k")
    agree(session.read.parquet(str(tmp_path)).where("10 / id > 0 AND (k * 3 = 3 OR k > 5)"), modes=["interpreted"])


def test_a_limit_computes_little_of_a_huge_input(session):
    session.conf.set("spark.lantern.queryMemory", "64m")
    pairs = session.sql("SELECT * FROM range(200000) a JOIN range(100000) b ON a.id % 5 = b.id % 5 LIMIT 3")
    assert [(a - b) % 5 for a, b in flare(pairs, strict=True).collect()] == [0, 0, 0]
    assert [row.id for row in flare(session.range(10**12).limit(2), strict=True).collect()] == [0, 1]


@pytest.mark.parametrize(
    "text", ["SELECT * FROM {} ORDER BY n DESC LIMIT 2", "SELECT length(string(n)), count(*) FROM {} GROUP BY 1"]
)
def test_a_join_of_many_to_many_goes_in_pieces(session, monkeypatch, text):
    monkeypatch.setattr(work, "FIRST_JOINED", 50)
    agree(session.sql(text.format("(SELECT a.id * b.id n FROM range(60) a, range(20) b)")), modes=["interpreted"])
