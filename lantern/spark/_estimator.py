"""`LanternEstimator`."""

from __future__ import annotations

import copy
import shutil
import tempfile
import uuid
from typing import Any, Self

from pyspark.ml import Estimator
from pyspark.sql import Column, DataFrame

from lantern.spark import _barrier as barrier
from lantern.spark._batches import Batches
from lantern.spark._budgets import Budgets
from lantern.spark._checkpoints import checked_folder, is_url
from lantern.spark._files import Files
from lantern.spark._fitting import fit
from lantern.spark._model import LanternModel, numeric_column
from lantern.spark._params import OBJECTS, EstimatorParams
from lantern.spark._partitioning import numbered
from lantern.spark._saving import Saved
from lantern.spark._sources import require_frame
from lantern.spark._strategies import trained_parameters
from lantern.spark._training import Job


class LanternEstimator(Estimator[LanternModel], EstimatorParams, Saved):
    """A stage of Spark ML that trains a copy of an `nn.Module` on a DataFrame, in `numWorkers` tasks that run at once.

    It takes its parameters by keyword, and needs `model`, an `optimizer` that was made for it, and
    `loss(model, features, labels)` of a batch. Others are `featuresCol`, `labelCol`, `epochs`, `batchSize` and
    `strategy`. Each has a getter and a setter, such as `setEpochs`, and `explainParams()` lists them all. `fit(frame)`
    returns a `LanternModel`.
    """

    __module__ = "lantern.spark"  # saved stages name their class

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def _fit(self, dataset: DataFrame) -> LanternModel:
        require_frame(dataset, "fit")
        value, context = self.getOrDefault, dataset.sparkSession.sparkContext
        if missing := [name for name in OBJECTS if not self.isSet(name)]:
            raise ValueError(f"LanternEstimator needs {' and '.join(f'`{name}=`' for name in missing)}")
        if not trained_parameters(value("model")):
            raise ValueError("the model has no parameters to train, or all are frozen")
        features = numeric_column(dataset, value("featuresCol"))
        labels = _labels(dataset, value("labelCol"))
        folder = self._checkpoint_folder(context.master or "", context.getCheckpointDir())
        barrier.require_slots(context, value("numWorkers"))
        try:
            with numbered(dataset, features, labels, value("shuffle")) as (rows, count):
                trained = fit(self._job(count, folder, Budgets.of(dataset.sparkSession).gathered), rows)
        finally:
            if folder and is_url(folder):
                Files(dataset.sparkSession, folder).delete(folder)
            elif folder:
                shutil.rmtree(folder, ignore_errors=True)
        fitted = LanternModel._of(trained.model.eval(), trained.example, trained.losses)
        return self._copyValues(fitted._resetUid(self.uid))

    def _checkpoint_folder(self, master: str, sparks_own: str | None = None) -> str | None:
        """One for this run alone. Only on one machine is the temporary folder known to be shared."""
        temporary = tempfile.gettempdir() if master.startswith("local") else None
        parent = self.getOrDefault("checkpointDir") or sparks_own or temporary
        return parent and f"{checked_folder(parent).rstrip('/')}/lantern-{uuid.uuid4().hex}"

    def _job(self, rows: int, checkpoint_folder: str | None, most_gathered: int) -> Job:
        value = self.getOrDefault
        if not rows:
            raise ValueError("the DataFrame has no rows to train on")
        optimizer = value("optimizer")
        if value("learningRate") is not None:
            optimizer = copy.deepcopy(optimizer)
            optimizer.lr = value("learningRate")
        size = min(value("batchSize"), rows)
        return Job(
            model=value("model"),
            loss=value("loss"),
            optimizer=optimizer,
            names=(f"the column {value('featuresCol')!r}", f"the column {value('labelCol')!r}"),
            has_sparse_features=value("sparseFeatures"),
            batches=Batches(rows, size, value("numWorkers"), value("shuffle"), value("dropLast"), value("seed")),
            epochs=value("epochs"),
            strategy=value("strategy"),
            averaging_interval=value("averagingInterval"),
            threshold=value("threshold"),
            most_bytes=int(min(value("maxMemoryInMB"), 2**40) * 2**20),
            most_gathered=most_gathered,
            checkpoint_folder=checkpoint_folder,
            checkpoint_interval=value("checkpointInterval"),
            is_interval_exact=self.isSet("checkpointInterval"),
        )

    def _objects(self) -> dict[str, Any]:
        return {name: self.getOrDefault(name) for name in OBJECTS if self.isSet(name)}

    @classmethod
    def _from_objects(cls, objects: dict[str, Any]) -> Self:
        return cls(**objects)


def _labels(frame: DataFrame, name: str) -> Column:
    """Spark ML holds classes as doubles, and marks those that `StringIndexer` and its like have made."""
    labels = numeric_column(frame, name)
    kind = frame.select(labels).schema[0].metadata.get("ml_attr", {}).get("type")
    return labels.cast("long") if kind == "nominal" else labels
