"""The stages and `udf` on two executors."""

import contextlib
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from pyspark.errors import PythonException
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel
from pyspark.sql import functions as sql

import lantern
from lantern import nn, optim
from lantern.compiler.codegen import cache
from lantern.spark import LanternEstimator, LanternModel, _barrier, _files, udf
from models import spark_digits
from models.images import generate_digits
from tests.spark.programs import (
    BATCH,
    FEATURES,
    IN_ORDER,
    LABELS,
    ROWS,
    assert_same_weights,
    classifier,
    in_one_process,
    momentum,
    objective,
)
from tests.test_docs import EXAMPLE, ROOT, matches

pytestmark = pytest.mark.xdist_group("spark")
STORED = ROOT / "tests" / "stored" / "spark_format1"


def new_estimator(**params):
    model = classifier()
    usual = {"model": model, "loss": objective, "optimizer": momentum(model), "batchSize": BATCH, "numWorkers": 2}
    return LanternEstimator(**usual | params)


@pytest.fixture(scope="module")
def frame(spark):
    """The rows in order, in partitions of 0, 2, 0 and 39."""
    columns = {"id": np.arange(ROWS), "features": list(FEATURES.astype(np.float64)), "label": LABELS}
    rows = spark.createDataFrame(pa.table(columns))
    return rows.repartitionById(4, sql.expr("if(id < 2, 1, 3)")).sortWithinPartitions("id")


@pytest.fixture
def trust(spark):
    yield lambda value="true": spark.conf.set("spark.lantern.trustSavedCode", value)
    spark.conf.unset("spark.lantern.trustSavedCode")


@pytest.mark.parametrize("page", ["spark.md", "matrices.md", "queries.md"])
def test_the_manual(page, spark, notebook, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook("")["spark"] = spark
    for code, shown in EXAMPLE.findall((ROOT / "docs" / page).read_text()):
        notebook(code)
        printed = capsys.readouterr().out
        assert not shown or matches(shown, printed), f"{code}\n{printed}"


def test_two_workers_match_one_process(frame):
    estimator = new_estimator(epochs=2, shuffle=False)
    fitted = estimator.fit(frame)
    wanted, losses = in_one_process(estimator.getModel(), estimator.getOptimizer(), IN_ORDER * 2)
    assert_same_weights(fitted.model, wanted)
    assert_same_weights(estimator.getModel(), classifier(), 0)
    np.testing.assert_allclose(fitted.losses, np.reshape(losses, (2, -1)) @ list(map(len, IN_ORDER)) / ROWS, 1e-5)
    assert not fitted.model.training

    predictions = [row.prediction for row in fitted.transform(frame).collect()]
    np.testing.assert_allclose(predictions, FEATURES @ wanted.weight.T + wanted.bias, atol=1e-4)
    with pytest.raises(ValueError, match="already has a column 'label'"):
        fitted.setPredictionCol("label").transform(frame)


def test_sparks_settings_decide_whether_workers_encrypt(spark, frame, monkeypatch):
    """The executors are already running, so only Lantern sees the change."""
    context, made = spark.sparkContext, [_barrier.new_security(spark.sparkContext)]
    for name in "spark.network.crypto.enabled", "spark.ssl.rpc.enabled", "spark.authenticate.enableSaslEncryption":
        context._jsc.sc().conf().set(name, "TRUE")
        made.append(_barrier.new_security(context))
        context._jsc.sc().conf().remove(name)
    assert [each.is_encrypted for each in made] == [False, True, True, True]
    assert len({each.secret for each in made}) == 4

    monkeypatch.setattr(_barrier, "new_security", lambda context: made[1])
    estimator = new_estimator(shuffle=False)
    wanted, _ = in_one_process(estimator.getModel(), estimator.getOptimizer(), IN_ORDER)
    assert_same_weights(estimator.fit(frame).model, wanted)


FAULTY = """
from lantern import nn

def faulty(model, features, labels):
    if len(labels) == 1:  # in the last step
        return model(features)[0, labels[0] + 2]
    return nn.cross_entropy(model(features), labels)
"""


def test_an_error_in_one_worker_reaches_the_driver_with_its_line(frame, notebook):
    with pytest.raises(IndexError, match=r'(?s)On worker 0:.*"<cell \d+>", line 6, in faulty\n +return model\(feat'):
        new_estimator(loss=notebook(FAULTY)["faulty"]).fit(frame)


def test_mistakes_are_refused_on_the_driver(spark, frame, monkeypatch):
    monkeypatch.setattr(_barrier, "SLOT_WAIT", "spark.locality.wait")  # which is 0
    with pytest.raises(ValueError, match=r"numWorkers is 3, but the cluster has \d task slots"):
        new_estimator(numWorkers=3).fit(frame)
    monkeypatch.undo()
    with pytest.raises(ValueError, match="has no rows"):
        new_estimator().fit(frame.limit(0))
    with pytest.raises(TypeError, match="the column 'label' is of type string"):
        new_estimator().fit(frame.withColumn("label", sql.lit("cat")))
    with pytest.raises(ValueError, match="needs `loss=` and `optimizer=`"):
        LanternEstimator(model=classifier()).fit(frame)
    with pytest.raises(ValueError, match="all are frozen"):
        new_estimator(model=classifier().requires_grad_(False)).fit(frame)
    with pytest.raises(TypeError, match="the type of this udf is of type binary"):
        udf(abs, "binary")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"batch_size": 8}, "has no parameter 'batch_size'"),
        ({"epochs": 0}, "epochs must be a whole number of at least 1"),
        ({"strategy": "gossip"}, "one of 'allreduce', 'average', 'threshold'"),
        ({"model": {}}, "model must be a lantern.nn.Module, not dict"),
        ({"checkpointDir": "s3://bucket"}, "must be a folder that every executor has mounted"),
    ],
)
def test_bad_parameters_are_refused_when_set(params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        new_estimator(**params)


def test_cross_validation_of_a_pipeline_and_saving_it(frame, tmp_path, trust):
    frame = frame.select(
        *(frame.features[axis].alias(name) for axis, name in enumerate("xyz")),
        frame.label.cast("double").alias("label", metadata={"ml_attr": {"type": "nominal"}}),  # as StringIndexer gives
    ).coalesce(1)
    estimator = new_estimator(numWorkers=1, epochs=5, classCol="class")
    validator = CrossValidator(
        estimator=Pipeline(stages=[VectorAssembler(inputCols=list("xyz"), outputCol="features"), estimator]),
        estimatorParamMaps=[{estimator.learningRate: rate} for rate in (0.0, 0.5)],
        evaluator=MulticlassClassificationEvaluator(predictionCol="class", metricName="accuracy"),
        numFolds=2,
        seed=0,
    )
    fitted = validator.fit(frame)
    assert fitted.avgMetrics[0] < 0.85 < fitted.avgMetrics[1]

    fitted.save(str(tmp_path / "validated"))
    with pytest.raises(ValueError, match=r"own layers \(tests.spark.programs.objective\)"):
        CrossValidatorModel.load(str(tmp_path / "validated"))
    trust()
    loaded = CrossValidatorModel.load(str(tmp_path / "validated"))
    assert loaded.transform(frame).collect() == fitted.transform(frame).collect()
    again = loaded.getEstimator().getStages()[1]
    assert (again.uid, again.getEpochs(), again.getLoss()) == (estimator.uid, 5, objective)
    assert again.getOptimizer().momentum == 0.5
    assert_same_weights(again.getModel(), classifier(), 0)


def test_format_1_opens_and_a_newer_or_damaged_one_does_not(spark, tmp_path):
    path = shutil.copytree(STORED, tmp_path / "model")
    fitted = LanternModel.load(str(path))
    assert (fitted.getPredictionCol(), fitted.losses, fitted.model[0].weight.tolist()) == ("score", [0.5], [[1, 2]])
    assert fitted.transform(spark.sql("SELECT array(10, 100) AS features")).first().score == 213
    assert lantern.load(path / "model.safetensors")["0.bias"].tolist() == [3]
    with pytest.raises(ValueError, match="as a LanternEstimator: it holds a lantern.spark.LanternModel"):
        LanternEstimator.load(str(path))

    with pytest.raises(FileExistsError, match="overwrite"):
        fitted.save(str(path))
    fitted.model.unsaveable = (each for each in ())
    with pytest.raises(TypeError, match="generator"):
        fitted.write().overwrite().save(str(path))
    assert (list(tmp_path.iterdir()), len(list(path.iterdir()))) == ([path], 3)

    (path / "objects.pickle").write_bytes((path / "objects.pickle").read_bytes()[:50])
    with pytest.raises(ValueError, match="cannot load .*model: pickle data was truncated"):
        LanternModel.load(str(path))
    (metadata,) = (path / "metadata").glob("part-*")
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"lanternFormat": 2}))
    with pytest.raises(ValueError, match="has format 2, but this Lantern reads only up to 1"):
        LanternModel.load(str(path))


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the stage holds bytecode of Python 3.11")
def test_format_1_with_code_opens_once_trusted_and_sheds_its_script(frame, tmp_path, trust, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in "unset", "false":
        with pytest.raises(ValueError, match="would run code. .* set spark.lantern.trustSavedCode to true"):
            LanternEstimator.load(f"{STORED}_code")
        trust("false")
    trust()
    LanternEstimator.load(f"{STORED}_code").save(str(tmp_path / "again"))
    for path, has_script in (Path(f"{STORED}_code"), True), (tmp_path / "again", False):
        assert (b"not-for-the-stage" in (path / "objects.pickle").read_bytes()) == has_script
        estimator = LanternEstimator.load(str(path))
        assert (estimator.getOptimizer().lr, estimator.getCheckpointDir()) == (0.1, "dbfs:/x")
        assert estimator.getLoss()(estimator.getModel(), np.array([[10.0, 100.0]]), np.array([417.0])) == 9
    with pytest.raises(ValueError, match="not the URL 'dbfs:/x'"):
        estimator.fit(frame)
    assert os.listdir(tmp_path) == ["again"]


@pytest.mark.parametrize("url", ["dbfs:/x", "hdfs:/x"])
def test_a_stage_is_not_saved_locally_in_place_of_another_file_system(spark, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Exception, match="No FileSystem for scheme|Incomplete HDFS URI"):
        LanternModel.load(str(STORED)).save(url)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("refused", [set(), {0}, {1}, {1, 2}], ids=["none", "aside", "into place", "and back"])
def test_the_old_stage_is_kept_until_the_new_one_is_in_place(spark, tmp_path, monkeypatch, refused):
    path, move, calls = str(shutil.copytree(STORED, tmp_path / "model")), _files.Files.move, itertools.count()

    def unreliable(files, source, target):
        if next(calls) in refused:
            raise OSError("refused")
        move(files, source, target)

    monkeypatch.setattr(_files.Files, "move", unreliable)
    with pytest.raises(OSError, match="refused") if refused else contextlib.nullcontext() as caught:
        LanternModel.load(path).setPredictionCol("new").write().overwrite().save(path)
    (left,) = tmp_path.iterdir()
    assert LanternModel.load(str(left)).getPredictionCol() == ("score" if refused else "new")
    assert caught.value.__notes__ == [f"The old stage is in {left}."] if 2 in refused else str(left) == path


def test_a_pipeline_of_own_layers_needs_no_trust_and_spark_deletes_it_first(spark, tmp_path):
    path, fitted = str(tmp_path / "pipeline"), LanternModel.load(str(STORED))
    PipelineModel([fitted]).save(path)
    assert_same_weights(PipelineModel.load(path).stages[0].model, fitted.model, 0)
    fitted.model.unsaveable = (each for each in ())
    with pytest.raises(TypeError, match="generator"):
        PipelineModel([fitted]).write().overwrite().save(path)
    assert not list(tmp_path.rglob("model.safetensors"))  # as the manual warns


def test_an_executor_needs_no_home(spark):
    def compile_without_a_home(_):
        with mock.patch.dict(os.environ, HOME=os.devnull, XDG_CACHE_HOME="", LANTERN_CACHE_DIR=""):
            gradient = lantern.grad(nn.sigmoid)(0.0)
            return gradient, [entry.path for entry in cache.entries()], os.environ["SPARK_LOCAL_DIRS"]

    ((gradient, entries, local),) = spark.sparkContext.parallelize([0], 1).map(compile_without_a_home).collect()
    assert gradient == 0.25
    assert {Path(each).parents[1] for each in entries} == {Path(local)}


@pytest.mark.thorough
def test_strings_and_times_arrive_as_in_a_python_udf(spark, notebook):
    shown = notebook("def shown(s, d, t, n):\n    return f'{s[::-1]} {d.weekday()} {t} {n - t}', d.replace(day=1)\n")
    zone, kind = spark.conf.get("spark.sql.session.timeZone"), "text string, first date"
    spark.conf.set("spark.sql.session.timeZone", "Asia/Kathmandu")
    try:
        values = "'żó😀' s, date '1500-02-03' d, timestamp '2024-03-10 02:30:00.5' t, timestamp_ntz '1960-01-02' n"
        makers = udf, partial(sql.udf, useArrow=False), partial(sql.udf, useArrow=True)
        found = spark.sql(f"SELECT {values}").select(*(make(shown["shown"], kind)(*"sdtn") for make in makers)).first()
    finally:
        spark.conf.set("spark.sql.session.timeZone", zone)
    assert found[0] == found[1] == found[2]


def test_an_error_in_a_udf_has_its_line(spark, notebook):
    inverse = notebook("def inverse(x):\n    return 1 / x\n")["inverse"]
    with pytest.raises(PythonException, match=r"(?s)ZeroDivisionError.*line 2, in inverse\n +return 1 / x"):
        spark.range(1, numPartitions=1).select(udf(inverse, "double")("id")).collect()


def test_the_pipeline_from_parquet_learns(spark, tmp_path, capsys):
    spark_digits.write_parquet(generate_digits(600), tmp_path)
    spark_digits.train_and_score(spark, tmp_path, spark_digits.parse(["--strategy", "threshold", "--epochs", "40"]))
    assert float(re.search(r"accuracy (.*)%", capsys.readouterr().out)[1]) > 50


class Fatal(optim.SGD):
    """Kills the executor that runs it, at one step, once in all. Under allreduce, Python calls `update`."""

    def update(self, model, grads):
        if self.steps == 9:
            executor = int(Path(f"/proc/{os.getppid()}/stat").read_text().rsplit(")")[-1].split()[1])
            assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
            if not subprocess.run(["mkdir", self.marker], capture_output=True).returncode:
                os.kill(executor, signal.SIGKILL)
                os.kill(os.getpid(), signal.SIGKILL)
        optim.SGD.update(self, model, grads)


def test_training_survives_a_killed_executor(frame, tmp_path, caplog):
    """It comes last, since the executor that takes over is slow at first."""
    unbroken = new_estimator(epochs=3).fit(frame.repartition(3))
    optimizer = Fatal(classifier(), lr=0.3, momentum=0.5)
    optimizer.marker = str(tmp_path / "killed")
    fitted = new_estimator(epochs=3, optimizer=optimizer, checkpointDir=tmp_path, checkpointInterval=4).fit(frame)
    assert "went on from the checkpoint of step 8" in caplog.text
    assert_same_weights(fitted.model, unbroken.model, 0)
    assert (fitted.losses, os.listdir(tmp_path)) == (unbroken.losses, ["killed"])


def test_spark_is_imported_only_on_demand():
    program = """
import sys, lantern
lantern.xgboost_objective(abs)
assert not {"pyspark", "xgboost", "pyarrow"} & set(sys.modules)
sys.modules["pyspark"] = None
lantern.spark
"""
    stderr = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert stderr.endswith('needs pyspark, from the extra `spark`: pip install "lantern-ad[spark]"\n')
