"""`LanternModel`."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from pyspark.ml import Model
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type

from lantern.nn import Module
from lantern.spark._params import ModelParams
from lantern.spark._saving import Saved
from lantern.spark._scoring import Predictor, scored_in_parts
from lantern.spark._sources import require_frame
from lantern.spark._tables import unallocated_in
from lantern.spark._tasks import column_function
from lantern.udfs.columns import dtype_for, element_and_rank


class LanternModel(Model, ModelParams, Saved):
    """What `LanternEstimator.fit` returns. `model` is the trained module, and `losses` has each epoch's mean loss.

    `transform(frame)` adds the model's output for each row in `predictionCol`, and with `classCol` the position of the
    largest output. `save(path)` and `LanternModel.load(path)` work as for any stage of Spark ML.
    """

    __module__ = "lantern.spark"  # saved stages name their class

    model: Module  # trained, and in eval mode
    losses: list[float]  # the mean loss of each epoch
    _example: np.ndarray  # no rows, but the shape and dtype of the features that it was trained on

    @classmethod
    def _of(cls, model: Module, example: np.ndarray, losses: list[float]) -> Self:
        made = cls()
        made.model, made._example, made.losses = model, example, losses
        return made

    def _transform(self, dataset: DataFrame) -> DataFrame:
        require_frame(dataset, "transform")
        name, prediction, classes = map(self.getOrDefault, ("featuresCol", "predictionCol", "classCol"))
        features = numeric_column(dataset, name)
        if taken := [each for each in (prediction, classes) if each in dataset.columns]:
            raise ValueError(f"the DataFrame already has a column {taken[0]!r}; drop it, or choose another name")
        predict = Predictor(self.model, self._example, f"the column {name!r}", self.getOrDefault("sparseFeatures"))
        kind = predict.output_type()
        if unallocated_in(self.model):
            dataset = scored_in_parts(dataset, name, predict, prediction, from_arrow_type(kind))
        else:
            function = column_function(predict, "predict", from_arrow_type(kind))
            dataset = dataset.withColumn(prediction, function(features))
        if not classes:
            return dataset
        if element_and_rank(kind)[1] != 1:
            raise ValueError(f"classCol needs a model that gives a score for each class, but this one gives {kind}")
        scores = dataset[f"`{prediction}`"]
        return dataset.withColumn(classes, (sql.array_position(scores, sql.array_max(scores)) - 1).cast("double"))

    def _objects(self) -> dict[str, Any]:
        return {"model": self.model, "example": self._example, "losses": self.losses}

    @classmethod
    def _from_objects(cls, objects: dict[str, Any]) -> Self:
        return cls._of(**objects)


def numeric_column(frame: DataFrame, name: str) -> Column:
    kind = to_arrow_type(frame.select(frame[name]).schema[0].dataType, timezone="UTC")
    dtype_for(kind, f"the column {name!r}")
    return frame[name]
