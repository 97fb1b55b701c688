"""A query's methods, what it leaves to Spark, and what it keeps between runs."""

import os
import re
import signal
import threading

import pandas
import pytest
from pyspark.sql import functions as F

import lantern
from lantern.queries import loops, threads
from lantern.spark import flare, udf
from lantern.spark._flare import caches
from models import house_prices
from tests.spark.flare.oracle import agree, in_mode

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
    assert "Scan files on the executors" in capsys.readouterr().out


def test_the_example_trains_on_a_join(session, tmp_path, capsys):
    house_prices.write_tables(tmp_path, 1500)
    house_prices.train_and_score(session, tmp_path, 60)
    assert float(re.search(r"NULL\| *300\| *([\d.]+)", capsys.readouterr().out)[1]) < 12
