"""`lantern.algorithms` on a cluster. tests/algorithms/test_on_workers.py has every estimator, on threads."""

import re
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from lantern import algorithms
from lantern.algorithms import (
    ALS,
    PCA,
    CoxRegression,
    KMeans,
    LinearSVC,
    LogisticRegression,
    MultinomialNB,
    RandomForestClassifier,
    Ridge,
)
from lantern.spark import AlgorithmEstimator, AlgorithmModel, matrices
from lantern.spark._saving import TRUST_SETTING

pytestmark = pytest.mark.xdist_group("spark")

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
Y, WEIGHTS = 1.0 * (X @ [2, -1, 0] + rng.normal(size=200) > 0), rng.uniform(0.5, 2, 200)


def assembler():
    return VectorAssembler(inputCols=["a", "b", "c"], outputCol="features")


@pytest.fixture(scope="module")
def table(spark):
    return spark.createDataFrame(pd.DataFrame(X, columns=["a", "b", "c"]).assign(label=Y, weight=WEIGHTS)).coalesce(2)


@pytest.fixture
def trusting(spark):
    spark.conf.set(TRUST_SETTING, "true")
    yield
    spark.conf.unset(TRUST_SETTING)


def collected(frame, *names):
    return [np.array(column) for column in zip(*frame.select(*names).collect(), strict=True)]


def count_jobs(spark, action):
    context = spark.sparkContext
    context.setLocalProperty("spark.jobGroup.id", group := uuid.uuid4().hex)
    try:
        action()
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    return len(context.statusTracker().getJobIdsForGroup(group))


def test_estimators_take_matrices_on_executors(spark, table):
    x, y = matrices(assembler().transform(table), "features", "label", numWorkers=2)
    model, local = KMeans(3, random_state=0), KMeans(3, random_state=0).fit(X, sample_weight=WEIGHTS)
    assert count_jobs(spark, lambda: model.fit_transform(x, sample_weight=WEIGHTS)) == 1
    np.testing.assert_allclose(model.cluster_centers_, local.cluster_centers_, rtol=1e-9)
    assert model.labels_.numWorkers == 2
    np.testing.assert_array_equal(model.labels_.collect(), local.labels_)
    np.testing.assert_allclose(collected(model.transform(x).toDF("d"), "d")[0], local.transform(X), rtol=1e-9)
    with pytest.warns(ConvergenceWarning, match="failed to converge"):
        LogisticRegression(max_iter=1).fit(x, y)
    with pytest.raises(ValueError, match="Input y contains NaN"):
        Ridge().fit(x, np.append(Y[:-1], np.nan))


def test_a_pipeline_fits_scores_and_is_saved(table, tmp_path, trusting):
    stage = AlgorithmEstimator(LogisticRegression(C=2), weightCol="weight", numWorkers=2, class_weight={0.0: 2, 1.0: 1})
    Pipeline(stages=[assembler(), stage]).save(str(tmp_path / "unfitted"))
    Pipeline.load(str(tmp_path / "unfitted")).fit(table).save(str(tmp_path / "fitted"))
    fitted = PipelineModel.load(str(tmp_path / "fitted"))
    local = LogisticRegression(C=2, class_weight={0.0: 2, 1.0: 1}).fit(X, Y, WEIGHTS)
    np.testing.assert_allclose(fitted.stages[-1].model.coef_, local.coef_, rtol=1e-9)
    scored = fitted.transform(table)
    assert scored.dtypes[-3:] == [("rawPrediction", "vector"), ("probability", "vector"), ("prediction", "double")]
    raw, probability, prediction = collected(scored, *scored.columns[-3:])
    np.testing.assert_allclose(raw, np.outer(local.decision_function(X), [-1, 1]), rtol=1e-9)
    np.testing.assert_allclose(probability, local.predict_proba(X), rtol=1e-9)
    np.testing.assert_array_equal(prediction, local.predict(X))
    with pytest.raises(ValueError, match="already has a column 'rawPrediction'"):
        fitted.stages[-1].transform(scored)


def test_a_grid_searches_the_parameters_of_the_estimator(table):
    stage = AlgorithmEstimator(estimator=LogisticRegression(l1_ratio=1))
    grid = ParamGridBuilder().addGrid(stage.C, [1e-4, 1.0]).build()
    search = CrossValidator(
        estimator=Pipeline(stages=[assembler(), stage]),
        estimatorParamMaps=grid,
        evaluator=BinaryClassificationEvaluator(),
        numFolds=2,
        seed=0,
    ).fit(table)
    assert search.avgMetrics[0] == 0.5 and search.avgMetrics[1] > 0.85
    assert search.bestModel.stages[-1].model.C == 1.0


def test_stages_of_other_kinds_on_the_driver(spark, table, tmp_path):
    frame = assembler().transform(table)
    for stage, local in (
        (AlgorithmEstimator(PCA(2)), PCA(2).fit_transform(X)),
        (AlgorithmEstimator(KMeans(3, random_state=0)), KMeans(3, random_state=0).fit_predict(X)),
        (
            AlgorithmEstimator(CoxRegression(), labelCol="weight", censorCol="label"),
            CoxRegression().fit(X, WEIGHTS, Y).predict(X),
        ),
    ):
        fitted = stage.fit(frame)
        np.testing.assert_allclose(collected(fitted.transform(frame), "prediction")[0], local, atol=1e-9)
    fitted.save(str(tmp_path / "stage"))
    with pytest.raises(ValueError, match=TRUST_SETTING):
        AlgorithmModel.load(str(tmp_path / "stage"))
    with pytest.raises(ValueError, match="PCA takes no weights"):
        AlgorithmEstimator(PCA(), weightCol="weight").fit(frame)


@pytest.mark.thorough
def test_sparse_vectors_stay_sparse(spark):
    ratings = scipy.sparse.csr_array(np.maximum(X, 0))
    rows = [(Vectors.sparse(3, np.flatnonzero(row > 0), row[row > 0]),) for row in X]
    frame, estimator = spark.createDataFrame(rows, ["features"]).coalesce(2), ALS(2, tol=0.01, random_state=0)
    (factors,) = collected(AlgorithmEstimator(estimator, numWorkers=2).fit(frame).transform(frame), "prediction")
    np.testing.assert_allclose(factors, estimator.fit_transform(ratings), atol=1e-9)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("estimator", "outputs"),
    [
        (LinearSVC(), {"rawPrediction": "decision_function"}),
        (MultinomialNB(), {"rawPrediction": "predict_joint_log_proba", "probability": "predict_proba"}),
        (
            RandomForestClassifier(20, oob_score=True, random_state=0),
            {"rawPrediction": "predict_proba", "probability": "predict_proba"},
        ),
        (Ridge(), {}),
    ],
    ids=["svc", "bayes", "forest", "ridge"],
)
def test_the_columns_of_each_kind(spark, estimator, outputs):
    x, y = np.abs(X), Y + (X[:, 2] > 0)
    frame = spark.createDataFrame(zip(x.tolist(), y.tolist(), strict=True), ["features", "label"]).coalesce(2)
    scored = AlgorithmEstimator(estimator, numWorkers=2).fit(frame).transform(frame)
    assert scored.columns[2:] == [*outputs, "prediction"]
    estimator.fit(x, y)
    for found, method in zip(collected(scored, *scored.columns[2:]), [*outputs.values(), "predict"], strict=True):
        np.testing.assert_allclose(found, getattr(estimator, method)(x), rtol=1e-7)


@pytest.mark.thorough
def test_the_examples_of_the_manual_run(table, tmp_path, trusting):
    page = (Path(__file__).parents[2] / "docs" / "algorithms.md").read_text()
    on_matrices, in_a_pipeline = re.findall(r"^```py\n(.*?)^```", page, re.M | re.S)
    names = globals() | {"algorithms": algorithms, "assembler": assembler()}
    exec(on_matrices, names | {"frame": assembler().transform(table)})
    exec(in_a_pipeline, names := names | {"frame": table})
    names["search"].save(str(tmp_path / "search"))
    assert [list(x.values()) for x in CrossValidator.load(str(tmp_path / "search")).getEstimatorParamMaps()] == [
        [0.1],
        [1.0],
    ]


def test_parameters(spark):
    stage = AlgorithmEstimator(PCA(2, random_state=1)).setPredictionCol("axes").setParams(random_state=None)
    changed = stage.copy({stage.n_components: 3})
    assert (changed.getPredictionCol(), changed.getEstimator().get_params()) == ("axes", PCA(3).get_params())
    assert stage.getEstimator().n_components == 2
    with pytest.raises(TypeError, match="has no parameter 'C'"):
        AlgorithmEstimator(PCA(), C=1)
    with pytest.raises(TypeError, match="an estimator of lantern.algorithms"):
        AlgorithmEstimator(linear_model.Ridge())


def test_scikit_learn_is_optional():
    code = "import sys, lantern.spark; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
