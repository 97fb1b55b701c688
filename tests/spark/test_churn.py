"""The pipeline from a query to a standalone program, and the slips that are easy to make between its parts."""

import re

import numpy as np
import pytest
from pyspark.sql import Row

import lantern
from lantern import algorithms, nn
from lantern.spark import AlgorithmEstimator, AlgorithmModel, LanternEstimator, LanternModel, flare, matrices, udf
from models import churn

pytestmark = pytest.mark.xdist_group("spark")


def test_the_pipeline_beats_its_baseline_and_scores_alike_without_python(spark, tmp_path, capsys):
    churn.write_tables(tmp_path, 2000)
    churn.train_and_score(spark.newSession(), tmp_path, churn.parse(["--export", str(tmp_path / "out")]))
    printed = capsys.readouterr().out
    accuracy, baseline = map(float, re.search(r"400 customers .* ([\d.]+)%, against ([\d.]+)%", printed).groups())
    assert accuracy > baseline + 8 and baseline > 60
    assert float(re.search(r"by at most (\S+)", printed)[1]) < 1e-5
    assert (tmp_path / "out" / "bin" / "risk").is_file()


def test_what_needs_a_dataframe_says_how_to_make_one(spark):
    query, table = flare(spark.range(2)), spark.range(2).toPandas()
    fits = LanternEstimator().fit, AlgorithmEstimator(algorithms.KMeans()).fit
    for take in *fits, LanternModel().transform, AlgorithmModel().transform, matrices:
        with pytest.raises(TypeError, match=r"takes a Spark DataFrame, not Query; make one with its `toDF\(\)`"):
            take(query)
        with pytest.raises(TypeError, match="not one of pandas; make one with `spark.createDataFrame`"):
            take(table)


def test_a_stage_is_not_mistaken_for_its_model(tmp_path):
    fitted = LanternModel._of(nn.Linear(2, 2), np.zeros((0, 2), np.float32), [])
    with pytest.raises(TypeError, match="not LanternModel; pass its `.model`"):
        udf(fitted, "double")
    with pytest.raises(TypeError, match="not LanternModel; pass its `.model`"):
        lantern.export(fitted, np.ones(2), path=tmp_path)
    with pytest.raises(TypeError, match="is a LanternModel, .* a `save` method of its own"):
        lantern.save(tmp_path / "saved", fitted)


def test_a_udf_is_not_mistaken_for_its_function(spark, tmp_path):
    with pytest.raises(TypeError, match="export the function that was given to `udf`"):
        lantern.export(udf(lambda x: 2 * x, "double"), 1.0, path=tmp_path)


def test_collected_rows_are_not_saved_as_if_they_were_code(tmp_path):
    with pytest.raises(TypeError, match=r"'0' is a Row, which cannot be saved; convert it with `tuple\(...\)`"):
        lantern.save(tmp_path / "saved", [Row(risk=0.5)])
