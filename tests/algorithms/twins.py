"""What the tests of estimators that have a twin in scikit-learn share."""

import inspect

import numpy as np
import pytest
import scipy.sparse
from sklearn.utils.estimator_checks import check_estimator

DENSE_AND_SPARSE = pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array], ids=["dense", "sparse"])
# scikit-learn expects these of its own estimators that draw rows.
DRAWS_ROWS = tuple(f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse"))


def parameters(cls):
    return [(each.name, each.kind, each.default) for each in inspect.signature(cls).parameters.values()]


def failed_checks(estimator, excused=()):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert len(results) > 40
    failed = {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}
    return {name: error for name, error in failed.items() if name not in excused}


def with_nan(x):
    x = x.copy()
    x[0, 0] = np.nan
    return x
