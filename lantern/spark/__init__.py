"""Trains and serves models on Apache Spark, and compiles its queries. It needs the `spark` extra and Java."""

from importlib.util import find_spec as _find_spec

if _missing := [name for name in ("pyspark", "pyarrow", "pandas", "scipy", "cryptography") if _find_spec(name) is None]:
    raise ImportError(f'lantern.spark needs {_missing[0]}, from the extra `spark`: pip install "lantern-ad[spark]"')

from lantern.distributed.matrix import Matrix
from lantern.spark._algorithms import AlgorithmEstimator, AlgorithmModel
from lantern.spark._estimator import LanternEstimator
from lantern.spark._flare.query import Query, flare
from lantern.spark._matrices import matrices
from lantern.spark._model import LanternModel
from lantern.spark._udf import udf

__all__ = [
    "AlgorithmEstimator",
    "AlgorithmModel",
    "LanternEstimator",
    "LanternModel",
    "Matrix",
    "Query",
    "flare",
    "matrices",
    "udf",
]


def __dir__() -> list[str]:
    return __all__
