"""The assertions of `np.testing`. They fail where NumPy's do, with shorter messages."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import numpy.testing

from lantern.compiler.library.numpy.operands import unsupported
from lantern.compiler.stage.rules import declare


@declare(compiled=True, split="arrays")
def _comparable(actual: Any, desired: Any, err_msg: Any, strict: Any) -> Any:
    a, b = np.asarray(actual), np.asarray(desired)
    if a.shape != b.shape and (strict or (a.ndim and b.ndim)):
        raise AssertionError(f"The shapes {a.shape} and {b.shape} differ\n{err_msg}")
    if strict and a.dtype != b.dtype:
        raise AssertionError(f"The dtypes {a.dtype} and {b.dtype} differ\n{err_msg}")
    return a, b


@declare(compiled=True)
def _require(holds: Any, complaint: str, err_msg: Any) -> None:
    if not np.all(holds):
        raise AssertionError(f"{complaint} at {np.sum(~holds)} of {holds.size} elements\n{err_msg}")


@declare(compiled=True)
def _both_nan(a: Any, b: Any) -> Any:
    return (a != a) & (b != b)


@declare(numpy.testing.assert_allclose, compiled=True, split="arrays")
def _assert_allclose(
    actual: Any,
    desired: Any,
    rtol: Any = 1e-7,
    atol: Any = 0,
    equal_nan: Any = True,
    err_msg: Any = "",
    verbose: Any = True,
    *,
    strict: Any = False,
) -> None:
    a, b = _comparable(actual, desired, err_msg, strict)
    _require(np.isclose(a, b, rtol, atol, equal_nan), "Not equal to tolerance", err_msg)


@declare(numpy.testing.assert_array_equal, compiled=True, split="arrays")
def _assert_array_equal(
    actual: Any, desired: Any, err_msg: Any = "", verbose: Any = True, *, strict: Any = False
) -> None:
    a, b = _comparable(actual, desired, err_msg, strict)
    _require((a == b) | _both_nan(a, b), "Arrays are not equal", err_msg)


@declare(numpy.testing.assert_array_less, compiled=True, split="arrays")
def _assert_array_less(x: Any, y: Any, err_msg: Any = "", verbose: Any = True, *, strict: Any = False) -> None:
    a, b = _comparable(x, y, err_msg, strict)
    _require((a < b) | _both_nan(a, b), "Arrays are not strictly ordered", err_msg)


@declare(compiled=True)
def _require_decimals(a: Any, b: Any, tolerance: Any, err_msg: Any) -> None:
    _require((np.abs(a - b * 1.0) < tolerance) | np.equal(a, b) | _both_nan(a, b), "Not almost equal", err_msg)


@declare(numpy.testing.assert_array_almost_equal, compiled=True, split="arrays")
def _assert_array_almost_equal(
    actual: Any, desired: Any, decimal: Any = 6, err_msg: Any = "", verbose: Any = True
) -> None:
    a, b = _comparable(actual, desired, err_msg, False)
    _require_decimals(a, b, 1.5 * 10.0**-decimal, err_msg)


@declare(numpy.testing.assert_almost_equal, compiled=True, split="arrays")
def _assert_almost_equal(actual: Any, desired: Any, decimal: Any = 7, err_msg: Any = "", verbose: Any = True) -> None:
    if np.isscalar(actual) and np.isscalar(desired):  # Python's numbers then adapt to NumPy's
        _require_decimals(actual, desired, np.float64(1.5 * 10.0**-decimal), err_msg)
    else:
        _assert_array_almost_equal(actual, desired, decimal, err_msg)


@declare(compiled=True)
def _are_equal_numbers(a: Any, b: Any) -> Any:
    """Zeros must have the same sign too."""
    return bool(_both_nan(a, b) or (a == b and math.copysign(1, a) == math.copysign(1, b)))


@declare(numpy.testing.assert_equal, compiled=True, split="arrays")
def _assert_equal(actual: Any, desired: Any, err_msg: Any = "", verbose: Any = True, *, strict: Any = False) -> None:
    numbers = int, float, np.number, np.bool
    if isinstance(actual, dict) or isinstance(desired, dict):
        unsupported("`assert_equal` of dicts is not supported", "compare their entries one by one")
    if isinstance(actual, (list, tuple)) and isinstance(desired, (list, tuple)):
        if len(actual) != len(desired):
            raise AssertionError(f"The lengths {len(actual)} and {len(desired)} differ\n{err_msg}")
        for first, second in zip(actual, desired, strict=False):
            _assert_equal(first, second, err_msg)
    elif isinstance(actual, np.ndarray) or isinstance(desired, np.ndarray):
        _assert_array_equal(actual, desired, err_msg, strict=strict)
    elif isinstance(actual, numbers) and isinstance(desired, numbers):
        if not _are_equal_numbers(actual, desired):
            raise AssertionError(f"Items are not equal: {actual} and {desired}\n{err_msg}")
    elif np.isscalar(actual) != np.isscalar(desired) or not actual == desired:
        raise AssertionError(f"Items are not equal\n{err_msg}")
