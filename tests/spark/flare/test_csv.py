import datetime
import gzip
import pickle
import random

import pandas
import pyarrow as pa
import pytest
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from lantern.queries import kinds
from lantern.queries.problems import Trouble
from lantern.queries.readers import lines
from lantern.queries.readers.moments import moments, reading_of
from lantern.queries.readers.tokens import Dialect
from lantern.queries.sieves import Sieve
from lantern.spark import flare
from lantern.spark._flare.zones import with_zones
from tests.spark.flare import oracle
from tests.spark.flare.awkward_csv import VALUES, awkward_lines, mutated

thorough = pytest.mark.thorough


def agree(frame, native=True):
    return oracle.agree(frame, ordered=True, native=native, modes=("interpreted",))


@pytest.fixture
def read(session, tmp_path):
    def reading(text, schema=None, name="rows.csv", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return session.read.options(**options).csv(str(tmp_path / name), schema)

    return reading


def in_each_column(read, values, types, **options):
    text = "\n".join("|".join([value] * (len(types) + 1)) for value in values)
    schema = ", ".join(["text string", *(f"c{n} {type}" for n, type in enumerate(types))])
    return read(text, schema, sep="|", **options)


NUMBERS = "byte short int long float double boolean decimal(5,2) decimal(3,3) decimal(38,0) decimal(38,8)".split()


@pytest.mark.parametrize("options", [{}, pytest.param({"nanValue": "0", "nullValue": "NA"}, marks=thorough)])
def test_numbers_and_booleans_follow_java(read, options):
    agree(in_each_column(read, VALUES, NUMBERS, **options))


@thorough
def test_mutated_numbers_follow_java(read):
    values = [x for x in mutated(1, 20_000) if len(x) < 12 and not x.lower().partition("e")[2][3:]]
    agree(in_each_column(read, values, NUMBERS))


@thorough
@pytest.mark.parametrize("value", ["1e5", "+1.", "1e400", "-", "1e", "1-1", "1e-400", "-0", "++1", "+-1", "2020-02-30"])
def test_a_value_that_arrow_may_take_at_once(read, value):
    agree(in_each_column(read, [value], ["byte", "long", "float", "double", "date"]))


def sure_values(values, type, pattern, zone):
    reading = with_zones(reading_of(type, pattern, zone))
    for value in values:
        try:
            moments(pa.array([value], kinds.STRING), type, reading)
        except Trouble:
            continue
        yield value


@pytest.mark.parametrize("count", [0, pytest.param(1000, marks=thorough)])
@pytest.mark.parametrize(
    ("name", "pattern", "zone"),
    [
        ("date", None, "UTC"),
        ("timestamp", None, "America/New_York"),
        pytest.param("timestamp", None, "+05:30", marks=thorough),
        pytest.param("timestamp_ntz", None, "UTC", marks=thorough),
        ("date", "M/d/yyyy", "UTC"),
        pytest.param("date", "yyyy-MM", "UTC", marks=thorough),
        pytest.param("date", "yyyyMMdd", "UTC", marks=thorough),
        pytest.param("date", "yyyy-MM-dd", "UTC", marks=thorough),
        pytest.param("timestamp", "dd/MM/yyyy HH:mm", "UTC", marks=thorough),
        pytest.param("timestamp", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "UTC", marks=thorough),
        pytest.param("timestamp_ntz", "yyyy-M-d H:m:s", "UTC", marks=thorough),
    ],
)
def test_dates_and_timestamps(read, name, pattern, zone, count):
    type = {"date": kinds.DATE, "timestamp": kinds.TIMESTAMP, "timestamp_ntz": kinds.LOCAL_TIMESTAMP}[name]
    values = list(sure_values([*VALUES, *mutated(2, count)], type, pattern, zone))
    assert len(values) > (len(VALUES) + count) / 2
    options = {f"{name.replace('_', '')}Format": pattern} if pattern else {}
    frame = in_each_column(read, values, [name], timeZone=zone, **options)
    query = flare(frame)
    got, want = (
        x.toArrow()["c0"].cast(kinds.INT if name == "date" else kinds.LONG).to_pylist() for x in (query, frame)
    )
    assert query.native
    assert [x for x in zip(frame.toArrow()["text"], got, want, strict=True) if x[1] != x[2]] == []
    assert any(got)


@pytest.mark.parametrize("mode", ["PERMISSIVE", pytest.param("DROPMALFORMED", marks=thorough)])
@pytest.mark.parametrize(
    "dialect",
    [
        Dialect(",", '"', "\\", "", False, False, "NA"),
        *(
            pytest.param(Dialect(*x), marks=thorough)
            for x in [
                (",", '"', "\\", "", False, False, ""),
                (",", '"', '"', "#", False, False, "NA"),
                ("\t", "'", "\\", "", True, True, "NA"),
                (",", '"', "\\", "", True, True, ""),
                (";", '"', '"', "", True, False, ""),
                (",", '"', "\\", "", False, True, "NA"),
                (" ", '"', "\\", "", False, False, "NA"),
                ("\t", "", "\\", "", False, False, "NA"),
            ]
        ),
    ],
)
def test_awkward_lines_split_as_in_spark(read, dialect, mode):
    names = "sep quote escape comment ignoreLeadingWhiteSpace ignoreTrailingWhiteSpace nullValue".split()
    text = "\n".join(awkward_lines(3, dialect, 5000))
    frame = read(text, "a string, b string, c string", mode=mode, header=True, **dict(zip(names, dialect, strict=True)))
    agree(frame)
    agree(frame.select("c", "a"))


MALFORMED = "a,b,c\n1,x,1.5\n2,y\nthree,z,3.5\n4,w,4.5,more\n5,v,half\n"


@pytest.mark.parametrize("mode", [pytest.param("PERMISSIVE", marks=thorough), "DROPMALFORMED"])
def test_only_the_fields_that_are_read_can_be_malformed(read, mode):
    frame = read(MALFORMED, "a int, b string, c double", header=True, mode=mode)
    for each in frame, frame.select("b"), frame.where("a > 1").select("c"):
        agree(each)
    assert flare(frame).count() == frame.count() == 5


def test_failfast_raises_sparks_error(read):
    frame = read(MALFORMED, "a int, b string, c double", header=True, mode="FAILFAST")
    assert flare(frame.select("b"), strict=True).collect() == [(x,) for x in "xyzwv"]
    with pytest.raises((PySparkException, Py4JJavaError), match="MALFORMED_RECORD_IN_PARSING"):
        flare(frame).collect()


def test_a_file_of_pandas_or_excel(read):
    rows = pandas.DataFrame(
        {
            "n": [1, 2, 3],
            "x": [0.1, None, 1e-7],
            "text": ['say "hi"', "a, b", "two\nlines é"],
            "flag": [True, False, True],
            "day": [datetime.date(2020, 1, n) for n in (1, 2, 3)],
            "at": pandas.to_datetime(["2020-01-01 10:00:00.5"] * 3),
        }
    )
    agree(read("\N{BYTE ORDER MARK}" + rows[:2].to_csv(lineterminator="\r\n") + "\r\n", header=True, inferSchema=True))
    agree(
        read(rows[["n", "x", "flag", "text"]].to_csv(index=False), "n int, x double, b boolean, s string", header=True)
    )


@pytest.mark.parametrize("compression", ["gzip", pytest.param("none", marks=thorough)])
def test_partitioned_files_of_spark(session, tmp_path, compression):
    columns = [
        "id % 3 p",
        "id / 7 x",
        "timestamp_micros(id * 1234567890123) t",
        r"""elt(int(id % 5) + 1, '', null, 'a,"b",c\\', '{"a":"b","c":1}', 'é') s""",
    ]
    rows = session.range(0, 40, 1, 2).selectExpr(*columns)
    rows.write.partitionBy("p").csv(str(tmp_path / "t"), header=True, compression=compression)
    frame = session.read.csv(str(tmp_path / "t"), rows.schema, header=True)
    agree(frame)
    agree(frame.where("p > 0").select("p"))


@pytest.mark.parametrize("name", ["rows.csv", "rows.csv.gz"])
def test_pieces_hold_each_line_once(session, read, monkeypatch, name):
    monkeypatch.setattr(lines, "PIECE_BYTES", 256 if name == "rows.csv" else 1024)
    session.conf.set("spark.sql.files.maxPartitionBytes", 2001)
    chance = random.Random(4)
    ends = ["\n", "\r\n", "\r", "\n \n"]
    text = (
        "\n n,s\n" + "".join(f"{n},{'é' * chance.choice([0, 1, 9, 200])}{chance.choice(ends)}" for n in range(50))
    ).encode()
    data = gzip.compress(text[:999]) + gzip.compress(text[999:]) if name.endswith("gz") else text
    (source,) = agree(read(data, "n int, s string", name, header=True))._sources
    batches = [pickle.loads(pickle.dumps(x)) for x in source.batches(["c0"], Sieve(), 1)]
    assert len(batches) > 2
    assert sorted(n for x in reversed(batches) for n in x().columns["c0"].values) == list(range(50))


@thorough
@pytest.mark.parametrize("text", ["", "a\n", "\n\n", "a\n1"])
def test_files_with_few_rows_or_none(read, text):
    agree(read(text, "a int", header=True))


@pytest.mark.parametrize(
    "text",
    ['a,"b\\"', *(pytest.param(x, marks=thorough) for x in (b"a,\xff", "a,b\0", "\u0663,b", '"",",x",y\n"'))],
)
def test_spark_reads_what_the_engine_is_unsure_of(read, text):
    assert flare(frame := read(text, "a int, b string")).native
    agree(frame, native=False)


@pytest.mark.parametrize(
    ("schema", "options", "reason"),
    [
        ("a string", {"multiLine": True}, "option multiline"),
        ("a string", {"encoding": "ISO-8859-1"}, "option encoding"),
        ("a string", {"sep": "::"}, "separator"),
        ("a string", {"name": "rows.csv.bz2"}, "compressed"),
        ("a date", {"dateFormat": "yyyy-DDD"}, "yyyy-DDD"),
        ("a int, _corrupt_record string", {}, "corrupt records"),
    ],
)
def test_an_option_that_is_not_honoured_goes_to_spark(read, capsys, schema, options, reason):
    flare(read("1", schema, **options)).explain()
    assert reason in capsys.readouterr().out


@pytest.mark.parametrize("offset", ["", pytest.param("-03:30", marks=thorough)])
def test_timestamps_that_are_all_spelled_alike(read, offset):
    times = ["2021-03-14 02:30:00", "2021-11-07T01:30:00.5", "1582-10-10 00:00:00", "2500-07-01 12:00:00.000001"]
    types = ["timestamp"] if offset else ["timestamp", "timestamp_ntz"]
    agree(in_each_column(read, [*(x + offset for x in times), ""], types, timeZone="America/New_York"))
