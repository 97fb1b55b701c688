"""The parameters of the stages that wrap an estimator of `lantern.algorithms`."""

from __future__ import annotations

import functools
from typing import Any, Self

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import (
    HasFeaturesCol,
    HasLabelCol,
    HasPredictionCol,
    HasProbabilityCol,
    HasRawPredictionCol,
    HasWeightCol,
)

from lantern.nn.options import whole


class AlgorithmModelParams(HasFeaturesCol, HasPredictionCol, HasProbabilityCol, HasRawPredictionCol):
    def __init_subclass__(cls) -> None:
        """Spark's convention is a `getName` and a `setName` for each parameter."""
        for name in [name for name in dir(cls) if isinstance(getattr(cls, name, None), Param)]:
            title = name[0].upper() + name[1:]
            setattr(cls, f"get{title}", functools.partialmethod(Params.getOrDefault, name))
            setattr(cls, f"set{title}", functools.partialmethod(AlgorithmModelParams._set_one, name))

    def _set_one(self, name: str, value: Any) -> Self:
        return self.setParams(**{name: value})

    def setParams(self, **values: Any) -> Self:
        """`None` restores the default of one of the stage's own. For one of the estimator's, it is a value."""
        known = [param.name for param in self.params]
        for name, value in values.items():
            if name not in known:
                raise TypeError(f"{type(self).__name__} has no parameter {name!r}; it has {', '.join(known)}")
            if value is None and hasattr(type(self), name):
                self.clear(self.getParam(name))
            else:
                self._set(**{name: value})
        return self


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
