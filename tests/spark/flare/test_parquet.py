import datetime
import decimal
import os
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.ml.linalg import Vectors

from lantern.queries.readers import parquet
from lantern.queries.sieves import Between, Present, Sieve
from lantern.spark import flare
from lantern.spark._flare.listers import SparkLister
from tests.spark.flare import oracle

thorough = pytest.mark.thorough
SPARKS_ERRORS = PySparkException, Py4JJavaError


def agree(frame, native=True):
    return oracle.agree(frame, ordered=True, native=native, modes=("interpreted",))


@pytest.fixture
def folder(tmp_path):
    return str(tmp_path / "a b%é")


@pytest.fixture
def write(folder):
    def writing(columns, name="rows.parquet", **options):
        os.makedirs(os.path.dirname(path := os.path.join(folder, name)), exist_ok=True)
        pq.write_table(pa.table(columns), path, **options)
        return path

    return writing


EVERY_TYPE = [
    "id % 2 = 0",
    *(f"cast(id * 7 - 99 as {x})" for x in "byte short int long float double string".split()),
    *(f"cast((id - 9) / 3 as decimal({x}))" for x in ("9,2", "18,6", "38,30")),
    "binary(string(id))",
    "repeat('é', int(id % 2))",
    "date_add(date'0001-01-02', int(id) * 99999)",
    "timestamp_micros(id * 4000000000123456 - 60000000000000001)",
    "timestamp_ntz'2020-01-01 00:00:00.5'",
    "make_dt_interval(int(id))",
    "array(id, null)",
    "array(named_struct('d', cast(id as decimal(5,1)), 's', array(string(id))))",
    "map(string(id), date'2020-01-01')",
    "named_struct('a', nullif(id, 3), 'b', named_struct('t', timestamp'2020-01-01', 'f', 1.5f))",
]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        pytest.param({"writeLegacyFormat": "true", "outputTimestampType": "TIMESTAMP_MILLIS"}, marks=thorough),
        pytest.param({"outputTimestampType": "TIMESTAMP_MICROS"}, marks=thorough),
    ],
)
def test_every_type_as_spark_writes_it(session, folder, settings):
    for name, value in settings.items():
        session.conf.set(f"spark.sql.parquet.{name}", value)
    columns = [f"if(id % 7 = {n % 7}, null, {x}) c{n}" for n, x in enumerate(EVERY_TYPE)]
    (rows := session.range(0, 30, 1, 2).selectExpr(*columns)).write.parquet(folder)
    agree(session.read.schema(rows.schema).parquet(folder))


@thorough
def test_vectors_and_pruned_structs(session, folder):
    rows = [(Vectors.dense(1, 2), (1, "a")), (Vectors.sparse(2, [1], [3]), None), (None, (None, "c"))]
    session.createDataFrame(rows, ["v", "s"]).write.parquet(folder)
    agree(session.read.parquet(folder))
    agree(session.read.parquet(folder).select("s._2"))


@pytest.mark.parametrize("options", [{}, pytest.param({"store_decimal_as_integer": True}, marks=thorough)])
def test_types_that_only_arrow_writes(session, folder, write, options):
    columns = {
        **{f"u{n}": pa.array([2**n - 1, 0, None], f"uint{n}") for n in (8, 16, 32, 64)},
        "category": pa.array(["a", None, "a"]).dictionary_encode(),
        "large": pa.array(["a", "", None], pa.large_string()),
        "fixed": pa.array([b"ab", None, b"cd"], pa.binary(2)),
        "pairs": pa.array([[1, 2], [3, 4], [5, None]], pa.list_(pa.uint8(), 2)),
        "ms": pa.array([-1, None, 10**12], pa.timestamp("ms", "Asia/Tokyo")),
        "local": pa.array([-1, None, 10**12], pa.timestamp("ms")),
        "span": pa.array([1, 2, None], pa.duration("s")),
        "nothing": pa.nulls(3),
        **{f"d{n}": pa.array([decimal.Decimal("-1.5"), None, 7], pa.decimal128(n, 1)) for n in (3, 18, 30)},
    }
    write(columns, **options)
    frame = session.read.parquet(folder)
    agree(frame)
    agree(frame.where("u32 > 5 and u8 > 5 and u64 > 5 and d30 < 0 and d3 < 0 and ms < timestamp'1970-01-01'"))


def test_a_schema_may_widen_rename_and_add(session, folder, write):
    amount = pa.array([decimal.Decimal("-1.5"), None], pa.decimal128(5, 1))
    numbers = pa.array([-(2**31), None], pa.int32())
    columns = {
        "long": numbers,
        "double": numbers,
        "decimal(12,2)": numbers,
        "int": pa.array([1, -2], pa.int8()),
        "decimal(9,1)": amount,
        "decimal(30,4)": amount,
        "timestamp_ntz": [datetime.date(1, 1, 2), None],
        "timestamp": pa.array([1, None], pa.timestamp("us")),
        "string": [b"a", None],
        "binary": ["é", None],
        "array<double>": pa.array([[0.1], None], pa.list_(pa.float32())),
        "struct<B:long,z:string,a:int>": pa.array(
            [{"a": 1, "b": 2, "c": 3}, None], pa.struct(dict.fromkeys("abc", pa.int32()).items())
        ),
    }
    write({f"C{n}": x for n, x in enumerate(columns.values())}, store_decimal_as_integer=True)
    write({"c0": [5], "c4": pa.array([1], pa.decimal128(9, 1)), "c8": ["b"], "extra": [[1]]}, "other.parquet")
    schema = ", ".join(f"c{n} {type}" for n, type in enumerate(columns))
    frame = session.read.schema(schema + ", extra array<long>, absent string").parquet(folder)
    agree(frame)
    agree(frame.where("c5 = -1.5 and c2 < 0"))


def test_partition_columns_and_hidden_files(session, folder, write):
    parts = ["n=01/s=a%2Fb%3D c/d=2020-01-02/x=1.5", "n=-2/s=é/d=1000-01-01/x=2", "n={0}/s={0}/d={0}/x={0}"]
    for n, part in enumerate(parts):
        write({"v": range(n + 1)}, part.format("__HIVE_DEFAULT_PARTITION__") + "/rows.parquet")
    for name in "_temporary/rows.parquet", f"{parts[0]}/.rows.parquet", f"{parts[0]}/_metadata":
        write({"v": [99]}, name)
    open(os.path.join(folder, parts[1], "empty.parquet"), "w").close()
    frame = session.read.schema("v long").parquet(folder)
    (source,) = agree(frame)._sources
    agree(frame.where("s is null or s like 'a%'").select("x"))
    assert [x().length for x in source.batches(["c0"], Sieve((Between("c1", -5, 0),)), 1)] == [2]
    agree(session.read.schema("v long, n string, x float, d timestamp").parquet(folder))
    assert not flare(session.read.schema("v long, x decimal(4,2)").parquet(folder)).native


def test_each_run_sees_the_files_as_they_are(session, folder, write, monkeypatch):
    first = write({"v": [1]}, "p=1/a.parquet")
    frame = session.read.schema("v long").parquet(folder)
    query = flare(frame, strict=True)
    write({"v": [2]}, "p=2/b.parquet")
    assert sorted(query.collect()) == [(1, 1), (2, 2)]
    assert len(frame.inputFiles()) == 1
    write({"v": [3]}, "p=2/b.parquet")
    os.remove(first)
    assert query.collect() == [(3, 2)]
    with monkeypatch.context() as patch:
        patch.delattr(SparkLister, "_index")
        assert query.count() == 1
    shutil.rmtree(os.path.join(folder, "p=2"))
    assert query.collect() == []


@thorough
def test_globs_and_options_of_the_listing(session, folder, write):
    paths = [write({"v": [n]}, f"p={n}/{name}") for n, name in enumerate(["a.parquet", "b.parquet", "a.other"])]
    agree(session.read.option("pathGlobFilter", "*.parquet").parquet(folder))
    agree(session.read.option("recursiveFileLookup", True).parquet(folder))
    agree(session.read.option("basePath", folder).parquet(f"{folder}/p=[12]"))
    agree(session.read.parquet(paths[0], paths[0]))
    query = agree(session.read.parquet(f"{folder}/*/a.*"))
    os.remove(paths[0])
    assert query.collect() == [(2,)]


@thorough
def test_a_table_of_the_catalog(session, folder):
    name = f"files_{os.getpid()}"
    session.sql(f"create table {name} (v int, p string) using parquet partitioned by (p) location '{folder}'")
    try:
        agree(session.table(name))
        session.sql(f"insert into {name} values (1, 'a'), (2, 'b c'), (3, null)")
        agree(session.table(name))
        query = agree(session.table(name).where("p > 'a'"))
        session.sql(f"insert into {name} values (4, 'd')")
        assert sorted(query.collect()) == [(2, "b c"), (4, "d")]
        session.sql(f"alter table {name} drop partition (p = 'b c')")
        assert query.collect() == [(4, "d")]
        assert query.native
    finally:
        session.sql(f"drop table {name}")


def test_rows_come_in_the_order_of_sparks_splits(session, folder, write):
    session.conf.set("spark.sql.files.maxPartitionBytes", 9000)
    session.conf.set("spark.sql.files.openCostInBytes", 100)
    for n, count in enumerate([500, 1200, 0, 3]):
        write({"v": np.arange(count) + 10_000 * n}, f"{n}.parquet", row_group_size=100)
    agree(session.read.schema("v long").parquet(folder))


def test_row_groups_are_pruned_and_merged(session, folder, write, monkeypatch):
    monkeypatch.setattr(parquet, "ENOUGH_ROWS", 20)
    write({"n": range(100), "s": [None] * 70 + ["a"] * 30}, row_group_size=10)
    (source,) = flare(session.read.schema("n long, s string").parquet(folder))._sources

    def lengths(*tests):
        return [batch().length for batch in source.batches(["c0", "c1"], Sieve(tests), 1)]

    assert (source.size(), source.size_in_bytes) == (100, os.path.getsize(f"{folder}/rows.parquet"))
    assert lengths() == [20] * 5
    assert lengths(Between("c0", 19, 20)) == [20]
    assert lengths(Present("c1")) == [20, 10]
    assert lengths(Between("c0", 100, 200)) == [0]


def test_a_huge_row_group_comes_in_pieces(session, folder, write, monkeypatch):
    monkeypatch.setattr(parquet, "MOST_BYTES", 20_000)
    numbers = range(3000)
    write({"n": numbers, "s": [str(n % 3) for n in numbers], "a": [[str(n)] * (n % 3) for n in numbers]})
    (source,) = agree(session.read.parquet(folder))._sources
    batches = pickle.loads(pickle.dumps(source.batches(["c0", "c2"], Sieve(), 1)))
    assert len(batches) > 10
    backwards = [batch().columns["c0"].values for batch in reversed(batches)]
    assert np.concatenate(backwards[::-1]).tolist() == list(numbers)


@pytest.mark.parametrize(
    ("notes", "native"),
    [
        ({"version": "2.4.8"}, False),
        pytest.param({"version": "3.5.0", "legacyDateTime": ""}, False, marks=thorough),
        pytest.param({"version": "3.0.0"}, True, marks=thorough),
    ],
)
def test_spark_rebases_the_dates_of_the_old_calendar(session, folder, write, notes, native):
    rows = pa.table({"old": [datetime.date(1000, 1, 6)], "new": [datetime.date(1582, 10, 15)]})
    write(rows.replace_schema_metadata({f"org.apache.spark.{name}": x for name, x in notes.items()}))
    frame = session.read.schema("old date, new date").parquet(folder)
    agree(frame.select("new"))
    agree(frame.where("old = date'1000-01-01'"), native)


@thorough
def test_an_ancient_date_is_an_error_if_the_settings_say_so(session, folder, write):
    write({"old": [datetime.date(1000, 1, 6)]})
    with pytest.raises(SPARKS_ERRORS, match="READ_ANCIENT_DATETIME"):
        flare(session.read.option("datetimeRebaseMode", "EXCEPTION").parquet(folder)).collect()


@pytest.mark.parametrize(
    ("values", "type"),
    [
        ([1], "int"),
        pytest.param([1.5], "string", marks=thorough),
        pytest.param([decimal.Decimal("1.55")], "decimal(9,1)", marks=thorough),
        pytest.param(pa.array([2**62], pa.timestamp("ms", "UTC")), "timestamp", marks=thorough),
    ],
)
def test_a_type_that_does_not_fit_is_sparks_error(session, folder, write, values, type):
    write({"v": values})
    with pytest.raises(SPARKS_ERRORS):
        flare(session.read.schema(f"v {type}").parquet(folder)).collect()


@thorough
def test_spark_reads_a_string_that_is_not_utf8(session, folder, write):
    write({"v": [b"a\xff"]})
    agree(session.read.schema("v string").parquet(folder), native=False)


@thorough
@pytest.mark.parametrize("place", [60, -2])
def test_a_corrupt_file_is_sparks_error(session, folder, place):
    session.range(0, 50, 1, 1).write.parquet(folder, compression="none")
    query = flare(frame := session.read.parquet(folder))
    (path,) = (x.path for x in os.scandir(folder) if x.name.startswith("part"))
    with open(path, "r+b") as file:
        file.seek(place, os.SEEK_SET if place > 0 else os.SEEK_END)
        file.write(b"?")
    assert query.native
    with pytest.raises(SPARKS_ERRORS) as expected:
        frame.collect()
    with pytest.raises(expected.type):
        query.collect()


def test_what_is_not_honoured_goes_to_spark(session, folder, write, capsys):
    write({"v": [1]})

    def reason(frame):
        flare(frame).explain()
        return capsys.readouterr().out

    assert "Scan Parquet a b%é" in reason(frame := session.read.schema("v long").parquet(folder))
    assert "_metadata" in reason(frame.select("_metadata.file_name"))
    assert "ignorecorruptfiles" in reason(
        session.read.schema("v long").option("ignoreCorruptFiles", True).parquet(folder)
    )
    session.conf.set("spark.sql.parquet.fieldId.read.enabled", True)
    assert "fieldId" in reason(frame)
