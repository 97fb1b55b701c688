"""`AlgorithmEstimator` and `AlgorithmModel`. scikit-learn is imported only once there is an estimator to wrap."""

from __future__ import annotations

import copy
import inspect
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark.ml import Estimator, Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param import Param
from pyspark.ml.util import MLWriter
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, DoubleType, StructField, StructType

from lantern.spark import _columns as columns
from lantern.spark._algorithm_params import AlgorithmModelParams, AlgorithmParams
from lantern.spark._matrices import matrices
from lantern.spark._model import numeric_column
from lantern.spark._saving import Saved
from lantern.spark._sources import require_frame
from lantern.spark._tasks import column_function
from lantern.udfs.columns import is_vector

OUTPUTS = "__lantern_outputs"


class AlgorithmModel(Model, AlgorithmModelParams, Saved):
    """What `AlgorithmEstimator.fit` returns. `model` is the fitted estimator.

    `transform(frame)` adds the estimator's results for each row, in `predictionCol`, and for a classifier also in
    `rawPredictionCol` and, if it gives probabilities, `probabilityCol`. A column named `""` is left out.
    """

    __module__ = "lantern.spark"  # saved stages name their class

    model: Any  # fitted, less its attributes that have a row for each row
    _is_sparse: bool  # how it read its rows. A zero that is stored is a rating to `ALS`

    def _transform(self, dataset: DataFrame) -> DataFrame:
        require_frame(dataset, "transform")
        name = self.getOrDefault("featuresCol")
        features = numeric_column(dataset, name)
        is_vector = {output: it for output, it in outputs_of(self.model).items() if self.getOrDefault(output)}
        names = {output: self.getOrDefault(output) for output in is_vector}
        if taken := [each for each in names.values() if each in dataset.columns]:
            raise ValueError(f"the DataFrame already has a column {taken[0]!r}; drop it, or choose another name")
        if len(set(names.values())) < len(names):
            raise ValueError(f"each output needs a column of its own, but they are {names}")
        if not names:
            return dataset
        kinds = [
            StructField(output, ArrayType(DoubleType()) if it else DoubleType()) for output, it in is_vector.items()
        ]
        score = Scorer(self.model, self._is_sparse, list(names), f"the column {name!r}")
        scored = dataset.withColumn(OUTPUTS, column_function(score, "predict", StructType(kinds))(features))
        found = {output: scored[OUTPUTS][output] for output in names}
        added = {names[output]: array_to_vector(x) if is_vector[output] else x for output, x in found.items()}
        return scored.withColumns(added).drop(OUTPUTS)

    def _objects(self) -> dict[str, Any]:
        return {"fitted": self.model, "is_sparse": self._is_sparse}

    @classmethod
    def _from_objects(cls, objects: dict[str, Any]) -> Self:
        made = cls()
        made.model, made._is_sparse = objects["fitted"], objects["is_sparse"]
        return made


class AlgorithmEstimator(Estimator[AlgorithmModel], AlgorithmParams, Saved):
    """A stage of Spark ML that fits a copy of an estimator of `lantern.algorithms` to a DataFrame's columns.

    `fit(frame)` reads `featuresCol`, and where they apply `labelCol`, `weightCol` and `censorCol`, as `matrices` on
    `numWorkers` workers. It returns an `AlgorithmModel`. The estimator's parameters are also the stage's, so a grid can
    search `stage.C`. `explainParams()` lists them all.
    """

    __module__ = "lantern.spark"

    def __init__(self, estimator: Any, **params: Any) -> None:
        super().__init__()
        is_ours = any(kind.__module__.startswith("lantern.algorithms.") for kind in type(estimator).__mro__)
        if not (is_ours and hasattr(estimator, "fit")):
            raise TypeError(f"AlgorithmEstimator needs an estimator of lantern.algorithms, not {estimator!r}")
        self._estimator = _unfitted(estimator)
        for name, value in self._shared_params().items():
            setattr(self, name, Param(self, name, f"as in {type(estimator).__name__}, which was given {value!r}"))
        self._params = None  # Spark's list of them
        self.setParams(**params)

    def getEstimator(self) -> Any:
        """A new, unfitted copy of the estimator, with the values that have been set on the stage."""
        values = {name: self.getOrDefault(name) for name in self._shared_params() if self.isSet(name)}
        return _unfitted(self._estimator).set_params(**values)

    def _shared_params(self) -> dict[str, Any]:
        """`PCA` has one called `copy`, which would hide the stage's method."""
        return {name: x for name, x in self._estimator.get_params().items() if not hasattr(type(self), name)}

    def _fit(self, dataset: DataFrame) -> AlgorithmModel:
        from lantern.algorithms.dispatch import without_rows

        require_frame(dataset, "fit")
        estimator = self.getEstimator()
        estimator._validate_params()  # before any row is dealt
        inputs = self._columns_for(estimator)
        given = dict(
            zip(inputs, matrices(dataset, *inputs.values(), numWorkers=self.getOrDefault("numWorkers")), strict=True)
        )
        if (labels := given.get("y")) is not None and labels.ndim > 1:
            raise ValueError(f"the column {inputs['y']!r} must have one number in each row, not {labels.shape[1:]}")
        fitted = AlgorithmModel._from_objects(
            {"fitted": without_rows(estimator.fit(**given)), "is_sparse": given["X"].isSparse}
        )
        return self._copyValues(fitted._resetUid(self.uid))

    def _columns_for(self, estimator: Any) -> dict[str, str]:
        """By the parameters of its `fit`."""
        sources = {"X": "featuresCol", "y": "labelCol", "durations": "labelCol", "events": "censorCol"}
        parameters = inspect.signature(estimator.fit).parameters
        needed = [name for name, each in parameters.items() if each.default is each.empty]
        found = {name: self.getOrDefault(sources[name]) for name in needed}
        if weights := self.getOrDefault("weightCol"):
            if "sample_weight" not in parameters:
                raise ValueError(f"{type(estimator).__name__} takes no weights, but weightCol is {weights!r}")
            found["sample_weight"] = weights
        return found

    def write(self) -> MLWriter:
        """A writer, as in `write().overwrite().save(path)`. Loading the stage needs `spark.lantern.trustSavedCode`.

        The estimator is pickled with its own values, since JSON would change some, such as the keys of a dict.
        """
        stage = copy.copy(self)
        stage._estimator = self.getEstimator()
        stage._paramMap = {param: x for param, x in self._paramMap.items() if hasattr(type(self), param.name)}
        return Saved.write(stage)

    def _objects(self) -> dict[str, Any]:
        return {"estimator": self._estimator}

    @classmethod
    def _from_objects(cls, objects: dict[str, Any]) -> Self:
        return cls(**objects)


def _unfitted(estimator: Any) -> Any:
    from sklearn.base import clone

    return clone(estimator)


def outputs_of(estimator: Any) -> dict[str, bool]:
    """The parameters that name its columns, each with whether that has vectors."""
    found = {"rawPredictionCol": True} if hasattr(estimator, "classes_") else {}
    found |= {"probabilityCol": True} if hasattr(estimator, "predict_proba") else {}
    return found | {"predictionCol": not hasattr(estimator, "predict")}


class Scorer:
    def __init__(self, estimator: Any, is_sparse: bool, outputs: list[str], name: str) -> None:
        self.estimator, self.is_sparse, self.outputs, self.name = estimator, is_sparse, outputs, name

    def __call__(self, column: pa.Array) -> pa.Array:
        if self.is_sparse and is_vector(column.type):
            x = columns.sparse_table_of(column, self.name, np.dtype(np.float64), np.dtype(np.int32))
        else:
            x = columns.table_of(column, self.name, np.dtype(np.float64))
        found = (np.asarray(self._output(output, x), np.float64) for output in self.outputs)
        return pa.StructArray.from_arrays(list(map(columns.column_of, found)), self.outputs)

    def _output(self, output: str, x: Any) -> np.ndarray:
        methods = {
            "predictionCol": ("predict", "transform"),
            "probabilityCol": ("predict_proba",),
            "rawPredictionCol": ("decision_function", "predict_joint_log_proba", "predict_proba"),
        }[output]
        found = next(getattr(self.estimator, name) for name in methods if hasattr(self.estimator, name))(x)
        return np.column_stack([-found, found]) if output == "rawPredictionCol" and found.ndim == 1 else found
