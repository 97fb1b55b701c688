"""Matrices on a cluster of two executors."""

import os
import re
import signal
import subprocess
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import Vectors

import lantern
from lantern.spark import Matrix, matrices

pytestmark = pytest.mark.xdist_group("spark")
IDS = np.arange(101)
X, Y = np.stack([np.sin(IDS), np.cos(3 * IDS), np.ones(101)], 1), IDS / 50
ONE_HOT = scipy.sparse.csr_array((IDS + 1.0, IDS % 40, np.arange(102)), (101, 40))


@pytest.fixture(scope="module")
def frame(spark):
    rows = [
        (n, f"row {n}", X[n].tolist(), Y[n].item(), Vectors.dense(X[n]), Vectors.sparse(40, {n % 40: n + 1.0}))
        for n in range(len(IDS))
    ]
    return spark.createDataFrame(spark.sparkContext.parallelize(rows, 3), "id name features label dense sparse".split())


@pytest.fixture(scope="module")
def dealt(frame):
    return matrices(frame, "features", "label", "dense", "sparse", "id", numWorkers=2)


@pytest.fixture
def setting(spark):
    names = []
    yield lambda name, value: (names.append(name), spark.conf.set(name, value))
    for name in names:
        spark.conf.unset(name)


def jobs_of(spark, call):
    spark.sparkContext.setJobGroup(group := f"counted {time.monotonic()}", "")
    try:
        return call(), len(spark.sparkContext.statusTracker().getJobIdsForGroup(group))
    finally:
        spark.sparkContext.setLocalProperty("spark.jobGroup.id", None)


def loss(w, x, y):
    return np.mean((np.tanh(x @ w) - y) ** 2)


@lantern.diff
def predict(x, w):
    return x @ w


def test_a_call_is_one_job_and_gives_the_local_result(spark, dealt):
    x, y, dense, sparse, ids = dealt
    assert (x.shape, x.numWorkers, sparse.shape, sparse.isSparse, ids.dtype) == ((101, 3), 2, (101, 40), True, np.int64)
    for whole, split in (X, x), (X, dense), (ONE_HOT, sparse):
        w = np.cos(np.arange(whole.shape[1])) / 9
        found, jobs = jobs_of(spark, lambda: lantern.hvp(loss)(w, w, split, y))  # noqa: B023
        np.testing.assert_allclose(found, lantern.hvp(loss)(w, w, whole, Y), 1e-11)
        assert jobs == 1


@pytest.mark.parametrize("workers", [2, None])
def test_rows_stay_where_they_are_and_return_to_their_frame(spark, frame, dealt, workers):
    x, y, _, sparse, _ = dealt if workers else matrices(frame, "features", "label", "dense", "sparse", "id")
    fitted, jobs = jobs_of(spark, lambda: predict(x, np.arange(3.0)))
    assert (type(fitted) is type(x), fitted.numWorkers, jobs) == (True, workers or 0, int(bool(workers)))
    np.testing.assert_allclose(fitted, X @ np.arange(3.0))
    rows = fitted.toDF("prediction").collect()
    assert [row.name for row in rows] == [f"row {n}" for n in IDS]
    np.testing.assert_allclose([row.prediction for row in rows], X @ np.arange(3.0))
    assert [row.twice for row in (2 * sparse).toDF("twice").collect()][41] == Vectors.sparse(40, {1: 84.0})
    np.testing.assert_allclose([row.late for row in x[y > 1.5].toDF("late").collect()], X[Y > 1.5])
    assert (sparse.T.collect() != ONE_HOT.T).nnz == 0
    with pytest.raises(ValueError, match="already has a column 'label'"):
        fitted.toDF("label")


NOTEBOOK = """
import numpy as np
import lantern

calls = 0

@lantern.diff
def centre(w, first, log, rng):
    global calls
    calls += 1
    mean = x.mean(axis=0)
    x[:] -= mean
    w += mean
    log.append(first[0] + rng.random() + np.random.random())
    print("centred", len(x), "rows")
    return log
"""


def test_a_call_changes_what_it_would_change_here(frame, notebook, capsys):
    (x,), cell = matrices(frame, "features", numWorkers=2), notebook(NOTEBOOK)
    cell["x"], w, log, rng = x, np.ones(3), [], np.random.default_rng(1)
    np.random.seed(2)
    assert cell["centre"](w, w[:1], log, rng) is log
    own, legacy = np.random.default_rng(1), np.random.RandomState(2)
    np.testing.assert_allclose([*w, *log], [*(1 + X.mean(0)), w[0] + own.random() + legacy.random()])
    assert (rng.random(), np.random.random(), cell["calls"]) == (own.random(), legacy.random(), 1)
    assert capsys.readouterr().out == "centred 101 rows\n"
    np.testing.assert_allclose(x, X - X.mean(0), atol=1e-12)


def test_a_result_returns_to_the_frame_that_its_rows_came_from(frame):
    (x,), (later,) = matrices(frame, "features"), matrices(frame.withColumn("id", frame.id + 500), "features")
    centred = lantern.diff(lambda x, later: later - x.mean(axis=0))(x, later)
    assert centred.toDF("centred").first().id == 500
    head = x[:3]
    head *= 0  # a copy, as it is on executors
    np.testing.assert_array_equal(x, X)


def test_an_exception_keeps_its_class_and_its_attributes(dealt, capsys):
    class BadRow(Exception):
        def __init__(self, row, reason):
            super().__init__(f"row {row} is {reason}")
            self.row = row

    def refuse(y):
        print("looking")
        raise BadRow(len(y), "bad")

    with pytest.raises(BadRow, match=r"(?s)^row 101 is bad.*raise BadRow") as caught:
        dealt[1]._holders.run(refuse, dealt[1])
    assert (caught.value.row, capsys.readouterr().out) == (101, "looking\n")


def test_errors_have_their_lines(frame, dealt, setting):
    @lantern.diff
    def faulty(x, ids):
        warnings.warn("about to fail", stacklevel=1)
        return np.sum(x[0][ids // 30])

    with pytest.raises(IndexError, match=r"(?s)index 3 is out of bounds.*in faulty\n +return np.sum\(x\[0\]"):
        faulty(dealt[0], dealt[4])
    with pytest.warns(UserWarning, match="about to fail"):
        assert faulty(dealt[0], IDS[:5]) == 0
    setting("spark.lantern.maxGatherSize", "800")
    (y,) = matrices(frame, "label", numWorkers=2)
    with pytest.raises(lantern.CompileError, match=r"(?s)\(808 bytes\), and at most 800.*np.median\(y\)"):
        lantern.diff(lambda y: np.median(y))(y)
    assert lantern.diff(lambda x, y: np.sum(x.T @ y))(dealt[2], y) == pytest.approx(np.sum(X.T @ Y))


def test_bad_columns_are_refused_at_once(spark, frame):
    for text, error, message in [
        ("if(id = 70, null, label)", ValueError, "the column 'bad' holds a null"),
        ("if(id = 70, array(1d), features)", ValueError, r"the column 'bad' is ragged: .* \(3,\) and \(1,\)"),
        ("name", TypeError, "the column 'bad' is of type string"),
    ]:
        with pytest.raises(error, match=message):
            matrices(frame.selectExpr(f"{text} AS bad"), "bad", numWorkers=2)
    with pytest.raises(ValueError, match="has no rows"):
        matrices(frame.limit(0), "label")
    with pytest.raises(TypeError, match="name each column"):
        matrices(frame)


def test_a_few_sparse_vectors_do_not_make_a_column_sparse(spark):
    rows = spark.sql("SELECT sign(id) AS a, sign(id) AS b, sign(id) AS c, 1 AS d FROM range(9)")
    (x,) = matrices(VectorAssembler(inputCols=list("abcd"), outputCol="x").transform(rows), "x")
    assert (x.isSparse, np.asarray(x).sum(axis=0).tolist()) == (False, [8, 8, 8, 9])


def test_size_decides_the_plan_and_explain_shows_it(frame, setting):
    def explained():
        x, y = matrices(frame, "features", "label")
        return x.numWorkers, " ".join(lantern.explain(lantern.grad(loss), np.ones(3), x, y).split())

    workers, text = explained()
    assert (workers, "the driver holds them" in text, "exchange" in text) == (0, True, False)
    setting("spark.lantern.driverMemory", "1k")
    setting("spark.lantern.workerMemory", "2k")
    workers, text = explained()
    assert workers == 2
    assert re.search("take 3.23 kB.* more than the driver's budget.* 2 workers.* stays in memory", text)
    assert re.findall("an exchange: the workers ([^)]*)", text) == ["add up their gradients (3 numbers"]


def test_tools_for_one_process_refuse_matrices_on_executors(dealt):
    with pytest.raises(ValueError, match="profile times one process"):
        lantern.profile(predict, dealt[0], np.ones(3))
    with pytest.raises(TypeError, match="cannot take a matrix that lies on Spark's executors"):
        lantern.vjp(lambda w, x: x @ w, np.ones(3), dealt[0])


def kilobytes_of(name):
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@lantern.diff
def power_iteration(x):
    v = np.ones(x.shape[1])
    for _ in range(20):
        v = x.T @ (x @ v)
        v = v / np.linalg.norm(v)
    return v, np.sum(((x - x.mean(axis=0)) @ np.eye(x.shape[1], 2)) ** 2)


def with_growth(x):
    """How much more is resident afterwards, once the pages have been released."""
    power_iteration(x[:3])  # so that the compiler has been imported
    resident, found, deadline = kilobytes_of("VmRSS"), power_iteration(x), time.monotonic() + 30
    while kilobytes_of("VmRSS") - resident > 60_000 and time.monotonic() < deadline:
        time.sleep(0.01)
    return found, kilobytes_of("VmRSS") - resident


def test_a_share_over_the_budget_streams_from_disk(spark, setting):
    setting("spark.lantern.workerMemory", "30m")
    rows = spark.sql("SELECT array_repeat(double(id % 2), 1000) AS features FROM range(40000)")
    (x,) = matrices(rows, "features", numWorkers=2)  # 160 MB each
    assert "streams from its disk" in " ".join(lantern.explain(power_iteration, x).split())
    (v, scatter), growth = x._holders.run(with_growth, x)
    np.testing.assert_allclose([*v, scatter], [*[1000**-0.5] * 1000, 20000])
    assert growth < 60_000
    x += 1
    assert x.sum() == 60_000_000


def test_ctrl_c_cancels_the_job(spark, dealt, tmp_path):
    def announce():
        (tmp_path / "started").touch()
        return 1.0

    @lantern.diff
    def endless(x):
        total = lantern.pure_callback(announce, 0.0)
        while total > 0:
            total = 1 + np.sum(np.sin(x * total) ** 2)
        return total

    def interrupt():
        deadline = time.monotonic() + 300
        while not (tmp_path / "started").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        endless(dealt[0])
    assert dealt[1].max() == 2  # which needs both slots


def kill_the_executor_once(marker):
    executor = int(Path(f"/proc/{os.getppid()}/stat").read_text().rsplit(")")[-1].split()[1])
    assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
    if not subprocess.run(["mkdir", marker], capture_output=True).returncode:
        os.kill(executor, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)
    return 1.0


def test_a_lost_executor_gives_the_same_result(frame, tmp_path):
    x, y = matrices(frame.repartition(4), "features", "label", numWorkers=2)
    residuals, marker = predict(x, np.ones(3)) - y, str(tmp_path / "killed")
    unseeded = lantern.diff(lambda y: y * np.random.default_rng().random())(y)
    assert isinstance(residuals, Matrix)

    @lantern.diff
    def fatal(x, residuals):
        return x.T @ residuals * lantern.pure_callback(kill_the_executor_once, 0.0, marker)

    np.testing.assert_allclose(fatal(x, residuals), X.T @ (X.sum(axis=1) - Y))
    assert os.path.exists(marker)
    with pytest.raises(RuntimeError, match="the call that made it now gives other values"):
        unseeded.sum()
