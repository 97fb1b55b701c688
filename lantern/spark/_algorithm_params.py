"""The parameters of the stages that wrap an estimator of `lantern.algorithms`."""

from __future__ import annotations

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import (
    HasLabelCol,
    HasProbabilityCol,
    HasRawPredictionCol,
    HasWeightCol,
)

from lantern.nn.options import whole
from lantern.spark._params import StageParams


class AlgorithmModelParams(StageParams, HasProbabilityCol, HasRawPredictionCol):
    """The parameters of the wrapped estimator are added to each instance."""


class AlgorithmParams(AlgorithmModelParams, HasLabelCol, HasWeightCol):
    censorCol: Param[str] = Param(
        Params._dummy(),
        "censorCol",
        "for CoxRegression: 1 if the duration in labelCol ended in an event, and 0 if it was censored",
        TypeConverters.toString,
    )
    numWorkers: Param[int] = Param(
        Params._dummy(),
        "numWorkers",
        "tasks that hold the rows, or 0 for the driver; by default their size decides",
        lambda value: whole("numWorkers", value, 0),
    )

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(weightCol=None, censorCol="censor", numWorkers=None)
