"""Classical models, as scikit-learn estimators. They need the `algorithms` extra.

`X` has a row for each sample. It may be an array, a SciPy sparse matrix or a `lantern.spark.Matrix`. The estimators
also have scikit-learn's `get_params`, `set_params` and the like. The first `fit` compiles, which takes seconds.
"""

from importlib.util import find_spec as _find_spec

if _find_spec("sklearn") is None:
    raise ImportError(
        'lantern.algorithms needs scikit-learn, from the extra `algorithms`: pip install "lantern-ad[algorithms]"'
    )

from lantern.algorithms.als import ALS
from lantern.algorithms.bayes import MultinomialNB
from lantern.algorithms.forests import RandomForestClassifier
from lantern.algorithms.glm import GLM
from lantern.algorithms.kmeans import KMeans
from lantern.algorithms.linear import LinearRegression, Ridge
from lantern.algorithms.logistic import LogisticRegression
from lantern.algorithms.nmf import NMF
from lantern.algorithms.pca import PCA
from lantern.algorithms.selection import stepwise
from lantern.algorithms.statistics import correlations, describe
from lantern.algorithms.survival import CoxRegression, kaplan_meier
from lantern.algorithms.svm import LinearSVC
from lantern.algorithms.trees import DecisionTreeClassifier
from lantern.compiler.stage.rules import declare as _declare

__all__ = [
    "ALS",
    "CoxRegression",
    "DecisionTreeClassifier",
    "GLM",
    "KMeans",
    "LinearRegression",
    "LinearSVC",
    "LogisticRegression",
    "MultinomialNB",
    "NMF",
    "PCA",
    "RandomForestClassifier",
    "Ridge",
    "correlations",
    "describe",
    "kaplan_meier",
    "stepwise",
]

_declare(package=__name__, compiled=True)


def __dir__() -> list[str]:
    return __all__
