"""Sums of exponentials."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from lantern.compiler.library.numpy.operands import operand, result_dtype
from lantern.compiler.library.slopes import detached
from lantern.compiler.stage.rules import declare


@declare()
def _float_dtype(*given: Any) -> np.dtype:
    """Integers adapt to any floats beside them."""
    return result_dtype(1.0, *(operand(x) for x in given if x is not None))


@declare(compiled=True)
def _finite_or_zero(x: Any) -> Any:
    return np.where(np.isfinite(x), x, 0)


@declare(special.logsumexp, compiled=True, split="arrays")
def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False) -> Any:
    dtype = _float_dtype(a, b)
    a = np.atleast_1d(np.asarray(a, dtype))
    if b is not None:
        b = np.asarray(b, dtype)
        a = a + np.zeros_like(b)
    present = detached(a) if b is None else np.where(b == 0, -np.inf, detached(a))
    top = np.max(present, axis, keepdims=True, initial=-np.inf)
    shift = _finite_or_zero(top)
    terms, is_top = np.exp(a - shift), present == shift
    # The largest terms are exactly 1. Counting them apart keeps small ones from being rounded away.
    if b is None:
        excess = np.sum(terms - is_top, axis, keepdims=True) + (np.sum(is_top, axis, dtype, keepdims=True) - 1)
        logs, signs = np.log1p(excess), np.sign(excess + 1)
    else:
        is_left_out = (b == 0) & ~np.isfinite(terms) & np.isfinite(top)
        total = np.sum(b * np.where(is_left_out, 0, terms), axis, keepdims=True)
        logs, signs = np.log(np.abs(total) if return_sign else total), np.sign(total)
    if not return_sign:
        return _reduced(logs + shift, axis, keepdims)
    return _reduced(logs + shift, axis, keepdims), _reduced(signs - (a.size == 0), axis, keepdims)


@declare(compiled=True)
def _reduced(x: Any, axis: Any, keepdims: Any) -> Any:
    return np.sum(x, axis, keepdims=keepdims)


@declare(special.softmax, compiled=True, split="arrays")
def _softmax(x: Any, axis: Any = None) -> Any:
    x = np.asarray(x)
    terms = np.exp(x - np.max(detached(x), axis, keepdims=True))
    return terms / np.sum(terms, axis, keepdims=True)


@declare(special.log_softmax, compiled=True, split="arrays")
def _log_softmax(x: Any, axis: Any = None) -> Any:
    x = np.asarray(x)
    shifted = x - _finite_or_zero(np.max(detached(x), axis, keepdims=True))
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))
