"""The parameters of the two stages. Each checks its value when it is set."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any, Self

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasFeaturesCol, HasLabelCol, HasPredictionCol

from lantern.nn import Module
from lantern.nn.options import real, whole
from lantern.optim.base import Optimizer
from lantern.spark._checkpoints import checked_folder
from lantern.spark._strategies import STRATEGIES

OBJECTS = ("model", "loss", "optimizer")  # the parameters that JSON cannot hold


def _param(name: str, doc: str, check: Callable[[str, Any], Any]) -> Param[Any]:
    return Param(Params._dummy(), name, doc, functools.partial(check, name))


def _count(name: str, value: Any, least: int = 1) -> int:
    return whole(name, int(value) if isinstance(value, float) and value.is_integer() else value, least)


def _flag(name: str, value: Any) -> bool:
    return TypeConverters.toBoolean(value)


def _text(name: str, value: Any) -> str:
    return TypeConverters.toString(value)


def _instance(kind: Any, wanted: str, name: str, value: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {wanted}, not {type(value).__name__}")
    return value


def _strategy(name: str, value: Any) -> str:
    if value not in STRATEGIES:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, STRATEGIES))}, not {value!r}")
    return value


def _path(name: str, value: Any) -> str:
    return os.fspath(value)


class StageParams(HasFeaturesCol, HasPredictionCol):
    def __init_subclass__(cls) -> None:
        """Spark's convention is a `getName` and a `setName` for each parameter."""
        for name in [name for name in dir(cls) if isinstance(getattr(cls, name, None), Param)]:
            title = name[0].upper() + name[1:]
            setattr(cls, f"get{title}", functools.partialmethod(Params.getOrDefault, name))
            setattr(cls, f"set{title}", functools.partialmethod(StageParams._set_one, name))

    def _set_one(self, name: str, value: Any) -> Self:
        return self.setParams(**{name: value})

    def setParams(self, **values: Any) -> Self:
        """Set parameters by keyword, and return the stage.

        `None` restores the default of one of the stage's own parameters. For one of a wrapped estimator, it is a value.
        """
        known = [param.name for param in self.params]
        for name, value in values.items():
            if name not in known:
                raise TypeError(f"{type(self).__name__} has no parameter {name!r}; it has {', '.join(known)}")
            if value is None and hasattr(type(self), name):
                self.clear(self.getParam(name))
            else:
                self._set(**{name: value})
        return self


class ModelParams(StageParams):
    classCol = _param("classCol", "if set, a column for the position of the largest output, as a double", _text)
    sparseFeatures = _param("sparseFeatures", "whether ML vectors reach the model as a csr_array", _flag)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(classCol=None, sparseFeatures=False)


class EstimatorParams(ModelParams, HasLabelCol):
    model = _param("model", "the model to start from", functools.partial(_instance, Module, "a lantern.nn.Module"))
    loss = _param("loss", "loss(model, features, labels)", functools.partial(_instance, Callable, "a function"))
    optimizer = _param("optimizer", "made for the model", functools.partial(_instance, Optimizer, "from lantern.optim"))
    learningRate = _param("learningRate", "if set, replaces the optimiser's rate or schedule", real)
    epochs = _param("epochs", "passes over the data", _count)
    batchSize = _param("batchSize", "rows in a step, over all workers together", _count)
    shuffle = _param("shuffle", "whether each epoch has new batches, or takes the rows in order", _flag)
    dropLast = _param("dropLast", "whether to skip an epoch's last batch if it is short", _flag)
    seed = _param("seed", "fixes the shuffling", functools.partial(_count, least=0))
    numWorkers = _param("numWorkers", "tasks that train at once", _count)
    strategy = _param("strategy", f"how workers combine their work: {', '.join(STRATEGIES)}", _strategy)
    averagingInterval = _param("averagingInterval", "steps between averages, under 'average'", _count)
    threshold = _param("threshold", "the size past which 'threshold' shares an update; by default it adapts", real)
    checkpointDir = _param("checkpointDir", "a folder that every executor has mounted, or a URL of Spark's", _path)
    checkpointInterval = _param("checkpointInterval", "steps between checkpoints", _count)
    maxMemoryInMB = _param("maxMemoryInMB", "a worker with more data reads it from disk", real)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(learningRate=None, epochs=1, batchSize=64, shuffle=True, dropLast=False, seed=0)
        self._setDefault(numWorkers=1, strategy="allreduce", averagingInterval=5, threshold=None)
        self._setDefault(checkpointDir=None, checkpointInterval=500, maxMemoryInMB=256)

    def setParams(self, **values: Any) -> Self:
        """Set parameters by keyword, and return the stage. `None` restores a default.

        `checkpointDir` is checked here and not by the parameter itself, so that a saved stage with a wrong one can
        still be loaded and mended.
        """
        if values.get("checkpointDir"):
            checked_folder(os.fspath(values["checkpointDir"]))
        return super().setParams(**values)
