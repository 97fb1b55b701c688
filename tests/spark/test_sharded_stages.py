"""Tables in parts, and checkpoints on Spark's file systems, on a cluster of two executors."""

import os
import re

import numpy as np
import pyarrow as pa
import pytest

import lantern
from lantern import optim
from lantern.spark import LanternEstimator, LanternModel
from lantern.unallocated import Unallocated
from models import clicks
from tests.spark.programs import BATCH, LABELS, assert_same_weights, objective
from tests.spark.test_matrices import kill_the_executor_once
from tests.spark.test_sharding import IDS, Lookup, in_one_process

pytestmark = pytest.mark.xdist_group("spark")


@pytest.fixture(scope="module")
def frame(spark):
    return spark.createDataFrame(pa.table({"features": list(IDS), "label": LABELS})).coalesce(1)


def new_estimator(model, **params):
    usual = {"loss": objective, "batchSize": BATCH, "numWorkers": 2, "strategy": "sharded", "shuffle": False}
    return LanternEstimator(model=model, optimizer=optim.Adagrad(model, 0.1), **usual | params)


def test_a_declared_model_trains_saves_scores_and_trains_on_in_parts(frame, tmp_path, spark):
    model = Lookup("meta")
    model.bias = lantern.to_device(model.bias, "cpu")
    fitted, wanted = new_estimator(model).fit(frame), in_one_process(model, optim.Adagrad(model, 0.1), IDS)
    assert (type(fitted.model.table.weight), type(fitted.model.bias.weight)) == (Unallocated, np.ndarray)
    spark.conf.set("spark.lantern.trustSavedCode", "true")
    try:
        fitted.save(path := str(tmp_path / "model"))
        (loaded := LanternModel.load(path)).write().overwrite().save(path)
    finally:
        spark.conf.unset("spark.lantern.trustSavedCode")
    assert lantern.load(tmp_path / "model" / "model.safetensors")["table.weight"].shape == (0, 4)
    assert_same_weights(lantern.to_device(loaded.model, "cpu"), wanted)
    np.testing.assert_allclose([row.prediction for row in loaded.transform(frame).collect()], wanted(IDS), atol=1e-4)
    with pytest.raises(Exception, match="index 1000 is out of bounds"):
        loaded.transform(spark.sql("SELECT array(1, 2, 1000) AS features"))

    further = new_estimator(loaded.model).fit(frame).model
    assert_same_weights(
        lantern.to_device(further, "cpu"), in_one_process(wanted, optim.Adagrad(wanted, 0.1), IDS), 1e-4
    )


def test_clicks_are_predicted_from_hashed_features(spark, capsys):
    clicks.train_and_score(spark, clicks.parse(["--rows", "30000", "--bits", "16"]))
    assert float(re.search(r"curve (\S+)", capsys.readouterr().out)[1]) > 0.78


def test_the_columns_of_a_click_log_may_have_any_names(spark, tmp_path):
    (path := tmp_path / "log.csv").write_text("label,features,site.id,click\nsale,a,b,1\n")
    (row,) = clicks.read_clicks(spark, clicks.parse(["--data", str(path)])).collect()
    assert row.asDict() == {"field0": "sale", "field1": "a", "field2": "b", "label": 1}


def test_checkpoints_go_through_sparks_file_system(spark, frame, tmp_path, caplog):
    """Python cannot open a `viewfs:` URL. An executor is killed after the first checkpoint."""
    marker, folder = str(tmp_path / "killed"), tmp_path / "checkpoints"
    folder.mkdir()
    spark.conf.set("fs.viewfs.mounttable.cluster.link./checkpoints", folder.as_uri())

    def kill_after_a_checkpoint():
        return kill_the_executor_once(marker) if any(folder.rglob("_SUCCESS")) else 1.0

    def fatal(model, features, labels):
        return objective(model, features, labels) * lantern.pure_callback(kill_after_a_checkpoint, 0.0)

    model = Lookup("meta")
    estimator = new_estimator(model, loss=fatal, checkpointDir="viewfs://cluster/checkpoints", checkpointInterval=4)
    fitted = lantern.to_device(estimator.fit(frame).model, "cpu")
    assert_same_weights(fitted, in_one_process(model, optim.Adagrad(model, 0.1), IDS))
    assert "went on from the checkpoint in viewfs://cluster/checkpoints/" in caplog.text
    assert (os.path.exists(marker), os.listdir(folder)) == (True, [])
